"""PHN: Tacotron 2 on untimed phones."""

from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from artzoo.models import Architecture
from artzoo.models.autoregressive import AutoregressiveModel
from artzoo.training.batches import Batch
from artzoo.training.module import ArticulatoryModule

MAX_CPU_PARAMETERS = 10_000_000


def is_faster_on_cpu(network: nn.Module) -> bool:
    """Generation synchronises with a GPU at every step, which takes longer than a narrow network's step."""
    return sum(parameter.numel() for parameter in network.parameters()) <= MAX_CPU_PARAMETERS


def extract_phone_sequences(batch: Batch) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each utterance's phone IDs, with one silence at each end, and each frame's index into them."""
    assert batch.phones is not None and batch.onsets is not None
    # On a GPU, masking each row would synchronise with the host.
    for ids, onsets, length in zip(
        batch.phones.cpu(), batch.onsets.cpu(), batch.lengths.tolist(), strict=True
    ):
        ids = torch.nn.functional.pad(ids[:length], (1, 1))
        is_onset = ids != ids.roll(1)
        is_onset[0] = True
        is_onset[1:-1] |= onsets[:length] & (ids[1:-1] != 0)
        yield ids[is_onset], is_onset.cumsum(0)[1:-1] - 1


class PHN(ArticulatoryModule):
    published = Architecture({"kind": "tacotron"}, phones="untimed")
    model: AutoregressiveModel

    def compute_loss(self, batch: Batch) -> Tensor:
        sequences, alignments = zip(*extract_phone_sequences(batch), strict=True)
        counts = batch.lengths.new_tensor([len(sequence) for sequence in sequences])
        ids, alignment = (pad_sequence(list(rows), True).to(self.device) for rows in (sequences, alignments))
        network, target = self.model.network, batch.target
        decoded = network.teacher_force(ids, counts, target, batch.lengths, alignment)
        return network.compute_loss(decoded, target, target.isfinite(), counts, batch.lengths, alignment)

    def predict_values(self, batch: Batch) -> Iterator[np.ndarray]:
        """Decode autoregressively. The output has its own length, so scoring warps it to the target."""
        network = self.model.network
        if self.device.type != "cpu" and is_faster_on_cpu(network):
            network = deepcopy(network).cpu()
        for ids, _ in extract_phone_sequences(batch):
            yield network.generate(ids).values.float().cpu().numpy()
