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
from fastnp._regression.solvers.banded import STRENGTHS_AT_ONCE
from fastnp._types import Floats

# Twelve Chebyshev nodes place the minimum of a smooth score to about 1e-6 of a step of the scan.
_NODES = 12
_FINE_POINTS = 257
# Scores this close differ by rounding alone. They are on the scale of a deviance.
_FLAT = 1e-6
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
    count = STRENGTHS_AT_ONCE * math.ceil(int((span[1] - span[0]) / step + 1) / STRENGTHS_AT_ONCE)
    spacing = (span[1] - span[0]) / (count - 1)
    logs = np.arange(span[1], span[0] - spacing / 2, -spacing)  # ties go to the smoother
    values = np.fmin(score(logs), np.inf)
    best = int(values.argmin())
    if max(values.item(0), values.item(1)) < values.item(best) + _FLAT:
        return span[1]  # the data says nothing of the strength, as when x has two values
    # A flat line and the signal can each have a trough, and the scan may have missed the deeper.
    scores, last = values.tolist(), count - 1
    troughs = [
        j
        for j in range(1, last)
        if j != best
        and scores[j - 1] - _FLAT > scores[j] <= scores[j + 1]
        and 3 * scores[j] - scores[j - 1] - scores[j + 1] < scores[best]
    ]
    brackets = [(logs.item(min(j + 1, last)), logs.item(max(j - 1, 0))) for j in [best, *troughs]]
    return min(_refined(score, *ends) for ends in brackets)[1]


def _refined(score: Callable[[Floats], Floats], low: float, high: float) -> tuple[float, float]:
    """The least score between two log strengths, and its place."""
    nodes, interpolation = _chebyshev()
    points = high - (high - low) * nodes
    values = score(points)
    if not math.isfinite(sum(values.tolist())):
        place = int(np.fmin(values, np.inf).argmin())
        return values.item(place), points.item(place)
    fine = interpolation.dot(values - values[0])
    place, offset = int(fine.argmin()), 0.0
    if 0 < place < fine.size - 1:
        before, at, after = fine[place - 1 : place + 2].tolist()
        offset = (before - after) / (2 * ((before - at) + (after - at)))
    least = values.item(0) + fine.item(place)
    return least, high - (high - low) * (place + offset) / (fine.size - 1)


@functools.cache
def _chebyshev() -> tuple[Floats, Floats]:
    """Nodes in [0, 1], and the matrix from values there to values on a fine grid."""
    chebyshev = np.polynomial.chebyshev
    nodes = chebyshev.chebpts1(_NODES)
    fine = chebyshev.chebvander(np.linspace(-1, 1, _FINE_POINTS), _NODES - 1)
    return (nodes + 1) / 2, fine @ np.linalg.inv(chebyshev.chebvander(nodes, _NODES - 1))
