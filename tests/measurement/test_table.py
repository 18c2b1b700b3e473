import tracemalloc

import numpy as np
import pytest

from artzoo import Trajectory
from artzoo.core.constants import CHANNELS
from artzoo.core.geometry import TYPICAL_ADULT
from artzoo.measurement.table import TokenSpool
from artzoo.viz import plot_vowel_space

TOKEN = {"speaker": "s1"} | {f"{channel}_mid": 0.0 for channel in CHANNELS}


def test_spool_has_bounded_memory_and_samples_every_file(tmp_path, monkeypatch):
    monkeypatch.setattr("artzoo.measurement.table.TOKEN_BATCH_SIZE", 200)

    def measure_peak_bytes(file_count):
        tracemalloc.start()
        with (tmp_path / "spool").open("w+") as file:
            spool = TokenSpool(file, ())
            for index in range(file_count):  # the positions drift from 0 to 10 mm
                values = np.full((1001, 12), 10 * index / (file_count - 1), np.float32) + TYPICAL_ADULT.mean
                spool.add_tokens([TOKEN] * 5, [Trajectory(values, units="mm")])
            protrusions = {token["LP_mid"] for token in spool.iter_tokens()}
        assert protrusions.pop() == pytest.approx(-TYPICAL_ADULT.mean[2] - 5, abs=0.1) and not protrusions
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(401) < 1.2 * measure_peak_bytes(101)


def test_vowel_space_draws_each_speakers_means_and_ellipses():
    points = np.random.default_rng(0).multivariate_normal([-30, 2], [[4, 1], [1, 1]], 20)
    tokens = [{"speaker": "a", "phone": "IY", "TBx_mid": x, "TBy_mid": y} for x, y in points]
    tokens += [tokens[0] | changes for changes in ({"phone": "T"}, {"TBx_mid": np.nan}, {"speaker": "$b$"})]
    first, second = plot_vowel_space(iter(tokens)).axes
    assert (first.get_title(), second.get_title()) == ("a (20 vowels)", "$b$ (1 vowels)")
    mean, outline = (line.get_xydata() for line in first.lines)
    np.testing.assert_allclose(mean[0], points.mean(0))
    offsets = outline - mean
    np.testing.assert_allclose((offsets @ np.linalg.inv(np.cov(points.T)) * offsets).sum(1), 1)
    assert first.xaxis_inverted()
