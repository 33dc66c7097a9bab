"""Location, scale and skewness as smooth functions of x (Rigby and Stasinopoulos, 2005).

Location and log scale take turns at a step of Fisher's scoring, under a `NoiseLaw` that is refitted
as they go. Every row informs all three, where an outer quantile rests on a few.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.spread import quantiles
from fastnp._regression.centiles.components import Directions, Posterior, RandomEffects, alike, free
from fastnp._regression.centiles.dependence import Dependence
from fastnp._regression.centiles.noise_law import SHARES, NoiseLaw, fences, fit_law, tempered
from fastnp._regression.losses.check import CheckLoss, products
from fastnp._types import Floats

_MOST_STEPS, _FULL_STEPS, _GAUSSIAN_STEPS = 30, 4, 3
# The steps end once one moves the fit by this share of its variance.
_TOLERANCE = 0.1
# How much more evidence than usual a change of scale, and one of skewness, must show.
_SCALE_SPARSITY, _SKEW_SPARSITY = 1.0, 2.0
# With this many observations for each function, each row's leverage is taken as the mean one.
_PLENTY = 30
# Limits that keep the steps of the log scale short.
_MOST_LEVERAGE, _LEAST_KEPT, _LONGEST_STEP = 0.9, 0.4, 10.0
# Tied y would let the scale fall to nothing. Residuals count as at least this multiple of their
# typical size times the share of ties, and as this multiple of the spread of y.
_TIED_NOISE, _LEAST_NOISE = 0.3, 1e-7


class Part(NamedTuple):
    """A fitted function, and the derivative of each row's log-likelihood with respect to it."""

    posterior: Posterior
    scores: Floats


class Pilot(NamedTuple):
    """y is about location + scale × noise, where the noise has the `law` and some more skewness."""

    location: Part
    log_scale: Part
    skewness: Part
    law: NoiseLaw
    scales: Floats  # at each row
    residuals: Floats  # over those
    excess: float  # the factor by which clusters raise variances
    dependence: Dependence


