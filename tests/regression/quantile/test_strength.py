"""Automatic strength: near the truth, and blind to what should not matter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp._core.sample import read_sample
from fastnp._regression.selection import quantile_scores
from fastnp._regression.selection.folds import held_out_shares
from tests.oracles.inputs import WAVE, X

RULES = ["auto", "cv", "gcv", "sic"]
GRID = np.linspace(0.02, 0.98, 50)


@pytest.mark.parametrize("kind", [fnp.TotalVariation, fnp.Roughness])
@pytest.mark.parametrize("rule", RULES)
def test_rules_follow_a_wave_and_flatten_a_line(rng, kind, rule):
    x, noise = rng.uniform(size=600), 0.3 * rng.normal(size=600)
    wave, line = (
        fnp.quantile_regression(x, y + noise, basis=fnp.BSpline(), penalty=kind(rule))
        for y in (np.sin(10 * x), x)
    )
    assert np.std(wave.predict(GRID) - np.sin(10 * GRID)) < 0.075
    assert np.std(line.predict(GRID) - GRID) < 0.035
    assert line.strength > 5 * wave.strength


@pytest.mark.parametrize("kind", [fnp.TotalVariation, fnp.Roughness])
@pytest.mark.parametrize("rule", ["cv", "gcv", "sic"])
def test_order_and_units_change_nothing(rng, kind, rule):
    def curves(x, y, t):
        fit = fnp.quantile_regression(x, y, [0.31, 0.72], basis=fnp.BSpline(), penalty=kind(rule))
        return fit.predict(t)

    rows = rng.permutation(41)
    moved = curves(1.7e9 + 1e6 * X[rows], 1e-9 * (WAVE[rows] + 7), 1.7e9 + 1e6 * X)
    assert_allclose(1e9 * moved - 7, curves(X, WAVE, X), atol=1e-4)


def test_the_recorded_strength_gives_the_same_fit():
    options = {"quantiles": [0.2, 0.5, 0.8], "basis": fnp.BSpline()}
    chosen = fnp.quantile_regression(X, WAVE, penalty=fnp.TotalVariation(), **options)
    again = fnp.quantile_regression(X, WAVE, penalty=fnp.TotalVariation(chosen.strength), **options)
    assert_allclose(again.coef, chosen.coef, atol=1e-8)


@pytest.mark.parametrize("basis", [fnp.BSpline(), fnp.Legendre(12)], ids=repr)
@pytest.mark.parametrize("noise", [0, 1e-5])
def test_nearly_exact_data_is_not_smoothed(rng, basis, noise):
    x = np.linspace(0, 1, 300)
    fit = fnp.quantile_regression(x, x**3 + noise * rng.normal(size=300), basis=basis)
    assert_allclose(fit.predict(x), x**3, atol=1e-4)


@pytest.mark.parametrize("rule", ["cv", "gcv"])
def test_a_fill_value_in_y_is_just_another_outlier(rule):
    mild, wild = (
        fnp.quantile_regression(
            X, np.where(X[20] == X, outlier, WAVE), basis=fnp.BSpline(), penalty=fnp.Roughness(rule)
        )
        for outlier in (50, 1e36)
    )
    assert_allclose(wild.predict(X), mild.predict(X), atol=0.05)


def test_constant_y():
    fit = fnp.quantile_regression(X, np.full(41, 3.0), [0.1, 0.9], basis=fnp.BSpline())
    assert_allclose(fit.confidence_band(X), 3)


def test_each_additive_term_gets_its_own_strength(rng):
    x = rng.uniform(size=(800, 2))
    y = np.sin(10 * x[:, 0]) + x[:, 1] + 0.3 * rng.normal(size=800)
    fit = fnp.quantile_regression(x, y, basis=fnp.Additive(fnp.BSpline(15), fnp.BSpline(15)))
    assert fit.strength[1] > 5 * fit.strength[0]


@pytest.mark.parametrize("rule", RULES)
def test_lasso_with_more_columns_than_rows(rng, rule):
    x = rng.normal(size=(80, 120))
    fit = fnp.quantile_regression(x, 5 * x[:, 0] + rng.normal(size=80), penalty=fnp.Lasso(rule))
    assert np.linalg.norm(fit.coef[1:] - 5 * np.eye(120)[0]) < 1


def test_clustered_noise_is_not_mistaken_for_signal(rng):
    clusters = np.arange(60).repeat(15)
    x = rng.uniform(size=60)[clusters] + 0.002 * rng.normal(size=900)
    y = rng.normal(size=60)[clusters] + 0.3 * rng.normal(size=900)
    blind, aware = (
        fnp.quantile_regression(x, y, basis=fnp.BSpline(), clusters=labels)
        for labels in (None, clusters)
    )
    assert aware.predict(x).std() < 0.6 * blind.predict(x).std()


def test_folds_keep_clusters_whole_whatever_their_labels(rng):
    labels, rows = np.arange(41) % 11, rng.permutation(41)
    shares = held_out_shares(read_sample(X, WAVE, labels={"clusters": labels}))
    assert_array_equal(shares, shares[:, labels])
    assert_array_equal(shares.sum(axis=0), 1)
    renamed = read_sample(X[rows], WAVE[rows], labels={"clusters": -labels[rows]})
    assert_array_equal(held_out_shares(renamed), shares[:, rows])


def test_folds_of_counts_are_those_of_repeated_rows():
    counts = 1 + np.arange(41) % 7
    rows = np.arange(41).repeat(counts)
    counted = held_out_shares(read_sample(X, WAVE.round(), weights=counts, weight_type="frequency"))
    assert_array_equal(held_out_shares(read_sample(X[rows], WAVE[rows].round())), counted[:, rows])


def test_reml_is_refused():
    with pytest.raises(ValueError, match="'reml' needs a Gaussian likelihood"):
        fnp.quantile_regression(X, WAVE, basis=fnp.BSpline(), penalty=fnp.Roughness("reml"))


@pytest.mark.parametrize("kind", [fnp.TotalVariation, fnp.Roughness])
@pytest.mark.parametrize("rule", ["gcv", "sic"])
def test_the_quadratic_loss_of_many_rows_chooses_as_the_exact_one(rng, monkeypatch, kind, rule):
    x = rng.uniform(size=8000)
    y = 1e6 + 1e-3 * (np.abs(x - 0.4) + 0.3 * rng.normal(size=x.size))
    options = {"basis": fnp.BSpline(15), "penalty": kind(rule), "covariance": None}
    quick = fnp.quantile_regression(x, y, **options)
    monkeypatch.setattr(quantile_scores, "_QUADRATIC_TAIL", np.inf)
    exact = fnp.quantile_regression(x, y, **options)
    assert quick.strength != exact.strength
    assert_allclose(quick.predict(GRID) - exact.predict(GRID), 0, atol=1e-5)  # about one error


def test_a_grid_ends_where_a_code_in_x_leaves_the_fit_undetermined(rng):
    for _ in range(12):
        x = np.where(rng.random(90) < 0.1, 999_999_999, rng.integers(18, 90, 90))
        y = rng.integers(1, 6, 90)
        assert fnp.quantile_regression(x, y, 0.7, basis=fnp.BSpline()).duality_gap <= 1e-9
        fit = fnp.quantile_regression(x, y, 0.7, basis=fnp.BSpline(), penalty=fnp.TotalVariation())
        assert fit.duality_gap <= 1e-9
        assert fit.loss <= fnp.quantile_regression(x, y, 0.7).loss + 1e-6
