"""Intervals, and the multiples of a standard error that give them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import scipy

from fastnp._core.options import read_fraction


class Interval(NamedTuple):
    """The ends of an interval or a band."""

    low: Any
    high: Any


def critical_value(confidence_level: float, df: float = math.inf) -> float:
    """The two-sided critical value of Student's t, or of the normal when `df` is infinite."""
    tail = (1 - read_fraction(confidence_level, "confidence_level")) / 2
    return -float(scipy.special.ndtri(tail) if df == math.inf else scipy.special.stdtrit(df, tail))


def tube_critical_value(confidence_level: float, length: float, df: float = math.inf) -> float:
    """The critical value that holds along a whole curve, by Hotelling's tube formula.

    For an estimate l(t)'e with independent standard errors e, `length` is the arc length of
    l(t)/|l(t)| over the range.
    """
    low = critical_value(confidence_level, df)

    def escapes(c: float) -> float:
        if df == math.inf:
            return length / math.pi * math.exp(-c * c / 2) + 2 * scipy.special.ndtr(-c)
        return length / math.pi * (1 + c * c / df) ** (-df / 2) + 2 * scipy.special.stdtr(df, -c)

    # Bisection, because importing scipy.optimize costs more than most fits.
    high = 2 * low
    while escapes(high) > 1 - confidence_level:
        high *= 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if escapes(middle) > 1 - confidence_level else (low, middle)
    return high
