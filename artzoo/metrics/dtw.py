"""Dynamic time warping (DTW) with missing (NaN) targets."""

import numpy as np

from artzoo.core.errors import InputError

MAX_CELLS = 50_000_000  # cost matrix size for two sequences of about 70 s
BACKWARD_STEPS = ((1, 1), (1, 0), (0, 1))  # (rows, columns), in order of preference at equal cost


def warp_to_target(predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Align `predicted` to the frames of `target`, both (frames, channels), by minimum Euclidean distance.

    NaN values of either are excluded from the distance. Frames mapped to one target frame are averaged.
    """
    if len(predicted) * len(target) > MAX_CELLS:
        raise InputError(
            f"Too long for DTW: {len(predicted)} x {len(target)} frames. Use utterances under 60 s."
        )
    steps = np.empty((len(target), len(predicted)), np.int8)  # indices into BACKWARD_STEPS
    # Element i + 1 is the total cost of column i. Element 0 precedes the matrix, where the path starts.
    total_cost = np.r_[0, np.full(len(predicted), np.inf)]
    channels, has_prediction = np.ascontiguousarray(predicted.T), np.isfinite(predicted).all(axis=0)
    for row, frame in enumerate(target):
        valid_mask = np.isfinite(frame) & has_prediction
        cost = np.linalg.norm(channels[valid_mask] - frame[valid_mask, None], axis=0).astype(np.float64)
        entry_cost, is_vertical = (
            np.minimum(total_cost[1:], total_cost[:-1]),
            total_cost[1:] < total_cost[:-1],
        )
        # After subtracting the row's cumulative cost, horizontal steps reduce to a running minimum.
        cumulative = cost.cumsum()
        total_cost[0], total_cost[1:] = (
            np.inf,
            cumulative + np.minimum.accumulate(entry_cost + cost - cumulative),
        )
        steps[row] = np.where(total_cost[:-1] < entry_cost, 2, is_vertical)
    row, column = len(target) - 1, len(predicted) - 1
    path = [(row, column)]
    while row or column:
        row_step, column_step = BACKWARD_STEPS[steps[row, column]]
        path.append((row := row - row_step, column := column - column_step))
    rows, columns = np.array(path).T
    sums = np.zeros((len(target), predicted.shape[1]))
    np.add.at(sums, rows, predicted[columns])
    return sums / np.bincount(rows)[:, None]
