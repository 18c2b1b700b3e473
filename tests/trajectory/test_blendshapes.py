import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from artzoo import InputError, Trajectory
from artzoo.core.constants import CHANNELS
from artzoo.live.resampling import resample_chunks

MANUAL = (Path(__file__).parents[2] / "docs" / "avatars.md").read_text()


def make_trajectory(frame_count=200, scale=1.0, seed=0):
    values = np.random.default_rng(seed).normal(0, scale, (frame_count, 12))
    return Trajectory(values.astype(np.float32), model="some-model")


def convert_pose(**z):
    face = Trajectory(np.array([[z.get(channel, 0) for channel in CHANNELS]], np.float32)).to_blendshapes()
    return dict(zip(face.channels, face.values[0], strict=True))


def test_coefficients_match_documented_formulas():
    scales = np.linspace(0.1, 2, 200, dtype=np.float32)[:, None]
    z = Trajectory(make_trajectory().values * scales)
    namespace = {name: z[name] for name in CHANNELS} | {
        "ramp": lambda value, low, high: np.clip((value - low) / (high - low), 0, 1),
        "max": np.maximum,
        "rms": np.sqrt(np.mean(z.values**2, axis=1)),
    }
    program = re.search(r"```text\n(.*?)```", MANUAL, re.DOTALL)[1].replace("RMS of the 12 channels", "rms")
    exec(re.sub(r"(\d) ([A-Z])", r"\1 * \2", program), namespace)
    expected = {
        name: eval(formula, namespace) * namespace["activity"]
        for names, formula in re.findall(r"^\| (`(?:jaw|mouth).*?) \| `(.*)` \|$", MANUAL, re.MULTILINE)
        for name in re.findall(r"\w+", names)
    }
    face = z.to_blendshapes()
    assert list(expected) == list(face.channels)
    np.testing.assert_allclose(face.values, np.column_stack([*expected.values()]), atol=1e-5)


@given(
    seed=st.integers(0, 10**6), scale=st.sampled_from([0.3, 1, 50]), rate=st.sampled_from([24, 29.97, 120])
)
def test_coefficients_are_in_range_at_any_frame_rate(seed, scale, rate):
    z = make_trajectory(50, scale, seed)
    for face in (z.to_blendshapes().resample(rate), z.resample(rate).to_blendshapes()):
        assert face.rate == rate
        assert 0 <= face.values.min() <= face.values.max() <= 1
    assert (face["mouthClose"] <= face["jawOpen"]).all()


def test_rest_position_with_noise_is_neutral():
    assert make_trajectory(scale=0.08).to_blendshapes().values.max() == 0


def test_bilabial_closes_lips_while_jaw_is_open():
    stop, vowel = convert_pose(ULy=-1.5, LLy=0.7, Jawy=-0.5), convert_pose(LLy=-1.3, Jawy=-1.4)
    assert stop["mouthClose"] == stop["jawOpen"] > 0.2
    assert vowel["mouthClose"] == 0
    assert vowel["jawOpen"] > 0.4


def test_protrusion_puckers():
    assert convert_pose(ULx=1.3, LLx=0.8)["mouthPucker"] > 0.5
    assert convert_pose(ULx=-0.5, LLx=-0.3, TBy=1.5)["mouthPucker"] == 0


def test_millimetres_give_the_same_coefficients():
    z = make_trajectory()
    np.testing.assert_allclose(z.in_mm().to_blendshapes().values, z.to_blendshapes().values, atol=1e-4)


def test_missing_tongue_sensors_do_not_give_nan():
    z = make_trajectory()
    assert np.isfinite(Trajectory(z.values[:, :6], CHANNELS[:6]).to_blendshapes().values).all()


@pytest.mark.parametrize("method", ["in_mm", "in_z", "tract_variables", "to_blendshapes"])
def test_coefficients_are_rejected_as_positions(method):
    with pytest.raises(InputError, match="sensor positions"):
        getattr(make_trajectory().to_blendshapes(), method)()


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_saved_coefficients_round_trip(suffix, tmp_path):
    face = make_trajectory().resample(30).to_blendshapes()
    face.save(tmp_path / f"face.{suffix}")
    restored = Trajectory.read(tmp_path / f"face.{suffix}")
    assert (restored.channels, restored.units, restored.rate) == (face.channels, "coefficient", 30)
    np.testing.assert_allclose(restored.values, face.values, atol=1e-4)


@given(
    boundaries=st.lists(st.integers(0, 40), max_size=8).map(sorted),
    rate=st.sampled_from([1, 24, 29.97, 60, 100, 250]),
)
def test_stream_resampling_is_linear_interpolation_for_any_chunk_sizes(boundaries, rate):
    z = make_trajectory(40)
    chunks = [
        z.crop(start / 100, end / 100) for start, end in zip([0, *boundaries], [*boundaries, 40], strict=True)
    ]
    outputs = list(resample_chunks(chunks, rate))
    times = np.concatenate([output.times for output in outputs])
    np.testing.assert_allclose(times, z.resample(rate).times)
    actual = np.concatenate([output["TTy"] for output in outputs])
    np.testing.assert_allclose(actual, np.interp(times, z.times, z["TTy"]), atol=1e-4)
