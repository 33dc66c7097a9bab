"""Bases, penalties and shapes, apart from any fit."""

import pickle

import numpy as np
import pytest
import scipy.interpolate
import scipy.sparse

import fastnp as fnp
from fastnp._core.sample import read_sample
from fastnp._regression.terms.build import build_model

X = np.random.default_rng(1).lognormal(size=60) * 3 + 5
FINE = np.linspace(X.min(), X.max(), 40_001)
CURVES = [
    fnp.BSpline(9),
    fnp.BSpline(8, degree=2),
    fnp.BSpline(10, degree=5),
    fnp.BSpline(7, period=np.ptp(X)),
    fnp.Fourier(6),
    fnp.Fourier(6, period=np.ptp(X)),
    fnp.Legendre(6),
]


def model(basis, penalty=None, shape=None, x=X):
    return build_model(read_sample(x, sparse=True), basis, penalty, shape)


def curve(built, coef, t=FINE, derivative=0):
    return built.basis.design(t.reshape(len(t), -1), derivative).times(coef)


def penalty_value(built, coef):
    (block,) = built.penalties
    image = block.embedded(coef.size) @ coef
    return block.unit * (image @ image if block.squared else np.abs(image).sum())


@pytest.mark.parametrize("degree", [0, 1, 3, 5])
def test_bsplines_equal_scipys_on_quantile_knots(degree):
    breaks = np.quantile(X, np.linspace(0, 1, 7))
    knots = np.r_[[breaks[0]] * degree, breaks, [breaks[-1]] * degree]
    reference = scipy.interpolate.BSpline(knots, np.eye(6 + degree), degree)
    basis = model(fnp.BSpline(6 + degree, degree=degree), x=np.r_[X, X[:9]]).basis
    for derivative in range(degree + 2):
        found = basis.design(X[:, None], derivative).dense()
        np.testing.assert_allclose(found, reference(X, derivative), atol=1e-10)


def test_bsplines_continue_linearly(rng):
    built, coef = model(fnp.BSpline(9)), rng.normal(size=9)
    ends, steps = np.array([X.min(), X.max()]), np.array([-4.0, 7.0])
    slopes = curve(built, coef, ends, 1)
    expected = curve(built, coef, ends) + slopes * steps
    np.testing.assert_allclose(curve(built, coef, ends + steps), expected)
    np.testing.assert_allclose(curve(built, coef, ends + steps, 1), slopes)
    assert not curve(built, coef, ends + steps, 2).any()


@pytest.mark.parametrize("basis", [fnp.BSpline(7, period=4), fnp.Fourier(6, period=4)], ids=repr)
@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_periodic_curves_join_smoothly(rng, basis, derivative):
    t = X.min() + np.array([1e-9, -1e-9, 40.0, -8.0])
    values = curve(model(basis), rng.normal(size=basis.size), t, derivative)
    np.testing.assert_allclose(values, values[0], atol=1e-5)


@pytest.mark.parametrize("basis", CURVES, ids=repr)
def test_derivatives_equal_differences_and_nan_gives_nan(rng, basis):
    built, coef, t = model(basis), rng.normal(size=basis.size), np.r_[FINE[100:-1:997], np.nan]
    for order in (0, 1):
        change = curve(built, coef, t + 1e-6, order) - curve(built, coef, t - 1e-6, order)
        np.testing.assert_allclose(curve(built, coef, t, order + 1), change / 2e-6, atol=1e-6)
        assert np.isnan(change[-1])


@pytest.mark.parametrize("basis", CURVES[4:], ids=repr)
def test_series_are_orthonormal(basis):
    values = model(basis).basis.design_matrix(FINE[:, None])
    products = np.trapezoid(values[:, :, None] * values[:, None], FINE, axis=0)
    np.testing.assert_allclose(products, np.eye(6), atol=1e-6)


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("basis", CURVES, ids=repr)
def test_roughness_is_the_integral(rng, basis, order):
    built, coef = model(basis, fnp.Roughness(1, order)), rng.normal(size=basis.size)
    expected = np.trapezoid(curve(built, coef, FINE, order) ** 2, FINE)
    assert penalty_value(built, coef) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("period", [None, np.ptp(X)])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_total_variation_is_that_of_the_derivative(rng, order, period):
    built = model(fnp.BSpline(9, degree=order, period=period), fnp.TotalVariation(1, order))
    coef = rng.normal(size=9)
    expected = np.abs(np.diff(curve(built, coef, FINE, order - 1))).sum()
    assert penalty_value(built, coef) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(
    "penalty",
    [
        fnp.Roughness(order=0),
        fnp.Roughness(),
        fnp.TotalVariation(order=4),
        fnp.Ridge(),
        fnp.Lasso(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("basis", [CURVES[0], CURVES[3], fnp.Additive(CURVES[0])], ids=repr)
def test_null_spaces_are_exact_and_complete(basis, penalty):
    (block,) = model(basis, penalty).penalties
    rows = block.rows.dense()
    assert np.abs(rows @ block.null).max(initial=0) < 1e-13 * np.abs(rows).max()
    rank = np.linalg.matrix_rank(rows / np.abs(rows).max(axis=1, keepdims=True), tol=1e-10)
    assert rank + block.null.shape[1] == rows.shape[1]


@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.Legendre(2)], ids=repr)
def test_coefficient_penalties_act_on_raw_coefficients(rng, basis):
    coef, matrix = rng.normal(size=2), np.array([[2.0, 1.0], [1.0, 3.0]])
    placed = model(basis).basis
    raw, spread = placed.raw(coef), placed.design_matrix(X[:, None])[:, 1].std()
    for penalty, expected in [
        (fnp.Ridge(1), raw[1] ** 2),
        (fnp.Lasso(1), abs(raw[1])),
        (fnp.Ridge(1, standardize=True), (raw[1] * spread) ** 2),
        (fnp.Quadratic(matrix, 1), raw @ matrix @ raw),
    ]:
        assert penalty_value(model(basis, penalty), coef) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("basis", "shape", "derivative"),
    [
        (fnp.BSpline(9), "increasing", 1),
        (fnp.BSpline(9), "convex", 2),
        (fnp.Legendre(7), "increasing", 1),
        (fnp.Legendre(7), "convex", 2),
        (fnp.Fourier(7), "increasing", 1),
    ],
    ids=repr,
)
def test_shape_rows_hold_the_shape_everywhere(rng, basis, shape, derivative):
    built = model(basis, None, shape)
    rows = built.shape.toarray()
    inside = np.linalg.lstsq(rows, np.ones(len(rows)))[0]
    assert (rows @ inside > 0).all()
    for _ in range(20):
        direction = rng.normal(size=basis.size)
        on_the_edge = direction - (rows @ direction / (rows @ inside)).min() * inside
        slopes = curve(built, on_the_edge, FINE[::20], derivative)
        assert slopes.min() >= -1e-12 * slopes.max()


