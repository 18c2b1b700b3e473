import numpy as np
import pytest
import soundfile
from scipy import signal
from support.clips import load_demo_speech

from artzoo.audio.downmix import Downmixer
from artzoo.audio.io import read_audio, read_blocks
from artzoo.core.errors import InputError

SPEECH = load_demo_speech()
OTHER_SPEECH = SPEECH[::-1]
INDICES = np.arange(len(SPEECH))


def generate_noise(level, seed=0):
    return np.random.default_rng(seed).normal(0, level, len(SPEECH))


def add_reverberation(seed):
    response = generate_noise(0.03, seed)[:6400] * np.exp(-np.arange(6400) / 900)
    response[3 * seed] = 1
    return signal.fftconvolve(SPEECH, response)[: len(SPEECH)]


def synthesise_laryngograph():
    """Return glottal pulses that follow the loudness of the speech."""
    return 3 * signal.sawtooth(INDICES / 20) * np.sqrt(np.convolve(SPEECH**2, np.ones(400) / 400, "same"))


@pytest.mark.parametrize(
    "channels",
    [
        pytest.param((SPEECH, SPEECH), id="dual mono"),
        pytest.param((1.6 * SPEECH, 0.4 * SPEECH), id="panned"),
        pytest.param((SPEECH, -SPEECH), id="inverted"),
        pytest.param((SPEECH, 0 * SPEECH), id="right silent"),
        pytest.param((0 * SPEECH, SPEECH), id="left silent"),
        pytest.param((generate_noise(1e-4) + 0.2, SPEECH), id="noise floor and offset"),
        pytest.param((generate_noise(0.1), SPEECH), id="hiss"),
        pytest.param((np.sin(INDICES / 5), SPEECH), id="tone"),
        pytest.param((signal.square(INDICES / 7), SPEECH), id="timecode"),
        pytest.param((SPEECH, np.roll(SPEECH, 12)), id="spaced microphones"),
        pytest.param((0 * SPEECH, SPEECH, -SPEECH, generate_noise(1e-3)), id="four channels"),
    ],
)
def test_one_signal_gives_the_mono_result(channels):
    np.testing.assert_allclose(read_audio(np.column_stack(channels), 16_000), SPEECH, atol=1e-6)


def test_reverberant_stereo_gives_one_microphone():
    stereo = np.column_stack([add_reverberation(seed) + generate_noise(2e-3, seed) for seed in (1, 2)])
    np.testing.assert_allclose(read_audio(stereo, 16_000), stereo[:, 0], atol=1e-6)


@pytest.mark.parametrize("sample_count", [1, 500, 3000, len(SPEECH)])
def test_stereo_without_speech_is_accepted(sample_count):
    stereo = np.column_stack([generate_noise(0.01, seed)[:sample_count] for seed in (1, 2)])
    assert len(read_audio(stereo, 16_000)) == sample_count
    assert not read_audio(0 * stereo, 16_000).any()


@pytest.mark.parametrize(
    "channels",
    [
        pytest.param((SPEECH, OTHER_SPEECH), id="simultaneous"),
        pytest.param((SPEECH, 0.1 * OTHER_SPEECH), id="quiet second speaker"),
        pytest.param((np.r_[SPEECH, 0.2 * OTHER_SPEECH], np.r_[0.2 * SPEECH, OTHER_SPEECH]), id="crosstalk"),
        pytest.param(
            (np.r_[np.tile(SPEECH, 6), 0 * SPEECH], np.pad(SPEECH, (6 * len(SPEECH), 0))), id="late"
        ),
        pytest.param((synthesise_laryngograph(), SPEECH), id="laryngograph"),
    ],
)
def test_different_signals_require_audio_channel(tmp_path, channels):
    soundfile.write(path := tmp_path / "a.wav", np.column_stack(channels), 16_000, "FLOAT")
    with pytest.raises(InputError, match="a.wav: channels 1 and 2 .*audio_channel"):
        read_audio(path)
    for number, expected in enumerate(channels, start=1):
        np.testing.assert_allclose(read_audio(path, audio_channel=number), expected, atol=1e-6)


@pytest.mark.parametrize("repeats", [1, 4])
def test_different_signals_are_rejected_before_the_first_block(repeats):
    with pytest.raises(InputError, match="audio_channel"):
        next(read_blocks(np.tile(np.column_stack([SPEECH, OTHER_SPEECH]), (repeats, 1)), 16_000))


@pytest.mark.parametrize("audio_channel", [0, -1, 3, 1.5, "1"])
def test_invalid_audio_channel_is_rejected(audio_channel):
    with pytest.raises(InputError, match="audio_channel"):
        read_audio(np.zeros((100, 2)), 16_000, audio_channel)


@pytest.mark.parametrize("gain", [1, -1])
def test_small_blocks_give_the_mono_result(gain):
    downmixer, stereo = Downmixer(16_000), np.column_stack([SPEECH, gain * SPEECH])
    blocks = [downmixer.push(block) for block in np.split(stereo, range(0, len(stereo), 160))]
    downmixer.check_channels()
    np.testing.assert_allclose(np.concatenate(blocks), SPEECH, atol=1e-6)
