"""How far one density is from another."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastnp._core.errors import ConvergenceError
from fastnp._distributions.bounds import read_bounds
from fastnp._distributions.comparison.laws import Density, Frame, frames, read_law
from fastnp._distributions.comparison.plain import read_density
from fastnp._distributions.comparison.quadrature import Integrand, integrate
from fastnp._types import Floats

Term = Callable[[Floats, Floats, Floats], Floats]

# Errors that rounding alone causes, in nats and as a share of the densities' height.
_ROUNDING = 1e-17
# Where q may only have underflowed to 0, p must be above this share of its height to make it count.
_MATERIAL = 1e-12
# From this many nats, the positive and negative parts of the integral can be taken apart.
_DISTINCT = 1e-3
# The relative accuracy of a transformed density, the least exact kind.
_SAME_HEIGHT = 1e-7
# The floats by which rounding can move a pole.
_POLE_DOUBT = 4
# About log(p/q), where q has fallen too far for floats to follow.
_UNSEEN_NATS = 50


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
    first, second, limits = _read(p, q, bounds)
    divergence = _relative_entropy(first, second, limits, bounds is not None)
    if not math.isfinite(divergence) and (deeper := second.deepened()) is not second:
        divergence = _relative_entropy(first, deeper, limits, bounds is not None)
    if math.isnan(divergence):
        raise ConvergenceError(
            "the answer depends on a transformed density at levels that g reaches at no float x; "
            "pass that law as a SciPy distribution, or bounds that leave out its tail"
        )
    return divergence


def _relative_entropy(
    first: Density, second: Density, limits: tuple[float, float], rescaled: bool
) -> float:
    """NaN if the answer lies in a tail that floats cannot follow."""
    log_masses = [0.0, 0.0]
    if rescaled:
        log_masses = [_log_mass(first, limits), _log_mass(second, limits)]
        if log_masses[0] == -math.inf:
            raise ValueError("p has no mass within bounds; widen them")
        if log_masses[1] == -math.inf:
            return math.nan if second.unreached(np.array(limits), np.True_).any() else math.inf
    parts, unseen = frames(first, second, limits), [0.0]

    def integrand(term: Term, p: Density, q: Density, t: Floats) -> Floats:
        log_p, log_q = p.logpdf(t) - log_masses[0], q.logpdf(t) - log_masses[1]
        terms = term(np.exp(log_p), np.exp(log_q), log_p - log_q)
        unsupported = (log_q == -np.inf) & (log_p > -np.inf)
        if unsupported.any():
            certain = q.true_zeros | (t < q.support[0]) | (t > q.support[1])
            certain |= log_p + log_masses[0] > math.log(_MATERIAL * p.height)
            terms[unsupported] = np.where(certain[unsupported], np.inf, 0)
        if (depths := q.unreached(t, unsupported)).any():
            unseen.append(_UNSEEN_NATS * (np.exp(log_p) * depths).max())
            terms[depths > 0] = 0
        if (depths := p.unreached(t, np.False_)).any():
            unseen.append(np.fmax(terms * depths, 0)[log_p > log_q].max(initial=0))
        return terms

    def integral(term: Term) -> float:
        """Of a non-negative function of p, q and log(p/q)."""
        return sum(
            _integral(partial(integrand, term, p, q), p, q, ends, _ROUNDING) for p, q, ends in parts
        )

    def by_sign() -> float:
        """At a pole the excess mixes the powers of p and q, and a series can follow only one."""
        gains = integral(lambda p, _, log_ratio: np.fmax(p * log_ratio, 0))
        if gains == math.inf:
            return gains
        return gains - integral(lambda p, _, log_ratio: np.fmax(-p * log_ratio, 0))

    try:
        divergence = 0.0
        if first.poles or second.poles:
            with contextlib.suppress(ConvergenceError):  # as when p and q differ by rounding
                divergence = by_sign()
        if not divergence > _DISTINCT:
            divergence = integral(_excess)
    except ConvergenceError:
        if max(unseen) > _MATERIAL:
            return math.nan
        raise
    if max(unseen) > 1e-6 * divergence + _MATERIAL * _UNSEEN_NATS:
        return math.nan
    # Only a tail that grew until log q itself overflowed gets so far.
    return divergence if divergence < 1e200 else math.inf


def _excess(p: Floats, q: Floats, log_ratio: Floats) -> Floats:
    """p log(p/q) - p + q, which has the integral of its first term and is never negative."""
    close = p * (np.expm1(-log_ratio) + log_ratio)
    terms = np.where(np.abs(log_ratio) < 1, close, q + p * (log_ratio - 1))
    return np.where(p > 0, np.maximum(terms, 0), q)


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
    return sum(_squared_error(*part) for part in frames(*_read(p, q, bounds)))


def _squared_error(first: Density, second: Density, limits: tuple[float, float]) -> float:
    height = max(first.height, second.height)
    poles = np.unique([place for place, _ in first.poles]) if second.poles else np.empty(0)

    def squared(t: Floats) -> Floats:
        heights = first.pdf(t)
        difference = heights - second.pdf(t)
        if poles.size:  # which would magnify rounding without limit
            nearest = poles[(poles[1:] / 2 + poles[:-1] / 2).searchsorted(t)]
            doubt = _SAME_HEIGHT + _POLE_DOUBT * np.spacing(abs(nearest)) / abs(t - nearest)
            difference[abs(difference) < doubt * heights] = 0
        return difference / height * difference  # the square itself overflows in tiny units

    floor = _ROUNDING if poles.size else _ROUNDING / 1000
    return height * _integral(squared, first, second, limits, floor)


def _read(p: Any, q: Any, bounds: Any) -> Frame:
    if bounds is None:
        return read_law(p, "p"), read_law(q, "q"), (-math.inf, math.inf)
    low, high = read_bounds(bounds)
    return read_density(p, "p", (low, high)), read_density(q, "q", (low, high)), (low, high)


def _integral(
    f: Integrand, p: Density, q: Density, limits: tuple[float, float], floor: float
) -> float:
    low = max(limits[0], min(p.support[0], q.support[0]))
    high = min(limits[1], max(p.support[1], q.support[1]))
    if low >= high:
        return 0.0
    return integrate(f, np.append(p.breaks, q.breaks), (low, high), p.poles + q.poles, floor=floor)


def _log_mass(law: Density, limits: tuple[float, float]) -> float:
    """The log of the mass within the limits, which may lie where the density underflows."""
    ((law, _, limits),) = frames(law, law, limits)
    ends = np.unique(np.append(law.breaks.clip(*limits), limits))
    ends = ends[np.isfinite(ends)]
    logs = law.logpdf(np.append(ends, ends[:-1] / 2 + ends[1:] / 2))
    peak = logs[np.isfinite(logs)].max(initial=-math.inf)
    peak = peak if math.isfinite(peak) else 0.0
    mass = _integral(lambda t: np.exp(law.logpdf(t) - peak), law, law, limits, 0.0)
    if mass == math.inf:
        raise ValueError("p and q must have finite mass within bounds; narrow them")
    return peak + math.log(mass) if mass else -math.inf
