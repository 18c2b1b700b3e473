import os
import subprocess
import sys

import imageio_ffmpeg
import numpy as np
import pytest
import soundfile
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.clips import load_demo_speech

from artzoo.audio.io import read_audio
from artzoo.audio.resample import Resampler
from artzoo.core.errors import InputError

FORMATS = {
    "wav": {},
    "flac": {},
    "ogg": {},
    "opus": {"format": "OGG", "subtype": "OPUS"},
    "mp3": {},
    "sph": {"format": "NIST"},
    "aiff": {},
    "rf64": {},
    "w64": {},
    "au": {},
    "caf": {},
}


def resample_samples(samples, rate):
    resampler = Resampler(rate)
    return np.concatenate([resampler.push(samples), resampler.flush()])


@pytest.mark.parametrize("suffix", FORMATS)
def test_block_reads_match_single_read(tmp_path, suffix, capfd):
    path = tmp_path / f"long.{suffix}"
    soundfile.write(path, np.tile(load_demo_speech(), 4), 16_000, **FORMATS[suffix])
    np.testing.assert_allclose(read_audio(path), soundfile.read(path)[0], atol=1e-6)
    assert capfd.readouterr().err == ""


def test_timecode_channel_is_excluded(shared_data):
    path = shared_data / "devices/ndi/knight_occlusal_001.wav"
    samples, rate = soundfile.read(path, dtype="float32")
    np.testing.assert_array_equal(read_audio(path), read_audio(samples[:, 0], rate))


@pytest.mark.parametrize("rate", [8_000, 11_025, 22_050, 44_100, 48_000, 96_000, 192_000, 44_101])
def test_resampling_matches_soxr(rate):
    times = np.arange(rate) / rate
    tones = sum(np.sin(2 * np.pi * hertz * times) for hertz in (130, 1100, 3100)).astype(np.float32)
    actual, expected = resample_samples(tones, rate), soxr.resample(tones, rate, 16_000)
    assert len(actual) == 16_000
    np.testing.assert_allclose(actual[500:-500], expected[500:-500], atol=3e-3)


def test_resampling_does_not_alias():
    tone = np.sin(2 * np.pi * 10_000 * np.arange(48_000) / 48_000).astype(np.float32)
    assert np.abs(resample_samples(tone, 48_000)[200:-200]).max() < 1e-3


@given(st.sampled_from([8_000, 16_000, 22_050, 44_100, 48_000]), st.lists(st.integers(0, 700), max_size=8))
def test_resampling_is_independent_of_block_size(rate, sizes):
    samples = np.random.default_rng(0).standard_normal(sum(sizes)).astype(np.float32)
    resampler = Resampler(rate)
    parts = [resampler.push(block) for block in np.split(samples, np.cumsum(sizes, dtype=int))]
    expected = resample_samples(samples, rate)
    assert len(expected) == -(-len(samples) * 16_000 // rate)
    np.testing.assert_allclose(np.concatenate([*parts, resampler.flush()]), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("convert", "tolerance"),
    [
        (lambda x: x.astype(np.float64), 1e-7),
        (lambda x: x.tolist(), 1e-7),
        (lambda x: torch.tensor(x, requires_grad=True), 1e-7),
        (lambda x: np.stack([1.5 * x, 0.5 * x], axis=1), 1e-6),
        (lambda x: (x * 2**15).astype(np.int16), 1e-4),
        (lambda x: (x * 2**15).astype(np.int16).tolist(), 1e-4),
        (lambda x: (x * 2**31).astype(np.int32), 1e-6),
        (lambda x: (x * 128 + 128).astype(np.uint8), 1e-2),
    ],
)
def test_sample_types_decode_to_same_scale(convert, tolerance):
    np.testing.assert_allclose(
        read_audio(convert(load_demo_speech()), 16_000), load_demo_speech(), atol=tolerance
    )


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        ([], 16_000, "empty"),
        ([0.0, np.nan], 16_000, "not finite"),
        ([0.0, np.inf], 16_000, "not finite"),
        ([0.0], None, "sample_rate="),
        ([0.0], 16, "8000 to 192000"),
        ([0.0], "16000", "sample_rate.*'16000'"),
        (np.zeros((2, 1000)), 16_000, "transpose"),
        (np.zeros((2, 2, 2)), 16_000, "mono or shaped"),
        (["a"], 16_000, "real numbers"),
        ([[0.0], [0.0, 1.0]], 16_000, "differ in length"),
    ],
)
def test_invalid_samples_raise_input_error(samples, rate, cause):
    with pytest.raises(InputError, match=cause):
        read_audio(samples, rate)


