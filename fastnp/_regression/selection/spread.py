"""Noise whose spread changes along a lone spline, read from the sums of its pieces."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._core.design import BandedDesign
from fastnp._loops.splines.residuals import piece_variances
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.solvers.banded import BandedSystem
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.sufficient import Reduced
from fastnp._types import Floats

_LEAST_NOISE = 1e-9  # of the sum of squares; under it a piece's residuals are lost in rounding


class Spread(NamedTuple):
    """The noise's variance on each piece, and the degrees of freedom of a typical one."""

    variances: Floats
    df: float


def changing_spread(loss: SquaredLoss, solution: Solution) -> Spread | None:
    """The noise's variance on each piece of a lone spline, if it is clearly not the same on all."""
    reduced, design = loss.reduced, loss.reduced.design
    if reduced.by_piece is None or not solution.squares > _LEAST_NOISE * reduced.total:
        return None
    assert isinstance(design, BandedDesign)
    variances = np.empty((6, reduced.by_piece.size))
    given = design.values, design.first, reduced.y, reduced.by_piece, solution.coef
    df = piece_variances(*given, float(loss.size), float(solution.df), variances)
    return Spread(variances[0], df) if df else None


def equalised(loss: SquaredLoss, variances: Floats) -> BandedSystem:
    """Each piece's data and penalty over its variance.

    The fits are nearly the same, but the likelihood no longer takes loud noise for a turning curve.
    """
    reduced, (block,), knots = loss.reduced, loss.penalties, loss.basis.banded_knots
    design, rows, scales = reduced.design, block.rows, (variances.mean() / variances) ** 0.5
    assert isinstance(design, BandedDesign)
    assert isinstance(rows, BandedDesign)
    assert reduced.by_piece is not None
    assert knots is not None
    y, total = reduced.y * scales[design.first], float(reduced.by_piece @ scales**2)
    data = Reduced(design.scaled(scales[design.first]), y, max(total - y @ y, 0.0), total)
    return BandedSystem(data, knots, block._replace(rows=rows.scaled(scales[rows.first])))
