"""Console output of training, and filters for Lightning's."""

import logging
import signal
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.utilities.exceptions import SIGTERMException
from tabulate import tabulate

from artzoo.core.errors import InputError

PSEUDO_LABEL_NOTICE = "Targets are model-labelled or synthetic: these scores measure imitation, not accuracy."
IGNORED_WARNINGS = (
    ".*LeafSpec",  # this and the next: deprecated calls inside Lightning
    "(?s).*(JsonargparseDeprecationWarning|deprecated in v4)",
    ".*ReduceLROnPlateau conditioned on metric",  # epochs without validation have no val/loss
    ".*You're using the WeightAveraging callback, but loading",
    ".*configure_optimizers` will be overridden",  # the purpose of --optimizer
    ".*predict returned None",  # a skipped utterance, which is logged
)


@contextmanager
def suppress_lightning_logs() -> Iterator[None]:
    """Hide Lightning's INFO messages and advisory warnings. Its other warnings are still shown."""
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore", PossibleUserWarning)
        for pattern in IGNORED_WARNINGS:
            warnings.filterwarnings("ignore", pattern)
        for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.WARNING)
        yield


@contextmanager
def translate_lightning_errors() -> Iterator[None]:
    """Raise InputError for a misconfiguration. On SIGTERM outside a fit, exit with status 143, not 0."""
    try:
        yield
    except MisconfigurationException as error:
        raise InputError(str(error)) from error
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None


def get_validation_scores(trainer: Trainer) -> dict[str, float]:
    return {key: float(value) for key, value in trainer.callback_metrics.items() if key.startswith("val/")}


class LogValidation(Callback):
    """Prints one line per validation when there is no progress bar."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._losses: list[Any] = []

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        self._losses.append(outputs["loss"])

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        losses, self._losses = self._losses, []
        if trainer.sanity_checking:
            return
        scores = {"train/loss": sum(losses) / len(losses)} if losses else {}
        scores |= get_validation_scores(trainer)
        summary = "  ".join(f"{key} {value:.3f}" for key, value in scores.items() if key.count("/") == 1)
        minutes = (time.monotonic() - self._start_time) / 60
        trainer.print(f"step {trainer.global_step}  {minutes:.1f} min  {summary}", flush=True)


def format_score_table(scores: Mapping[str, float], split: str) -> str:
    """Format the overall scores under their logged keys, then CC and RMSE by channel and by speaker."""
    blocks = ["\n".join(f"{key}  {value:.4f}" for key, value in scores.items() if key.count("/") == 1)]
    for group in ("channel", "speaker"):
        prefix = f"{split}/cc/{group}/"
        names = [key.removeprefix(prefix) for key in scores if key.startswith(prefix)]
        rows = [(name, scores[prefix + name], scores[f"{split}/rmse/{group}/{name}"]) for name in names]
        blocks.append(tabulate(rows, (group, "CC", "RMSE (SD)"), "plain", ".3f", disable_numparse=[0]))
    return "\n\n".join(blocks)
