"""A reader for MATLAB version 5 files: numeric arrays, strings and structs.

scipy's loadmat does not validate sizes and type codes, so a corrupt file can crash it or exhaust memory.
This reader allocates no more than the file's decompressed size.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from artzoo.core.errors import InputError

HEADER_BYTES = 128
MAX_DECOMPRESSED_BYTES = 1_000_000_000
ZLIB_FLUSH_MARKER = b"\x00\x00\xff\xff"
MATRIX, COMPRESSED = 14, 15
STRUCT, CHAR, DOUBLE, SINGLE, LAST_NUMERIC = 2, 4, 6, 7, 15
DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
ENCODINGS = {1: "latin-1", 2: "latin-1", 4: "utf-16-le", 16: "utf-8", 17: "utf-16-le", 18: "utf-32-le"}
PARSE_ERRORS = (ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error, zlib.error)


def _iter_elements(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    offset = 0
    while offset < len(data):
        data_type, size = struct.unpack_from("<II", data, offset)
        if data_type >> 16:  # small data element format: the data is packed into the tag
            data_type, size, start, offset = (
                data_type & 0xFFFF,
                min(data_type >> 16, 4),
                offset + 4,
                offset + 8,
            )
        else:
            start, offset = offset + 8, offset + 8 + size + (0 if data_type == COMPRESSED else -size % 8)
        if start + size > len(data):
            raise ValueError("an element extends past the end of the data")
        yield data_type, data[start : start + size]


def _parse_array(element: tuple[int, memoryview]) -> np.ndarray:
    return np.frombuffer(element[1], "<" + DTYPES[element[0]])


def _parse_matrix(data: memoryview) -> tuple[str, Any]:
    """Return the name and value of a matrix element."""
    if not data:
        return "", None
    flags, shape, (_, name), *content = _iter_elements(data)
    array_class = flags[1][0]
    value: Any = None
    if array_class == STRUCT:
        width, packed = int(_parse_array(content[0])[0]), bytes(content[1][1])
        keys = [packed[i : i + width].split(b"\0")[0].decode("latin-1") for i in range(0, len(packed), width)]
        fields = [_parse_matrix(field)[1] for _, field in content[2:]]
        starts = range(0, len(fields), len(keys) or 1)
        value = [dict(zip(keys, fields[start : start + len(keys)], strict=True)) for start in starts]
    elif array_class == CHAR and content:
        value = bytes(content[0][1]).decode(ENCODINGS[content[0][0]], "replace")
    elif DOUBLE <= array_class <= LAST_NUMERIC:
        value = _parse_array(content[0]).reshape(_parse_array(shape).tolist(), order="F")
        if array_class in (DOUBLE, SINGLE) and value.dtype.kind != "f":
            value = value.astype(np.float64)  # MATLAB stores integral floats in the narrowest integer type
    return bytes(name).decode("latin-1"), value


def _iter_matrices(data: memoryview) -> Iterator[memoryview]:
    remaining_bytes = MAX_DECOMPRESSED_BYTES
    for data_type, content in _iter_elements(data):
        if data_type == COMPRESSED:
            decompressor = zlib.decompressobj()
            decompressed = decompressor.decompress(content, remaining_bytes + 1)
            remaining_bytes -= len(decompressed)
            # MATLAB may end a stream with a flush and no final block. Element sizes still detect truncation.
            if remaining_bytes < 0 or not (decompressor.eof or content[-4:] == ZLIB_FLUSH_MARKER):
                raise ValueError(
                    f"compressed data is incomplete or over {MAX_DECOMPRESSED_BYTES // 10**9} GB"
                )
            (data_type, content), *_ = _iter_elements(memoryview(decompressed))
        if data_type == MATRIX:
            yield content


def read_variables(path: Path) -> dict[str, Any]:
    """Return variables by name: arrays, strings, lists of dicts for structs, and None for other classes."""
    data = path.read_bytes()
    if data[HEADER_BYTES - 4 : HEADER_BYTES] != b"\x00\x01IM":
        raise InputError(f"{path}: not a little-endian MATLAB 5 to 7 file. In MATLAB, save it with -v7.")
    try:
        return dict(map(_parse_matrix, _iter_matrices(memoryview(data)[HEADER_BYTES:])))
    except PARSE_ERRORS as error:
        raise InputError(f"{path}: the MATLAB file is truncated or damaged ({error}).") from error
