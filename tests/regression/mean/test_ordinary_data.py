"""Tables as they come: empty and repeated columns, and the check that a fit makes of itself."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import fastnp as fnp
from fastnp._core.sample import read_sample
from fastnp._regression import minimum, sufficient
from fastnp._regression.terms.build import build_model

FITS = [
    fnp.least_squares,
    fnp.bayesian_regression,
    fnp.quantile_regression,
    fnp.bayesian_quantile_regression,
]


def table(rng, n=1000, width=5):
    x = rng.normal(size=(n, width))
    return x, x.sum(axis=1) + rng.normal(size=n)


@pytest.mark.parametrize("function", FITS[:2])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n", [50, 1000])
def test_an_unused_dummy_changes_nothing(rng, function, form, n):
    x, y = table(rng, n)
    with pytest.warns(RuntimeWarning, match="aliased.*: x1;"):
        fit = function(form(np.insert(x, 1, 0, axis=1)), y)
    plain = function(x, y)
    assert_allclose(fit.coef, np.insert(plain.coef, 2, 0), rtol=1e-10)
    assert_allclose(fit.coef_standard_error, np.insert(plain.coef_standard_error, 2, 0), rtol=1e-10)


@pytest.mark.parametrize("kind", [fnp.Ridge, fnp.Lasso])
@pytest.mark.parametrize("n", [1499, 1500, 1501, 1502])
def test_standardising_leaves_the_intercept_free(rng, kind, n):
    x, y = table(rng, n)
    by_hand = fnp.least_squares((x - x.mean(0)) / x.std(0), 5e4 + y, penalty=kind(300))
    fit = fnp.least_squares(x, 5e4 + y, penalty=kind(300, standardize=True))
    assert_allclose(fit.coef[1:] * x.std(0), by_hand.coef[1:], rtol=1e-9)


@pytest.mark.filterwarnings("ignore:aliased")
@pytest.mark.parametrize("basis", [fnp.Fourier(30), fnp.Legendre(30)], ids=repr)
def test_a_long_series_on_skewed_x_is_no_worse_than_a_short_one(rng, basis):
    for _ in range(12):
        x = np.exp(3 + 1.5 * rng.normal(size=1000))
        y = x.argsort().argsort() / 300 + rng.normal(size=1000)
        long, short = (
            np.var(y - fnp.least_squares(x, y, basis=each, penalty=None).predict(x))
            for each in (basis, type(basis)(8))
        )
        assert long < short


@pytest.mark.parametrize("function", FITS)
def test_no_covariate_gives_the_middle(function):
    fit = function(np.empty((41, 0)), np.arange(1, 42))
    assert fit.coef == pytest.approx([21], abs=0.5)
    assert 1 < fit.coef_standard_error[0] < 5
    assert_allclose(fit.predict(np.empty((3, 0))), fit.coef[0])
    assert "intercept" in str(fit.summary())
    assert fit.plot().get_yticklabels()[0].get_text() == "intercept"
    with pytest.raises(ValueError, match="nothing to fit"):
        function(np.empty((41, 0)), np.arange(41), basis=fnp.Linear(intercept=False))


def test_a_repeated_column_adds_no_degree_of_freedom_to_a_lasso(rng):
    x, y = table(rng)
    assert fnp.least_squares(np.c_[x, x], y, penalty=fnp.Lasso(50)).df == 6


def test_a_smooth_of_a_column_in_other_units_has_its_line_aliased(rng):
    x = 1e-9 * rng.gamma(4, size=300)
    basis = fnp.Additive(fnp.Linear(), fnp.BSpline())
    with pytest.warns(RuntimeWarning, match="aliased"):
        fnp.least_squares(np.c_[x, 1.8 * x + 32], rng.normal(size=300), basis=basis)


@pytest.mark.parametrize("penalty", [None, fnp.Ridge(3.0)], ids=repr)
def test_a_wrong_factor_is_noticed_and_the_fit_is_made_again(rng, monkeypatch, penalty):
    x, y = table(rng, 9000)
    right, reduced = fnp.least_squares(x, y, penalty=penalty), sufficient.CrossProducts.reduced

    def slightly_wrong(sums, factor):
        found = reduced(sums, factor)
        found.y[2] *= 1 + 1e-6
        return found

    monkeypatch.setattr(sufficient.CrossProducts, "reduced", slightly_wrong)
    assert_allclose(fnp.least_squares(x, y, penalty=penalty).coef, right.coef, rtol=1e-10)
    monkeypatch.setattr(minimum, "_ORTHOGONAL_WORK", 0)
    with pytest.raises(fnp.ConvergenceError, match="certified"):
        fnp.least_squares(x, y, penalty=penalty)


def test_no_leftover_memory_reaches_a_spline(rng, monkeypatch):
    x, y = table(rng, 300, 1)
    right, empty = fnp.bayesian_regression(x, y, basis=fnp.BSpline(60)), np.empty

    def poisoned(*arguments, **options):
        array = empty(*arguments, **options)
        array.fill(np.nan if array.dtype.kind == "f" else 0)
        return array

    monkeypatch.setattr(np, "empty", poisoned)
    assert fnp.bayesian_regression(x, y, basis=fnp.BSpline(60)).sigma == right.sigma


def test_sufficient_statistics_add_up_over_chunks(rng):
    x, y = table(rng, 500, 1)
    basis = build_model(read_sample(x), fnp.BSpline(9), None).basis
    coef, halves = rng.normal(size=9), (slice(200), slice(200, None))
    design, weights = basis.design(x), rng.random(500)
    expected = weights @ (y - design.times(coef)) ** 2

    def total(summarise):
        first, second = (summarise(rows, y[rows], weights[rows]) for rows in halves)
        return first + second

    pieces = total(lambda rows, y, weights: basis.piece_moments(x[rows], y, 0.0, 1.0, weights))
    stacked = total(lambda rows, *data: sufficient.Reduced.of_rows(design.take(rows), *data))
    sums = total(lambda rows, *data: sufficient.CrossProducts.of_rows(design.take(rows), *data))
    for reduced in pieces.reduced(), stacked, sums.reduced(sufficient.Cholesky.of(sums.gram)):
        assert reduced.sum_of_squares(coef) == pytest.approx(expected, rel=1e-12)
