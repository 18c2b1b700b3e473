"""Caching of a frozen encoder's outputs, so that fitting and scoring encode each recording once."""

import hashlib

from torch import Tensor, nn

from artzoo.models import Model
from artzoo.networks.encoder_head import EncoderHead
from artzoo.networks.encoders import FrozenEncoder
from artzoo.training.finetuning.head import copy_model


class CachedEncoder(FrozenEncoder):
    """Stores the outputs of `encoder` by waveform, as float16 on the CPU."""

    def __init__(self, encoder: FrozenEncoder) -> None:
        super().__init__()
        self.encoder, self.layers, self.width = encoder, encoder.layers, encoder.width
        self._outputs: dict[bytes, Tensor] = {}

    def forward(self, waveform: Tensor) -> Tensor:
        key = hashlib.sha256(waveform.cpu().numpy().tobytes()).digest()
        if key not in self._outputs:
            self._outputs[key] = self.encoder(waveform).half().cpu()
        return self._outputs[key].to(waveform)


def add_encoder_caches(model: Model) -> Model:
    """Return a copy of `model` with cached encoders, which its own copies share; or `model` if it has none."""
    if not isinstance(network := model.network, EncoderHead):
        return model
    model = copy_model(model)
    model.network.encoders = nn.ModuleList(map(CachedEncoder, network.encoders))  # type: ignore[arg-type]
    return model


def remove_encoder_caches(model: Model) -> None:
    if isinstance(network := model.network, EncoderHead):
        network.encoders = nn.ModuleList(cached.encoder for cached in network.encoders)  # type: ignore[misc]
