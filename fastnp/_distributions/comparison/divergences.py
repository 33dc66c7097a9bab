"""How far one density is from another: Kullback and Leibler's (1951) divergence, and the L² one."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._distributions.comparison.densities import Density
from fastnp._distributions.comparison.pairs import Pair, read_pair
from fastnp._distributions.comparison.quadrature import TOLERANCE, Limits
from fastnp._types import Floats

# Errors that rounding alone causes, in nats and as a share of the densities' height.
_ROUNDING = 1e-14
# Where q may only have underflowed to 0, p must be above this share of its height to make it count.
_MATERIAL = 1e-12
# The relative accuracy of a transformed density, the least exact kind.
_SAME_HEIGHT = 1e-7
# The floats by which rounding can move a pole.
_POLE_FLOATS = 4
# What the tails that floats cannot follow may hide, however small the answer.
_NEGLIGIBLE_NATS = 1e-10
# Only a tail that grew until log q itself overflowed gives this many nats.
_OVERFLOWED = 1e200


def relative_entropy(p: Any, q: Any, *, bounds: Any = None) -> float:
    """The Kullback-Leibler divergence KL(p ‖ q) = ∫ p log(p/q), in nats.

    It is right to 1e-6, never negative, and infinite if q is 0 where p is not. The cost is a few
    evaluations for each bin, kink or bandwidth that the densities span.

    Parameters
    ----------
    p, q : fastnp density or SciPy distribution, of one variable
        With `bounds`, plain functions are also accepted.
    bounds : (low, high), optional
        Both densities are restricted to this interval and scaled to mass 1 on it.

    Returns
    -------
    float

    Examples
    --------
    >>> import fastnp as fnp
    >>> from scipy.stats import norm
    >>> round(fnp.relative_entropy(norm(0, 1), norm(2, 1)), 6)
    2.0
    """
    pair = read_pair(p, q, bounds)
    divergence = _relative_entropy(pair, rescale=bounds is not None)
    if not math.isfinite(divergence) and (longer := pair.q.with_far_tails()) is not pair.q:
        divergence = _relative_entropy(pair._replace(q=longer), rescale=bounds is not None)
    if math.isnan(divergence):
        raise ConvergenceError(
            "the answer depends on a tail where SciPy's logpdf underflows, or on levels that a "
            "transformed density's g reaches at no float x; pass bounds that leave out that tail"
        )
    return divergence


def _relative_entropy(pair: Pair, rescale: bool) -> float:
    """NaN if the answer lies in a tail that floats cannot follow."""
    log_mass_p = _log_mass(pair.p, pair.limits) if rescale else 0.0
    log_mass_q = _log_mass(pair.q, pair.limits) if rescale else 0.0
    if log_mass_p == -math.inf:
        raise ValueError("p has no mass within bounds; widen them")
    if log_mass_q == -math.inf:
        (low, high), (first, last) = pair.limits, pair.q.horizons
        return math.inf if first <= low and high <= last else math.nan

    def integrand(p: Density, q: Density, t: Floats) -> Floats:
        log_p, log_q = p.logpdf(t), q.logpdf(t)
        terms = _excess(log_p - log_mass_p, log_q - log_mass_q)
        terms[(log_q == -np.inf) & ((t < q.horizons[0]) | (t > q.horizons[1]))] = 0
        if q.underflows:
            slight = (log_q == -np.inf) & (log_p <= math.log(_MATERIAL * p.height))
            terms[slight & (log_p > -np.inf) & (q.support[0] <= t) & (t <= q.support[1])] = 0
        return terms

    unseen = math.inf
    try:
        unseen = _nats_past_horizons(pair, log_mass_p)
        divergence = pair.integral(integrand, _ROUNDING)
    except ConvergenceError:
        if unseen <= _NEGLIGIBLE_NATS:
            raise
        return math.nan
    if divergence > _OVERFLOWED:
        return math.inf
    return divergence if unseen <= TOLERANCE * divergence + _NEGLIGIBLE_NATS else math.nan


def _excess(log_p: Floats, log_q: Floats) -> Floats:
    """p log(p/q) - p + q, which has the integral of its first term and is never negative."""
    p, q, log_ratio = np.exp(log_p), np.exp(log_q), log_p - log_q
    close = p * (np.expm1(-log_ratio) + log_ratio)
    terms = np.where(np.abs(log_ratio) < 1, close, q + p * (log_ratio - 1))
    return np.where(log_ratio == np.inf, np.inf, np.where(p > 0, np.maximum(terms, 0), q))


def _nats_past_horizons(pair: Pair, log_mass_p: float) -> float:
    """About what the tails that floats cannot follow add, if q falls as far again there or more."""

    def nats(least_fall: float, p: Density, q: Density, t: Floats) -> Floats:
        falls = np.nan_to_num(math.log(q.height) - q.logpdf(t), posinf=0).clip(least_fall)
        heights = np.exp(p.logpdf(t) - log_mass_p)
        return np.where(heights > 0, heights * falls, 0)

    (p, q, (low, high)), total = pair, 0.0
    first, last = max(p.horizons[0], q.horizons[0]), min(p.horizons[1], q.horizons[1])
    for horizon, tail in ((first, (low, min(first, high))), (last, (max(last, low), high))):
        if tail[0] < tail[1]:
            fall = math.log(q.height) - q.logpdf(np.array([horizon])).item()
            total += Pair(p, q, tail).integral(partial(nats, 2 * max(fall, 1)), _NEGLIGIBLE_NATS)
    return total


def _log_mass(density: Density, limits: Limits) -> float:
    """The log of the mass within the limits, which may lie where the density underflows."""
    (pair,) = Pair(density, density, limits).recentred()
    ends = np.union1d(pair.p.breaks.clip(*pair.limits), pair.limits)
    ends = ends[np.isfinite(ends)]
    logs = pair.p.logpdf(np.append(ends, ends[:-1] / 2 + ends[1:] / 2))
    peak = logs[np.isfinite(logs)].max() if np.isfinite(logs).any() else 0.0
    mass = pair.integral(lambda p, _, t: np.exp(p.logpdf(t) - peak))
    if mass == math.inf:
        raise ValueError("p and q must have finite mass within bounds; narrow them")
    return peak + math.log(mass) if mass else -math.inf


def integrated_squared_error(p: Any, q: Any, *, bounds: Any = None) -> float:
    """The integral of (p - q)².

    It is right to 1e-6 of its value. The cost is a few evaluations for each bin, kink or
    bandwidth that the densities span.

    Parameters
    ----------
    p, q : fastnp density or SciPy distribution, of one variable
        With `bounds`, plain functions are also accepted.
    bounds : (low, high), optional
        The interval to integrate over. The densities are not rescaled.

    Returns
    -------
    float

    Examples
    --------
    >>> import fastnp as fnp
    >>> from scipy.stats import uniform
    >>> round(fnp.integrated_squared_error(fnp.histogram([0.2, 0.7], [0, 1]), uniform(0, 2)), 6)
    0.5
    """
    pair = read_pair(p, q, bounds)
    height = max(pair.p.height, pair.q.height)

    def squared(p: Density, q: Density, t: Floats) -> Floats:
        heights = p.pdf(t)
        difference = heights - q.pdf(t)
        if p.poles and q.poles:  # which would magnify rounding without limit
            poles = np.unique([place for place, _ in p.poles])
            nearest = poles[(poles[1:] / 2 + poles[:-1] / 2).searchsorted(t)]
            rounding = _SAME_HEIGHT + _POLE_FLOATS * np.spacing(abs(nearest)) / abs(t - nearest)
            difference[abs(difference) < rounding * heights] = 0
        return difference / height * difference  # the square itself overflows in tiny units

    atol = _ROUNDING if pair.p.poles and pair.q.poles else _ROUNDING / 1000
    return height * pair.integral(squared, atol)
