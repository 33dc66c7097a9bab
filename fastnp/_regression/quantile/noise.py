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
# A window over more of the rows than this flattens the density, and errors come out too large.
_WIDEST_SHARE = 0.6
# An atom in y, such as a floor at zero, has an endless density that says nothing of other rows.
# So windows are no narrower, and a borrowed density is no higher, than these densities allow. In
# units of the local spread, the normal law peaks at 0.27.
_MOST_FOR_WINDOW, _MOST_BORROWED = 1.0, 0.35
_THIN_TAIL = 4.9  # observations


class Noise(NamedTuple):
    """What the residuals about one curve show. `unit` is 0 if they all are."""

    coef: Floats  # the curve's working coefficients
    unit: float  # the typical size of a residual
    residuals: Floats  # in that unit, and exactly 0 on the curve
    density: Floats  # for each row, in that unit; its weighted sums are what is accurate
    window_rows: float = math.inf  # how many observations the density rests on
    window: Bools | None = None  # the rows near the curve


def read_noise(problem: Problem, level: float, coef: Floats) -> Noise:
    """Estimate the noise about the curve with working coefficients `coef`."""
    residuals = problem.y - problem.design.times(coef)
    sizes = np.abs(residuals)
    off_curve = sizes > 32 * np.spacing(np.abs(coef).max())
    if not off_curve.any():
        return Noise(coef, 0.0, np.zeros_like(sizes), np.ones_like(sizes))
    unit = _quantile(problem, sizes, off_curve, 0.5)
    if (off_curve & (sizes <= _ZERO_SHARE * unit)).any():
        off_curve = sizes > _ZERO_SHARE * unit
        unit = _quantile(problem, sizes, off_curve, 0.5)
    residuals[~off_curve] = 0
    with np.errstate(over="ignore"):
        residuals /= unit
    np.abs(residuals.clip(-1e100, 1e100, out=residuals), out=sizes)
    spread = _local_spread(problem, sizes, off_curve)
    sizes /= spread
    density, *window = _density_at_zero(problem, level, sizes, off_curve)
    density /= spread
    return Noise(coef, unit, residuals, density, *window)


def _density_at_zero(
    problem: Problem, level: float, sizes: Floats, off_curve: Bools
) -> tuple[Floats, float, Bools]:
    """Each row's density, from |residual| / spread, and how many observations it rests on."""
    size = problem.sample.effective_size
    share = min(_WIDEST_SHARE, 2 * math.sqrt(2) * _hall_sheather(level, size))
    share = min(1.0, max(share, _LEAST_WINDOW_ROWS / size))
    # The triangle has the variance of a flat window √2 times narrower. On y rounded to a grid it
    # reaches just to the next value, and gives the density before rounding.
    width = _quantile(problem, sizes, off_curve, share) * (1 + 1 / (share * size))
    width = max(width, share / (2 * _MOST_FOR_WINDOW))
    window_rows = 0.75 * share * size  # (Σ kernel)² / Σ kernel² for the triangle
    kernel = width - sizes
    near = kernel > 0
    kernel.clip(min=0, out=kernel)
    kernel /= width**2

    # A fit passes through up to `rank` points by design. Any more are ties, and they count.
    counted, on_curve = off_curve.astype(np.float64), ~off_curve
    repeats = problem.sample.weight_type == "frequency"
    zeros = problem.total(on_curve) if repeats else np.count_nonzero(on_curve)
    counted[on_curve] = 1 - problem.rank / max(zeros, problem.rank, 1)
    pooled = min(problem.total(counted * kernel) / problem.total(counted), _MOST_BORROWED)

    kernel -= pooled
    kernel *= counted
    kernel /= 1 + _BORROWED_ROWS * size / window_rows * problem.leverage
    kernel += pooled
    # Far out, the window lies mostly on the inner side, and only the rows beyond tell of the tail.
    return kernel, min(window_rows, max(min(level, 1 - level) * size, _LEAST_WINDOW_ROWS)), near


def _hall_sheather(level: float, size: float) -> float:
    """Half the share of the data that best estimates the density, for a 95% interval."""
    z = float(scipy.special.ndtri(level))
    return (1.5 * 1.96**2 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / size) ** (1 / 3)


def _quantile(problem: Problem, values: Floats, rows: Bools, level: float) -> float:
    if problem.sample.weights is None:
        return float(quantiles(values[rows], [level])[0])
    weights = problem.weights[rows]
    return float(quantiles(values[rows], [level], weights, max(weights.sum(), 1.0))[0])


def _local_spread(problem: Problem, sizes: Floats, off_curve: Bools) -> Floats | float:
    """The typical size of each row's residual: log |residual| regressed on the basis."""
    weights = problem.weights * off_curve
    logs = np.minimum(sizes, 1 / _ZERO_SHARE)
    logs += _LOG_OFFSET
    np.log(logs, out=logs)
    total = float(weights.sum())
    mean = float(np.einsum("i,i", weights, logs)) / total
    logs -= mean
    whitened = problem.design.transposed_times(weights * logs) @ problem.whitener
    explained = float(whitened @ whitened)
    unexplained = max(float(np.einsum("i,i,i", weights, logs, logs)) - explained, 0.0)
    # James and Stein's shrinkage: equal spread, unless more is explained than chance would.
    chance = float(np.einsum("i,i", problem.variances, problem.leverage))
    chance *= unexplained / max(total - chance, 1.0)
    if explained <= max(chance, _ZERO_SHARE):
        return math.exp(mean)
    fitted = problem.design.times(problem.whitener @ whitened * (1 - chance / explained))
    fitted.clip(logs.min(), logs.max(), out=fitted)
    fitted += mean
    return np.exp(fitted, out=fitted)


def thin_tail_notes(levels: list[float], size: float) -> list[str]:
    """What a summary says of levels too extreme for this many observations."""
    return [
        f"Note: the tail beyond τ={level:g} is too thin, with {min(level, 1 - level) * size:.2g} "
        "observations expected, for its intervals to be more than a rough guide."
        for level in levels
        if min(level, 1 - level) * size < _THIN_TAIL
    ]
