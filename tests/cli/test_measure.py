"""`artzoo align` and `artzoo measure`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from praatio import textgrid
from support.clips import DEMO_TEXT, load_demo_speech
from support.tiny_models import build_tiny_model

import artzoo
from artzoo.align import align
from artzoo.audio.io import write_audio
from artzoo.cli import main
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.core.phones import Segment
from artzoo.phone_files.textgrid import write_tiers
from artzoo.text import words as split_words

SPEECH = load_demo_speech()
SECONDS = len(SPEECH) / 16_000
PHONES = [Segment(0.2, 0.3, "T"), Segment(0.3, 0.5, "IY"), Segment(0.5, 0.6, "M")]


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line in `tmp_path`, and returns (exit status, stderr)."""
    monkeypatch.chdir(tmp_path)
    build_tiny_model("compact-sm").save("model")

    def run_line(line):
        argv = line.split()
        options = ["-m", "model"] * (argv[0] == "measure" and not {"-m", "--measured"} & set(argv))
        return main([argv[0], "--jobs", "1", *options, *argv[1:]]), capsys.readouterr().err

    return run_line


def write_recording(name, samples=SPEECH[:16_000], text=None, **tiers):
    write_audio(f"{name}.wav", samples, 16_000)
    if text:
        Path(f"{name}.txt").write_text(text)
    if tiers:
        write_tiers(
            f"{name}.TextGrid", {tier: [Segment(*item) for item in items] for tier, items in tiers.items()}
        )


def write_ema(name, offset_mm=0.0):
    """Write a 4 Hz movement whose maximum constriction is at 0.25 s."""
    movement = np.cos(8 * np.pi * (np.arange(100)[:, None] / 100 - 0.25))
    trajectory = artzoo.Trajectory(np.add(TYPICAL_ADULT.mean, 3 * movement + 5 + offset_mm), units="mm")
    trajectory.to_pandas().to_csv(f"{name}.csv")


def read_tiers(path):
    return {tier.name: list(tier.entries) for tier in textgrid.openTextgrid(path, False).tiers}


def test_align_writes_words_and_phones_and_keeps_corrections(run_command):
    write_recording("in/s1/a", SPEECH, DEMO_TEXT)
    write_recording("in/s1/untranscribed")
    status, stderr = run_command("align in -o out")
    assert status == 1 and "untranscribed.wav: no transcript" in stderr and "1 written" in stderr
    tiers = read_tiers("out/s1/a.TextGrid")
    assert [word.label for word in tiers["words"]] == split_words(DEMO_TEXT)
    assert [phone.label for phone in tiers["phones"][:4]] == ["P", "L", "IY", "Z"]
    assert run_command("align in/s1/a.wav -o out/s1/a.TextGrid") == (
        0,
        "out/s1/a.TextGrid: 0 written, 1 up to date, 0 failed.\n",
    )
    path = Path("out/s1/a.TextGrid")
    path.write_text(corrected := path.read_text().replace('"IY"', '"IH"'))
    assert run_command("align in/s1/a.wav -o out/s1")[0] == 1
    assert path.read_text() == corrected


def test_table_matches_the_python_api_and_uses_corrected_alignments(run_command):
    write_recording("in/s1/a", SPEECH, DEMO_TEXT)
    assert run_command("measure in -o tokens.csv --points 25 --save-alignments grids")[0] == 0
    table = pd.read_csv("tokens.csv")
    trajectory = artzoo.load("model").predict("in/s1/a.wav")
    expected = pd.DataFrame(artzoo.measure_tokens(trajectory, "grids/s1/a.TextGrid", points=[25]))
    assert set(zip(table.file, table.speaker, table.source, strict=True)) == {("in/s1/a.wav", "s1", "model")}
    pd.testing.assert_frame_equal(table.iloc[:, 3:], expected, atol=1e-3, check_dtype=False)
    path = Path("grids/s1/a.TextGrid")
    path.write_text(path.read_text().replace('"IY"', '"IH"', 1))
    assert run_command("measure in -o tokens.csv --alignments grids --save-alignments grids")[0] == 0
    assert (table.phone[2], pd.read_csv("tokens.csv").phone[2]) == ("IY", "IH")


def test_interview_measures_only_each_speakers_utterances(run_command):
    starts = [0.0, SECONDS + 1, 2 * SECONDS + 2, 3 * SECONDS + 3]
    samples = np.tile(np.pad(SPEECH, (0, 16_000)), 4)
    ann = [
        (starts[1], starts[1] + SECONDS, DEMO_TEXT),
        (starts[2], starts[2] + 0.1, "far too many words for this"),
    ]
    bob = [(0.0, 1.0, "[laughs]"), (starts[3], starts[3] + SECONDS, DEMO_TEXT)]
    write_recording("interview", samples, Ann=ann, Bob=bob)
    status, stderr = run_command("measure interview.wav -o tokens.csv --save-alignments grids")
    assert status == 1 and f"the utterance at {starts[2]:.2f}" in stderr and "1 failed" in stderr
    table = pd.read_csv("tokens.csv")
    expected = np.array([phone.start for phone in align(SPEECH, DEMO_TEXT).phones if phone.phone != "SIL"])
    for speaker, start in (("Ann", starts[1]), ("Bob", starts[3])):
        np.testing.assert_allclose(table.start[table.speaker == speaker], expected + start, atol=0.021)
    assert list(read_tiers("grids/interview.TextGrid"))[:3] == [
        "Ann - utterances",
        "Ann - words",
        "Ann - phones",
    ]
    run_command("measure interview.wav -o again.csv --alignments grids")
    assert Path("again.csv").read_text() == Path("tokens.csv").read_text()


