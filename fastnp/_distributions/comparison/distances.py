"""Distances between distributions: three norms of the gap between CDFs, and three of densities.

They are Kolmogorov's (1933), Wasserstein's of order 1, Székely's (2003) energy distance, total
variation, Hellinger's (1909), and Lin's (1991) Jensen-Shannon divergence.
"""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.encoding import decode_span, noun_of
from fastnp._core.errors import warn
from fastnp._core.options import read_choice, require_memory
from fastnp._core.parts import fill_in_parts
from fastnp._core.sample import read_sample
from fastnp._distributions.binned.result import Histogram
from fastnp._distributions.comparison.densities import (
    is_discrete,
    is_distribution,
    read_distribution,
)
from fastnp._distributions.comparison.function import maxima
from fastnp._distributions.comparison.pairs import read_pair, shared_encoding
from fastnp._distributions.comparison.quadrature import integrate, subdivided
from fastnp._distributions.ecdf import ECDF, ecdf
from fastnp._loops.arrays.merge import step_norms
from fastnp._loops.arrays.sort import sort
from fastnp._types import Floats, NanPolicy

_OF_CDFS = ("ks", "wasserstein", "energy")
# What rounding can put between two equal densities, or CDFs. It is squared where their gap is.
_NOISE = 1e-8
# The values of a stretch that is merged or passed over, and the nanoseconds that each takes.
_STRETCH, _MERGE_WORK = 256, 5.0
# The gap between smooth CDFs is looked at on this many points, and its highest peaks are refined.
_POINTS, _PEAKS = 4000, 20
_NEGLIGIBLE_TAIL = 1e-14  # of a discrete distribution
# A histogram that leaves more of its rows outside could hide the very drift that is looked for.
_MOST_OUTSIDE = 0.01


def _jensen_shannon(p: Floats, q: Floats) -> Floats:
    """(p log(p/m) + q log(q/m)) / 2 with m their mean, in a form that keeps small differences."""
    tilt, xlog1py = np.nan_to_num((p - q) / (p + q)), scipy.special.xlog1py
    return np.maximum((p + q) / 4 * (xlog1py(1 + tilt, tilt) + xlog1py(1 - tilt, -tilt)), 0)


# Each integrand, with its noise and the greatest value of its integral.
_OF_DENSITIES: dict[str, tuple[Any, float, float]] = {
    "total_variation": (lambda p, q: np.abs(p - q) / 2, _NOISE, 1.0),
    "hellinger": (lambda p, q: np.square(np.sqrt(p) - np.sqrt(q)) / 2, _NOISE**2, 1.0),
    "jensen_shannon": (_jensen_shannon, _NOISE**2, math.log(2)),
}


def distance(p: Any, q: Any, metric: str = "ks", *, nan_policy: NanPolicy = "raise") -> Any:
    """How far apart two samples or distributions are.

    Between samples and ECDFs it is exact, and costs a sort of each. Otherwise it is right to 1e-6
    of its value, and costs a few evaluations for each step, bin or bandwidth.

    Parameters
    ----------
    p, q : array-like of shape (n,), fastnp distribution or SciPy distribution
        For a sample with weights, pass its `ecdf`.
    metric : str
        Of the CDFs F and G: "ks" is max |F - G|, "wasserstein" is ∫|F - G|, and "energy" is
        √(2∫(F - G)²). Of densities or histograms: "total_variation" is ∫|p - q|/2, "hellinger" is
        √(∫(√p - √q)²/2), and "jensen_shannon" is that divergence, in nats.
    nan_policy : {"raise", "omit"}
        What to do with a sample's missing values.

    Returns
    -------
    float
        For dates and durations, the Wasserstein distance is a duration.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.distance([0, 1, 2, 3], [2, 3, 4, 5]), fnp.distance([0, 1], [2, 3], "wasserstein")
    (0.5, 2.0)
    """
    read_choice(metric, "metric", (*_OF_CDFS, *_OF_DENSITIES))
    p, q = _read(p, "p", metric, nan_policy), _read(q, "q", metric, nan_policy)
    if metric in _OF_DENSITIES:
        return _between_densities(p, q, metric)
    encoding = shared_encoding(p, q)
    if isinstance(p, ECDF) and isinstance(q, ECDF):
        norm = _between_steps(p, q, metric)
    else:
        (steps, name), (smooth, other) = sorted([(p, "p"), (q, "q")], key=_is_smooth)
        first = _Steps(steps) if isinstance(steps, ECDF) else read_distribution(steps, name)
        second = read_distribution(smooth, other)
        norm = _greatest_gap(first, second) if metric == "ks" else _area(first, second, metric)
    if metric == "wasserstein":
        return decode_span(norm, encoding)
    return norm if metric == "ks" else math.sqrt(2 * norm)


def _is_smooth(named: tuple[Any, str]) -> bool:
    return not isinstance(named[0], ECDF)


def _read(given: Any, name: str, metric: str, nan_policy: str) -> Any:
    """A sample or a discrete distribution as an ECDF, and anything else as it is."""
    if is_distribution(given) and not (isinstance(given, ECDF) or is_discrete(given)):
        if isinstance(given, Histogram) and given.outside > _MOST_OUTSIDE * given._total:
            warn(
                f"{given.outside / given._total:.0%} of {name} lies outside its bins and is left "
                "out of the distance; widen the bins, or add outer edges at infinity"
            )
        return given
    if metric in _OF_DENSITIES:
        raise TypeError(
            f"metric={metric!r} compares densities, and {name} has none; pass its fnp.kde or "
            "fnp.histogram, or use 'ks', 'wasserstein' or 'energy'"
        )
    if isinstance(given, ECDF):
        return given
    if is_discrete(given):
        return _of_masses(given, name)
    sample = read_sample(
        given, nan_policy=nan_policy, name=name, one_column=True, infinite=True, exact=True,
        times=True,
    )  # fmt: skip
    return ECDF(sort(sample.values), None, sample.n, sample.columns)


