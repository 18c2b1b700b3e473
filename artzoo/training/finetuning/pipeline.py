"""The fine-tuning pipeline: split, fit, score, refit to all utterances, save."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError, format_truncated_list
from artzoo.core.filesystem import PathLike, atomic_directory, write_json
from artzoo.core.geometry import Geometry
from artzoo.corpora import Utterance, read_corpus
from artzoo.corpora.loading import LoadedUtterance
from artzoo.corpora.splits import get_sentence_id, split_by_sentence
from artzoo.models import Model
from artzoo.networks.adapter import Adapter
from artzoo.networks.encoder_head import EncoderHead
from artzoo.synchronisation import synchronise_utterances
from artzoo.training.finetuning import samples
from artzoo.training.finetuning.adapter import build_ensemble, fit_adapter
from artzoo.training.finetuning.card import METHODS, render_finetuned_card
from artzoo.training.finetuning.comparison import STAGES, Comparison
from artzoo.training.finetuning.encoder_cache import add_encoder_caches, remove_encoder_caches
from artzoo.training.finetuning.head import FeatureExtractor, RegressionSample, get_adapter, refit_head
from artzoo.training.finetuning.network import Schedule, fit_network
from artzoo.zoo.catalogue import DEFAULT_MODEL
from artzoo.zoo.checkpoint import FIGURE_FILE, SCORES_FILE, check_replaceable, write_checkpoint_files
from artzoo.zoo.loading import load_torch_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HELD_OUT_FRACTION, MAX_HELD_OUT_SECONDS = 0.2, 180
MIN_NETWORK_SECONDS = 3  # with less speech, method="auto" fits only the head
MIN_ADAPTER_SECONDS = 90  # the same threshold for the adapter on a frozen encoder
HELD_OUT_OVERSAMPLING = 2  # in a network's refit, which has already seen the other utterances

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FinetuningResult:
    model: Model = field(repr=False)
    report: dict[str, Any]  # the contents of scores.json; has no speaker or utterance names
    held_out: tuple[str, ...]  # utterance names
    masked: dict[str, list[str]] = field(repr=False)  # utterance names by masking event
    card: str = field(repr=False)
    comparison: Comparison = field(repr=False)

    def plot(self) -> "Figure":
        """Return a figure of the scores by channel and the first held-out utterance."""
        from artzoo.training.finetuning.figures import plot_comparison

        return plot_comparison(self.comparison)

    def save(self, directory: PathLike, overwrite: bool = False) -> None:
        """Write the checkpoint, scores and figure atomically. `overwrite` permits replacing a checkpoint."""
        from artzoo.viz.figures import save_figure

        check_replaceable(directory, overwrite)
        with atomic_directory(directory, overwrite) as temporary:
            write_checkpoint_files(self.model, temporary, self.card)
            write_json(temporary / SCORES_FILE, self.report)
            save_figure(self.plot(), temporary / FIGURE_FILE)
        self.model.directory = Path(directory).resolve()
        self.model.name = self.model.directory.name


class NoGainError(InputError):
    """The fine-tuned model scores worse than the initial model on the held-out sentences. Has `report`."""

    def __init__(self, report: dict[str, Any]) -> None:
        before, after = ("CC {cc:.3f} and RMSE {rmse_mm:.2f} mm".format(**report[stage]) for stage in STAGES)
        super().__init__(
            f"Nothing was saved: fine-tuning made the held-out scores worse, from {before} to {after}. "
            "Check that audio and EMA are synchronised and that no sensor shifted, or record more sentences."
        )
        self.report = report


def _has_closed_form_head(model: Model) -> bool:
    return hasattr(model.network, "head") and not model.is_autoregressive


def choose_method(model: Model, seconds: float) -> str:
    if not _has_closed_form_head(model):
        return "network"
    if isinstance(model.network, EncoderHead):
        return "network" if model.network.adapter and seconds >= MIN_ADAPTER_SECONDS else "head"
    return "head" if seconds < MIN_NETWORK_SECONDS else "network"


def _load_speaker_utterances(
    model: Model, utterances: Iterable[Utterance], pattern: str | None = None
) -> list[LoadedUtterance]:
    """Load and validate the utterances of a single speaker, with `utterance.sentence` set."""
    utterances = [
        replace(utterance, sentence=get_sentence_id(utterance, pattern)) for utterance in utterances
    ]
    if len(speakers := sorted({utterance.speaker for utterance in utterances})) > 1:
        raise InputError(
            f"corpus must have one speaker, got {len(speakers)}: {format_truncated_list(speakers, 10)}. "
            "Select one with --speaker, or pass that speaker's directory."
        )
    return list(samples.load_usable_utterances(model, utterances))


def _split_held_out(items: list[LoadedUtterance], seed: int) -> tuple[list[LoadedUtterance], ...]:
    """Return the training and the held-out utterances, which share no sentence."""
    if len(items) == 1:
        items = list(samples.split_at_pauses(items[0]))
    if len({item.utterance.sentence for item in items}) < 2:
        raise InputError(
            "corpus must have at least two sentences, or one recording with over 8 s of speech. "
            "Utterances with the same text or --sentence-pattern match count as one sentence."
        )
    fraction = min(HELD_OUT_FRACTION, MAX_HELD_OUT_SECONDS / samples.sum_speech_seconds(items))
    *_, test = split_by_sentence([item.utterance for item in items], seed, None, (1 - fraction, 0, fraction))
    sentences = {utterance.sentence for utterance in test}
    held_out = [item for item in items if item.utterance.sentence in sentences]
    return [item for item in items if item.utterance.sentence not in sentences], held_out


class _Fitter:
    """Fits copies of `initial`. Later fits reuse the head features, and the adapter on a frozen encoder."""

    def __init__(self, initial: Model, method: str, seed: int) -> None:
        self.initial, self.method, self.seed = initial, method, seed
        fits_head = method == "head" or _has_closed_form_head(initial)
        self.extract_features = cache(FeatureExtractor(initial)) if fits_head else None
        self.fitted_adapter: tuple[Adapter, nn.Linear] | None = None

    def fit_model(self, items: Sequence[LoadedUtterance]) -> Model:
        model, geometry = self.initial, samples.compute_geometry(item.speech_values for item in items)
        if extract_features := self.extract_features:
            model = refit_head(model, (RegressionSample(x, extract_features(x), geometry) for x in items))
        if self.method == "network" and get_adapter(model.network):
            self.fitted_adapter = self.fitted_adapter or fit_adapter(
                self.initial, model, items, geometry, self.seed
            )
            model = build_ensemble(model, *self.fitted_adapter)
        elif self.method == "network":
            schedule = Schedule.from_duration(model, samples.sum_speech_seconds(items))
            model = fit_network(model, items, geometry, schedule, self.seed)
        return self._set_metadata(model, items, geometry)

    def refit_model(
        self, fitted: Model, training: list[LoadedUtterance], held_out: list[LoadedUtterance]
    ) -> Model:
        """Fit to both splits. A network continues from `fitted`, with `held_out` oversampled."""
        if self.method == "head" or self.fitted_adapter:
            return self.fit_model(training + held_out)
        items = training + held_out * HELD_OUT_OVERSAMPLING
        schedule = Schedule.from_duration(fitted, samples.sum_speech_seconds(training)).shorten_for_refit()
        model = fit_network(fitted, items, fitted.geometry, schedule, self.seed + 1)
        return self._set_metadata(model, held_out, fitted.geometry)

    def _set_metadata(self, model: Model, items: Sequence[LoadedUtterance], geometry: Geometry) -> Model:
        samples.record_training_data(model, geometry, [item.utterance for item in items], geometry.adapted)
        model.name = f"{self.initial.name}, fine-tuned"
        model.directory, model.catalogue_fields = None, {}
        return model


def _improves_on_baseline(model: Model, baseline: Model, items: Sequence[LoadedUtterance]) -> bool:
    """Detect a diverged fit, which scores worse than `baseline` even on its training utterances."""
    try:
        return Comparison.from_models(baseline, model, items).has_improved
    except InputError:  # an autoregressive model that never stops
        return False


def _summarise_split(items: Sequence[LoadedUtterance]) -> dict[str, Any]:
    sentences, seconds = {item.utterance.sentence for item in items}, samples.sum_speech_seconds(items)
    return {"utterances": len(items), "sentences": len(sentences), "seconds": round(seconds, 2)}


def finetune(
    corpus: PathLike | Iterable[Utterance],
    model: Model | PathLike = DEFAULT_MODEL,
    output: PathLike | None = None,
    *,
    sentence_pattern: str | None = None,
    method: str = "auto",
    refit: bool = True,
    overwrite: bool = False,
    seed: int = 0,
) -> FinetuningResult:
    """Fit a copy of `model` to one speaker's measured EMA, and score it on held-out sentences.

    Args:
        corpus: A corpus path, or utterances from `read_corpus`.
        model: The initial model, or a source for `load`.
        output: Checkpoint directory to create, if any.
        sentence_pattern: Regular expression that extracts the sentence ID from a file stem.
        method: "head", "network", or "auto" to select by the model and the duration of speech.
        refit: After scoring, refit to all sentences. The first fit is kept if the second diverges.
        overwrite: Replace an existing checkpoint at `output`.
        seed: Seed of the split and the batches.

    Raises:
        NoGainError: The held-out CC or RMSE is worse than that of `model`.
    """
    if output is not None:
        check_replaceable(output, overwrite)
    if not isinstance(seed, Integral) or not 0 <= (seed := int(seed)) < 2**32:
        raise InputError(f"seed must be an integer from 0 to {2**32 - 1}, got {seed!r}.")
    if method not in ("auto", *METHODS):
        raise InputError(f"method must be 'auto', 'head' or 'network', got {method!r}.")
    initial = model if isinstance(model, Model) else load_torch_model(model)
    if method == "network" and isinstance(initial.network, EncoderHead) and not initial.network.adapter:
        raise InputError(f"method='network' does not apply to {initial.name}, whose encoders are frozen.")
    initial = add_encoder_caches(initial)
    utterances = read_corpus(corpus) if isinstance(corpus, str | os.PathLike) else list(corpus)
    items = _load_speaker_utterances(initial, utterances, sentence_pattern)
    corrected, offsets = synchronise_utterances(item.utterance for item in items)
    items = list(samples.load_usable_utterances(initial, corrected, validate=False))
    training, held_out = _split_held_out(items, seed)
    method = choose_method(initial, samples.sum_speech_seconds(training)) if method == "auto" else method
    fitter = _Fitter(initial, method, seed)
    fitted = fitter.fit_model(training)
    comparison = Comparison.from_models(initial, fitted, held_out)
    if not comparison.channels:
        raise InputError("No sensor is measured in both the training and the held-out sentences.")
    refitted = False
    if refit and comparison.has_improved:
        second_fit = fitter.refit_model(fitted, training, held_out)
        if refitted := method == "head" or _improves_on_baseline(second_fit, initial, held_out):
            fitted = second_fit
        else:
            logger.warning("The refit to all utterances diverged. The first fit is kept.")
    remove_encoder_caches(fitted)
    has_ids = sentence_pattern or all(utterance.sentence or utterance.text for utterance in utterances)
    report = {
        "method": method,
        "seed": seed,
        "offset_ms": next((report["offset_ms"] for report in offsets.values()), items[0].utterance.offset_ms),
        "fitted": _summarise_split(training),
        "held_out": _summarise_split(held_out),
        "sentences_known": len(items) > 1 and bool(has_ids),
        **{stage: comparison.compute_scores(stage) for stage in STAGES},
        "after_dtw": initial.is_autoregressive,
        "start_adapted": bool(initial.geometry.adapted),
        "refitted": refitted,
        "not_adapted": [channel for channel in CHANNELS if channel not in fitted.geometry.adapted],
    }
    if not comparison.has_improved:
        raise NoGainError(report)
    masked = defaultdict(list)
    for item in items:
        for event in item.recording.notes:
            masked[event].append(item.utterance.name)
    names, card = tuple(item.utterance.name for item in held_out), render_finetuned_card(initial, report)
    result = FinetuningResult(fitted, report, names, dict(masked), card, comparison)
    if output is not None:
        result.save(output, overwrite)
    return result
