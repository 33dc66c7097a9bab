"""Least-squares curves on x with heavy tails, far outliers or few values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnp as fnp

T = np.linspace(0.05, 0.95, 7)


@pytest.mark.parametrize("rule", ["reml", "gcv"])
@pytest.mark.parametrize("far", [[1e9], [-1e9], [-1e9, 1e9]])
def test_far_outliers_of_x_leave_the_rest_of_the_curve_alone(rng, rule, far):
    x = rng.random(2000)
    y = np.sin(12 * x) + 0.3 * rng.normal(size=x.size)
    knots, t = np.linspace(0, 1, 41), np.linspace(0.05, 0.95, 30)
    penalty = fnp.Roughness(rule)
    clean = fnp.least_squares(x, y, basis=fnp.BSpline(knots=knots), penalty=penalty)
    basis = fnp.BSpline(knots=np.sort(np.append(knots, far)))
    fit = fnp.least_squares(
        np.append(x, far), np.append(y, np.zeros(len(far))), basis=basis, penalty=penalty
    )
    assert fit.df == pytest.approx(clean.df + len(far), abs=1)
    np.testing.assert_allclose(fit.predict(t), clean.predict(t), atol=5e-3)
    np.testing.assert_allclose(fit.standard_error(t), clean.standard_error(t), rtol=0.03)


@pytest.mark.parametrize("additive", [False, True])
@pytest.mark.parametrize(("truth", "n"), [(np.tanh, 200), (np.sin, 2000)], ids=["flat", "waving"])
def test_bands_cover_on_heavy_tailed_x(rng, truth, n, additive):
    t, held = np.tan(np.linspace(-1.5, 1.5, 61)), []
    for _ in range(40):
        x, basis, points = rng.standard_cauchy(n), fnp.BSpline(), t
        y = truth(x) + 0.3 * rng.normal(size=n)
        if additive:
            x, basis, points = (
                np.c_[rng.random(n), x],
                fnp.Additive(fnp.Linear(), basis),
                np.c_[0 * t + 0.5, t],
            )
        low, high = fnp.least_squares(x, y, basis=basis).confidence_band(points)
        held.append((low <= truth(t)) & (truth(t) <= high))
    assert 0.93 < np.mean(held) < 0.99


def test_bands_cover_a_curve_that_turns_where_skewed_x_is_dense(rng):
    t, held = np.exp(np.linspace(-3, 3, 31)), []
    for x in rng.lognormal(0, 2, (40, 200)):
        y = np.sin(2 * np.log(x)) + 0.3 * rng.normal(size=x.size)
        low, high = fnp.least_squares(x, y, basis=fnp.BSpline()).confidence_band(t)
        held.append((low <= np.sin(2 * np.log(t))) & (np.sin(2 * np.log(t)) <= high))
    assert 0.92 < np.mean(held) < 0.99


@pytest.mark.parametrize("columns", [1, 2])
def test_heavy_tails_follow_units_counts_and_order(rng, columns):
    x, counts = rng.standard_cauchy((300, columns)).round(1), rng.integers(1, 4, 300)
    y, t = np.tanh(x).sum(axis=1) + 0.3 * rng.normal(size=300), np.tile(T, (columns, 1)).T
    basis = fnp.BSpline() if columns == 1 else fnp.Additive(fnp.BSpline(), fnp.BSpline())
    fit = fnp.least_squares(x, y, basis=basis, weights=counts, weight_type="frequency")
    rows = rng.permutation(np.arange(300).repeat(counts))
    x, y = x[rows], y[rows]
    moved = fnp.least_squares(7 + 1e3 * x, y, basis=basis)
    penalty = [fnp.Roughness(each) for each in np.ravel(fit.strength)]
    given = fnp.least_squares(x, y, basis=fit.basis, penalty=penalty if columns > 1 else penalty[0])
    assert_allclose(moved.confidence_band(7 + 1e3 * t), fit.confidence_band(t), atol=1e-6)
    assert_allclose(given.coef, fit.coef, atol=1e-8)
    assert "stiffness" in repr(fit.basis)


def test_a_heavy_tail_is_cut_up_only_where_the_curve_needs_it(rng):
    x, noise = rng.standard_cauchy(2000), 0.3 * rng.normal(size=2000)
    light, flat, waving = (
        fnp.least_squares(at, truth(at) + noise, basis=fnp.BSpline()).coef.size
        for at, truth in [(np.arctan(x), np.sin), (x, np.tanh), (x, np.sin)]
    )
    assert light <= flat < light + 12 < waving


@pytest.mark.parametrize("size", [None, 20])
@pytest.mark.parametrize(
    "penalty", ["auto", *map(fnp.Roughness, ["gcv", "cv", "sic"]), fnp.TotalVariation()], ids=repr
)
def test_two_values_of_x_give_the_straight_line_and_its_errors(rng, size, penalty):
    x, t = np.arange(200) % 2, np.array([0, 0.5, 1])
    for unit in (1, 3.7e9, 1e-3):
        y = x + rng.normal(size=x.size)
        fit = fnp.least_squares(x * unit, y, basis=fnp.BSpline(size), penalty=penalty)
        line = fnp.least_squares(x, y)
        assert_allclose(fit.predict(t * unit), line.predict(t), atol=1e-8)
        assert_allclose(fit.standard_error(t * unit), line.standard_error(t), rtol=0.02)


@pytest.mark.parametrize(
    "basis",
    [fnp.BSpline(75), fnp.BSpline(knots=np.arange(50)), fnp.Additive(fnp.BSpline(60, degree=5))],
    ids=["size", "knots", "additive"],
)
def test_more_functions_than_values_of_x_give_the_mean_at_each(rng, basis):
    x = np.arange(500) % 50
    y = np.sin(x) + 0.3 * rng.normal(size=x.size)
    means = np.bincount(x, y) / 10
    with pytest.warns(RuntimeWarning, match="aliased"):
        fit = fnp.least_squares(x, y, basis=basis, penalty=None)
    assert_allclose(fit.predict(x[:50]), means, atol=1e-9)
    assert_allclose(fit.sigma, np.linalg.norm(y - means[x]) / 450**0.5)
    assert np.abs(fit.predict(x[:49] + 0.5)).max() < 100


def test_growth_ends_when_new_knots_merge():
    rng = np.random.default_rng(3150)
    labels = rng.permutation(np.arange(9).repeat([3, 12, 25, 40, 60, 100, 100, 250, 900]))
    u = rng.random(labels.size)
    x, y = np.exp(8 * u**3), u**3 + 0.1 * rng.normal(size=u.size)
    kept = (rng.random(u.size) >= 0.01) & (labels == 8)
    fit = fnp.least_squares(x[kept], y[kept], basis=fnp.BSpline())
    assert np.std(fit.predict(x[kept]) - u[kept] ** 3) < 0.03


@pytest.mark.parametrize("truth", [np.sqrt, np.log1p])
def test_a_long_tail_has_knots_enough_for_its_curve(rng, truth):
    t, worst = np.geomspace(20, 200, 30), []
    for x in rng.lognormal(0, 2, (20, 3000)):
        fit = fnp.least_squares(x, truth(x) + 0.3 * rng.normal(size=3000), basis=fnp.BSpline())
        worst.append(np.abs((fit.predict(t) - truth(t)) / fit.standard_error(t)).max())
    assert np.mean(worst) < 2
