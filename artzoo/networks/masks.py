"""The six attention masks of Udupa, Illa and Ghosh (2022)."""

import torch
from torch import Tensor

MASK_RULES = {
    "none": lambda query, key, size, offset: key >= 0,
    "causal": lambda query, key, size, offset: key <= query,
    "window": lambda query, key, size, offset: (query - key).abs() <= size,
    "causal-window": lambda query, key, size, offset: (key <= query) & (query - key <= size),
    "chunk": lambda query, key, size, offset: query // size == key // size,
    "rs-chunk": lambda query, key, size, offset: (query - offset) // size == (key - offset) // size,
}
MASKS = tuple(MASK_RULES)


def make_attention_mask(kind: str, frame_count: int, size: int, offset: int = 0) -> Tensor:
    """Return a (queries, keys) mask, True where attention is allowed. `rs-chunk` chunks start at `offset`."""
    if kind not in MASKS:
        raise ValueError(f"mask must be one of {', '.join(MASKS)}, not {kind!r}")
    key = torch.arange(frame_count)
    return MASK_RULES[kind](key[:, None], key, size, offset).expand(frame_count, frame_count)
