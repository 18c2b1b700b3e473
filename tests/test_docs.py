"""The manual's examples run, and its links resolve."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest
import soundfile
from support.clips import DEMO_TEXT, load_demo_speech

import artzoo
from artzoo.align import align
from artzoo.cli import COMMANDS, TRAINER_COMMANDS, main
from artzoo.phone_files import write_textgrid

ROOT = Path(__file__).resolve().parents[1]
DOC_PAGES = sorted(ROOT.glob("docs/*.md"))
COMMAND_PAGES = ["README.md"] + [
    f"docs/{name}.md"
    for name in (
        "api",
        "audio",
        "commands",
        "extending",
        "lightning",
        "pictures",
        "avatars",
        "outputs",
        "checkpoints",
        "phones",
        "measuring",
    )
]
PYTHON_ONLY_PAGES = [
    "docs/evaluation.md",
    "docs/corpora.md",
    "docs/streaming.md",
]  # their commands need a corpus or a microphone


def extract_code_blocks(page, language):
    blocks = re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in blocks]


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    """The input files that the examples name. The corpus has model predictions instead of measured EMA."""
    directory = tmp_path_factory.mktemp("examples")
    soundfile.write(directory / "speech.wav", load_demo_speech(), 16_000)
    write_textgrid(directory / "speech.TextGrid", align(load_demo_speech(), DEMO_TEXT))
    trajectory = artzoo.load("t-aai").predict(directory / "speech.wav").in_mm()
    for name in ("recordings", "corpus"):
        (directory / name).mkdir()
        shutil.copy(directory / "speech.wav", directory / name)
        (directory / name / "speech.txt").write_text(DEMO_TEXT)
    artzoo.Trajectory(trajectory.values + 3, units="mm").to_pandas().to_csv(directory / "corpus/speech.csv")
    return directory


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.slow)
        if re.search("lightning|pictures|measuring", name)
        else name
        for name in COMMAND_PAGES
    ]
    + PYTHON_ONLY_PAGES,
)
def test_examples_run(name, example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "work"))
    programs = extract_code_blocks(ROOT / name, "python")
    lines = "".join(extract_code_blocks(ROOT / name, "sh")).splitlines() if name in COMMAND_PAGES else []
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("artzoo ")]
    assert programs or commands
    namespace = {}
    for program in programs:
        exec(compile(program, name, "exec"), namespace)
    for command in commands:
        assert main(command) == 0, command


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *DOC_PAGES], ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_every_command_is_documented():
    text = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS | TRAINER_COMMANDS if f"`{name}`" not in text] == []


def test_readme_links_every_page():
    text = (ROOT / "README.md").read_text()
    assert [page.name for page in DOC_PAGES if f"docs/{page.name}" not in text] == []
