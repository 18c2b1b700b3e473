"""Fine-tuning a model on one speaker's measured EMA."""

from artzoo.training.finetuning.pipeline import FinetuningResult, NoGainError, finetune

__all__ = ["FinetuningResult", "NoGainError", "finetune"]
