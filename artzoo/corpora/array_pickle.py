"""A restricted unpickler for `torch.save` files of NumPy arrays and primitive values.

NumPy constructors are replaced by stubs, so a pickle can neither import a module nor allocate an array.
`torch.load(weights_only=True)` calls the real ones and ignores CRCs, so it accepts corrupt files.
"""

import io
import pickle
import pickletools
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.core.errors import InputError

MAX_PICKLE_BYTES = 100_000_000
NUMPY_CONSTRUCTOR_PATTERN = re.compile(r"numpy\.(ndarray|dtype|_?core\.multiarray\.(_reconstruct|scalar))")


class _DeferredCall:
    """The arguments and state of a NumPy constructor call that was recorded instead of executed."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Return a new function per call, because a pickle can set attributes on the returned object.
        if NUMPY_CONSTRUCTOR_PATTERN.fullmatch(f"{module}.{name}"):
            return lambda *arguments: _DeferredCall(arguments)
        if (module, name) in (("_codecs", "encode"), ("__builtin__", "bytes")):
            return lambda text="", encoding="latin1": text.encode("latin-1")
        raise pickle.UnpicklingError(f"forbidden global {module}.{name}")


def _build_dtype(call: _DeferredCall) -> np.dtype:
    if not re.fullmatch(r"[fiu][1248]|b1|U\d{1,4}", call.arguments[0]):
        raise ValueError(f"unsupported dtype {call.arguments[0]!r}")
    return np.dtype(call.arguments[0]).newbyteorder(call.state[1])


def _build_value(value: Any) -> Any:
    if not isinstance(value, _DeferredCall):
        return value
    if value.state is None:
        dtype, data = value.arguments
        return np.frombuffer(data, _build_dtype(dtype)).item()
    _, shape, dtype, is_fortran, data = value.state
    return np.frombuffer(data, _build_dtype(dtype)).reshape(shape, order="F" if is_fortran else "C")


def read_pickled_values(path: Path, keys: tuple[str, ...]) -> list[Any]:
    """Return the array or flat list stored under each of `keys` in the saved dict."""
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            (member,) = (info for info in archive.infolist() if info.filename.endswith("/data.pkl"))
            if member.file_size > MAX_PICKLE_BYTES:
                raise ValueError(f"uncompressed size exceeds {MAX_PICKLE_BYTES // 10**6} MB")
            with archive.open(member) as stream:
                data = stream.read(MAX_PICKLE_BYTES)
            # The unpickler allocates memory for any length or memo index, so check them first.
            for opcode, argument, _ in pickletools.genops(data):
                if opcode.name.endswith(("PUT", "FRAME")) and (argument or 0) > len(data):
                    raise ValueError(f"{opcode.name} argument {argument} is out of range")
            saved = _RestrictedUnpickler(io.BytesIO(data)).load()
            return [
                list(map(_build_value, value)) if isinstance(value, list | tuple) else _build_value(value)
                for value in [saved[key] for key in keys]
            ]
        except Exception as error:  # a corrupt archive or pickle can raise any exception type
            raise InputError(
                f"{path}: corrupt, or has no arrays under the keys {', '.join(keys)} ({error!s:.100})."
            ) from error
