import numpy as np
import pytest
from support.corpus_writers import make_times, make_trajectory, write_csv, write_plain, write_wav

from artzoo.cli import main
from artzoo.core.errors import InputError
from artzoo.corpora import read_corpus


def assert_shifted(utterance, offset_ms):
    recording = utterance.load()
    times = make_times(len(recording.track) / 100) - offset_ms / 1000
    expected = np.where(times[:, None] > -1e-6, make_trajectory(times), np.nan)
    np.testing.assert_allclose(recording.track, expected, atol=0.1)
    assert len(times) >= min(100, 99 + offset_ms / 10)
    assert (utterance.offset_ms, recording.notes) == (offset_ms, ())


@pytest.mark.parametrize("rate", [100, 250])
@pytest.mark.parametrize("offset_ms", [100, 25, 0, -40])
def test_offset_is_applied_once_through_conversions(tmp_path, offset_ms, rate):
    write_csv(tmp_path / "0/al/a.csv", make_times(1, rate), make_trajectory(make_times(1, rate)))
    write_wav(tmp_path / "0/al/a.wav")
    assert read_corpus(tmp_path / "0")[0].offset_ms is None
    assert_shifted(read_corpus(tmp_path / "0", {"offset_ms": offset_ms})[0], offset_ms)
    for index, flags in enumerate(([f"--offset-ms={offset_ms}"], [], [f"--offset-ms={offset_ms}"])):
        output = tmp_path / str(index + 1)
        assert main(["convert", str(tmp_path / str(index)), "-o", str(output), *flags]) == 0
        assert_shifted(read_corpus(output)[0], offset_ms)
        assert_shifted(read_corpus(output, {"offset_ms": offset_ms})[0], offset_ms)
        table = np.loadtxt(output / "al/a.csv", delimiter=",", skiprows=1)
        np.testing.assert_allclose(table[:, 1:], make_trajectory(table[:, 0] - offset_ms / 1000), atol=0.1)


def test_flag_overrides_offset_in_sensors_file(tmp_path):
    write_plain(tmp_path / "a")
    (tmp_path / "sensors.yaml").write_text("offset_ms: +20")
    assert_shifted(read_corpus(tmp_path)[0], 20)
    assert_shifted(read_corpus(tmp_path, {"offset_ms": "0"})[0], 0)


@pytest.mark.parametrize("value", ["1001", "-1001", "nan", "late"])
def test_invalid_offset_is_rejected(tmp_path, value):
    write_plain(tmp_path / "a")
    with pytest.raises(InputError, match=f"`offset_ms` '{value}'"):
        read_corpus(tmp_path, {"offset_ms": value})
