"""The one search for strengths: each in turn, with the others fixed, until none moves.

A loss takes part through a `Criterion`. Below that are the ways to the best of one log strength.
"""

from __future__ import annotations

import functools
import math
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._loops.splines.search import interpolated_minimum, is_deep, is_flat, scan
from fastnp._types import Floats

# Twelve Chebyshev nodes place the minimum of a smooth score to about 1e-6 of a step of the scan.
_NODES = 12
_FINE_POINTS = 257
# How far past its limits df may be asked for, and how closely its log strength is found.
_DF_MARGIN, _DF_TOLERANCE = 0.5, 1e-7


class Criterion(ABC):
    """How a loss judges strengths. `open` lists the penalties whose strength it is to choose."""

    open: Sequence[int]
    most_sweeps: int
    # On a score the last sweep is as good as any, being on flat ground. But a bound must hold.
    must_converge: bool = False

    @abstractmethod
    def best(self, index: int, strengths: Sequence[float]) -> float:
        """The strength of one penalty, with the others fixed."""

    def best_jointly(self, strengths: list[float]) -> list[float]:
        """The strengths after any step that chooses several at once, which then leave `open`."""
        return strengths

    def converged(self, before: Sequence[float], after: Sequence[float]) -> bool:
        """Whether a sweep that made this change leaves nothing for another."""
        return False


def choose_strengths(criterion: Criterion, start: Sequence[float]) -> list[float]:
    """`start`, with the open strengths chosen by cyclic coordinate descent."""
    strengths = list(start)
    for sweep in range(1, criterion.most_sweeps + 1):
        before = strengths.copy()
        strengths = criterion.best_jointly(strengths)
        for index in criterion.open:
            strengths[index] = criterion.best(index, strengths)
        if sweep < criterion.most_sweeps and criterion.converged(before, strengths):
            return strengths
    if criterion.must_converge:
        raise ConvergenceError("the terms' bounds could not be met together; give strengths")
    return strengths


def log_strength_for_df(
    df: Callable[[float], float], target: float, span: tuple[float, float]
) -> float:
    """The log strength at which `df`, which falls as that rises, is closest to `target`."""
    tried = {log: df(log) for log in span}
    most, least = tried.values()
    if not least - _DF_MARGIN <= target <= most + _DF_MARGIN:
        raise ValueError(
            f"df is {target:g}, but this term can have only from {least:.3g} to {most:.3g} degrees "
            "of freedom; change df, or the size of the basis"
        )

    def excess(log: float) -> float:
        if log not in tried:
            tried[log] = df(log)
        return tried[log] - target

    if least < target < most:
        scipy.optimize.brentq(excess, *span, xtol=_DF_TOLERANCE)
    # Under an absolute penalty df moves in steps, so the root may be the edge of one. Stay inside.
    closest = min(abs(value - target) for value in tried.values())
    return statistics.median_low(log for log in tried if abs(tried[log] - target) == closest)


def akaike_mean(logs: Floats, scores: Floats) -> float:
    """The middle of the trough of jagged minus log-likelihoods, by Akaike's weights.

    It varies less between samples than their lowest point (Burnham and Anderson, 2002).
    """
    return float(np.average(logs, weights=np.exp(scores.min() - scores)))


def smooth_minimum(
    score: Callable[[Floats], Floats], span: tuple[float, float], step: float
) -> float:
    """Scan log strengths, then refine the best by a Chebyshev interpolant of the smooth score.

    Scores come many at a time, as a batch costs the banded solver no more than one.
    """
    logs = scan(span, step)
    values = np.fmin(score(logs), np.inf)
    best, last, scores = int(values.argmin()), logs.size - 1, values.tolist()
    if is_flat(scores, best):
        return span[1]
    troughs = [j for j in range(1, last) if j != best and is_deep(scores, j, best)]
    brackets = [(logs.item(min(j + 1, last)), logs.item(max(j - 1, 0))) for j in [best, *troughs]]
    return min(_refined(score, *ends) for ends in brackets)[1]


def _refined(score: Callable[[Floats], Floats], low: float, high: float) -> tuple[float, float]:
    """The least score between two log strengths, and its place."""
    nodes, interpolation = chebyshev()
    points = high - (high - low) * nodes
    values = score(points)
    if not math.isfinite(sum(values.tolist())):
        place = int(np.fmin(values, np.inf).argmin())
        return values.item(place), points.item(place)
    least, share = interpolated_minimum(interpolation, values)
    return least, high - (high - low) * share


@functools.cache
def chebyshev() -> tuple[Floats, Floats]:
    """Nodes in [0, 1], and for each a row of its share in the values on a fine grid."""
    series = np.polynomial.chebyshev
    nodes = series.chebpts1(_NODES)
    fine = series.chebvander(np.linspace(-1, 1, _FINE_POINTS), _NODES - 1)
    inverse = np.linalg.inv(series.chebvander(nodes, _NODES - 1))
    return (nodes + 1) / 2, (fine @ inverse).T.copy()
