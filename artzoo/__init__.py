"""Predict lip, jaw and tongue trajectories from speech or phonemes."""

from typing import TYPE_CHECKING

import lazy_loader

if TYPE_CHECKING:
    from artzoo.core.errors import InputError
    from artzoo.evaluation import evaluate
    from artzoo.measurement.tokens import measure_tokens
    from artzoo.training.finetuning import finetune
    from artzoo.trajectory import Trajectory
    from artzoo.zoo.catalogue import list_models
    from artzoo.zoo.loading import load

__all__ = ["InputError", "Trajectory", "evaluate", "finetune", "list_models", "load", "measure_tokens"]

# Imported on first access, so that `artzoo --help` does not import torch.
_LAZY_IMPORTS = {
    "core.errors": ["InputError"],
    "evaluation": ["evaluate"],
    "measurement.tokens": ["measure_tokens"],
    "training.finetuning": ["finetune"],
    "trajectory": ["Trajectory"],
    "zoo.catalogue": ["list_models"],
    "zoo.loading": ["load"],
}
__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs=_LAZY_IMPORTS)
