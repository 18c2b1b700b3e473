"""Padded batches of examples: whole utterances bucketed by length, or random crops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.ndimage
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset, DistributedSampler

from artzoo.core.constants import CHANNELS, HOP_LENGTH, count_frames
from artzoo.core.errors import InputError
from artzoo.core.masks import find_runs
from artzoo.corpora import Utterance
from artzoo.training.augment import MAX_LOG_WARP, augment_spectrum, draw_non_speech, substitute_phones
from artzoo.training.examples import Example, ExampleSource

CLEAN_PROBABILITY = 0.35
PREFIX_PROBABILITY, NON_SPEECH_PROBABILITY = 0.3, 0.05
UNLABELLED_PREFIX_FRAMES = 20  # the mouth moves into position before the speech
EXCERPT_PHONES = (2, 9)
TEMPO_RANGE = (0.85, 1.3)  # biased toward faster, since read speech is slow
PHRASE_MARGIN_FRAMES = 5
ITEM_PADDING = ((torch.float32, 0.0), (torch.float32, np.nan), (torch.int64, 0))  # waveform, target, phones
MAX_FRAME_MISMATCH = 5  # between a waveform and its target; toolkits differ in their edge padding


@dataclass
class Batch:
    target: Tensor  # (batch, frames, 12); NaN in gaps and padding
    lengths: Tensor
    raw_features: Tensor | None
    phones: Tensor | None
    onsets: Tensor | None
    spans: list[list[int]]  # start and stop frame of the speech
    indices: list[int]  # into the split; empty if unknown
    speakers: list[str]
    waveform: Tensor | None = None  # (batch, samples), from which the module extracts `raw_features`


class UtteranceBatch:
    """One utterance to predict. Lightning cannot move the frozen dataclass itself to a device."""

    def __init__(self, utterances: Sequence[Utterance]) -> None:
        (self.utterance,) = utterances


def _pad_arrays(arrays: Sequence[np.ndarray | None], dtype: torch.dtype, padding_value: float) -> Any:
    if any(array is None for array in arrays):
        return None
    return pad_sequence([torch.as_tensor(a, dtype=dtype) for a in arrays], True, padding_value)


def collate_examples(examples: Sequence[Example], indices: Sequence[int], silence: float) -> Batch:
    """Pad `examples` to one length. `silence` is the padding value of the features."""
    features = [None if e.raw_features is None else e.raw_features[0] for e in examples]
    return Batch(
        _pad_arrays([example.target for example in examples], torch.float32, np.nan),
        torch.tensor([len(example) for example in examples]),
        _pad_arrays(features, torch.float32, silence),
        _pad_arrays([example.phones for example in examples], torch.int64, 0),
        _pad_arrays([example.onsets for example in examples], torch.bool, 0),
        [[example.span.start, example.span.stop] for example in examples],
        [int(index) for index in indices],
        [example.speaker for example in examples],
    )


def convert_to_waveforms(batch: Batch) -> Batch:
    """Convert a batch whose features are the framed waveform."""
    assert batch.raw_features is not None
    return replace(batch, raw_features=None, waveform=batch.raw_features.flatten(1))


def pad_items(items: Sequence[Sequence[Any]]) -> list[Tensor]:
    """A `collate_fn` for items of different lengths: (waveform, target) or (waveform, target, phones).

    Their shapes are (samples,) at 16 kHz, (frames, 12) in z units and (frames,) phone IDs, at 100 Hz.
    """
    columns = zip(zip(*items, strict=True), ITEM_PADDING, strict=False)
    return [_pad_arrays(arrays, *padding) for arrays, padding in columns]


def build_batch(waveform: Tensor | None, target: Tensor, phones: Tensor | None = None) -> Batch:
    """Wrap the tensors of a plain DataLoader. Each row ends at its last frame with a finite target."""
    if target.ndim != 3 or target.shape[2] != len(CHANNELS):
        raise InputError(f"target must have shape (batch, frames, 12), got {tuple(target.shape)}.")
    frame_count = target.shape[1]
    if waveform is not None and (
        waveform.ndim != 2
        or not waveform.is_floating_point()
        or abs(count_frames(waveform.shape[1]) - frame_count) > MAX_FRAME_MISMATCH
    ):
        raise InputError(
            f"waveform must be floats of shape (batch, {frame_count * HOP_LENGTH}) at 16 kHz for a target of "
            f"{frame_count} frames at 100 Hz, got {waveform.dtype} {tuple(waveform.shape)}."
        )
    lengths = frame_count - target.isfinite().any(2).flip(1).int().argmax(1)
    onsets = None if phones is None else phones != phones.roll(1, 1)
    spans = [[0, length] for length in lengths.tolist()]
    return Batch(target, lengths, None, phones, onsets, spans, [], [""] * len(spans), waveform)


def find_phrases(example: Example, max_frames: int) -> Iterator[tuple[int, int]]:
    """Yield the bounds of phrases of up to `max_frames`. Longer runs without a pause are dropped."""
    assert example.phones is not None
    runs = find_runs(example.phones != 0)
    while runs:
        start = runs[0][0]
        stops = [stop for _, stop in runs if stop - start <= max_frames]
        runs = runs[max(len(stops), 1) :]
        if stops:
            yield start, stops[-1]


def slice_phrase(example: Example, start: int, stop: int) -> Example:
    """Return the frames from `start` to `stop`, with a margin that is labelled as silence."""
    assert example.phones is not None
    phrase = example.slice_frames(start - PHRASE_MARGIN_FRAMES, stop + PHRASE_MARGIN_FRAMES)
    frames = np.arange(len(phrase)) + max(start - PHRASE_MARGIN_FRAMES, 0)
    # After a short pause, the margin would include a neighbouring word.
    return replace(phrase, phones=example.phones[frames] * (frames >= start) * (frames < stop))


def split_phrases(example: Example, max_frames: int) -> Iterator[Example]:
    return (slice_phrase(example, *bounds) for bounds in find_phrases(example, max_frames))


def sample_excerpt(phrase: Example, rng: np.random.Generator) -> Example:
    """Return a few consecutive phones between silences, slowed to the tempo of an isolated word."""
    assert phrase.phones is not None and phrase.onsets is not None
    starts = np.flatnonzero(phrase.onsets & (phrase.phones != 0))
    first = rng.integers(len(starts))
    bounds = [*starts[first:], np.flatnonzero(phrase.phones)[-1] + 1][: rng.integers(*EXCERPT_PHONES) + 1]
    margin = PHRASE_MARGIN_FRAMES
    times = np.arange(bounds[0] - margin, bounds[-1] + margin, rng.uniform(0.6, 1))
    frames, is_inside = (
        times.astype(int).clip(bounds[0], bounds[-1] - 1),
        (times >= bounds[0]) & (times < bounds[-1]),
    )
    target = scipy.ndimage.gaussian_filter1d(phrase.target[frames], 1, axis=0)
    onsets = phrase.onsets[frames] & (np.diff(frames, prepend=-1) > 0)
    span = slice(*find_runs(is_inside)[0])
    return replace(phrase, target=target, span=span, phones=phrase.phones[frames] * is_inside, onsets=onsets)


class BucketedBatches(Dataset[Batch]):
    """Batches of utterances of similar length. `seed` jitters the lengths, so epochs differ."""

    def __init__(
        self, examples: Sequence[ExampleSource], batch_size: int, silence: float, seed: Sequence[int] = ()
    ) -> None:
        self.examples, self.batch_size, self.silence = examples, batch_size, silence
        self.set_seed(seed)

    def set_seed(self, seed: Sequence[int]) -> None:
        lengths = np.array([len(example) for example in self.examples], float)
        if seed:
            lengths *= np.random.default_rng(seed).uniform(0.9, 1.1, len(lengths))
        order, size = np.argsort(lengths, kind="stable").tolist(), self.batch_size
        self.buckets = [order[start : start + size] for start in range(0, len(order), size)]

    def __len__(self) -> int:
        return len(self.buckets)

    def __getitem__(self, index: int) -> Batch:
        indices = self.buckets[index]
        examples = [self.examples[i].slice_frames(0, len(self.examples[i])) for i in indices]
        return collate_examples(examples, indices, self.silence)


@dataclass
class RandomCropBatches(Dataset[Batch]):
    """Batches of random crops that total the examples' length. A batch depends only on `seed` and its index."""

    examples: Sequence[ExampleSource]
    batch_size: int
    crop_frames: int
    silence: float
    augment: bool
    seed: Sequence[int] = ()
    non_speech: np.ndarray | None = None  # from `extract_non_speech`; its target is the mean posture
    speaker_balance: float = 0.0
    max_log_warp: float = MAX_LOG_WARP

    def __post_init__(self) -> None:
        lengths = np.array([len(example) for example in self.examples])
        _, speakers = np.unique([example.speaker for example in self.examples], return_inverse=True)
        self.frame_count = int(lengths.sum())
        weights = lengths / np.bincount(speakers, lengths)[speakers] ** self.speaker_balance
        self.cumulative_weights = np.cumsum(weights)

    def set_seed(self, seed: Sequence[int]) -> None:
        self.seed = seed

    def __len__(self) -> int:
        return -(-self.frame_count // (self.batch_size * self.crop_frames))

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([*self.seed, index])
        draws = rng.uniform(0, self.cumulative_weights[-1], self.batch_size)
        indices = np.searchsorted(self.cumulative_weights, draws).tolist()
        crops = [self._sample_crop(self.examples[i], rng) for i in indices]
        return collate_examples(crops, indices, self.silence)

    def _sample_crop(self, source: ExampleSource, rng: np.random.Generator) -> Example:
        tempo = rng.uniform(*TEMPO_RANGE) if self.augment and rng.random() < 0.6 else 1.0
        length = self.crop_frames * tempo
        # Sampling the centre keeps the first and last frames from being under-represented.
        start = int(np.clip(rng.uniform(0, len(source)) - length / 2, 0, max(len(source) - length, 0)))
        if not self.augment:
            return source.slice_frames(start, start + self.crop_frames)
        prefix_length = self._draw_prefix_length(rng)
        start = 0 if prefix_length and rng.random() < 0.5 else start
        times = start + tempo * np.arange(self.crop_frames - prefix_length)
        times = times[times <= len(source) - 1]
        example = source.slice_frames(start, int(times[-1]) + 2)
        nearest, floor, ceiling = (f(times).astype(int) - start for f in (np.rint, np.floor, np.ceil))
        weight = (times % 1).astype(np.float32)[:, None]
        target = np.zeros((prefix_length + len(times), example.target.shape[1]), np.float32)
        target[:prefix_length][-UNLABELLED_PREFIX_FRAMES:] = np.nan
        target[prefix_length:] = example.target[floor] * (1 - weight) + example.target[ceiling] * weight
        if (features := example.raw_features) is not None:
            is_clean = len(features) == 1 or rng.random() < CLEAN_PROBABILITY
            copy_index = 0 if is_clean else rng.integers(1, len(features))
            speech = augment_spectrum(
                features[copy_index, nearest].astype(np.float32), rng, self.max_log_warp
            )
            features = np.concatenate([self._draw_prefix(prefix_length, speech, rng), speech])[None]
        if (phones := example.phones) is not None:
            phones = np.concatenate([np.zeros(prefix_length, phones.dtype), phones[nearest]])
            phones = phones if features is None else substitute_phones(phones, rng)
        return Example(example.speaker, example.name, target, slice(0, len(target)), features, phones)

    def _draw_prefix_length(self, rng: np.random.Generator) -> int:
        if self.non_speech is not None and rng.random() < NON_SPEECH_PROBABILITY:
            return self.crop_frames - 1
        return int(rng.integers(self.crop_frames // 2)) if rng.random() < PREFIX_PROBABILITY else 0

    def _draw_prefix(self, frame_count: int, speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return digital silence or, given `non_speech`, usually a sound, which may end before the speech."""
        prefix = np.full((frame_count, speech.shape[1]), self.silence, np.float32)
        if self.non_speech is not None and frame_count and rng.random() < 0.85:
            stop = frame_count if rng.random() < 0.6 else int(rng.integers(frame_count)) + 1
            prefix[:stop] = draw_non_speech(self.non_speech, stop, speech.max(), rng).clip(self.silence)
            prefix[stop:] = speech[speech.mean(axis=1).argmin()] if rng.random() < 0.7 else self.silence
        return prefix


class EpochSampler(DistributedSampler[int]):
    """Shards the batches among processes, and reseeds the dataset when Lightning sets the epoch."""

    dataset: BucketedBatches | RandomCropBatches

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self.dataset.set_seed([self.seed, epoch])
