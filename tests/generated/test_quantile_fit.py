"""Quantile fits with every basis, penalty and shape: optimal, feasible and invariant."""

import numpy as np
import pytest
from scipy import sparse

import fastnp as fnp
from fastnp._programs import quantile
from tests.generated.tables import draw_table
from tests.oracles import programs
from tests.oracles.quantile_fit import check_loss
from tests.oracles.raw_programs import RawProgram

pytestmark = pytest.mark.filterwarnings("ignore:aliased")

# Rows that centres are read from, rows that rank is, and where screening starts: on several curves
# and on one. Past the last, HiGHS takes a whole programme by its interior point.
THRESHOLDS = 63, 256, 1500, 2500, 5500, 10_000
LEVELS = 0.5, 0.5, 0.9, 0.25, 0.01, [0.1, 0.5, 0.9], [0.75, 0.25], [0.05, 0.45, 0.5, 0.98]
SHAPES = {"increasing": (1, 1), "decreasing": (1, -1), "convex": (2, 1), "concave": (2, -1)}


@pytest.fixture
def solved(monkeypatch):
    """Each programme that is solved, with its solution. Points of order are given as found."""
    found = []

    class Watched(quantile._Solver):
        def __init__(self, program):
            self.given, self.points = program, []
            watched = self.crossings if callable(program.ordering) else program.ordering
            super().__init__(program._replace(ordering=watched))

        def crossings(self, coef):
            self.points.append(sparse.csr_array(self.given.ordering(coef)))
            return self.points[-1]

        def solve(self, *arguments):
            solution, program = super().solve(*arguments), RawProgram.of(self.given)
            if callable(program.ordering):
                rows = sparse.vstack(self.points) if self.points else None
                # An aliased column could still help to order a series between the data.
                kept = ~solution.aliased
                rows = None if rows is None else sparse.csr_array(rows * kept)
                program = program._replace(ordering=rows, design=program.design * kept)
            found.append((program, solution))
            return solution

    monkeypatch.setattr(quantile, "_Solver", Watched)
    return found


def draw_case(seed, *, rules):
    """A table and options for it. With `rules`, some strengths are left to the data."""
    kind = ("linear", "curve", "linear", "curve", "additive")[seed % 5]
    columns = {"linear": (1, 6), "curve": (1, 1), "additive": (2, 3)}[kind]
    table = draw_table(seed, columns=columns, thresholds=THRESHOLDS, degenerate=kind == "linear")
    pick, size = table.pick, int(table.rng.integers(4, 14))
    splines = [fnp.TotalVariation, fnp.TotalVariation, fnp.Roughness, fnp.Ridge, fnp.Lasso]
    varies = np.ptp(table.x[table.counts > 0], axis=0) > 0
    if kind == "linear" or not varies.all():
        basis, penalties, shapes = fnp.Linear(pick(True, True, True, False)), splines[3:], 2
    elif kind == "additive":
        terms = [pick(fnp.BSpline(), fnp.BSpline(size), fnp.Linear()) for _ in table.kinds[1:]]
        basis, penalties, shapes = fnp.Additive(fnp.BSpline(), *terms), splines[3:], 0
    else:
        period = 1.5 * np.ptp(table.x)
        basis, penalties, shapes = pick(
            (fnp.BSpline(), splines, 4),
            (fnp.BSpline(size, degree=pick(2, 3)), splines, 4),
            (fnp.BSpline(size, period=period), splines, 0),
            (fnp.Legendre(size), splines[2:], 4),
            (fnp.Fourier(size), splines[2:], 2),
            (fnp.Fourier(size, period=period), splines[2:], 0),
        )
    penalty, number = pick(*penalties), 10 ** table.rng.uniform(-3, 3)
    penalties = [None, penalty(number), penalty(number), penalty(bound=number)]
    if rules:
        penalties += ["auto", pick("auto", penalty(pick("auto", "cv", "gcv", "sic")))]
    levels = pick(*LEVELS)
    options = {"quantiles": levels, "basis": basis, "penalty": pick(*penalties), "covariance": None}
    if shapes and table.rng.random() < 0.25:
        options["shape"] = pick(*list(SHAPES)[:shapes])
    if np.size(levels) > 1:
        options["noncrossing"] = pick(True, True, True, False)
        options["quantile_weights"] = pick(None, None, table.rng.uniform(0.2, 3, len(levels)))
    return table, options


