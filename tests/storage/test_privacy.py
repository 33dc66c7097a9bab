"""A saved fit on a basis holds no rows of the data, and does not grow with their number."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.storage.answers import copied
from tests.storage.editing import arrays, saved
from tests.storage.examples import WIDE, WIDE_Y, example, table

SPLINE = fnp.BSpline(8)
SHOPS = fnp.Additive(shop=fnp.Categorical(), x=fnp.Linear(), size=fnp.Linear())
FITS = {
    "line": lambda d: fnp.least_squares(d[["x", "z"]], d.y, weights=d.w),
    "ridge": lambda d: fnp.least_squares(d[["x", "z"]], d.y, penalty=fnp.Ridge(1.0)),
    "spline": lambda d: fnp.least_squares(d.x, d.y, basis=SPLINE, covariance="model"),
    "sum": lambda d: fnp.bayesian_regression(d[["x", "ward"]], d.y, basis=SPLINE),
    "clusters": lambda d: fnp.least_squares(d.x, d.y, clusters=d.site),
    "levels": lambda d: fnp.least_squares(
        d, d.y, basis=SHOPS, penalty={"shop": fnp.Ridge(1.0)}, weights=d.w
    ),
    "quantiles": lambda d: fnp.quantile_regression(d[["x", "z"]], d.y, [0.2, 0.8]),
    "groups": lambda d: fnp.least_squares(d.x, d.y, by=d.ward),
}


def shops(n):
    return table(n, n).assign(shop=np.arange(n) % 110, size=lambda d: np.sin(d.shop))


@pytest.mark.parametrize("name", FITS)
def test_the_size_does_not_grow_with_the_rows(name):
    small, large = (len(saved(FITS[name](shops(n)))) for n in (400, 6000))
    assert small == pytest.approx(large, rel=0.03)


def test_one_quantile_keeps_a_bounded_and_sorted_sample_of_residuals():
    small, large = (saved(fnp.quantile_regression(d.x, d.y)) for d in map(shops, (3000, 9000)))
    assert len(small) == pytest.approx(len(large), rel=0.01)
    residuals = max(arrays(large), key=np.size)
    assert (np.diff(residuals) >= 0).all()


@pytest.mark.parametrize("name", FITS)
def test_no_y_and_only_a_few_landmarks_of_x_are_written(name):
    d = shops(400)
    written = np.concatenate([each.ravel() for each in arrays(saved(FITS[name](d)))])
    assert not np.isin(d.y, written).any()
    assert np.isin(d.x, written).sum() <= 9  # the ends of its range, and its centre or knots


def likeness_to_rows(fit, x):
    """The greatest |cosine| between a row of x, in working units, and any vector in the file."""
    basis, found = fit._basis, 0.0
    rows = basis.design(x).dense()[:, 1:]
    rows = np.concatenate([rows, rows / basis.factor, rows * basis.factor])
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    for array in arrays(saved(fit)):
        for vectors in (array, array.T) if array.ndim == 2 else ():
            if vectors.shape[1] == basis.size:
                lengths = np.linalg.norm(vectors[:, 1:], axis=1) + 1e-300
                found = max(found, np.abs(rows @ vectors[:, 1:].T / lengths).max())
    return found


@pytest.mark.parametrize("errors", ["model", "sandwich"])
@pytest.mark.parametrize("penalty", [fnp.Ridge(5.0), fnp.Lasso(2.0)], ids=repr)
def test_a_wide_fit_is_saved_with_its_rows_mixed(penalty, errors):
    fit = fnp.least_squares(WIDE, WIDE_Y, penalty=penalty, covariance=errors)
    assert 0 < likeness_to_rows(fit, WIDE) < 0.95
    assert_allclose(copied(fit).standard_error(WIDE + 1), fit.standard_error(WIDE + 1))


def test_a_wide_sparse_fit_says_that_it_keeps_its_rows():
    with pytest.warns(RuntimeWarning, match="holds the rows of x"):
        fnp.save(example("wide_sparse").fit, io.BytesIO())
