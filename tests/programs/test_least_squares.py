import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import isotonic_regression
from sklearn.linear_model import Lasso

import fastnp as fnp
from fastnp._programs.least_squares import solve_least_squares
from fastnp._programs.program import Term
from tests.oracles.programs import differences


@pytest.mark.parametrize("rows", [12, 200])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_lasso_and_its_exact_zeros(rng, rows, unit):
    x = rng.normal(size=(rows, 20))
    y = x[:, :3].sum(axis=1) + rng.normal(size=rows)
    expected = Lasso(0.2, fit_intercept=False, tol=1e-14, max_iter=10**5).fit(x, y).coef_
    strength, bound = 0.4 * rows * unit, np.abs(expected).sum() * unit
    for term in (Term(np.eye(20), False, strength), Term(np.eye(20), False, bound=bound)):
        coef, strengths = solve_least_squares(x.T @ x, x.T @ y * unit, [term])
        np.testing.assert_allclose(coef / unit, expected, atol=1e-8)
        np.testing.assert_array_equal(coef == 0, expected == 0)
        assert strengths[0] == pytest.approx(strength)


@pytest.mark.parametrize("size", [30, 3000])
def test_an_increasing_shape_is_isotonic_regression(rng, size):
    y, weights = np.linspace(0, 3, size) + rng.normal(size=size), rng.uniform(0.1, 9, size)
    rises = sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size)
    coef, _ = solve_least_squares(sparse.diags_array(weights), weights * y, [], rises.tocsr())
    np.testing.assert_allclose(coef, isotonic_regression(y, weights=weights).x, atol=1e-8)
    assert np.diff(coef).min() >= 0


def test_a_squared_bound_finds_its_ridge(rng):
    y, rows = rng.normal(size=15), differences(15, 2)
    expected = np.linalg.solve(np.eye(15) + 7 * rows.T @ rows, y)
    term = Term(rows, True, bound=np.square(rows @ expected).sum())
    coef, strengths = solve_least_squares(np.eye(15), y, [term])
    np.testing.assert_allclose(coef, expected, atol=1e-7)
    assert strengths[0] == pytest.approx(7, rel=1e-5)


@pytest.mark.parametrize("squared", [False, True])
def test_strengths_side_by_side_give_the_separate_answers(rng, squared):
    x, strengths = rng.normal(size=(50, 12)), np.logspace(-6, 8, 8)
    given, others = (x.T @ x, x.T @ rng.normal(size=50)), [Term(np.eye(12), False, 0.5)]
    rows = differences(12, 2)
    together, _ = solve_least_squares(*given, [Term(rows, squared, strengths), *others])
    apart = [solve_least_squares(*given, [Term(rows, squared, s), *others])[0] for s in strengths]
    np.testing.assert_allclose(together, apart, atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("power", [0, 8])
def test_stiff_rows_that_cancel_a_shape(seed, power):
    rng = np.random.default_rng(seed)
    z, u = rng.normal(size=300), rng.random(300)
    x, weights = (np.exp(power * z), np.ones(300)) if power else (u, np.exp(20 * z))
    y = np.sin(3 * u) + 0.3 * rng.normal(size=300)
    fit = fnp.least_squares(x, y, basis=fnp.BSpline(), shape="convex", weights=weights)
    line = np.polynomial.Polynomial.fit(x, y, 1, w=np.sqrt(weights))
    assert weights @ (y - fit.predict(x)) ** 2 <= weights @ (y - line(x)) ** 2 * (1 + 1e-6)


def test_a_shape_that_barely_binds_a_smoothing_spline_on_many_knots(rng):
    x = rng.random(10_000)
    y = np.minimum(x, 0.8) + 0.1 * rng.normal(size=x.size)
    many, few = (
        fnp.least_squares(x, y, basis=basis, penalty=fnp.Roughness(0.01), shape="increasing")
        for basis in (fnp.BSpline(knots=np.sort(x)), fnp.BSpline(200))
    )
    np.testing.assert_allclose(many.predict(x), few.predict(x), atol=1e-4)
