"""Scores pooled over folds and speakers, and hypothesis tests on them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from artzoo.core.constants import CHANNELS
from artzoo.metrics import ScoreTable, flatten_intervals
from artzoo.metrics.scores import compute_nanmean
from artzoo.metrics.statistics import (
    PairedDifference,
    adjust_holm,
    compute_paired_difference,
    estimate_seed_noise,
    get_effect_sign,
)
from artzoo.studies.dataset import UtteranceKey
from artzoo.studies.grid import Condition, Run
from artzoo.studies.scores import METRICS, RunResult

COMPLETION_TOLERANCE = 0.05  # fraction of a run's planned steps
VERDICTS = {  # by Hypothesis.expected, then by the sign of a significant difference
    "higher": {-1: "did not hold", 1: "held"},
    "equal": {-1: "did not hold", 1: "did not hold"},
    "untested": {-1: "lower", 1: "higher"},
}


@dataclass(frozen=True)
class Hypothesis:
    """Mean CC of the `first` conditions minus that of the `second`, on the utterances common to all."""

    description: str
    first: Sequence[Condition]
    second: Sequence[Condition]
    published_difference: float | None = None
    expected: Literal["higher", "equal", "untested"] = "higher"  # the paper's result
    speaker: str | None = None
    channel: str | None = None


@dataclass(frozen=True)
class HypothesisResult:
    hypothesis: Hypothesis
    difference: PairedDifference
    adjusted_p: float
    verdict: str
    within_seed_noise: bool  # significant, except for the seed noise threshold
    uneven: bool  # the deadline truncated one side's runs more than the other's


class Results:
    """The scores of each condition whose runs have all finished."""

    def __init__(
        self,
        runs: Sequence[Run],
        finished: Mapping[Run, RunResult],
        sentence_ids: Mapping[UtteranceKey, str],
        base_steps: int | None = None,
    ) -> None:
        self.sentence_ids = sentence_ids
        self.completion = {
            run: run.compute_completion(finished[run].step_count, base_steps) for run in finished
        }
        self.runs: dict[Condition, list[Run]] = {}
        for run in runs:
            for condition in run.conditions:
                self.runs.setdefault(condition, []).append(run)
        self.scores: dict[Condition, dict[UtteranceKey, dict[str, Any]]] = {}
        for condition, condition_runs in self.runs.items():
            for run in condition_runs if all(run in finished for run in condition_runs) else ():
                table = finished[run].tables[run.conditions.index(condition)]
                for index, key in enumerate(finished[run].keys):
                    row = {metric: table[metric][index] for metric in METRICS} | {"fold": run.fold}
                    self.scores.setdefault(condition, {})[key] = row
        self.conditions = [condition for condition in self.scores if not condition.seed]
        self.replicate = next((c for c in self.scores if c.seed and replace(c, seed=0) in self.scores), None)
        self.seed_noise = self._estimate_seed_noise(self.replicate) if self.replicate else None

    def select_conditions(self, **fields: Any) -> list[Condition]:
        return [condition for condition in self.conditions if replace(condition, **fields) == condition]

    def list_speakers(self, condition: Condition) -> list[str]:
        return sorted({speaker for speaker, _ in self.scores[condition]})

    def _list_keys(self, conditions: Iterable[Condition], speaker: str | None) -> list[UtteranceKey]:
        """Return the utterances scored under all `conditions`."""
        common = set.intersection(*(set(self.scores.get(condition, ())) for condition in conditions))
        return sorted(key for key in common if speaker in (None, key[0]))

    def get_scores(self, condition: Condition, speaker: str | None = None) -> ScoreTable:
        return ScoreTable.from_rows(
            self.scores[condition][key] for key in self._list_keys([condition], speaker)
        )

    def get_summary(self, condition: Condition, speaker: str | None = None) -> dict[str, Any]:
        """Return the score columns of results.csv."""
        table = self.get_scores(condition, speaker)
        sentence_ids = [self.sentence_ids[key] for key in self._list_keys([condition], speaker)]
        return flatten_intervals(table.summarise_scores(sentence_ids), ("cc", "rmse")) | {
            "length_ratio": table.compute_mean("length_ratio"),
            "utterances": len(table),
            "sentences": len(set(sentence_ids)),
            **{f"cc_{name}": summary["cc"] for name, summary in table.summarise_channels(CHANNELS).items()},
        }

    def _average_cc(self, conditions: Sequence[Condition], keys: Sequence[UtteranceKey]) -> np.ndarray:
        return np.mean(
            [[self.scores[condition][key]["cc"] for key in keys] for condition in conditions], axis=0
        )

    def _estimate_seed_noise(self, replicate: Condition) -> float:
        original = replace(replicate, seed=0)
        keys = self._list_keys([replicate, original], None)
        differences = self._average_cc([replicate], keys) - self._average_cc([original], keys)
        folds = np.array([self.scores[replicate][key]["fold"] for key in keys])
        return estimate_seed_noise(
            [float(compute_nanmean(differences[folds == f])) for f in np.unique(folds)]
        )

    def _get_runs(self, conditions: Sequence[Condition], speaker: str | None) -> set[Run]:
        return {
            run for c in conditions for run in self.runs[c] if not speaker or run.speaker in (None, speaker)
        }

    def test_hypotheses(self, hypotheses: Iterable[Hypothesis]) -> list[HypothesisResult]:
        """Test the hypotheses whose conditions have scores, with Holm's correction across them."""
        tested, results = [], []
        for hypothesis in hypotheses:
            if keys := self._list_keys([*hypothesis.first, *hypothesis.second], hypothesis.speaker):
                differences = self._average_cc(hypothesis.first, keys) - self._average_cc(
                    hypothesis.second, keys
                )
                if hypothesis.channel:
                    differences = differences[:, [CHANNELS.index(hypothesis.channel)]]
                if np.isnan(differences).all():
                    continue
                sentence_ids = [self.sentence_ids[key] for key in keys]
                tested.append((hypothesis, compute_paired_difference(differences, sentence_ids)))
        for (hypothesis, difference), p in zip(tested, adjust_holm([d.p for _, d in tested]), strict=True):
            first, second = (
                self._get_runs(c, hypothesis.speaker) for c in (hypothesis.first, hypothesis.second)
            )
            sign = get_effect_sign(difference, p, 0 if first == second else self.seed_noise or 0)
            verdict = VERDICTS[hypothesis.expected].get(sign, "no finding")
            within_seed_noise = sign != get_effect_sign(difference, p, 0)
            completion = [np.mean([self.completion[run] for run in runs]) for runs in (first, second)]
            uneven = bool(np.ptp(completion) > COMPLETION_TOLERANCE)
            results.append(HypothesisResult(hypothesis, difference, p, verdict, within_seed_noise, uneven))
        return results
