"""The sampling of training crops and excerpts, and the batched Muon update."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from artzoo.core.phones import PHONES, VOWELS
from artzoo.networks.features import Spectrum
from artzoo.training.augment import extract_non_speech, substitute_phones
from artzoo.training.batches import RandomCropBatches, sample_excerpt
from artzoo.training.examples import Example
from artzoo.training.muon import Muon

SILENCE = Spectrum.silence


def build_ramp(frame_count, speaker="ann"):
    """An example whose target is the frame index plus one."""
    target = np.arange(1, frame_count + 1, dtype=np.float32)[:, None].repeat(12, 1)
    return Example(speaker, "s", target, slice(0, frame_count), np.zeros((1, frame_count, 40), np.float16))


@pytest.mark.parametrize(("balance", "expected_fraction"), [(0, 0.1), (0.5, 0.25), (1, 0.5)])
def test_speaker_balance_interpolates_from_duration_to_uniform(balance, expected_fraction):
    examples = [build_ramp(100), build_ramp(300, "bob"), build_ramp(600, "bob")]
    batch = RandomCropBatches(examples, 2000, 10, SILENCE, False, [0], speaker_balance=balance)[0]
    assert batch.speakers.count("ann") / 2000 == pytest.approx(expected_fraction, abs=0.03)


def test_prefix_has_rest_target_and_unlabelled_transition():
    non_speech = np.zeros_like(extract_non_speech(Spectrum(), 1, None))  # a steady sound, without pauses
    batch = RandomCropBatches([build_ramp(500)], 300, 100, SILENCE, True, [0], non_speech)[0]
    prefix_lengths, audible_count = [], 0
    for target, features in zip(batch.target[..., 0].numpy(), batch.raw_features.numpy(), strict=True):
        length = int(np.argmax(target > 0))
        np.testing.assert_array_equal(target[:length], ([0] * 100 + [np.nan] * 20)[120 - length :])
        steps = np.diff(target[length:][np.isfinite(target[length:])])
        assert ((steps > 0.849) & (steps < 1.301) & (abs(steps - steps[:1]) < 1e-3)).all()  # one tempo
        prefix_lengths.append(length)
        audible_count += (features[:length] > SILENCE + 1).any()
    assert np.mean(np.equal(prefix_lengths, 99)) == pytest.approx(0.05, abs=0.03)
    assert np.mean(np.greater(prefix_lengths, 0)) == pytest.approx(0.33, abs=0.07)
    assert audible_count / np.count_nonzero(prefix_lengths) == pytest.approx(0.85, abs=0.12)


def test_substitution_replaces_whole_phones_mostly_within_their_class():
    phones = np.tile([0, 5, 9], 500).repeat(4)
    actual = substitute_phones(phones, np.random.default_rng(0))
    np.testing.assert_array_equal(actual == 0, phones == 0)
    np.testing.assert_array_equal(actual, actual[::4].repeat(4))
    assert np.mean((actual != phones)[phones != 0]) == pytest.approx(0.32, abs=0.04)
    replacements = {name: actual[(phones == PHONES.index(name)) & (actual != phones)] for name in ("AW", "D")}
    assert np.mean([PHONES[index] in VOWELS for index in replacements["AW"]]) > 0.7
    assert np.mean([PHONES[index] in ("B", "G", "JH") for index in replacements["D"]]) > 0.55


@given(st.integers(0, 1000), st.integers(1, 20))
def test_excerpt_is_consecutive_phones_between_silences(seed, phone_count):
    phones = np.array([0, *range(1, phone_count + 1), 0]).repeat(5)
    onsets, target = np.diff(phones, prepend=-1) != 0, np.ones((len(phones), 12), np.float32)
    phrase = Example("ann", "s", target, slice(5, len(phones) - 5), None, phones, onsets)
    excerpt = sample_excerpt(phrase, np.random.default_rng(seed))
    ids, frame_counts = np.unique(excerpt.phones[excerpt.span], return_counts=True)
    assert excerpt.phones[0] == excerpt.phones[-1] == 0 < ids[0]
    assert len(ids) == ids[-1] - ids[0] + 1 <= 8
    assert ((frame_counts >= 5) & (frame_counts <= 9)).all()
    assert len(excerpt.phones) == len(excerpt.onsets) == len(excerpt.target)


def test_batched_muon_matches_per_matrix_svd():
    """Newton-Schulz keeps the gradient's singular vectors, and maps its singular values to about 1."""
    generator = torch.Generator().manual_seed(0)
    shapes = {"first": (32, 96), "second": (32, 96), "tall": (96, 32), "convolution": (32, 32, 3)}
    weights = {name: torch.zeros(shape, requires_grad=True) for name, shape in shapes.items()}
    gradients = [torch.randn(shape, generator=generator) * 10**i for i, shape in enumerate(shapes.values())]
    for weight, gradient in zip(weights.values(), gradients, strict=True):
        weight.grad = gradient.clone()
    Muon(weights, 0.01, 0.0, torch.float32).step()
    for weight, gradient in zip(weights.values(), gradients, strict=True):
        left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
        scaled = left.T @ -weight.detach().flatten(1) @ right.T / (0.01 * 0.2 * 96**0.5)
        torch.testing.assert_close(scaled, scaled.diag().diag(), atol=1e-3, rtol=0)
        assert 0.65 < scaled.diag().min() <= scaled.diag().max() < 1.25
