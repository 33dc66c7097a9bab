import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import fastnp as fnp
from fastnp._programs.program import Term
from fastnp._programs.screening import Screen
from tests.oracles import programs
from tests.oracles.inputs import INDEX, LINE, X
from tests.oracles.raw_programs import RawProgram, solve, solve_reweighted

MEDIAN = np.array([0.5])


def line(x, y, quantile=0.9, **more):
    return RawProgram(x.reshape(len(y), -1), y, np.array([quantile]), intercept=True, **more)


def slack(program, objective):
    weight = 1 if program.weights is None else program.weights.mean()
    return 1e-8 * objective + 1e-10 * weight * (np.abs(program.y) + 1).sum()


def check_feasible(program, solution):
    coef = solution.coef
    assert 0 <= solution.gap <= 1e-9
    assert not coef[:, solution.aliased].any()
    losses = programs.losses(program, coef)
    np.testing.assert_allclose(solution.loss, losses, rtol=0, atol=slack(program, losses.max()))
    for term in program.penalties:
        if term.bound is not None:
            assert programs.penalty(term, coef).max() <= term.bound * (1 + 1e-9) + 1e-11
    if program.shape is not None:
        assert (program.shape @ coef.T).min() >= 0
    if (rows := programs.ordering_rows(program)) is not None:
        assert (rows @ np.diff(coef, axis=0).T).min() >= -1e-10 * isinstance(program.ordering, str)


@pytest.mark.parametrize("seed", range(120))
def test_awkward_programmes_match_the_whole_programme(seed):
    program = programs.random_program(seed, sizes=(1, 2, 7, 40, 150))
    solution = solve(program)
    check_feasible(program, solution)
    objective = programs.objective(program, solution.coef)
    # The oracle's tangents hold only to its tolerance, which a strength magnifies.
    tangents = 1e-9 * sum(term.strength for term in program.penalties if term.squared)
    bound = programs.lower_bound(program, solution.coef)
    assert objective - bound <= slack(program, objective) + tangents


@pytest.mark.parametrize("seed", range(200, 240))
def test_sampling_finds_the_optimum_of_all_rows(seed, monkeypatch):
    program = programs.random_program(seed, sizes=(8000,))
    solution = solve(program)
    check_feasible(program, solution)
    monkeypatch.setattr(Screen, "whole", True)
    whole = programs.objective(program, solve(program).coef)
    found = programs.objective(program, solution.coef)
    assert found == pytest.approx(whole, abs=slack(program, whole))


@pytest.mark.parametrize(
    ("weights", "expected"), [(None, (1.898412, 2.110773)), (INDEX, (1.903801, 2.104635))]
)
def test_values_from_r(weights, expected):
    # rq(y ~ x, tau = 0.9, method = "br", weights = weights)
    np.testing.assert_allclose(solve(line(X, LINE, weights=weights)).coef[0], expected, atol=1e-6)


@given(st.integers(-140, 140), st.integers(-140, 140), st.integers(-140, 140), st.booleans())
def test_any_units(x_power, y_power, weight_power, compressed):
    x, y, weight = 10.0**x_power, 10.0**y_power, 10.0**weight_power
    program = line(X * x, LINE * y, weights=np.full(41, weight))
    solution = solve(
        program._replace(design=sparse.csr_array(program.design)) if compressed else program
    )
    np.testing.assert_allclose(solution.coef[0] / [y, y / x], (1.898412, 2.110773), atol=1e-6)
    assert solution.loss[0] / y / weight == pytest.approx(4.516443)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_timestamps(container):
    program = line(INDEX, LINE + 1.7e9)._replace(design=container(1.7e9 + INDEX[:, None]))
    assert solve(program).coef[0, 1] == pytest.approx(2.110773 / 41, rel=1e-5)


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("size", [1e12, 1e250])
def test_the_size_of_outliers_changes_nothing(rng, n, size):
    x, y = rng.normal(size=(n, 3)), rng.normal(size=n)
    near, far = (solve(line(x, np.where(y > 1.5, out, y), 0.4)).coef for out in (100, size))
    np.testing.assert_allclose(far, near, atol=1e-10)


def test_an_extreme_quantile_gives_the_envelope():
    np.testing.assert_allclose(solve(line(X, LINE, 1e-12)).coef, solve(line(X, LINE, 1e-3)).coef)


