"""One pass of a quantile fit over the chunks: it checks the last step, and draws for the next.

As in `_programs/screening.py`, rows near a curve are kept, others are drawn with a probability that
falls with their residual, and the rest are summed. Rows that lie on a curve may be very many, so
those with nearly the same x are averaged (Park and Klabjan, 2016). The loss of a mean is at most
the mean loss, and equals it while all its rows stay on one side.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from fastnp._core.design import Design
from fastnp._core.sample import Sample
from fastnp._loops.linear_algebra.gram import quadratic_forms
from fastnp._regression.chunked.blocks import Block, stacked
from fastnp._regression.chunked.windows import Window
from fastnp._regression.losses.check import CheckLoss
from fastnp._regression.terms.expansion import chunk_slices
from fastnp._regression.terms.model import Model
from fastnp._types import Floats, Matrix

_GROUPS_EACH, _CLOSEST_EACH = 256, 32  # for each coefficient
_SPARSE = 4  # rows with at most one entry in so many are quicker to take entry by entry


class Curve(NamedTuple):
    """One curve, and the probabilities with which its rows are drawn."""

    level: float
    coef: Floats
    before: Floats  # its coefficients in the last pass
    window: Window
    root: Floats  # of the covariance of `coef`, in any unit
    near: float = np.inf  # rows within this many of the curve's errors are certain to be drawn
    taper: float = 1.0  # past this many times that, probabilities fall as the square
    far: float = 0.0  # a row's least probability, over its leverage

    def distances(self, matrix: Matrix, sizes: Floats, weights: Floats) -> Floats:
        """Sizes of residuals, over the curve's errors at those rows. Heavy rows count as nearer."""
        errors = np.sqrt(leverages(matrix, self.root)) * np.maximum(weights, 1)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            return sizes / (self.window.unit or 1.0) / errors

    def probabilities(self, distances: Floats, leverage: Floats) -> Floats:
        """For rows whose leverage includes their weight."""
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            ratios = self.near / distances
            chances = ratios * np.minimum(ratios * self.taper, 1)
        return np.fmin(chances + self.far * leverage, 1)


class Plan(NamedTuple):
    """What one pass is to do. Weights are the user's over `weight_unit`."""

    number: int
    model: Model
    width: int  # the values that a row takes while it is worked on
    curves: list[Curve]
    weight_unit: float
    whitener: Floats  # B, with BB' about the inverse of Φ'WΦ
    planes: Floats  # random hyperplanes: a column for each, with its offset last
    with_curvature: bool
    with_closest: bool


class Drawn(NamedTuple):
    """What a pass finds of one curve."""

    rows: Block  # tagged with their probabilities
    ties: Block  # means of the rows on the curve, tagged with their sides of the planes
    slope: Floats  # Σ w ψ (φ, 1) over the rows off the curve, where ψ is the level, less 1 below it
    loss: float
    crossed: float  # Σ w |residual| over the rows that changed sides
    curvature: Floats | float  # Σ w f φφ'


class Sweep(NamedTuple):
    """What a pass finds."""

    curves: list[Drawn]
    sums: Floats  # Σ w (φ, 1)
    grams: Floats | float  # in the first pass, Φ'WΦ and the variance of Φ'We
    closest: list[Block]  # for each pair of neighbouring curves; tagged with their gaps


def sweep_chunk(index: int, chunk: Sample, plan: Plan) -> Sweep:
    """A few rows at a time, so that the design takes little memory."""
    rng = np.random.default_rng([index, plan.number, chunk.n])
    y = np.asarray(chunk.y)
    weights = np.ones(chunk.n) if chunk.weights is None else chunk.weights / plan.weight_unit
    variances = weights if chunk.weight_type == "frequency" else weights * weights

    def sweep(rows: slice) -> Sweep:
        some = Sample(chunk.x[rows], chunk.low, chunk.high, chunk.columns, y[rows])
        design = CheckLoss(some, plan.model).design
        block = Block(design.stored(), y[rows], weights[rows], rng.random(some.n))
        leverage = leverages(block.matrix, plan.whitener)
        grams: Floats | float = 0.0
        if plan.number == 0:
            gram = design.gram(block.weights)
            grams = np.array(
                [gram, gram if chunk.weights is None else design.gram(variances[rows])]
            )
        curves = [_draw(block, design, leverage, curve, plan) for curve in plan.curves]
        pairs = np.diff([curve.coef for curve in plan.curves], axis=0) if plan.with_closest else ()
        closest = [_least_tags(block._replace(tags=block.matrix @ step)) for step in pairs]
        return Sweep(curves, _sums(block.matrix, block.weights), grams, closest)

    return functools.reduce(joined, map(sweep, chunk_slices(chunk.n, plan.width)))


