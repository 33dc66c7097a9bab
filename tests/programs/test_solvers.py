"""Who does what: HiGHS finds every vertex, and takes the whole programme if asked or needed."""

import numpy as np
import pytest

import fastnp as fnp
from fastnp._programs import highs, quadratic, rounds
from fastnp._programs.certificate import prove
from fastnp._programs.crossover import crossover
from fastnp._programs.interior import interior_point
from fastnp._programs.program import Term
from fastnp._programs.rows import Point
from tests.oracles import programs
from tests.oracles.raw_programs import RawProgram, solve
from tests.programs.test_quantile import check_feasible, slack

LINEAR = [
    {},
    {"quantiles": [0.4, 0.5], "basis": fnp.BSpline(6), "penalty": fnp.TotalVariation(0.1)},
    {"basis": fnp.Legendre(4), "penalty": fnp.Lasso(bound=0.5), "shape": "increasing"},
]


@pytest.fixture
def handed(monkeypatch):
    """The number of multipliers in each programme that HiGHS is handed."""
    sizes, solve = [], highs.solve
    monkeypatch.setattr(highs, "solve", lambda lp: sizes.append(lp.cost.size) or solve(lp))
    return sizes


def fit(n, **options):
    rng = np.random.default_rng(n)
    x = rng.random(n)
    return fnp.quantile_regression(x, x + rng.normal(size=n), covariance=None, **options)


@pytest.mark.parametrize("n", [101, 20_001])
@pytest.mark.parametrize("options", LINEAR)
def test_no_linear_programme_is_solved_without_highs(monkeypatch, n, options):
    monkeypatch.setattr(highs, "solve", lambda _: None)
    with pytest.raises(fnp.ConvergenceError):
        fit(n, **options)


@pytest.mark.parametrize("options", LINEAR)
def test_highs_gets_a_few_rows_or_if_asked_all(handed, options):
    screened = fit(8001, **options)
    assert 0 < max(handed) < 1000
    handed.clear()
    whole = fit(8001, solver="highs", **options)
    assert handed[0] >= 8001 * np.size(whole.quantiles)
    np.testing.assert_allclose(whole.coef, screened.coef, atol=1e-9)


@pytest.mark.parametrize("seed", range(300, 360))
def test_either_solver_reaches_the_optimum(seed):
    program = programs.random_program(seed, sizes=(2, 7, 40, 300))
    whole, usual = solve(program._replace(solver="highs")), solve(program)
    check_feasible(program, whole)
    least = programs.objective(program, usual.coef)
    assert programs.objective(program, whole.coef) == pytest.approx(
        least, abs=slack(program, least)
    )


def test_highs_takes_over_from_an_interior_point_that_fails(monkeypatch, handed):
    expected = fit(20_001).coef

    def lost(*arguments, **options):
        point, reached = interior_point(*arguments, **options)
        return Point(
            0 * point.step, 0 * point.multipliers, 1 + 0 * point.residuals
        ), reached & False

    monkeypatch.setattr(rounds, "interior_point", lost)
    np.testing.assert_allclose(fit(20_001).coef, expected, atol=1e-12)
    assert handed[-1] == 20_001


def test_a_squared_penalty_goes_to_the_interior_points(monkeypatch, handed):
    options = {"quantiles": [0.4, 0.5], "basis": fnp.BSpline(8), "penalty": fnp.Roughness(0.01)}
    expected = fit(3000, **options).coef
    np.testing.assert_allclose(fit(3000, solver="highs", **options).coef, expected, atol=1e-6)
    monkeypatch.setattr(quadratic, "_ACCURACY", 1e3)  # so that the slower one has to finish
    np.testing.assert_allclose(fit(3000, **options).coef, expected, atol=1e-5)
    assert not handed


@pytest.mark.parametrize("kind", ["mostly zero", "rare counts", "yes or no"])
def test_highs_gets_few_of_the_rows_that_tie(rng, handed, kind):
    x, noise = rng.normal(size=(3000, 2)), rng.normal(size=3000)
    signal = 0.5 * x[:, 0] + 0.5 * np.sin(2 * x[:, 1])
    y = {
        "mostly zero": (np.exp(4 + signal + noise) * (rng.random(3000) < 0.3)).round(2),
        "rare counts": rng.poisson(np.exp(signal - 1)),
        "yes or no": signal + noise > 0.5,
    }[kind]
    basis = fnp.Additive(fnp.BSpline(), fnp.BSpline())
    options = {"penalty": fnp.TotalVariation(0.1), "noncrossing": False, "covariance": None}
    assert fnp.quantile_regression(x, y, [0.1, 0.5, 0.9], basis=basis, **options).duality_gap < 1e-9
    assert max(handed) < y.size


def test_coefficients_that_cancel_beyond_rounding_are_no_answer(monkeypatch, rng):
    x, y = rng.normal(size=(2, 50))
    program = RawProgram(np.c_[x, x], y, np.array([0.5]), penalties=[Term(np.eye(2), False, 1e-30)])

    def adrift(problem, near):
        step, multipliers, _ = crossover(problem, near).point
        null = np.linalg.svd(problem.rows.entries[:100].reshape(50, 2))[2][-1]
        proof = prove(problem, step + 1e14 * null, multipliers)
        assert proof.holds.all()
        return proof

    monkeypatch.setattr(rounds, "crossover", adrift)
    assert np.abs(solve(program).coef).max() < 1e3


@pytest.mark.parametrize("squared", [False, True])
def test_the_oracle_sees_a_fit_that_is_slightly_off(rng, squared):
    x, y = rng.normal(size=(500, 2)), 1e6 + rng.normal(size=500)
    term = Term(np.eye(3)[1:], squared, 2.0)
    program = RawProgram(x, y, np.array([0.3]), intercept=True, penalties=[term])
    coef, _, _, _, strengths = solve(program)
    rise = programs.objective(program, coef + 1e-3) - programs.objective(program, coef)
    assert programs.excess(program, coef, strengths) < 1e-6 < rise
    assert programs.excess(program, coef + 1e-3, strengths) == pytest.approx(rise, rel=0.05)