def test_a_rare_dummy_is_kept_and_a_repeated_column_is_not(rng):
    x, y = rng.normal(size=(30_000, 4)), rng.normal(size=30_000)
    x[:, 1], x[:, 3] = np.arange(30_000) == 12_345, 2 * x[:, 0] + 1
    solution = solve(line(x, y))
    assert solution.aliased.tolist() == [False, False, False, False, True]
    assert solution.coef[0] @ np.append(1, x[12_345]) == pytest.approx(y[12_345])


def test_a_wide_one_hot_design_gives_each_group_its_median(rng):
    y = rng.normal(size=(1500, 5))
    design = sparse.kron(sparse.eye_array(1500), np.ones((5, 1)), format="csr")
    solution = solve(RawProgram(design, y.ravel(), MEDIAN, intercept=True))
    assert np.flatnonzero(solution.aliased).tolist() == [1500]
    np.testing.assert_allclose(solution.coef[0, 0] + solution.coef[0, 1:], np.median(y, axis=1))


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("strength", [1e15, 1e300])
def test_a_huge_strength_leaves_the_null_space(squared, strength):
    term = Term(programs.differences(9, 1), squared, strength)
    program = RawProgram(programs.splines(X, 9), LINE, MEDIAN, level=np.ones(9), penalties=[term])
    np.testing.assert_allclose(solve(program).coef, np.median(LINE), rtol=1e-9)


@pytest.mark.parametrize("squared", [False, True])
def test_a_bound_gives_the_strength_with_the_same_optimum(rng, squared):
    x = rng.normal(size=(300, 4))
    term = Term(np.eye(5)[1:], squared, bound=1.0)
    program = line(x, x @ [2, 1, 0, 0] + rng.normal(size=300), penalties=[term])
    bounded = solve(program)
    assert programs.penalty(term, bounded.coef) == pytest.approx(1)
    assert squared or not bounded.coef[0, 3:].any()
    priced = program._replace(penalties=[Term(term.rows, squared, bounded.strengths[0, 0])])
    best = programs.objective(priced, solve(priced).coef)
    assert programs.objective(priced, bounded.coef) == pytest.approx(best, rel=1e-9)


def test_a_function_supplies_the_points_where_curves_cross():
    grid = np.vander(np.linspace(-1, 2, 301), 3, increasing=True)

    def lowest(coef):
        margins = grid @ np.diff(coef, axis=0).T
        return grid[margins.argmin(axis=0)[margins.min(axis=0) < 0]]

    program = RawProgram(np.c_[X, X**2], LINE, np.array([0.3, 0.4, 0.5]), intercept=True)
    free, lazy, whole = (solve(program._replace(ordering=rows)) for rows in (None, lowest, grid))
    assert lazy.loss.sum() == pytest.approx(whole.loss.sum(), rel=1e-9)
    assert lazy.loss.sum() > free.loss.sum() + 1e-3


@pytest.mark.parametrize("quantiles", [[0.3], [0.3, 0.31]])
def test_refits_equal_fresh_fits(rng, quantiles):
    x, y = rng.normal(size=(6000, 3)), rng.normal(size=6000)
    program = RawProgram(x, y, np.array(quantiles), intercept=True, ordering="design")
    weights = rng.exponential(size=(5, 6000)) * (rng.random((5, 6000)) < 0.9)
    for own, coef in zip(
        weights, solve_reweighted(program, solve(program).coef, weights), strict=True
    ):
        np.testing.assert_allclose(
            coef, solve(program._replace(weights=own)).coef, atol=1e-3 * (len(quantiles) - 1) + 1e-9
        )


def test_a_start_changes_nothing(rng):
    program = line(rng.normal(size=(20_000, 3)), rng.normal(size=20_000))
    best = solve(program)
    np.testing.assert_allclose(solve(program, best.coef + 50).coef, best.coef, atol=1e-10)


def test_same_bits_on_any_threads(rng, same_bits_on_any_threads):
    x, y = rng.normal(size=(40_000, 4)), rng.normal(size=40_000)
    program = RawProgram(x, y, np.arange(1, 20) / 20, intercept=True)
    same_bits_on_any_threads(lambda: tuple(solve(program)))


