"""The fit itself: optimal for every basis, penalty and shape, and never crossing."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.datasets
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastnp as fnp
from tests.oracles.inputs import INDEX, LINE, WAVE, X
from tests.oracles.quantile_fit import check_loss, least_objective

DECILES = np.arange(1, 10) / 10
FINE = np.linspace(X[0], X[-1], 2001)
# R: rq(y ~ x, tau = 0.9, method = "br")
COEF, LOSS = np.array([1.898412, 2.110773]), 4.516443


def test_line_agrees_with_r():
    fit = fnp.quantile_regression(X, LINE, 0.9)
    assert_allclose(fit.coef, COEF, atol=1e-6)
    assert fit.loss == pytest.approx(LOSS, abs=1e-6)
    assert fit.duality_gap <= 1e-9
    weighted = fnp.quantile_regression(X, LINE, 0.9, weights=INDEX)
    assert_allclose(weighted.coef, [1.903801, 2.104635], atol=1e-6)


def test_engel_agrees_with_r():
    # R: rq(foodexp ~ income, tau = c(0.1, 0.5, 0.9), data = engel)
    engel = statsmodels.datasets.engel.load_pandas().data
    fit = fnp.quantile_regression(engel.income, engel.foodexp, [0.1, 0.5, 0.9], noncrossing=False)
    expected = [[110.1415742, 0.40176576], [81.48224742, 0.56018055], [67.35087208, 0.68629948]]
    assert_allclose(fit.coef, expected, rtol=1e-7)
    assert_allclose(fit.losses, [3869.932161, 8779.966324, 3391.983711], rtol=1e-9)
    assert fit.loss == pytest.approx(fit.losses.sum())


def test_tied_counts_of_doctor_visits():
    visits = statsmodels.datasets.randhie.load_pandas().data[::10]
    fit = fnp.quantile_regression(visits.drop(columns="mdvis"), visits.mdvis, 0.75)
    design = fit.design_matrix(visits)
    assert fit.loss == pytest.approx(least_objective(design, visits.mdvis, 0.75), rel=1e-9)
    assert ((fit.coef_standard_error > 0) & np.isfinite(fit.coef_standard_error)).all()


@pytest.mark.parametrize(
    ("x_unit", "y_unit"),
    [(1, 1e-9), (1, 1e-6), (1e-10, 1), (1e9, 1e9), (1e150, 1e200), (1, 1e-200)],
)
def test_units(x_unit, y_unit):
    plain = fnp.quantile_regression(X, LINE, 0.9)
    fit = fnp.quantile_regression(X * x_unit, LINE * y_unit, 0.9)
    units = y_unit / np.array([1, x_unit])
    assert_allclose(fit.coef / units, plain.coef, rtol=1e-9)
    assert_allclose(fit.coef_standard_error / units, plain.coef_standard_error, rtol=1e-7)


def test_y_too_large_to_add_up_is_refused():
    with pytest.raises(ValueError, match="rescale"):
        fnp.quantile_regression(X, 1e307 * LINE)


def test_timestamps():
    plain, fit = (fnp.quantile_regression(x, LINE, 0.9) for x in (X, 1.7e9 + INDEX))
    assert fit.coef[1] == pytest.approx(2.110773 / 41, rel=1e-6)
    assert_allclose(fit.standard_error(1.7e9 + INDEX), plain.standard_error(X), rtol=1e-5)


def test_a_repeated_column_is_named():
    with pytest.warns(RuntimeWarning, match="aliased.*again"):
        fit = fnp.quantile_regression(pd.DataFrame({"x": X, "again": X}), LINE, 0.9)
    assert fit.aliased == ("again",)
    assert fit.loss == pytest.approx(LOSS, abs=1e-6)
    assert "Aliased" in str(fit.summary())
    plain = fnp.quantile_regression(X, LINE, 0.9)
    assert_allclose(fit.coef_standard_error[:2], plain.coef_standard_error, rtol=1e-6)


def test_a_dummy_with_a_single_one():
    x = np.column_stack([X, INDEX == 7])
    fit = fnp.quantile_regression(x, LINE, 0.9)
    assert fit.loss == pytest.approx(least_objective(fit.design_matrix(x), LINE, 0.9))
    assert 0.3 < fit.coef_standard_error[2] < 5  # of the order of one observation's noise


def test_resampled_integers_end_at_the_optimum(rng):
    for _ in range(20):
        rows = rng.integers(41, size=41)
        x, y = np.round(4 * X[rows]), np.round(LINE[rows])
        fit = fnp.quantile_regression(x, y)
        assert fit.loss == pytest.approx(least_objective(fit.design_matrix(x), y, 0.5))


def test_huge_total_variation_leaves_the_line():
    basis = fnp.BSpline(knots=[0, 0.03, 0.1, 0.5, 0.55, 1])
    fit = fnp.quantile_regression(X, X, basis=basis, penalty=fnp.TotalVariation(1e12))
    assert_allclose(fit.predict(FINE), FINE, atol=1e-9)
    noisy = fnp.quantile_regression(X, LINE, 0.9, basis=basis, penalty=fnp.TotalVariation(1e12))
    assert_allclose(noisy.predict(FINE), COEF[0] + COEF[1] * FINE, atol=1e-5)
    line = fnp.quantile_regression(X, LINE, 0.9)
    assert_allclose(noisy.standard_error(X), line.standard_error(X), rtol=0.5)


def test_deciles_that_cross_when_fitted_separately():
    options = {"basis": fnp.BSpline(7), "penalty": None}
    separate = fnp.quantile_regression(X, WAVE, DECILES, noncrossing=False, **options)
    assert (np.diff(separate.predict(X)) < -1e-9).any(axis=1).sum() > 15
    joint = fnp.quantile_regression(X, WAVE, DECILES, **options)
    assert np.diff(joint.design_matrix(FINE) @ joint.coef.T).min() > -1e-12
    least = least_objective(joint.design_matrix(X), WAVE, DECILES, order=np.eye(7))
    assert joint.loss == pytest.approx(least, rel=1e-9)


@pytest.mark.parametrize(
    "basis", [fnp.Legendre(6), fnp.Fourier(6), fnp.Fourier(5, period=1.0)], ids=repr
)
def test_a_series_is_ordered_on_the_whole_interval(basis):
    fit = fnp.quantile_regression(X, WAVE, DECILES, basis=basis, penalty=None)
    fine = fit.design_matrix(FINE)
    assert np.diff(fine @ fit.coef.T).min() > -1e-9
    least = least_objective(fit.design_matrix(X), WAVE, DECILES, order=fine[::4])
    assert least - 1e-8 <= fit.loss <= least * 1.001


@pytest.mark.parametrize(
    "basis", [fnp.Linear(), fnp.Additive(fnp.BSpline(5), fnp.Linear())], ids=repr
)
def test_several_columns_are_ordered_at_the_rows(basis):
    x, each = np.column_stack([X, np.cos(INDEX)]), np.arange(1.0, 10.0)
    fit = fnp.quantile_regression(
        x, WAVE, DECILES, basis=basis, penalty=None, quantile_weights=each
    )
    design = fit.design_matrix(x)
    assert np.diff(design @ fit.coef.T).min() > -1e-9
    least = least_objective(design, WAVE, DECILES, level_weights=each, order=design)
    assert fit.loss == pytest.approx(least, rel=1e-9)
    far = 50 * x - 25
    assert np.diff(fit.design_matrix(far) @ fit.coef.T).min() < 0
    assert np.diff(fit.predict(far)).min() >= 0


@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.BSpline(8), fnp.Legendre(5)], ids=repr)
@pytest.mark.parametrize("kind", [fnp.Ridge, fnp.Lasso, fnp.Roughness, fnp.TotalVariation])
@pytest.mark.parametrize("shape", [None, "increasing"])
def test_every_combination_fits_or_says_why_not(basis, kind, shape):
    def fit_with(penalty):
        return fnp.quantile_regression(
            X, WAVE + 4 * X, [0.3, 0.4, 0.5], basis=basis, penalty=penalty, shape=shape
        )

    takers = {fnp.Roughness: (fnp.BSpline, fnp.Legendre), fnp.TotalVariation: fnp.BSpline}
    if not isinstance(basis, takers.get(kind, object)):
        with pytest.raises(ValueError, match="penalty"):
            fit_with(kind(0.1))
        return
    weak, strong, chosen = map(fit_with, (kind(0.001), kind(20.0), kind()))
    assert weak.loss < strong.loss
    for fit in weak, strong, chosen:
        curves = fit.design_matrix(FINE) @ fit.coef.T
        assert fit.duality_gap <= 1e-8
        assert np.diff(curves).min() > -1e-8
        assert shape is None or np.diff(curves, axis=0).min() > -1e-9
        assert (fit.standard_error(X) > 0).all()


def test_lasso_agrees_with_the_primal_programme(rng):
    x = rng.normal(size=(60, 80)) * rng.uniform(0.1, 10, 80)
    y, weights = x[:, 0] + rng.normal(size=60), rng.uniform(1, 3, 60)
    fit = fnp.quantile_regression(x, y, 0.3, penalty=fnp.Lasso(25.0), weights=weights)
    least = least_objective(
        fit.design_matrix(x), y, 0.3, weights=weights, absolute=25 * np.eye(81)[1:]
    )
    assert fit.loss + 25 * np.abs(fit.coef[1:]).sum() == pytest.approx(least, rel=1e-9)
    assert np.isfinite(fit.coef_covariance).all()


def test_ridge_is_the_least_of_its_objective():
    fit = fnp.quantile_regression(X, LINE, 0.7, penalty=fnp.Ridge(0.6))
    slopes = fit.coef[1] + np.linspace(-0.5, 0.5, 1001)
    residuals = LINE - slopes[:, None] * X
    residuals -= np.quantile(residuals, 0.7, axis=1, method="inverted_cdf", keepdims=True)
    objectives = check_loss(residuals, 0.7).sum(axis=1) + 0.6 * slopes**2
    assert fit.loss + 0.6 * fit.coef[1] ** 2 == pytest.approx(objectives.min(), rel=1e-8)


@pytest.mark.parametrize(("kind", "power"), [(fnp.Lasso, 1), (fnp.Ridge, 2)])
def test_a_bound_and_its_strength_agree(kind, power):
    x = np.column_stack([X, np.cos(INDEX)])
    bounded = fnp.quantile_regression(x, LINE, penalty=kind(bound=0.8))
    assert (np.abs(bounded.coef[1:]) ** power).sum() == pytest.approx(0.8)
    fit = fnp.quantile_regression(x, LINE, penalty=kind(bounded.strength))
    objective = fit.loss + fit.strength * (np.abs(fit.coef[1:]) ** power).sum()
    assert objective == pytest.approx(bounded.loss + fit.strength * 0.8, rel=1e-7)


@pytest.mark.parametrize(("shape", "order", "sign"), [("decreasing", 1, -1), ("concave", 2, -1)])
def test_shapes_hold(shape, order, sign):
    fit = fnp.quantile_regression(X, WAVE, [0.25, 0.75], basis=fnp.BSpline(), shape=shape)
    assert (sign * fit.predict(FINE, derivative=order)).min() > -1e-7


def test_sparse_equals_dense(rng):
    x = sparse.random_array((400, 12), density=0.2, rng=rng, format="csr")
    y = x @ np.arange(12.0) + rng.normal(size=400)
    thin, full = (fnp.quantile_regression(each, y, [0.4, 0.6]) for each in (x, x.toarray()))
    assert_allclose(thin.predict(x), full.predict(x.toarray()), atol=1e-8)
    assert_allclose(thin.coef_covariance, full.coef_covariance, rtol=1e-5, atol=1e-9)


def test_levels_keep_their_order():
    rising, mixed = (
        fnp.quantile_regression(X, LINE, q) for q in ([0.2, 0.5, 0.9], [0.9, 0.2, 0.5])
    )
    assert_array_equal(mixed.quantiles, [0.9, 0.2, 0.5])
    assert_array_equal(mixed.predict([-99, 0.5, 99]), rising.predict([-99, 0.5, 99])[:, [2, 0, 1]])
    assert_array_equal(mixed.coef_covariance, rising.coef_covariance[[2, 0, 1]])
    assert fnp.quantile_regression(X, LINE, [0.5]).predict(X).shape == (41, 1)
    assert np.ndim(fnp.quantile_regression(X, LINE).predict(0.5)) == 0


def test_cdf_places_observations_among_the_curves():
    fit = fnp.quantile_regression(X, WAVE, [0.9, 0.1, 0.5], basis=fnp.BSpline(5), penalty=None)
    high, low, middle = fit.predict(X).T
    assert_allclose(fit.cdf(X, [low, middle, high]).T, [[0.1, 0.5, 0.9]] * 41)
    assert_allclose(fit.cdf(X, (low + middle) / 2), 0.3)
    levels = fit.cdf(0.5, np.linspace(-9, 9, 999))
    assert (np.diff(levels) >= 0).all()
    assert_allclose(levels[[0, -1]], [0, 1], atol=1e-9)
    assert np.isnan([fit.cdf(np.nan, 0), fit.cdf(0.5, np.nan)]).all()
    with pytest.raises(ValueError, match="one y for each point"):
        fit.cdf(X, [1, 2])
    with pytest.raises(ValueError, match="several quantiles"):
        fnp.quantile_regression(X, WAVE).cdf(0.5, 0)


def test_result_pickles_prints_and_plots(ax):
    fit = fnp.quantile_regression(X, WAVE, [0.1, 0.9], basis=fnp.Legendre(5))
    assert_array_equal(pickle.loads(pickle.dumps(fit)).confidence_band(X), fit.confidence_band(X))
    assert "strength" in repr(fit)
    assert "non-crossing" in str(fit.summary())
    assert [line.get_label() for line in fit.plot(ax).lines] == ["τ=0.1", "τ=0.9"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("quantiles", 0), ("quantiles", 50), ("quantiles", []), ("quantiles", [0.5, 0.5]),
        ("quantiles", np.nan), ("quantiles", [[0.5]]), ("quantile_weights", [1, 2]),
        ("quantile_weights", [-1]), ("covariance", "model"), ("noncrossing", "yes"),
        ("clusters", np.zeros(41)), ("n_resamples", 1), ("weight_type", "precision"),
        ("solver", "simplex"),
    ],
)  # fmt: skip
def test_bad_options_are_named(name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        fnp.quantile_regression(X, LINE, **{name: value})


@pytest.mark.filterwarnings("ignore:aliased")
@given(
    rows=st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=25),
    levels=st.sets(st.sampled_from([0.01, 0.25, 0.5, 0.9]), min_size=1),
)
def test_tiny_tied_data_is_optimal(rows, levels):
    (x, y), levels = np.transpose(rows), sorted(levels)
    fit = fnp.quantile_regression(x, y, levels)
    design = fit.design_matrix(x)
    assert fit.loss == pytest.approx(least_objective(design, y, levels, order=design), abs=1e-9)
    assert len(rows) <= 2 or np.isfinite(fit.coef_standard_error).all()


@pytest.mark.parametrize(("n", "count", "seed"), [(12, 5, 1), (30, 9, 4)])
def test_series_curves_that_touch(n, count, seed):
    rng = np.random.default_rng(seed)
    x, levels = rng.normal(size=n), np.arange(1, count + 1) / (count + 1)
    y = np.sin(x) + rng.normal(size=n)
    fit = fnp.quantile_regression(x, y, levels, basis=fnp.Legendre(6), penalty=None)
    fine = fit.design_matrix(np.linspace(x.min(), x.max(), 500))
    assert np.diff(fine @ fit.coef.T).min() > -1e-9
    least = least_objective(fit.design_matrix(x), y, levels, order=fine)
    assert fit.loss == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_columns_whose_zeros_are_rounded(rng, form):
    angles = np.pi / 2 * rng.choice([0, 1, 2, 2, 3, 6], 200)
    x, y = np.column_stack([np.sin(angles), np.cos(angles)]), rng.normal(size=200)
    fit, exact = (fnp.quantile_regression(form(each), y, 0.31) for each in (x, x.round()))
    assert_allclose(fit.coef, exact.coef, atol=1e-12)


def test_waves_on_whole_months(rng):
    month, basis = rng.integers(120, size=300), fnp.Fourier(13, period=12)
    y = np.sin(month * np.pi / 6) + rng.normal(size=300)
    with pytest.warns(RuntimeWarning, match="aliased.*sin6"):
        fit = fnp.quantile_regression(month, y, basis=basis, penalty=None)
    assert fit.loss == pytest.approx(least_objective(np.eye(12)[month % 12], y, 0.5), rel=1e-9)
    smooth = fnp.quantile_regression(month, y, [0.1, 0.5, 0.9], basis=basis)
    t = np.linspace(0, 12, 50)
    assert_allclose(smooth.predict(t)[:, 1], np.sin(t * np.pi / 6), atol=0.5)


@pytest.mark.parametrize("basis", [fnp.BSpline(), fnp.Legendre(5)], ids=repr)
def test_y_whose_zeros_are_rounded(rng, basis):
    x, other = rng.uniform(size=(2, 300))
    y = rng.lognormal(size=300) * (rng.uniform(size=300) < 0.3)
    rounded = y + ((other + 0.3) - other - 0.3)
    fit, exact = (fnp.quantile_regression(x, each, basis=basis) for each in (rounded, y))
    assert_allclose(fit.confidence_band(X), exact.confidence_band(X), atol=1e-6)


def test_wild_y_under_a_squared_penalty():
    rng = np.random.default_rng(3)
    x, coded, y = rng.uniform(size=300), rng.random(300) < 0.05, rng.normal(size=300)
    options = {"quantiles": [0.1, 0.5, 0.9], "basis": fnp.Legendre(5), "covariance": None}
    wild = fnp.quantile_regression(x, np.where(coded, 1e15, y), penalty=fnp.Roughness(), **options)
    penalty = fnp.Roughness(wild.strength)
    mild = fnp.quantile_regression(x, np.where(coded, 1e9, y), penalty=penalty, **options)
    assert_allclose(wild.coef, mild.coef, rtol=1e-6, atol=1e-6)


def test_a_spline_with_more_functions_than_distinct_x_follows_units(rng):
    t = np.linspace(0, 1, 23)
    for _ in range(5):
        x = rng.integers(12, size=500) / 11
        y = np.sin(3 * x) + 0.3 * rng.normal(size=500)
        plain = fnp.quantile_regression(x, y, 0.47, basis=fnp.BSpline())
        other = fnp.quantile_regression(7 * x[::-1] + 3, y[::-1], 0.47, basis=fnp.BSpline())
        assert other.strength == pytest.approx(7**3 * plain.strength, rel=1e-5)
        assert_allclose(other.standard_error(7 * t + 3), plain.standard_error(t), rtol=1e-4)


@pytest.mark.parametrize("far", [1e4, 1e7])
def test_a_far_x_in_a_sum_of_terms(far):
    rng = np.random.default_rng(4)
    x = rng.uniform(size=(500, 2))
    y, x[0, 0] = np.sin(5 * x[:, 0]) + x[:, 1] + rng.normal(size=500), far
    basis = fnp.Additive(fnp.BSpline(6), fnp.Linear())
    fit = fnp.quantile_regression(x, y, [0.1, 0.5, 0.9], basis=basis)
    assert_allclose((y[:, None] < fit.predict(x)).mean(axis=0), fit.quantiles, atol=0.02)
    assert_allclose(fit.coef[1, -1], 1, atol=0.5)


def test_many_series_curves_with_no_sound_vertex():
    # The loss is that of `least_objective`, with the curves ordered at 600 points.
    rng = np.random.default_rng(5)
    x = rng.normal(size=400)
    y, levels = np.sin(x) + rng.normal(size=400), np.arange(1, 20) / 20
    fit = fnp.quantile_regression(x, y, levels, basis=fnp.Legendre(6), penalty=None)
    assert fit.loss == pytest.approx(2244.5945, rel=1e-6)


@pytest.mark.parametrize("share", [0.02, 0.2])
def test_a_huge_code_in_x_acts_as_a_dummy(share):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 2))
    y, coded = x @ [1, 2] + rng.normal(size=500), rng.random(500) < share
    x[coded, 0] = 999_999_999
    least = least_objective(np.column_stack([np.ones(500), coded, x[:, 1]]), y, 0.41)
    assert fnp.quantile_regression(x, y, 0.41).loss == pytest.approx(least, rel=1e-7)
