"""Validation that trajectories are measured EMA in the standard frame, before training or scoring."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from artzoo.core.errors import InputError
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.corpora.preprocessing import sensor_layout
from artzoo.corpora.preprocessing.sensor_layout import Diagnosis, compute_shape_distance, to_complex
from artzoo.corpora.utterance import Recording, Utterance
from artzoo.metrics.scores import compute_nanmean
from artzoo.trajectory.sidecar import get_sidecar_path

# RMS, in SDs. The four speakers averaged into TYPICAL_ADULT are each at least 0.9 from it.
TYPICAL_ADULT_TOLERANCE = 0.35
MEASUREMENT_HINT = "Use the articulograph's trajectory, in mm."
TRUST_HINT = "If the trajectories are measured and correct, pass --anatomy trust."
STANDARDISED = Diagnosis("every channel has zero mean, like a model prediction in z units", MEASUREMENT_HINT)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChannelStatistics:
    """The mean and SD of each channel of one utterance, each shaped (12,)."""

    utterance: Utterance
    means: np.ndarray
    sds: np.ndarray

    @property
    def source(self) -> str:
        return str(self.utterance.files[0]) if self.utterance.files else self.utterance.name


def compute_channel_statistics(utterance: Utterance, values: np.ndarray) -> ChannelStatistics:
    """Reduce `values`, shaped (frames, 12), to the input of `validate_channel_statistics`. NaN is ignored."""
    means = compute_nanmean(values.astype(np.float64), axis=0)
    return ChannelStatistics(utterance, means, np.sqrt(compute_nanmean((values - means) ** 2, axis=0)))


def _compute_rms(values: np.ndarray) -> float:
    return float(np.sqrt(compute_nanmean(values**2)))


def is_typical_adult(means: np.ndarray) -> bool:
    """Whether the (12,) channel `means`, in mm, match `TYPICAL_ADULT`, as a denormalised prediction's do."""
    offsets = (means - TYPICAL_ADULT.mean) / TYPICAL_ADULT.sd
    return int(np.isfinite(offsets).sum()) >= 10 and _compute_rms(offsets) < TYPICAL_ADULT_TOLERANCE


def _diagnose_utterance(statistics: ChannelStatistics) -> Diagnosis | None:
    if statistics.utterance.trusted:
        return None
    means, sds = statistics.means, statistics.sds
    is_zero_mean = not (np.abs(means) >= 3).any() and _compute_rms(means) < 3 * _compute_rms(sds)
    return STANDARDISED if is_zero_mean else sensor_layout.diagnose_layout(means, sds)


def _reject_predictions(speaker: str, statistics: Sequence[ChannelStatistics]) -> None:
    for item in statistics:
        if model := item.utterance.labelled_by:
            raise InputError(
                f"{item.source}: this is a prediction of the model {model}, not a measurement, according to "
                f"{get_sidecar_path(item.source).name}. {MEASUREMENT_HINT} If a measured trajectory has "
                "replaced the prediction, delete that sidecar."
            )
    means = compute_nanmean(np.array([item.means for item in statistics]), axis=0)
    if not all(item.utterance.trusted for item in statistics) and is_typical_adult(means):
        raise InputError(
            f"Speaker {speaker}: the mean positions match artzoo's typical adult, so each trajectory is a "
            f"prediction, not a measurement. {MEASUREMENT_HINT} {TRUST_HINT}"
        )


def _is_confirmed(statistics: ChannelStatistics, diagnosis: Diagnosis, expected: np.ndarray) -> bool:
    """Whether the correction approaches the speaker's `expected` positions; if not, a sensor may be loose."""
    if diagnosis.corrected_positions is None:
        return diagnosis.is_explained
    distance = compute_shape_distance(to_complex(statistics.means), expected)
    return compute_shape_distance(diagnosis.corrected_positions, expected) < 0.7 * distance


def _validate_speaker(speaker: str, statistics: Sequence[ChannelStatistics]) -> None:
    _reject_predictions(speaker, statistics)
    results = [(item, _diagnose_utterance(item)) for item in statistics if np.isfinite(item.means).any()]
    if not results:
        raise InputError(
            f"Speaker {speaker}: every sensor is missing or flat, as in {statistics[0].source}. Check "
            "`sensors`, and that the values were saved with decimals."
        )
    valid_means = [item.means for item, diagnosis in results if not diagnosis]
    failures = [(item, diagnosis) for item, diagnosis in results if diagnosis]
    if failures and len(valid_means) > len(failures):
        expected = to_complex(compute_nanmean(np.array(valid_means), axis=0))
        confirmed = [failure for failure in failures if _is_confirmed(*failure, expected)]
        if not confirmed:
            message = "Speaker %s: a sensor may be loose in %d of %d files, such as %s."
            logger.warning(message, speaker, len(failures), len(results), failures[0][0].source)
        failures = confirmed
    if not failures:
        return
    primary = Counter(diagnosis for _, diagnosis in failures).most_common(1)[0][0]
    files = [item.source for item, diagnosis in failures if diagnosis == primary]
    remedy = f"{primary.remedy} {TRUST_HINT}"
    if not valid_means:
        raise InputError(f"Speaker {speaker}, as in {files[0]}: {primary.description}. {remedy}")
    raise InputError(
        f"Speaker {speaker}, in {len(files)} of {len(results)} files ({', '.join(files[:5])}): "
        f"{primary.description}. Correct or remove those files, or convert them in a separate directory. {remedy}"
    )


def validate_channel_statistics(statistics: Iterable[ChannelStatistics]) -> None:
    """Raise InputError for the first speaker whose trajectories are not measured EMA in the standard frame."""
    by_speaker = defaultdict(list)
    for item in statistics:
        by_speaker[item.utterance.speaker].append(item)
    for speaker, speaker_statistics in by_speaker.items():
        _validate_speaker(speaker, speaker_statistics)


def validate_recordings(pairs: Iterable[tuple[Utterance, Recording]]) -> None:
    """Apply `validate_channel_statistics` to recordings. None is retained, so `pairs` may be a generator."""
    validate_channel_statistics(
        compute_channel_statistics(item, recording.track) for item, recording in pairs
    )
