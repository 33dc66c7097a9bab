"""The density of y at a fitted quantile, row by row: what every standard error turns on.

It is Powell's (1991) kernel estimate with Hall and Sheather's (1988) bandwidth. `textbook_noise`
is just that. `estimate_noise` makes it hold in small samples, by three changes.
The bandwidth follows each row's local spread. The residuals that the fit forces to zero are left
out. Rows with few neighbours in the window borrow from the estimate over all rows.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.sample import read_sample
from fastnp._core.spread import quantiles, robust_scale
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats, Ints

# A residual under this share of the typical one, or of the spread of y, is the rounding of a zero.
_ZERO_SHARE, _ROUNDING = 1e-6, 1e-12
# Added to |residual| / typical before its logarithm, which would be noisy near zero. It raises the
# geometric mean by about twice as much, of which no more than a third is taken back.
_LOG_OFFSET = 0.1
# A row has its own spread once the squared z-score of its difference from the rest passes this.
_CLEAR_DIFFERENCE = 8.0
# A spread is widened, as Student's t would be, by this many times the variance of its logarithm.
_STUDENT_WIDENING = 3.0
# The pooled density counts for this many rows in the window for each coefficient.
_BORROWED_ROWS = 8.0
_LEAST_WINDOW_ROWS = 4
# A row that draws on this many observations has no need to borrow.
_PLENTY = 3000
# A window over more of the rows than this flattens the density, and errors come out too large.
_WIDEST_SHARE = 0.6
# An atom in y, such as a floor at zero, has an endless density that says nothing of other rows.
# So windows are no narrower, and a borrowed density is no higher, than these densities allow. In
# units of the local spread, the normal law peaks at 0.27.
_MOST_FOR_WINDOW, _MOST_BORROWED = 1.0, 0.35
_THIN_TAIL = 4.9  # observations
_R_NORMAL_IQR = 1.34


class Noise(NamedTuple):
    """What the residuals about one curve show. `unit` is 0 if they all are."""

    coef: Floats  # the curve's working coefficients
    unit: float  # the typical size of a residual
    residuals: Floats  # in that unit, and exactly 0 on the curve
    density: Floats  # for each row, in that unit; its weighted sums are what is accurate
    window: Ints = np.empty(0, np.int64)  # the rows near the curve
    window_rows: float = math.inf  # how many observations the density rests on


def estimate_noise(loss: CheckLoss, level: float, coef: Floats) -> Noise:
    """Estimate the noise about the curve with working coefficients `coef`."""
    residuals = loss.design.times(coef)
    np.subtract(loss.y, residuals, out=residuals)
    sizes = np.abs(residuals)
    unit, on_curve = typical_size(loss, sizes, 32 * math.ulp(np.abs(coef).max()))
    if not unit:
        return Noise(coef, 0.0, np.zeros_like(sizes), np.ones_like(sizes))
    residuals[on_curve] = 0
    if max(map(abs, loss.sample.y_extremes)) > 1e100 * unit:
        residuals.clip(-1e100 * unit, 1e100 * unit, out=residuals)
    residuals /= unit
    np.abs(residuals, out=sizes)
    spread, leverage = _local_spread(loss, sizes, on_curve)
    sizes /= spread
    density, window, window_rows = _density_at_zero(loss, level, sizes, on_curve, leverage)
    density /= spread
    return Noise(coef, unit, residuals, density, window, window_rows)


def textbook_noise(loss: CheckLoss, level: float, noise: Noise) -> Noise:
    """`noise`, with the density of R's `summary.rq(se="ker")`: a Gaussian kernel of one width.

    As in R, a sampling weight scales its row's residual. Frequencies repeat their rows.
    """
    if not noise.unit:
        return noise
    half = _hall_sheather(level, loss.size if loss.counted else loss.sample.n)
    while half >= min(level, 1 - level):
        half /= 2
    scales, counts = (1.0, loss.weights) if loss.counted else (loss.row_weights, None)
    residuals = read_sample(scales * noise.residuals, weights=counts, weight_type="frequency")
    spread = robust_scale(residuals, divisor=_R_NORMAL_IQR) or 1.0
    width = spread * (NormalDist().inv_cdf(level + half) - NormalDist().inv_cdf(level - half))
    kernel = np.exp(-np.square(residuals.values / width) / 2) / math.sqrt(2 * math.pi)
    return Noise(noise.coef, noise.unit, noise.residuals, scales * kernel / width)


def typical_size(loss: CheckLoss, sizes: Floats, zero: float) -> tuple[float, Ints]:
    """The median of the `sizes` that are more than rounding, and the rows of the others."""
    on_curve = (sizes <= zero).nonzero()[0]
    unit = _size_at(loss, sizes, on_curve, 0.5)
    least, (low, high) = _ZERO_SHARE * unit, loss.sample.y_extremes
    if 0 < unit < _ROUNDING * (high - low):  # most rows lie on the curve, or some y are wild
        distances = np.abs(loss.y - np.median(loss.y))
        least = max(least, _ROUNDING * np.median(distances[distances > 0]))
    if (tiny := (sizes <= least).nonzero()[0]).size <= on_curve.size:
        return unit, on_curve
    return _size_at(loss, sizes, tiny, 0.5), tiny


def _density_at_zero(
    loss: CheckLoss, level: float, sizes: Floats, on_curve: Ints, leverage: Floats | None
) -> tuple[Floats, Ints, float]:
    """Each row's density, from |residual| / spread; the window, and the observations in it."""
    size, weights = loss.size, loss.row_weights
    share = min(_WIDEST_SHARE, 2 * math.sqrt(2) * _hall_sheather(level, size))
    share = min(1.0, max(share, _LEAST_WINDOW_ROWS / size))
    # The triangle has the variance of a flat window √2 times narrower. On y rounded to a grid it
    # reaches just to the next value, and gives the density before rounding.
    width = _size_at(loss, sizes, on_curve, share) * (1 + 1 / (share * size))
    width = max(width, share / (2 * _MOST_FOR_WINDOW))
    window_rows = 0.75 * share * size  # (Σ kernel)² / Σ kernel² for the triangle
    window = (sizes < width).nonzero()[0]

    # A fit passes through up to `rank` points by design. Any more are ties, and they count.
    held = float(weights[on_curve].sum())
    zeros = held if loss.counted else on_curve.size
    counted = 1 - loss.rank / max(zeros, loss.rank, 1)
    density = np.zeros(sizes.size)
    density[window] = (width - sizes[window]) / width**2
    density[on_curve] *= counted
    if leverage is not None:
        pooled = loss.weighted(density).sum() / (_weight_off(loss, on_curve) + counted * held)
        local = 1 / (1 + _BORROWED_ROWS * size / window_rows * leverage)
        density *= local
        local[on_curve] *= counted
        density += min(pooled, _MOST_BORROWED) * (1 - local)
    # Far out, the window lies mostly on the inner side, and only the rows beyond tell of the tail.
    return density, window, min(window_rows, max(min(level, 1 - level) * size, _LEAST_WINDOW_ROWS))


