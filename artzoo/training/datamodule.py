"""The DataModule for every corpus and model."""

import logging
import shutil
import weakref
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

from lightning import LightningDataModule
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader, Dataset

from artzoo.audio.augmentation import read_acoustics
from artzoo.core.constants import FRAME_RATE
from artzoo.core.errors import InputError, format_suggestion, format_truncated_list
from artzoo.core.filesystem import get_cache_directory
from artzoo.core.geometry import TYPICAL_ADULT, Geometry
from artzoo.corpora import Utterance, read_corpus
from artzoo.corpora.sensor_config import read_sensor_config
from artzoo.corpora.splits import split_by_number, split_by_sentence
from artzoo.models import Model
from artzoo.networks.features import Features, Spectrum
from artzoo.synchronisation import OffsetReport, synchronise_utterances
from artzoo.training.augment import extract_non_speech
from artzoo.training.batches import (
    Batch,
    BucketedBatches,
    EpochSampler,
    RandomCropBatches,
    UtteranceBatch,
    convert_to_waveforms,
)
from artzoo.training.examples import ExampleSource
from artzoo.training.feature_cache import FeatureCache, count_jobs, prepare_entries
from artzoo.training.segments import LazyExample, compute_speaker_moments, select_phrases, select_speech
from artzoo.training.signals import SigtermSafeLoader, ignore_external_sigterm
from artzoo.training.synthetic import SYNTHETIC, read_synthetic

SPLITS = ("train", "val", "test")
EVALUATION_BATCH_SIZE = 8
MIN_CROP_SECONDS = 0.1
MAX_WARNING_LINES = 10
logger = logging.getLogger(__name__)


def format_key(item: Utterance | ExampleSource) -> str:
    return f"{item.speaker}/{item.name}"


def _apply_stored_splits(
    splits: Mapping[str, list[Utterance]], stored: Mapping[str, Collection[str]]
) -> dict[str, list[Utterance]]:
    by_key = defaultdict(list)  # several corpora may share a key
    for utterance in chain.from_iterable(splits.values()):
        by_key[format_key(utterance)].append(utterance)
    stored_keys, result = set(chain.from_iterable(stored.values())), {}
    for split, utterances in splits.items():
        result[split] = [u for key in dict.fromkeys(stored[split]) for u in by_key.get(key, ())]
        speakers = {utterance.speaker for utterance in result[split]}
        if missing := [key for key in stored[split] if key not in by_key and key.split("/")[0] in speakers]:
            logger.warning("The corpus lacks %s of the %s split.", format_truncated_list(missing, 3), split)
        result[split] += [
            u for u in utterances if u.speaker not in speakers and format_key(u) not in stored_keys
        ]
    return result


