"""Phone label files: TextGrid, .lab and .phn."""

import re
from pathlib import Path

from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike, read_text
from artzoo.core.phones import PHONES, Segment
from artzoo.phone_files.lab import normalise_times, parse_lab
from artzoo.phone_files.phone_sets import convert_to_arpabet, validate_phone_set
from artzoo.phone_files.textgrid import parse_phone_tier, write_textgrid

__all__ = ["PHONE_SUFFIXES", "read_lab_transcript", "read_phones", "write_textgrid"]

PHONE_SUFFIXES = (".textgrid", ".lab", ".phn")
MAX_FILE_BYTES = 50_000_000


def read_label_text(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: {size:,} bytes exceeds the label file limit of {MAX_FILE_BYTES // 10**6} MB."
        )
    return read_text(path)


def read_lab_transcript(path: Path) -> str | None:
    """Return the text of an MFA input .lab, which has neither times nor phones; None for other files."""
    text = read_label_text(path) if path.suffix.lower() == ".lab" else ""
    if re.search(r"(?m)^[ \t]*(#|[\d.,]++[ \t]+[\d.,]++[ \t])", text):
        return None
    return None if all(word.upper().rstrip("012") in (*PHONES, "SP") for word in text.split()) else text


def read_phones(path: PathLike, phone_set: str | None = None, tier: str | None = None) -> list[Segment]:
    """Read a label file as ARPAbet segments with times in seconds.

    Args:
        path: A .TextGrid, .lab or .phn file.
        phone_set: A key of `PHONE_SETS`. Default: `timit` for a .phn, `ipa` if any label is non-ASCII,
            `sampa` for a MAUS tier, otherwise `arpabet`.
        tier: The TextGrid tier name. Default: the only phone tier.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    phone_set = validate_phone_set(phone_set) if phone_set else "timit" if suffix == ".phn" else None
    if suffix not in PHONE_SUFFIXES:
        raise InputError(f"{path}: phones are read from .TextGrid, .lab and .phn files.")
    text = read_label_text(path)
    try:
        if not text.strip():
            raise InputError("the file is empty.")
        name, labels = (
            parse_phone_tier(text, tier) if suffix == ".textgrid" else ("", parse_lab(text, suffix))
        )
        is_ascii = all(label.phone.strip().isascii() for label in labels)
        default_set = "ipa" if not is_ascii else "sampa" if name.lower() == "mau" else "arpabet"
        return convert_to_arpabet(normalise_times(labels), phone_set or default_set)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
