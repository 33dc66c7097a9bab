"""What weights mean."""

import numpy as np
import pytest

import fastnp as fnp
from tests.rules.table import assert_close, each_call

each_weighted_call = each_call(lambda call: call.weighted)


def compared(call, result, t):
    """A Markov chain's standard errors are too noisy to compare across different rows."""
    sampled = call.function is fnp.bayesian_quantile_regression
    return call.estimate(result, t) if sampled else call.answers(result, t)


@each_weighted_call
def test_a_zero_weight_deletes_the_row(call, rng):
    x, y, t = call.data(rng)
    weights = rng.uniform(0.5, 2, len(y))
    expected = call.answers(call.fit(x[5:], y[5:], weights=weights[5:]), t)
    x[:5], weights[:5] = 1e6, 0
    assert_close(call, call.answers(call.fit(x, y, weights=weights), t), expected)


@each_weighted_call
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_sampling_weights_is_irrelevant(call, scale, rng):
    x, y, t = call.data(rng)
    weights = rng.uniform(0.5, 2, len(y))
    expected = compared(call, call.fit(x, y, weights=weights), t)
    assert_close(call, compared(call, call.fit(x, y, weights=scale * weights), t), expected)


@each_weighted_call
def test_frequencies_equal_repeated_rows(call, rng):
    x, y, t = call.data(rng)
    counts = rng.integers(1, 4, len(y)).astype(np.uint8)
    repeated = call.fit(np.repeat(x, counts, axis=0), np.repeat(y, counts))
    counted = call.fit(x, y, weights=counts, weight_type="frequency")
    assert_close(call, compared(call, counted, t), compared(call, repeated, t))


@each_call(lambda call: call.weighted and not call.through)
def test_with_smoothing_fixed_integer_weights_give_the_estimate_of_repeated_rows(call, rng):
    x, y, t = call.data(rng)
    counts = rng.integers(1, 4, len(y))
    repeated = call.fit(np.repeat(x, counts, axis=0), np.repeat(y, counts), **call.fixed)
    weighted = call.fit(x, y, weights=counts, **call.fixed)
    assert_close(call, call.estimate(weighted, t), call.estimate(repeated, t))


@each_weighted_call
def test_bad_weights_are_refused(call, rng):
    x, y, _ = call.data(rng)
    for weights in (-np.ones(len(y)), np.zeros(len(y)), np.ones(3), np.full(len(y), np.inf)):
        with pytest.raises(ValueError, match="weights"):
            call.fit(x, y, weights=weights, **call.fixed)
