"""The optimum of data and other rows together, by rounds of screening (Portnoy and Koenker, 1997).

A pilot and some Newton steps come first. Each round then solves a sample roughly, and moves the
curves there. Once the rows that change sides were all but certain to be drawn, the sample is solved
exactly, and every other row is checked. If rounds fail, samples grow until they hold all the data.
The one fallback hands the whole programme to HiGHS.
"""

from __future__ import annotations

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._programs.aliasing import probe_rows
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
_PATIENT_ROUNDS = 12
# A fit is lost to rounding if its terms are this many times its size.
_MOST_CANCELLATION = 1e9


def minimise(
    data: Observations, others: Rows, start: Floats, *, joint: bool, warm: bool, exact: bool
) -> Optimum:
    """Minimise the cost of the data and the `others`, from coefficients `start`.

    Unless `joint`, no row spans two curves. `warm` says that `start` is near the optimum. Unless
    `exact`, the answer is only close, and its gap is NaN.
    """
    search = _Search(data, others, start, joint, exact)
    screen, pending, rounds = search.screen, search.pending, 0
    if not screen.whole:
        search.approach(warm)
    while pending.any() and not screen.whole:
        search.solve_sample()
        rounds += 1
        if rounds >= _PATIENT_ROUNDS:
            screen.widen(pending)
    if pending.any() and data.screened:
        search.solve_all_rows()
    if pending.any():
        search.fall_back()
    if pending.any():
        raise ConvergenceError(
            "the optimum could not be certified. Either the basis functions are nearly dependent "
            "on these x, so use fewer or a penalty; or x, y, weights or the penalty span too many "
            "orders of magnitude, so rescale or clip their extreme values"
        )
    objective = search.objective.max() if joint else search.objective.sum()
    gap = search.gap.max() if exact else np.nan
    return Optimum(search.coef, search.multipliers, search.loss, float(objective), float(gap))


class _Search:
    """Curves on their way to the optimum, and what is known of those no longer `pending`."""

    def __init__(
        self, data: Observations, others: Rows, start: Floats, joint: bool, exact: bool
    ) -> None:
        self._data, self._others, self._joint, self._exact = data, others, joint, exact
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
        model = problem._replace(rows=problem.rows.with_costs_of(sample.model))
        if not model.rows.size:
            self.screen.widen(self.pending)
            return
        by_chance = sample.inverse_probability > 1
        near, reached = interior_point(model, self._rough, cold=False, by_chance=by_chance)
        missed = self.screen.follow(reached, sample, near.residuals[: sample.rows.size])
        ready = reached & (pooled(missed, self._joint) < _FEW_MISSED)
        self.screen.widen(self.pending & ~reached)
        if ready.any():
            problem, places = problem.only(ready)
            step = np.where(ready[:, None], near.step, 0.0)
            proof = self._finish(problem, Point(step, *(field[places] for field in near[1:])))
            # Without the rows that they stand in for, drawn rows may have no optimum.
            np.copyto(proof.point.step, step, where=~proof.holds[:, None])
            self._accept(problem, proof, screened=True)
            self.screen.widen(~proof.holds)
        self.coef[reached & ~ready] += near.step[reached & ~ready]

    def solve_all_rows(self) -> None:
        """The same on data that is too small to sample, or that sampling has failed on."""
        problem = self._all_rows()
        if problem.rows.quadratic and self._exact:
            proof = solve_quadratic(problem)
        else:
            near, _ = interior_point(problem, _TIGHT if self._exact else self._rough, cold=True)
            proof = self._finish(problem, near)
        self._accept(problem, proof, screened=False)

    def fall_back(self) -> None:
        """Solve the whole programme with no guess at its optimum."""
        problem = self._all_rows()
        solve = solve_quadratic if problem.rows.quadratic else solve_whole
        self._accept(problem, solve(problem), screened=False)

    @property
    def _rough(self) -> float:
        return _ROUGH / len(self.coef) if self._joint else _ROUGH  # one curve holds up the rest

    def _all_rows(self) -> Subproblem:
        rows = self.screen.all_rows(self.coef, np.flatnonzero(self.pending))
        return self._with_others(rows, np.zeros_like(self.coef))

    def _with_others(self, rows: Rows, linear: Floats) -> Subproblem:
        """The pending curves' programme: these rows of data, and then their other rows."""
        others = self._others
        if others.size and not self.pending.all():
            others = others.take(np.flatnonzero(self.pending[others.curve]))
        rows = stack([rows, others.around(self.coef)])
        return Subproblem(rows, linear, self.coef.copy(), self.pending.copy(), self._joint)

    def _finish(self, problem: Subproblem, near: Point) -> Proof:
        if not self._exact:
            zeros = np.zeros(len(self.coef))
            return Proof(near, zeros, zeros, zeros == 0)
        return solve_quadratic(problem) if problem.rows.quadratic else crossover(problem, near)

    def _accept(self, problem: Subproblem, proof: Proof, *, screened: bool) -> None:
        """Take the step, and finish the curves whose proof holds on the whole data."""
        others, active, joint = self._others, problem.active, self._joint
        moved = active & (pooled(self._is_lost(self.coef + proof.point.step), joint) == 0)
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
        done = moved & proof.holds
        if self._exact:
            done &= excess <= TOLERANCE * np.maximum(size, 0)
        gap = proof.gap + excess
        self.loss[done], self.objective[done] = loss[done], objective[done]
        self.gap[done] = (gap / np.maximum(objective, 1e-300) + proof.dual_infeasibility)[done]
        self.pending[done] = False
        self.screen.lessen_jitter(active & ~done, gap)

    def _is_lost(self, coef: Floats) -> Bools:
        """Curves whose terms cancel so far that the allowance for rounding voids the proof."""
        if (coef_scale(coef) < _MOST_CANCELLATION).all():
            return np.zeros(len(coef), dtype=bool)
        design = self._data.design
        probe = design.take(probe_rows(*design.shape)).sparse()
        coef = coef[:, : probe.shape[1]].T
        sizes, fits = (
            np.median(abs(probe) @ abs(coef), axis=0),
            np.median(abs(probe @ coef), axis=0),
        )
        return ~(sizes < _MOST_CANCELLATION * (1 + np.minimum(fits, np.abs(self._data.y).max())))
