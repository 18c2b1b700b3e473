"""The aligner's version, for the keys of cached alignments."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from artzoo.core.hashing import compute_hash

SOURCE_FILES = ("align/aligner.py", "align/validation.py", "core/annotations.py", "lexicon.py", "text.py")


@cache
def get_aligner_version() -> str:
    """Return a hash of the pocketsphinx version and of the source code that determines an alignment."""
    return compute_hash(version("pocketsphinx"), *(Path(__file__).parents[1] / name for name in SOURCE_FILES))
