"""The sampler against quadrature, its diagnostics, and the calibrated result."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import fastnp as fnp
from fastnp._regression.inference import diagnostics
from fastnp._regression.solvers import gibbs
from tests.oracles.inputs import INDEX, LINE, WAVE, X, Z
from tests.oracles.quantile_fit import posterior_by_quadrature


def assert_draws_match(fit, design, y, level, **options):
    """Compare means and spreads with a grid laid over the draws."""
    draws = fit.draws.reshape(-1, design.shape[1])
    mean, spread = draws.mean(axis=0), draws.std(axis=0)
    side = np.linspace(-12, 12, 1501 if mean.size == 1 else 201)
    points = mean + spread * np.stack(np.meshgrid(*[side] * mean.size), -1).reshape(-1, mean.size)
    if "prior" in options:
        options["prior"] = options["prior"](points)
    mass = posterior_by_quadrature(design, y, level, points, **options)
    assert_allclose((mass @ points - mean) / spread, 0, atol=0.04)
    assert_allclose(np.sqrt(mass @ (points - mass @ points) ** 2), spread, rtol=0.03)
    assert_allclose(fit.coef, mean)


def level_posterior(y, level, **options):
    return fnp.bayesian_quantile_regression(
        np.ones(y.size), y, level, basis=fnp.Linear(intercept=False), n_draws=8000, rng=0, **options
    )


@pytest.mark.parametrize("y", [LINE, Z, Z.round(1)], ids=["few", "screened", "tied"])
@pytest.mark.parametrize(("level", "scale"), [(0.5, None), (0.9, None), (0.25, 1.5)])
def test_one_level_agrees_with_quadrature(y, level, scale):
    fit = level_posterior(y, level, scale=scale)
    assert_draws_match(fit, np.ones((y.size, 1)), y, level, scale=scale)


def test_too_tight_a_screen_is_widened(monkeypatch):
    monkeypatch.setattr(gibbs, "_SPARE", 0.01)
    assert_draws_match(level_posterior(Z, 0.7), np.ones((Z.size, 1)), Z, 0.7)


@pytest.mark.parametrize(
    ("penalty", "prior"),
    [
        (None, lambda points: None),
        (fnp.Lasso(3.0), lambda points: (3 * np.abs(points[:, 1]), 1)),
        (fnp.Ridge(2.0), lambda points: (2 * points[:, 1] ** 2, 0.5)),
    ],
    ids=["flat", "lasso", "ridge"],
)
def test_a_line_with_counts_agrees_with_quadrature(penalty, prior):
    counts = 1 + INDEX % 2
    fit = fnp.bayesian_quantile_regression(
        X,
        5 * LINE,
        0.7,
        penalty=penalty,
        weights=counts,
        weight_type="frequency",
        n_draws=8000,
        rng=0,
    )
    assert_draws_match(fit, fit.design_matrix(X), 5 * LINE, 0.7, weights=counts, prior=prior)


def test_calibration_gives_the_sampling_spread(rng):
    x, y = rng.normal(size=(2, 20_000))
    fit, raw = (
        fnp.bayesian_quantile_regression(x, y, 0.9, calibrate=flag, rng=0) for flag in (True, False)
    )
    expected = np.sqrt(0.9 * 0.1 / 20_000) / 0.1755
    assert_allclose(fit.coef_standard_error, expected, rtol=0.1)
    assert_allclose(fit.sample(5000, rng=0).std(axis=0), fit.coef_standard_error, rtol=0.05)
    assert_array_equal(fit.draws, raw.draws)
    assert_allclose(raw.coef_covariance, np.cov(raw.draws.reshape(-1, 2).T))
    assert (raw.sample(5000, rng=0).std(axis=0) < 0.75 * expected).all()
    high = fit.coef_interval().high[1]
    assert fit.probability(lambda coef: coef[1] < high, rng=0) == pytest.approx(0.975, abs=0.005)
    assert fit.scale == pytest.approx(0.1755, rel=0.03)
    assert fit.r_hat.max() < 1.02
    assert fit.effective_size.min() > 500


@pytest.mark.parametrize("basis", [fnp.BSpline(), fnp.Fourier(10)], ids=repr)
def test_a_penalised_curve_lies_near_the_fit(basis, ax):
    fit = fnp.bayesian_quantile_regression(X, WAVE, basis=basis, rng=0)
    mode = fnp.quantile_regression(X, WAVE, basis=basis, penalty=basis.default_penalty(True))
    assert fit.strength == pytest.approx(mode.strength)
    assert (np.abs(fit.predict(X) - mode.predict(X)) < 1.5 * fit.standard_error(X)).all()
    assert fit.r_hat.max() < 1.05
    assert "R-hat" in str(pickle.loads(pickle.dumps(fit)).summary())
    assert fit.plot(ax) is ax


@pytest.mark.parametrize("kind", [fnp.TotalVariation, fnp.Roughness])
def test_a_huge_strength_gives_the_posterior_of_a_line(kind):
    options = {"scale": 0.3, "n_draws": 3000, "rng": 0, "calibrate": False}
    line = fnp.bayesian_quantile_regression(X, LINE, **options)
    fit = fnp.bayesian_quantile_regression(
        X, LINE, basis=fnp.BSpline(), penalty=kind(1e15), **options
    )
    assert_allclose(fit.confidence_band(X), line.confidence_band(X), atol=0.05)


def test_draws_follow_units():
    plain = fnp.bayesian_quantile_regression(X, LINE, 0.8, n_draws=3000, rng=0)
    fit = fnp.bayesian_quantile_regression(1.7e9 + INDEX, 1e-9 * LINE, 0.8, n_draws=3000, rng=0)
    assert_allclose(1e9 * fit.predict(1.7e9 + INDEX), plain.predict(X), atol=0.02)
    assert 1e9 * fit.scale == pytest.approx(plain.scale, rel=0.02)


@pytest.mark.parametrize("wild", [1e3, -1e12])
@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.BSpline()], ids=repr)
def test_a_wild_outlier_hardly_moves_the_posterior(rng, basis, wild):
    x, y = rng.normal(size=(2, 300))
    y[0] = 4 * np.sign(wild)
    plain = fnp.bayesian_quantile_regression(x, y, 0.9, basis=basis, rng=0)
    y[0] = wild
    fit = fnp.bayesian_quantile_regression(x, y, 0.9, basis=basis, rng=0)
    assert_allclose(fit.confidence_band([-1, 0, 1]), plain.confidence_band([-1, 0, 1]), atol=0.1)
    assert fit.scale < 3 * plain.scale


def test_intervals_allow_for_the_drift_under_too_large_a_scale(rng):
    fit = fnp.bayesian_quantile_regression(*rng.normal(size=(2, 300)), 0.9, scale=300, rng=0)
    low, high = fit.coef_interval()
    assert fit.coef[0] > 3
    assert low[0] < 1.2816 < high[0]


def test_degenerate_data():
    exact = fnp.bayesian_quantile_regression(X, 3 * X, rng=0)
    assert_allclose(exact.draws, np.broadcast_to([0, 3], exact.draws.shape), atol=1e-12)
    assert_array_equal(exact.r_hat, 1)
    with pytest.warns(RuntimeWarning, match="aliased"):
        twice = fnp.bayesian_quantile_regression(np.column_stack([X, X]), LINE, rng=0)
    assert_array_equal(twice.draws[..., 2], 0)
    with pytest.raises(ValueError, match="give scale"):
        fnp.bayesian_quantile_regression([0, 1], [3, 5])
    assert fnp.bayesian_quantile_regression([0, 1], [3, 5], scale=1, rng=0).draws.std() > 1


def test_same_bits_on_any_threads(same_bits_on_any_threads):
    same_bits_on_any_threads(lambda: fnp.bayesian_quantile_regression(X, LINE, rng=3).draws)


@pytest.mark.parametrize(
    ("name", "value"),
    [("quantile", 1), ("quantile", [0.1, 0.9]), ("scale", 0), ("n_draws", 1e14), ("n_chains", 0)],
)
def test_bad_options_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        fnp.bayesian_quantile_regression(X, LINE, **{name: value})


@pytest.mark.parametrize("correlation", [0.0, 0.8])
def test_effective_size_of_an_autoregression(rng, correlation):
    draws = signal.lfilter([1], [1, -correlation], rng.normal(size=(4, 10_000, 2)), axis=1)
    expected = 40_000 * (1 - correlation) / (1 + correlation)
    assert_allclose(diagnostics.effective_size(draws), expected, rtol=0.12)
    assert diagnostics.r_hat(draws).max() < 1.01


def test_r_hat_sees_a_shift_a_stretch_and_a_drift(rng):
    draws = rng.normal(size=(4, 1000, 3))
    draws[0, :, 0] += 1
    draws[0, :, 1] *= 3
    draws[:, 500:, 2] += 1
    assert diagnostics.r_hat(draws).min() > 1.05


@pytest.mark.parametrize("scale", [None, 1.0])
@pytest.mark.parametrize("level", [0.5, 0.95])
@pytest.mark.parametrize("kind", [fnp.Ridge, fnp.Lasso])
def test_a_posterior_is_no_wider_than_its_prior(rng, kind, level, scale):
    x, y = rng.normal(size=(40, 3)), 30 * rng.normal(size=40)
    fit = fnp.bayesian_quantile_regression(x, y, level, penalty=kind(50), scale=scale, rng=0)
    prior = (fit.scale / 100) ** 0.5 if kind is fnp.Ridge else 2**0.5 * fit.scale / 50
    assert_allclose(fit.coef_standard_error[1:] / prior, 0.9, atol=0.1001)
