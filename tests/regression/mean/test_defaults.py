"""What a default spline does about many turns, correlated noise, changing spread and forecasts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import fastnp as fnp

SPLINE = fnp.BSpline()


def error(fit, x, truth):
    return np.sqrt(np.mean((fit.predict(x) - truth) ** 2))


def holds(interval, truth):
    return (interval.low <= truth) & (truth <= interval.high)


def autoregression(rng, n, rho):
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]


@pytest.mark.parametrize(("months", "height"), [(120, 10), (1200, 10), (240, 3)])
@pytest.mark.parametrize("fit", [fnp.least_squares, fnp.bayesian_regression])
def test_the_basis_grows_for_years_of_months(rng, months, height, fit):
    t = np.arange(float(months))
    truth = height * np.sin(2 * np.pi * t / 12)
    assert error(fit(t, truth + 2 * rng.normal(size=months), basis=SPLINE), t, truth) < 1.4


def test_only_the_term_that_needs_it_grows(rng):
    x = np.c_[np.arange(600.0), rng.random(600)]
    truth = 10 * np.sin(2 * np.pi * x[:, 0] / 12) + x[:, 1] ** 2
    fit = fnp.least_squares(x, truth + 2 * rng.normal(size=600), basis=SPLINE)
    assert error(fit, x, truth) < 1.4
    assert [each.knots.size > 100 for each in fit.basis.bases] == [True, False]


def test_a_given_size_stays(rng):
    t = np.arange(120.0)
    assert fnp.least_squares(t, np.sin(t / 2), basis=fnp.BSpline(9)).coef.size == 9


def test_a_steep_start_gets_varying_smoothness_that_the_basis_records(rng):
    x, t = rng.random(2000), np.linspace(0.005, 1, 200)
    y = 4 * x**0.3 + 0.2 * rng.normal(size=2000)
    fit = fnp.least_squares(x, y, basis=SPLINE)
    even = fnp.least_squares(x, y, basis=SPLINE, penalty=fnp.Roughness("reml"))
    assert error(fit, t, 4 * t**0.3) < 0.8 * error(even, t, 4 * t**0.3)
    basis = pickle.loads(pickle.dumps(fit.basis))
    again = fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(fit.strength))
    assert_allclose(again.coef, fit.coef, 1e-8)


def test_bands_and_new_points_follow_a_changing_spread(rng):
    t, held = np.array([0.1, 0.9]), []
    for x in rng.random((150, 500)):
        fit = fnp.least_squares(x, np.sin(6 * x) + (0.1 + x) * rng.normal(size=500), basis=SPLINE)
        held.append(holds(fit.confidence_band(t), np.sin(6 * t)))
    assert np.mean(held, axis=0).min() > 0.92
    low, high = fit.prediction_interval(t)
    assert_allclose((high - low) / 3.92, 0.1 + t, 0.3)


@pytest.mark.parametrize("beside", [False, True])
def test_correlated_noise_is_not_chased(rng, beside):
    t, dfs, held = np.arange(400.0), [], []
    for _ in range(20):
        x = np.c_[t, rng.normal(size=400)] if beside else t
        basis = fnp.Additive(SPLINE, fnp.Linear()) if beside else SPLINE
        fit = fnp.least_squares(x, 2 * np.sin(t / 70) + autoregression(rng, 400, 0.7), basis=basis)
        dfs.append(fit.df)
        held.append(holds(fit.confidence_band(x), 2 * np.sin(t / 70)))
    assert np.quantile(dfs, 0.9) < 12
    assert 0.9 < np.mean(held) < 0.995
    if beside:  # a column that is independent of time keeps its ordinary error
        assert fit.coef_standard_error[-1] == pytest.approx(0.05, rel=0.3)


@pytest.mark.parametrize("fit", [fnp.least_squares, fnp.bayesian_regression])
def test_forecasts_of_a_wandering_slope_cover(rng, fit):
    t, held = np.arange(130.0), []
    for _ in range(100):
        truth = 0.03 * rng.normal(size=130).cumsum().cumsum()
        found = fit(t[:100], truth[:100] + 0.3 * rng.normal(size=100), basis=SPLINE)
        held.append(holds(found.confidence_band(t[100:]), truth[100:]))
    assert 0.88 < np.mean(held) < 0.99


def test_the_drift_is_that_of_the_prior_on_more_knots(rng):
    x = np.linspace(0, 1, 200)
    y, t = np.sin(6 * x) + 0.2 * rng.normal(size=200), np.array([1.5, 2.0])
    fit = fnp.least_squares(
        x, y, basis=fnp.BSpline(knots=np.linspace(0, 1, 21)), covariance="model"
    )
    wider = fnp.least_squares(
        x, y, basis=fnp.BSpline(knots=np.linspace(0, 2, 41)), penalty=fnp.Roughness(fit.strength)
    )
    assert_allclose(fit.standard_error(t), wider.standard_error(t), 1e-3)
    for order in (0, 1):
        ours, theirs = (each.confidence_band(t, derivative=order) for each in (fit, wider))
        assert_allclose(ours.high - ours.low, theirs.high - theirs.low, 1e-2)


def test_a_posterior_is_no_wider_than_its_prior(rng):
    x, y = rng.normal(size=(5, 8)), 100 * rng.normal(size=5)
    posterior = fnp.bayesian_regression(x, y, penalty=fnp.Ridge(4.0), sigma=1.0)
    assert (posterior.coef_standard_error[1:] <= 0.5).all()


def test_a_peak_on_scattered_x_is_not_taken_for_correlated_noise(rng):
    kinds = [
        fnp.least_squares(x, y, basis=SPLINE).covariance
        for x in rng.random((300, 50))
        for y in [2 * np.exp(-((x - 0.3) ** 2) / 0.004) + np.sin(5 * x) + rng.normal(0, 0.3, 50)]
    ]
    assert kinds.count("serially correlated") <= 1


def test_correlated_noise_at_scattered_times_is_still_found(rng):
    x, y = np.sort(rng.random(400)), autoregression(rng, 400, 0.8)
    assert fnp.least_squares(x, y, basis=SPLINE).covariance == "serially correlated"
