"""Experimental conditions, their expansion into training runs, and sharding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from artzoo.core.constants import FRAME_RATE

SUBJECT_DEPENDENT, GENERIC, FINE_TUNED, ZERO_SHOT = "subject-dependent", "generic", "fine-tuned", "zero-shot"
LEAVE_ONE_OUT = "leave-one-speaker-out"
NO_MEMORY = "no-memory"  # a variant of SM-AAI with the same parameter count
# Sources of look-ahead in the authors' streaming code.
SMOOTHING, NORMALISATION, CONVOLUTIONS, ALL = "smoothing", "normalisation", "convolutions", "all"
FINE_TUNING_STEP_FRACTION = 1 / 3  # applies to runs that have a parent


@dataclass(frozen=True)
class Scale:
    """The size of a study. A `width` or `steps` of None uses the recipe's value."""

    width: int | None
    steps: int | None
    folds: int
    chunks_ms: tuple[int, ...]


@dataclass(frozen=True)
class Condition:
    """An experimental condition: one row of results.csv."""

    model: str
    regime: str
    mask: str | None = None
    chunk_ms: int | None = None
    look_ahead: str | None = None
    seed: int = 0
    variant: str | None = None

    @property
    def chunk_frames(self) -> int | None:
        return self.chunk_ms and self.chunk_ms * FRAME_RATE // 1000

    @property
    def name_parts(self) -> list[str]:
        chunk, seed = self.chunk_ms and f"{self.chunk_ms}ms", self.seed and f"seed{self.seed}"
        parts = self.model, self.variant, self.regime, self.mask, chunk, self.look_ahead, seed
        return [part for part in parts if part]


ConditionGroup = tuple[Condition, ...]  # share weights: trained under the first, scored under each


@dataclass(frozen=True)
class Run:
    """One set of weights: a condition group on one fold."""

    conditions: ConditionGroup
    fold: int
    speaker: str | None = None  # the test speaker; None pools all speakers
    parent: "Run | None" = field(default=None, compare=False)  # supplies the initial weights

    @property
    def condition(self) -> Condition:
        return self.conditions[0]

    @property
    def name(self) -> str:
        parts = [*self.condition.name_parts, self.speaker, f"fold{self.fold + 1}"]
        return "_".join(quote(part, safe="") for part in parts if part)

    @property
    def requires_training(self) -> bool:
        return self.condition.regime != ZERO_SHOT

    def count_steps(self, base_steps: int) -> int:
        fraction = FINE_TUNING_STEP_FRACTION if self.parent else 1
        return max(round(base_steps * fraction), 1) if self.requires_training else 0

    def compute_completion(self, step_count: int, base_steps: int | None) -> float:
        """Return `step_count` as a fraction of the planned steps."""
        return step_count / self.count_steps(base_steps) if base_steps and self.requires_training else 1.0


def expand_runs(groups: Sequence[ConditionGroup], speakers: Sequence[str], fold_count: int) -> list[Run]:
    """Return a run per group, fold and, in per-speaker regimes, speaker. Parents precede their children.

    The first group is replicated with a second seed, to estimate the seed noise.
    """
    runs = []
    for fold in range(fold_count):
        generic_runs = {group[0]: Run(group, fold) for group in groups if group[0].regime == GENERIC}
        for group in [*groups, (replace(groups[0][0], seed=1),)]:
            regime = group[0].regime
            parent = generic_runs.get(replace(group[0], regime=GENERIC)) if regime == FINE_TUNED else None
            run_speakers = speakers if regime in (SUBJECT_DEPENDENT, FINE_TUNED, LEAVE_ONE_OUT) else [None]
            runs += [Run(group, fold, speaker, parent) for speaker in run_speakers]
    return sorted(runs, key=lambda run: (run.fold, run.parent is not None))


def assign_shards(runs: Iterable[Run], shard_count: int) -> list[list[Run]]:
    """Partition `runs` into `shard_count` lists. A fine-tuning run shares its parent's shard."""
    runs_by_root: dict[Run, list[Run]] = {}
    for run in runs:
        runs_by_root.setdefault(run.parent or run, []).append(run)
    shards: list[list[Run]] = [[] for _ in range(shard_count)]
    # The secondary key distributes the runs of expensive models evenly.
    for tree in sorted(runs_by_root.values(), key=lambda tree: (-len(tree), tree[0].condition.model)):
        min(shards, key=len).extend(tree)
    return [sorted(shard, key=lambda run: run.fold) for shard in shards]