def fit_pilot(loss: CheckLoss, directions: Directions, y: Floats, dependence: Dependence) -> Pilot:
    """The pilot for a `y` of order one."""
    design, weights, size = loss.design, loss.row_weights, loss.size
    marks = quantiles(y, SHARES, loss.weights, size)
    target = y.clip(*fences(marks))
    effects = RandomEffects(directions.whole)
    noise, excess = _gaussian_start(loss, effects, target, dependence)
    floor = noise * (_TIED_NOISE * np.mean(np.diff(marks) == 0)) ** 2 + _LEAST_NOISE**2
    log_coef, scales = directions.constant[:, 0] * math.log(noise) / 2, np.full(y.size, noise**0.5)
    law, firmness, location = NoiseLaw(), weights / noise, None
    for step in range(_MOST_STEPS):
        curvature = (design.gram(firmness) if step else loss.gram / noise) / excess
        pull = design.transposed_times(firmness * target) / excess
        curvature, pull = dependence.discounted(curvature, pull)
        last, location = location, effects.fit(curvature, pull, location)
        fitted = design.times(location.coef)
        residuals = (y if step else target) - fitted
        scores = firmness * (target - fitted)
        leverage = _leverage(loss, location, scales, law, dependence.spent(location) * excess)

        squares = (
            np.square(residuals / law._replace(width=1).widths(residuals)) + floor
        ) / scales**2
        log_scale = _scale_step(
            loss, directions, dependence, location, law, squares, leverage, log_coef, excess
        )
        # Later steps are shorter, since the scale can swing between a rough fit and a smooth one.
        change = (log_scale.posterior.coef - log_coef) / (1 + step // _FULL_STEPS)
        log_coef = log_coef + change
        moved = change @ log_scale.posterior.curvature @ change
        scales = np.exp(
            design.times(log_coef).clip(math.log(_LEAST_NOISE), -math.log(_LEAST_NOISE))
        )

        standardised = (y - fitted) / scales
        inflated = standardised / np.sqrt(1 - leverage)
        marks = quantiles(inflated, _plotting_positions(size), loss.weights, size)
        fitted_law, used = fit_law(marks, size / excess), excess
        law = tempered(fitted_law, marks, dependence.spent(location) * excess / size)
        if last is not None:
            change = location.coef - last.coef
            moved += change @ curvature @ change
            if moved < _TOLERANCE * (location.df + log_scale.posterior.df):
                break
            excess = dependence.excess(scores, location)
        firmness, steps = _reweighted(law, standardised, floor / scales**2)
        firmness *= weights / scales**2
        target = fitted + scales * steps
    assert location is not None
    log_scale = Part(log_scale.posterior._replace(coef=log_coef), log_scale.scores)
    skewness = _skewness(
        loss, directions, dependence, location, np.interp(inflated, marks, _skew_scores()), used
    )
    return Pilot(
        Part(location, scores / used),
        log_scale,
        skewness,
        fitted_law,
        scales,
        standardised,
        used,
        dependence,
    )


def _gaussian_start(
    loss: CheckLoss, effects: RandomEffects, y: Floats, dependence: Dependence
) -> tuple[float, float]:
    """The variance about a mean curve, and its excess, so that no peak is taken for outliers."""
    weighted = loss.weighted(y)
    sums, total = loss.design.transposed_times(weighted), float(np.einsum("i,i", weighted, y))
    noise, excess = total / loss.size / 100, 1.0
    for _ in range(_GAUSSIAN_STEPS):
        variance = noise * excess
        fit = effects.fit(*dependence.discounted(loss.gram / variance, sums / variance))
        left = total - fit.coef @ (2 * sums - loss.gram @ fit.coef)
        noise = max(float(left), _LEAST_NOISE**2 * total) / max(loss.size - fit.df, 1)
        if dependence.clustered:
            excess = dependence.excess(loss.weighted(y - loss.design.times(fit.coef)), fit)
    return noise, excess


def _leverage(
    loss: CheckLoss, location: Posterior, scales: Floats, law: NoiseLaw, df: float
) -> Any:
    """The share of each row's variance that the location has taken up."""
    if loss.size >= _PLENTY * len(location.coef):
        return min(df / loss.size, _MOST_LEVERAGE)
    variances = [np.vecdot(rows, rows) for _, rows in products(loss.design, location.root)]
    information = (1 + law.tail) / (1 + 3 * law.tail) / (1 - law.skew**2)
    return np.minimum(np.concatenate(variances) / scales**2 * information, _MOST_LEVERAGE)


def _scale_step(
    loss: CheckLoss,
    directions: Directions,
    dependence: Dependence,
    location: Posterior,
    law: NoiseLaw,
    squares: Floats,
    leverage: Any,
    coef: Floats,
    excess: float,
) -> Part:
    """The next log scale."""
    scores = (1 + law.tail) * squares / (1 + law.tail * squares) + (leverage - 1)
    scores = loss.weighted(np.minimum(scores, _LONGEST_STEP)) / excess
    kept = max(1 - location.df / loss.size, _LEAST_KEPT)
    curvature = 2 / (1 + 3 * law.tail) * kept / excess * loss.gram
    pull = curvature @ coef + loss.design.transposed_times(scores)
    effects = scale_effects(directions, location)
    return Part(effects.fit(*dependence.discounted(curvature, pull)), scores)


def scale_effects(directions: Directions, location: Posterior) -> RandomEffects:
    """Those of a log scale. Spread often follows the location, which is one more function."""
    shrunk = *directions.plain, *directions.lines, directions.orthonormal(location.coef[:, None])
    groups = [free(directions.constant), *map(alike, shrunk), *directions.bends]
    return RandomEffects(groups, _SCALE_SPARSITY)


def _reweighted(law: NoiseLaw, residuals: Floats, floor: Floats) -> tuple[Floats, Floats]:
    """The weights and the responses of least squares that take the location a step further."""
    about, ratio = residuals - law.mode, (1 + law.tail) / (1 + 3 * law.tail)
    spread = np.square(law.widths(about))
    firmness = ratio * (1 + law.tail) / (spread * (1 + law.tail * floor) + law.tail * about**2)
    return firmness, law.mode + about / ratio


def _skewness(
    loss: CheckLoss,
    directions: Directions,
    dependence: Dependence,
    location: Posterior,
    scores: Floats,
    excess: float,
) -> Part:
    """How the mean of the rows' scores for skewness changes with x."""
    scores = loss.weighted(scores - loss.weighted(scores).sum() / loss.size) / excess
    trends = np.hstack([directions.orthonormal(location.coef[:, None]), *directions.lines])
    effects = RandomEffects([alike(trends), *directions.bends], _SKEW_SPARSITY)
    likelihood = dependence.discounted(loss.gram / excess, loss.design.transposed_times(scores))
    return Part(effects.fit(*likelihood), scores)


def skew_response(level: float) -> float:
    """The chance that a unit of `skewness` moves to above the quantile at `level`."""
    above = np.append(_skew_scores()[::-1].cumsum()[::-1], 0.0) / SHARES.size
    return float(np.interp(level, np.linspace(0, 1, above.size), above))


@functools.cache
def _skew_scores() -> Floats:
    """At `SHARES`, a score of variance 1 that no change of location or scale would raise."""
    normal = scipy.special.ndtri(SHARES)
    score = normal * np.abs(normal)
    score -= normal * (score @ normal) / (normal @ normal)
    return np.asarray(score / score.std())


def _plotting_positions(size: float) -> Floats:
    """`SHARES` as Hazen's quantiles, in the terms of `quantiles`."""
    return ((SHARES * size - 0.5) / max(size - 1, 1)).clip(0, 1)
