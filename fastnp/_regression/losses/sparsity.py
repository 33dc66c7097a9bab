"""The density of y at a fitted quantile, row by row: what every standard error turns on.

It is Powell's (1991) kernel estimate with Hall and Sheather's (1988) bandwidth. `textbook_noise`
is just that. `estimate_noise` makes it hold in small samples, by three changes.
The bandwidth follows each row's local spread. The residuals that the fit forces to zero are left
out. Rows with few neighbours in the window borrow from the estimate over all rows.
"""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fastnp._core.sample import read_sample
from fastnp._core.spread import quantiles, robust_scale
from fastnp._loops.programs import sparsity as rule
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Floats, Ints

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
    half = rule.hall_sheather(
        NormalDist().inv_cdf(level), loss.size if loss.counted else loss.sample.n
    )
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
    least, (low, high) = rule.ZERO_SHARE * unit, loss.sample.y_extremes
    if 0 < unit < rule.ROUNDING * (high - low):  # most rows lie on the curve, or some y are wild
        distances = np.abs(loss.y - np.median(loss.y))
        least = max(least, rule.ROUNDING * np.median(distances[distances > 0]))
    if (tiny := (sizes <= least).nonzero()[0]).size <= on_curve.size:
        return unit, on_curve
    return _size_at(loss, sizes, tiny, 0.5), tiny


def _density_at_zero(
    loss: CheckLoss, level: float, sizes: Floats, on_curve: Ints, leverage: Floats | None
) -> tuple[Floats, Ints, float]:
    """Each row's density, from |residual| / spread; the window, and the observations in it."""
    size, weights = loss.size, loss.row_weights
    share = rule.window_share(NormalDist().inv_cdf(level), size)
    quantile = _size_at(loss, sizes, on_curve, share)
    width, window_rows, observations = rule.window(quantile, share, size, level)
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
        local = rule.own_share(leverage, size, window_rows)
        density *= local
        local[on_curve] *= counted
        density += min(pooled, rule.MOST_BORROWED) * (1 - local)
    return density, window, observations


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
    logs = np.minimum(sizes, 1 / rule.ZERO_SHARE)
    logs += rule.LOG_OFFSET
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

    differ, kept = rule.shrinkage(explained, scatter, df, leverage is not None)
    if not differ:
        return rule.without_offset(math.exp(mean)), leverage
    fitted = loss.design.times(loss.whitener @ whitened)
    fitted.clip(logs.min(), logs.max(), out=fitted)
    if leverage is not None:
        return rule.row_spread(mean, fitted, scatter * leverage, kept), leverage
    fitted *= kept
    fitted += mean
    return rule.without_offset(np.exp(fitted, out=fitted)), None


def _plenty_alike(loss: CheckLoss, on_curve: Ints) -> bool:
    """The rows on an unpenalised curve span the design, so any rare kind of row is among them."""
    size, rows = loss.basis.size, loss.size
    if loss.penalties or on_curve.size < size or rows < rule.PLENTY * size:
        return False
    return bool(rule.PLENTY * loss.leverage_of(loss.design.take(on_curve)).max() < 1)


def thin_tail_notes(levels: list[float], size: float) -> list[str]:
    """What a summary says of levels too extreme for this many observations."""
    return [
        f"Note: the tail beyond τ={level:g} is too thin, with {min(level, 1 - level) * size:.2g} "
        "observations expected, for its intervals to be more than a rough guide."
        for level in levels
        if min(level, 1 - level) * size < _THIN_TAIL
    ]