def _of_masses(given: Any, name: str) -> ECDF:
    quantile = given.ppf if hasattr(given, "ppf") else given.icdf
    low, high = quantile([_NEGLIGIBLE_TAIL, 1 - _NEGLIGIBLE_TAIL])
    require_memory(high - low, name, "pass a sample of it")
    points = given.xk if hasattr(given, "xk") else np.arange(low, high + 1)
    return ecdf(points, weights=given.pmf(points))


@np.errstate(all="ignore")
def _between_densities(p: Any, q: Any, metric: str) -> float:
    integrand, noise, most = _OF_DENSITIES[metric]
    if _share_bins(p, q):
        total = float(integrand(p._shares, q._shares).sum())
    else:
        total = read_pair(p, q, None).integral(lambda p, q, t: integrand(p.pdf(t), q.pdf(t)), noise)
    return math.sqrt(min(total, most)) if metric == "hellinger" else min(total, most)


def _share_bins(p: Any, q: Any) -> bool:
    """Whether both are histograms with rows in the same bins, which may be of any dimension."""
    if not (isinstance(p, Histogram) and isinstance(q, Histogram) and p._shape == q._shape):
        return False
    nouns = [[noun_of(each._columns.encoding(j)) for j in range(len(p._shape))] for each in (p, q)]
    names = {p._columns.names, q._columns.names} - {None}
    is_alike = nouns[0] == nouns[1] and (len(p._shape) == 1 or len(names) < 2)
    return bool(is_alike and np.array_equal(p._edges, q._edges) and p.counts.any() & q.counts.any())


def _between_steps(p: ECDF, q: ECDF, metric: str) -> float:
    values = x, y = p._values, q._values
    levels = tuple(np.empty(0) if each._weights is None else each._below for each in (p, q))
    starts = max(values, key=len)[_STRETCH::_STRETCH]
    cuts = np.array([np.hstack([0, each.searchsorted(starts), each.size]) for each in values])
    stretches = np.arange(starts.size + 1)
    norms = np.zeros((len(_OF_CDFS), stretches.size))
    work = _MERGE_WORK * (x.size + y.size) / stretches.size
    if metric == "ks":  # the heights at the cuts show that most stretches cannot hold the greatest
        f, g = (own[at] if own.size else at / at[-1] for own, at in zip(levels, cuts, strict=True))
        stretches = stretches[np.maximum(f[1:] - g[:-1], g[1:] - f[:-1]) >= np.abs(f - g).max()]
    fill_in_parts(step_norms, stretches.size, work, values, levels, cuts, stretches, norms)
    return float(norms[0].max() if metric == "ks" else norms[_OF_CDFS.index(metric)].sum())


class _Steps:
    """An ECDF, with what a `Distribution` has for comparing CDFs."""

    def __init__(self, fit: ECDF) -> None:
        fit = dataclasses.replace(fit, _columns=Columns(1), _epsilon=ECDF._epsilon)
        self.cdf, self.sf, self.breaks = fit.cdf, fit.sf, np.unique(fit._values)
        self.support = self.breaks.item(0), self.breaks.item(-1)


def _greatest_gap(p: Any, q: Any) -> float:
    if isinstance(p, _Steps):  # it is at the foot or the top of a step
        tops, smooth = p.cdf(p.breaks), q.cdf(p.breaks)
        return float(np.maximum(tops - smooth, smooth - np.append(0, tops[:-1])).max())

    def gap(t: Floats) -> Floats:
        return np.abs(p.cdf(t) - q.cdf(t))

    t = subdivided(np.union1d(p.breaks, q.breaks), _POINTS)
    gaps = gap(t)
    peaks = 1 + np.flatnonzero((gaps[1:-1] >= gaps[:-2]) & (gaps[1:-1] >= gaps[2:]))
    peaks = peaks[np.argsort(gaps[peaks])[-_PEAKS:]]
    return float(gap(maxima(gap, t[peaks - 1], t[peaks], t[peaks + 1])).max(initial=gaps.max()))


def _area(p: Any, q: Any, metric: str) -> float:
    """The integral of the gap between the CDFs, or for "energy" of its square."""
    breaks, power = np.union1d(p.breaks, q.breaks), 2 if metric == "energy" else 1
    if np.isinf(breaks[[0, -1]]).any():
        return math.inf
    quartiles = np.interp([0.25, 0.5, 0.75], q.cdf(q.breaks), q.breaks)

    def gap(t: Floats) -> Floats:
        gaps, is_upper = np.empty(t.size), t > quartiles[1]
        lower, upper = t[~is_upper], t[is_upper]  # each tail from its own end keeps its digits
        gaps[~is_upper], gaps[is_upper] = p.cdf(lower) - q.cdf(lower), p.sf(upper) - q.sf(upper)
        return np.abs(gaps) ** power

    limits = min(p.support[0], q.support[0]), max(p.support[1], q.support[1])
    return integrate(gap, breaks, limits, atol=_NOISE**power * np.ptp(quartiles))
