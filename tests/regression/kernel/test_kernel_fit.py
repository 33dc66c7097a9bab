"""Predictions, derivatives and smoother weights at a given bandwidth."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastnp._regression.kernel.fit import kernel_regression
from tests.oracles import kernel_regression as oracle
from tests.oracles.inputs import LINE, WAVE, X

DEGREES = (0, 1, 2)


def surface(rng, size, width):
    x = rng.random((size, width))
    return x, np.sin(4 * x).sum(axis=1) + x.prod(axis=1) + 0.3 * rng.normal(size=size)


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("degree", DEGREES)
@pytest.mark.parametrize("kernel", oracle.KERNELS)
def test_matches_weighted_least_squares(rng, kernel, degree, width):
    x, y = surface(rng, 900, width)
    weights, t = rng.exponential(size=900), rng.random((25, width))
    h = 0.05 * width * np.linspace(1, 1.4, width)
    fit = kernel_regression(x, y, h, degree=degree, kernel=kernel, weights=weights)
    expected = oracle.smoother(x, t, h, degree, kernel, weights)
    assert_allclose(fit.predict(t), expected @ y, atol=1e-9, rtol=0)
    assert_allclose(fit.smoother_weights(t).toarray(), expected, atol=1e-10, rtol=0)


@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
def test_derivatives(rng, kernel):
    x, y = surface(rng, 500, 1)
    t = np.linspace(-0.05, 1.05, 23)
    fit = kernel_regression(x, y, 0.07, degree=2, kernel=kernel)
    for order in (1, 2):
        expected = order * oracle.smoother(x, t, 0.07, 2, kernel, term=order) @ y
        assert_allclose(fit.predict(t, derivative=order), expected, rtol=1e-7)


@pytest.mark.parametrize(("degree", "order"), [(0, 1), (0, 2), (1, 2)])
def test_a_derivative_above_the_degree_comes_from_a_higher_degree(rng, degree, order):
    x, y = surface(rng, 500, 1)
    t = np.linspace(0, 1, 11)
    expected = order * oracle.smoother(x, t, 0.07, order, term=order) @ y
    fit = kernel_regression(x, y, 0.07, degree=degree)
    assert_allclose(fit.predict(t, derivative=order), expected, rtol=1e-7)


@pytest.mark.parametrize("bandwidth", [[0.2, 0.3], [[0.05, 0.02], [0.02, 0.08]]])
def test_gradient_and_hessian(rng, bandwidth):
    x, y = surface(rng, 400, 2)
    t = np.vstack([rng.random((9, 2)), [3.0, 0.5]])
    fit = kernel_regression(x, y, bandwidth, degree=2)
    coef = np.array([oracle.smoother(x, t, bandwidth, 2, term=term) @ y for term in range(6)]).T
    assert_allclose(fit.predict(t), coef[:, 0], rtol=1e-7)
    assert_allclose(fit.predict(t, derivative=1), coef[:, 1:3], rtol=1e-7)
    hessian = coef[:, [[3, 4], [4, 5]]] * [[2, 1], [1, 2]]
    assert_allclose(fit.predict(t, derivative=2), hessian, rtol=1e-7)


def test_nadaraya_watson_far_outside_the_data():
    fit = kernel_regression(X, LINE, 0.05)
    assert fit.predict(5) == pytest.approx(2.754602, abs=1e-6)
    assert_allclose(fit.predict([-1e300, -1e18, 1e18, 1e300]), LINE[[0, 0, -1, -1]])


@pytest.mark.parametrize("degree", DEGREES)
def test_gaps_and_tails_against_decimals(degree):
    x = np.concatenate([X[:15], X[:3], 3 + X[:15]])
    y = np.sin(np.arange(x.size) ** 2)
    t = [-9.0, -1.0, -0.2, 0.6, 1.2, 1.69, 1.7, 2.5, 3.7, 5.0]
    fit = kernel_regression(x, y, 0.05, degree=degree)
    expected = [oracle.precise_gaussian_fit(x, y, point, 0.05, degree, 400) for point in t]
    assert_allclose(fit.predict(t), expected, rtol=1e-8)
    assert_allclose(fit.smoother_weights(t) @ y, expected, rtol=1e-8)


@pytest.mark.filterwarnings("ignore:.*too few observations")
@pytest.mark.parametrize("degree", DEGREES)
@pytest.mark.parametrize("kernel", ["gaussian", "biweight"])
@pytest.mark.parametrize("kind", ["gap", "cauchy", "levels"])
def test_large_data_in_gaps_gives_what_single_queries_give(rng, kind, kernel, degree):
    u = rng.random(60_000)
    x = {
        "gap": 1.7e9 + 30 * u + 9 * (u > 0.5),
        "cauchy": np.tan(np.pi * (u - 0.5)),
        "levels": np.floor(40 * u) ** 2 / 40,
    }[kind]
    y, weights = rng.normal(size=u.size), rng.lognormal(0, 3, u.size)
    low, high = np.quantile(x, [0.001, 0.999])
    t = np.linspace(low - 3, high + 3, 150 if kind == "gap" else 17)
    fit = kernel_regression(x, y, 0.1, degree=degree, kernel=kernel, weights=weights)
    assert_allclose(fit.predict(t), [fit.predict(point) for point in t], rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("degree", [1, 2])
def test_queries_between_outliers_leave_out_the_crowd_behind_them(rng, degree):
    x = np.append(rng.random(2000), [300.0, 420.0, 510.0, 700.0])
    y, t = rng.normal(size=x.size), np.array([400.0, 450.0, 470.0])
    fit = kernel_regression(x, y, 1.0, degree=degree)
    nearest = [np.argsort(np.abs(x - point))[: degree + 1] for point in t]
    lines = [np.polynomial.Polynomial.fit(x[rows], y[rows], degree) for rows in nearest]
    assert_allclose(fit.predict(t), [line(p) for line, p in zip(lines, t, strict=True)], rtol=1e-9)
    assert fit.smoother_weights(t).nnz <= 4 * t.size


@pytest.mark.parametrize("width", [1, 2])
def test_a_few_queries_give_what_many_give(rng, width):
    x, y = surface(rng, 300, width)
    fit = kernel_regression(x, y, 0.05, weights=rng.lognormal(0, 3, 300))
    t = 3 * rng.random((1000, width)) - 1
    assert_allclose([fit.predict(row[None])[0] for row in t[:40]], fit.predict(t)[:40], atol=1e-9)


def test_weights_that_underflow_still_set_the_slope():
    slope = (WAVE[-1] - WAVE[-2]) * 41
    fit = kernel_regression(X, WAVE, 0.001, degree=1)
    assert fit.predict(1000) == pytest.approx(WAVE[-1] + 999 * slope)
    assert fit.predict(1000, derivative=1) == pytest.approx(slope)


@pytest.mark.parametrize("degree", DEGREES)
def test_far_from_data_in_two_dimensions(rng, degree):
    x, y = surface(rng, 150, 2)
    t = np.array([[1.5, 0.5], [-3, -2], [0.3, 9]])
    expected = [oracle.precise_gaussian_fit(x, y, point, 0.05, degree, 600) for point in t]
    assert_allclose(kernel_regression(x, y, 0.05, degree=degree).predict(t), expected, rtol=1e-7)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("bandwidth", [1e3, 1e9])
@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_a_huge_bandwidth_gives_the_global_polynomial(rng, kernel, bandwidth, width):
    x, y = surface(rng, 300, width)
    terms = oracle.design(x, 2)
    fit = kernel_regression(x, y, bandwidth, degree=2, kernel=kernel)
    assert_allclose(fit.predict(x), terms @ np.linalg.lstsq(terms, y)[0], atol=1e-5)


def test_local_linear_reproduces_a_line_in_huge_units():
    fit = kernel_regression(X * 1e9, 2 * X, 0.05e9, degree=1)
    t = np.array([0, 0.31, 1, 4])
    assert_allclose(fit.predict(t * 1e9), 2 * t, atol=1e-10)


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("degree", DEGREES)
def test_an_empty_window_gives_nan_and_one_warning(rng, degree, width):
    x, y = surface(rng, 400, width)
    fit = kernel_regression(x, y, 0.125, degree=degree, kernel="epanechnikov")
    t = np.outer([0.5, 3, 4, np.nan], np.ones(width))
    for method in (fit.predict, fit.standard_error, lambda t: fit.smoother_weights(t) @ y):
        with pytest.warns(RuntimeWarning, match=r"2 of 4 .* bandwidth \[?0\.125") as caught:
            values = method(t)
        assert len(caught) == 1
        assert np.isnan(values).tolist() == [False, True, True, True]


def test_a_thin_window_lowers_the_degree():
    fit = kernel_regression([0, 0, 1, 9, 9], [1, 3, 4, 6, 8], 1, degree=2, kernel="uniform")
    assert_allclose(fit.predict([0.25, 8.5]), [2.5, 7])
    with pytest.warns(RuntimeWarning, match="1 of 2"):
        assert_allclose(fit.predict([0.25, 8.5], derivative=1), [2, np.nan])


@pytest.mark.parametrize("degree", [1, 2])
def test_repeated_and_constant_columns_change_nothing(degree):
    t = np.linspace(0, 1, 7)
    expected = kernel_regression(X, WAVE, 0.1 / np.sqrt(2), degree=degree).predict(t)
    fit = kernel_regression(np.column_stack([X, X, 0 * X]), WAVE, 0.1, degree=degree)
    assert_allclose(fit.predict(np.column_stack([t, t, 0 * t])), expected, atol=1e-9)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov"])
def test_a_dummy_column_with_a_small_bandwidth_splits_the_data(rng, kernel):
    x, y = surface(rng, 300, 1)
    dummy, t = rng.random(300) < 0.5, np.linspace(0, 1, 7)
    fit = kernel_regression(np.column_stack([x, dummy]), y, [0.1, 0.01], degree=2, kernel=kernel)
    part = kernel_regression(x[dummy], y[dummy], 0.1, degree=2, kernel=kernel)
    assert_allclose(fit.predict(np.column_stack([t, 1 + 0 * t])), part.predict(t), atol=1e-9)


@given(
    st.integers(0, 2**32),
    st.sampled_from(DEGREES),
    st.integers(1, 2),
    st.sampled_from([(1e-9, 0), (1e9, 0), (1e-200, 0), (1e200, 0), (1024, 1.7e9)]),
)
def test_follows_the_units_and_ignores_the_order(seed, degree, width, units):
    rng, (scale, shift) = np.random.default_rng(seed), units
    x, y = surface(rng, 60, width)
    t, order = rng.random((5, width)), rng.permutation(60)
    plain = kernel_regression(x, y, 0.2, degree=degree)
    moved = kernel_regression(
        x[order] * scale + shift, y[order] * scale + shift, 0.2 * scale, degree=degree
    )
    assert_allclose((moved.predict(t * scale + shift) - shift) / scale, plain.predict(t), atol=1e-6)
    assert_allclose(moved.standard_error(t * scale + shift) / scale, plain.standard_error(t), 1e-5)


def test_dropped_rows_keep_their_columns():
    y, weights = WAVE.copy(), np.ones(41)
    y[3], weights[7] = np.nan, 0
    fit = kernel_regression(X, y, 0.1, weights=weights, nan_policy="omit")
    matrix = fit.smoother_weights([0.1, 0.2])
    assert matrix.shape == (2, 41)
    assert not matrix.toarray()[:, [3, 7]].any()
    assert_allclose(matrix @ y, fit.predict([0.1, 0.2]))


@pytest.mark.filterwarnings("ignore::FutureWarning")  # about a seed that is never used
@pytest.mark.parametrize("degree", [0, 1])
def test_engel_data_against_statsmodels(degree):
    engel = sm.datasets.engel.load_pandas().data
    t = np.linspace(400, 2500, 15)
    model = sm.nonparametric.KernelReg(
        engel.foodexp, engel.income, "c", reg_type=("lc", "ll")[degree], bw=[200.0]
    )
    fit = kernel_regression(engel.income, engel.foodexp, 200, degree=degree)
    assert_allclose(fit.predict(t), model.fit(t)[0], rtol=1e-8)


def test_tied_survey_data_in_two_dimensions():
    survey = sm.datasets.randhie.load_pandas().data
    x, y = survey[["lpi", "disea"]], survey.mdvis
    t = x.iloc[::2000]
    expected = oracle.smoother(x, t, [0.7, 2], degree=1) @ y.to_numpy()
    fit = kernel_regression(x, y, [0.7, 2], degree=1)
    assert_allclose(fit.predict(t[["disea", "lpi"]]), expected, rtol=1e-8)


@pytest.mark.parametrize(("size", "width"), [(150_000, 1), (2000, 2)])
def test_threads_change_no_bit(rng, same_bits_on_any_threads, size, width):
    x, y = surface(rng, size, width)
    same_bits_on_any_threads(lambda: kernel_regression(x, y, 0.05, degree=1).predict(x[:9000]))


def test_the_result_owns_its_data_and_pickles():
    x, y = X.copy(), WAVE.copy()
    fit = kernel_regression(x, y, 0.1, degree=1)
    x[:] = y[:] = 0
    band = fit.confidence_band(0.5)
    assert band == kernel_regression(X, WAVE, 0.1, degree=1).confidence_band(0.5)
    assert pickle.loads(pickle.dumps(fit)).confidence_band(0.5) == band
    assert np.isscalar(band.low)
    assert repr(fit) == "KernelRegression(n=41, bandwidth=0.1, degree=1, kernel='gaussian')"


@pytest.mark.parametrize("width", [1, 2])
def test_one_row_and_no_queries(width):
    fit = kernel_regression(np.ones((1, width)), [3.0], degree=2)
    assert fit.predict(np.zeros((1, width))) == 3
    assert fit.df == pytest.approx(1)
    assert fit.predict(np.empty((0, width))).shape == (0,)
    assert fit.smoother_weights(np.empty((0, width))).shape == (0, 1)
    with pytest.raises(ValueError, match="two observations"):
        fit.standard_error(np.zeros((1, width)))


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="degree"):
        kernel_regression(X, WAVE, degree=3)
    with pytest.raises(ValueError, match="bandwidth"):
        kernel_regression(X, WAVE, "gcv")
    with pytest.raises(ValueError, match="derivative"):
        kernel_regression(X, WAVE, 0.1).predict(0.5, derivative=3)
    with pytest.raises(ValueError, match="lower degree"):
        kernel_regression(np.sin(np.outer(X, np.arange(1, 36) ** 3)), WAVE, 1, degree=2)
    many = np.linspace(0, 1, 100_000)
    with pytest.raises(ValueError, match="fewer points"):
        kernel_regression(many, many, 1).smoother_weights(many)


@pytest.mark.parametrize(("width", "labels"), [(1, "ay"), (2, "ab"), (3, ("fitted y", "y"))])
def test_plot(rng, ax, width, labels):
    x, y = surface(rng, 80, width)
    assert kernel_regression(pd.DataFrame(x, columns=list("abc")[:width]), y, 0.2).plot(ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(labels)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("width", [0.02, 0.1, 0.5])
@pytest.mark.parametrize("levels", [2, 5])
def test_a_bandwidth_matrix_with_a_discrete_column(rng, levels, width, degree):
    x = np.column_stack([rng.random(400), rng.integers(levels, size=400)])
    matrix = np.array([[1, 0.2], [0.2, 1]]) * np.outer([0.2, width], [0.2, width])
    fit = kernel_regression(x, x @ [2, 3], matrix, degree=degree)
    assert_allclose(fit.predict(x, derivative=1), np.tile([2, 3], (400, 1)), rtol=1e-6)


@pytest.mark.parametrize("degree", DEGREES)
def test_a_bandwidth_matrix_on_few_rows(rng, degree):
    (x, y), matrix = surface(rng, 40, 2), np.array([[0.05, 0.02], [0.02, 0.08]])
    fit = kernel_regression(x, y, matrix, degree=degree)
    expected = oracle.smoother(x, x, matrix, degree)
    assert_allclose(fit.predict(x), expected @ y, atol=1e-9)
    assert fit.df == pytest.approx(np.trace(expected))


@pytest.mark.parametrize("bandwidth", ["cv", "plugin", 0.1])
@pytest.mark.parametrize("degree", DEGREES)
def test_a_column_constant_but_for_rounding_changes_nothing(degree, bandwidth):
    x = np.column_stack([X, np.resize([0.3, 0.1 + 0.2], X.size)])
    fit = kernel_regression(x, WAVE, bandwidth, degree=degree)
    alone = kernel_regression(X, WAVE, fit.bandwidth[0], degree=degree)
    assert_allclose(fit.predict(x), alone.predict(X), atol=1e-9)
    flat = kernel_regression(x[:, 1], WAVE, bandwidth, degree=degree)
    assert_allclose(flat.predict(x[:, 1]), WAVE.mean())


def test_swapped_rows_and_columns_are_refused(rng):
    x = rng.normal(size=(3, 5000))
    for y in (x[0], x[:, 0]):
        with pytest.raises(ValueError, match="transpose"):
            kernel_regression(x, y)


@pytest.mark.parametrize("degree", DEGREES)
@pytest.mark.parametrize("size", [300, 5000])
@pytest.mark.parametrize("bandwidth", ["cv", 0.01, [0.2, 0.01], [[0.04, 4e-4], [4e-4, 1e-4]]])
def test_levels_that_arithmetic_has_blurred_stay_tied(rng, bandwidth, size, degree):
    x = np.column_stack([rng.random(size), rng.integers(1, 6, size) / 10])
    y, shares = x @ [1, 30] + rng.normal(size=size), rng.random((size, 1))
    x = x[:, 1:] if np.ndim(bandwidth) == 0 else x
    clean, blurred = (
        kernel_regression(v, y, bandwidth, degree=degree)
        for v in (x, shares * x + (1 - shares) * x)
    )
    assert_allclose(blurred.predict(x[:9], derivative=1), clean.predict(x[:9], derivative=1), 1e-4)
    assert blurred.df == pytest.approx(clean.df, rel=1e-4)


def test_a_float32_column_in_other_units_is_no_new_variable():
    x = np.column_stack([X, 1.8 * X + 32]).astype(np.float32)
    with pytest.warns(RuntimeWarning, match="give NaN"):
        slopes = kernel_regression(x, WAVE, 0.3, degree=1).predict(x, derivative=1)
    assert np.abs(slopes[:, 0]).max() < 20
    assert np.isnan(slopes[:, 1]).all()
