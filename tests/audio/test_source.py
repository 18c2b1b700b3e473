import io
import os
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.clips import DEMO_PATH, load_demo_speech

from artzoo.audio.io import read_audio, resolve_audio
from artzoo.core.errors import InputError

SPEECH, ENCODED = load_demo_speech(), DEMO_PATH.read_bytes()


def test_file_object_is_read_from_its_start_and_stays_open():
    with DEMO_PATH.open("rb") as handle:
        for _ in range(2):
            np.testing.assert_array_equal(read_audio(handle), SPEECH)


def test_unseekable_file_object_can_be_read_twice():
    source = resolve_audio(SimpleNamespace(read=io.BytesIO(ENCODED).read))
    for _ in range(2):
        np.testing.assert_array_equal(read_audio(source), SPEECH)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="requires named pipes")
def test_named_pipe_is_decoded(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[ENCODED], daemon=True).start()
    np.testing.assert_array_equal(read_audio(path), SPEECH)


@pytest.mark.parametrize(
    "item",
    [
        {"array": SPEECH.astype(np.float64), "sampling_rate": 16_000, "path": "absent.wav"},
        {"array": np.stack([SPEECH, SPEECH]), "sampling_rate": 16_000},
        {"array": torch.tensor(np.stack([SPEECH, SPEECH])), "sampling_rate": 16_000},
        {"bytes": ENCODED, "path": "absent.flac"},
        {"bytes": None, "path": str(DEMO_PATH)},
        SimpleNamespace(
            get_all_samples=lambda: SimpleNamespace(data=torch.tensor(SPEECH)[None], sample_rate=16_000)
        ),
    ],
)
def test_hugging_face_audio_is_decoded(item):
    np.testing.assert_allclose(read_audio(item), SPEECH, atol=1e-7)


@pytest.mark.parametrize(
    ("audio", "cause"),
    [
        (bytes(64), "np.frombuffer"),
        (bytearray(64), "np.frombuffer"),
        (memoryview(bytes(64)), "np.frombuffer"),
        (io.StringIO("RIFF"), '"rb"'),
        (io.BytesIO(), "empty"),
        (io.BytesIO(ENCODED[:30_000]), "damaged"),
        ({"audio": SPEECH}, "sampling_rate.*'audio'"),
    ],
)
def test_ambiguous_or_invalid_input_is_rejected(audio, cause):
    with pytest.raises(InputError, match=cause):
        read_audio(audio, 16_000)