@pytest.mark.parametrize("basis", CURVES[4:], ids=repr)
def test_lowest_points_hold_the_minimum(rng, basis):
    built, coef = model(basis), rng.normal(size=basis.size)
    least = curve(built, coef, built.basis.lowest_points(coef)).min()
    assert -1e-6 < least - curve(built, coef).min() <= 1e-13


@pytest.mark.parametrize(
    ("basis", "penalty", "columns"),
    [
        (fnp.Linear(), None, 3),
        (fnp.Linear(intercept=False), None, 3),
        (fnp.BSpline(8), fnp.Lasso(), 1),
        (fnp.Additive(fnp.BSpline(6), fnp.Linear(), fnp.Legendre(4)), "auto", 3),
        (fnp.Additive(fnp.BSpline(30), fnp.BSpline(25)), fnp.Lasso(), 2),
    ],
    ids=repr,
)
def test_raw_and_working_coefficients_give_one_curve(rng, basis, penalty, columns):
    x = 100 + rng.normal(size=(50, columns))
    built = model(basis, penalty, x=x)
    working = rng.normal(size=built.basis.size)
    np.testing.assert_allclose(
        built.basis.design_matrix(x) @ built.basis.raw(working), curve(built, working, x)
    )
    assert len(built.basis.names) == built.basis.raw(working).size


def test_sparse_columns_stay_sparse(rng):
    x = np.c_[np.eye(20), 1.7e9 + np.arange(20)]
    basis, coef = model(fnp.Linear(), x=scipy.sparse.csr_array(x)).basis, rng.normal(size=22)
    design = basis.design(scipy.sparse.csr_array(x))
    assert design.sparse().nnz <= 60
    np.testing.assert_allclose(design.times(coef), basis.design(x).times(coef))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: model(fnp.Linear(), fnp.Roughness()), "penalty Roughness needs a curve"),
        (lambda: model(fnp.Fourier(5), fnp.TotalVariation()), "B-spline coefficients"),
        (lambda: model(fnp.BSpline(degree=1), fnp.Roughness()), "degree 2 or more"),
        (lambda: model(fnp.BSpline(period=3), None, "increasing"), "periodic curve constant"),
        (lambda: model(fnp.Fourier(5), None, "convex"), "curve constant"),
        (lambda: model(fnp.Linear(), None, "convex"), "says nothing"),
        (lambda: model(fnp.BSpline(), None, "up"), "shape must be one of"),
        (lambda: model(fnp.BSpline(), x=np.ones(5)), "x is constant"),
        (lambda: model(fnp.Legendre(3), x=np.eye(3)), "use Additive"),
        (lambda: model(fnp.Additive(fnp.Linear()), x=np.eye(3)), "one basis for each column"),
        (lambda: model(fnp.Additive(fnp.Linear()), [None, None]), "penalty has 2 entries"),
        (lambda: model(fnp.BSpline(knots=[6, 7])), "include both ends"),
        (lambda: model(fnp.Linear(), fnp.Quadratic(np.eye(3))), "matrix has 3 rows"),
        (lambda: model(fnp.Linear(), fnp.Quadratic([[0, 1], [1, 0]])), "semidefinite"),
        (lambda: model(fnp.Linear(), x=X * 1e-300), "too extreme"),
        (lambda: model("spline"), "basis must be"),
        (lambda: model(fnp.Linear(), 0.1), "penalty must be"),
        (lambda: fnp.BSpline(3), "size must be"),
        (lambda: fnp.BSpline(10**13), "size needs"),
        (lambda: fnp.BSpline(knots=[0, 1, 1, 2]), "np.unique"),
        (lambda: fnp.BSpline(knots=range(6), period=4), "one period"),
        (lambda: fnp.Ridge(1, bound=2), "only one"),
        (lambda: fnp.Ridge(-1), "strength must be"),
        (lambda: fnp.Ridge("aic"), "strength must be one of"),
        (lambda: fnp.Additive(), "one basis for each column"),
    ],
)
def test_nonsense_is_refused_with_the_reason(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_specifications_are_values():
    knots = np.arange(4.0)
    basis = fnp.Additive(fnp.BSpline(knots=knots), fnp.Linear())
    knots[0] = -1
    assert basis == fnp.Additive(fnp.BSpline(knots=[0, 1, 2, 3]), fnp.Linear())
    assert pickle.loads(pickle.dumps(basis)) == basis != fnp.Additive(fnp.BSpline(), fnp.Linear())
