"""Export of a model, including its features, as one ONNX file. docs/onnx.md specifies the interface."""

import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from artzoo.audio.io import read_audio
from artzoo.core.constants import FRAME_RATE, SAMPLE_RATE
from artzoo.core.errors import InputError, import_optional
from artzoo.core.filesystem import PathLike, atomic_write
from artzoo.export.spectrum import FactoredSpectrum
from artzoo.models import Model
from artzoo.models.onnx_model import UNLIMITED_WINDOW_SECONDS, build_metadata, load_onnx
from artzoo.models.streaming import StreamingModel
from artzoo.networks.features import Spectrum
from artzoo.zoo.catalogue import PACKAGE_DIRECTORY

TOLERANCE = 0.002  # z units
INT8_MEAN_TOLERANCE = 0.05
MAX_BLOCK_MS = 10_000


def _count_block_frames(model: StreamingModel, block_ms: int | None) -> int:
    chunk_ms = model.chunk * 1000 // FRAME_RATE
    if block_ms is not None and (block_ms % chunk_ms or not 0 < block_ms <= MAX_BLOCK_MS):
        raise InputError(f"block_ms={block_ms} must be a multiple of {chunk_ms} ms, up to {MAX_BLOCK_MS}.")
    return (block_ms or chunk_ms) * FRAME_RATE // 1000


def _replace_features(model: Model) -> Model:
    """Return a model with the same network, and features that suit onnxruntime."""
    if not isinstance(model.features, Spectrum):
        return model
    settings = {key: value for key, value in (model.architecture.features or {}).items() if key != "kind"}
    return type(model)(model.architecture, FactoredSpectrum(**settings), model.network).eval()


def _verify_graph(model: Model, path: Path, sample_counts: list[int], int8: bool) -> None:
    """Compare with `predict` at other lengths than the traced one: tracing can silently make a size constant."""
    exported, speech = load_onnx(path), read_audio(PACKAGE_DIRECTORY / "assets" / "demo.flac")
    # Other hosts pass a whole recording, so the graph's own loop over windows is verified too.
    exported.architecture = replace(exported.architecture, window_seconds=UNLIMITED_WINDOW_SECONDS)
    is_trained = ~np.isin(model.channels, model.geometry.untrained)
    for audio in (np.resize(speech, sample_count) for sample_count in sample_counts):
        actual, expected = (
            each.predict(audio, SAMPLE_RATE).values[:, is_trained] for each in (exported, model)
        )
        errors = np.abs(actual - expected) if actual.shape == expected.shape else np.array(np.inf)
        error, tolerance = (errors.mean(), INT8_MEAN_TOLERANCE) if int8 else (errors.max(), TOLERANCE)
        if not error <= tolerance:
            raise ValueError(
                f"The ONNX graph of {model.name} differs from predict by {error:.3g} z, "
                f"over the limit of {tolerance}, so it was not written."
            )


def export_onnx(
    model: Model, path: PathLike, block_ms: int | None = None, overwrite: bool = False, int8: bool = False
) -> None:
    """Write `model` as ONNX, after verifying the graph against `predict`.

    Args:
        model: An audio-only model.
        path: The output file, with suffix .onnx.
        block_ms: Audio per call of a streaming model: a multiple of its chunk. Default: one chunk.
        overwrite: Replace an existing file.
        int8: Quantise the large layers, for a faster and smaller file with slightly different values.
    """
    if Path(path).suffix.lower() != ".onnx":
        raise InputError(f"path must have the suffix .onnx: {path}")
    if Path(path).exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another path, or pass overwrite=True (--overwrite).")
    if not isinstance(model, Model):
        raise InputError(f"{model.name} is already an ONNX file. Export the model that it was made from.")
    if model.architecture.phones:
        raise InputError(f"{model.name} requires phones, and only audio-only models can be exported.")
    onnx = import_optional("onnx", "onnx")
    import_optional("onnxruntime", "onnx")
    from artzoo.export import streaming, windowed

    model = copy.deepcopy(model).cpu().float().eval()
    traced = _replace_features(model)
    sample_counts = [SAMPLE_RATE // 3, 3 * SAMPLE_RATE + 77]
    if isinstance(traced, StreamingModel):
        graph, delay_frames = streaming.build_graph(traced, _count_block_frames(traced, block_ms), int8)
    elif block_ms is None:
        graph, delay_frames = windowed.build_graph(traced, int8), 0
        sample_counts[1] += model.architecture.window_seconds * SAMPLE_RATE
    else:
        raise InputError(f"block_ms={block_ms} requires a streaming model, and {model.name} cannot stream.")
    graph.producer_name = "artzoo"
    onnx.helper.set_model_props(graph, build_metadata(model, delay_frames))
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(graph.SerializeToString())
        _verify_graph(model, temporary_path, sample_counts, int8)
