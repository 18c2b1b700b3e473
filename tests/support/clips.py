"""Audio fixtures that need no external data: synthetic speech from scripts/synthesise.py."""

from functools import cache
from pathlib import Path

import artzoo
from artzoo.audio import read_audio

DEMO_PATH = Path(artzoo.__file__).parent / "assets" / "demo.flac"
DEMO_TEXT = DEMO_PATH.with_suffix(".txt").read_text().strip()
WORDS_DIRECTORY = Path(__file__).parent / "words"


@cache
def load_demo_speech():
    samples = read_audio(DEMO_PATH)
    samples.flags.writeable = False
    return samples
