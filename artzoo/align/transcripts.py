"""Transcript lookup, and conversion of text, phone lists and label files to model input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from artzoo.align.coverage import check_coverage
from artzoo.align.device_exports import is_device_export
from artzoo.audio.io import Audio, is_path, read_audio, read_blocks
from artzoo.audio.source import describe_audio
from artzoo.core.constants import FRAME_RATE, count_frames
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, read_text
from artzoo.core.phones import PHONES, Segment, encode_phones
from artzoo.phone_files import read_lab_transcript, read_phones

Phones = PathLike | Sequence[str] | Sequence[Segment]  # a label file, phone names, or timed phones
LABEL_SUFFIXES = (".TextGrid", ".textgrid", ".phn", ".PHN", ".lab")
TEXT_SUFFIXES = (".txt", ".TXT")
MAX_HOURS = 24
MAX_OVERRUN_SECONDS = 0.25  # of the last phone past the end of the audio


def find_transcript(
    audio_path: Path, suffixes: Sequence[str] = (*LABEL_SUFFIXES, *TEXT_SUFFIXES)
) -> tuple[str | None, Path | None]:
    """Find the first sibling file with the stem of `audio_path` and one of `suffixes`.

    Returns:
        (text, None) for a plain transcript, (None, path) for a label file, or (None, None).
    """
    for suffix in suffixes:
        if (path := audio_path.with_suffix(suffix)).is_file():
            if suffix in TEXT_SUFFIXES and is_device_export(path):
                continue
            text = read_text(path) if suffix in TEXT_SUFFIXES else read_lab_transcript(path)
            return (None, path) if text is None else (text, None)
    return None, None


def parse_phones(phones: Phones) -> list[str] | list[Segment]:
    if isinstance(phones, str) and "." not in phones:  # space-separated names, not a path
        phones = phones.split()
    items = read_phones(phones) if is_path(phones) else list(phones)  # type: ignore[arg-type]
    if not items:
        raise InputError("phones is empty.")
    if all(isinstance(item, str) for item in items):
        return [PHONES[index] for index in encode_phones(items)]  # type: ignore[arg-type]
    try:
        segments = [Segment(float(start), float(end), str(phone)) for start, end, phone in items]
    except (TypeError, ValueError) as error:
        raise InputError(f"phones must be a path, names or (start, end, name) tuples: {error}") from error
    times = np.array([segment[:2] for segment in segments])
    if not (np.diff(times, prepend=0) >= 0).all() or not times.max() <= MAX_HOURS * 3600:
        raise InputError(f"phones: each segment must satisfy 0 <= start <= end <= {MAX_HOURS} hours.")
    return segments


def resolve_phone_names(phones: Phones) -> list[str]:
    """Return the normalised ARPAbet names of `phones`, without times."""
    names = [item if isinstance(item, str) else item.phone for item in parse_phones(phones)]
    return [PHONES[index] for index in encode_phones(names)]


def resolve_timed_phones(
    audio: Audio,
    sample_rate: int | None,
    text: str | None,
    phones: Phones | None,
    require_coverage: bool = True,
) -> tuple[list[Segment], int]:
    """Return the timed phones and the frame count. `phones` takes precedence over `text`.

    Text and untimed phones are force-aligned to `audio`, which may be None for timed phones only. With
    `require_coverage`, timed phones that leave speech unlabelled raise InputError.
    """
    transcript = parse_phones(phones) if phones is not None else text or ""
    segments = [item for item in transcript if isinstance(item, Segment)]
    if not segments:
        return _force_align(audio, sample_rate, transcript)  # type: ignore[arg-type]
    if audio is None:
        return segments, max(int(np.ceil(max(phone.end for phone in segments) * FRAME_RATE - 1e-4)), 1)
    blocks = read_blocks(audio, sample_rate)
    source = phones if is_path(phones) else "phones"
    sample_count = check_coverage(blocks, segments, source) if require_coverage else sum(map(len, blocks))
    frame_count = count_frames(sample_count)
    end = max((phone.end for phone in segments if encode_phones([phone.phone])[0]), default=0.0)
    if end > frame_count / FRAME_RATE + MAX_OVERRUN_SECONDS:
        raise InputError(
            f"{source}: the phones end at {end:.2f} s, but "
            f"{describe_audio(audio)} lasts {frame_count / FRAME_RATE:.2f} s. "
            "They must belong to the same recording."
        )
    return segments, frame_count


def _force_align(audio: Audio, sample_rate: int | None, source: str | list[str]) -> tuple[list[Segment], int]:
    from artzoo.align.aligner import align, align_phones  # defers the pocketsphinx import

    if audio is None:
        raise InputError(
            "This model needs phone times: pass timed phones, or audio to align. `phn` does not."
        )
    samples = read_audio(audio, sample_rate)
    try:
        alignment = align(samples, source) if isinstance(source, str) else align_phones(samples, source)
    except InputError as error:
        raise InputError(f"{describe_audio(audio)}: {error}") from error
    return alignment.phones, count_frames(len(samples))