def test_phone_model_receives_the_phones_of_an_utterance(run_command):
    phones = [(start + 2, end + 2, phone) for start, end, phone in PHONES]
    write_recording("a", SPEECH, utterances=[(2.2, 2.6, "team")], phones=phones)
    assert run_command("measure a.wav -m tphn -o tokens.csv")[0] == 0
    shifted = [(start + 0.1, end + 0.1, phone) for start, end, phone in PHONES] + [(0.7, 1.0, "SIL")]
    expected = artzoo.measure_tokens(artzoo.load("tphn").predict(phones=shifted), shifted)
    np.testing.assert_allclose(pd.read_csv("tokens.csv").TTy_mid, pd.DataFrame(expected).TTy_mid, atol=1e-3)


def test_measured_table_has_the_same_rows_and_speaker_medians(run_command):
    for name, offset_mm in (("a", 0), ("b", 2), ("c", 4)):
        write_recording(f"corpus/s1/{name}", text="Team.", phones=PHONES)
        write_ema(f"corpus/s1/{name}", offset_mm)
    assert run_command("measure corpus --measured -o measured.tsv --plot vowels.svg")[0] == 0
    assert run_command("measure corpus -o estimated.csv")[0] == 0
    measured, estimated = pd.read_csv("measured.tsv", sep="\t"), pd.read_csv("estimated.csv")
    keys = ["file", "speaker", "word", "phone", "start", "end"]
    pd.testing.assert_frame_equal(measured[keys], estimated[keys])
    assert list(measured) == list(estimated) and {*measured.word, *measured.source} == {"team", "measured"}
    tokens = measured[measured.phone == "T"]
    np.testing.assert_allclose(tokens.max_constriction_time, 0.25, atol=0.002)
    np.testing.assert_allclose(tokens.LP_mid, [1, 3, 5], atol=0.1)
    assert "s1 (3 vowels)" in Path("vowels.svg").read_text()
    assert json.loads(Path("estimated.json").read_text())["anatomy"] == "typical adult"
    assert run_command("measure corpus/s1/b.wav --measured -o one.csv")[0] == 0
    assert pd.read_csv("one.csv").TTy_mid.tolist() == measured.TTy_mid[3:6].tolist()


def test_estimates_are_not_accepted_as_measured(run_command):
    write_recording("corpus/a", phones=PHONES)
    artzoo.load("model").predict("corpus/a.wav").in_mm().save("corpus/a.csv")
    status, stderr = run_command("measure corpus --measured -o tokens.csv")
    assert status == 1 and "not a measurement" in stderr and not Path("tokens.csv").exists()


def test_failures_are_listed_and_jobs_give_the_same_table(run_command):
    for name in "abc":
        write_recording(f"in/{name}", phones=PHONES)
    Path("in/b.wav").write_bytes(b"not audio")
    write_recording("in/d", phones=[(5.0, 6.0, "AA")])
    for jobs in (1, 2):
        status, stderr = run_command(f"measure in -o {jobs}.csv --jobs {jobs}")
        assert status == 1 and "in/b.wav" in stderr and "in/d.wav: the labels end at 6.00 s" in stderr
        assert stderr.endswith("6 phones of 2 files, 2 failed.\n")
    assert Path("1.csv").read_text() == Path("2.csv").read_text()


def test_partial_labels_require_an_utterance_tier(run_command):
    write_recording("in/partial", SPEECH, phones=PHONES)
    write_recording("in/tiered", SPEECH, phones=PHONES, utterances=[(0.2, 0.6, "team")])
    status, stderr = run_command("measure in -o tokens.csv")
    assert status == 1 and "partial.TextGrid: no phones cover the speech" in stderr
    assert pd.read_csv("tokens.csv").file.tolist() == ["in/tiered.wav"] * 3


def test_text_cells_stay_text_in_a_spreadsheet(run_command):
    words = [(*phone[:2], word) for phone, word in zip(PHONES, ["=1+1", "1/2", 'a,"é"'], strict=True)]
    write_recording("@s/=a", phones=PHONES, words=words)
    assert run_command("measure @s -o tokens.csv")[0] == 0
    table = pd.read_csv("tokens.csv")
    assert table.word.tolist() == ["'=1+1", "'1/2", 'a,"é"']
    assert (table.file[0], table.speaker[0], table.TTx_mid.dtype) == ("'@s/=a.wav", "'@s", float)


def test_only_an_unmodified_table_is_replaced(run_command):
    write_recording("a", phones=PHONES)
    assert [run_command("measure a.wav -o tokens.csv")[0] for _ in range(2)] == [0, 0]
    shutil.copy("a.TextGrid", "tokens.csv")
    status, stderr = run_command("measure a.wav -o tokens.csv")
    assert status == 1 and "not an unmodified" in stderr
    assert Path("tokens.csv").read_text() == Path("a.TextGrid").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("measure a.wav -o tokens.xlsx", "suffix of a token table"),
        ("measure a.wav -o t.csv --plot vowels.gif", "suffix must be"),
        ("measure a.wav -o t.csv --alignments missing", "missing/a.TextGrid"),
        ("measure a.wav -o t.csv --offset-ms 20", "requires --measured"),
        ("measure a.wav -o t.csv -m phn", "timing"),
        ("measure missing.wav -o t.csv", "missing.wav: No such file"),
        ("align . -o a.TextGrid", "must be a directory"),
        ("align . -o out --text team", "one file"),
    ],
)
def test_invalid_options_write_nothing(run_command, line, message):
    write_recording("a", phones=PHONES)
    paths = sorted(Path().iterdir())
    status, stderr = run_command(line)
    assert status == 1 and message in stderr and sorted(Path().iterdir()) == paths
