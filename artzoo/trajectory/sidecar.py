"""Trajectory metadata and its JSON sidecar, which identifies estimates and detects modified files."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.filesystem import PathLike, check_overwrite, write_json
from artzoo.core.geometry import TYPICAL_ADULT, Geometry
from artzoo.core.hashing import compute_file_digest, compute_hash

Sidecar = dict[str, Any]
SIGNATURE = {"written_by": "artzoo"}


@dataclass(frozen=True)
class TrajectoryMetadata:
    """Every field of a `Trajectory` except `values`."""

    channels: tuple[str, ...] = CHANNELS
    units: str = "z"
    rate: float = FRAME_RATE
    first_frame: int = 0
    model: str | None = None
    geometry: Geometry = TYPICAL_ADULT

    @property
    def anatomy(self) -> str:
        is_measured = not self.model and self.units.startswith("mm") and not self.geometry.adapted
        return "measured" if is_measured else self.geometry.anatomy


def build_sidecar(metadata: TrajectoryMetadata) -> Sidecar:
    keys = ("model", "units", "anatomy", "rate", "first_frame", "channels")
    return SIGNATURE | {key: getattr(metadata, key) for key in keys} | {"geometry": asdict(metadata.geometry)}


def parse_sidecar(text: str | bytes) -> Sidecar | None:
    """Return None unless `text` is a JSON object that contains `SIGNATURE`."""
    try:
        sidecar = json.loads(text)
    except ValueError:
        return None
    return sidecar if isinstance(sidecar, dict) and SIGNATURE.items() <= sidecar.items() else None


def get_sidecar_path(path: PathLike) -> Path:
    """Map speech.csv to speech.json and speech.npz to speech.npz.json, so formats can share a directory."""
    path = Path(path)
    return path.with_suffix(".json" if path.suffix.lower() == ".csv" else f"{path.suffix}.json")


def read_sidecar(path: PathLike) -> Sidecar | None:
    """Return the sidecar of the trajectory file `path`, or None if artzoo wrote none."""
    try:
        return parse_sidecar(get_sidecar_path(path).read_bytes())
    except OSError:
        return None


def write_sidecar(path: PathLike, fields: Sidecar) -> None:
    """Atomically write `fields` as the sidecar of the trajectory file `path`."""
    write_json(get_sidecar_path(path), SIGNATURE | fields)


def is_modified(path: PathLike, sidecar: Sidecar) -> bool:
    """Return whether `sidecar` stores a digest that `path` no longer has."""
    return "sha256" in sidecar and compute_file_digest(path) != sidecar["sha256"]


def is_unmodified_estimate(path: PathLike) -> bool:
    """Return whether `path` is a model output whose digest matches its sidecar."""
    sidecar = read_sidecar(path) or {}
    return (
        bool(sidecar.get("model"))
        and Path(path).is_file()
        and compute_file_digest(path) == sidecar.get("sha256")
    )


def build_provenance(path: Path, source: Path, *settings: object) -> Sidecar:
    """Return sidecar fields that identify the recording `source` of the output `path`, and hash `settings`."""
    digest, source, directory = compute_file_digest(source), source.resolve(), path.parent.resolve()
    relative_path = os.path.relpath(source, directory) if source.drive == directory.drive else source
    return {
        "source": Path(relative_path).as_posix(),
        "source_sha256": digest,
        "made_from": compute_hash(digest, *settings),
    }


def is_up_to_date(path: PathLike, provenance: Sidecar) -> bool:
    """Return whether `path` is an unmodified estimate from the audio and settings of `provenance`."""
    made_from = (read_sidecar(path) or {}).get("made_from")
    return made_from == provenance["made_from"] and is_unmodified_estimate(path)


def check_same_source(path: Path, provenance: Sidecar) -> None:
    """Raise FileExistsError if `path` is an estimate whose recording matches neither by path nor by contents."""
    sidecar = (read_sidecar(path) if path.exists() else None) or {}
    if "source" not in sidecar and is_unmodified_estimate(path):  # from 0.1.0, `save` or standard input
        raise FileExistsError(
            f"{path} may be the estimate of another recording: its sidecar names no source. "
            "Delete it or choose another output path."
        )
    if all(sidecar.get(key, provenance[key]) != provenance[key] for key in ("source", "source_sha256")):
        source = os.path.normpath(path.parent / str(sidecar["source"]))
        raise FileExistsError(
            f"{path} is the estimate of another recording, {source}. Delete it or choose another output path."
        )


def check_replaceable(path: PathLike) -> None:
    """Raise FileExistsError if saving to `path` would replace anything but an unmodified estimate."""
    check_overwrite(Path(path), is_unmodified_estimate, "an unmodified artzoo estimate")
    check_overwrite(get_sidecar_path(path), lambda _: read_sidecar(path), "an artzoo sidecar")
