"""Lookup, parsing and merging of recipe files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from artzoo.core.errors import InputError, format_single_line, format_suggestion
from artzoo.core.filesystem import PathLike, read_text
from artzoo.zoo.catalogue import CATALOGUE_PATH

RESOURCE_ROOT = CATALOGUE_PATH.parent  # contains recipes/, in a checkout and in a wheel
Settings = dict[str, Any]


def find_recipe(name: PathLike) -> Path:
    """Resolve `name` as a file, or else as a bundled recipe such as `recipes/quickstart.yaml`."""
    bundled = {p.relative_to(RESOURCE_ROOT).as_posix(): p for p in RESOURCE_ROOT.glob("recipes/**/*.yaml")}
    if path := Path(name) if Path(name).is_file() else bundled.get(Path(name).as_posix()):
        return path
    raise FileNotFoundError(f"Recipe not found: {name}.{format_suggestion(str(name), bundled)}")


def read_recipe(path: Path) -> Settings:
    try:
        settings = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {format_single_line(error)}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path}: a recipe must be a mapping with the keys model, data and trainer.")
    settings = {key: value for key, value in settings.items() if value is not None}  # drop empty sections
    model = settings.get("model")
    if isinstance(model, str):
        settings["model"] = {"class_path": model}
    elif isinstance(model, dict) and not model.keys() & {"class_path", "init_args"}:
        settings["model"] = {"init_args": model}
    return settings


def merge_settings(base: Settings, overrides: Settings) -> Settings:
    """Merge recursively. A mapping with a different `kind` replaces the base mapping."""
    if "kind" in base and overrides.get("kind", base["kind"]) != base["kind"]:
        return overrides
    nested = [key for key in base if isinstance(base[key], dict) and isinstance(overrides.get(key), dict)]
    return base | overrides | {key: merge_settings(base[key], overrides[key]) for key in nested}


def merge_recipes(paths: Iterable[Path]) -> Settings:
    """Later recipes override earlier ones, but callbacks accumulate, one per class."""
    settings: Settings = {}
    callbacks = {}
    for path in paths:
        settings = merge_settings(settings, read_recipe(path))
        trainer = settings.get("trainer")
        if isinstance(trainer, dict) and (configured := trainer.pop("callbacks", None)):
            for callback in configured if isinstance(configured, list) else [configured]:
                name = callback.get("class_path") if isinstance(callback, dict) else callback
                callbacks[str(name).rpartition(".")[2]] = callback
    return (
        merge_settings(settings, {"trainer": {"callbacks": list(callbacks.values())}})
        if callbacks
        else settings
    )
