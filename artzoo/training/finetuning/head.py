"""Closed-form refit of a model's last layer, by ridge regression that shrinks toward the existing layer."""

import copy
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from einops import rearrange
from torch import nn
from tqdm import tqdm

from artzoo.core.constants import CHANNELS, FRAME_RATE, SAMPLE_RATE
from artzoo.core.errors import InputError
from artzoo.core.geometry import TYPICAL_ADULT, Geometry
from artzoo.core.ridge import RidgeAccumulator, compute_cross_validation_errors
from artzoo.corpora import Utterance
from artzoo.corpora.loading import LoadedUtterance, load_utterances
from artzoo.corpora.splits import get_sentence_id
from artzoo.metrics.scores import compute_nanmean
from artzoo.models import Model
from artzoo.models.streaming import StreamingModel
from artzoo.networks.adapter import Adapter
from artzoo.networks.base import Network
from artzoo.networks.encoder_head import MAX_LAG_FRAMES, EncoderHead
from artzoo.synchronisation import synchronise_utterances
from artzoo.training.finetuning.samples import (
    CENTRING_FRACTION,
    compute_geometry,
    compute_target,
    load_usable_utterances,
    record_training_data,
)

FRAME_STRIDE = 4  # frames per regression row; the features are smooth, so more rows add no information
MARGIN_FRAMES = 12  # context on each side of the speech
BLOCK_ROWS = 60 * FRAME_RATE // FRAME_STRIDE  # rows accumulated at once; the first block selects the penalty
PENALTIES = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 25.0, 100.0)
PREWHITENING_COEFFICIENT = 0.6  # AR(1) filter that makes the residuals of adjacent rows nearly independent
# Prior SDs of each entry of the 12 x 12 output remap and of the bias, relative to 1 for all features together.
REMAP_PRIOR_SD, BIAS_PRIOR_SD = 0.3, 30.0
ADAPTER_PRIOR_SD = 4.0  # of an adapter's output, relative to one of the encoder's hidden states


def copy_model(model: Model) -> Model:
    """Deep-copy `model`, sharing frozen encoders. `to` makes LSTM weights contiguous, as cuDNN requires."""
    encoders = model.network.encoders if isinstance(model.network, EncoderHead) else ()
    return copy.deepcopy(model, {id(encoder): encoder for encoder in encoders}).to(model.device)


def get_adapter(network: Network) -> Adapter | None:
    return network.adapter if isinstance(network, EncoderHead) else None


def _get_frame_indices(item: LoadedUtterance) -> np.ndarray:
    stop = min(item.span.stop + MARGIN_FRAMES, len(item.recording.track))
    return np.arange(max(item.span.start - MARGIN_FRAMES, 0), stop, FRAME_STRIDE)


class FeatureExtractor:
    """Computes the input of a model's head. Later processing is linear, so it commutes with the head."""

    def __init__(self, model: Model) -> None:
        if model.is_autoregressive:
            raise InputError(f"method='head' does not apply to {model.name}, which is autoregressive.")
        if not hasattr(model.network, "head"):
            raise InputError(f"method='head' requires the network of {model.name} to have a `head` layer.")
        self._headless = copy_model(model).eval()
        self._headless.network.head = nn.Identity()  # type: ignore[assignment]

    def __call__(self, item: LoadedUtterance) -> np.ndarray:
        model, recording = self._headless, item.recording
        # `stream` and `predict` support only 12 output channels; these calls compute the same values.
        if isinstance(model, StreamingModel):
            with torch.inference_mode():
                values = model(torch.tensor(recording.audio, device=model.device)[None])[0].cpu().numpy()
        else:
            blocks = model.iter_value_blocks(recording.audio, SAMPLE_RATE, None, recording.phones)
            values = np.concatenate(list(blocks))
        return values[_get_frame_indices(item)].astype(np.float16)


@dataclass(frozen=True)
class RegressionSample:
    item: LoadedUtterance
    features: np.ndarray  # (rows, head input size)
    geometry: Geometry  # standardises the target

    def compute_lagged_target(self, lag: int) -> np.ndarray:
        target = compute_target(self.item, self.geometry)
        padded = np.pad(target, ((abs(lag),) * 2, (0, 0)), constant_values=np.nan)
        return padded[_get_frame_indices(self.item) + abs(lag) + lag]


def _iter_blocks(samples: Iterable[RegressionSample]) -> Iterator[list[RegressionSample]]:
    block: list[RegressionSample] = []
    for sample in samples:
        block.append(sample)
        if sum(len(member.features) for member in block) >= BLOCK_ROWS:
            yield block
            block = []
    if block:
        yield block


def _prewhiten_rows(sequences: Iterable[np.ndarray]) -> np.ndarray:
    """Decorrelate the errors within each sequence: those of adjacent rows, and an offset from sensor drift."""
    filtered = (rows[1:] - PREWHITENING_COEFFICIENT * rows[:-1] for rows in sequences)
    return np.concatenate([rows - CENTRING_FRACTION * compute_nanmean(rows, axis=0) for rows in filtered])


