"""Training examples for fine-tuning a network: drift removal, and augmentation by splicing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from artzoo.core.constants import CHANNELS, FRAME_RATE
from artzoo.core.geometry import Geometry
from artzoo.corpora.loading import LoadedUtterance
from artzoo.metrics.scores import compute_nanmean
from artzoo.models import Model
from artzoo.training.examples import Example, build_example
from artzoo.training.finetuning.samples import compute_target, predict_speech

MARGIN_FRAMES = 30  # context on each side of the speech
MEAN_ERROR_SD = 0.2  # in z units: how much an utterance's mean error varies without sensor drift
SPLICED_EXAMPLE_COUNT, SPLICED_EXAMPLE_FRAMES = 200, 3 * FRAME_RATE
SEGMENT_FRAME_RANGE = (6, 24)
UNLABELLED_EDGE_FRAMES = 3  # at each end of a segment, where the trajectory is discontinuous


def estimate_drift(mean_errors: np.ndarray) -> np.ndarray:
    """Return the part of `mean_errors`, (utterances, channels), whose variance exceeds MEAN_ERROR_SD ** 2."""
    deviations = mean_errors - compute_nanmean(mean_errors, axis=0)
    variance = compute_nanmean(deviations**2, axis=0).clip(MEAN_ERROR_SD**2)
    return np.nan_to_num(deviations * (1 - MEAN_ERROR_SD**2 / variance))


def build_targets(model: Model, items: Sequence[LoadedUtterance], geometry: Geometry) -> list[np.ndarray]:
    """Return trajectories in z units, without sensor drift. Unmeasured channels get the prediction of `model`."""
    unmeasured = ~np.isin(CHANNELS, geometry.adapted)
    targets = [compute_target(item, geometry) for item in items]
    mean_errors = np.zeros((len(items), len(CHANNELS)), np.float32)
    if unmeasured.any() or not model.is_autoregressive:  # generation and DTW are slow
        for item, target, mean_error in zip(items, targets, mean_errors, strict=True):
            predicted = predict_speech(model, item, geometry)
            target[item.span, unmeasured] = predicted[:, unmeasured]
            mean_error[:] = compute_nanmean(target[item.span] - predicted, axis=0)
    drifts = estimate_drift(mean_errors).astype(np.float32)
    return [target - drift for target, drift in zip(targets, drifts, strict=True)]


def build_examples(model: Model, items: Sequence[LoadedUtterance], geometry: Geometry) -> list[Example]:
    examples = []
    for item, target in zip(items, build_targets(model, items, geometry), strict=True):
        example = replace(build_example(item.utterance, model.features), target=target)
        examples.append(example.slice_frames(item.span.start - MARGIN_FRAMES, item.span.stop + MARGIN_FRAMES))
    return examples


def splice_segments(examples: Sequence[Example], rng: np.random.Generator) -> Example:
    """Concatenate short random segments, so that the network cannot memorise a frame by its context."""
    segments: list[Example] = []
    while sum(map(len, segments)) < SPLICED_EXAMPLE_FRAMES:
        example, length = examples[int(rng.integers(len(examples)))], int(rng.integers(*SEGMENT_FRAME_RANGE))
        start = int(rng.integers(max(len(example) - length, 1)))
        segment = example.slice_frames(start, start + length)
        target = segment.target.copy()
        target[:UNLABELLED_EDGE_FRAMES] = target[-UNLABELLED_EDGE_FRAMES:] = np.nan
        segments.append(replace(segment, target=target))

    def concatenate_field(name: str, axis: int = 0) -> np.ndarray | None:
        arrays = [getattr(segment, name) for segment in segments]
        return None if any(array is None for array in arrays) else np.concatenate(arrays, axis)

    target = np.concatenate([segment.target for segment in segments])
    features, phones = concatenate_field("raw_features", axis=1), concatenate_field("phones")
    return Example(examples[0].speaker, "spliced", target, slice(0, len(target)), features, phones)


def add_spliced_examples(examples: Sequence[Example], rng: np.random.Generator) -> list[Example]:
    """Return spliced examples, and enough repetitions of `examples` to be at least half of the frames."""
    spliced = [splice_segments(examples, rng) for _ in range(SPLICED_EXAMPLE_COUNT)]
    return [*examples] * math.ceil(sum(map(len, spliced)) / sum(map(len, examples))) + spliced
