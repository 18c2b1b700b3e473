"""Training on PyTorch Lightning. Inference never imports this package."""

from artzoo.training.architectures import MFCC, MFCCTPHN, SICAAI, SMAAI, TAAI, TPHN, ULAAI, LiveAAI
from artzoo.training.batches import pad_items
from artzoo.training.datamodule import ArticulatoryData
from artzoo.training.module import ArticulatoryModule
from artzoo.training.phn import PHN

__all__ = [
    "MFCC",
    "MFCCTPHN",
    "PHN",
    "SICAAI",
    "SMAAI",
    "TAAI",
    "TPHN",
    "ULAAI",
    "ArticulatoryData",
    "ArticulatoryModule",
    "LiveAAI",
    "pad_items",
]
