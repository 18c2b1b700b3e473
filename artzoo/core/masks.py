"""Operations on boolean masks."""

import numpy as np


def find_runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """Return the (start, stop) indices of each run of True in the 1-D `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
