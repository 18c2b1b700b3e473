from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from support.corpus_writers import make_times, make_trajectory, write_plain, write_wav

from artzoo.cli import main
from artzoo.core.constants import SENSORS
from artzoo.core.errors import InputError
from artzoo.corpora import read_corpus
from artzoo.corpora.preprocessing.validation import validate_recordings
from artzoo.trajectory.base import Trajectory

CARSTENS = {"sensors": "UL=8,LL=9,Jaw=4,TT=7,TB=6,TD=5", "forward": "x", "up": "z"}


def load_pairs(source, sensors=None):
    return [(utterance, utterance.load()) for utterance in read_corpus(source, sensors)]


def transform_pairs(pairs, transform):
    return [
        (utterance, replace(recording, track=transform(recording.track))) for utterance, recording in pairs
    ]


def make_swap(first, second):
    order = np.arange(12).reshape(6, 2)
    order[[first, second]] = order[[second, first]]
    return lambda values: values[:, order.ravel()]


CORRUPTIONS = {
    "the x axis is flipped": lambda values: values * ([-1, 1] * 6),
    "the y axis is flipped": lambda values: values * ([1, -1] * 6),
    "both flipped": lambda values: -values,
    "centimetres": lambda values: values / 10,
    "in metres": lambda values: values / 1000,
    "hundredths": lambda values: values * 100,
} | {f"{SENSORS[a]} and {SENSORS[b]} are swapped": make_swap(a, b) for a, b in combinations(range(6), 2)}


@pytest.fixture(scope="module")
def real_speakers(shared_data):
    """The (utterance, recording) pairs of each measured speaker."""
    pairs = load_pairs(shared_data / "ema/english") + load_pairs(shared_data / "ema/mandarin")
    pairs += load_pairs(shared_data / "devices/carstens/0023.pos", CARSTENS)
    return [[pair for pair in pairs if pair[0].speaker == name] for name in {u.speaker: 0 for u, _ in pairs}]


def test_real_recordings_pass_without_masking(real_speakers, caplog):
    assert len(real_speakers) == 8
    for pairs in real_speakers:
        validate_recordings(iter(pairs))
        for pair in pairs:
            assert pair[1].notes in ((), ("Jaw: missing",))
            validate_recordings([pair])
    assert not caplog.text


