"""Plain torch networks, which checkpoints and recipes select by `kind`: a short name or an import path."""

import importlib
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any

from artzoo.core.errors import InputError, format_suggestion
from artzoo.networks.base import DEFINED_CLASSES, Network

# Imported lazily, so that loading one model does not import the others.
KINDS = {
    "transformer": "transformer.Transformer",
    "compact": "compact.CompactTransformer",
    "blstm": "lstm.BidirectionalLSTM",
    "lstm": "lstm.StreamingLSTM",
    "tacotron": "tacotron.Tacotron",
    "encoder": "encoder_head.EncoderHead",
}


def check_trusted(kind: str, trust_code: bool) -> None:
    """Raise InputError if `kind`, read from a stored file, is an import path and `trust_code` is false."""
    if "." in kind and not trust_code:
        raise InputError(
            f"The network kind {kind!r} is an import path, and importing it executes code. "
            "If you trust it, pass trust_code=True or --trust-code."
        )


def _import_network_class(import_path: str) -> type[Network]:
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)  # `python` searches it, but console scripts do not
    try:
        importlib.invalidate_caches()
        network_class = pkgutil.resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        if import_path in DEFINED_CLASSES:
            return DEFINED_CLASSES[import_path]
        raise InputError(
            f"The network kind {import_path!r} cannot be imported: {error}. Its module must be installed, "
            "on PYTHONPATH or in the working directory."
        ) from error
    if not (isinstance(network_class, type) and issubclass(network_class, Network)):
        raise InputError(f"The network kind {import_path!r} must be a subclass of artzoo.networks.Network.")
    return network_class


def get_network_class(kind: str) -> type[Network]:
    """Return the class for a key of `KINDS`, or import it from a path such as "mynet.MyNetwork"."""
    if "." in kind:
        return _import_network_class(kind)
    if kind not in KINDS:
        raise ValueError(f"unknown network kind {kind!r}.{format_suggestion(kind, KINDS)}")
    return pkgutil.resolve_name(f"{__name__}.{KINDS[kind]}")


def build_network(inputs: int, kind: str, **settings: Any) -> Network:
    """Instantiate the class of `kind`. If it has an `inputs` parameter, that is the values per frame."""
    network_class: Any = get_network_class(kind)
    parameters = inspect.signature(network_class.__init__).parameters
    if "inputs" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        settings = {"inputs": inputs} | settings
    return network_class(**settings)


def describe_network(network: Network) -> dict[str, Any]:
    """Return `kind` and the constructor arguments from which `build_network` rebuilds `network`."""
    import_path = f"{type(network).__module__}.{type(network).__qualname__}"
    kinds = {f"{__name__}.{path}": kind for kind, path in KINDS.items()}
    settings = get_constructor_arguments(network)
    settings.pop("inputs", None)
    return {"kind": kinds.get(import_path, import_path), **settings, **network.pinned_settings}


def get_constructor_arguments(network: Network) -> dict[str, Any]:
    """Return the arguments that created `network`, by parameter name."""
    args, kwargs = network.constructor_arguments
    return dict(inspect.signature(network.__init__).bind_partial(*args).arguments) | kwargs  # type: ignore[misc]
