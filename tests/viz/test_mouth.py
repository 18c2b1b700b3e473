"""Geometric properties of the rendered vocal tract outlines."""

from functools import partial
from itertools import groupby, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon
from scipy.spatial.distance import cdist

from artzoo import InputError, Trajectory
from artzoo.core.constants import CHANNELS
from artzoo.core.phones import VOWELS
from artzoo.phone_files import read_phones
from artzoo.trajectory.palate import PALATE_OUTLINE
from artzoo.viz.mouth import build_mouth
from artzoo.viz.mouth_encoding import encode_mouth
from artzoo.viz.splines import round_corners

CONTACT_TOLERANCE = 0.6  # mm, approximately the line width
HPRC_SENTENCES, MOCHA_SENTENCES = "ema/english/hprc-*/*.csv", "ema/mocha/fsew0/*5.csv"


def build_all_frames(trajectory):
    return build_mouth(trajectory, trajectory.times)


def sample_outline(mouth, part, frame=0):
    corners = mouth.shapes[part].corners
    return round_corners(corners[frame % len(corners)], 12)


def build_pose(**z):
    return build_all_frames(Trajectory(np.array([[z.get(channel, 0) for channel in CHANNELS]], np.float32)))


def measure_aperture(mouth, site, frame=0):
    """Return the distance in mm between the outlines that meet at `site`."""
    upper, tooth = sample_outline(mouth, "upper jaw", frame), sample_outline(mouth, "upper tooth")
    x, y = upper.T
    tooth_edge = tooth[tooth[:, 1] < tooth[:, 1].min() + 1.5]
    passive, active = {
        "lips": (upper[x > 3], "lower face"),
        "lip on teeth": (tooth_edge, "lower face"),
        "tongue on teeth": (tooth_edge, "tongue"),
        "ridge": (upper[(x > -22) & (x < -6) & (y < 7)], "tongue"),
        "hard palate": (upper[(x > -36) & (x < -27) & (y < 12)], "tongue"),
        "velum": (upper[x < -41], "tongue"),
    }[site]
    return cdist(passive, sample_outline(mouth, active, frame)).min()


@pytest.mark.parametrize(
    ("pose", "closed"),
    [
        ({}, None),
        ({"ULy": -1, "LLy": 1}, "lips"),
        ({"ULy": -3, "LLy": 3}, "lips"),
        ({"ULy": 0.4, "LLy": 2}, "lip on teeth"),
        ({"TTx": 1.5, "TDx": 1, "TBy": -0.5, "TDy": -0.5}, "tongue on teeth"),
        ({"TTy": 1.2}, "ridge"),
        ({"TTx": 1, "TBy": -1.5, "TDy": -1}, "ridge"),
        ({"TDy": 2, "TBy": 1}, "velum"),
        ({"TBx": 1.2, "TBy": 2, "TDx": 1.2, "TDy": 1.8, "TTy": 0.5}, None),
        ({"ULx": 1, "ULy": -0.3, "LLx": 1, "LLy": 0.7}, None),
        ({"Jawx": 1.2, "Jawy": 1.3, "LLx": 1, "LLy": 0.6, "ULy": 0.6, "TTy": 0.4}, None),
    ],
    ids=["rest", "P", "strong P", "F", "TH", "T", "L", "K", "strong IY", "UW", "S"],
)
def test_gesture_closes_only_its_constriction(pose, closed):
    for site in ("lips", "lip on teeth", "tongue on teeth", "ridge", "hard palate", "velum"):
        assert (measure_aperture(build_pose(**pose), site) < CONTACT_TOLERANCE) == (site == closed), site


def compute_contact_rate(paths, phones, site, select_frames):
    """Return the fraction of tokens with a contact. Each speaker is standardised over all of their `paths`."""
    contacts = []
    for _, group in groupby(sorted(paths), lambda path: path.parent):
        trajectories = {path: Trajectory.read(path) for path in group}
        values = np.concatenate([trajectory.values for trajectory in trajectories.values()])
        for path, trajectory in trajectories.items():
            z = Trajectory(
                (trajectory.values - np.nanmean(values, 0)) / np.nanstd(values, 0), trajectory.channels
            )
            segments = read_phones(path.with_suffix(".TextGrid"))
            for (start, end, phone), following in pairwise(segments):
                is_coda = phone in ("T", "D", "N", "L") and following.phone not in VOWELS
                if phone in phones.split() and not is_coda and (phone not in VOWELS or end - start >= 0.08):
                    mouth = build_mouth(z, select_frames(start, end))
                    apertures = [measure_aperture(mouth, site, frame) for frame in range(len(mouth.sensors))]
                    contacts.append(min(apertures) < CONTACT_TOLERANCE)
    assert len(contacts) >= 4
    return np.mean(contacts)


