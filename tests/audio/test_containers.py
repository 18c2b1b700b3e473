import io
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import signal
from support.clips import DEMO_PATH, load_demo_speech
from support.containers import encode_container

from artzoo.audio.io import is_audio_file, read_audio, read_blocks
from artzoo.core.errors import InputError

VIDEO_INPUT = "-f lavfi -i color=size=32x32:rate=5:duration=7"
ENCODINGS = {
    "voice-memo.m4a": ("-ar 44100", ""),
    "lossless.m4a": ("-c:a alac", ""),
    "raw.aac": ("", ""),
    "tagged.aac": ("-ar 48000 -write_id3v2 1 -metadata title=a", ""),
    "video.mp4": ("-ar 48000 -ac 2 -c:v mpeg4 -movflags faststart", VIDEO_INPUT),
    "fragmented.mp4": ("-movflags frag_keyframe+empty_moov", ""),
    "pcm.mov": ("-c:a pcm_s16le -c:v mpeg4", VIDEO_INPUT),
    "opus.webm": ("-c:a libopus", ""),
    "no-duration.webm": ("-c:a libopus -live 1", ""),
    "vorbis.webm": ("-c:a libvorbis", ""),
    "video.mkv": ("-c:a aac -c:v mpeg4", VIDEO_INPUT),
    "aac.3gp": ("-c:a aac -ar 8000", ""),
    "pcm.caf": ("", ""),
    "lossless.caf": ("-c:a alac", ""),
    "ima.caf": ("-c:a adpcm_ima_qt", ""),
}


def measure_lag(samples):
    """Return the delay of `samples` relative to the demo clip, in samples."""
    return signal.correlate(samples, load_demo_speech()).argmax() - len(load_demo_speech()) + 1


@pytest.mark.parametrize("name", ENCODINGS)
def test_container_decodes_without_lag(tmp_path, name, capfd, caplog):
    speech = load_demo_speech()
    samples = read_audio(path := encode_container(tmp_path / name, speech, *ENCODINGS[name]))
    assert is_audio_file(path)
    assert abs(measure_lag(samples)) <= 16
    assert -16 <= len(samples) - len(speech) <= 2048  # at most one frame of padding
    assert np.corrcoef(samples[:70_000], speech[:70_000])[0, 1] > 0.9
    np.testing.assert_array_equal(read_audio(io.BytesIO(path.read_bytes())), samples)
    assert capfd.readouterr().err == caplog.text == ""


@pytest.mark.parametrize(
    "name", ["voice-memo.m4a", "raw.aac", "video.mp4", "opus.webm", "pcm.caf", "ima.caf"]
)
def test_truncated_container_is_rejected(tmp_path, name):
    path = encode_container(tmp_path / name, load_demo_speech(), *ENCODINGS[name])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{name}: damaged"):
        read_audio(path)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_audio_that_starts_late_keeps_the_video_times(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    encode_container(path, load_demo_speech(), "-c:a aac -c:v mpeg4", f"{VIDEO_INPUT} -itsoffset 0.5")
    assert measure_lag(read_audio(path)) == pytest.approx(8000, abs=16)


def test_gap_becomes_silence_and_is_reported(tmp_path, caplog):
    options = "-c:a pcm_s16le -af asetpts=PTS+gte(T\\,0.5)/TB"
    assert (
        measure_lag(read_audio(encode_container(tmp_path / "a.mkv", load_demo_speech(), options))) == 16_000
    )
    assert "a.mkv: gaps of 1.00 s" in caplog.text


def test_video_without_audio_is_rejected(tmp_path):
    path = encode_container(tmp_path / "a.mp4", load_demo_speech(), "-an -c:v mpeg4", VIDEO_INPUT)
    with pytest.raises(InputError, match="a.mp4: .*no audio track"):
        read_audio(path)


def test_playlist_does_not_open_other_files(tmp_path):
    encode_container(tmp_path / "other.m4a", load_demo_speech())
    (tmp_path / "a.m4a").write_text("ffconcat version 1.0\nfile other.m4a\n")
    with pytest.raises(InputError, match="not a supported audio format"):
        read_audio(tmp_path / "a.m4a")


def test_memory_is_constant_in_container_duration(tmp_path):
    def measure_peak_memory(repeats):
        path = encode_container(tmp_path / "a.mka", np.tile(load_demo_speech(), repeats), "-c:a flac")
        tracemalloc.start()
        try:
            assert sum(map(len, read_blocks(path))) == repeats * len(load_demo_speech())
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    short_peak = measure_peak_memory(10)
    assert measure_peak_memory(40) - short_peak < 500_000  # the added audio is 9 MB


def test_other_formats_import_neither_pyav_nor_torch():
    code = "import sys, artzoo.audio as a; a.read_audio(sys.argv[1]); print({'av', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code, DEMO_PATH], text=True).strip() == "set()"
