from pathlib import Path

import numpy as np
import pytest
import soundfile
from support.browser import browser  # noqa: F401
from support.tiny_models import build_tiny_model
from support.viz_inputs import MARKUP, PHONES, make_estimate, make_tone

from artzoo import Trajectory
from artzoo.cli import main
from artzoo.core.phones import PHONES as INVENTORY
from artzoo.core.phones import Alignment, Segment, Word
from artzoo.phone_files import write_textgrid
from artzoo.phone_files.phone_sets import convert_to_arpabet
from artzoo.viz.comparison import warp_recording, write_comparison
from artzoo.viz.ipa import convert_to_ipa
from artzoo.viz.scene import build_scene

ALIGNMENT = Alignment(PHONES, [Word(0.05, 0.45, "pea")])


def make_scene(onset, seconds, exponent):
    """A movement with progress t ** `exponent`, with a tone, between two silences."""
    times = np.arange(round((onset + seconds + 0.3) * 100)) / 100
    progress = ((times - onset) / seconds).clip(0, 1) ** exponent
    values = np.sin(progress[:, None] * np.arange(3, 15)).astype(np.float32)
    audio = np.pad(make_tone(seconds), (round(onset * 16_000), 4800))
    return build_scene(Trajectory(values, model="some-model"), audio, 16_000)


def test_warping_undoes_known_delay_and_tempo_change():
    first, second = make_scene(0.2, 1, 1), make_scene(0.7, 1.5, 1.4)
    assert np.abs(warp_recording(first, second).values - first.trajectory.values).mean() < 0.02
    np.testing.assert_allclose(warp_recording(first, first).values, first.trajectory.values, atol=1e-3)


def test_ipa_labels_are_read_back_as_the_same_phones():
    segments = [Segment(index, index + 1, convert_to_ipa(phone)) for index, phone in enumerate(INVENTORY[1:])]
    assert tuple(segment.phone for segment in convert_to_arpabet(segments, "ipa")) == INVENTORY[1:]


@pytest.mark.parametrize("options", [{"phones": ALIGNMENT}, {"phones": PHONES, "text": "pea"}])
def test_plot_shows_words_and_ipa(options):
    words, phones, _ = make_estimate().plot(channels=["TTy"], ipa=True, **options).axes
    assert [(text.get_text(), text.get_position()[0]) for text in words.texts] == [("pea", 0.25)]
    assert [text.get_text() for text in phones.texts] == ["p", "i"]


@pytest.fixture
def run_compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    build_tiny_model("compact-sm").save("model")
    for name, seconds in (("a", 0.5), ("b", 0.8), ("long", 60.1)):
        soundfile.write(f"{name}.wav", make_tone(seconds), 16_000)
    return lambda line: (main(["compare", "-m", "model", *line.split()]), capsys.readouterr().err)


def test_command_draws_both_recordings_with_labels(run_compare):
    write_textgrid("a.TextGrid", ALIGNMENT)
    assert run_compare("a.wav b.wav -o out.svg --ipa --channels TTy") == (0, "Wrote out.svg.\n")
    svg = Path("out.svg").read_text()
    assert all(text in svg for text in ("Solid: a.wav. Dashed: b.wav", "<!-- pea -->", "0.12 s  p"))


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("a.wav long.wav -o out.png", "long.wav: the duration exceeds 60 s"),
        ("a.wav c.wav -o out.png", "c.wav"),
        ("a.wav b.wav -o out.gif", ".html"),
        ("a.wav b.wav -o out.html --channels TTz", "Did you mean"),
    ],
)
def test_invalid_arguments_print_one_error_line(run_compare, line, expected_message):
    status, stderr = run_compare(line)
    assert (status, stderr.count("\n")) == (1, 1)
    assert expected_message in stderr
    assert not list(Path().glob("out.*"))


@pytest.mark.slow
def test_page_overlays_recordings_and_explains_sensors(browser, tmp_path):  # noqa: F811
    first = build_scene(make_estimate(), make_tone(0.5), 16_000, phones=ALIGNMENT, ipa=True)
    write_comparison(first, make_scene(0.2, 1, 1), ["a.wav", MARKUP], path := tmp_path / "comparison.html")
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri())
    page.locator("#clock", has_text="0.00 s").wait_for()
    page.fill("#scrub", "0.3")
    assert (page.inner_text("#word"), page.inner_text("#phone")) == ("pea", "i")
    assert all(text in page.inner_text("body") for text in (f"Dashed: {MARKUP}", "TD tongue dorsum"))
    count_overlay_pixels = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data
        .filter((red, index, data) => index % 4 == 0 && Math.abs(red - 0x1d) < 9 && data[index + 2] > 0xb2).length"""
    assert all(page.locator(name).evaluate(count_overlay_pixels) > 50 for name in ("#mouth", "#timeline"))
    assert not errors
