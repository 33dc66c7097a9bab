"""Absolute-value penalties and shapes."""

import numpy as np
import pytest
import scipy.optimize
import sklearn.linear_model
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.oracles.inputs import INDEX, LINE, WAVE, X

FINE = np.linspace(X[0], X[-1], 5001)
SIGNS = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


def sparse_truth(rng, n, p):
    x = rng.normal(2, 3, (n, p))
    return x, 5 + x[:, :3] @ [2, -1, 1.5] + rng.normal(size=n)


@pytest.mark.parametrize("shape", [(400, 15), (30, 60)])
def test_lasso_matches_scikit_learn_by_strength_and_by_bound(rng, shape):
    x, y = sparse_truth(rng, *shape)
    reference = sklearn.linear_model.Lasso(0.3, tol=1e-13, max_iter=10**6).fit(x, y)
    strength, bound = 2 * len(y) * 0.3, np.abs(reference.coef_).sum()
    for penalty in (fnp.Lasso(strength), fnp.Lasso(bound=bound)):
        fit = fnp.least_squares(x, y, penalty=penalty)
        assert_allclose(fit.coef, np.r_[reference.intercept_, reference.coef_], atol=1e-7)
        assert (
            round(fit.df, 9) == np.count_nonzero(fit.coef) == 1 + np.count_nonzero(reference.coef_)
        )
        assert fit.strength == pytest.approx(strength, rel=1e-5)


@pytest.mark.parametrize(
    ("rule", "shape"), [(rule, (200, 20)) for rule in ("auto", "cv", "sic")] + [("auto", (50, 80))]
)
def test_automatic_lasso_finds_the_signal(rng, rule, shape):
    x, y = sparse_truth(rng, *shape)
    fit = fnp.least_squares(x, y, penalty=fnp.Lasso(rule))
    assert_allclose(fit.coef[1:], np.r_[2, -1, 1.5, np.zeros(shape[1] - 3)], atol=0.25)
    assert 4 <= fit.df < 0.7 * shape[1]


@pytest.mark.parametrize("rule", ["gcv", "cv", "sic"])
def test_automatic_total_variation_follows_units_order_and_counts(rng, rule):
    def fit(x, y, **options):
        penalty = fnp.TotalVariation(rule)
        return fnp.least_squares(x, y, basis=fnp.BSpline(), penalty=penalty, **options)

    counts = rng.integers(1, 3, 41)
    counted = fit(INDEX, WAVE, weights=counts, weight_type="frequency")
    assert np.abs(counted.predict(INDEX) - np.sin(6 * X)).max() < 0.4
    rows = rng.permutation(np.arange(41).repeat(counts))
    moved = fit(1.7e9 + 1e3 * INDEX[rows], 1e-9 * WAVE[rows])
    assert_allclose(
        1e9 * np.array(moved.confidence_band(1.7e9 + 1e3 * INDEX)),
        counted.confidence_band(INDEX),
        atol=1e-5,
    )


def test_lasso_reaches_the_optimum_on_nearly_equal_columns(rng):
    x, y = sparse_truth(rng, 200, 6)
    x = np.c_[x, x[:, :3] + 1e-7 * rng.normal(size=(200, 3)), x[:, 0]]
    fit = fnp.least_squares(x, y, penalty=fnp.Lasso(50))
    slopes, live = 2 * (y - fit.predict(x)) @ x, np.abs(fit.coef[1:]) > 1e-3
    assert np.abs(slopes).max() < 50 + 1e-3
    assert_allclose(slopes[live], 50 * np.sign(fit.coef[1:][live]), atol=1e-3)


def test_huge_total_variation_gives_the_line_on_uneven_knots():
    fit = fnp.least_squares(X**3, LINE, basis=fnp.BSpline(12), penalty=fnp.TotalVariation(1e12))
    line = fnp.least_squares(X**3, LINE)
    assert_allclose(fit.confidence_band(X), line.confidence_band(X), atol=1e-7)
    assert fit.df == pytest.approx(2, abs=1e-9)


