"""The formulas of `_regression/losses/sparsity.py`, for arrays in NumPy or numbers in a loop."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastnp._loops.compiler.build import formula

# A residual under this share of the typical one, or of the spread of y, is the rounding of a zero.
ZERO_SHARE, ROUNDING = 1e-6, 1e-12
# Added to |residual| / typical before its logarithm, which would be noisy near zero. It raises the
# geometric mean by about twice as much, of which no more than a third is taken back.
LOG_OFFSET = 0.1
# A row that draws on this many observations has no need to borrow.
PLENTY = 3000
# A row has its own spread once the squared z-score of its difference from the rest passes this.
_CLEAR_DIFFERENCE = 8.0
# A spread is widened, as Student's t would be, by this many times the variance of its logarithm.
_STUDENT_WIDENING = 3.0
# The pooled density counts for this many rows in the window for each coefficient.
_BORROWED_ROWS = 8.0
_LEAST_WINDOW_ROWS = 4
# A window over more of the rows than this flattens the density, and errors come out too large.
_WIDEST_SHARE = 0.6
# An atom in y, such as a floor at zero, has an endless density that says nothing of other rows.
# So windows are no narrower, and a borrowed density is no higher, than these densities allow. In
# units of the local spread, the normal law peaks at 0.27.
_MOST_FOR_WINDOW, MOST_BORROWED = 1.0, 0.35
_CRITICAL = 1.959963984540054  # of a 95% interval
# A density from m observations is as uncertain as a standard deviation on m/2 degrees of freedom.
# Student's 95% point is then 1 + this / m times the normal's, and errors are widened to match.
WIDENING = 2.4


@formula
def hall_sheather(score: float, size: float) -> float:
    """Half the share of the data that best estimates the density at a level with this z-score."""
    squared = score * score
    cube = 1.5 * _CRITICAL**2 * math.exp(-squared) / (2 * math.pi) / (2 * squared + 1) / size
    return cube ** (1 / 3)


@formula
def window_share(score: float, size: float) -> float:
    """The share of the data in the window.

    The triangle has the variance of a flat window √2 times narrower.
    """
    share = min(_WIDEST_SHARE, 2 * math.sqrt(2) * hall_sheather(score, size))
    return min(1.0, max(share, _LEAST_WINDOW_ROWS / size))


@formula
def window(quantile: float, share: float, size: float, level: float) -> tuple[float, float, float]:
    """Its half-width, the observations in it, and those that tell of the density at the curve.

    On y rounded to a grid it reaches just to the next value, and gives the density before rounding.
    """
    width = max(quantile * (1 + 1 / (share * size)), share / (2 * _MOST_FOR_WINDOW))
    rows = 0.75 * share * size  # (Σ kernel)² / Σ kernel² for the triangle
    # Far out, the window lies mostly on the inner side, and only the rows beyond tell of the tail.
    return width, rows, min(rows, max(min(level, 1 - level) * size, _LEAST_WINDOW_ROWS))


@formula
def own_share(leverage: Any, size: float, window_rows: float) -> Any:
    """How much of a row's density is its own, and not borrowed."""
    return 1 / (1 + _BORROWED_ROWS * size / window_rows * leverage)


@formula
def shrinkage(explained: float, scatter: float, df: float, by_row: bool) -> tuple[bool, float]:
    """Whether spreads differ, and the share of the differences in their logarithms that is kept.

    They are equal unless more is explained than chance would: overall, by James and Stein's
    shrinkage, or `by_row` in a few rows, such as those of one rare category.
    """
    chance = min(df * scatter / max(explained, 1e-300), 1.0)
    local = by_row and explained > _CLEAR_DIFFERENCE * scatter
    return explained > ZERO_SHARE and (chance < 1 or local), 1 - chance


@formula
def row_spread(mean: float, fitted: Any, variance: Any, kept: Any) -> Any:
    """The spread at a row whose logarithm is `fitted` above the `mean`, with this `variance`."""
    kept = np.maximum(kept, 1 - np.square(_CLEAR_DIFFERENCE * variance / (fitted**2 + 1e-100)))
    return without_offset(np.exp(fitted * kept + mean)) * (1 + _STUDENT_WIDENING * variance * kept)


@formula
def without_offset(spread: Any) -> Any:
    """A geometric mean, less what `LOG_OFFSET` added. An array is changed in place."""
    spread /= 1 - 2 * LOG_OFFSET
    spread -= np.minimum(spread / 3, 2 * LOG_OFFSET / (1 - 2 * LOG_OFFSET))
    return spread
