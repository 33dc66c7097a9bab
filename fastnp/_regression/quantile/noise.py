"""The density of y at a fitted quantile, row by row: what every standard error turns on.

It is Powell's kernel estimate with Hall and Sheather's bandwidth, made to hold in small samples.
The bandwidth follows each row's own spread. The residuals that the fit forces to zero are left
out. Rows with few neighbours in the window borrow from the estimate over all rows.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.spread import quantiles
from fastnp._regression.quantile.problem import Problem
from fastnp._types import Bools, Floats

# A residual under this share of the typical one is the rounding of a zero.
_ZERO_SHARE = 1e-6
# Added to |residual| / typical before its logarithm, which would be noisy near zero.
_LOG_OFFSET = 0.1
# The pooled density counts for this many rows in the window for each coefficient.
_BORROWED_ROWS = 8.0
_LEAST_WINDOW_ROWS = 4
_THIN_TAIL = 4.9  # observations


class Noise(NamedTuple):
    """What the residuals about one curve show. `unit` is 0 if they all are."""

    coef: Floats  # the curve's working coefficients
    unit: float  # the typical size of a residual
    residuals: Floats  # in that unit, and exactly 0 on the curve
    density: Floats  # for each row, in that unit; its weighted sums are what is accurate
    window_rows: float  # how many observations the density rests on


def read_noise(problem: Problem, level: float, coef: Floats) -> Noise:
    """Estimate the noise about the curve with working coefficients `coef`."""
    weights = problem.weights
    residuals = np.asarray(problem.sample.y) - problem.design.times(coef)
    sizes = np.abs(residuals)
    rounding = 32 * np.spacing(np.abs(coef).max())
    off_curve = sizes > rounding
    if not off_curve.any():
        return Noise(coef, 0.0, np.zeros_like(sizes), np.ones_like(sizes), math.inf)
    unit = _quantile(problem, sizes, off_curve, 0.5)
    if (off_curve & (sizes <= _ZERO_SHARE * unit)).any():
        off_curve = sizes > _ZERO_SHARE * unit
        unit = _quantile(problem, sizes, off_curve, 0.5)
    with np.errstate(over="ignore"):
        residuals = np.clip(residuals * off_curve / unit, -1e100, 1e100)
    sizes = np.abs(residuals)

    spread = _local_spread(problem, sizes, off_curve)
    sizes /= spread
    # A fit passes through up to `rank` points by design. Any more are ties, and they count.
    size, on_curve = problem.sample.effective_size, float(weights[~off_curve].sum())
    ties = problem.sample.weight_type == "frequency" or problem.sample.weights is None
    zeros = on_curve if ties else np.count_nonzero(~off_curve)
    tie_share = max(0.0, 1 - problem.rank / zeros) if zeros else 0.0
    counted = np.where(off_curve, 1.0, tie_share)

    # The triangle has the variance of a flat window √2 times narrower. On y rounded to a grid it
    # reaches just to the next value, and gives the density before rounding.
    share = min(1.0, max(2 * math.sqrt(2) * _hall_sheather(level, size), _LEAST_WINDOW_ROWS / size))
    width = _quantile(problem, sizes, off_curve, share) * (1 + 1 / (share * size))
    kernel = np.maximum(1 - sizes / width, 0) / width
    pooled = float((weights * counted * kernel).sum() / (weights * counted).sum())
    window_rows = 0.75 * share * size  # (Σ kernel)² / Σ kernel² for the triangle
    own = counted / (1 + _BORROWED_ROWS * size / window_rows * problem.leverage)
    return Noise(coef, unit, residuals, (pooled + own * (kernel - pooled)) / spread, window_rows)


def _hall_sheather(level: float, size: float) -> float:
    """Half the share of the data that best estimates the density, for a 95% interval."""
    z = float(scipy.special.ndtri(level))
    return (1.5 * 1.96**2 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / size) ** (1 / 3)


def _quantile(problem: Problem, values: Floats, rows: Bools, level: float) -> float:
    if problem.sample.weights is None:
        return float(quantiles(values[rows], [level])[0])
    weights = problem.weights[rows]
    return float(quantiles(values[rows], [level], weights, max(weights.sum(), 1.0))[0])


def _local_spread(problem: Problem, sizes: Floats, off_curve: Bools) -> Floats:
    """How the noise scales from row to row: log |residual| regressed on the basis."""
    weights = problem.weights * off_curve
    logs = np.log(np.minimum(sizes, 1 / _ZERO_SHARE) + _LOG_OFFSET)
    logs -= (weights * logs).sum() / weights.sum()
    variance = float((weights * logs * logs).sum() / weights.sum())
    whitened = problem.design.transposed_times(weights * logs) @ problem.whitener
    explained = float(whitened @ whitened)
    # James and Stein's shrinkage: equal spread, unless more is explained than chance would.
    chance = variance * float((problem.variances * problem.leverage).sum())
    if explained <= max(chance, _ZERO_SHARE):
        return np.ones_like(sizes)
    fitted = problem.design.times(problem.whitener @ whitened * (1 - chance / explained))
    return np.exp(np.clip(fitted, logs.min(), logs.max()))


def thin_tail_notes(levels: list[float], size: float) -> list[str]:
    """What a summary says of levels too extreme for this many observations."""
    return [
        f"Note: the tail beyond τ={level:g} is too thin, with {min(level, 1 - level) * size:.2g} "
        "observations expected, for its intervals to be more than a rough guide."
        for level in levels
        if min(level, 1 - level) * size < _THIN_TAIL
    ]
