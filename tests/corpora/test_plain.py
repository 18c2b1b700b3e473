import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.corpus_writers import make_times, make_trajectory, write_csv, write_plain, write_wav

from artzoo.core.constants import CHANNELS, count_frames
from artzoo.core.errors import InputError
from artzoo.core.phones import Segment
from artzoo.corpora import read_corpus
from artzoo.phone_files import write_textgrid
from artzoo.trajectory.base import Trajectory


def load_recording(directory, **config):
    (utterance,) = read_corpus(directory, config)
    return utterance.load()


def test_utterances_are_sorted_picklable_records(tmp_path):
    for stem in ("bo/2", "al/b", "al/a.v2"):
        write_plain(tmp_path / f"{stem}.csv", text=" Two\nlines ")
    (tmp_path / "al" / "._b.csv").write_bytes(b"\0")
    utterances = pickle.loads(pickle.dumps(read_corpus(tmp_path)))
    assert [(u.speaker, u.name) for u in utterances] == [("al", "a.v2"), ("al", "b"), ("bo", "2")]
    assert (utterances[0].text, utterances[0].labelled_by, utterances[0].units) == ("Two lines", None, "mm")
    recording = utterances[0].load()
    np.testing.assert_allclose(recording.track, make_trajectory(make_times()), atol=1e-5)
    assert (recording.track.dtype, recording.notes, recording.phones) == (np.float32, (), None)


def test_source_or_speakers_select_subset(tmp_path):
    for stem in ("bo/2", "al/b", "al/a"):
        write_plain(tmp_path / stem)
    assert {u.speaker for u in read_corpus(tmp_path / "al")} == {"al"}
    assert [u.name for u in read_corpus(tmp_path / "al" / "b.csv")] == ["b"]
    assert [u.name for u in read_corpus(tmp_path, speakers=["BO"])] == ["2"]
    with pytest.raises(InputError, match="no speaker 'bob'.*Did you mean 'bo'"):
        read_corpus(tmp_path, speakers=["bob"])


def test_unpaired_files_are_reported(tmp_path, caplog):
    write_wav(tmp_path / "only_audio.wav")
    write_csv(tmp_path / "only_trajectory.csv", make_times(), make_trajectory(make_times()))
    with pytest.raises(InputError, match="only_audio.wav.*only_trajectory.csv"):
        read_corpus(tmp_path)
    write_plain(tmp_path / "both")
    assert len(read_corpus(tmp_path)) == 1
    assert "only_audio.wav: audio with no trajectory" in caplog.text
    assert "only_trajectory.csv: trajectory with no audio" in caplog.text
    with pytest.raises(FileNotFoundError):
        read_corpus(tmp_path / "absent")


def test_prediction_keeps_sidecar_metadata(tmp_path):
    write_wav(tmp_path / "a.wav")
    Trajectory(np.zeros((100, 12), np.float32), model="t-aai").save(tmp_path / "a.csv")
    (utterance,) = read_corpus(tmp_path)
    assert (utterance.labelled_by, utterance.units) == ("t-aai", "z")
    assert not utterance.load().track.any()


@pytest.mark.parametrize("rate", [50, 100.08, 145.6, 200, 400, 1250])
def test_constant_rates_resample_to_100_hz(tmp_path, rate):
    times = make_times(2, rate)
    interference = np.sin(2 * np.pi * 95 * times)[:, None] * (rate >= 200)  # would alias to 5 Hz
    write_csv(tmp_path / "a.csv", times.round(3 if rate == 400 else 6), make_trajectory(times) + interference)
    write_wav(tmp_path / "a.wav", 2)
    values = load_recording(tmp_path).track
    assert len(values) >= 199
    expected = make_trajectory(make_times(2))[: len(values)]
    np.testing.assert_allclose(values[10:-10], expected[10:-10], atol=0.3 if rate == 50 else 0.08)


def test_resampling_preserves_gap_extent(tmp_path):
    times = make_times(2, 250)
    values = make_trajectory(times)
    values[(times > 0.501) & (times < 0.599), 6] = np.nan
    keep_mask = (times < 1.201) | (times > 1.299)
    write_csv(tmp_path / "a.csv", times[keep_mask], values[keep_mask])
    write_wav(tmp_path / "a.wav", 2)
    recording = load_recording(tmp_path)
    expected = make_trajectory(make_times(2))
    expected[51:60, 6] = expected[121:130] = np.nan
    np.testing.assert_allclose(recording.track, expected, atol=0.08)
    assert [note.split()[:2] for note in recording.notes] == [["TT:", "gap"], ["all", "sensors:"]]


@pytest.mark.parametrize(("trajectory_seconds", "audio_seconds"), [(2, 1.105), (2, 3), (2, 2)])
def test_longer_signal_is_truncated(tmp_path, trajectory_seconds, audio_seconds):
    write_plain(tmp_path / "a", make_trajectory(make_times(trajectory_seconds)), audio_seconds)
    write_textgrid(tmp_path / "a.TextGrid", [Segment(0, 1, "AA"), Segment(1, 3, "S")])
    recording = load_recording(tmp_path)
    frames = min(200, count_frames(round(audio_seconds * 16_000)))
    assert len(recording.track) == count_frames(len(recording.audio)) == frames
    np.testing.assert_allclose(recording.track, make_trajectory(make_times(frames / 100)), atol=1e-5)
    assert recording.phones == [(0, 1, "AA"), (1, frames / 100, "S")]