@pytest.mark.parametrize("suffix", FORMATS)
def test_truncated_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"truncated.{suffix}"
    soundfile.write(path, load_demo_speech(), 16_000, **FORMATS[suffix])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"truncated.{suffix}: damaged"):
        read_audio(path)
    with path.open("rb") as handle, pytest.raises(InputError, match=f"truncated.{suffix}: damaged"):
        read_audio(handle)


@pytest.mark.parametrize("suffix", ["ogg", "opus"])
def test_corrupt_ogg_page_is_rejected(tmp_path, suffix):
    path = tmp_path / f"corrupt.{suffix}"
    soundfile.write(path, np.tile(load_demo_speech(), 2), 16_000, **FORMATS[suffix])
    data, middle = path.read_bytes(), path.stat().st_size // 2
    path.write_bytes(data[:middle] + bytes(100) + data[middle + 100 :])
    with pytest.raises(InputError, match="corrupt.*9.20 s"):
        read_audio(path)


def test_mp3_without_length_header_is_never_truncated_silently(tmp_path):
    def encode_mp3(samples, options):
        soundfile.write(tmp_path / "a.wav", samples, 16_000)
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-y", "-i", tmp_path / "a.wav"]
        subprocess.run([*command, *options.split(), "-write_xing", "0", tmp_path / "a.mp3"], check=True)
        return tmp_path / "a.mp3"

    for options in ("-q:a 4", "-b:a 64k -id3v2_version 0", "-b:a 128k -ar 44100 -id3v2_version 0"):
        assert len(read_audio(encode_mp3(load_demo_speech(), options))) >= len(load_demo_speech())
    # A loud start makes a large first frame, so libsndfile underestimates the length.
    loud = np.concatenate([np.random.default_rng(0).normal(0, 0.2, 5000), load_demo_speech()])
    with pytest.raises(InputError, match="a.mp3.*length header"):
        read_audio(encode_mp3(loud, "-q:a 4"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 file names")
def test_non_utf8_file_name_is_supported(tmp_path):
    soundfile.write(tmp_path / "a.wav", load_demo_speech(), 16_000)
    path = (tmp_path / "a.wav").rename(tmp_path / os.fsdecode("café.wav".encode("latin-1")))
    assert len(read_audio(path)) == len(load_demo_speech())


def test_wav_with_placeholder_size_is_fully_decoded(tmp_path):
    path = tmp_path / "piped.wav"
    soundfile.write(path, load_demo_speech(), 16_000)
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert len(read_audio(path)) == len(load_demo_speech())


def test_invalid_file_error_names_the_path(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "header.wav", np.zeros(0), 16_000)
    soundfile.write(tmp_path / "nan.wav", np.full(9, np.nan), 16_000, subtype="FLOAT")
    for name, cause in {"empty": "empty", "text": "damaged", "header": "empty", "nan": "not finite"}.items():
        with pytest.raises(InputError, match=f"{name}.wav.*{cause}"):
            read_audio(tmp_path / f"{name}.wav")
    with pytest.raises(FileNotFoundError, match="absent.wav"):
        read_audio(tmp_path / "absent.wav")


def test_real_sphere_file_decodes(shared_data):
    samples = read_audio(shared_data / "devices/sphere/kdt_001.wav")
    assert len(samples) == 56_273
    assert (samples[:3] * 2**15).tolist() == [-10, -7, -1]


def test_real_wav_with_unflushed_last_buffer_decodes(shared_data):
    samples = read_audio(shared_data / "devices/ndi/knight_occlusal_001.wav")
    assert len(samples) / 16_000 == pytest.approx(2.043, abs=1e-3)
