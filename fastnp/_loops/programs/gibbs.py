"""The Gibbs sampler for a density exp(-F(c)/s), where F is absolute terms plus a quadratic.

Each exp(-a|r|) is a scale mixture of normals, whose precision given r is inverse Gaussian with
mean a/|r| and shape a². Given those precisions, c is normal (Kozumi and Kobayashi).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.resampling.draws import gamma, normal, uniform, word
from fastnp._types import Floats, Ints

# Adler's over-relaxation: c lands on the far side of its conditional mean, which moves it 1.7
# times as fast. Nearer -1, directions that the prior governs would mix slowly in their spread.
_REFLECTION = -0.7
_NOISE = math.sqrt(1 - _REFLECTION**2)


class Energy(NamedTuple):
    """F(c) = Σ rates |targets - rows @ c| + c'(curvature)c / 2 + slope @ c + constant.

    `starts`, `columns` and `entries` hold the rows in compressed form, with sorted columns.
    Given c, s is F(c) over a Gamma(`shape`) variable; a `shape` of 0 leaves s as it is given.
    """

    starts: Ints
    columns: Ints
    entries: Floats
    targets: Floats
    rates: Floats
    curvature: Floats
    slope: Floats
    constant: float
    shape: float


@loop(writes="states draws")
def run_chains(
    part: int,
    start: int,
    stop: int,
    energy: Energy,
    streams: NDArray[np.uint64],
    sweeps: int,
    span: tuple[int, int],
    scale: float,
    states: Floats,
    draws: Floats,
) -> None:
    """Fill the rows `span` of `draws[chain]` with c and s, each `sweeps` on from the last."""
    size = states.shape[1]
    per_row, precision = np.empty(energy.rates.size), np.empty((size, size))
    moment, coef = np.empty(size), np.empty(size)  # no two threads write to one line of the cache
    for chain in range(start, stop):
        for j in range(size):
            coef[j] = states[chain, j]
        for sweep in range(span[0] * sweeps, span[1] * sweeps):
            source = word(streams[chain], sweep)
            value = _evaluate(energy, coef, per_row)
            if energy.shape:
                scale = value / gamma(source, np.int64(0), energy.shape)
            _draw_precisions(energy.rates, scale, word(source, np.int64(1)), per_row)
            _normal_equations(energy, scale, per_row, precision, moment)
            _draw_coef(precision, moment, word(source, np.int64(2)), coef)
            for j in range(size):
                draws[chain, sweep // sweeps, j] = coef[j]
            draws[chain, sweep // sweeps, size] = scale
        for j in range(size):
            states[chain, j] = coef[j]


@helper()
def _evaluate(energy: Energy, coef: Floats, residuals: Floats) -> float:
    """F(coef), leaving the absolute residuals behind."""
    starts, columns, entries = energy.starts, energy.columns, energy.entries
    value = energy.constant
    for row in range(residuals.size):
        fitted = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            fitted += entries[entry] * coef[np.uint64(columns[entry])]
        residuals[row] = abs(energy.targets[row] - fitted)
        value += energy.rates[row] * residuals[row]
    for j in range(coef.size):
        bend = 0.0
        for k in range(coef.size):
            bend += energy.curvature[j, k] * coef[k]
        value += coef[j] * (energy.slope[j] + bend / 2)
    return value


@helper()
def _draw_precisions(rates: Floats, scale: float, stream: np.uint64, values: Floats) -> None:
    """Replace absolute residuals by their precisions, by Michael, Schucany and Haas's method.

    It is written for the variance, so that a residual of zero needs no division by it.
    """
    for row in range(values.size):
        rate = rates[row] / scale
        mode, half_square = rate * values[row], normal(stream, 2 * row) ** 2 / 2
        large = mode + half_square + math.sqrt(half_square * (half_square + 2 * mode))
        is_large = uniform(stream, 2 * row + 1) * (large + mode) <= large
        values[row] = rate * rate / (large if is_large else mode * mode / large)


@helper()
def _normal_equations(
    energy: Energy, scale: float, weights: Floats, precision: Floats, moment: Floats
) -> None:
    """The lower triangle of the conditional precision of c, and its product with the mean."""
    starts, columns, entries = energy.starts, energy.columns, energy.entries
    for j in range(moment.size):
        moment[j] = -energy.slope[j] / scale
        for k in range(j + 1):
            precision[j, k] = energy.curvature[j, k] / scale
    for row in range(weights.size):
        first, weight, target = np.uint64(starts[row]), weights[row], energy.targets[row]
        for entry in range(first, np.uint64(starts[row + 1])):
            column, weighted = np.uint64(columns[entry]), weight * entries[entry]
            moment[column] += weighted * target
            for other in range(first, entry + np.uint64(1)):
                precision[column, np.uint64(columns[other])] += weighted * entries[other]


@helper()
def _draw_coef(precision: Floats, moment: Floats, stream: np.uint64, coef: Floats) -> None:
    """Move `coef`, keeping N(precision⁻¹ moment, precision⁻¹) invariant."""
    size = moment.size
    for j in range(size):  # Cholesky's factor L, and L⁻¹ moment, both in place
        for k in range(j + 1):
            rest = precision[j, k]
            for m in range(k):
                rest -= precision[j, m] * precision[k, m]
            if k == j and not rest > 0:  # one huge precision rounded the others away: stay put
                return
            precision[j, k] = math.sqrt(rest) if k == j else rest / precision[k, k]
        for k in range(j):
            moment[j] -= precision[j, k] * moment[k]
        moment[j] /= precision[j, j]
    for j in range(size):
        moment[j] = (1 - _REFLECTION) * moment[j] + _NOISE * normal(stream, j)
    for j in range(size - 1, -1, -1):
        step = moment[j] / precision[j, j]
        for k in range(j):
            moment[k] -= precision[j, k] * step
        coef[j] = _REFLECTION * coef[j] + step