@pytest.mark.parametrize(
    "penalty", [fnp.Lasso(0.5), fnp.Ridge(0.5), fnp.Lasso(), fnp.Ridge()], ids=repr
)
@pytest.mark.parametrize(
    "basis", [fnp.BSpline(9), fnp.Fourier(8), fnp.Additive(fnp.BSpline(9))], ids=repr
)
def test_coefficient_penalties_leave_the_level_free(basis, penalty):
    fit, lifted = (
        fnp.least_squares(X, WAVE + level, basis=basis, penalty=penalty) for level in (0, 1000)
    )
    assert_allclose(lifted.predict(X) - 1000, fit.predict(X), atol=1e-6)
    assert np.mean(WAVE - fit.predict(X)) == pytest.approx(0, abs=1e-8)
    assert_allclose(fit.design_matrix(X) @ fit.coef, fit.predict(X), atol=1e-12)


def test_increasing_steps_are_isotonic_regression():
    basis = fnp.BSpline(knots=X, degree=1)
    fit = fnp.least_squares(X, LINE, basis=basis, penalty=None, shape="increasing", weights=INDEX)
    reference = scipy.optimize.isotonic_regression(LINE, weights=INDEX)
    assert_allclose(fit.predict(X), reference.x, atol=1e-8)
    assert fit.df == pytest.approx(len(reference.weights))


@pytest.mark.parametrize("weight", [1.0, 1e9])
@pytest.mark.parametrize("shape", SIGNS)
@pytest.mark.parametrize(
    ("basis", "penalty"),
    [
        (fnp.BSpline(), "auto"),
        (fnp.BSpline(10), fnp.Roughness(1e-4)),
        (fnp.BSpline(10), fnp.TotalVariation(0.01)),
        (fnp.Legendre(7), None),
    ],
    ids=repr,
)
def test_shapes_hold_everywhere(basis, penalty, shape, weight):
    fit = fnp.least_squares(
        X, WAVE, basis=basis, penalty=penalty, shape=shape, weights=np.full(41, weight)
    )
    derivative, sign = SIGNS[shape]
    assert (sign * fit.predict(FINE, derivative=derivative)).min() > -1e-10
    assert np.var(WAVE - fit.predict(X)) <= np.var(WAVE) + 1e-9


def test_a_shaped_series_is_nearly_the_best_one():
    fit = fnp.least_squares(X, LINE, basis=fnp.Fourier(7), penalty=None, shape="increasing")
    design, rises = fit.design_matrix(X), np.diff(fit.design_matrix(FINE[::20]), axis=0)
    relaxed = scipy.optimize.minimize(
        lambda coef: np.sum((LINE - design @ coef) ** 2), np.zeros(7), method="SLSQP", tol=1e-12,
        constraints=scipy.optimize.LinearConstraint(rises, 0),
    )  # fmt: skip
    assert np.sum((LINE - fit.predict(X)) ** 2) == pytest.approx(relaxed.fun, rel=1e-4)


def test_additive_terms_mix_penalties_and_shapes(rng):
    x = rng.random((400, 3))
    truth = x[:, 0] ** 3 + np.abs(x[:, 1] - 0.5) - x[:, 2]
    fit = fnp.least_squares(
        x, truth + 0.1 * rng.normal(size=400),
        basis=fnp.Additive(fnp.BSpline(12), fnp.BSpline(15, degree=1), fnp.Linear()),
        penalty=["auto", fnp.TotalVariation(), None], shape=["increasing", "convex", None],
    )  # fmt: skip
    assert np.std(fit.predict(x) - truth) < 0.025
    assert fit.predict(x, derivative=1)[:, 0].min() > -1e-10
    assert (fit.strength > 0).tolist() == [True, True, False]
    assert 5 < fit.df < 20


def test_a_shape_on_thousands_of_knots(rng):
    x = rng.random(3000)
    y = np.maximum(x, 0.5) + 0.1 * rng.normal(size=3000)
    fit = fnp.least_squares(x, y, basis=fnp.BSpline(knots=np.unique(x)), shape="increasing")
    assert np.diff(fit.coef).min() >= 0
    assert np.abs(fit.predict(x) - np.maximum(x, 0.5)).max() < 0.04