def row_width(matrix: Matrix) -> int:
    """The values that `leverages` needs for each row."""
    return min(matrix.shape[1], 1 + _SPARSE * matrix.size // max(matrix.shape[0], 1))


def leverages(matrix: Matrix, whitener: Floats) -> Floats:
    """Those of rows of weight 1. They only guide the draws, so a few digits will do."""
    rows, columns = matrix.shape
    if not isinstance(matrix, np.ndarray) and rows > columns > row_width(matrix):
        places = (np.asarray(each, np.int64) for each in (matrix.indptr, matrix.indices))
        quadratic_forms(*places, matrix.data, whitener @ whitener.T, found := np.empty(rows))
        return np.abs(found)
    whitened = matrix @ whitener
    return np.einsum("ij,ij->i", whitened, whitened)


def crossing_loss(block: Block, residuals: Floats, curve: Curve) -> Floats:
    """w |residual| for each row that has changed sides. A row on the curve was above it."""
    zero = curve.window.zero
    was_below = block.residuals(curve.before) < -zero
    crossed = np.flatnonzero(np.where(was_below, residuals > zero, residuals < -zero))
    return block.weights[crossed] * np.abs(residuals[crossed])


def slope_of(block: Block, residuals: Floats, level: float) -> Floats:
    """Σ w ψ (φ, 1)."""
    return _sums(block.matrix, block.weights * (level - (residuals < 0)))


def _sums(matrix: Matrix, weights: Floats) -> Floats:
    return np.append(weights @ matrix, weights.sum())


def _draw(block: Block, design: Design, leverage: Floats, curve: Curve, plan: Plan) -> Drawn:
    residuals, window = block.residuals(curve.coef), curve.window
    sizes = np.abs(residuals)
    distances, off_curve = curve.distances(block.matrix, sizes, block.weights), sizes > window.zero
    chances = curve.probabilities(distances, leverage * np.maximum(block.weights, 1))
    rows = block._replace(tags=chances).take(np.flatnonzero((block.tags < chances) & off_curve))
    ties = block.take(np.flatnonzero(~off_curve))
    sides = ties.matrix @ plan.planes[:-1] > plan.planes[-1]
    ties = ties._replace(tags=sides @ (1 << np.arange(sides.shape[1])))
    curvature: Floats | float = 0.0
    if plan.with_curvature:
        density = window.density(sizes, window.spreads(block.matrix), leverage)
        curvature = design.gram(block.weights * density)
    return Drawn(
        rows,
        _fewer(ties),
        slope_of(block._replace(weights=block.weights * off_curve), residuals, curve.level),
        float(np.einsum("i,i,i", block.weights, residuals, curve.level - (residuals < 0))),
        float(crossing_loss(block, residuals, curve).sum()) if plan.number else 0.0,
        curvature,
    )


def _fewer(ties: Block) -> Block:
    most = _GROUPS_EACH * ties.matrix.shape[1]
    return ties.averaged(most) if ties.y.size > most else ties


def _least_tags(block: Block) -> Block:
    """Equal gaps most likely belong to equal rows."""
    limit = np.unique(block.tags)[: _CLOSEST_EACH * block.matrix.shape[1]][-1]
    rows = np.flatnonzero(block.tags <= limit)
    return block.take(rows[np.unique(block.tags[rows], return_index=True)[1]])


def joined(*parts: Sweep) -> Sweep:
    """What one pass over all their rows would find."""
    curves, sums, grams, closest = zip(*parts, strict=True)
    return Sweep(
        list(map(_joined_draws, *curves)),
        np.sum(sums, axis=0),
        sum(grams),
        [_least_tags(stacked(blocks)) for blocks in zip(*closest, strict=True)],
    )


def _joined_draws(*parts: Drawn) -> Drawn:
    rows, ties, *sums = zip(*parts, strict=True)
    return Drawn._make([stacked(rows), _fewer(stacked(ties)), *map(sum, sums)])
