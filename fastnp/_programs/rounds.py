"""The optimum of data and other rows together, by rounds of screening (Portnoy and Koenker, 1997).

A pilot and some Newton steps come first. Each round then solves a sample roughly, and moves the
curves there. Once the rows that change sides were all but certain to be drawn, the sample is solved
exactly, and every other row is checked. If rounds fail, samples grow until they hold all the data.
The one fallback hands the whole programme to HiGHS.
"""

from __future__ import annotations

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._programs.certificate import TOLERANCE, Proof
from fastnp._programs.crossover import crossover, solve_whole
from fastnp._programs.interior import interior_point
from fastnp._programs.newton import approach
from fastnp._programs.quadratic import solve_quadratic
from fastnp._programs.rows import Optimum, Point, Rows, Subproblem, coef_scale, pooled, stack
from fastnp._programs.screening import Observations, Screen
from fastnp._types import Bools, Floats

# Where the interior point stops: just short of a vertex, or near enough to tell all rows apart.
_ROUGH, _TIGHT = 1e-3, 1e-9
# A sample is solved exactly once its step is expected to cross fewer undrawn rows than this.
_FEW_MISSED = 0.5
# After this many rounds, each doubles the sample.
_PATIENT_ROUNDS = 30
_LARGEST_COEF = 1e9  # in working units, over the largest y


def minimise(
    data: Observations, others: Rows, start: Floats, *, joint: bool, warm: bool
) -> Optimum:
    """Minimise the cost of the data and the `others`, from coefficients `start`.

    Unless `joint`, no row spans two curves. `warm` says that `start` is near the optimum.
    """
    search = _Search(data, others, start, joint)
    screen, pending, rounds = search.screen, search.pending, 0
    if not screen.whole:
        search.approach(warm)
    while pending.any() and not screen.whole:
        search.solve_sample()
        rounds += 1
        if rounds >= _PATIENT_ROUNDS:
            screen.widen(pending)
    if pending.any() and data.screened:
        search.solve_all_rows(guided=True)
    if pending.any():
        search.solve_all_rows(guided=False)
    if pending.any():
        raise ConvergenceError(
            "the optimum could not be certified. Either the basis functions are nearly dependent "
            "on these x, so use fewer or a penalty; or x, y, weights or the penalty span too many "
            "orders of magnitude, so rescale or clip their extreme values"
        )
    objective = search.objective.max() if joint else search.objective.sum()
    return Optimum(search.coef, search.multipliers, search.loss, objective, search.gap.max())


