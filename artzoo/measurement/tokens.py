"""The token table: one row of measurements for each phone."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from artzoo.align.transcripts import parse_phones
from artzoo.core.constants import CHANNELS
from artzoo.core.errors import InputError
from artzoo.core.filesystem import PathLike
from artzoo.core.phones import PHONES, SILENCE, Alignment, Segment, encode_phones
from artzoo.measurement.landmarks import ARTICULATORS, Gesture, GestureFinder
from artzoo.phone_files.tiers import read_alignment
from artzoo.trajectory import Trajectory

Token = dict[str, Any]
MAX_OVERRUN_SECONDS = 1.0  # of the last phone past the trajectory, which may end before its audio
ADJACENCY_SECONDS = 1e-3  # a longer unlabelled interval between phones is a pause


def name_points(points: Sequence[float]) -> dict[str, float]:
    """Map column suffixes to fractions of a phone's duration: the percentages `points`, and "mid"."""
    if invalid := [point for point in points if not 0 <= point <= 100]:
        raise InputError(f"points are percentages of a phone's duration, from 0 to 100, got {invalid[0]!r}.")
    return {"mid": 0.5} | {f"{point:g}": point / 100 for point in sorted(points)}


def _resolve_alignment(alignment: Alignment | Sequence[Segment] | PathLike) -> Alignment:
    if isinstance(alignment, str | os.PathLike):
        return read_alignment(alignment)
    if isinstance(alignment, Alignment):
        return alignment
    if not (segments := [item for item in parse_phones(alignment) if isinstance(item, Segment)]):
        raise InputError("alignment has no times. Pass (start, end, phone) segments or the result of align.")
    return Alignment(sorted(segments), [])


def _describe_phones(alignment: Alignment) -> list[Token]:
    """Return the label and time columns of each phone other than a pause."""
    names = [PHONES[index] for index in encode_phones([segment[2] for segment in alignment.phones])]
    phones = [
        Segment(*item[:2], name)
        for item, name in zip(alignment.phones, names, strict=True)
        if name != SILENCE
    ]
    word_starts = [word.start for word in alignment.words]
    tokens: list[Token] = []
    for start, end, phone in phones:
        midpoint = (start + end) / 2
        word_index = bisect_right(word_starts, midpoint) - 1
        has_word = word_index >= 0 and midpoint < alignment.words[word_index].end
        previous_phone = SILENCE
        if tokens and start - tokens[-1]["end"] < ADJACENCY_SECONDS:
            previous_phone, tokens[-1]["next_phone"] = tokens[-1]["phone"], phone
        word = alignment.words[word_index].word if has_word else None
        labels = {"word": word, "phone": phone, "previous_phone": previous_phone, "next_phone": SILENCE}
        tokens.append(labels | {"start": start, "end": end, "duration": end - start})
    return tokens


def _add_columns(tokens: Sequence[Token], names: Sequence[str], suffix: str, values: np.ndarray) -> None:
    columns = [f"{name}_{suffix}" for name in names]
    for token, row in zip(tokens, values.tolist(), strict=True):
        token.update(zip(columns, row, strict=True))


def measure_movement(trajectory: Trajectory, alignment: Alignment, points: Sequence[float]) -> list[Token]:
    """Return the rows of `measure_tokens` without tract variables, which depend on the speaker's other files."""
    tokens, finder = _describe_phones(alignment), GestureFinder(trajectory)
    for token in tokens:
        sensor = ARTICULATORS.get(token["phone"])
        gesture = (
            finder.find_gesture(Segment(token["start"], token["end"], token["phone"]))
            if sensor
            else Gesture()
        )
        token.update(articulator=sensor, **gesture._asdict())
    positions = replace(trajectory, values=trajectory.in_mm().get_positions(), channels=CHANNELS)
    starts, durations = (np.array([token[key] for token in tokens]) for key in ("start", "duration"))
    for suffix, fraction in name_points(points).items():
        _add_columns(tokens, CHANNELS, suffix, positions.interpolate(starts + fraction * durations))
    return tokens


def add_tract_variables(
    tokens: Sequence[Token], speaker: Sequence[Trajectory], points: Sequence[float]
) -> None:
    """Add tract variables to the rows of `measure_movement`, with the medians and the palate of `speaker`."""
    for suffix in name_points(points):
        values = [[token[f"{channel}_{suffix}"] for channel in CHANNELS] for token in tokens]
        positions = np.array(values, np.float32).reshape(-1, len(CHANNELS))
        variables = replace(speaker[0].in_mm(), values=positions, channels=CHANNELS).tract_variables(speaker)
        _add_columns(tokens, variables.channels, suffix, variables.values)


def measure_tokens(
    trajectory: Trajectory,
    alignment: Alignment | Sequence[Segment] | PathLike,
    points: Sequence[float] = (),
    speaker: Sequence[Trajectory] = (),
) -> list[Token]:
    """Measure each phone other than a pause. docs/measuring.md defines the columns.

    Args:
        trajectory: Estimated or measured sensor positions.
        alignment: The result of `artzoo.align.align`, (start, end, phone) segments, or a label file.
        points: Percentages of each phone's duration at which to measure, in addition to the midpoint.
        speaker: Trajectories over which the tract variables' medians are computed. Default: `trajectory`.

    Returns:
        One dict per phone, with times in seconds and positions in mm. Missing numbers are NaN, and text None.
    """
    tokens = measure_movement(trajectory, _resolve_alignment(alignment), points)
    start, end = (
        trajectory.first_frame / trajectory.rate,
        (trajectory.first_frame + len(trajectory)) / trajectory.rate,
    )
    if tokens and max(start - tokens[0]["start"], tokens[-1]["end"] - end) > MAX_OVERRUN_SECONDS:
        raise InputError(
            f"alignment spans {tokens[0]['start']:.2f} to {tokens[-1]['end']:.2f} s, but trajectory spans "
            f"{start:.2f} to {end:.2f} s. They must belong to the same recording."
        )
    add_tract_variables(tokens, list(speaker) or [trajectory], points)
    return tokens
