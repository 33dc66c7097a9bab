"""Standard errors when y is discrete or has an atom."""

import numpy as np
import pytest
import statsmodels.datasets
from numpy.testing import assert_allclose
from scipy import stats

import fastnp as fnp


def test_counts_that_are_often_zero_agree_with_the_bootstrap():
    # covariance="bootstrap", n_resamples=300, rng=0. The sandwich alone gives 0.2 to 0.6 of these.
    resampled = [0.072, 0.0019, 0.013, 0.0039, 0.0046, 0.083, 0.0036, 0.01, 0.017, 0.28]
    visits = statsmodels.datasets.randhie.load_pandas().data
    fit = fnp.quantile_regression(visits.drop(columns="mdvis"), visits.mdvis, 0.25)
    assert_allclose(fit.coef_standard_error / resampled, 1.5, atol=0.55)


@pytest.mark.parametrize("function", [fnp.quantile_regression, fnp.bayesian_quantile_regression])
def test_a_median_that_may_be_either_of_two_ratings(function):
    group, ratings = np.repeat([0, 0, 0, 0, 1, 1, 1], [50, 51, 49, 50, 20, 160, 20]), [1, 2, 3, 4]
    y = np.repeat([*ratings, *ratings[:3]], [50, 51, 49, 50, 20, 160, 20])
    low, high = function(group, y).confidence_band([0, 1])
    assert low[0] < 2 < 3 < high[0]
    assert high[1] - low[1] < 0.5


def test_intervals_cover_the_medians_of_counts(rng):
    means, covered = np.array([2.6, 3.7, 4.7]), []
    for _ in range(60):
        group = rng.integers(3, size=450)
        fit = fnp.quantile_regression(np.eye(3)[group, 1:], rng.poisson(means[group]))
        errors = fit.predict(np.eye(3)[:, 1:]) - stats.poisson.median(means)
        covered.append(np.abs(errors) < 1.96 * fit.standard_error(np.eye(3)[:, 1:]))
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.BSpline(6)], ids=repr)
def test_tied_errors_follow_units_order_and_counts(rng, basis):
    x, counts = rng.uniform(size=200), rng.integers(1, 4, 200)
    y, rows = rng.poisson(np.exp(x)), rng.permutation(np.arange(200).repeat(counts))
    options = {"quantiles": 0.31, "basis": basis, "penalty": None}
    counted = fnp.quantile_regression(x, y, weights=counts, weight_type="frequency", **options)
    repeated = fnp.quantile_regression(1e6 + 1e3 * x[rows], 1e-9 * (y[rows] + 7), **options)
    assert_allclose(1e9 * repeated.standard_error(1e6 + 1e3 * x), counted.standard_error(x), 1e-5)


@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.BSpline(), fnp.Legendre(5)], ids=repr)
def test_rounding_on_a_curve_along_zero_is_not_noise(rng, basis):
    x = rng.uniform(size=3000)
    y = rng.uniform(size=3000) < 0.2 + 0.2 * x
    at_zero, at_five = (fnp.quantile_regression(x, each, 0.4, basis=basis) for each in (y, y + 5))
    assert_allclose(at_zero.standard_error(x), at_five.standard_error(x), rtol=1e-3)


def test_a_bootstrap_that_sticks_to_one_line_still_has_errors(rng):
    x = np.tile(np.arange(5.0), 60)
    y = rng.poisson(x + 1)
    resampled = fnp.quantile_regression(x, y, covariance="bootstrap", n_resamples=20, rng=0)
    floor = fnp.quantile_regression(x, y).coef_standard_error
    assert (resampled.coef_standard_error >= 0.999 * floor).all()
    assert floor[1] > 0.01
