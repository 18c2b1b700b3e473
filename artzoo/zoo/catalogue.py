"""The model catalogue, read from checkpoints.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from artzoo.core.filesystem import write_text

PACKAGE_DIRECTORY = Path(__file__).parents[1]
DEFAULT_MODEL = "sm-aai-600ms"
CATALOGUE_PATH = PACKAGE_DIRECTORY / "checkpoints.yaml"
if not CATALOGUE_PATH.is_file():  # a source checkout has it in the repository root
    CATALOGUE_PATH = PACKAGE_DIRECTORY.parent / CATALOGUE_PATH.name


@dataclass(frozen=True)
class CatalogueEntry:
    """One model name. The fields are the keys of checkpoints.yaml (docs/checkpoints.md)."""

    name: str
    input: str
    use: str  # recommended use case
    sha256: dict[str, str] = field(repr=False)  # by file name
    recipe: str
    data: str
    labels: str
    licence: str
    bundled: str = ""  # checkpoint directory, relative to the package
    hub: str = ""  # pinned hf:// reference, used if the bundled directory is absent
    chunk: int | None = None  # chunk size in frames, if the weights support several
    latency: float | None = None  # seconds; None for a non-streaming model
    scores: dict[str, Any] = field(default_factory=dict, repr=False)  # CC on measured EMA
    intervals: dict[str, list[float]] = field(default_factory=dict, repr=False)  # 95%, of `scores`

    @property
    def directory(self) -> Path:
        return PACKAGE_DIRECTORY / self.bundled

    @property
    def is_bundled(self) -> bool:
        return bool(self.bundled) and self.directory.is_dir()

    @property
    def family(self) -> str:
        """Name of the weight set, which entries of different chunk sizes share."""
        return _get_family(self.bundled, self.hub)


def _get_family(bundled: str = "", hub: str = "", **_: Any) -> str:
    return Path(bundled or hub.partition("@")[0]).name


def read_weight_sets() -> dict[str, dict[str, Any]]:
    """Return the records of checkpoints.yaml by family."""
    return {_get_family(**record): record for record in yaml.safe_load(CATALOGUE_PATH.read_bytes())}


@cache
def _load_entries() -> tuple[CatalogueEntry, ...]:
    keys = {entry_field.name for entry_field in fields(CatalogueEntry)}
    return tuple(
        CatalogueEntry(name, **{key: value for key, value in (record | variant).items() if key in keys})
        for record in read_weight_sets().values()
        for name, variant in record["names"].items()
    )


def list_models() -> list[CatalogueEntry]:
    """Return one entry for each model name that `load` accepts."""
    return list(_load_entries())


def find_entry(name: object) -> CatalogueEntry | None:
    return next((entry for entry in _load_entries() if entry.name == name), None)


def update_catalogue(changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Rewrite checkpoints.yaml with `changes`, {family: {key: value}}. A value of None deletes its key."""
    records = [
        {key: value for key, value in {**record, **changes.get(family, {})}.items() if value is not None}
        for family, record in read_weight_sets().items()
    ]
    text = yaml.safe_dump(records, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    write_text(CATALOGUE_PATH, text)
    _load_entries.cache_clear()
