"""The sign-flip test, Holm's correction and clustering by sentence."""

import numpy as np
import pytest
import scipy.stats

from artzoo.metrics.statistics import (
    MIN_TEST_SENTENCES,
    SIGNIFICANCE_LEVEL,
    adjust_holm,
    compute_paired_difference,
    compute_sign_flip_p,
)


@pytest.mark.parametrize(("count", "tolerance"), [(7, 1e-9), (30, 0.03)])
def test_sign_flip_p_matches_scipy(count, tolerance):
    totals = np.random.default_rng(1).normal(0.3, 1, count)
    expected = scipy.stats.permutation_test(
        (totals,), np.sum, permutation_type="samples", n_resamples=4000, rng=0
    )
    assert compute_sign_flip_p(totals) == pytest.approx(expected.pvalue, abs=tolerance)


def test_min_test_sentences_is_the_smallest_significant_sample():
    assert compute_sign_flip_p(np.ones(MIN_TEST_SENTENCES)) < SIGNIFICANCE_LEVEL
    assert compute_sign_flip_p(np.ones(MIN_TEST_SENTENCES - 1)) > SIGNIFICANCE_LEVEL


def test_holm_correction():
    assert adjust_holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_correlated_repetitions_do_not_inflate_the_false_positive_rate():
    rng, sentence_ids = np.random.default_rng(0), np.repeat(np.arange(10), 20).astype(str)
    # Zero mean difference, with an offset shared by the repetitions of each sentence.
    tables = (np.repeat(rng.normal(0, 1, 10), 20)[:, None] + rng.normal(0, 0.1, (200, 2)) for _ in range(200))
    assert 0.01 <= np.mean([compute_paired_difference(t, sentence_ids).p < 0.05 for t in tables]) <= 0.09
