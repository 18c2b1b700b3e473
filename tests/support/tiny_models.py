"""Small untrained models, for tests of behaviour that does not depend on the weights."""

import torch

from artzoo.models import Architecture, build_model

MFCC = {"kind": "spectrum", "coefficients": 13, "window_ms": 20}
LOG_MEL = {"kind": "spectrum", "keep_shape": True}
PAPER = {"kind": "transformer", "width": 16, "layers": 1, "heads": 1, "head_width": 8, "feed_forward": 16}
COMPACT = {"kind": "compact", "width": 16, "layers": 2, "heads": 2, "feed_forward": 16}
UTTERANCE_MEAN = {"mean": "utterance"}

STREAMING = {
    "paper-sm": Architecture(PAPER | {"mask": "rs-chunk", "chunk": 30, "memory_layers": 2}, MFCC),
    "paper-sic": Architecture(PAPER | {"mask": "causal-window", "chunk": 25}, MFCC),
    "paper-ul": Architecture({"kind": "lstm", "width": 16}, MFCC),
    "compact-sm": Architecture(COMPACT | {"chunk": 20, "memory_layers": 1}, LOG_MEL),
}
WINDOWED = {
    "paper-t": Architecture(PAPER, MFCC | UTTERANCE_MEAN),
    "compact-t": Architecture(COMPACT, LOG_MEL | UTTERANCE_MEAN),
    "paper-mfcc": Architecture({"kind": "blstm", "width": 8}, MFCC | UTTERANCE_MEAN),
    "compact-mfcc": Architecture({"kind": "blstm", "width": 8, "halved": True}, MFCC | UTTERANCE_MEAN),
}


def build_tiny_model(name):
    torch.manual_seed(0)
    return build_model((STREAMING | WINDOWED)[name]).eval()
