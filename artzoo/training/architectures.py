"""LightningModules with default architectures: the papers' models at their published sizes, and LiveAAI."""

from artzoo.models import Architecture
from artzoo.training.module import ArticulatoryModule

CAUSAL_MFCC = {"kind": "spectrum", "coefficients": 13, "window_ms": 20}
UTTERANCE_MFCC = CAUSAL_MFCC | {"mean": "utterance"}
CHUNKED_TRANSFORMER = {"kind": "transformer", "heads": 1, "mask": "rs-chunk", "chunk": 60}


class TPHN(ArticulatoryModule):
    published = Architecture({"kind": "blstm"}, phones="timed")


class MFCC(ArticulatoryModule):
    published = Architecture({"kind": "blstm"}, UTTERANCE_MFCC)


class MFCCTPHN(ArticulatoryModule):
    published = Architecture({"kind": "blstm"}, UTTERANCE_MFCC, phones="timed")


class TAAI(ArticulatoryModule):
    published = Architecture({"kind": "transformer"}, UTTERANCE_MFCC, window_seconds=8)


class SICAAI(ArticulatoryModule):
    published = Architecture(CHUNKED_TRANSFORMER | {"feed_forward": 384}, CAUSAL_MFCC)


class SMAAI(ArticulatoryModule):
    published = Architecture(CHUNKED_TRANSFORMER | {"memory_layers": 2}, CAUSAL_MFCC)


class ULAAI(ArticulatoryModule):
    published = Architecture({"kind": "lstm"}, CAUSAL_MFCC)


class LiveAAI(ArticulatoryModule):
    published = Architecture(
        {"kind": "lstm", "front": 160, "width": 160, "layers": 2, "delay": 2},
        {"kind": "spectrum", "window_ms": 20, "keep_shape": True},
    )
