"""Quantile regression on chunks, by Portnoy and Koenker's (1997) preprocessing, a pass at a time.

A sample gives the first curves. Each pass then draws a small programme about them, whose optimum
lies far nearer to that of all the rows. The optimum is certified by the pass that finds that no row
which was left out has changed sides.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import scipy

from fastnp._core import survey
from fastnp._core.cholesky import PIVOT_ROUNDING, Cholesky
from fastnp._core.errors import ConvergenceError
from fastnp._core.options import require_memory
from fastnp._core.sample import Sample
from fastnp._programs.certificate import TOLERANCE
from fastnp._programs.program import Solution
from fastnp._programs.quantile import solve_reweighted
from fastnp._regression.chunked.blocks import Block
from fastnp._regression.chunked.programme import Screened, optimum, with_rows
from fastnp._regression.chunked.sweep import Curve, Plan, Sweep, joined, leverages, sweep_chunk
from fastnp._regression.chunked.windows import Window
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._regression.losses.sparsity import Noise
from fastnp._regression.terms.model import Model
from fastnp._types import Floats

# A curve's draw has this share of the sample's size for each coefficient, or this many times √n.
_ROWS_EACH, _ROWS_ROOT = 1 / 64, 5
# About this share of a draw is certain, and this share is drawn by leverage alone.
_CERTAIN_SHARE, _FAR_SHARE = 0.3, 0.1
# Probabilities taper off past this many times the rows that the next step is expected to cross.
_COVER = 10
# After this many passes, each doubles the draws.
_PATIENT_PASSES, _MOST_PASSES = 4, 30
_PLANES = 60
_LOG_RANGE = -100.0, 100.0  # of `Curve.near`


class ChunkedCheckLoss(CheckLoss):
    """The check loss of all the chunks. Its own rows are the sample, weighted to stand for them.

    After `minimise`, its Gram matrices and `approximation` are those of all the rows.
    """

    def __init__(self, data: survey.ChunkedData, sample: Sample, model: Model) -> None:
        self.pilot, self._data = CheckLoss(survey.as_plain(sample), model), data
        super().__init__(survey.weighted_to_total(sample), model)
        self.design = self.pilot.design
        self._rows = Block(self.design.stored(), self.y, self.row_weights, self.y)

    def minimise(self, levels: Floats, strengths: Floats, joint: dict[str, Any]) -> Solution:
        """The certified optimum. `joint` is as the changes that `fit` takes."""
        solution, program = self.fit(levels, strengths, **joint), self._program(levels, strengths)
        size, rows = self.basis.size, self.sample.count
        wanted = survey.SAMPLE_SIZE * max(1 / levels.size, _ROWS_EACH * size)
        wanted = max(wanted, _ROWS_ROOT * math.sqrt(rows))
        crossings = rows * np.sqrt(levels * (1 - levels) * size / self.sample.n)
        watched = [self._rows] if isinstance(joint.get("ordering"), str) else []
        self._curves = self._moved(levels, solution.coef, solution.coef)
        self._screened: list[Screened] = []
        settled = False
        for number in range(_MOST_PASSES):
            wanted *= 1 + (number >= _PATIENT_PASSES)
            values = min(wanted, rows) * levels.size * (self._rows.matrix.size / self.sample.n + 3)
            require_memory(4 * values, "quantiles", "fit fewer quantiles, or fewer columns")
            last = self._screened
            found = self._sweep(number, wanted, crossings, settled, bool(watched))
            if settled and (gap := self._gap(solution, last, found)) is not None:
                self._found = found
                losses = np.array([drawn.loss for drawn in found.curves]) * self.weight_unit
                rounding = self.sample.total_weight * sum(c.window.zero for c in self._curves)
                gap = gap / losses.sum() if losses.sum() > rounding else 0.0
                return solution._replace(loss=losses, gap=gap)
            watched += found.closest
            blocks = [each.block for each in self._screened]
            before = solution.coef
            solution = optimum(program, blocks, before, self.weight_unit, joint, watched)
            self._curves = self._moved(levels, solution.coef, before)
            crossed, certain = zip(
                *map(Screened.crossings, self._screened, self._curves), strict=True
            )
            shrinkage = math.sqrt(size / (_CERTAIN_SHARE * wanted))
            crossings, settled = np.multiply(crossed, rows / self.size * shrinkage), all(certain)
        raise ConvergenceError(
            "the optimum could not be certified on these chunks; use fewer basis functions or a "
            "penalty, or fit the data in memory"
        )

    def _moved(self, levels: Floats, coef: Floats, before: Floats) -> list[Curve]:
        return [
            Curve(level, now, then, Window.of(self.pilot, self.size, level, now))
            for level, now, then in zip(levels.tolist(), coef, before, strict=True)
        ]

    def _sweep(
        self, number: int, wanted: float, crossings: Floats, settled: bool, ordered: bool
    ) -> Sweep:
        """A pass that draws about `wanted` rows for each curve."""
        self._whitener = whitener = _cautious_whitener(self.gram)
        given = self.pilot.sample.weights
        heavy = 1.0 if given is None else np.maximum(given / self.weight_unit, 1) ** 2
        leverage = leverages(self._rows.matrix, whitener) * heavy
        for j, curve in enumerate(self._curves):
            if settled:
                curve = curve._replace(window=self._with_ties(self._screened[j], curve))
            self._curves[j] = self._drawing(curve, leverage, wanted, crossings[j])
        rng = np.random.default_rng(number)
        normals = whitener @ rng.normal(size=(len(whitener), _PLANES))
        through = self._rows.matrix[rng.integers(self.sample.n, size=_PLANES)]
        planes = np.vstack([normals, np.diagonal(through @ normals)])
        plan = Plan(
            number, self.model, self._curves, self.weight_unit, whitener, planes, settled, ordered
        )
        found: Sweep = self._data.fold(sweep_chunk, joined, plan)
        if isinstance(found.grams, np.ndarray):
            self.gram, self.score_root = found.grams[0], Cholesky.of(found.grams[1]).root()
        pairs = zip(found.curves, self._curves, strict=True)
        self._screened = [Screened.of(drawn, curve, found.sums) for drawn, curve in pairs]
        return found

    def _with_ties(self, screened: Screened, curve: Curve) -> Window:
        """A fit passes through up to `rank` rows by design. Any more are ties."""
        rows = screened.rows
        held = rows.weights[np.abs(rows.residuals(curve.coef)) <= curve.window.zero].sum()
        return curve.window._replace(ties=1 - self.rank / max(held, self.rank, 1))

    def _drawing(self, curve: Curve, leverage: Floats, wanted: float, crossings: float) -> Curve:
        """The curve, with the probabilities that would draw about `wanted` rows."""
        sizes = np.abs(self._rows.residuals(curve.coef))
        off_curve = sizes > curve.window.zero
        spreads = curve.window.nearness.at(self._rows.matrix) * (curve.window.unit or 1.0)
        given = [each[off_curve] for each in (sizes, spreads, leverage)]
        each = self.sample.count / self.sample.n
        if each * off_curve.sum() <= wanted:
            return curve
        curve = curve._replace(
            taper=max(1.0, _COVER * crossings / (_CERTAIN_SHARE * wanted)),
            far=_FAR_SHARE * wanted / (each * max(float(given[2].sum()), 1e-300)),
        )

        def excess(log: float) -> float:
            return each * curve._replace(near=math.exp(log)).probabilities(*given).sum() - wanted

        if excess(_LOG_RANGE[1]) <= 0:
            return curve
        return curve._replace(near=math.exp(scipy.optimize.brentq(excess, *_LOG_RANGE, xtol=0.01)))

    def _gap(self, solution: Solution, last: list[Screened], found: Sweep) -> float | None:
        """The duality gap on all the rows, unless it shows that the solution is not theirs."""
        gap = solution.gap
        for screened, drawn, curve in zip(last, found.curves, self._curves, strict=True):
            missed = screened.missed(drawn, curve)
            # Beside the loss of all the rows, even a thousand that changed sides would not show.
            if missed > TOLERANCE * min(curve.window.unit * screened.rows.y.size, drawn.loss):
                return None
            gap += missed * self.weight_unit
        for block, curve in zip(found.closest, self._curves, strict=False):
            if block.tags.min() < -max(curve.window.zero, TOLERANCE * curve.window.unit):
                return None
        return gap

    def approximation(self, j: int, live: Any) -> QuadraticApproximation:
        """The loss about curve j, with the curvature and the slope of all the rows."""
        curve, screened, drawn = self._curves[j], self._screened[j], self._found.curves[j]
        loss, window = _DrawnLoss(self, screened), curve.window
        residuals = screened.rows.residuals(curve.coef)
        residuals[np.abs(residuals) <= window.zero] = 0.0
        sizes, spreads = np.abs(residuals), window.spreads(screened.rows.matrix)
        density = window.density(sizes, spreads, leverages(screened.rows.matrix, self._whitener))
        inside = np.flatnonzero(sizes < window.width * spreads)
        residuals /= window.unit or 1.0
        noise = Noise(curve.coef, window.unit, residuals, density, inside, window.telling)
        local = QuadraticApproximation(loss, curve.level, noise, live)
        # The rows on the curve share what balances the others.
        ties, level = drawn.ties, curve.level
        balance = np.clip(-drawn.slope[-1] / (ties.weights.sum() or 1.0), level - 1, level)
        slope = drawn.slope[:-1] + balance * (ties.weights @ ties.matrix)
        scores = loss.row_weights * np.where(residuals == 0, balance, level - (residuals < 0))
        vars(local).update(curvature=drawn.curvature, slope=slope, scores=scores)
        return local

    def means(self) -> Floats:
        """Those of the working functions, over all the rows."""
        return self._found.sums[:-1] / self._found.sums[-1]


class _DrawnLoss(CheckLoss):
    """The loss about one curve, on the rows drawn for it. Refits on them are those of all."""

    def __init__(self, whole: ChunkedCheckLoss, screened: Screened) -> None:
        self._screened = screened
        matrix, y, weights, _ = screened.rows
        given = weights * whole.weight_unit
        sample = dataclasses.replace(whole.sample, x=matrix, y=y, weights=given)
        super().__init__(sample, whole.model)
        self.weights, self.variances, self.counted = weights, weights**2, True
        self.design, self.gram, self.score_root = screened.rows.design, whole.gram, whole.score_root

    def refits(
        self,
        levels: Floats,
        strengths: Floats,
        coef: Floats,
        weights: Iterable[Floats],
        **changes: Any,
    ) -> Iterator[Floats]:
        program = with_rows(
            self._program(levels, strengths), self._screened.block, self.weight_unit
        )
        globs = self._screened.globs.weights * self.weight_unit
        return solve_reweighted(program, coef, (np.append(each, globs) for each in weights))


def _cautious_whitener(gram: Floats) -> Floats:
    """A row in a direction that the sample has not seen gets so much leverage that it is drawn."""
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    return vectors / np.sqrt(np.maximum(values, PIVOT_ROUNDING * len(gram))) / lengths[:, None]
