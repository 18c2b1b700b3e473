"""The sensor configuration (sensors.yaml): sensor assignment, axes, units and head correction."""

import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError

from artzoo.core.constants import SENSORS
from artzoo.core.delimited import normalise_name
from artzoo.core.errors import InputError, format_single_line, format_suggestion
from artzoo.core.filesystem import PathLike, read_text
from artzoo.phone_files.phone_sets import validate_phone_set

SENSOR_CONFIG_FILE = "sensors.yaml"
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "0.1mm": 0.1, "0.01mm": 0.01, "um": 0.001}
_SENSOR_BY_NAME = {sensor.lower(): sensor for sensor in SENSORS}


def _parse_scalar(value: Any) -> str:
    if isinstance(value, Mapping | list | tuple):
        raise ValueError("expected a single value")
    return str(value).strip()


def _parse_list(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else _parse_scalar(value).split(",")
    return tuple(filter(None, map(_parse_scalar, items)))


def _parse_sensor_map(value: Any) -> dict[str, str | None]:
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        pairs = [item.partition("=")[::2] for item in _parse_list(value)]
    sensor_map: dict[str, str | None] = {}
    for key, source_name in pairs:
        sensor, source_name = _SENSOR_BY_NAME.get(normalise_name(str(key))), _parse_scalar(source_name)
        if sensor is None or sensor in sensor_map:
            raise ValueError(f"unknown or duplicate key {key!r}; expected {' '.join(SENSORS)}, as in TT=7")
        sensor_map[sensor] = None if source_name.lower() in ("", "none", "null", "~") else source_name
    return sensor_map


def _validate_reference(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) == 2:
        raise ValueError("expected three or more sensors, or one with six degrees of freedom")
    return names


_TOKEN = BeforeValidator(lambda value: _parse_scalar(value).lower().replace(" ", "").removeprefix("+"))
Axis = Annotated[Literal["x", "y", "z", "-x", "-y", "-z"], _TOKEN]
SensorNames = Annotated[tuple[str, ...], BeforeValidator(_parse_list)]
Offset = Annotated[float, Field(ge=-1000, le=1000), _TOKEN]
PhoneSet = Annotated[str, BeforeValidator(_parse_scalar), AfterValidator(validate_phone_set)]


class SensorConfig(BaseModel, frozen=True):
    """The keys of sensors.yaml, which docs/corpora.md describes."""

    sensors: Annotated[dict[str, str | None], BeforeValidator(_parse_sensor_map)] = {}
    forward: Axis | None = None
    up: Axis | None = None
    units: Annotated[Literal["mm", "cm", "m", "0.1mm", "0.01mm", "um"], _TOKEN] = "mm"
    reference: Annotated[SensorNames, AfterValidator(_validate_reference)] = ()
    bite_plane: Annotated[Path, BeforeValidator(_parse_scalar)] | None = None
    bite_sensors: Annotated[SensorNames, Field(min_length=2, max_length=3)] = ()
    audio_channel: Annotated[int, Field(ge=1, le=99), _TOKEN] | None = None
    phone_set: PhoneSet | None = None
    offset_ms: Offset | None = None  # added to the EMA's original times
    applied_offset_ms: Offset = 0.0  # already included in the files' times, by `convert`
    anatomy: Annotated[Literal["check", "trust"], _TOKEN] = "check"

    @property
    def shift_seconds(self) -> float:
        """The part of `offset_ms` that remains to be added to the files' times."""
        return 0.0 if self.offset_ms is None else (self.offset_ms - self.applied_offset_ms) / 1000


class _StringLoader(yaml.BaseLoader):
    """Loads scalars as strings, so that channel 010 is not octal, and rejects duplicate keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="duplicate key", problem_mark=node.start_mark)
        return mapping


def parse_sensor_config(options: Mapping[str, Any], base_directory: Path = Path()) -> dict[str, Any]:
    """Validate each option and return the `SensorConfig` fields that are set, with `bite_plane` resolved."""
    fields = {normalise_name(field): field for field in SensorConfig.model_fields}
    values = {}
    for name, value in options.items():
        if (key := normalise_name(name)) in _SENSOR_BY_NAME:
            raise InputError(f"Unknown setting {name[:40]!r}. Indent it under `sensors:`.")
        if key not in fields:
            raise InputError(f"Unknown setting {name[:40]!r}.{format_suggestion(name, fields.values())}")
        if value is not None:
            values[fields[key]] = value
    try:
        config = SensorConfig(**values)
    except ValidationError as error:
        detail = error.errors()[0]
        field, reason = str(detail["loc"][0]), detail["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"Invalid `{field}` {reprlib.repr(values[field]):.80}: {reason}.") from None
    values = {field: getattr(config, field) for field in values}
    if config.bite_plane:
        values["bite_plane"] = (base_directory / config.bite_plane.expanduser()).resolve()
    return values


def read_sensor_config(path: PathLike) -> dict[str, Any]:
    """Apply `parse_sensor_config` to a YAML file. `bite_plane` is relative to the file's directory."""
    text = read_text(path)
    try:
        options = yaml.load(text, _StringLoader)
        if not isinstance(options, dict):
            raise InputError("expected a YAML mapping, with lines such as `forward: x`.")
        return parse_sensor_config(options, Path(path).parent)
    except (yaml.YAMLError, RecursionError, InputError) as error:
        raise InputError(f"{path}: {format_single_line(error)}") from None


def build_sensor_config(values: Mapping[str, Any]) -> SensorConfig:
    """Check the constraints between fields, which apply only after the file and its overrides are merged."""
    config = SensorConfig(**values)
    if config.forward and config.up and config.forward[-1] == config.up[-1]:
        raise InputError(f"`forward` and `up` both name the axis {config.up[-1]}.")
    if bool(config.bite_plane) != bool(config.bite_sensors):
        raise InputError("`bite_plane` and `bite_sensors` must be set together.")
    return config
