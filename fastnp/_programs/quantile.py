"""Solve the programme of Koenker and Bassett (1978), once or with many sets of weights."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._core.options import require_memory
from fastnp._core.spread import quantiles as sample_quantiles
from fastnp._core.standardisation import spread_rows
from fastnp._loops.compiler.threads import map_in_threads
from fastnp._programs.certificate import TOLERANCE
from fastnp._programs.exactness import nudged, zeros_at
from fastnp._programs.ordering import between, crossing_rows, violated, widened
from fastnp._programs.penalties import Penalty, in_working_units, minimise_penalised
from fastnp._programs.program import QuantileProgram, Solution
from fastnp._programs.rounds import minimise
from fastnp._programs.rows import NO_ROWS, Optimum, Rows, coef_scale, constraints, stack
from fastnp._programs.screening import Observations
from fastnp._programs.small import solve_small
from fastnp._programs.standardisation import Standardisation, standardise
from fastnp._programs.wide import is_wide_lasso, solve_wide_lasso
from fastnp._types import Floats, Ints, Matrix

_FEW = 255  # rows that a first guess is read from
_MOST_ORDERING_ROUNDS = 200
# If the rows that bear the loss weigh under this share of the mean, theirs becomes the unit.
_SLIGHT = 1e-3
# Refits that are solved side by side share the cost of each call, within this many weights.
_MOST_REFITS, _MOST_WEIGHTS = 100, 1 << 21
# A group of curves for one thread: enough curves, and curves × √n, to outweigh the Python around
# its loops, and few enough n × p² that Ctrl-C need not wait.
_LEAST_GROUP, _GROUP_WORK, _LONGEST_GROUP_FIT = 4, 1600, 2e8


def solve(program: QuantileProgram, start: Floats | None = None) -> Solution:
    """The certified optimum. `start` holds the coefficients `(q, p)` of a nearby one."""
    if small := solve_small(program):
        return small
    if is_wide_lasso(program):
        return solve_wide_lasso(program, start, _solve)
    rows, columns = program.design.shape
    if columns > rows:
        require_memory(columns**2, "x", "use fewer columns, or separate curves under a Lasso")
    return _solve(program, start)


def _solve(program: QuantileProgram, start: Floats | None) -> Solution:
    if program.weights is not None and not program.weights.all():
        kept = np.flatnonzero(program.weights)
        program = program._replace(
            design=program.design.take(kept), y=program.y[kept], weights=program.weights[kept]
        )
    weights = np.empty((0, 0)) if program.weights is None else program.weights[None]
    return _Solver(program).solve(program.quantiles, weights, start)


def solve_weighted_apart(program: QuantileProgram, weights: Floats, start: Floats) -> Solution:
    """The certified optimum when each curve has its own line of `weights`."""
    solver = _Solver(program._replace(weights=weights.mean(axis=0)))
    return solver.solve(program.quantiles, weights, start)


def solve_reweighted(
    program: QuantileProgram, start: Floats, weights: Iterable[Floats]
) -> Iterator[Floats]:
    """The certified coefficients `(q, p)` with each of `weights` in place of the programme's."""
    solver, quantiles, weights = _Solver(program), program.quantiles, iter(weights)
    if quantiles.size > 1:
        for line in weights:
            yield solver.solve(quantiles, line[None], start).coef
        return
    together = min(_MOST_REFITS, 1 + _MOST_WEIGHTS // program.y.size)
    # Copied as they come, in case the caller fills one array again and again.
    while batch := list(map(np.array, itertools.islice(weights, together))):
        levels, starts = quantiles.repeat(len(batch)), start.repeat(len(batch), axis=0)
        yield from solver.solve(levels, np.array(batch), starts).coef[:, None]


class _Task(NamedTuple):
    """Curves to be fitted in working units, from coefficients that are `warm` if they are near."""

    data: Observations
    penalties: list[Penalty]
    start: Floats
    warm: bool


class _Solver:
    """A programme in working units, ready for any weights."""

    @np.errstate(all="ignore")  # what overflows cannot be certified, and is refused then
    def __init__(self, program: QuantileProgram) -> None:
        self._program = program
        self._units = units = standardise(program, _mean_weight(program.weights))
        self._terms = [units.rows(term.rows) for term in program.penalties]
        self._shape = None if program.shape is None else units.rows(program.shape)

    @np.errstate(all="ignore")
    def solve(self, quantiles: Floats, weights: Floats, start: Floats | None) -> Solution:
        """One curve for each of `quantiles`, with no weights, one line of them, or one for each."""
        # Tolerances are relative to `weight`. A heavy row that pins the curve adds nothing to the
        # loss, so it must not set that, or the other rows would be lost in them.
        weight = _mean_weight(weights)
        while True:
            try:
                solution = self._solve(quantiles, weights, weight, start)
            except ConvergenceError:
                lighter = _mean_weight(weights[weights <= weight])
                if not (weights.size and 0 < lighter < _SLIGHT * weight):
                    raise
            else:
                lighter = self._weight_off_curves(solution, weights, weight)
                if not 0 < lighter < _SLIGHT * weight:
                    return solution
            weight, weights = lighter, weights if weights.size else np.ones((1, self._units.y.size))

    def _weight_off_curves(self, solution: Solution, weights: Floats, weight: float) -> float:
        """The weight of the rows that bear the cost, or `weight` if plainly not far under."""
        units = self._units
        slight = solution.loss.min() / weight / units.unit < _SLIGHT * units.y.size
        if not (slight and (weights.size or self._terms)) or units.aliased.all():
            return weight
        working = units.working(solution.coef)
        misses = np.abs(units.y - units.design.times(working.T).T)
        off = misses > TOLERANCE * coef_scale(working).max()
        if off.any():
            return _mean_weight(np.broadcast_to(weights if weights.size else 1.0, off.shape)[off])
        # The curves interpolate, so only the penalties choose among them.
        price = 0.0
        for term, (rows, _) in zip(self._program.penalties, self._terms, strict=True):
            size = np.abs(rows.data).max(initial=0)
            price += np.max(term.strength) * size * (size * units.unit if term.squared else 1)
        return price if price < _SLIGHT**3 * weight else weight

    def _solve(
        self, quantiles: Floats, weights: Floats, weight: float, start: Floats | None
    ) -> Solution:
        program, units = self._program, self._units
        terms, given = program.penalties, np.zeros((len(program.penalties), quantiles.size))
        penalties = []
        for term, block, strengths in zip(terms, self._terms, given, strict=True):
            strengths[:] = term.strength
            penalties.append(in_working_units(term, block, strengths, units.unit, weight))

        sides, screened = np.column_stack([quantiles - 1, quantiles]), program.solver == "auto"
        data = Observations(units.design, units.y, weights / weight, sides, screened)
        responses = [block[1] for block in (*self._terms, self._shape) if block is not None]
        # With nothing to fit, or a constant y that nothing penalises, the level is the answer.
        if units.aliased.all() or (units.is_zero and not any(map(np.any, responses))):
            loss = data.losses(units.y, np.arange(quantiles.size))
            coef = units.users(np.zeros((quantiles.size, np.count_nonzero(~units.aliased))))
            return Solution(coef, loss * weight * units.unit, 0.0, units.aliased, given)

        working = _first_guess(units, quantiles) if start is None else units.working(start)
        optimum, found, points = self._in_order(_Task(data, penalties, working, start is not None))
        for index, term in enumerate(program.penalties):
            if term.bound is not None:
                given[index] = found[index] / penalties[index].exchange_rate
        coef = self._users(optimum.coef, penalties, points)
        if not np.isfinite(coef).all():
            raise ValueError("the coefficients overflow; rescale x or y")
        return Solution(coef, optimum.loss * weight * units.unit, optimum.gap, units.aliased, given)

    def _in_order(self, task: _Task) -> tuple[Optimum, Floats, Matrix | None]:
        """The optimum, the strengths, and the user's rows for the points that order the curves."""
        program, units, curves = self._program, self._units, len(task.start)
        ordering, pairs = program.ordering, np.arange(curves - 1)
        if ordering is None or program.quantiles.size == 1:
            return *self._apart(task), None
        if not (isinstance(ordering, str) or callable(ordering)):
            return *self._minimise(task, between(units.rows(ordering)[0], pairs)), ordering

        rows, points = NO_ROWS, []
        for _ in range(_MOST_ORDERING_ROUNDS):
            optimum, strengths = self._minimise(task, rows) if rows.size else self._apart(task)
            task = task._replace(start=optimum.coef, warm=True)
            # What is left is made up by lifting the curves, at a cost within the gap's tolerance.
            tolerance = TOLERANCE * min(optimum.loss.mean() / units.y.size, 1) / curves
            if isinstance(ordering, str):
                new, places = crossing_rows(units, optimum.coef, tolerance)
                if places.size:
                    points.append(program.design.take(places).sparse())
            else:
                points.append(scipy.sparse.csr_array(ordering(units.users(optimum.coef))))
                candidates = between(units.rows(points[-1])[0], pairs)
                new = violated(candidates, optimum.coef, tolerance)
            if new.size == 0:
                return optimum, strengths, scipy.sparse.vstack(points, "csr") if points else None
            rows = stack([rows, new])
        raise ConvergenceError("the curves could not be kept apart; use fewer basis functions")

    def _apart(self, task: _Task) -> tuple[Optimum, Floats]:
        """Curves that no row joins, in groups that depend on the data and not on the threads."""
        data, curves, (rows, columns) = task.data, len(task.start), task.data.design.shape
        groups = min(curves // _LEAST_GROUP, round(curves * math.sqrt(rows) / _GROUP_WORK))
        if groups < 2 or rows * columns**2 > _LONGEST_GROUP_FIT:
            return self._minimise(task)

        @np.errstate(all="ignore")
        def fit(group: Ints) -> tuple[Optimum, Floats]:
            part = data._replace(weights=data.weights_of(group), sides=data.sides[group])
            terms = [term.of_curves(group) for term in task.penalties]
            return self._minimise(
                task._replace(data=part, penalties=terms, start=task.start[group])
            )

        fits = map_in_threads(fit, np.array_split(np.arange(curves), groups))
        optima, strengths = zip(*fits, strict=True)
        *arrays, objectives, gaps = zip(*optima, strict=True)
        coef, multipliers, loss = map(np.concatenate, arrays)
        return Optimum(coef, multipliers, loss, sum(objectives), max(gaps)), np.hstack(strengths)

    def _minimise(self, task: _Task, ordering: Rows = NO_ROWS) -> tuple[Optimum, Floats]:
        data, penalties, working, warm = task
        joint, given = ordering.size > 0, self._program.quantile_weights
        # With under one row beyond a curve, its multipliers are small unless scaled up.
        tails = np.minimum(data.y.size * np.abs(data.sides).min(axis=1), 1)
        shares = 1 / tails
        if joint:
            shares = np.ones(len(working)) if given is None else given / given.max()
            shares = shares / (shares * tails).max()
        data = data._replace(sides=data.sides * shares[:, None])

        def solver(rows: Rows, start: Floats) -> Optimum:
            nonlocal warm
            others = stack([rows, widened(ordering, working.shape[1], start.shape[1])])
            optimum = minimise(data, others, start, joint=joint, warm=warm)
            warm = True
            return optimum._replace(
                multipliers=optimum.multipliers[: rows.size], loss=optimum.loss / shares
            )

        if not penalties and self._shape is None:
            return solver(NO_ROWS, working), np.empty((0, len(working)))
        shape = NO_ROWS if self._shape is None else constraints(*self._shape)[0]
        return minimise_penalised(solver, penalties, shape, shares, working)

    def _users(self, working: Floats, penalties: list[Penalty], points: Matrix | None) -> Floats:
        program, units = self._program, self._units
        blocks = [
            (term.rows, penalty.matrix, penalty.response)
            for term, penalty in zip(program.penalties, penalties, strict=True)
            if not term.squared
        ]
        if self._shape is not None:
            blocks.append((program.shape, *self._shape))
        zeros = zeros_at(blocks, working, units.aliased.size) if blocks else None
        coef = units.users(working, zeros)
        sizes = units.unit * ~units.aliased + 1e-300
        return nudged(coef, sizes, program.shape, points, units.level)


def _mean_weight(weights: Floats | None) -> float:
    return 1.0 if weights is None or weights.size == 0 else float((weights / weights.size).sum())


def _first_guess(units: Standardisation, quantiles: Floats) -> Floats:
    """Level curves at the quantiles of some of y."""
    if units.level is None:
        return np.zeros((quantiles.size, units.design.shape[1]))
    heights = sample_quantiles(units.y[spread_rows(units.y.size, _FEW)], quantiles)
    return heights[:, None] * units._replace(shift=0.0, unit=1.0).working(units.level[None])