@pytest.mark.parametrize("n", [6, 300])
@pytest.mark.parametrize("strength", [1e9, 1e300])
def test_a_shape_under_a_stiff_penalty_is_the_line_or_the_mean(n, strength):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.random(n)
        y = rng.normal(size=n) - 30 * x
        options = {"basis": fnp.BSpline(), "penalty": fnp.Roughness(strength)}
        line = np.polyval(np.polyfit(x, y, 1), x)
        for shape, expected in [("concave", line), ("increasing", y.mean())]:
            fit = fnp.least_squares(x, y, shape=shape, **options)
            np.testing.assert_allclose(fit.predict(x), expected, atol=1e-6)


@pytest.mark.parametrize("skewed", ["x", "weights"])
@pytest.mark.parametrize("shape", ["increasing", "concave"])
def test_a_shape_on_very_skewed_data_beats_the_mean(rng, skewed, shape):
    z = np.sort(rng.normal(size=300))
    y = np.sin(np.linspace(0, 4, 300)) + 0.2 * rng.normal(size=300)
    x, weights = (np.exp(8 * z), None) if skewed == "x" else (z, np.exp(20 * rng.permutation(z)))
    fit = fnp.least_squares(x, y, basis=fnp.BSpline(), shape=shape, weights=weights)
    fitted = fit.predict(x)
    about_mean = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    assert np.average((y - fitted) ** 2, weights=weights) <= about_mean * (1 + 1e-9)
    assert shape == "concave" or np.diff(fitted).min() >= -1e-15


@pytest.mark.parametrize("basis", [fnp.BSpline(9), fnp.Fourier(8), fnp.Legendre(8)], ids=repr)
@pytest.mark.parametrize("order", [1, 2])
def test_bound_and_strength_agree_under_a_shape(rng, basis, order):
    x = rng.uniform(3, 10, 120)
    y = np.sin(x) - x / 3 + 0.3 * rng.normal(size=120)
    t = np.linspace(x.min(), x.max(), 20001)
    options = {"basis": basis, "shape": "decreasing"}
    priced = fnp.least_squares(x, y, penalty=fnp.Roughness(0.7, order), **options)
    bound = np.trapezoid(priced.predict(t, derivative=order) ** 2, t)
    bounded = fnp.least_squares(x, y, penalty=fnp.Roughness(order=order, bound=bound), **options)
    assert bounded.strength == pytest.approx(0.7, rel=1e-4)
    np.testing.assert_allclose(bounded.predict(x), priced.predict(x), atol=1e-6)


def test_projection_agrees_with_the_interior_point(rng, monkeypatch):
    x = rng.random(200)
    y = np.sin(6 * x) + 0.3 * rng.normal(size=200)
    projected = fnp.least_squares(x, y, basis=fnp.BSpline(), shape="concave")
    monkeypatch.setattr("fastnp._regression.solvers.projection._MOST_WORK", 0)
    other = fnp.least_squares(x, y, basis=fnp.BSpline(), shape="concave")
    np.testing.assert_allclose(projected.predict(x), other.predict(x), atol=1e-7)
    assert projected.df == pytest.approx(other.df)


def test_an_automatic_lasso_stops_where_the_fit_is_undetermined(rng):
    x = np.exp(8 * rng.normal(size=300))
    y = np.tanh(np.log(x)) + 0.2 * rng.normal(size=300)
    fit = fnp.least_squares(x, y, basis=fnp.Legendre(7), penalty=fnp.Lasso())
    assert np.mean((y - fit.predict(x)) ** 2) <= y.var() * (1 + 1e-9)


def test_increasing_columns_are_non_negative_least_squares(rng):
    x = rng.normal(size=(100, 8))
    y = x @ np.linspace(-1, 1, 8) + rng.normal(size=100)
    fit = fnp.least_squares(x, y, basis=fnp.Linear(intercept=False), shape="increasing")
    slopes = x.T @ (y - x @ fit.coef)
    assert 0 < np.count_nonzero(fit.coef) == np.count_nonzero(fit.coef > 0) == round(fit.df, 9) < 8
    np.testing.assert_allclose(slopes[fit.coef > 0], 0, atol=1e-10)
    assert (slopes[fit.coef == 0] < 0).all()
