"""Accuracy of the EMA offset estimate on measured corpora, as the table of docs/corpora.md."""

import argparse
from collections.abc import Sequence
from itertools import groupby

import numpy as np

import artzoo
from artzoo.core.constants import FRAME_RATE, SAMPLE_RATE
from artzoo.corpora import read_corpus
from artzoo.corpora.loading import load_utterances
from artzoo.metrics.offsets import LagEstimate, compute_cross_correlation, estimate_lags
from artzoo.synchronisation import FRAME_MS, REFERENCE_MODEL
from artzoo.zoo.model_card import format_markdown_table

DELAY_FRAMES, MISMATCH_STEP = 10, 10
HEADERS = ("Speaker", "Recordings", "Offset (ms)", "Flagged", "Offset if 100 ms late", "Wrong audio flagged")


def estimate_speaker(
    predictions: Sequence[np.ndarray], trajectories: Sequence[np.ndarray], spans: Sequence[slice]
) -> LagEstimate:
    curves = map(compute_cross_correlation, predictions, trajectories, spans)
    curves = [np.zeros(2 * FRAME_RATE + 1) if curve is None else curve for curve in curves]
    return estimate_lags(curves, [(span.stop - span.start) / FRAME_RATE for span in spans])


def count_flagged(estimate: LagEstimate, step: int = 1) -> int:
    return sum(lag != estimate.speaker_lag for lag in estimate.recording_lags[::step])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    model, rows = artzoo.load(REFERENCE_MODEL), []
    utterances = [utterance for corpus in parser.parse_args().corpora for utterance in read_corpus(corpus)]
    for speaker, items in groupby(load_utterances(utterances), lambda item: item.utterance.speaker):
        predictions, tracks, spans = zip(
            *(
                (model.predict(i.recording.audio, sample_rate=SAMPLE_RATE).values, i.recording.track, i.span)
                for i in items
            ),
            strict=True,
        )
        delayed = [np.pad(track, ((DELAY_FRAMES, 0), (0, 0)), constant_values=np.nan) for track in tracks]
        mispaired = [tracks[index - (index % MISMATCH_STEP == 0)] for index in range(len(tracks))]
        recorded, late, wrong = (
            estimate_speaker(predictions, t, spans) for t in (tracks, delayed, mispaired)
        )
        offset, late_offset = (-FRAME_MS * estimate.speaker_lag for estimate in (recorded, late))
        detected = f"{count_flagged(wrong, MISMATCH_STEP)} of {len(tracks[::MISMATCH_STEP])}"
        rows.append(
            [*map(str, (f"`{speaker}`", len(tracks), offset, count_flagged(recorded), late_offset, detected))]
        )
    print(format_markdown_table(HEADERS, rows))


if __name__ == "__main__":
    main()
