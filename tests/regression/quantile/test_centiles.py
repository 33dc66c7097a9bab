"""Automatic quantile curves: the programme that they state, and what pooling is to bring."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, signal, stats

import fastnp as fnp

LEVELS = [0.05, 0.5, 0.95]
GRID = np.linspace(0.02, 0.98, 49)


def wave(rng, n):
    x = rng.random(n)
    return x, np.sin(6 * x) + (0.2 + 0.5 * x) * rng.normal(size=n)


def true_wave(t, levels=LEVELS):
    return stats.norm.ppf(levels, np.sin(6 * t)[:, None], (0.2 + 0.5 * t)[:, None])


def centiles(x, y, levels=LEVELS, **options):
    return fnp.quantile_regression(x, y, levels, **{"basis": fnp.BSpline()} | options)


def rmse(found, truth):
    return np.sqrt(np.mean(np.square(found - truth)))


@pytest.mark.parametrize("factor", ["absent", None, fnp.Ridge()], ids=str)
def test_each_curve_is_the_optimum_of_the_recorded_programme(factor, rng):
    (x, y), weights, options = wave(rng, 120), rng.uniform(1, 9, 120), {}
    if factor != "absent":
        x = np.c_[x, rng.integers(3, size=120)]
        options = {"basis": fnp.Additive(fnp.BSpline(8), fnp.Categorical())}
        options["penalty"] = ["auto", factor]
    fit = centiles(x, 50 * y + 7, [0.9, 0.2], noncrossing=False, weights=weights, **options)
    design, (levels, centres, penalties, log_scale) = fit.design_matrix(x), fit.pooling
    rows = design * (weights / np.exp(design @ log_scale))[:, None]
    for level, centre, penalty, coef in zip(levels, centres, penalties, fit.coef, strict=True):
        # Some subgradient of the loss balances the gradient of the penalty.
        residuals = 50 * y + 7 - design @ coef
        on = np.abs(residuals) < 1e-5
        left = (
            2 * penalty.T @ penalty @ (coef - centre) - (level - (residuals < 0))[~on] @ rows[~on]
        )
        if on.any():
            left = optimize.lsq_linear(rows[on].T, left, (level - 1, level), method="bvls").fun
        assert np.abs(left).max() < 1e-4 * np.abs(rows).max()
    assert levels[0] > 0.9 > 0.2 > levels[1]
    residuals = (50 * y + 7)[:, None] - design @ fit.coef.T
    assert_allclose(fit.losses, weights @ (residuals * (fit.quantiles - (residuals < 0))))


def test_a_given_penalty_is_not_pooled(rng):
    x, y = wave(rng, 80)
    for penalty in (None, fnp.Roughness(), fnp.TotalVariation(0.1)):
        assert centiles(x, y, penalty=penalty).pooling is None


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(-90, 90), st.floats(-1e4, 1e4))
def test_curves_follow_units_reflection_and_counts(seed, power, shift):
    rng = np.random.default_rng(seed)
    (x, y), counts, unit = wave(rng, 90), rng.integers(1, 3, 90), 10.0**power
    plain = centiles(x, y, weights=counts, weight_type="frequency")
    other = centiles(3 * x.repeat(counts) + 1, -unit * (y.repeat(counts) + shift))
    assert_allclose(
        -other.predict(3 * GRID + 1)[:, ::-1] / unit - shift, plain.predict(GRID), atol=0.02
    )
    errors = other.standard_error(3 * GRID + 1)[:, ::-1] / unit
    assert_allclose(errors, plain.standard_error(GRID), rtol=0.05)


def test_outer_curves_hold_new_points_and_bands_hold_the_truth(rng):
    outside, covered, errors = [], [], []
    for _ in range(40):
        x, y = wave(rng, 150)
        fit, alone = centiles(x, y), centiles(x, y, penalty=fnp.Roughness(0.01), covariance=None)
        low, _, high = stats.norm.cdf(fit.predict(GRID).T, np.sin(6 * GRID), 0.2 + 0.5 * GRID)
        band, truth = fit.confidence_band(GRID), true_wave(GRID)
        outside.append(low + 1 - high)
        covered.append((band.low < truth) & (truth < band.high))
        errors.append([rmse(each.predict(GRID), truth) for each in (fit, alone)])
    assert np.mean(outside) == pytest.approx(0.1, abs=0.015)
    assert 0.92 < np.mean(covered) < 0.99
    assert np.divide(*np.mean(errors, axis=0)) < 0.9


def test_with_many_rows_a_curve_leaves_a_pilot_that_is_wrong(rng):
    x = rng.random(20_000)
    y = rng.normal(size=x.size) + 6 * (rng.random(x.size) < 0.4 * x)  # a second mode grows
    fit, values = centiles(x, y, [0.1, 0.5, 0.9]), np.linspace(-4, 10, 2000)
    cdfs = [(1 - t) * stats.norm.cdf(values) + t * stats.norm.cdf(values, 6) for t in 0.4 * GRID]
    truth = np.array([np.interp(fit.quantiles, cdf, values) for cdf in cdfs])
    centres = fit.design_matrix(GRID) @ fit.pooling.centres.T
    assert rmse(fit.predict(GRID), truth) < min(0.25, rmse(centres, truth) / 2)


@pytest.mark.parametrize("code", [-999, 1e15])
def test_codes_for_missing_values_leave_the_inner_curves(code, rng):
    (x, y), coded = wave(rng, 600), rng.random(600) < 0.06
    fit = centiles(x, np.where(coded, code, y), [0.25, 0.5, 0.75])
    assert rmse(fit.predict(GRID), true_wave(GRID, fit.quantiles)) < 0.15


def test_a_curve_lies_on_the_zeros_of_dry_days(rng):
    x = rng.random(1000)
    y = (rng.random(1000) < 0.1 + 0.3 * x) * rng.gamma(0.8, 10, 1000)
    assert np.abs(centiles(x, y).predict(GRID)[:, :2]).max() < 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_the_top_curve_of_sales_follows_those_that_happen(sign, rng):
    x = rng.random(1000)
    y = (rng.random(1000) < 0.6) * rng.gamma(5, 1 + 3 * x**2)
    truth = stats.gamma.ppf(1 - 0.05 / 0.6, 5, scale=1 + 3 * GRID**2)
    low, _, high = sign * centiles(x, sign * y + 3).predict(GRID).T[::sign] - sign * 3
    assert np.abs(low).max() < 0.01
    assert np.abs(high / truth - 1).mean() < 0.08


def test_a_shape_is_pooled_unless_the_data_go_against_it(rng):
    x = rng.random(300)
    y = np.tanh(6 * x - 3) + 0.2 * rng.normal(size=300)
    assert centiles(x, y, shape="increasing").pooling is not None
    misses = y[:, None] - np.quantile(y, LEVELS)
    assert centiles(x, y, shape="decreasing").loss < 1.001 * np.sum(
        misses * (LEVELS - 1.0 * (misses < 0))
    )


def test_centres_that_cross_at_a_burst_of_noise_leave_the_curves_apart_elsewhere():
    rng = np.random.default_rng(2)
    x = rng.random(500)
    fit = centiles(x, np.where(abs(x - 0.5) < 0.05, 20, 1) * rng.normal(size=500))
    assert rmse(fit.predict(GRID[abs(GRID - 0.5) > 0.2]), stats.norm.ppf(LEVELS)) < 0.4


def test_the_basis_grows_for_seasons(rng):
    t = np.arange(240.0)
    season = 10 * np.sin(2 * np.pi * t / 12)
    fit = centiles(t, season + 2 * rng.normal(size=t.size))
    assert rmse(fit.predict(t), stats.norm.ppf(LEVELS, season[:, None], 2)) < 2


@pytest.mark.parametrize("hourly", [False, True])
def test_runs_of_noise_are_not_chased_and_forecasts_cover(hourly, rng):
    day, dfs, held, covered, cycles = np.arange(104).repeat(15), [], [], [], []
    past, basis = day < 90, fnp.Additive(*[fnp.BSpline()] * 2) if hourly else fnp.BSpline()
    for _ in range(12):
        hour = rng.uniform(0, 24, day.size)
        x, cycle = (np.c_[day, hour], np.sin(hour / 3)) if hourly else (day, 0 * hour)
        effects = signal.lfilter([0.8], [1, -0.6], rng.normal(size=104))
        y = cycle + effects[day] + rng.normal(size=day.size)
        fit = centiles(x[past], y[past], basis=basis)
        low, high = fit.prediction_interval(x[~past], 0.9)
        held.append((low < y[~past]) & (y[~past] < high))
        low, high = fit.confidence_band(x[~past])
        covered.append((low[:, 1] < cycle[~past]) & (cycle[~past] < high[:, 1]))
        dfs.append([each[1] for each in fit.term_df.values()])
        cycles.append(np.polyfit(cycle, fit.predict(x)[:, 1], 1)[0] if hourly else 1)
    assert np.median(dfs, axis=0)[0] < 4
    assert np.mean(cycles) > 0.85  # the other term is not smoothed for them
    assert 0.85 < np.mean(held) < 0.97
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("n", [3, 16, 17, 25, 200])
def test_exact_and_tiny_data(n):
    x = np.linspace(0, 1, n)
    assert_allclose(centiles(x, 2 * x + 1).predict(x).T, [2 * x + 1] * 3, atol=1e-4)
    for y in (np.cos(9 * x), x > 0.99):
        assert np.abs(centiles(x, y).predict(x)).max() < 10


def test_clusters_and_the_bootstrap_widen_and_agree(rng):
    labels = np.arange(40).repeat(10)
    x = rng.random(40)[labels]
    y = np.sin(6 * x) + rng.normal(size=40)[labels] + rng.normal(size=400)
    resampled = {"covariance": "bootstrap", "n_resamples": 60, "rng": 0}
    plain, clustered, again = (
        centiles(x, y, [0.3, 0.7], **options)
        for options in ({}, {"clusters": labels}, {"clusters": labels} | resampled)
    )
    assert clustered.df.mean() < plain.df.mean()
    assert again.standard_error(GRID).mean() == pytest.approx(
        clustered.standard_error(GRID).mean(), rel=0.25
    )
    assert_allclose(np.diag(again.joint_covariance), again.coef_standard_error.ravel() ** 2)


def test_a_repeated_column_beside_a_smooth_is_aliased(rng):
    (x, y), z = wave(rng, 200), rng.normal(size=200)
    bases = [fnp.BSpline(), fnp.Linear(), fnp.Linear()]
    once = centiles(np.c_[x, z], y + z, basis=fnp.Additive(*bases[:2]))
    with pytest.warns(RuntimeWarning, match="aliased"):
        twice = centiles(np.c_[x, z, 2 * z], y + z, basis=fnp.Additive(*bases))
    assert_allclose(twice.coef[:, -2:], np.c_[once.coef[:, -1], np.zeros(3)], atol=0.02)
    assert_allclose(twice.coef_standard_error[:, -2], once.coef_standard_error[:, -1], rtol=0.1)


@pytest.mark.parametrize("n", [100, 300, 1000])
def test_waiting_times_give_a_low_centile_that_stays_near_zero(rng, n):
    """Noise with a hard edge must not make the location chase its own error."""
    for x, y in zip(rng.random((12, n)), rng.exponential(size=(12, n)), strict=True):
        assert np.abs(centiles(x, y).predict(GRID)[:, 0] - 0.05).max() < 3 / np.sqrt(n)


@pytest.mark.parametrize("side", [1, -1])
def test_curves_leave_the_floor_where_the_chance_of_rain_says(rng, side):
    def wet(x):
        return 0.4 + 0.35 * np.sin(6 * x)

    levels, held = np.array([0.1, 0.5, 0.9]), []
    truth = np.log(np.maximum(wet(GRID)[:, None] / (1 - levels), 1))
    for x in rng.random((10, 2000)):
        y = rng.exponential(size=2000) * (rng.random(2000) < wet(x))
        fit = centiles(x, side * y, 0.5 + side * (levels - 0.5))
        curves, (low, high) = side * fit.predict(GRID), fit.confidence_band(GRID)
        assert curves.min() > -0.01
        assert np.abs(curves[:, 0]).max() < 0.01
        assert rmse(curves, truth) < 0.12
        held.append(((low <= side * truth) & (side * truth <= high))[truth > 0])
    assert np.mean(held) > 0.9


def test_simultaneous_bands_hold_curves_that_bend_a_little(rng):
    def law(x):
        return stats.gamma(4, scale=0.1 + np.exp(-4 * x))

    truth, held = law(GRID[:, None]).ppf(LEVELS), []
    for x in rng.random((80, 150)):
        low, high = centiles(x, law(x).rvs(random_state=rng)).confidence_band(
            GRID, simultaneous=True
        )
        held.append(((low <= truth) & (truth <= high)).all(axis=0))
    assert 0.9 < np.mean(held) < 0.995


def test_a_sum_of_terms_keeps_to_the_floor_beside_a_level_that_never_leaves_it(rng):
    x = np.c_[rng.random(600), rng.integers(4, size=600)]
    y = rng.exponential(size=600) * (rng.random(600) < (0.3 + 0.5 * x[:, 0]) * (x[:, 1] > 0))
    curves = centiles(x, y, basis=fnp.Additive(fnp.BSpline(), fnp.Categorical())).predict(x)
    assert curves.min() > -0.05
    assert curves[:, 0].max() < 0.05
