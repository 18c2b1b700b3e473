"""Copy a flat directory of voices into one directory per speaker, which is how `artzoo label` finds speakers.

Usage: python scripts/arrange_voices.py VOICES OUTPUT_DIRECTORY
"""

import shutil
import sys
from pathlib import Path

if __name__ == "__main__":
    source, output_directory = map(Path, sys.argv[1:])
    for corpus, separator in (("librispeech", "-"), ("speech-commands", "_"), ("picovoice", None)):
        for path in (source / corpus).glob("*.opus"):
            speaker = path.stem.split(separator)[0] if separator else corpus
            (directory := output_directory / corpus / speaker).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, directory / path.name)
            if corpus == "speech-commands":  # named <speaker>_<word>_<take>
                (directory / f"{path.stem}.txt").write_text(path.stem.split("_")[1] + "\n", encoding="utf-8")
