"""The segments of cached utterances that a fit uses: speech with a margin, phrases and excerpts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from artzoo.training.batches import find_phrases, sample_excerpt, slice_phrase
from artzoo.training.examples import Example
from artzoo.training.feature_cache import CacheEntry
from artzoo.training.targets import Moments, compute_moments, standardise_target, summarise_speech


@dataclass(slots=True)
class LazyExample:
    """An `ExampleSource` that maps its cache files on each access."""

    entry: CacheEntry
    select: Callable[[Example], Example]  # from the whole utterance to the segment
    frame_count: int
    is_phrase: bool = True  # False if the segment has all of the utterance's speech
    moments: Moments | None = None  # None leaves the target unstandardised

    @property
    def speaker(self) -> str:
        return self.entry.utterance.speaker

    @property
    def name(self) -> str:
        return self.entry.utterance.name

    def __len__(self) -> int:
        return self.frame_count

    def slice_frames(self, start: int, stop: int) -> Example:
        example = self.select(self.entry.map_example()).slice_frames(start, stop)
        return standardise_target(example, self.moments) if self.moments else example

    def compute_moments(self) -> Moments:
        """Return the mean and SD of this segment's speech frames."""
        if not self.is_phrase:
            return compute_moments(self.entry.speech_summary)
        return compute_moments(summarise_speech(self.select(self.entry.map_example())))


def compute_speaker_moments(examples: Iterable[LazyExample]) -> dict[str, Moments]:
    """Return each speaker's mean and SD over the speech of the utterances that `examples` are from."""
    summaries: dict[str, Any] = defaultdict(float)
    for entry in {id(example.entry): example.entry for example in examples}.values():
        summaries[entry.utterance.speaker] += entry.speech_summary
    return {speaker: compute_moments(summary) for speaker, summary in summaries.items()}


def select_speech(entry: CacheEntry, margin_frames: int) -> LazyExample:
    start, stop = (
        max(entry.span.start - margin_frames, 0),
        min(entry.span.stop + margin_frames, entry.frame_count),
    )
    return LazyExample(entry, partial(Example.slice_frames, start=start, stop=stop), stop - start, False)


def _slice_excerpt(example: Example, bounds: tuple[int, int], rng_state: Any) -> Example:
    rng = np.random.default_rng(0)
    rng.bit_generator.state = rng_state
    return sample_excerpt(slice_phrase(example, *bounds), rng)


def select_phrases(entry: CacheEntry, max_frames: int, add_excerpts: bool) -> Iterator[LazyExample]:
    """Yield the phrases of up to `max_frames` and then, with `add_excerpts`, one random excerpt of each."""
    example, rng = entry.map_example(), np.random.default_rng(entry.frame_count)
    phrases = {bounds: slice_phrase(example, *bounds) for bounds in find_phrases(example, max_frames)}
    for (start, stop), phrase in phrases.items():
        yield LazyExample(entry, partial(slice_phrase, start=start, stop=stop), len(phrase))
    for bounds, phrase in phrases.items() if add_excerpts else ():
        select = partial(_slice_excerpt, bounds=bounds, rng_state=rng.bit_generator.state)
        yield LazyExample(entry, select, len(sample_excerpt(phrase, rng)))
