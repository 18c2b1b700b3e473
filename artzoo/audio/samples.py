"""Validation of sample arrays and sample rates, and scaling to float32."""

import numbers
from typing import Any

import numpy as np

from artzoo.core.errors import InputError

MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 8_000, 192_000
MAX_CHANNELS = 32
MAX_AMPLITUDE = 2.0**32  # allows unscaled 32-bit integers; larger values overflow in power spectra


def check_sample_rate(sample_rate: Any, source: object = "samples") -> int:
    """Return `sample_rate` as an int, or raise InputError naming `source`."""
    if sample_rate is None:
        raise InputError("sample_rate is required for an array of samples, for example sample_rate=16000.")
    in_range = (
        isinstance(sample_rate, numbers.Real) and MIN_SAMPLE_RATE <= float(sample_rate) <= MAX_SAMPLE_RATE
    )
    if not in_range or sample_rate % 1:
        limits = f"from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
        raise InputError(f"{source}: sample_rate must be an integer {limits}, got {sample_rate!r}.")
    return int(sample_rate)


def convert_to_array(samples: Any, source: object) -> np.ndarray:
    """Return `samples` as a real array shaped (samples,) or (samples, channels), without scaling."""
    if isinstance(samples, bytes | bytearray | memoryview) and memoryview(samples).format == "B":
        raise InputError(
            f"{source}: a {type(samples).__name__} object has no sample format. Pass "
            'np.frombuffer(data, "<i2") for raw 16-bit samples, or io.BytesIO(data) for an audio file.'
        )
    if hasattr(samples, "detach"):  # duck typing avoids importing torch
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise InputError(f"{source}: the rows differ in length.") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise InputError(
            f"{source}: expected real numbers, mono or shaped (samples, channels), "
            f"but got {type(samples).__name__} of {array.dtype} shaped {array.shape}."
        )
    if array.ndim == 2 and not 1 <= array.shape[1] <= MAX_CHANNELS:
        raise InputError(
            f"{source}: shape {array.shape} implies {array.shape[1]} channels, and the limit is "
            f"{MAX_CHANNELS}. Samples are (samples, channels): transpose them if channels come first."
        )
    return array


def scale_samples(samples: Any, source: object = "samples") -> np.ndarray:
    """Convert (samples,) or (samples, channels) to float32 with full scale 1."""
    array = convert_to_array(samples, source)
    if array.dtype.kind != "f":
        # Python integers convert to int64; they are assumed to be 16-bit PCM.
        limits = np.iinfo(np.int16 if array.dtype == np.int64 else array.dtype)
        full_scale = (limits.max - limits.min + 1) / 2
        array = (array.astype(np.float32) - (limits.min + full_scale)) / full_scale
    if array.size and not float(np.abs(array).max()) <= MAX_AMPLITUDE:
        raise InputError(f"{source}: some samples are not finite (NaN or infinity), or exceed 2**32.")
    return array.astype(np.float32, copy=False)
