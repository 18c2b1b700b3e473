import numpy as np
import pytest
import soundfile
from support.clips import DEMO_TEXT, load_demo_speech

import artzoo
from artzoo.align import align, aligner
from artzoo.align.excerpt import format_excerpt_text, resolve_excerpt
from artzoo.align.recording import shift_alignment
from artzoo.cli import main
from artzoo.core.errors import InputError
from artzoo.core.phones import encode_frame_phones
from artzoo.models import Architecture, build_model
from artzoo.phone_files import write_textgrid

CLIP = np.pad(load_demo_speech(), (0, 80_000 - len(load_demo_speech())))  # 5 s
RECORDING, TEXT = np.tile(CLIP, 12), " ".join([DEMO_TEXT] * 12)


@pytest.fixture(scope="module")
def expected():
    """The alignment of the clip that starts at 30 s."""
    return shift_alignment(align(CLIP, DEMO_TEXT), 30)


@pytest.fixture
def decoded_frame_counts(monkeypatch):
    counts, start_utterance = [], aligner._start_utterance
    monkeypatch.setattr(
        aligner, "_start_utterance", lambda decoder, x: (counts.append(len(x)), start_utterance(decoder, x))
    )
    return counts


def get_word_range(alignment):
    """Return the start and end of "and keep my"."""
    return alignment.words[8].start, alignment.words[10].end


def test_excerpt_is_aligned_alone(expected, decoded_frame_counts):
    start, end = get_word_range(expected)
    # Unspoken words put the first estimate of the word index far off.
    actual = resolve_excerpt(RECORDING, 16_000, TEXT + " zebra" * 400, None, start, end)
    assert format_excerpt_text(TEXT, actual, start, end) == "and keep my"
    actual_ids, expected_ids = (encode_frame_phones(item.phones, 3500)[3000:] for item in (actual, expected))
    assert (actual_ids == expected_ids).mean() > 0.9
    assert max(decoded_frame_counts) <= 1100


def test_wrong_transcript_of_an_excerpt_is_rejected():
    with pytest.raises(InputError, match="does not fit.*26.0 to 36.0 s"):
        resolve_excerpt(RECORDING, 16_000, "Seven green frogs jumped over a wooden fence. " * 9, None, 30, 32)


def test_silent_excerpt_has_no_words():
    assert resolve_excerpt(np.pad(CLIP, (0, 800_000)), 16_000, DEMO_TEXT, None, 30, 32).words == []


@pytest.mark.parametrize("source", ["text", "word tier", "text and phones"])
def test_figure_title_is_the_words_shown(tmp_path, expected, source):
    write_textgrid(path := tmp_path / "a.TextGrid", expected)
    transcript = {
        "text": {"text": TEXT},
        "word tier": {"phones": path},
        "text and phones": {"text": DEMO_TEXT, "phones": expected.phones},
    }[source]
    trajectory, (start, end) = artzoo.Trajectory(np.zeros((6000, 12), "f4")), get_word_range(expected)
    figure = trajectory.plot(RECORDING, 16_000, channels=["TTy"], start=start, end=end, **transcript)
    assert figure.axes[0].get_title("left").startswith("and keep my\n")


def test_plot_command_aligns_only_the_excerpt(tmp_path, monkeypatch, expected, decoded_frame_counts):
    monkeypatch.chdir(tmp_path)
    build_model(Architecture({"kind": "blstm", "width": 8}, phones="timed")).save("model")
    soundfile.write("a.wav", np.column_stack([RECORDING[::-1], RECORDING]), 16_000)
    (tmp_path / "a.txt").write_text(TEXT)
    start, end = get_word_range(expected)
    command = f"plot a.wav -m model -o a.svg --channels TTy --audio-channel 2 --start {start} --end {end}"
    assert main(command.split()) == 0
    assert "<!-- and keep my -->" in (tmp_path / "a.svg").read_text()
    assert sum(decoded_frame_counts) <= 3300  # three passes over 11 s
