"""The data, reduced to a few rows with the same sum of squares for every coefficient vector."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._core.design import ABSENT, BandedDesign, DenseDesign, Design, count_blocks
from fastnp._core.sample import Sample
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
_SPLINE_ROWS = 1 << 22


class Problem(NamedTuple):
    """Least squares in working units: y is (raw y - shift) / scale, and weights sum to `size`."""

    basis: Expansion
    sample: Sample
    y: Floats
    weights: Floats | None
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

    def residuals(self, coef: Floats) -> Floats:
        """y less the fit, with the design made a few rows at a time."""
        out = np.empty_like(self.y)
        for rows, design in self.basis.chunks(self.x):
            np.subtract(self.y[rows], design.times(coef), out=out[rows])
        return out

    def sum_of_squares(self, values: Floats) -> float:
        """The weighted sum of squares of one value for each row."""
        # einsum, as BLAS would split a long sum by its own thread count.
        if self.weights is None:
            return float(np.einsum("i,i", values, values))
        return float(np.einsum("i,i,i", values, values, self.weights))


class Reduced(NamedTuple):
    """The weighted sum of squares at c is |y - design c|² + rest, and `total` at c = 0."""

    design: Design
    y: Floats
    rest: float
    total: float

    def sum_of_squares(self, coef: Floats) -> float:
        residuals = self.y - self.design.times(coef)
        return float(np.einsum("i,i", residuals, residuals)) + self.rest


def pose(sample: Sample, model: Model) -> Problem:
    """Centre and scale y and the weights, so that no sum overflows or loses digits."""
    y = np.asarray(sample.y)
    shift = 0.0
    if model.free_level() is not None:
        shift = float(rough_median(y))
    reach = max(sample.y_extremes[1] - shift, shift - sample.y_extremes[0])
    scale = math.ldexp(1.0, math.frexp(reach)[1])
    working = y - shift
    working *= 1 / scale
    weights, size = sample.weights, sample.effective_size
    if weights is not None and sample.weight_type != "frequency":
        weights = weights / sample.total_weight * size
    weight_scale = min(size / sample.total_weight, 1e300)
    penalised = any(block.strength != 0 for block in model.blocks)
    return Problem(
        model.basis, sample, working, weights, shift, scale, weight_scale, size, penalised
    )


def reduce(problem: Problem) -> Reduced:
    """One pass over the data, or two if the columns are nearly dependent."""
    basis, rows = problem.basis, problem.y.size
    total = problem.sum_of_squares(problem.y)
    if isinstance(basis, SplineExpansion) and basis.degree <= MOST_DEGREE:
        design, y = _spline_rows(problem, basis)
    elif rows <= max(2 * basis.size, _SMALL_DESIGN // basis.size):
        values, y = basis.design(problem.x).dense(), problem.y
        if problem.weights is not None:
            roots = np.sqrt(problem.weights)
            values, y = values * roots[:, None], y * roots
        return Reduced(DenseDesign(values), y, 0.0, total)
    else:
        design, y = _gram_rows(problem)
    return Reduced(design, y, max(total - float(np.einsum("i,i", y, y)), 0.0), total)


def _spline_rows(problem: Problem, basis: SplineExpansion) -> tuple[Design, Floats]:
    pieces, width = basis.breaks.size - 1, basis.degree + 1
    weights = ABSENT if problem.weights is None else problem.weights
    sums = np.zeros((count_blocks(8 * problem.y.size, pieces * SUMS), pieces * SUMS))
    for start in range(0, problem.y.size, _SPLINE_ROWS):
        rows = slice(start, start + _SPLINE_ROWS)
        phases = basis.phases(problem.x[rows, 0])
        piece_moments(
            basis.breaks, basis.steps, phases, basis.factor, problem.y[rows], weights[rows], sums,
            work=8 * phases.size if len(sums) > 1 else 0,
        )  # fmt: skip
    most = pieces * width
    values, first, y = np.empty((most, width)), np.empty(most, dtype=np.int64), np.empty(most)
    total = sums[0] if len(sums) == 1 else sums.sum(axis=0)
    count = piece_rows(
        basis.knots, basis.steps, total, np.empty((4, width, width)), values, first, y
    )
    return BandedDesign(values[:count], first[:count], basis.size), y[:count]


def _gram_rows(problem: Problem) -> tuple[Design, Floats]:
    scales, values, vectors, moment = _spectrum(problem, None)
    back = vectors.T * scales
    if values[0] * _WORST_CONDITION < values[-1] and _repays_second_pass(problem):
        # Along the first eigenvectors the columns are nearly orthogonal, however small, so their
        # normal equations are as accurate as a QR factorisation of the design.
        scales, values, vectors, moment = _spectrum(problem, vectors / scales[:, None])
        back = vectors.T * scales @ back
    held = values > _NOISE_EIGENVALUE * values[-1]
    roots = np.sqrt(values[held])
    return DenseDesign(back[held] * roots[:, None]), moment[held] / roots


def _repays_second_pass(problem: Problem) -> bool:
    linear = isinstance(problem.basis, LinearExpansion)
    if linear and isinstance(problem.x, np.ndarray):
        return True
    cheap = problem.y.size * problem.basis.size**2 < _SECOND_PASS_WORK
    return cheap and (linear or not problem.penalised)


def _spectrum(problem: Problem, rotation: Floats | None) -> tuple[Floats, Floats, Floats, Floats]:
    """Column norms, the eigensystem of the Gram matrix scaled by them, and Φ'Wy in its basis."""
    gram: Floats | float = 0.0
    moment: Floats | float = 0.0
    width = 1 if rotation is None else problem.basis.size
    for rows, design in problem.basis.chunks(problem.x, width):
        if rotation is not None:
            design = DenseDesign(design.times(rotation))
        weights = None if problem.weights is None else problem.weights[rows]
        own = design.moments(problem.y[rows], weights)
        gram, moment = gram + own[0], moment + own[1]
    scales = np.sqrt(np.diag(gram))
    empty = scales == 0
    scales += empty
    values, vectors = np.linalg.eigh(gram / scales / scales[:, None])
    vectors[empty[:, None] & (values > _NOISE_EIGENVALUE * values[-1])] = 0.0  # they stay empty
    return scales, values, vectors, moment / scales @ vectors