def test_a_constant_is_fitted_exactly():
    program = line(
        np.c_[X, X > 0.9], np.full(41, 0.1), 1e-4, penalties=[Term(np.eye(3)[1:], True, 1e4)]
    )
    assert solve(program).coef.tolist() == [[0.1, 0, 0]]


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize("heavy", [1e12, 1e15, 1e40])
def test_a_row_that_pins_the_curve_does_not_hide_the_others(rng, n, heavy):
    x = rng.normal(size=(n, 3))
    y = x.sum(axis=1) + rng.normal(size=n)
    x[:2], y[:2] = 0, 0
    pinned = solve(line(x, y, weights=np.where(y == 0, heavy, 1)))
    through_zero = solve(line(x, y)._replace(intercept=False))
    np.testing.assert_allclose(pinned.coef[0], np.append(0, through_zero.coef), atol=1e-9)


def test_floored_y_gives_separate_curves_their_own_optima(rng):
    x = rng.random(1500)
    y = np.maximum(np.sin(6 * x) + 0.3 * rng.normal(size=x.size), 0)
    program = RawProgram(programs.splines(x, 25), y, np.r_[0.4, 0.5, 0.6], level=np.ones(25))
    alone = [solve(program._replace(quantiles=np.r_[q])).loss[0] for q in program.quantiles]
    np.testing.assert_allclose(solve(program).loss, alone, rtol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_slight_lasso_interpolates_beside_a_far_point(seed):
    rng = np.random.default_rng(seed)
    x = rng.random(41)
    y = np.sin(3 * x) + 0.3 * rng.normal(size=41)
    x[0] = 1e9
    fit = fnp.quantile_regression(x, y, basis=fnp.BSpline(60), penalty=fnp.Lasso(1e-9))
    np.testing.assert_allclose(fit.predict(x), y, atol=1e-9)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("strength", [1e-14, 1e-20, 1e-100])
def test_the_slightest_penalty_chooses_among_interpolants(rng, squared, strength):
    program = line(rng.normal(size=(20, 50)), rng.normal(size=20), 0.5)
    slight, plain = (
        solve(program._replace(penalties=[Term(np.eye(51)[1:], squared, own)]))
        for own in (strength, 1e-3)
    )
    np.testing.assert_allclose(slight.coef, plain.coef, atol=1e-7)


@pytest.mark.parametrize(
    ("n", "seed", "size", "bound", "levels"),
    [(2000, 2000, 8, 1e-4, [0.2, 0.8]), (60, 46, 4, 1e-8, 0.5)],
)
def test_a_tight_bound_is_met_beside_a_shape(n, seed, size, bound, levels):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    y = (np.sin(4 * x) + x + 0.3 * rng.normal(size=n)) * (1e4 if n == 60 else 1)
    fit = fnp.quantile_regression(
        x, y, levels, basis=fnp.Legendre(size), penalty=fnp.Roughness(bound=bound),
        shape="increasing", covariance=None,
    )  # fmt: skip
    assert fit.duality_gap <= 1e-9


@pytest.fixture
def draws(monkeypatch):
    """Whether each sample that is drawn holds every row."""
    found, draw, all_rows = [], Screen.draw, Screen.all_rows
    monkeypatch.setattr(Screen, "draw", lambda *own: found.append(False) or draw(*own))
    monkeypatch.setattr(Screen, "all_rows", lambda *own: found.append(True) or all_rows(*own))
    return found


@pytest.mark.parametrize("penalties", [(), [Term(np.eye(9)[1:], False, 100.0)]])
def test_newton_steps_leave_little_to_sampling(rng, draws, penalties):
    x = rng.normal(size=(100_000, 8))
    solve(line(x, x.sum(axis=1) + rng.normal(size=len(x)), 0.3, penalties=penalties))
    assert draws in ([False], [False, False])


@pytest.mark.parametrize("floor", [-np.inf, 0])
def test_a_shape_or_a_floor_does_not_defeat_sampling(rng, draws, floor):
    x = rng.random(50_000)
    y = np.maximum(np.sin(6 * x) + (0.1 + x) * rng.normal(size=x.size), floor)
    shape = None if floor == 0 else programs.differences(20, 1)
    levels, order = np.array([0.1, 0.5, 0.9]), sparse.eye_array(20)
    design = programs.splines(x, 20)
    solve(RawProgram(design, y, levels, level=np.ones(20), shape=shape, ordering=order))
    assert not any(draws)


def test_a_bound_holds_a_basis_that_is_nearly_collinear():
    x, y = np.append(1e3, X), np.append(0, LINE)
    fit = fnp.quantile_regression(
        x, y, basis=fnp.Fourier(9), penalty=fnp.Ridge(bound=1e-8), covariance=None
    )
    assert fit.duality_gap <= 1e-9
    assert fit.loss == pytest.approx(np.abs(y - np.median(y)).sum() / 2, rel=1e-3)
