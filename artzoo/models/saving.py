"""Writing a checkpoint directory: config.json, model.safetensors and README.md."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.torch
import torch
from torch import Tensor

from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, atomic_directory, check_directory_empty, read_text

if TYPE_CHECKING:
    from artzoo.models.base import Model

FORMAT_VERSION = 1
CONFIG_FILE, WEIGHTS_FILE, CARD_FILE = "config.json", "model.safetensors", "README.md"
SCORES_FILE, FIGURE_FILE = "scores.json", "scores.png"  # written by fine-tuning
MODIFIED_NOTICE = "The weights were modified after this card was written, so its scores do not apply."


def check_replaceable(directory: PathLike, overwrite: bool = True) -> None:
    """Raise FileExistsError unless `directory` is absent, empty or, with `overwrite`, only a checkpoint."""
    if not (overwrite and Path(directory).is_dir()):
        check_directory_empty(directory)
    for path in sorted(Path(directory).glob("*")):
        if path.name not in (CONFIG_FILE, WEIGHTS_FILE, CARD_FILE, SCORES_FILE, FIGURE_FILE):
            raise FileExistsError(f"Cannot overwrite {directory}: {path.name} is not a checkpoint file.")


def copy_weights(model: "Model", dtype: torch.dtype = torch.float32) -> dict[str, Tensor]:
    """Return contiguous CPU copies of the network's tensors, with floating-point ones as `dtype`."""
    return {
        name: tensor.to("cpu", dtype if tensor.is_floating_point() else tensor.dtype, copy=True).contiguous()
        for name, tensor in model.network.state_dict().items()
    }


def build_card(model: "Model") -> str:
    """Return the card of the checkpoint that `model` was loaded from, with a notice if its weights differ."""
    if model.directory is None or not (model.directory / CARD_FILE).is_file():
        return ""
    card, weights = read_text(model.directory / CARD_FILE), copy_weights(model)
    stored = safetensors.torch.load((model.directory / WEIGHTS_FILE).read_bytes())
    is_unmodified = all(name in stored and stored[name].to(t).equal(t) for name, t in weights.items())
    if is_unmodified or MODIFIED_NOTICE in card:
        return card
    title, separator, body = card.partition("\n\n")  # the title, after any front matter
    return f"{title}\n\n{MODIFIED_NOTICE}{separator}{body}"


def _serialise_config(model: "Model") -> str:
    kind = model.architecture.network["kind"]
    if "<locals>" in kind:
        raise InputError(f"Cannot save the network {kind}: define its class at the top level of a module.")

    def reject_setting(value: Any) -> None:
        raise InputError(f"Cannot save the network {kind}: its settings must be JSON values, got {value!r}.")

    config = {
        "format": FORMAT_VERSION,
        **asdict(model.architecture),
        "channels": CHANNELS,
        "geometry": asdict(model.geometry),
    }
    if model.training_hashes:
        config["training_hashes"] = " ".join(sorted(model.training_hashes))
    return json.dumps(config, indent=2, default=reject_setting) + "\n"


def write_checkpoint_files(
    model: "Model", directory: Path, card: str, dtype: torch.dtype = torch.float32
) -> None:
    """Write the checkpoint into an existing `directory`, with floating-point weights as `dtype`."""
    (directory / CONFIG_FILE).write_text(_serialise_config(model), encoding="utf-8")
    (directory / WEIGHTS_FILE).write_bytes(safetensors.torch.save(copy_weights(model, dtype)))
    (directory / CARD_FILE).write_text(card, encoding="utf-8")


def save_checkpoint(
    model: "Model",
    directory: PathLike,
    card: str = "",
    overwrite: bool = False,
    dtype: torch.dtype = torch.float32,
) -> None:
    """Create the checkpoint `directory` atomically. `overwrite` permits replacing another checkpoint."""
    check_replaceable(directory, overwrite)
    with atomic_directory(directory, overwrite) as temporary:
        write_checkpoint_files(model, temporary, card, dtype)
