"""The programme of automatic quantile curves, and its exact optimum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._core.spread import quantiles
from fastnp._programs.program import Solution, Term
from fastnp._regression.centiles.components import Directions
from fastnp._regression.centiles.departures import Departures
from fastnp._regression.centiles.dependence import Dependence, Runs
from fastnp._regression.centiles.floors import FloorDepartures, floor_of
from fastnp._regression.centiles.noise_law import SHARES
from fastnp._regression.centiles.pilot import fit_pilot
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.terms.expansion import Expansion
from fastnp._types import Floats, Ints

# Only the side of a wild y moves a quantile, so the pilot sees none further out than this.
_FURTHEST = 1e6
# The most that the loss may be, over that of flat curves. The pilot knows no shape, so it misleads
# where the data go against one.
_WORST, _WORST_SHAPED = 1.5, 1.0
# Constraints that raise a curve's loss by this factor have clashed with its centre.
_CLASH = 1.02
_FIRM = 100.0  # times the data's hold on a curve, while a centre is moved


class Pooling(NamedTuple):
    """What fastnp chose for automatic quantile curves.

    With X the fit's `design_matrix` at the data, and ``s = exp(X @ log_scale)``, curve j minimises
    ``Σ w ρ(y - X @ c) / s + |penalties[j] @ (c - centres[j])|²``, with ρ at ``levels[j]``.
    """

    levels: Floats
    centres: Floats
    penalties: Floats
    log_scale: Floats

    def raw(self, basis: Expansion) -> Pooling:
        """From working coefficients, of which a random effect has one more than the user sees."""
        to_raw = basis.raw(np.eye(basis.size))
        lengths = np.abs(to_raw).max(axis=1, keepdims=True)
        turns, triangle = np.linalg.qr((to_raw / lengths).T, mode="complete")
        count = len(to_raw)
        back = turns[:, :count] @ np.linalg.inv(triangle[:count].T) / lengths.T
        unseen = np.linalg.qr(self.penalties @ turns[:, count:])[0]
        penalties = (self.penalties - unseen @ (unseen.mT @ self.penalties)) @ back
        return Pooling(self.levels, self.centres @ to_raw.T, penalties, to_raw @ self.log_scale)


class PooledProgramme:
    """Curves at `levels`, each drawn towards a pilot. All is in units of (y - `shift`) / `unit`."""

    @np.errstate(all="ignore")
    def __init__(self, loss: CheckLoss, levels: Floats, runs: Runs | None) -> None:
        self.loss, self.levels = loss, levels
        marks = quantiles(loss.y, SHARES, loss.weights, loss.size)
        self.shift = float(marks[marks.size // 2])
        sizes = np.abs(marks - self.shift)
        self.unit = float(np.median(sizes[sizes > 0]) if sizes.any() else np.ptp(loss.y))
        y = ((loss.y - self.shift) / self.unit).clip(-_FURTHEST, _FURTHEST)
        self.directions = Directions(loss.model, loss.gram)
        dependence = Dependence(loss, self.directions, runs)
        floor = floor_of((marks - self.shift) / self.unit, y)
        if floor is None:
            pilot = fit_pilot(loss, self.directions, y, dependence)
            self.shared = Departures(loss, self.directions, y, pilot)
        else:
            self.shared = FloorDepartures(loss, self.directions, y, dependence, floor)
        self.pilot = self.shared.pilot
        self.curves = list(map(self.shared.at, levels.tolist()))

    def optimum(self, joint: dict[str, Any]) -> Solution:
        """The curves. Centres that clash with the order or the shape first move to the nearest
        that do not, or else a stiff penalty would shift a whole curve to mend one place."""
        solution = self.solve(joint)
        if not joint and self.loss.model.shape is None:
            return solution
        start, levels = self._smoothed(), [curve.level for curve in self.curves]
        before = self._losses(start, levels, self.shared.row_weights)
        if (self._losses(solution.coef, levels, self.shared.row_weights) <= _CLASH * before).all():
            return solution
        rows: list[Any] = [np.linalg.cholesky(_FIRM * self.shared.held).T] * len(levels)
        moves = (self._minimum(joint, start, rows, start).coef - start) / self.unit
        self.curves = [
            curve._replace(centre=curve.centre._replace(coef=curve.centre.coef + move))
            for curve, move in zip(self.curves, moves, strict=True)
        ]
        return self.solve(joint)

    def solve(
        self, joint: dict[str, Any], moves: Floats | float = 0.0, multipliers: Any = 1.0
    ) -> Solution:
        """The optimum; or, for a resample, that with the centres moved and the rows reweighted."""
        centres = self._in_units_of_y(np.add([curve.centre.coef for curve in self.curves], moves))
        rows, start = [curve.rows for curve in self.curves], self._smoothed() + self.unit * moves
        return self._minimum(joint, centres, rows, start, multipliers)

    def _smoothed(self) -> Floats:
        """The curves that the smoothed loss gave."""
        coef = [curve.centre.coef + curve.part.posterior.coef for curve in self.curves]
        return self._in_units_of_y(np.array(coef))

    def _minimum(
        self,
        joint: dict[str, Any],
        centres: Floats,
        rows: Sequence[Floats],
        start: Floats,
        multipliers: Any = 1.0,
    ) -> Solution:
        term = Term(
            scipy.sparse.csr_array(np.concatenate(rows)), True, 1 / self.unit, None, centres
        )
        return self.loss.fit(
            np.array([curve.level for curve in self.curves]), np.ones(len(self.loss.penalties)),
            start, penalties=[term], weights=self.shared.row_weights * multipliers, **joint,
        )  # fmt: skip

    def losses(self, coef: Floats) -> Floats:
        """Each curve's plain check loss at the level asked for, which also checks the pilot."""
        loss, levels = self.loss, self.levels.tolist()
        flat = quantiles(loss.y, levels, loss.weights, loss.size) * self.directions.constant
        found, worst = (self._losses(each, levels, loss.row_weights) for each in (coef, flat.T))
        if not found.sum() <= (_WORST if loss.model.shape is None else _WORST_SHAPED) * worst.sum():
            raise ConvergenceError("the pooled curves are far worse than flat ones")
        return found * loss.weight_unit

    def _losses(self, coef: Floats, levels: Sequence[float], weights: Floats) -> Floats:
        pairs = zip(map(self.loss.residuals, coef), levels, strict=True)
        return np.array([np.einsum("i,i,i", weights, r, level - (r < 0)) for r, level in pairs])

    def strengths(self) -> Floats:
        """For each penalty, the strength that would smooth a lone median as the pilot is."""
        location, law = self.pilot.location.posterior, self.pilot.law
        typical = self.loss.size / self.shared.row_weights.sum()
        dispersion = typical * self.pilot.excess / 4 / law.at(0.5, self.loss.size).density
        return location.strengths * (dispersion / 2 * self.loss.weight_unit / self.unit)

    def record(self, order: Ints) -> Pooling:
        """The programme, on working coefficients in the units of y, with curves in this `order`."""
        stated = [(curve.level, curve.centre.coef, curve.rows) for curve in self.curves]
        levels, centres, rows = (np.array(each)[order] for each in zip(*stated, strict=True))
        log_unit = np.log(self.unit) * self.directions.constant[:, 0]
        return Pooling(
            levels,
            self._in_units_of_y(centres),
            rows * (self.loss.weight_unit**0.5 / self.unit),
            self.pilot.log_scale.posterior.coef + log_unit,
        )

    def _in_units_of_y(self, coef: Floats) -> Floats:
        return self.unit * coef + self.shift * self.directions.constant[:, 0]
