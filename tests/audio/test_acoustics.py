import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from artzoo import InputError
from artzoo.audio.augmentation import convolve_room, generate_non_speech, mix_noise, read_acoustics


def test_room_convolution_adds_no_delay():
    samples, response = np.zeros(1000), np.zeros(500)
    samples[100], response[[40, 300]] = 1, (0.8, 0.6)
    result = convolve_room(samples, response)
    np.testing.assert_allclose(result[[100, 360]], (0.8, 0.6))


@given(st.floats(-10, 40))
def test_noise_is_mixed_at_requested_snr(snr_db):
    samples, noise = np.random.default_rng(0).normal(size=(2, 4000)) * [[0.1], [3]]
    added = mix_noise(samples, noise, snr_db) - samples
    assert 20 * np.log10(samples.std() / added.std()) == pytest.approx(snr_db, abs=1e-3)


@given(st.integers(0, 1000))
def test_non_speech_has_unit_variance(seed):
    assert generate_non_speech(8000, np.random.default_rng(seed)).std() == pytest.approx(1, abs=1e-3)


def test_acoustics_reads_only_requested_split(tmp_path):
    for name in ("rooms/train/hall", "rooms/test/home", "noise/train/rain"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(tmp_path / f"{name}.wav", np.hanning(1600), 16_000)
    assert list(read_acoustics(tmp_path).rooms) == ["hall"]
    with pytest.raises(InputError, match="noise/test"):
        read_acoustics(tmp_path, "test")
