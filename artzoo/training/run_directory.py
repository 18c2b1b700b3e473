"""Creating and finding run directories, and reading their checkpoints and splits."""

import itertools
import json
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from artzoo.core.errors import InputError
from artzoo.core.filesystem import check_directory_empty
from artzoo.training.callbacks import CONFIG_FILE, DATA_FILE, LAST_CHECKPOINT
from artzoo.training.datamodule import SPLITS
from artzoo.training.module import MODEL_DIRECTORY, ArticulatoryModule


def list_numbered_directories(parent: Path) -> list[Path]:
    """Newest first."""
    return sorted((path for path in parent.glob("*") if path.name.isdecimal()), key=lambda p: -int(p.name))


def find_run_directory(path: Path, required_file: str) -> Path | None:
    """Return the run directory with `required_file` that contains `path`, a checkpoint or `model/`."""
    # A ModelCheckpoint saves under logs/version_0/checkpoints/.
    parents = path.absolute().parents[: 4 if path.is_file() else int(path.name == MODEL_DIRECTORY)]
    return next((parent for parent in parents if (parent / required_file).is_file()), None)


def create_numbered_directory(parent: Path) -> Path:
    """`mkdir` is atomic, so concurrent fits get different numbers."""
    existing = list_numbered_directories(parent)
    numbers = itertools.count(int(existing[0].name) + 1 if existing else 1)
    while True:
        with suppress(FileExistsError):
            (directory := parent / str(next(numbers))).mkdir(parents=True)
            return directory


@contextmanager
def create_run_directory(directory: Path) -> Iterator[Path]:
    """Remove the run's own files if the fit fails before it saves any weights."""
    check_directory_empty(directory)
    try:
        yield directory
    except BaseException:
        if not any((directory / name).exists() for name in (LAST_CHECKPOINT, MODEL_DIRECTORY)):
            for name in (CONFIG_FILE, DATA_FILE):
                (directory / name).unlink(missing_ok=True)
            for name in ("logs", "wandb"):
                shutil.rmtree(directory / name, ignore_errors=True)
            with suppress(OSError):
                directory.rmdir()
        raise


def _read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        return checkpoint | {"state_dict": checkpoint["state_dict"]}
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise InputError(f"{path}: truncated, or not a weights-only Lightning checkpoint.") from error


def load_weights(module: ArticulatoryModule, path: Path) -> None:
    checkpoint = _read_checkpoint(path)
    try:
        module.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        raise InputError(f"{path}: the state dict does not match the recipe's network.") from error
    module.on_load_checkpoint(checkpoint)


def find_monitored_checkpoint(directory: Path) -> Path | None:
    """Return the best checkpoint of the run's own ModelCheckpoint, if it has one that monitors a metric."""
    path = directory / LAST_CHECKPOINT
    states = _read_checkpoint(path).get("callbacks", {}).values() if path.is_file() else ()
    paths = (
        Path(state["best_model_path"])
        for state in states
        if state.get("monitor") and state.get("best_model_path")
    )
    return next(paths, None)


def read_stored_splits(directory: Path | None) -> dict[str, list[str]] | None:
    if not (directory and (path := directory / DATA_FILE).is_file()):
        return None
    try:
        manifest = json.loads(path.read_bytes())
        return {split: manifest[split] for split in SPLITS}
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, so the run's split is unknown.") from error
