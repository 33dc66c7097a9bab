"""Least squares in working units, and its data reduced to a few rows with the same solution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastnp._core.design import ABSENT, BandedDesign, DenseDesign, Design
from fastnp._core.parts import sum_in_parts
from fastnp._core.sample import Sample
from fastnp._loops.splines.moments import MOST_DEGREE, SUMS, piece_moments, piece_rows
from fastnp._regression.bases.linear import LinearExpansion, rough_median
from fastnp._regression.bases.spline import SplineExpansion
from fastnp._regression.covariance import Covariance
from fastnp._regression.model import Block, Model
from fastnp._types import Floats

# A design with fewer values than this is factored as it stands.
_SMALL_DESIGN = 4096
# Normal equations conditioned worse than this would leave fewer than ten digits.
_WORST_CONDITION = 1e5
_NOISE_EIGENVALUE = 1e-14
# Multiplications allowed for a second, dense pass over a sparse design.
_SECOND_PASS_WORK = 5e9


class Reduced(NamedTuple):
    """The weighted sum of squares at c is |y - design c|² + rest, and `total` at c = 0."""

    design: Design
    y: Floats
    rest: float
    total: float

    def sum_of_squares(self, coef: Floats) -> float:
        return sum_of_squares(self.y - self.design.times(coef)) + self.rest


@dataclass(eq=False)
class Solution:
    """The minimum of the sum of squares plus penalties, in working units."""

    coef: Floats
    covariance: Covariance  # (Φ'WΦ + Σ λP)⁻¹
    df: float  # the trace of the hat matrix
    squares: float  # the weighted sum of squared residuals
    penalty: float  # Σ λ c'Pc
    nullity: int  # the number of directions that no penalty holds
    aliased: Sequence[Floats] = ()  # directions left out, as earlier ones make them redundant
    strengths: Sequence[float] = ()  # one for each block of the model


class Problem:
    """y is (raw y - shift) / scale and the weights sum to `size`, so that no sum loses digits."""

    def __init__(self, sample: Sample, model: Model) -> None:
        self.sample, self.basis, self.model = sample, model.basis, model
        self.level = model.free_level()
        self.shift = 0.0 if self.level is None else float(rough_median(np.asarray(sample.y)))
        reach = max(sample.y_extremes[1] - self.shift, self.shift - sample.y_extremes[0])
        self.scale = math.ldexp(1.0, math.frexp(reach)[1])
        self.counted = sample.weight_type == "frequency"
        self.weights, self.size, self._weight_scale = sample.weights, float(sample.n), 1.0
        if sample.weights is not None:
            self.size = sample.effective_size
            self._weight_scale = min(self.size / sample.total_weight, 1e300)
            if not self.counted:
                self.weights = sample.weights / sample.total_weight * self.size
        self.blocks = [self._in_working_units(block) for block in model.blocks]
        self.reduced = self.reduce(self.weights)

    def y(self, rows: slice = slice(None)) -> Floats:
        """Working y, made when it is wanted so that no copy of it all need be kept."""
        values = np.asarray(self.sample.y)[rows] - self.shift
        values *= 1 / self.scale
        return values

    def residuals(self, coef: Floats) -> Floats:
        """y less the fit, with the design made a few rows at a time."""
        out = self.y()
        for rows, design in self.basis.chunks(self.sample.x):
            out[rows] -= design.times(coef)
        return out

    def spare(self, used: float) -> float:
        """The degrees of freedom that `used` leaves for the noise; NaN if there are none."""
        rows = self.size if self.counted else self.sample.n
        # Very unequal sampling weights can put Kish's size below the number of coefficients.
        left = max(self.size - used, min(rows - used, 1.0))
        return left if left > 1e-8 else math.nan

    @property
    def noise_unit(self) -> float:
        """The noise of an observation of weight 1, in the units of y, for a working noise of 1."""
        precision = self.sample.weight_type == "precision"
        return self.scale / (math.sqrt(self._weight_scale) if precision else 1.0)

    def strength_unit(self, block: Block) -> float:
        """A strength here, for one of 1 in the model."""
        return self._weight_scale / (1.0 if block.squared else self.scale)

    def _in_working_units(self, block: Block) -> Block:
        if block.bound is not None:
            bound = block.bound / self.scale / (self.scale if block.squared else 1.0)
            return block._replace(bound=bound)
        if isinstance(block.strength, str):
            return block
        return block._replace(strength=block.strength * self.strength_unit(block))

    def reduce(self, weights: Floats | None) -> Reduced:
        """One pass over the data, or two if the columns are nearly dependent."""
        basis = self.basis
        if isinstance(basis, SplineExpansion) and basis.degree <= MOST_DEGREE:
            return self._by_pieces(basis, ABSENT if weights is None else weights)
        if self.sample.n > max(2 * basis.size, _SMALL_DESIGN // basis.size):
            return self._by_normal_equations(weights)
        values, y = basis.design(self.sample.x).dense(), self.y()
        if weights is not None:
            roots = np.sqrt(weights)
            values, y = values * roots[:, None], y * roots
        return Reduced(DenseDesign(values), y, 0.0, float(y.dot(y)))

    def _by_pieces(self, basis: SplineExpansion, weights: Floats) -> Reduced:
        x, y, breaks, steps = self.sample.x, np.asarray(self.sample.y), basis.breaks, basis.steps
        pieces, width = breaks.size - 1, len(steps)
        units = basis.factor, self.shift, 1 / self.scale
        given, most = (breaks, steps, units, basis.phases(x[:, 0]), y, weights), pieces * width
        whole = sum_in_parts(piece_moments, y.size, 4, (pieces * SUMS + 1,), *given)
        values, first, targets = np.empty((most, width)), np.empty(most, np.int64), np.empty(most)
        scratch, total = np.empty((4, width, width)), whole.item(-1)
        count, explained = piece_rows(basis.knots, steps, whole, scratch, values, first, targets)
        design = BandedDesign(values[:count], first[:count], basis.size)
        return Reduced(design, targets[:count], max(total - explained, 0.0), total)

    def _by_normal_equations(self, weights: Floats | None) -> Reduced:
        scales, values, vectors, moment, total = self._spectrum(weights, None)
        back = vectors.T * scales
        if values[0] * _WORST_CONDITION < values[-1] and self._repays_second_pass():
            # Along the first eigenvectors the columns are nearly orthogonal, however small, so
            # their normal equations are as accurate as a QR factorisation of the design.
            scales, values, vectors, moment, _ = self._spectrum(weights, vectors / scales[:, None])
            back = vectors.T * scales @ back
        held = values > _NOISE_EIGENVALUE * values[-1]
        roots = np.sqrt(values[held])
        y = moment[held] / roots
        rest = max(total - sum_of_squares(y), 0.0)
        return Reduced(DenseDesign(back[held] * roots[:, None]), y, rest, total)

    def _repays_second_pass(self) -> bool:
        cheap = self.sample.n * self.basis.size**2 < _SECOND_PASS_WORK
        if isinstance(self.basis, LinearExpansion):
            return cheap or isinstance(self.sample.x, np.ndarray)
        return cheap and all(block.strength == 0 for block in self.blocks)

    def _spectrum(
        self, weights: Floats | None, rotation: Floats | None
    ) -> tuple[Floats, Floats, Floats, Floats, float]:
        """Column norms, the eigensystem of Φ'WΦ scaled by them, Φ'Wy in its basis, and y'Wy."""
        size, total = self.basis.size, 0.0
        gram, moment = np.zeros((1, 1)), np.zeros(1)  # the design refuses a size past the memory
        for rows, design in self.basis.chunks(self.sample.x, 1 if rotation is None else size):
            if rotation is not None:
                design = DenseDesign(design.times(rotation))
            y, some = self.y(rows), None if weights is None else weights[rows]
            own = design.moments(y, some)
            gram, moment, total = gram + own[0], moment + own[1], total + sum_of_squares(y, some)
        scales = np.sqrt(gram.diagonal())
        empty = scales == 0
        scales += empty
        values, vectors = np.linalg.eigh(gram / scales / scales[:, None])
        vectors[empty[:, None] & (values > _NOISE_EIGENVALUE * values[-1])] = 0.0  # they stay empty
        return scales, values, vectors, moment / scales @ vectors, total


def sum_of_squares(values: Floats, weights: Floats | None = None) -> float:
    """By einsum, as BLAS would split a long sum by its own thread count."""
    if weights is None:
        return float(np.einsum("i,i", values, values))
    return float(np.einsum("i,i,i", values, values, weights))
