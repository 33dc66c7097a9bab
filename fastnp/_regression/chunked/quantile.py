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

from fastnp._core import survey
from fastnp._core.cholesky import Cholesky
from fastnp._core.errors import ConvergenceError
from fastnp._core.options import require_memory
from fastnp._core.sample import Sample
from fastnp._programs.certificate import TOLERANCE
from fastnp._programs.program import Solution
from fastnp._programs.quantile import solve_reweighted
from fastnp._regression.chunked.blocks import Block
from fastnp._regression.chunked.planning import (
    CERTAIN_SHARE,
    cautious_whitener,
    drawing,
    error_root,
)
from fastnp._regression.chunked.programme import Screened, optimum, with_rows
from fastnp._regression.chunked.sweep import (
    Curve,
    Plan,
    Sweep,
    joined,
    leverages,
    row_width,
    sweep_chunk,
)
from fastnp._regression.chunked.windows import Window
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.losses.quadratic import QuadraticApproximation
from fastnp._regression.losses.sparsity import Noise
from fastnp._regression.terms.model import Model
from fastnp._types import Floats

# A curve's draw has this share of the sample's size for each coefficient, or this many times √n.
_ROWS_EACH, _ROWS_ROOT = 1 / 64, 5
# After this many passes, each doubles the draws.
_PATIENT_PASSES, _MOST_PASSES = 4, 30
_PLANES = 60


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
        self._curves = self._moved(levels, solution.coef, solution.coef, [self._rows] * levels.size)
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
            self._curves = self._moved(
                levels, solution.coef, before, [each.rows for each in self._screened]
            )
            crossed, certain = zip(
                *map(Screened.crossings, self._screened, self._curves), strict=True
            )
            shrinkage = math.sqrt(size / (CERTAIN_SHARE * wanted))
            crossings, settled = np.multiply(crossed, rows / self.size * shrinkage), all(certain)
        raise ConvergenceError(
            "the optimum could not be certified on these chunks; use fewer basis functions or a "
            "penalty, or fit the data in memory"
        )

    def _moved(
        self, levels: Floats, coef: Floats, before: Floats, blocks: list[Block]
    ) -> list[Curve]:
        """The curves, each with rows that stand for the data near it."""
        curves, spread = [], self.factor.root().T
        for level, now, then, rows in zip(levels.tolist(), coef, before, blocks, strict=True):
            window, sizes = (
                Window.of(self.pilot, self.size, level, now),
                np.abs(rows.residuals(now)),
            )
            # A fit passes through up to `rank` rows by design. Any more are ties.
            held = max(rows.weights[sizes <= window.zero].sum(), self.rank, 1)
            root = error_root(rows, sizes, window, spread)
            curves.append(Curve(level, now, then, window._replace(ties=1 - self.rank / held), root))
        return curves

    def _sweep(
        self, number: int, wanted: float, crossings: Floats, settled: bool, ordered: bool
    ) -> Sweep:
        """A pass that draws about `wanted` rows for each curve."""
        self._whitener = whitener = cautious_whitener(self.gram)
        given = self.pilot.sample.weights
        weights = np.ones(self.sample.n) if given is None else given / self.weight_unit
        leverage = leverages(self._rows.matrix, whitener) * np.maximum(weights, 1)
        rows, each = (
            self._rows._replace(weights=weights, tags=leverage),
            self.sample.count / self.sample.n,
        )
        self._curves = [
            drawing(curve, rows, wanted / each, crossed / each)
            for curve, crossed in zip(self._curves, crossings, strict=True)
        ]
        rng = np.random.default_rng(number)
        normals = whitener @ rng.normal(size=(len(whitener), _PLANES))
        through = self._rows.matrix[rng.integers(self.sample.n, size=_PLANES)]
        planes = np.vstack([normals, np.diagonal(through @ normals)])
        plan = Plan(
            number, self.model, row_width(self._rows.matrix), self._curves, self.weight_unit,
            whitener, planes, settled, ordered,
        )  # fmt: skip
        found: Sweep = self._data.fold(sweep_chunk, joined, plan)
        if isinstance(found.grams, np.ndarray):
            self.gram, self.score_root = found.grams[0], Cholesky.of(found.grams[1]).root()
        pairs = zip(found.curves, self._curves, strict=True)
        self._screened = [Screened.of(drawn, curve, found.sums) for drawn, curve in pairs]
        return found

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
