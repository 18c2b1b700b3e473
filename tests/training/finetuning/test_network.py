import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from artzoo.training.examples import Example
from artzoo.training.finetuning.examples import add_spliced_examples, estimate_drift, splice_segments
from artzoo.training.finetuning.network import compute_centred_loss


def build_indexed_example(first_index, frame_count):
    """The target, features and phones of a frame all equal its index."""
    indices = np.arange(first_index, first_index + frame_count)
    values = np.repeat(indices[:, None], 12, axis=1).astype(np.float32)
    return Example("speaker", "name", values, slice(0, frame_count), values[None].copy(), indices)


@given(st.integers(0, 999), st.integers(20, 80))
def test_splicing_keeps_targets_aligned_with_inputs(seed, frame_count):
    examples = [build_indexed_example(100 * index, frame_count) for index in range(3)]
    spliced = splice_segments(examples, np.random.default_rng(seed))
    is_labelled = np.isfinite(spliced.target[:, 0])
    np.testing.assert_array_equal(spliced.raw_features[0, :, 0], spliced.phones)
    np.testing.assert_array_equal(spliced.target[is_labelled, 0], spliced.phones[is_labelled])
    (boundaries,) = np.nonzero(np.diff(spliced.phones) != 1)
    assert len(boundaries) > 5 and is_labelled.mean() > 0.3
    assert not is_labelled[boundaries].any() and not is_labelled[boundaries + 1].any()
    assert all(np.isfinite(example.target).all() for example in examples)


@pytest.mark.parametrize("frame_count", [50, 200_000])
def test_spliced_examples_are_at_most_half_of_the_frames(frame_count):
    examples = add_spliced_examples([build_indexed_example(0, frame_count)], np.random.default_rng(0))
    spliced_count = sum(len(example) for example in examples if example.name == "spliced")
    assert 0 < spliced_count <= sum(map(len, examples)) / 2


def test_drift_estimate_recovers_a_sensor_shift_and_ignores_noise():
    mean_errors = np.random.default_rng(0).normal(1, 0.1, (40, 3))
    mean_errors[20:, 0] += 3
    mean_errors[5, 0] = mean_errors[:, 2] = np.nan
    expected = np.zeros((40, 3))
    expected[:, 0] = np.repeat([-1.5, 1.5], 20)
    expected[5, 0] = 0
    drift = estimate_drift(mean_errors)
    np.testing.assert_allclose(drift, expected, atol=0.3)
    assert not drift[:, 1:].any()


def test_centred_loss_discounts_offsets_and_ignores_gaps():
    target = torch.randn(2, 50, 12, generator=torch.Generator().manual_seed(0))
    target = (target - target.mean(1, True)) / target.std(1, keepdim=True)
    assert compute_centred_loss(target + 1, target) == pytest.approx(0.3**2, rel=1e-3)
    predicted = target.clone()
    predicted[0, 10:20] = predicted[1, :, 3] = 100
    target[0, 10:20] = target[1, :, 3] = torch.nan
    loss = compute_centred_loss(predicted.requires_grad_(), target)
    loss.backward()
    assert loss == 0 and not predicted.grad.any()
