"""Loading a model by catalogue name, checkpoint directory or Hub reference."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from artzoo.core.errors import InputError, format_suggestion
from artzoo.core.filesystem import PathLike
from artzoo.zoo.catalogue import DEFAULT_MODEL, find_entry, list_models

# The other imports are deferred, so that loading an ONNX file does not import torch.
if TYPE_CHECKING:
    import torch

    from artzoo.models import Model


def is_onnx_path(source: PathLike) -> bool:
    return Path(source).suffix.lower() == ".onnx" and not Path(source).is_dir() and "://" not in str(source)


def _check_device(device: "str | torch.device") -> None:
    import torch

    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:  # AssertionError: a build without CUDA
        cause = str(error).strip().splitlines()[0].partition(". ")[0].rstrip(".")
        raise InputError(f"device {str(device)!r} is not available ({cause}).") from error


def _list_streaming_names() -> tuple[str, ...]:
    return tuple(entry.name for entry in list_models() if entry.latency)


def load(
    source: PathLike = DEFAULT_MODEL,
    device: "str | torch.device" = "cpu",
    *,
    encoder: PathLike | None = None,
    zero_phase_hz: float | None = None,
    trust_code: bool = False,
) -> "Model | Any":
    """Load a model and return it in eval mode. An ONNX file gives an `OnnxModel`, which is not a torch module.

    Args:
        source: A name from `list_models`, a checkpoint directory, "hf://OWNER/REPO[@REVISION]" or an .onnx file.
        device: Torch device.
        encoder: Local copy of the model's pretrained encoders. Models without one ignore it.
        zero_phase_hz: Cutoff of a zero-phase low-pass filter (7 in the papers). Disables streaming.
        trust_code: Permit a checkpoint whose network `kind` is an import path. Importing it executes code.
    """
    if not is_onnx_path(source):
        return load_torch_model(
            source, device, encoder=encoder, zero_phase_hz=zero_phase_hz, trust_code=trust_code
        )
    if str(device) != "cpu":
        raise InputError(f"{source}: an ONNX file runs on the CPU, not on device {str(device)!r}.")
    if zero_phase_hz:
        raise InputError(
            f"{source}: zero_phase_hz cannot be added to an ONNX file. Set it before the export."
        )
    from artzoo.models.onnx_model import load_onnx

    model = load_onnx(Path(source))
    model.streaming_model_names = _list_streaming_names()
    return model


def load_torch_model(
    source: PathLike,
    device: "str | torch.device" = "cpu",
    *,
    encoder: PathLike | None = None,
    zero_phase_hz: float | None = None,
    trust_code: bool = False,
) -> "Model":
    """Like `load`, for callers that require the weights or the network. Raises InputError for an ONNX file."""
    if is_onnx_path(source):
        raise InputError(
            f"{source}: an ONNX file supports only inference. Use the model that it was exported from."
        )
    from artzoo.zoo.checkpoint import CONFIG_FILE, load_checkpoint
    from artzoo.zoo.hub import HUB_SCHEME, HubReference, download_checkpoint

    _check_device(device)
    network: dict[str, Any] = {} if encoder is None else {"folder": str(encoder)}
    overrides = {"zero_phase_hz": zero_phase_hz} if zero_phase_hz else {}
    directory, hashes, name = Path(source), None, None
    if entry := find_entry(source):
        network |= {"chunk": entry.chunk} if entry.chunk else {}
        directory, hashes, name = entry.directory, entry.sha256, entry.name
        if entry.hub and not entry.is_bundled:
            directory, _ = download_checkpoint(HubReference.from_string(entry.hub), hashes)
    elif str(source).startswith(HUB_SCHEME):
        directory, reference = download_checkpoint(HubReference.from_string(str(source)))
        name = str(reference)
    elif not directory.is_dir():
        siblings = [str(path.parent) for path in directory.parent.glob(f"*/{CONFIG_FILE}")]
        suggestion = format_suggestion(str(source), [*(entry.name for entry in list_models()), *siblings])
        raise InputError(
            f"{str(source)!r} is not a model name or a directory.{suggestion} `artzoo models` lists the names."
        )
    model = load_checkpoint(directory, hashes, network, trust_code, **overrides)
    model.name = name or model.name
    model.streaming_model_names = _list_streaming_names()
    if entry:
        data = f"{entry.data}; {entry.labels}"
        model.catalogue_fields = {"use case": entry.use, "data": data, "licence": entry.licence}
    model.architecture.network.pop("folder", None)  # a local path, which must not be saved with the model
    return model.to(device)
