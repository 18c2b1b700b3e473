"""Multi-head self-attention for both transformers."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from artzoo.networks.base import ChunkLinear


class Attention(nn.Module):
    """Self-attention. `bias` is an additive score bias, or a boolean mask of the keys to attend to."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = ChunkLinear(width, 3 * heads * head_width)
        self.merge = ChunkLinear(heads * head_width, width)

    def _project_heads(self, x: Tensor) -> tuple[Tensor, ...]:
        return self.project(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()

    def forward(self, x: Tensor, bias: Tensor | None, query_count: int) -> Tensor:
        """Attend from the last `query_count` frames of (batch, frames, width) to all frames."""
        query, key, value = self._project_heads(x)
        attended = scaled_dot_product_attention(query[:, :, -query_count:], key, value, bias)
        return self.merge(attended.transpose(1, 2).flatten(2))

    def compute_weights(self, x: Tensor, bias: Tensor | None, query_count: int) -> Tensor:
        """Return the first sequence's attention weights, (queries, keys), averaged over heads."""
        query, key, _ = self._project_heads(x)
        identity = torch.eye(x.shape[1]).to(key).expand(*key.shape[:2], -1, -1)
        return scaled_dot_product_attention(query[:, :, -query_count:], key, identity, bias)[0].mean(0)
