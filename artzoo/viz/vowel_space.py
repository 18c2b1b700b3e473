"""Each speaker's vowel space: the mean and spread of the tongue body's position in each vowel."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from artzoo.core.errors import InputError
from artzoo.core.phones import VOWELS
from artzoo.viz.figures import NotebookFigure

MAX_SPEAKERS = 100
PANEL_INCHES = 4.0
MIN_ELLIPSE_TOKENS = 3


def check_speaker_count(speaker_count: int) -> None:
    if speaker_count > MAX_SPEAKERS:
        raise InputError(f"A vowel plot shows at most {MAX_SPEAKERS} speakers, got {speaker_count}.")


def _accumulate_moments(tokens: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, np.ndarray]]:
    """Sum the outer products of (x, y, 1) by speaker and vowel, which gives counts, means and covariances."""
    moments: dict[str, dict[str, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros((3, 3))))
    for token in tokens:
        if token["phone"] in VOWELS and np.isfinite(point := (token["TBx_mid"], token["TBy_mid"], 1)).all():
            moments[token.get("speaker", "")][token["phone"]] += np.outer(point, point)
    return moments


def _draw_vowel(axes: Axes, phone: str, moments: np.ndarray) -> None:
    count, colour = moments[2, 2], f"C{sorted(VOWELS).index(phone)}"
    mean = moments[:2, 2] / count
    axes.plot(*mean, "o", color=colour, markersize=3)
    axes.annotate(phone, tuple(mean), (3, 3), textcoords="offset points", color=colour, weight="bold")
    if count >= MIN_ELLIPSE_TOKENS:
        variances, directions = np.linalg.eigh((moments[:2, :2] - count * np.outer(mean, mean)) / (count - 1))
        angles = np.linspace(0, 2 * np.pi, 61)
        outline = directions * np.sqrt(variances.clip(0)) @ [np.cos(angles), np.sin(angles)]
        axes.plot(*(mean[:, None] + outline), color=colour, lw=0.8, alpha=0.5)


def plot_vowel_space(tokens: Iterable[Mapping[str, Any]], title: str = "") -> Figure:
    """Plot one panel per speaker, with each vowel's mean (TBx_mid, TBy_mid) and its ellipse of 1 SD.

    Args:
        tokens: Rows of `artzoo.measure_tokens`, optionally with a `speaker`. They are not retained.
        title: Names the source of the positions.
    """
    if not (speakers := _accumulate_moments(tokens)):
        raise InputError("There is no vowel with a TB position to plot.")
    check_speaker_count(len(speakers))
    column_count = math.ceil(math.sqrt(len(speakers)))
    row_count = math.ceil(len(speakers) / column_count)
    size = (PANEL_INCHES * column_count + 1.5, PANEL_INCHES * row_count + 0.5)
    figure = NotebookFigure(size, layout="constrained")
    figure.suptitle(title, fontsize="medium", parse_math=False)
    for index, (speaker, vowels) in enumerate(speakers.items(), 1):
        axes = figure.add_subplot(row_count, column_count, index)
        for phone, moments in sorted(vowels.items()):
            _draw_vowel(axes, phone, moments)
        axes.set_title(
            f"{speaker} ({sum(item[2, 2] for item in vowels.values()):.0f} vowels)", parse_math=False
        )
        axes.set(xlabel="front ← TBx (mm) → back", ylabel="low ← TBy (mm) → high")
        axes.set_aspect("equal", "datalim")
        axes.invert_xaxis()  # vowel charts have the front on the left
        axes.spines[["top", "right"]].set_visible(False)
    return figure