class _DesignMatrix:
    """Regression inputs: the initial head's 12 outputs, the standardised features and a constant."""

    def __init__(self, network: Network, block: Sequence[RegressionSample]) -> None:
        features = np.concatenate([sample.features for sample in block]).astype(np.float32)
        head, adapter = network.head, get_adapter(network)
        self.weight, self.bias = (tensor.detach().cpu().numpy() for tensor in (head.weight, head.bias))
        self.mean, sd = features.mean(axis=0), features.std(axis=0)
        prior_sd = np.ones_like(sd)
        if adapter:
            prior_sd[adapter.projection.in_features :] = ADAPTER_PRIOR_SD
        self.scale = prior_sd / np.linalg.norm(prior_sd) / sd.clip(0.1 * np.median(sd) + 1e-4)
        self.column_count = len(CHANNELS) + len(sd) + 1

    def build_rows(self, block: Sequence[RegressionSample]) -> tuple[np.ndarray, np.ndarray]:
        """Return the prewhitened inputs and the initial head's prewhitened outputs."""
        rows = _prewhiten_rows(
            np.hstack(
                [REMAP_PRIOR_SD * x @ self.weight.T, x * self.scale, np.full((len(x), 1), BIAS_PRIOR_SD)]
            )
            for x in (sample.features - self.mean for sample in block)
        )
        return rows, rows[:, : len(CHANNELS)] / REMAP_PRIOR_SD

    def build_state_dict(
        self, solution: np.ndarray, gain: float, measured: np.ndarray
    ) -> dict[str, torch.Tensor]:
        """Convert the solution to a layer on raw features. Unmeasured channels keep their initial weights."""
        remap, direct, constant = np.split(solution.T, [len(CHANNELS), -1], axis=1)
        weight = (gain * np.eye(len(CHANNELS)) + REMAP_PRIOR_SD * remap) @ self.weight + direct * self.scale
        bias = BIAS_PRIOR_SD * constant[:, 0] - weight @ self.mean
        return {
            "weight": torch.from_numpy(np.where(measured[:, None], weight, self.weight)),
            "bias": torch.from_numpy(np.where(measured, bias, self.bias)),
        }


def _build_targets(block: Sequence[RegressionSample], lag: int) -> np.ndarray:
    return _prewhiten_rows(sample.compute_lagged_target(lag) for sample in block)


def _select_hyperparameters(
    design: _DesignMatrix, block: Sequence[RegressionSample], lags: Sequence[int]
) -> tuple[float, float, int]:
    """Return the initial head's gain, and the penalty and lag of least leave-one-sentence-out error."""
    x, baseline = (rows[:BLOCK_ROWS] for rows in design.build_rows(block))
    targets = [_build_targets(block, lag)[:BLOCK_ROWS] for lag in lags]
    gains = [float(np.nansum(baseline * y) / ((baseline**2)[np.isfinite(y)].sum() + 1e-9)) for y in targets]
    sentences = [get_sentence_id(sample.item.utterance) for sample in block]
    groups = np.repeat(sentences, [len(sample.features) - 1 for sample in block])[:BLOCK_ROWS]
    if len(set(groups)) == 1:
        groups = np.arange(len(x)) * 4 // len(x)
    residuals = np.hstack([y - gain * baseline for y, gain in zip(targets, gains, strict=True)])
    errors = compute_cross_validation_errors(x, residuals, groups, PENALTIES)
    errors = rearrange(errors, "penalty row (lag channel) -> penalty lag (row channel)", lag=len(lags))
    penalty_index, lag_index = divmod(int(compute_nanmean(errors**2, axis=2).argmin()), len(lags))
    return gains[lag_index], PENALTIES[penalty_index], lags[lag_index]


def refit_head(model: Model, samples: Iterable[RegressionSample]) -> Model:
    """Return a copy of `model` with a new head (and lag, for an `EncoderHead`). Holds one block at a time."""
    model, blocks = copy_model(model).eval(), _iter_blocks(samples)
    network, first_block = model.network, next(blocks)
    lags = [0]
    if isinstance(network, EncoderHead):
        lags = [lag - network.lag for lag in range(-MAX_LAG_FRAMES, MAX_LAG_FRAMES + 1)]
    design = _DesignMatrix(network, first_block)
    gain, penalty, lag = _select_hyperparameters(design, first_block, lags)
    ridge = RidgeAccumulator(design.column_count, len(CHANNELS))
    for block in chain([first_block], blocks):
        x, baseline = design.build_rows(block)
        ridge.add_batch(x, _build_targets(block, lag) - gain * baseline)
    network.head.load_state_dict(design.build_state_dict(ridge.solve_weights(penalty), gain, ridge.measured))
    if isinstance(network, EncoderHead):
        network.lag += lag
        settings = model.architecture.network | {"lag": network.lag}
        model.architecture = replace(model.architecture, network=settings)
    return model


def fit_head(model: Model, utterances: Iterable[Utterance]) -> Model:
    """Fit the last layer to measured EMA, loading one minute of features at a time.

    Args:
        model: Initial model. It is not modified.
        utterances: Of any duration and number of speakers. Targets are standardised per speaker.

    Returns:
        A copy of `model`, with the speaker's geometry if there is one speaker, else the typical adult's.
    """
    utterances, extract_features = synchronise_utterances(utterances)[0], FeatureExtractor(model)
    random.Random(0).shuffle(utterances)  # makes the first block a random sample
    trajectories = defaultdict(list)
    for item in load_utterances(utterances):
        trajectories[item.utterance.speaker].append(item.speech_values)
    geometries = {speaker: compute_geometry(values) for speaker, values in trajectories.items()}
    progress = tqdm(utterances, "Fitting the head", disable=None, leave=False)
    samples = (
        RegressionSample(item, extract_features(item), geometries[item.utterance.speaker])
        for item in load_usable_utterances(model, progress, validate=False)
    )
    fitted = refit_head(model, samples)
    geometry = next(iter(geometries.values())) if len(geometries) == 1 else TYPICAL_ADULT
    measured = {channel for speaker in geometries.values() for channel in speaker.adapted}
    record_training_data(fitted, geometry, utterances, measured)
    return fitted
