import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import fastnp as fnp

ROOT_PI = math.sqrt(math.pi)


@pytest.mark.parametrize("unit", [1, 1e-9])
def test_gaussian_kde_of_a_normal_has_a_closed_form(unit):
    n, h = 60, 0.7
    smoothed, overlap = 1 / math.hypot(1, h), 1 / math.sqrt(1 + h * h / 2)
    result = fnp.simulated_risk(lambda x: fnp.kde(x, h * unit), stats.Normal(sigma=unit), n, rng=1)
    squared_bias = (smoothed - 2 * overlap + 1) / (2 * ROOT_PI) / unit
    variance = (1 / h - smoothed) / (2 * ROOT_PI * n) / unit
    assert result.squared_bias == pytest.approx(squared_bias, rel=0.08)
    assert result.variance == pytest.approx(variance, rel=0.1)
    assert abs(result.risk - squared_bias - variance) < 3 * result.standard_error
    assert np.trapezoid(result.pointwise_risk, result.points) == pytest.approx(
        result.risk, rel=1e-3
    )


@pytest.mark.parametrize("truth", [stats.uniform(), stats.cauchy(), stats.lognorm(1)])
@pytest.mark.parametrize("estimator", [fnp.kde, fnp.histogram])
def test_risk_is_the_mean_squared_error_of_the_fits(truth, estimator):
    fits = []
    result = fnp.simulated_risk(
        lambda x: fits.append(estimator(x)) or fits[-1], truth, 200, n_simulations=12, rng=0
    )
    errors = [fnp.integrated_squared_error(fit, truth) for fit in fits]
    assert result.risk == pytest.approx(np.mean(errors), rel=0.03)
    heights = [fit.pdf(result.points) for fit in fits]
    assert_allclose(result.pointwise_variance, np.var(heights, axis=0), atol=1e-12)


@pytest.mark.parametrize(
    ("truth", "slope", "curvature"),
    [
        (stats.norm(), 1 / (4 * ROOT_PI), 3 / (8 * ROOT_PI)),
        (stats.Normal(mu=1.7e9, sigma=100), 1e-6 / (4 * ROOT_PI), 3e-10 / (8 * ROOT_PI)),
        (stats.norm(0, 1e-9), 1e27 / (4 * ROOT_PI), 3e45 / (8 * ROOT_PI)),
        (stats.cauchy(), 1 / (4 * math.pi), 3 / (4 * math.pi)),
        (stats.beta(2, 2), 12, 144),
        (stats.expon(), 0.5, 0.5),
        (
            stats.lognorm(1),
            3 * math.exp(9 / 4) / (8 * ROOT_PI),
            41 * math.exp(25 / 4) / (32 * ROOT_PI),
        ),
    ],
)
def test_asymptotic_formulas(truth, slope, curvature):
    n = 500
    binned, width = fnp.asymptotic_risk(truth, n, kernel="histogram"), (6 / (n * slope)) ** (1 / 3)
    assert_allclose([binned.bandwidth, binned.risk], [width, 1.5 / (n * width)], rtol=1e-5)
    for kernel, roughness in (("gaussian", 0.5 / ROOT_PI), ("epanechnikov", 0.6 / math.sqrt(5))):
        best, h = fnp.asymptotic_risk(truth, n, kernel=kernel), (roughness / (n * curvature)) ** 0.2
        assert_allclose([best.bandwidth, best.risk], [h, 1.25 * roughness / (n * h)], rtol=1e-5)


def test_an_estimate_as_the_truth():
    best = fnp.asymptotic_risk(fnp.kde([3.0], 2), 100)
    assert best.bandwidth == pytest.approx(2 * (4 / 300) ** 0.2)
    flat = fnp.histogram([0.2, 0.7, 9], [0, 1])
    risk = fnp.simulated_risk(lambda x: fnp.histogram(x, [0, 0.3, 1]), flat, 50, rng=0)
    assert risk.variance == pytest.approx(1 / 50, rel=0.2)


@pytest.mark.parametrize(
    ("truth", "kernel"),
    [
        (stats.uniform(), "histogram"),
        (stats.uniform(), "gaussian"),
        (stats.laplace(), "gaussian"),
        (stats.triang(0.37), "gaussian"),
        (stats.gamma(1.3), "histogram"),
    ],
)
def test_no_formula_for_flat_or_rough_truths(truth, kernel):
    with pytest.raises(ValueError, match="use simulated_risk"):
        fnp.asymptotic_risk(truth, 100, kernel=kernel)


def test_results_repeat_pickle_and_plot(ax):
    first, second = (
        fnp.simulated_risk(fnp.kde, stats.norm, 30, n_simulations=3, rng=4) for _ in "ab"
    )
    assert first.risk == second.risk
    for result in (first, fnp.asymptotic_risk(stats.norm, 30)):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert result.plot(ax) is ax


def test_bad_input():
    with pytest.raises(TypeError, match="estimator must return a density"):
        fnp.simulated_risk(np.mean, stats.norm(), 10)
    with pytest.raises(ValueError, match="n needs"):
        fnp.simulated_risk(fnp.kde, stats.norm(), 10**13)
    with pytest.raises(ValueError, match="infinite"):
        fnp.simulated_risk(fnp.kde, stats.chi2(1), 10)


def test_a_truth_with_a_pole_away_from_zero():
    result = fnp.simulated_risk(lambda x: stats.uniform(), stats.beta(1, 0.8), 5, n_simulations=2)
    assert result.risk == pytest.approx(0.8**2 / 0.6 - 1, rel=1e-3)


@pytest.mark.parametrize("shift", [0, 1.7e9])
@pytest.mark.parametrize("family", [(stats.gamma, 0.55), (stats.lognorm, 4)])
def test_risk_counts_the_whole_of_a_pole(family, shift):
    truth, estimate = family[0](family[1], shift), stats.norm(shift)
    risk = fnp.simulated_risk(lambda x: estimate, truth, 5, n_simulations=2).risk
    assert risk == pytest.approx(fnp.integrated_squared_error(estimate, truth), rel=1e-3)
    assert fnp.simulated_risk(lambda x: truth, truth, 5, n_simulations=2).risk == 0
