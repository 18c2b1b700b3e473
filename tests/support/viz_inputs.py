"""Synthetic inputs for the visualisation tests."""

import numpy as np

from artzoo import Trajectory
from artzoo.core.phones import Segment

PHONES = [Segment(0.05, 0.2, "P"), Segment(0.2, 0.45, "IY")]
MARKUP = '</script><img src=x onerror="document.title=1"> $\\frac & $title'


def make_estimate(frame_count=50):
    values = np.sin(np.arange(frame_count)[:, None] / 5 + np.arange(12))
    return Trajectory(values.astype(np.float32), model="some-model")


def make_tone(seconds, frequency_hz=2000):
    return 0.3 * np.sin(2 * np.pi * frequency_hz * np.arange(round(seconds * 16_000)) / 16_000)