def test_validation_tolerates_tilt_sensor_pairs_short_clips(real_speakers):
    for pairs in real_speakers:
        for rotation in np.exp(1j * np.radians([-20, 20])):
            validate_recordings(
                transform_pairs(
                    pairs[:1],
                    lambda t, rotation=rotation: (t.astype(float, order="C").view(complex) * rotation).view(
                        float
                    ),
                )
            )
        for pair in combinations(range(6), 2):
            keep_mask = np.isin(np.arange(12) // 2, pair)
            validate_recordings(
                transform_pairs(pairs[:1], lambda t, keep_mask=keep_mask: np.where(keep_mask, t, np.nan))
            )
        for start in range(0, 150, 50):
            validate_recordings(transform_pairs(pairs[:1], lambda t, start=start: t[start : start + 50]))


@pytest.mark.parametrize("diagnosis", CORRUPTIONS)
def test_corruption_is_diagnosed(real_speakers, diagnosis):
    for pairs in real_speakers:
        if "Jaw" in diagnosis and pairs[0][1].notes:
            continue
        for subset in (pairs[::8], pairs[-1:]):
            with pytest.raises(InputError, match=f"Speaker {pairs[0][0].speaker}.*{diagnosis}.*Pass --"):
                validate_recordings(transform_pairs(subset, CORRUPTIONS[diagnosis]))


@pytest.mark.parametrize("diagnosis", ["centimetres", "the x axis is flipped", "TT and TB are swapped"])
def test_single_corrupt_file_is_identified(real_speakers, diagnosis):
    for pairs in (pairs for pairs in real_speakers if len(pairs) > 9):
        with pytest.raises(InputError, match=f"1 of 9 files.*{pairs[8][0].name}.csv.*{diagnosis}"):
            validate_recordings(pairs[:8] + transform_pairs(pairs[8:9], CORRUPTIONS[diagnosis]))


@pytest.mark.parametrize(
    ("diagnosis", "remedy"),
    [
        ("the x axis is flipped", {"forward": "-x"}),
        ("the y axis is flipped", {"up": "-y"}),
        ("centimetres", {"units": "cm"}),
        ("in metres", {"units": "m"}),
        ("hundredths", {"units": "0.01mm"}),
        ("TT and TD are swapped", {"sensors": "TT=TD,TD=TT"}),
    ],
)
def test_suggested_remedy_corrects_data(tmp_path, diagnosis, remedy):
    write_plain(tmp_path / "a", CORRUPTIONS[diagnosis](make_trajectory(make_times())))
    ((key, value),) = remedy.items()
    with pytest.raises(InputError, match=f"{diagnosis}.*Pass --{key}[ =]{value};"):
        validate_recordings(load_pairs(tmp_path))
    pairs = load_pairs(tmp_path, remedy)
    validate_recordings(pairs)
    np.testing.assert_allclose(pairs[0][1].track, make_trajectory(make_times()), atol=1e-3)
    assert pairs[0][0].settings != read_corpus(tmp_path)[0].settings


def test_multiple_corruptions_raise(tmp_path):
    write_plain(tmp_path / "a", np.roll(make_trajectory(make_times()), 4, axis=1))
    with pytest.raises(InputError, match="anatomically implausible"):
        validate_recordings(load_pairs(tmp_path))


def test_anatomy_trust_skips_only_layout_validation(tmp_path):
    write_plain(tmp_path / "in/a", make_swap(4, 5)(make_trajectory(make_times())))
    with pytest.raises(InputError, match="pass --anatomy trust"):
        validate_recordings(load_pairs(tmp_path / "in"))
    assert main(["convert", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--anatomy", "trust"]) == 0
    validate_recordings(load_pairs(tmp_path / "out"))
    (tmp_path / "in/a.csv").unlink()
    Trajectory(make_trajectory(make_times()), model="t-aai").save(tmp_path / "in/a.csv")
    with pytest.raises(InputError, match="t-aai, not a measurement"):
        validate_recordings(load_pairs(tmp_path / "in", {"anatomy": "trust"}))


def test_loose_sensor_logs_warning(tmp_path, caplog):
    for name in "abc":
        write_plain(
            tmp_path / name, make_trajectory(make_times()) - 30 * (np.arange(12) == 11) * (name == "c")
        )
    validate_recordings(load_pairs(tmp_path))
    assert "may be loose in 1 of 3 files" in caplog.text


@pytest.mark.parametrize("units", ["z", "mm"])
def test_prediction_is_rejected_with_or_without_sidecar(tmp_path, units):
    values = make_trajectory(make_times(2))
    prediction = Trajectory(((values - values.mean(0)) / values.std(0) * 0.8 + 0.2), model="t-aai")
    (prediction.in_mm() if units == "mm" else prediction).save(tmp_path / "a.csv")
    write_wav(tmp_path / "a.wav", 2)
    with pytest.raises(InputError, match=r"a\.csv: .*prediction.*t-aai"):
        validate_recordings(load_pairs(tmp_path))
    (tmp_path / "a.json").unlink()
    with pytest.raises(InputError, match="prediction"):
        validate_recordings(load_pairs(tmp_path))


def test_speaker_without_valid_samples_raises(tmp_path):
    write_plain(tmp_path / "a", np.zeros((100, 12)))
    with pytest.raises(InputError, match="every sensor is missing or flat"):
        validate_recordings(load_pairs(tmp_path))


def test_masking_events_are_reported(tmp_path):
    values = make_trajectory(make_times(2))
    values[10:30, 0:2] = values[:, 4:6] = np.nan
    values[:, 2], values[:, 10:12], values[100:170, 8:10] = 7, 0, values[100, 8:10]
    write_plain(tmp_path / "a", values)
    ((_, recording),) = pairs = load_pairs(tmp_path)
    assert recording.notes == (
        "UL: gap at 0.10 s, 0.20 s masked",
        "LLx: flat",
        "Jaw: missing",
        "TB: flat at 1.00 s, 0.70 s masked",
        "TD: flat",
    )
    values[:, 2] = values[:, 10:12] = values[100:170, 8:10] = np.nan
    np.testing.assert_allclose(recording.track, values, atol=1e-5)
    validate_recordings(pairs)


@pytest.mark.parametrize(
    ("intervals", "offset_mm"),
    [
        ([(50, 51)], 18),
        ([(50, 52), (90, 120)], -25),
        ([(0, 10)], 20),
        ([(-130, 9999)], 20),
        ([(60, 70)], 900),
    ],
)
def test_only_jump_interval_is_masked(real_speakers, tmp_path, intervals, offset_mm):
    for index, pairs in enumerate(real_speakers):
        clean = np.concatenate([pairs[0][1].track, pairs[0][1].track[::-1]])
        jump_mask, expected_mask = np.zeros((2, len(clean)), bool)
        for start, stop in intervals:
            jump_mask[start:stop] = expected_mask[start and start - 2 : stop + 2] = True
        write_plain(tmp_path / f"{index}/a", clean + offset_mm * np.outer(jump_mask, np.arange(12) == 7))
        ((_, recording),) = load_pairs(tmp_path / str(index))
        assert any(note.startswith("TT: jump") for note in recording.notes)
        clean[expected_mask, 6:8] = np.nan
        np.testing.assert_allclose(recording.track, clean, atol=1e-4)