class ArticulatoryData(LightningDataModule):
    """A corpus, split by sentence within each speaker. The Trainer's module determines the features.

    Args:
        corpus: Corpus directory, a list of them, `spire` or `synthetic`.
        speakers: Use only these speakers.
        held_out: Speakers to exclude from training, and whose test sentences form the test split.
        sentence_pattern: Regular expression that extracts the sentence ID from a file stem.
        fractions: Sizes of the training, validation and test splits.
        seed: Seed of the split, the batches and the augmentation.
        batch_size: Utterances or crops per batch.
        crop_seconds: Length of random training crops; for untimed phones, the maximum phrase length.
        augment: Vary the tempo, vocal tract length and frequency response of crops.
        degraded_copies: With `augment`, the number of noisy, reverberant or narrowband copies to cache.
        margin_seconds: Silence kept on each side of the speech (0 in the papers).
        low_pass_hz: Cutoff of a low-pass filter on the targets (25 in the papers).
        standardise: Z-score targets per `speaker`, or per `sentence` as in the papers. `none` keeps labels
            that are in z units, and z-scores those in mm per speaker.
        cache: Keep the extracted features for later runs. Otherwise they are in a temporary directory.
        workers: Number of DataLoader worker processes.
        sensors: Sensor and axis mapping for device files: a YAML file, or its contents.
        split_by: `sentence` draws the splits by `fractions` and `seed`. With `number`, sentence numbers that
            end in 0 are the test split, and those that end in 5 the validation split.
        acoustics: Directory with `rooms/train` and `noise/train`, whose recordings the augmentation uses.
        non_speech_clips: With `augment`, the number of noises, tones and claps to prepend to crops.
        speaker_balance: From 0, to sample crops by duration, to 1, to sample all speakers equally.
        audio_channel: 1-based index of the speech channel, which overrides that of `sensors`.
    """

    def __init__(
        self,
        corpus: str | list[str] = "spire",
        speakers: list[str] | None = None,
        held_out: list[str] | None = None,
        sentence_pattern: str | None = None,
        fractions: tuple[float, float, float] = (0.8, 0.1, 0.1),
        seed: int = 0,
        batch_size: int = 20,
        crop_seconds: float | None = None,
        augment: bool = False,
        degraded_copies: int = 0,
        margin_seconds: float = 0.4,
        low_pass_hz: float | None = None,
        standardise: Literal["speaker", "sentence", "none"] = "speaker",
        cache: bool = True,
        workers: int = 0,
        sensors: dict[str, Any] | str | None = None,
        split_by: Literal["sentence", "number"] = "sentence",
        acoustics: str | None = None,
        non_speech_clips: int = 0,
        speaker_balance: float = 0.0,
        audio_channel: int | None = None,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise InputError(f"data.batch_size must be at least 1, got {batch_size}.")
        if not corpus:
            raise InputError(f"data.corpus must not be empty, got {corpus!r}.")
        if crop_seconds and crop_seconds < MIN_CROP_SECONDS:
            raise InputError(f"data.crop_seconds must be at least {MIN_CROP_SECONDS}, got {crop_seconds}.")
        if not standardise:
            raise InputError(f"data.standardise must be speaker, sentence or none, got {standardise!r}.")
        if margin_seconds < 0:
            raise InputError(f"data.margin_seconds must be at least 0, got {margin_seconds}.")
        if low_pass_hz and not 0 < low_pass_hz < FRAME_RATE / 2:
            raise InputError(f"data.low_pass_hz must be between 0 and {FRAME_RATE // 2}, got {low_pass_hz}.")
        if not 0 <= speaker_balance <= 1:
            raise InputError(f"data.speaker_balance must be from 0 to 1, got {speaker_balance}.")
        if augment and not crop_seconds:
            raise InputError("data.augment requires data.crop_seconds.")
        self.corpora = list(map(str, corpus)) if isinstance(corpus, list | tuple) else [str(corpus)]
        self.speakers, self.held_out, self.sensors = speakers, held_out or [], sensors
        self.sentence_pattern, self.fractions, self.seed = sentence_pattern, fractions, seed
        self.batch_size, self.workers, self.cache = batch_size, workers, cache
        self.crop_frames = round(crop_seconds * FRAME_RATE) if crop_seconds else None
        self.augment, self.degraded_copies = augment, degraded_copies if augment else 0
        self.margin_frames = round(margin_seconds * FRAME_RATE)
        self.low_pass_hz, self.standardise = low_pass_hz, standardise
        self.split_by, self.acoustics, self.audio_channel = split_by, acoustics, audio_channel
        self.non_speech_clips, self.speaker_balance = non_speech_clips if augment else 0, speaker_balance
        self.masked: dict[str, tuple[str, ...]] = {}  # masking events by speaker/utterance
        self.excluded: dict[str, str] = {}  # reasons, likewise
        self.offsets: dict[str, OffsetReport] = {}  # by speaker
        self.utterances: dict[str, list[Utterance]] = {}  # by split; assign it to override `split`
        self.examples: dict[str, Sequence[ExampleSource]] = {}  # by split; assign it to override `setup`
        self.geometry: Geometry = TYPICAL_ADULT
        self._prepared_inputs: object = None  # the model inputs for which `setup` built `examples`

    @property
    def model(self) -> Model | None:
        """Taken from the Trainer, not linked by the CLI, so that a plain `Trainer.fit` works."""
        return self.trainer.lightning_module.get_submodule("model") if self.trainer else None  # type: ignore[return-value]

    @property
    def features(self) -> Features | None:
        """Without a Trainer the model is unknown, so batches hold the waveform."""
        return self.model.features if self.model else Features()

    @property
    def silence(self) -> float:
        return self.features.silence if self.features else 0.0

    @property
    def _is_autoregressive(self) -> bool:
        return bool(self.model and self.model.is_autoregressive)

    @property
    def _process_group(self) -> tuple[int, int]:
        """This process's rank, and the number of processes."""
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def has_pseudo_labels(self, split: str) -> bool:
        return any(utterance.labelled_by for utterance in self.utterances[split])

    def describe_labels(self, split: str) -> str:
        names = {None: "measured EMA", SYNTHETIC: "synthetic audio and trajectories"}
        labels = {names.get(u.labelled_by, "model-labelled speech") for u in self.utterances[split]}
        return " and ".join(sorted(labels))

    def _read_corpus(self, corpus: str) -> list[Utterance]:
        if corpus == SYNTHETIC and not Path(corpus).exists():
            return read_synthetic()
        sensors = self.sensors
        if self.audio_channel is not None:
            values = sensors if isinstance(sensors, dict) else read_sensor_config(sensors) if sensors else {}
            sensors = values | {"audio_channel": self.audio_channel}
        return read_corpus(corpus, sensors)

    def split_utterances(
        self, stored: Mapping[str, Collection[str]] | None = None
    ) -> dict[str, list[Utterance]]:
        """Return the utterances by split. Speakers are selected last, so all regimes share a test set.

        Args:
            stored: A run's `speaker/name` keys by split. They decide each split for the speakers in it, and
                no other split may have them.
        """
        utterances = [utterance for corpus in self.corpora for utterance in self._read_corpus(corpus)]
        available = {utterance.speaker for utterance in utterances}
        for speaker in [*(self.speakers or []), *self.held_out]:
            if speaker not in available:
                suggestion = format_suggestion(speaker, available)
                raise InputError(f"{', '.join(self.corpora)} has no speaker {speaker!r}.{suggestion}")
        training = set(self.speakers or available) - set(self.held_out)
        if self.split_by == "number":
            parts = split_by_number(utterances, self.sentence_pattern)
        else:
            parts = split_by_sentence(utterances, self.seed, self.sentence_pattern, self.fractions)
        splits = dict(zip(SPLITS, parts, strict=True))
        splits = _apply_stored_splits(splits, stored) if stored else splits
        selections = zip(SPLITS, (training, training, self.held_out or training), strict=True)
        return {split: [u for u in splits[split] if u.speaker in speakers] for split, speakers in selections}

    def prepare_data(self) -> None:
        """Download or generate the named corpora. Lightning calls this in one process per node."""
        for corpus in self.corpora:
            if not self.utterances and not Path(corpus).exists():
                self._read_corpus(corpus)

    def setup(self, stage: str = "fit") -> None:
        self.utterances = self.utterances or self.split_utterances()
        if stage == "predict" or (self.examples and self._prepared_inputs is None):
            return
        inputs = [(self.model.architecture.features, self.model.architecture.phones)] if self.model else []
        if inputs != self._prepared_inputs:
            self.examples, self._prepared_inputs = dict(self._load_examples()), inputs
            self._log_warnings()
        for split in SPLITS[2:] if stage == "test" else SPLITS[stage == "validate" : 2]:
            if not self.examples[split]:
                reasons = (self.excluded[format_key(utterance)] for utterance in self.utterances[split])
                reason = next(reasons, "There are too few sentences or speakers.")
                raise InputError(f"{', '.join(self.corpora)}: no usable {split} utterance. {reason}")

    def _open_cache(self) -> FeatureCache:
        if self.augment and self.features and not isinstance(self.features, Spectrum):
            raise InputError(
                "data.augment requires features of kind spectrum, and a Trainer that supplies them."
            )
        directory = get_cache_directory() / "features"
        if not self.cache:
            weakref.finalize(self, shutil.rmtree, directory := Path(mkdtemp()), ignore_errors=True)
        require_phones = bool(self.model and self.model.architecture.phones)
        copies = self.degraded_copies, self.acoustics
        return FeatureCache(directory, self.features, require_phones, *copies, self.low_pass_hz)

    def _load_examples(self) -> dict[str, list[LazyExample]]:
        store, utterances = self._open_cache(), list(chain.from_iterable(self.utterances.values()))
        job_count = count_jobs(len(utterances), self._process_group[1])
        utterances, self.offsets = synchronise_utterances(utterances, store.directory, job_count)
        entries = {id(e.utterance): e for e in prepare_entries(store, utterances, *self._process_group)}
        self.masked, self.excluded = {}, {}
        examples: dict[str, list[LazyExample]] = {split: [] for split in SPLITS}
        splits = (split for split, items in self.utterances.items() for _ in items)
        for split, utterance in zip(splits, utterances, strict=True):
            key, entry = format_key(utterance), entries.get(id(utterance))
            if entry and entry.masking_events:
                self.masked[key] = entry.masking_events
            if not entry:
                self.excluded[key] = "The recording is unreadable or does not match its audio."
            elif store.require_phones and not entry.has_phones:
                default = "The model needs phones or text, and the utterance has neither."
                self.excluded[key] = entry.alignment_error or default
            elif not (self._is_autoregressive and self.crop_frames):
                examples[split].append(select_speech(entry, self.margin_frames))
            elif phrases := list(select_phrases(entry, self.crop_frames, self.augment and split == "train")):
                examples[split] += phrases
            else:
                self.excluded[key] = "The utterance has no pause within data.crop_seconds."
        self._standardise_examples(examples)
        return examples

    def _standardise_examples(self, examples: Mapping[str, list[LazyExample]]) -> None:
        # Held-out speakers have no training examples, so their moments come from the other splits.
        moments = compute_speaker_moments(examples["val"] + examples["test"])
        moments |= (training_moments := compute_speaker_moments(examples["train"]))
        for example in chain.from_iterable(examples.values()):
            if self.standardise == "sentence":
                example.moments = example.compute_moments()
            elif self.standardise == "speaker" or example.entry.utterance.units != "z":
                example.moments = moments[example.speaker]
        is_measured_mm = all(u.units == "mm" and not u.labelled_by for u in self.utterances["train"])
        self.geometry = TYPICAL_ADULT
        if len(training_moments) == 1 and is_measured_mm:
            self.geometry = Geometry.from_speaker_statistics(*training_moments.popitem()[1])

    @rank_zero_only
    def _log_warnings(self) -> None:
        names_by_event = defaultdict(list)
        for name, events in self.masked.items():
            for event in events:
                names_by_event[event].append(name)
        by_frequency = sorted(names_by_event.items(), key=lambda item: -len(item[1]))
        masked = [f"Masked in {format_truncated_list(names, 1)}: {event}" for event, names in by_frequency]
        for lines in (masked, [f"Skipped {name}: {reason}" for name, reason in self.excluded.items()]):
            for line in lines[:MAX_WARNING_LINES]:
                logger.warning(line)
            if omitted := lines[MAX_WARNING_LINES:]:
                logger.warning("... and %d more; a run's data.json lists them all.", len(omitted))

    def _get_examples(self, split: str, stage: str) -> Sequence[ExampleSource]:
        self.setup(stage)
        return self.examples[split]

    def _build_loader(
        self, batches: Dataset[Batch], sampler: EpochSampler | None = None
    ) -> DataLoader[Batch]:
        return SigtermSafeLoader(
            batches,
            batch_size=None,
            sampler=sampler,
            num_workers=self.workers,
            collate_fn=None if self.model else convert_to_waveforms,  # type: ignore[arg-type]
            worker_init_fn=ignore_external_sigterm,
        )

    def train_dataloader(self) -> DataLoader[Batch]:
        examples, size = self._get_examples("train", "fit"), self.batch_size
        batches: BucketedBatches | RandomCropBatches = BucketedBatches(examples, size, self.silence)
        if self.crop_frames and not self._is_autoregressive:
            non_speech = None
            if self.non_speech_clips and self.features:
                acoustics = read_acoustics(self.acoustics) if self.acoustics else None
                non_speech = extract_non_speech(self.features, self.non_speech_clips, acoustics)
            crop_settings = size, self.crop_frames, self.silence, self.augment
            batches = RandomCropBatches(examples, *crop_settings, (), non_speech, self.speaker_balance)
        rank, process_count = self._process_group
        sampler = EpochSampler(batches, process_count, rank, isinstance(batches, BucketedBatches), self.seed)
        sampler.set_epoch(self.trainer.current_epoch if self.trainer else 0)  # before the workers start
        return self._build_loader(batches, sampler)

    def val_dataloader(self) -> DataLoader[Batch]:
        examples = self._get_examples("val", "validate")
        return self._build_loader(BucketedBatches(examples, EVALUATION_BATCH_SIZE, self.silence))

    def test_dataloader(self) -> DataLoader[Batch]:
        examples = self._get_examples("test", "test")
        return self._build_loader(BucketedBatches(examples, EVALUATION_BATCH_SIZE, self.silence))

    def predict_dataloader(self) -> DataLoader[Utterance]:
        self.setup("predict")
        return DataLoader(self.utterances["test"], collate_fn=UtteranceBatch)  # type: ignore[arg-type]
