"""The small programme that one pass over the chunks leaves for each curve, and its optimum."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnp._programs.program import QuantileProgram, Solution
from fastnp._programs.quantile import solve, solve_weighted_apart
from fastnp._regression.chunked.blocks import Block, stacked
from fastnp._regression.chunked.sweep import Curve, Drawn, crossing_loss, slope_of
from fastnp._types import Floats

_FAR = 10.0  # typical residuals: further than any step goes


class Screened(NamedTuple):
    """Rows whose loss has the slope of the whole data's at the curve, and about its curvature.

    While no row with a tag under 1 changes sides, they are a lower bound on it, less a constant.
    """

    rows: Block  # weighted by how many they stand for, and tagged with their probabilities
    globs: Block  # two rows, far above and far below, that make up the rest of the slope

    @classmethod
    def of(cls, drawn: Drawn, curve: Curve, sums: Floats) -> Screened:
        """`sums` are those of the design, with the total weight last."""
        rows, level = drawn.rows._replace(weights=drawn.rows.weights / drawn.rows.tags), curve.level
        rest = drawn.slope - slope_of(rows, rows.residuals(curve.coef), level)
        # The two add nothing but `rest`, however much of the mean row they are given to share.
        shared = sums * max(1 / _FAR, 2 * abs(rest[-1]) / (level * (1 - level) * sums[-1]))
        totals = np.array([(1 - level) * shared + rest / level, level * shared])
        means, weights = totals[:, :-1] / totals[:, -1:], totals[:, -1]
        far = _FAR * (curve.window.unit or np.abs(curve.coef).max() or 1.0)
        globs = Block(means, means @ curve.coef + [far, -far], weights, np.zeros(2))
        return cls(stacked([rows, drawn.ties._replace(tags=np.ones(drawn.ties.y.size))]), globs)

    @property
    def block(self) -> Block:
        """All the rows."""
        return stacked([self.rows, self.globs])

    def crossings(self, curve: Curve) -> tuple[float, bool]:
        """The weight that the step to `curve` crossed, and whether those rows were all certain."""
        block, zero = self.block, curve.window.zero
        before, after = block.residuals(curve.before), block.residuals(curve.coef)
        crossed = np.where(before < 0, after >= -zero, after <= zero) & (np.abs(before) > zero)
        weight = float(self.rows.weights[crossed[:-2]].sum())
        return weight, bool((block.tags[crossed] == 1).all())

    def missed(self, drawn: Drawn, curve: Curve) -> float:
        """What the step to `curve` cost in rows that were left out, by the next pass's sums."""
        certain = self.rows.take(np.flatnonzero(self.rows.tags == 1))
        known = crossing_loss(certain, certain.residuals(curve.coef), curve)
        return max(drawn.crossed - float(known.sum()) - curve.window.zero * known.size, 0.0)


def optimum(
    program: QuantileProgram,
    blocks: Sequence[Block],
    start: Floats,
    weight_unit: float,
    joint: dict[str, Any],
    watched: Sequence[Block],
) -> Solution:
    """That of `program`, with a block of rows for each curve in the place of its data.

    Curves are solved apart, and together only if they then cross. If the data's own rows order
    them, that is judged at the rows `watched`. The gap is absolute.
    """
    apart = []
    for j, block in enumerate(blocks):
        one = with_rows(program, block, weight_unit)._replace(
            quantiles=program.quantiles[j : j + 1]
        )
        apart.append(solve(one, start[j : j + 1]))
    coef, loss, _, aliased, strengths = zip(*apart, strict=True)
    gap = sum(each.gap * each.loss.item() for each in apart)
    found = Solution(np.vstack(coef), np.hstack(loss), gap, aliased[0], np.hstack(strengths))
    if not joint or _in_order(found.coef, joint["ordering"], watched):
        return found
    union = stacked([*blocks, *watched])
    weights, end = np.zeros((len(blocks), union.y.size)), 0
    for line, block in zip(weights, blocks, strict=True):
        line[end : (end := end + block.y.size)] = block.weights * weight_unit
    together = with_rows(program, union, weight_unit)._replace(weights=None, **joint)
    found = solve_weighted_apart(together, weights, found.coef)
    return found._replace(gap=found.gap * math.fsum(found.loss))


def with_rows(program: QuantileProgram, block: Block, weight_unit: float) -> QuantileProgram:
    """The same programme on other data."""
    return program._replace(design=block.design, y=block.y, weights=block.weights * weight_unit)


def _in_order(coef: Floats, ordering: Any, watched: Sequence[Block]) -> bool:
    if callable(ordering):
        return not len(ordering(coef))
    matrix = stacked(watched).matrix if isinstance(ordering, str) else ordering
    return bool((matrix @ np.diff(coef, axis=0).T >= 0).all())