def fit_or_skip(x, y, **options):
    """The fit. Only ordered series that the data all but fail to determine may be refused."""
    try:
        return fnp.quantile_regression(x, y, **options)
    except fnp.ConvergenceError as error:
        series = isinstance(options["basis"], (fnp.Legendre, fnp.Fourier))
        ordered = options.get("noncrossing") and options["penalty"] is None
        if not (series and ordered and "nearly dependent" in str(error)):
            raise
        alone = fnp.quantile_regression(x, y, **options | {"noncrossing": False})
        if np.linalg.matrix_rank(alone.design_matrix(x), rtol=1e-9) == alone.coef.shape[1]:
            raise
        pytest.skip("rightly refused")


def allowance(program, coef, objective):
    """The gap that is promised, and what rounding the coefficients can cost."""
    sizes = (abs(programs.full_design(program)) @ np.abs(coef.T)).sum(axis=1) + np.abs(program.y)
    # Huge coefficients that cancel each other are no excuse.
    sizes = np.minimum(1e-13 * sizes, 1e-5 * np.ptp(program.y) + 1e-13 * np.abs(program.y))
    total = sizes.sum() if program.weights is None else sizes @ program.weights
    for term in program.penalties:
        errors = abs(term.rows) @ programs.rounding(program, coef).T
        errors *= 2 * np.abs(term.rows @ coef.T) + errors if term.squared else 1
        total += np.max(term.strength) * errors.sum()
    return 1e-8 * objective + total


def test_the_fit_is_feasible_and_optimal(seed, solved):
    table, options = draw_case(seed, rules=True)
    weights = table.pick(None, None, table.counts, table.rng.lognormal(size=table.n))
    fit = fit_or_skip(table.x, table.y, weights=weights, **options)
    program, solution = solved[-1]
    assert 0 <= fit.duality_gap <= 1e-9
    objective = programs.objective(program, solution.coef)
    allowed = allowance(program, solution.coef, objective)
    assert programs.excess(program, solution.coef, solution.strengths) <= 10 * allowed

    levels, weights = np.ravel(fit.quantiles), np.ones(table.n) if weights is None else weights
    x, y, weights = table.x[weights > 0], table.y[weights > 0], weights[weights > 0]
    design, coef = fit.design_matrix(x), np.atleast_2d(fit.coef)
    curves, rounding = design @ coef.T, 1e-13 * (abs(design) @ np.abs(coef.T)).max()
    losses = weights @ check_loss(y[:, None] - curves, levels)
    np.testing.assert_allclose(fit.losses, losses, atol=allowed + rounding * weights.sum())
    if options.get("noncrossing"):
        assert np.diff(curves[:, levels.argsort()]).min() >= -1e-9 * np.ptp(y) - rounding
    for term in program.penalties:
        if term.bound is not None:
            sizes = (abs(term.rows) @ programs.rounding(program, solution.coef).T).sum()
            norms = programs.penalty(term, solution.coef) ** (0.5 if term.squared else 1)
            assert norms.max() <= term.bound ** (0.5 if term.squared else 1) * (1 + 1e-8) + sizes
    if "shape" in options:
        order, sign = SHAPES[options["shape"]]
        grid = np.linspace(x.min(axis=0), x.max(axis=0), 50)
        design = fit.design_matrix(grid)
        steps = sign * np.diff(design @ coef.T, order, axis=0)
        assert steps.min() >= -1e-12 * (abs(design) @ np.abs(coef.T)).max()


def test_presentation_changes_no_objective(seed, solved):
    table, options = draw_case(seed, rules=False)
    x, y, order = table.x, table.y, table.rng.permutation(table.n)

    def objective(x, y, **changes):
        fit_or_skip(x, y, **options | changes)
        program, solution = solved[-1]
        found = programs.objective(program, solution.coef)
        return found, allowance(program, solution.coef, found)

    ways = ["order", "containers", "repeats", "solver"]
    ways += ["sparse"] * 2 * isinstance(options["basis"], fnp.Linear)
    ways += ["units"] * 2 * (options["penalty"] is None)
    way, factor = table.pick(*ways), 1.0
    plain = objective(*table.repeated()) if way == "repeats" else objective(x, y)
    if way == "order":
        other = objective(x[order], y[order])
    elif way == "containers":
        other = objective(table.held(x), table.held(y))
    elif way == "repeats":
        other = objective(x, y, weights=table.counts, weight_type="frequency")
    elif way == "solver":
        other = objective(x, y, solver="highs")
    elif way == "sparse":
        other = objective(sparse.csr_array(x), y)
    else:
        factor, periodic = 10 ** table.rng.uniform(-6, 6), getattr(options["basis"], "period", None)
        other = objective(x if periodic else x * 2.0 ** table.rng.integers(-20, 20), y * factor)
    assert other[0] / factor == pytest.approx(plain[0], abs=plain[1] + other[1] / factor), way
