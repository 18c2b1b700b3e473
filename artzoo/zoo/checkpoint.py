"""The checkpoint directory: config.json, model.safetensors and README.md. It contains no code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike
from artzoo.core.geometry import Geometry
from artzoo.models import Architecture, Model, build_model
from artzoo.models.saving import (
    CARD_FILE,
    CONFIG_FILE,
    FIGURE_FILE,
    FORMAT_VERSION,
    SCORES_FILE,
    WEIGHTS_FILE,
    check_replaceable,
    save_checkpoint,
    write_checkpoint_files,
)
from artzoo.networks import check_trusted

# The writing functions are defined one layer below, for `Model.save`.
__all__ = [
    "CARD_FILE",
    "CONFIG_FILE",
    "FIGURE_FILE",
    "SCORES_FILE",
    "WEIGHTS_FILE",
    "check_replaceable",
    "load_checkpoint",
    "save_checkpoint",
    "write_checkpoint_files",
]


def _read_verified(path: Path, hashes: Mapping[str, str]) -> bytes:
    if not path.is_file():
        raise FileNotFoundError(f"{path.parent} is not a checkpoint: {path.name} is missing.")
    data = path.read_bytes()
    if path.name in hashes and hashlib.sha256(data).hexdigest() != hashes[path.name]:
        raise InputError(f"{path}: SHA-256 does not match the catalogue. Reinstall artzoo.")
    return data


def _build_model(config: dict[str, Any], network: Mapping[str, Any], trust_code: bool) -> Model:
    if (format_version := config.pop("format")) != FORMAT_VERSION:
        raise ValueError(f"unsupported format {format_version!r}, expected {FORMAT_VERSION}. Upgrade artzoo")
    if tuple(channels := config.pop("channels")) != CHANNELS:
        raise ValueError(f"channels must be {list(CHANNELS)}, got {channels}")
    geometry = Geometry(**{name: tuple(values) for name, values in config.pop("geometry").items()})
    training_hashes = frozenset(config.pop("training_hashes", "").split())
    architecture = Architecture(**config)
    try:
        check_trusted(architecture.network["kind"], trust_code)
    except InputError as error:
        raise ValueError(str(error).rstrip(".")) from None  # the caller adds the file name
    if architecture.network["kind"] != "encoder":  # other kinds have no encoder directory setting
        network = {name: value for name, value in network.items() if name != "folder"}
    with torch.random.fork_rng(devices=[]):  # initialisation must not advance the global RNG
        model = build_model(replace(architecture, network=architecture.network | dict(network)))
    model.geometry, model.training_hashes = geometry, training_hashes
    return model


def _load_weights(model: Model, weights: dict[str, torch.Tensor]) -> None:
    expected = model.network.state_dict()
    if mismatched := sorted(expected.keys() ^ weights.keys()):
        raise ValueError(
            f"tensor {mismatched[0]} is {'missing' if mismatched[0] in expected else 'unexpected'}"
        )
    for name, tensor in weights.items():
        if tensor.shape != (shape := expected[name].shape):
            raise ValueError(f"tensor {name} has shape {tuple(tensor.shape)}, expected {tuple(shape)}")
        if not tensor.isfinite().all():
            raise ValueError(f"tensor {name} is not finite")
    model.network.load_state_dict(weights)


def load_checkpoint(
    directory: PathLike,
    hashes: Mapping[str, str] | None = None,
    network: Mapping[str, Any] | None = None,
    trust_code: bool = False,
    **overrides: Any,
) -> Model:
    """Load a checkpoint strictly, and return the model on the CPU in eval mode.

    Args:
        hashes: Expected SHA-256 by file name.
        network: Overrides of network settings, such as `chunk`.
        trust_code: Permit a network `kind` that is an import path.
        overrides: Overrides of other `Architecture` fields.
    """
    config_path, weights_path = Path(directory, CONFIG_FILE), Path(directory, WEIGHTS_FILE)
    config, weights = (_read_verified(path, hashes or {}) for path in (config_path, weights_path))
    try:
        model = _build_model(json.loads(config) | overrides, network or {}, trust_code)
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{config_path}: not an artzoo checkpoint: key {error} is missing.") from error
    except (ValueError, TypeError, AttributeError, RuntimeError, ArithmeticError) as error:
        raise InputError(f"{config_path}: {error}.") from error
    try:
        _load_weights(model, safetensors.torch.load(weights))
    except (ValueError, safetensors.SafetensorError) as error:
        raise InputError(f"{weights_path}: corrupt or incompatible with {CONFIG_FILE}: {error}.") from error
    model.directory = Path(directory).resolve()
    model.name = model.directory.name
    return model.eval()