@pytest.mark.parametrize(
    ("pattern", "phones", "site"),
    [
        (HPRC_SENTENCES, "P B M", "lips"),
        (HPRC_SENTENCES, "TH DH", "tongue on teeth"),
        (HPRC_SENTENCES, "L", "ridge"),
        (HPRC_SENTENCES, "K G", "velum"),
        (MOCHA_SENTENCES, "F V", "lip on teeth"),
        (MOCHA_SENTENCES, "T D N", "ridge"),
    ],
)
def test_most_consonants_of_unseen_speakers_make_their_contact(shared_data, pattern, phones, site):
    paths = shared_data.glob(pattern)
    assert compute_contact_rate(paths, phones, site, partial(np.arange, step=0.02)) > 0.5


@pytest.mark.parametrize(("phones", "site"), [("IY", "hard palate"), ("IY", "velum"), ("AA AE IY", "lips")])
def test_vowels_of_unseen_speaker_rarely_make_contact(shared_data, phones, site):
    paths = shared_data.glob(MOCHA_SENTENCES)
    assert compute_contact_rate(paths, phones, site, lambda start, end: np.array([start + end]) / 2) < 0.2


def test_chunk_is_drawn_like_the_same_frames_of_the_whole():
    whole = Trajectory(np.random.default_rng(0).normal(size=(9, 12)).astype(np.float32))
    actual = encode_mouth(Trajectory(whole.values[4:5], first_frame=4))
    assert actual == encode_mouth(whole, whole.times[4:5])
    assert actual["frameCount"] == 1


@given(seed=st.integers(0, 10**6), scale=st.sampled_from([1, 2, 50]))
def test_outlines_follow_sensors_without_intersecting(seed, scale):
    values = np.random.default_rng(seed).normal(0, scale, (4, 12)).astype(np.float32)
    mouth = build_all_frames(Trajectory(values))
    for frame in range(len(values)):
        upper, lower, tongue = (
            sample_outline(mouth, part, frame) for part in ("upper jaw", "lower face", "tongue")
        )
        assert (tongue[:, 1] - np.interp(tongue[:, 0], *PALATE_OUTLINE.T)).max() < 0.2
        for part, boundary in ((tongue, upper), (tongue, sample_outline(mouth, "skull")), (lower, upper)):
            inside = part[Polygon(boundary).contains_points(part)]
            assert cdist(inside, boundary).min(1).max(initial=0) < CONTACT_TOLERANCE
        assert cdist(mouth.sensors[frame, 3:], tongue).min(1).max() < CONTACT_TOLERANCE


def test_tongue_is_smooth_at_sensors():
    mouth = build_pose(TTy=-1, TBy=1, TDy=-0.5)
    tongue = sample_outline(mouth, "tongue")
    is_near_sensor = cdist(tongue, mouth.sensors[0, 3:]).min(1) < 4
    angles = np.unwrap(np.arctan2(*np.diff(tongue, axis=0).T[::-1]))
    assert np.degrees(np.abs(np.diff(angles))[is_near_sensor[1:-1]]).max() < 5


def test_outlines_are_invariant_to_speaker_geometry():
    mm = np.random.default_rng(0).normal(size=(30, 12)).astype(np.float32)
    original, transformed = (build_all_frames(Trajectory(values, units="mm")) for values in (mm, 3 * mm + 80))
    np.testing.assert_allclose(
        original.shapes["tongue"].corners, transformed.shapes["tongue"].corners, atol=0.01
    )


def test_missing_sensor_hides_only_its_marker():
    values = np.random.default_rng(0).normal(size=(9, 12)).astype(np.float32)
    values[:, 4:6] = values[3, 6] = np.nan
    mouth = build_all_frames(Trajectory(values))
    assert all(np.isfinite(shape.corners).all() for shape in mouth.shapes.values())
    np.testing.assert_array_equal(np.isnan(mouth.sensors).any(-1), np.isnan(values).reshape(9, 6, 2).any(-1))


def test_all_nan_trajectory_is_rejected():
    with pytest.raises(InputError, match="trajectory"):
        build_all_frames(Trajectory(np.full((9, 12), np.nan)))
