"""Inference with an exported ONNX file, without torch. docs/onnx.md specifies the file."""

import json
import os
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.core.constants import CHANNELS, FRAME_RATE, HOP_LENGTH, SAMPLE_RATE
from artzoo.core.errors import InputError, import_optional
from artzoo.core.geometry import Geometry
from artzoo.core.hashing import compute_hash
from artzoo.core.parallel import get_thread_limit
from artzoo.models.architecture import Architecture
from artzoo.models.batching import Window
from artzoo.models.predictor import Predictor, StreamingPredictor
from artzoo.models.stream import StepFunction, StreamSizes
from artzoo.models.windowing import WindowedPredictor

MIN_MULTITHREADED_BYTES = 20_000_000  # the operators of smaller graphs are too short to parallelise
SLOW_FUSIONS = {"SkipLayerNormFusion"}  # on a CPU, twice as slow as the operators that it replaces
# Files of 0.1.0 do not state their window length. They get the whole recording, which the graph splits.
UNLIMITED_WINDOW_SECONDS = 10**9


def build_metadata(model: Predictor, delay_frames: int) -> dict[str, str]:
    """Return the metadata that `load_onnx` reads."""
    metadata = {
        "channels": model.channels,
        "rate": FRAME_RATE,
        "delay_frames": delay_frames,
        "sample_rate": SAMPLE_RATE,
        "window_seconds": model.architecture.window_seconds,
        "model": model.name,
        "units": "z",
        "mean_mm": model.geometry.mean,
        "sd_mm": model.geometry.sd,
        "anatomy": model.geometry.anatomy,
        "untrained": model.geometry.untrained,
        "training_hashes": " ".join(sorted(model.training_hashes)),
    }
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in metadata.items()}


def _parse_geometry(metadata: Mapping[str, str]) -> Geometry:
    mean, sd = (tuple(json.loads(metadata[key])) for key in ("mean_mm", "sd_mm"))
    # `anatomy` names the channels of a speaker that are not adapted.
    words = metadata["anatomy"].replace(";", " ").split()
    adapted = tuple(channel for channel in CHANNELS if words[:1] == ["own"] and channel not in words)
    return Geometry(mean, sd, adapted, tuple(json.loads(metadata.get("untrained", "[]"))))


def _choose_thread_count(file_size: int) -> int:
    """Return onnxruntime's `intra_op_num_threads`, for which 0 means every core."""
    if file_size < MIN_MULTITHREADED_BYTES:
        return 1
    variable = os.environ.get("OMP_NUM_THREADS", "")  # as torch does; onnxruntime ignores it
    return get_thread_limit() or (int(variable) if variable.isdecimal() else 0)


def _open_session(path: Path, thread_count: int) -> Any:
    onnxruntime = import_optional("onnxruntime", "onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count, 4  # errors are raised
    try:
        return onnxruntime.InferenceSession(
            path, options, ["CPUExecutionProvider"], disabled_optimizers=SLOW_FUSIONS
        )
    except Exception as error:  # onnxruntime's exceptions share no other base class
        cause = str(error).strip().splitlines()[0].rpartition(":")[2].strip(" .")
        raise InputError(f"{path}: damaged, or not an ONNX model ({cause}).") from error


class OnnxModel(Predictor):
    """An exported model. `artzoo.load` returns a subclass."""

    def __init__(self, path: Path, session: Any) -> None:
        metadata = session.get_modelmeta().custom_metadata_map
        if (channels := tuple(json.loads(metadata["channels"]))) != CHANNELS:
            raise ValueError(f"channels must be {CHANNELS}, got {channels}")
        window_seconds = json.loads(metadata.get("window_seconds", "null")) or UNLIMITED_WINDOW_SECONDS
        self.architecture = Architecture({"kind": "onnx"}, {"kind": "waveform"}, None, window_seconds)
        self.path, self.name, self.geometry = path.resolve(), metadata["model"], _parse_geometry(metadata)
        self.training_hashes = frozenset(metadata.get("training_hashes", "").split())
        self._file_size = path.stat().st_size
        self._sessions = {session.get_session_options().intra_op_num_threads: session}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sessions": {}}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.name} from {self.path}>"

    def compute_fingerprint(self) -> str:
        return compute_hash(version("artzoo"), self.path)

    def _get_session(self) -> Any:
        thread_count = _choose_thread_count(self._file_size)
        if thread_count not in self._sessions:
            self._sessions[thread_count] = _open_session(self.path, thread_count)
        return self._sessions[thread_count]


class StreamingOnnxModel(OnnxModel, StreamingPredictor):
    def __init__(self, path: Path, session: Any) -> None:
        super().__init__(path, session)
        shapes = {port.name: port.shape for port in session.get_inputs()}
        self._block_size, self._initial_state = shapes["audio"][1], np.zeros(shapes["state"], np.float32)
        self._delay_frames = int(session.get_modelmeta().custom_metadata_map["delay_frames"])

    @property
    def sizes(self) -> StreamSizes:
        # The graph holds the overlap of its analysis windows in its state.
        return StreamSizes(self._block_size // HOP_LENGTH, self._delay_frames, HOP_LENGTH, 0)

    def build_step(self) -> StepFunction:
        run_session = self._get_session().run

        def run_blocks(samples: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
            outputs, vector = [], state.get("vector", self._initial_state)
            for block in samples.reshape(-1, 1, self._block_size):
                frames, vector = run_session(["frames", "next_state"], {"audio": block, "state": vector})
                outputs.append(frames[0])
            return np.concatenate(outputs), {"vector": vector}

        return run_blocks


class WindowedOnnxModel(OnnxModel, WindowedPredictor):
    batch_frames = 0  # the graph takes one window per call

    def run_windows(self, windows: Sequence[Window]) -> list[np.ndarray]:
        session = self._get_session()
        return [session.run(["frames"], {"audio": window.samples[None]})[0][0] for window in windows]


def load_onnx(path: Path) -> OnnxModel:
    """Open a file that `artzoo export` wrote."""
    path.open("rb").close()  # Python's error names the cause
    session = _open_session(path, _choose_thread_count(path.stat().st_size))
    is_streaming = "state" in [port.name for port in session.get_inputs()]
    try:
        return (StreamingOnnxModel if is_streaming else WindowedOnnxModel)(path, session)
    except KeyError as error:
        raise InputError(f"{path}: not written by `artzoo export`: {error} is missing.") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: invalid metadata: {error}.") from error
