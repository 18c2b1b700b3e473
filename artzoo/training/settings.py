"""The settings of networks and features: their defaults, validation and help text."""

import inspect
import json
import textwrap
from dataclasses import replace
from typing import Any

from artzoo.core.errors import InputError, format_suggestion
from artzoo.models import Architecture
from artzoo.networks import KINDS, get_network_class
from artzoo.networks.features import FEATURES
from artzoo.training.recipes import Settings, merge_settings

ARCHITECTURE_SETTINGS = ("network", "features", "window_seconds", "zero_phase_hz")


def _get_parameters(section: str, kind: str) -> dict[str, inspect.Parameter]:
    if section == "features" and kind not in FEATURES:
        raise InputError(f"Unknown features kind {kind!r}.{format_suggestion(kind, FEATURES)}")
    constructor = (FEATURES[kind] if section == "features" else get_network_class(kind)).__init__
    _, *parameters = inspect.signature(constructor).parameters.values()
    return {parameter.name: parameter for parameter in parameters if parameter.name != "inputs"}


def _get_defaults(section: str, kind: str) -> Settings:
    """Return the constructor's defaults that a recipe can express."""
    defaults = {name: parameter.default for name, parameter in _get_parameters(section, kind).items()}
    return {name: value for name, value in defaults.items() if isinstance(value, int | float | str | None)}


def _check_names(section: str, settings: Settings) -> None:
    parameters = _get_parameters(section, kind := settings.get("kind", ""))
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    for name in settings.keys() - {"kind", "inputs", *parameters}:
        suggestion = format_suggestion(name, ["kind", *parameters]) or f" It has {', '.join(parameters)}."
        raise InputError(f"model.{section} of kind {kind} has no setting {name!r}.{suggestion}")


def override_architecture(
    base: Architecture,
    network: Settings | None = None,
    features: Settings | None = None,
    window_seconds: int | None = None,
    zero_phase_hz: float | None = None,
) -> Architecture:
    """Apply a module's arguments to `base`. A setting that its kind does not have raises InputError."""
    architecture = replace(
        base,
        network=merge_settings(base.network, network or {}),
        features=merge_settings(base.features or {}, features or {}) or None,
        window_seconds=window_seconds or base.window_seconds,
        zero_phase_hz=zero_phase_hz or base.zero_phase_hz,
    )
    _check_names("network", architecture.network)
    if architecture.features:
        _check_names("features", architecture.features)
    return architecture


def list_settings(architecture: Architecture) -> Settings:
    """Return the module arguments that reproduce `architecture`, including the constructors' defaults."""
    settings: dict[str, Any] = {name: getattr(architecture, name) for name in ARCHITECTURE_SETTINGS}
    for section in ("network", "features"):
        if values := settings[section]:
            settings[section] = {"kind": values["kind"]} | _get_defaults(section, values["kind"]) | values
    return settings


def format_settings_help() -> str:
    """List the settings of each kind of network and features, with the constructors' defaults."""
    lines = []
    for section, kinds in (("network", KINDS), ("features", FEATURES)):
        lines.append(
            f"\nSettings of --model.{section}.NAME, by kind. A module or recipe may override these defaults:"
        )
        for kind in kinds:
            values = [
                name if p.default is p.empty else f"{name}={json.dumps(p.default, default=str)}"
                for name, p in _get_parameters(section, kind).items()
                if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            ]
            text = f"{kind}: {', '.join(values) or 'no settings'}"
            lines.append(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="      "))
    return "\n".join(lines)