def _hall_sheather(level: float, size: float) -> float:
    """Half the share of the data that best estimates the density, for a 95% interval."""
    z, critical = NormalDist().inv_cdf(level), NormalDist().inv_cdf(0.975)
    return (1.5 * critical**2 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / size) ** (
        1 / 3
    )


def _weight_off(loss: CheckLoss, on_curve: Ints) -> float:
    if loss.weights is None:
        return loss.sample.n - on_curve.size
    return float(np.delete(loss.row_weights, on_curve).sum())


def _size_at(loss: CheckLoss, sizes: Floats, on_curve: Ints, level: float) -> float:
    """A quantile of the sizes off the curve, which are the largest; 0 if there are none."""
    if on_curve.size == sizes.size:
        return 0.0
    if loss.weights is None:
        rank = on_curve.size + level * (sizes.size - on_curve.size - 1)
        return float(quantiles(sizes, [rank / max(sizes.size - 1, 1)])[0])
    weights = np.delete(loss.row_weights, on_curve)
    return float(quantiles(np.delete(sizes, on_curve), [level], weights, max(weights.sum(), 1))[0])


def _local_spread(
    loss: CheckLoss, sizes: Floats, on_curve: Ints
) -> tuple[Floats | float, Floats | None]:
    """The typical size of each row's residual, from log |residual| regressed on the basis.

    Also each row's leverage, or None if every row is one of very many like it.
    """
    logs = np.minimum(sizes, 1 / _ZERO_SHARE)
    logs += _LOG_OFFSET
    np.log(logs, out=logs)
    logs[on_curve] = 0
    total = _weight_off(loss, on_curve)
    mean = float(loss.weighted(logs).sum()) / total
    logs -= mean
    logs[on_curve] = 0
    whitened = loss.whitened_sums(logs)
    explained, df = float(whitened @ whitened), loss.df
    scatter = float(np.einsum("i,i", loss.weighted(logs), logs)) - explained
    scatter = max(scatter, 0) / max(total - df, 1)
    leverage = None if _plenty_alike(loss, on_curve) else loss.leverage

    # Spreads are equal unless more is explained than chance would: overall, by James and Stein's
    # shrinkage, or in a few rows, such as those of one rare category.
    chance = min(df * scatter / max(explained, 1e-300), 1)
    local = leverage is not None and explained > _CLEAR_DIFFERENCE * scatter
    if explained <= _ZERO_SHARE or not (chance < 1 or local):
        return _without_offset(math.exp(mean)), leverage
    fitted = loss.design.times(loss.whitener @ whitened)
    fitted.clip(logs.min(), logs.max(), out=fitted)
    kept: Any = 1 - chance
    if leverage is not None:
        variance = scatter * leverage
        kept = np.maximum(kept, 1 - np.square(_CLEAR_DIFFERENCE * variance / (fitted**2 + 1e-100)))
    fitted *= kept
    fitted += mean
    spread = _without_offset(np.exp(fitted, out=fitted))
    return spread if leverage is None else spread * (
        1 + _STUDENT_WIDENING * variance * kept
    ), leverage


def _without_offset(spread: Any) -> Any:
    spread /= 1 - 2 * _LOG_OFFSET
    spread -= np.minimum(spread / 3, 2 * _LOG_OFFSET / (1 - 2 * _LOG_OFFSET))
    return spread


def _plenty_alike(loss: CheckLoss, on_curve: Ints) -> bool:
    """The rows on an unpenalised curve span the design, so any rare kind of row is among them."""
    size, rows = loss.basis.size, loss.size
    if loss.penalties or on_curve.size < size or rows < _PLENTY * size:
        return False
    return bool(_PLENTY * loss.leverage_of(loss.design.take(on_curve)).max() < 1)


def thin_tail_notes(levels: list[float], size: float) -> list[str]:
    """What a summary says of levels too extreme for this many observations."""
    return [
        f"Note: the tail beyond τ={level:g} is too thin, with {min(level, 1 - level) * size:.2g} "
        "observations expected, for its intervals to be more than a rough guide."
        for level in levels
        if min(level, 1 - level) * size < _THIN_TAIL
    ]
