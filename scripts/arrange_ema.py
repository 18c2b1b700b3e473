"""Pool USC-TIMIT and MOCHA-TIMIT into one plain corpus for `--split-by number`.

The two corpora number the same sentences differently, so a training or validation utterance is omitted if its text
is a test sentence of any speaker. Each speaker's sensors file states the offset, so that none is estimated.

Usage: python scripts/arrange_ema.py EMA OUTPUT_DIRECTORY
EMA contains `usc-timit/` and `mocha/` in the plain layout, with no offset applied.
"""

import shutil
import sys
from pathlib import Path

from artzoo.corpora import read_corpus
from artzoo.corpora.splits import split_by_number
from artzoo.pretraining.teacher_data import exclude_sentences

OFFSETS_MS = {"usc-timit": 20, "mocha": 0}

if __name__ == "__main__":
    source, output_directory = map(Path, sys.argv[1:])
    corpora = {name: read_corpus(source / name) for name in OFFSETS_MS}
    train, validation, test = split_by_number(u for utterances in corpora.values() for u in utterances)
    retained = {(u.speaker, u.name) for u in exclude_sentences(train + validation, test) + test}
    output_directory.mkdir(parents=True)
    for name, utterances in corpora.items():
        for licence in (source / name).glob("LICEN[CS]E*"):
            shutil.copyfile(licence, output_directory / f"{licence.name}-{name}")
        for speaker in sorted({utterance.speaker for utterance in utterances}):
            (directory := output_directory / speaker).mkdir()
            (directory / "sensors.yaml").write_text(f"offset_ms: {OFFSETS_MS[name]}\n", encoding="utf-8")
            for path in (source / name / speaker).iterdir():
                if (speaker, path.stem) in retained:
                    shutil.copyfile(path, directory / path.name)
            counts = [
                sum(u.speaker == speaker and (speaker, u.name) in retained for u in split)
                for split in (train, validation, test)
            ]
            print("{}: {} training, {} validation and {} test utterances".format(speaker, *counts))
