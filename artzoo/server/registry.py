"""The models that clients may select. A client's string is only ever a dictionary key."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from artzoo.core.constants import DEFAULT_OFFLINE_MODEL
from artzoo.core.errors import InputError, format_suggestion
from artzoo.zoo.catalogue import list_models

if TYPE_CHECKING:
    from artzoo.models import Model

DEFAULT_STREAMING_MODEL = "live-aai"


@dataclass(frozen=True)
class ModelInfo:
    name: str
    description: str
    latency: float | None  # seconds; None if the model cannot stream
    requires_transcript: bool


def _list_bundled_models() -> list[ModelInfo]:
    """Return the catalogue's models that follow the audio's timing and need no download."""
    infos = []
    for entry in list_models():
        if entry.is_bundled:
            config = json.loads((entry.directory / "config.json").read_bytes())
            if config["network"]["kind"] != "encoder" and config["phones"] != "untimed":
                infos.append(ModelInfo(entry.name, entry.use, entry.latency, bool(config["phones"])))
    return infos


class ModelRegistry:
    """The models in `sources`, followed by the bundled models, which load on first use.

    Args:
        sources: Arguments of `artzoo.load`. They are loaded here, so that an error is reported at startup.
        load_model: Loads one source. It must be picklable, as worker processes load their own models.
    """

    def __init__(self, sources: Sequence[str], load_model: Callable[[str], "Model"]) -> None:
        self._load_model = load_model
        self._sources: dict[str, str] = {}
        self._models: dict[str, Model] = {}
        self.infos: dict[str, ModelInfo] = {}
        for source in dict.fromkeys(sources):
            self._add_source(source)
        self.default_name = next(iter(self.infos), DEFAULT_OFFLINE_MODEL)
        self.default_streaming_name = next(iter(self._models), DEFAULT_STREAMING_MODEL)
        for info in _list_bundled_models():
            self.infos.setdefault(info.name, info)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_models": {}}

    def _add_source(self, source: str) -> None:
        model = self._load_model(source)
        if model.is_autoregressive:
            raise InputError(f"{source} cannot be served: it generates its own timing and takes no audio.")
        name = source if model.name in self.infos else model.name
        if name in self.infos:
            raise InputError(f"Two models are named {name!r}. Rename one.")
        latency = None if math.isinf(model.latency) else model.latency
        self.infos[name] = ModelInfo(name, "loaded with --model", latency, bool(model.architecture.phones))
        self._sources[name] = source
        if latency is not None:  # only streams run in this process
            self._models[name] = model

    def get_info(self, name: str) -> ModelInfo:
        """Return the description of model `name`, or raise InputError."""
        if name not in self.infos:
            raise InputError(
                f"model {name[:100]!r} is not served.{format_suggestion(name[:100], self.infos)} "
                "GET /v1/models lists the names; others must be passed to `artzoo serve --model`."
            )
        return self.infos[name]

    def get_model(self, name: str) -> "Model":
        """Return model `name`, loading it on first use."""
        self.get_info(name)
        if name not in self._models:
            self._models[name] = self._load_model(self._sources.get(name, name))
        return self._models[name]