class _Search:
    """Curves on their way to the optimum, and what is known of those no longer `pending`."""

    def __init__(self, data: Observations, others: Rows, start: Floats, joint: bool) -> None:
        self._data, self._others, self._joint = data, others, joint
        self.screen, self.coef = Screen(data), start.copy()
        self.pending = np.ones(len(start), dtype=bool)
        self.multipliers = np.zeros(others.size)
        self.loss, self.objective, self.gap = np.zeros((3, len(start)))

    def approach(self, warm: bool) -> None:
        """Tell the screen what a pilot shows. Unless `warm`, first move the curves by it."""
        pilot = self.screen.pilot(self.coef, warm)
        residuals = pilot.response
        if not warm and pilot.size:
            share = pilot.size / (len(self.coef) * self._data.y.size)
            rows = stack([pilot, self._others.around(self.coef).weighted(share)])
            problem = Subproblem(
                rows, np.zeros_like(self.coef), self.coef, self.pending, self._joint
            )
            by_chance = np.ones(pilot.size, dtype=bool)
            point, _ = interior_point(problem, _TIGHT, cold=True, by_chance=by_chance)
            self.coef += point.step
            residuals = point.residuals[: pilot.size]
        self.screen.calibrate(pilot, residuals, self.coef.shape[1])
        if not warm:
            approach(self.screen, self._data, self._others, self.coef, self._joint)

    def solve_sample(self) -> None:
        """Move to the optimum of a sample, and finish the curves for which it is the data's too."""
        sample = self.screen.draw(self.coef, np.flatnonzero(self.pending))
        problem = self._with_others(sample.rows, sample.linear)
        if not problem.rows.size:
            self.screen.widen(self.pending)
            return
        model = problem._replace(rows=problem.rows.with_costs_of(sample.model))
        accuracy = _ROUGH / len(self.coef) if self._joint else _ROUGH  # one curve holds up the rest
        by_chance = sample.inverse_probability > 1
        near, reached = interior_point(model, accuracy, cold=False, by_chance=by_chance)
        missed = self.screen.follow(reached, sample, near.residuals[: sample.rows.size])
        ready = reached & (pooled(missed, self._joint) < _FEW_MISSED)
        self.screen.widen(self.pending & ~reached)
        if ready.any():
            problem, places = problem.only(ready)
            step = np.where(ready[:, None], near.step, 0.0)
            start = Point(step, near.multipliers[places], near.residuals[places])
            proof = (
                solve_quadratic(problem) if problem.rows.quadratic else crossover(problem, start)
            )
            # Without the rows that they stand in for, drawn rows may have no optimum.
            np.copyto(proof.point.step, step, where=~proof.holds[:, None])
            self._accept(problem, proof, screened=True)
            self.screen.widen(~proof.holds)
        self.coef[reached & ~ready] += near.step[reached & ~ready]

    def solve_all_rows(self, guided: bool) -> None:
        """Solve with every row. Unless `guided` by the interior point, HiGHS gets them all."""
        rows = self.screen.all_rows(self.coef, np.flatnonzero(self.pending))
        problem = self._with_others(rows, np.zeros_like(self.coef))
        if problem.rows.quadratic:
            proof = solve_quadratic(problem)
        elif guided:
            proof = crossover(problem, interior_point(problem, _TIGHT, cold=True)[0])
        else:
            proof = solve_whole(problem)
        self._accept(problem, proof, screened=False)

    def _with_others(self, rows: Rows, linear: Floats) -> Subproblem:
        """The pending curves' programme: these rows of data, and then their other rows."""
        others = self._others
        if others.size and not self.pending.all():
            others = others.take(np.flatnonzero(self.pending[others.curve]))
        rows = stack([rows, others.around(self.coef)])
        return Subproblem(rows, linear, self.coef.copy(), self.pending.copy(), self._joint)

    def _accept(self, problem: Subproblem, proof: Proof, *, screened: bool) -> None:
        """Take the step, and finish the curves whose proof holds on the whole data."""
        others, active, joint = self._others, problem.active, self._joint
        moved = active & (pooled(self._is_adrift(self.coef + proof.point.step), joint) == 0)
        self.coef[moved] += proof.point.step[moved]
        places = np.flatnonzero(active[others.curve])
        self.multipliers[places] = proof.point.multipliers[problem.rows.size - places.size :]
        loss, excess = self.screen.check(self.coef, np.flatnonzero(active), screened)
        residuals = others.around(self.coef).response
        costs = self.multipliers * (residuals - others.regularisation * self.multipliers / 2)
        objective = pooled(loss + np.bincount(others.curve, costs, len(loss)), joint)
        excess = pooled(excess, joint)
        # Outliers in y swell the objective, and must not loosen the proof.
        size = np.minimum(objective, pooled(self._data.y.size * coef_scale(self.coef), joint))
        done = moved & proof.holds & (excess <= TOLERANCE * np.maximum(size, 0))
        gap = proof.gap + excess
        self.loss[done], self.objective[done] = loss[done], objective[done]
        self.gap[done] = (gap / np.maximum(objective, 1e-300) + proof.dual_infeasibility)[done]
        self.pending[done] = False
        self.screen.lessen_jitter(active & ~done, proof.point.step)

    def _is_adrift(self, coef: Floats) -> Bools:
        """Curves whose coefficients are so large beside y that the proof's tolerances void it."""
        sizes = coef_scale(coef)
        if not (sizes < _LARGEST_COEF).all():  # only then is a pass over y needed
            sizes /= 1 + np.abs(self._data.y).max()
        return ~(sizes < _LARGEST_COEF)
