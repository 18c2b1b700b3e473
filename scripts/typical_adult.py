"""Print the constants of `artzoo.core.geometry.TYPICAL_ADULT`, from USC-TIMIT's training sentences.

The corpus has no sensor on the upper incisors, so each speaker's origin is derived from two mean positions:
it is level with the upper lip sensor, and `OVERJET_MM` in front of the jaw sensor on the lower incisors.
SDs are computed after drift removal, as for the models' training targets. Speakers have equal weight.
"""

import argparse
from pathlib import Path

import numpy as np

from artzoo.core.constants import CHANNELS, SENSORS
from artzoo.corpora import Utterance, read_corpus
from artzoo.corpora.loading import load_utterances
from artzoo.corpora.splits import split_by_number
from artzoo.pretraining.teacher_data import remove_drift

OVERJET_MM = 2.0  # assumed horizontal distance from the lower to the upper incisors
OFFSET_MS = 20  # by which the corpus's EMA leads its audio


def compute_speaker_statistics(utterances: list[Utterance]) -> tuple[np.ndarray, np.ndarray]:
    """Return one speaker's mean, relative to the upper incisors, and SD over speech frames, in mm."""
    loaded = list(load_utterances(utterances))
    mean = np.nanmean(np.concatenate([item.speech_values for item in loaded]), axis=0, dtype=np.float64)
    detrended = [values[item.span] for item, values in zip(loaded, remove_drift(loaded), strict=True)]
    origin = mean[CHANNELS.index("Jawx")] + OVERJET_MM, mean[CHANNELS.index("ULy")]
    return mean - np.tile(origin, len(SENSORS)), np.nanstd(np.concatenate(detrended), 0, np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("usc_timit", type=Path)
    train = split_by_number(read_corpus(parser.parse_args().usc_timit, {"offset_ms": OFFSET_MS}))[0]
    speakers = sorted({utterance.speaker for utterance in train})
    statistics = [compute_speaker_statistics([u for u in train if u.speaker == name]) for name in speakers]
    mean, sd = np.mean(statistics, axis=0)
    print(f"mean={tuple(mean.round().tolist())},\nsd={tuple(sd.round(1).tolist())},")
    for speaker, (speaker_mean, _) in zip(speakers, statistics, strict=True):
        print(f"# {speaker}: RMS distance of {np.sqrt(np.mean(((speaker_mean - mean) / sd) ** 2)):.2f} SD")


if __name__ == "__main__":
    main()