@pytest.mark.parametrize("seconds", [0.95, 3.05])
def test_duration_mismatch_over_one_second_raises(tmp_path, seconds):
    write_plain(tmp_path / "a", make_trajectory(make_times(2)), seconds)
    with pytest.raises(InputError, match=rf"a\.csv: .* to 2\.00 s, but its audio lasts {seconds} s"):
        load_recording(tmp_path)


def test_unreadable_labels_are_reported_in_notes(tmp_path):
    write_plain(tmp_path / "a")
    (tmp_path / "a.lab").write_text("0.0 0.5 ii\n0.5 1.0 @\n")
    assert load_recording(tmp_path).phones is None
    assert re.search(r"a\.lab.*'ii'", load_recording(tmp_path).notes[0])
    assert [segment.phone for segment in load_recording(tmp_path, phone_set="mocha").phones] == ["IY", "AH"]


@given(
    separator=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    format_heading=st.sampled_from([str, str.lower, str.upper, lambda name: f" {name[:-1]}_{name[-1]} "]),
    order=st.permutations(range(13)),
    preamble=st.sampled_from(["", "\ufeff", "Speaker 4, time and TTx\n\n", '\ufeff"Session 2"\n']),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    has_blank_rows=st.booleans(),
    gap=st.sampled_from(["", "NaN", "#N/A"]),
)
def test_csv_dialects_read_identically(
    tmp_path_factory, separator, decimal, format_heading, order, preamble, newline, has_blank_rows, gap
):
    directory = tmp_path_factory.mktemp("sheet")
    table = np.column_stack([make_times(0.2), make_trajectory(make_times(0.2))]).round(3)
    table[5, 3] = np.nan
    cells = [[gap if np.isnan(v) else str(v).replace(".", decimal) for v in row] for row in table[:, order]]
    rows = [[format_heading(("time", *CHANNELS)[index]) for index in order], *cells]
    lines = [separator.join(f'"{cell}"' if separator in cell else cell for cell in row) for row in rows]
    if has_blank_rows:
        lines[4:4] = ["", separator * 12]
    (directory / "a.csv").write_text(preamble + "\n".join(lines), "utf-8", newline=newline)
    write_wav(directory / "a.wav", 0.2)
    np.testing.assert_array_equal(load_recording(directory).track, table[:, 1:].astype(np.float32))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("TTx,TTy\n1,2\n", "no header"),
        ("time,TTx\n", "no samples"),
        ("time,TTx,tt_x\n0,1,2\n", "two columns are named TTx"),
        ("time,TTx\n0,1\n0.01,oops\n", "line 3.*'oops'"),
        ("time,TTx\n0,1\n0,01,1,5\n", r"line 3\b.*4"),
        ("time,TTx,TTy\n0,1,2\n0.01,1", r"line 3\b.*2"),
        ("time,TTx\n0,1\n,2\n", "time of sample 2"),
        ("time,TTx\n0,1\n0.02,1\n0.01,2\n", "0.02 to 0.01"),
        ("time,TTx\n0,1\n10,1\n20,2\n", "time step is 10 s"),
        ("time,TTx\n0,1\n0.01,1\n0.02,1\n9000,2\n", "4 samples end at 9000"),
    ],
)
def test_invalid_csv_raises_input_error(tmp_path, text, cause):
    write_wav(tmp_path / "a.wav", 0.1)
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        load_recording(tmp_path)


def test_heading_units_are_applied(tmp_path):
    write_wav(tmp_path / "a.wav", 0.02)
    (tmp_path / "a.csv").write_text("Time (ms),TTx [cm],TTy (mm),note\n0,1.5,2,hello\n10,1.6,3,\n")
    np.testing.assert_allclose(load_recording(tmp_path).track[:, 6:8], [[15, 2], [16, 3]])


def test_unit_row_is_applied_or_rejected(tmp_path):
    write_wav(tmp_path / "a.wav", 0.02)
    (tmp_path / "a.csv").write_text("time,TTx,TTy,angle\n(ms),cm,-,deg\n0,1.5,2,9\n10,1.6,3,9\n")
    np.testing.assert_allclose(load_recording(tmp_path).track[:, 6:8], [[15, 2], [16, 3]])
    (tmp_path / "a.csv").write_text("time,TTx\ns,inch\n0,1.5\n0.01,1.6\n")
    with pytest.raises(InputError, match="line 2.*'s'"):
        load_recording(tmp_path)


def test_lab_without_times_is_read_as_transcript(tmp_path):
    write_plain(tmp_path / "a")
    (tmp_path / "a.lab").write_text("4 of us\nleft at 10 30.\n")
    assert read_corpus(tmp_path)[0].text == "4 of us left at 10 30."
    assert (load_recording(tmp_path).phones, load_recording(tmp_path).notes) == (None, ())
    (tmp_path / "a.phn").write_text("0 16000 iy\n")
    assert load_recording(tmp_path).phones == [(0, 1, "IY")]
    write_textgrid(tmp_path / "a.TextGrid", [Segment(0, 1, "AA")])
    assert read_corpus(tmp_path)[0].text == "4 of us left at 10 30."
    assert load_recording(tmp_path).phones == [(0, 1, "AA")]
    for phones in ("sil\nb\niy1\n", "0 0.5 b\n", "signal a\n#\n0.5 125 b\n"):
        (tmp_path / "a.lab").write_text(phones)
        assert read_corpus(tmp_path)[0].text is None


def test_import_does_not_load_torch():
    code = "import sys, artzoo.corpora.convert; sys.exit(bool({'torch', 'scipy.signal'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
