"""Training examples: the features, targets and phones of utterances, frame by frame."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch

from artzoo.audio.augmentation import augment_randomly, read_acoustics
from artzoo.core.constants import FRAME_RATE
from artzoo.core.phones import Segment, encode_frame_phones
from artzoo.corpora import Recording, Utterance
from artzoo.metrics.scores import find_speech_span
from artzoo.networks.features import Features


@dataclass(frozen=True)
class Example:
    speaker: str
    name: str
    target: np.ndarray  # (frames, 12); NaN marks a gap
    span: slice  # the speech frames, which are the ones scored
    raw_features: np.ndarray | None = None  # (copies, frames, size); copy 0 is not degraded
    phones: np.ndarray | None = None  # (frames,) IDs
    onsets: np.ndarray | None = None  # (frames,) true at phone onsets, to separate repeated phones

    def __len__(self) -> int:
        return len(self.target)

    def slice_frames(self, start: int, stop: int) -> "Example":
        start, stop = max(start, 0), min(stop, len(self))
        return replace(
            self,
            target=self.target[start:stop],
            span=slice(max(self.span.start, start) - start, min(self.span.stop, stop) - start),
            raw_features=None if self.raw_features is None else self.raw_features[:, start:stop],
            phones=None if self.phones is None else self.phones[start:stop],
            onsets=None if self.onsets is None else self.onsets[start:stop],
        )


class ExampleSource(Protocol):
    """An `Example`, or an object that reads one on demand."""

    @property
    def speaker(self) -> str: ...

    @property
    def name(self) -> str: ...

    def __len__(self) -> int: ...

    def slice_frames(self, start: int, stop: int) -> Example: ...


def build_labels(utterance: Utterance, recording: Recording, phones: list[Segment] | None) -> Example:
    """Build an example without features."""
    span = find_speech_span(recording.audio, recording.phones)
    example = Example(utterance.speaker, utterance.name, recording.track, span)
    if not phones:
        return example
    starts = np.ceil(np.array([phone.start for phone in phones]) * FRAME_RATE - 1e-4)
    ids = encode_frame_phones(phones, len(example)).astype(np.uint8)
    is_start = np.isin(np.arange(len(example)), starts) & (ids != 0)
    return replace(example, phones=ids, onsets=is_start | (np.diff(ids, prepend=255) != 0))


def extract_raw_features(
    utterance: Utterance,
    recording: Recording,
    features: Features,
    degraded_copies: int = 0,
    acoustics: str | None = None,
) -> np.ndarray:
    """Return float16 (1 + degraded_copies, frames, size). The utterance's name seeds the degradations."""
    rng = np.random.default_rng(list(f"{utterance.speaker}/{utterance.name}".encode()))
    audio, recordings = recording.audio, read_acoustics(acoustics) if acoustics else None
    copies = np.stack([audio, *(augment_randomly(audio, rng, recordings) for _ in range(degraded_copies))])
    device = next(features.buffers(), torch.empty(0)).device
    with torch.no_grad():
        return features.extract_raw(torch.from_numpy(copies).to(device)).half().cpu().numpy()


def build_example(utterance: Utterance, features: Features | None) -> Example:
    """Build one example in memory, without the cache."""
    recording = utterance.load()
    raw_features = extract_raw_features(utterance, recording, features) if features else None
    return replace(build_labels(utterance, recording, recording.phones), raw_features=raw_features)
