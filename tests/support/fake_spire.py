"""A synthetic corpus in SPIRE's format, and a loopback server that mocks the Hugging Face Hub."""

import hashlib
import io
import pickle
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile

from support.corpus_writers import make_audio, make_times, make_trajectory

ROUTE = "/datasets/SpireLab/SPIRE_EMA_CORPUS/resolve/55f21628de95514e3ff22eaccc75e1547d181297/"
START_FRAME = 20  # frames of audio before the trajectory starts
PHONES = ["sil", "dh", "ih", "s", "w", "aa", "z", "sil"]


def make_spire_trajectory(speaker, sentence, seconds=1.0):
    return make_trajectory(make_times(seconds), seed=1000 * speaker + sentence)


def make_spire_fields(values):
    ema = np.full((len(values), 18), 77.0)
    ema[:, [0, 1, 2, 3, 8, 9, 12, 13, 14, 15, 16, 17]] = values
    return {
        "ema_raw": np.pad(ema, ((START_FRAME, START_FRAME), (0, 0)), "edge"),
        "ema_trimmed": ema,
        "ema_trimmed_and_normalised_with_6_articulators": (values - values.mean(0)) / values.std(0),
        "begin_end": [START_FRAME, np.int64(START_FRAME + len(values))],
        "phonemes": PHONES,
        "durations": [len(part) for part in np.array_split(values, len(PHONES))],
    }


def serialize_like_torch(value=None, pickled=None):
    """Return the bytes that torch.save writes for a value without tensors."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", pickled or pickle.dumps(value, protocol=2))
        archive.writestr("archive/version", "3\n")
    return buffer.getvalue()


def write_spire(directory, speakers=2, sentences=10, seconds=1.0):
    """Write audios.zip and processed.zip. Every speaker reads every sentence."""
    directory.mkdir(parents=True, exist_ok=True)
    with (
        zipfile.ZipFile(directory / "audios.zip", "w") as audios,
        zipfile.ZipFile(directory / "processed.zip", "w") as processed,
    ):
        for speaker in range(1, speakers + 1):
            for sentence in range(1, sentences + 1):
                stem = f"spk{speaker}/s{speaker + 20:03}Nl06{'fm'[speaker % 2]}{sentence:04}"
                wav = io.BytesIO()
                soundfile.write(
                    wav, make_audio(seconds + 2 * START_FRAME / 100, seed=sentence), 16_000, format="WAV"
                )
                audios.writestr(f"audios/{stem}.wav", wav.getvalue())
                fields = make_spire_fields(make_spire_trajectory(speaker, sentence, seconds))
                processed.writestr(f"processed/{stem}.pt", serialize_like_torch(fields))
    return directory


@contextmanager
def serve_spire(directory, cache):
    """Mock the Hub with the archives in `directory`, for child processes too. Yield the requested paths."""
    from huggingface_hub import constants

    requests = []

    class HubHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            name = self.path.removeprefix(ROUTE)
            exists = name in ("audios.zip", "processed.zip") and (directory / name).exists()
            data = (directory / name).read_bytes() if exists else b""
            self.send_response(200 if exists else 404)
            self.send_header("X-Repo-Commit", ROUTE.split("/")[-2])
            self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(data)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server, pytest.MonkeyPatch.context() as patch:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        patch.setenv("ARTZOO_CACHE", str(cache))
        patch.setenv("HF_HOME", str(cache / "hub"))
        patch.setenv("HF_ENDPOINT", endpoint)
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("no_proxy", "127.0.0.1")
        # huggingface_hub reads the environment at import time, so patch its constants too.
        patch.setattr(constants, "ENDPOINT", endpoint)
        patch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        patch.setattr(constants, "HF_HUB_CACHE", str(cache / "hub"))
        for variable, value in (
            ("DISABLE_TELEMETRY", 1),
            ("DISABLE_XET", 1),
            ("DISABLE_IMPLICIT_TOKEN", 1),
            ("OFFLINE", 0),
        ):
            patch.setenv(f"HF_HUB_{variable}", str(value))
            patch.setattr(constants, f"HF_HUB_{variable}", bool(value))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield requests
        finally:
            server.shutdown()
