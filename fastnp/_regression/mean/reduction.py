"""The data, reduced to a few rows with the same sum of squares for every coefficient vector."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._core.design import ABSENT, BandedDesign, DenseDesign, Design, count_blocks
from fastnp._core.sample import Sample
from fastnp._loops.build import PARALLEL_WORK
from fastnp._loops.spline_moments import MOST_DEGREE, SUMS, piece_moments, piece_rows
from fastnp._regression.bases.expansion import Expansion
from fastnp._regression.bases.linear import LinearExpansion, rough_median
from fastnp._regression.bases.spline import SplineExpansion
from fastnp._regression.model import Model
from fastnp._types import Floats, Matrix

# A design with fewer values than this is factored as it stands.
_SMALL_DESIGN = 4096
# Normal equations conditioned worse than this would leave fewer than ten digits.
_WORST_CONDITION = 1e5
_NOISE_EIGENVALUE = 1e-14
# Multiplications allowed for a second, dense pass over a sparse design.
_SECOND_PASS_WORK = 5e9
_SPLINE_ROWS = 1 << 22  # in one batch
_SPLINE_WORK = 8  # nanoseconds a row


class Problem(NamedTuple):
    """Least squares in working units: y is (raw y - shift) / scale, and weights sum to `size`."""

    basis: Expansion
    sample: Sample
    weights: Floats | None
    level: Floats | None  # the coefficients of the constant, if y could be shifted
    shift: float
    scale: float
    weight_scale: float  # working weights over raw ones
    size: float  # the number of observations that the weights stand for
    penalised: bool

    @property
    def x(self) -> Matrix:
        return self.sample.x

    @property
    def counted(self) -> bool:
        """Whether the weights are frequencies."""
        return self.sample.weight_type == "frequency"

    def y(self, rows: slice = slice(None)) -> Floats:
        """Working y, made when it is wanted so that no copy of it all need be kept."""
        values = np.asarray(self.sample.y)[rows] - self.shift
        values *= 1 / self.scale
        return values

    def residuals(self, coef: Floats) -> Floats:
        """y less the fit, with the design made a few rows at a time."""
        out = self.y()
        for rows, design in self.basis.chunks(self.x):
            out[rows] -= design.times(coef)
        return out


class Reduced(NamedTuple):
    """The weighted sum of squares at c is |y - design c|² + rest, and `total` at c = 0."""

    design: Design
    y: Floats
    rest: float
    total: float

    def sum_of_squares(self, coef: Floats) -> float:
        return sum_of_squares(self.y - self.design.times(coef)) + self.rest


def sum_of_squares(values: Floats, weights: Floats | None = None) -> float:
    """By einsum, as BLAS would split a long sum by its own thread count."""
    if weights is None:
        return float(np.einsum("i,i", values, values))
    return float(np.einsum("i,i,i", values, values, weights))


def pose(sample: Sample, model: Model) -> Problem:
    """Centre and scale y and the weights, so that no sum overflows or loses digits."""
    level = model.free_level()
    shift = 0.0 if level is None else float(rough_median(np.asarray(sample.y)))
    reach = max(sample.y_extremes[1] - shift, shift - sample.y_extremes[0])
    scale = math.ldexp(1.0, math.frexp(reach)[1])
    weights, size = sample.weights, sample.effective_size
    if weights is not None and sample.weight_type != "frequency":
        weights = weights / sample.total_weight * size
    weight_scale = min(size / sample.total_weight, 1e300)
    penalised = any(block.strength != 0 for block in model.blocks)
    return Problem(model.basis, sample, weights, level, shift, scale, weight_scale, size, penalised)


def reduce(problem: Problem) -> Reduced:
    """One pass over the data, or two if the columns are nearly dependent."""
    basis = problem.basis
    if isinstance(basis, SplineExpansion) and basis.degree <= MOST_DEGREE:
        return _by_pieces(problem, basis)
    if problem.sample.n > max(2 * basis.size, _SMALL_DESIGN // basis.size):
        return _by_normal_equations(problem)
    values, y = basis.design(problem.x).dense(), problem.y()
    if problem.weights is not None:
        roots = np.sqrt(problem.weights)
        values, y = values * roots[:, None], y * roots
    return Reduced(DenseDesign(values), y, 0.0, sum_of_squares(y))


def _by_pieces(problem: Problem, basis: SplineExpansion) -> Reduced:
    x, y, breaks, steps = problem.x, np.asarray(problem.sample.y), basis.breaks, basis.steps
    pieces, width, work = breaks.size - 1, len(steps), _SPLINE_WORK * y.size
    weights = ABSENT if problem.weights is None else problem.weights
    blocks = count_blocks(work, pieces * SUMS) if work >= PARALLEL_WORK else 1
    sums = np.zeros((blocks, pieces * SUMS + 1))
    units = basis.factor, problem.shift, 1 / problem.scale
    for start in range(0, y.size, _SPLINE_ROWS):
        rows = slice(start, start + _SPLINE_ROWS)
        piece_moments(
            breaks, steps, units, basis.phases(x[rows, 0]), y[rows], weights[rows], sums,
            work=work if blocks > 1 else 0,
        )  # fmt: skip
    whole, most = sums[0] if blocks == 1 else sums.sum(axis=0), pieces * width
    values, first, targets = np.empty((most, width)), np.empty(most, np.int64), np.empty(most)
    scratch, total = np.empty((4, width, width)), whole.item(-1)
    count, explained = piece_rows(basis.knots, steps, whole, scratch, values, first, targets)
    design = BandedDesign(values[:count], first[:count], basis.size)
    return Reduced(design, targets[:count], max(total - explained, 0.0), total)


def _by_normal_equations(problem: Problem) -> Reduced:
    scales, values, vectors, moment, total = _spectrum(problem, None)
    back = vectors.T * scales
    if values[0] * _WORST_CONDITION < values[-1] and _repays_second_pass(problem):
        # Along the first eigenvectors the columns are nearly orthogonal, however small, so their
        # normal equations are as accurate as a QR factorisation of the design.
        scales, values, vectors, moment, _ = _spectrum(problem, vectors / scales[:, None])
        back = vectors.T * scales @ back
    held = values > _NOISE_EIGENVALUE * values[-1]
    roots = np.sqrt(values[held])
    y = moment[held] / roots
    rest = max(total - sum_of_squares(y), 0.0)
    return Reduced(DenseDesign(back[held] * roots[:, None]), y, rest, total)


def _repays_second_pass(problem: Problem) -> bool:
    linear = isinstance(problem.basis, LinearExpansion)
    if linear and isinstance(problem.x, np.ndarray):
        return True
    cheap = problem.sample.n * problem.basis.size**2 < _SECOND_PASS_WORK
    return cheap and (linear or not problem.penalised)


def _spectrum(
    problem: Problem, rotation: Floats | None
) -> tuple[Floats, Floats, Floats, Floats, float]:
    """Column norms, the eigensystem of Φ'WΦ scaled by them, Φ'Wy in its basis, and y'Wy."""
    gram: Floats | float = 0.0
    moment: Floats | float = 0.0
    width, total = 1 if rotation is None else problem.basis.size, 0.0
    for rows, design in problem.basis.chunks(problem.x, width):
        if rotation is not None:
            design = DenseDesign(design.times(rotation))
        weights = None if problem.weights is None else problem.weights[rows]
        y = problem.y(rows)
        own = design.moments(y, weights)
        gram, moment, total = gram + own[0], moment + own[1], total + sum_of_squares(y, weights)
    scales = np.sqrt(np.diag(gram))
    empty = scales == 0
    scales += empty
    values, vectors = np.linalg.eigh(gram / scales / scales[:, None])
    vectors[empty[:, None] & (values > _NOISE_EIGENVALUE * values[-1])] = 0.0  # they stay empty
    return scales, values, vectors, moment / scales @ vectors, total
