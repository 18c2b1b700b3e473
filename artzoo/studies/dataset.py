"""A corpus loaded once for all runs of a study, with the preprocessing of the papers' recipes."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError
from artzoo.core.filesystem import get_cache_directory
from artzoo.corpora import Utterance
from artzoo.corpora.splits import get_sentence_id, split_by_number, split_by_sentence, split_into_folds
from artzoo.metrics.scores import MIN_FRAMES
from artzoo.models import Architecture
from artzoo.networks.features import Features, build_features
from artzoo.synchronisation import synchronise_utterances
from artzoo.training.examples import Example
from artzoo.training.feature_cache import FeatureCache, prepare_entries
from artzoo.training.targets import standardise_target

LOW_PASS_HZ = 25
MIN_SENTENCES = 4  # two folds, each with one training and one validation sentence
MIN_SINGLE_SPLIT_SENTENCES, DEFAULT_FOLD_COUNT = 100, 5  # below this, a 10% test split is too small
FOLD_FRACTIONS = (0.875, 0.125, 0)  # train, validation and test fractions of a fold's non-test sentences
LONG_UTTERANCE_SECONDS = 5

UtteranceKey = tuple[str, str]  # (speaker, name)


def get_key(item: Utterance | Example) -> UtteranceKey:
    return item.speaker, item.name


class StudyDataset:
    """The examples that each model can use, and the splits of each fold."""

    def __init__(
        self,
        utterances: Sequence[Utterance],
        architectures: Mapping[str, Architecture],
        by_number: bool = False,
    ) -> None:
        self.by_number = by_number
        utterances, _ = synchronise_utterances(utterances, get_cache_directory() / "features")
        self.utterances = {get_key(utterance): utterance for utterance in utterances}
        self.sentence_ids = {key: get_sentence_id(utterance) for key, utterance in self.utterances.items()}
        self.speakers = sorted({utterance.speaker for utterance in utterances})
        self.sentence_count = count = len(set(self.sentence_ids.values()))
        if count < MIN_SENTENCES:
            raise InputError(
                f"A study needs at least {MIN_SENTENCES} distinct sentences, and the corpus has {count}. "
                "`artzoo evaluate` has no minimum."
            )
        uses_folds = count < MIN_SINGLE_SPLIT_SENTENCES and not by_number
        self.default_fold_count = min(DEFAULT_FOLD_COUNT, count) if uses_folds else 1
        self.labelling_models = sorted({u.labelled_by for u in utterances if u.labelled_by})
        self.alignment_errors: dict[UtteranceKey, str] = {}
        self.examples: dict[str, dict[UtteranceKey, Example]] = {}
        self._get_folds = cache(self._split_folds)
        require_phones = any(architecture.phones for architecture in architectures.values())
        loaded: dict[object, list[Example]] = {}  # by feature settings
        # Audio models first, so that phone-only models can reuse their examples.
        for name, architecture in sorted(architectures.items(), key=lambda item: not item[1].features):
            features = build_features(**architecture.features) if architecture.features else None
            key = (features.window, features.bands) if features else next(iter(loaded), None)
            if key not in loaded:
                loaded[key] = self._load_examples(features, require_phones)
            self.examples[name] = {
                get_key(e): e for e in loaded[key] if e.phones is not None or not architecture.phones
            }
        self.scorable = next(iter(loaded.values()))
        median_frames = np.median([len(example) for example in self.scorable] or [0])
        self.has_long_utterances = bool(median_frames > LONG_UTTERANCE_SECONDS * FRAME_RATE)

    def _load_examples(self, features: Features | None, require_phones: bool) -> list[Example]:
        directory = get_cache_directory() / "features"
        store = FeatureCache(directory, features, require_phones, low_pass_hz=LOW_PASS_HZ)
        entries = prepare_entries(store, list(self.utterances.values()))
        self.alignment_errors = {
            get_key(e.utterance): e.alignment_error for e in entries if e.alignment_error
        }
        examples = [
            standardise_target(entry.read_example().slice_frames(span.start, span.stop))
            for entry in entries
            if (span := entry.span).stop - span.start >= MIN_FRAMES
        ]
        return [example for example in examples if np.isfinite(example.target).any()]

    def _split_folds(self, fold_count: int) -> list[Sequence[list[Utterance]]]:
        """Return (train, validation, test) per fold. A single fold is the split of `artzoo fit`."""
        utterances = list(self.utterances.values())
        if fold_count == 1:
            return [(split_by_number if self.by_number else split_by_sentence)(utterances)]
        folds: list[Sequence[list[Utterance]]] = []
        for fold, test in enumerate(split_into_folds(utterances, fold_count)):
            test_keys = set(map(get_key, test))
            remainder = [utterance for utterance in utterances if get_key(utterance) not in test_keys]
            train, validation, _ = split_by_sentence(remainder, fold, fractions=FOLD_FRACTIONS)
            folds.append((train, validation, test))
        return folds

    def select_examples(
        self, model: str, fold_count: int, fold: int, speaker: str | None, held_out: bool = False
    ) -> dict[str, list[Example]]:
        """Return the examples of `fold` by split name. A `speaker` of None selects all speakers.

        With `held_out`, only the test split is of `speaker`, and the other two are of the other speakers.
        """
        examples = self.examples[model]
        return {
            name: [
                examples[key]
                for key in map(get_key, split)
                if key in examples and (speaker in (None, key[0])) != (held_out and name != "test")
            ]
            for name, split in zip(("train", "val", "test"), self._get_folds(fold_count)[fold], strict=True)
        }
