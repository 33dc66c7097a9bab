"""Intervals and their critical values, at a point or by the tube formula (Hotelling, 1939)."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import scipy

from fastnp._core.options import read_fraction
from fastnp._loops.arrays.root import find_root

_TUBE_TOLERANCE = 1e-12  # relative, in the chance of an escape


class Interval(NamedTuple):
    """The ends of an interval or a band."""

    low: Any
    high: Any


def critical_value(confidence_level: float, df: float = math.inf) -> float:
    """The two-sided critical value of Student's t, or of the normal when `df` is infinite."""
    tail = (1 - read_fraction(confidence_level, "confidence_level")) / 2
    return -float(scipy.special.ndtri(tail) if df == math.inf else scipy.special.stdtrit(df, tail))


def critical_values(confidence_level: float, df: Any) -> Any:
    """`critical_value` for a number of degrees of freedom, or for each of an array."""
    if isinstance(df, float | int):
        return critical_value(confidence_level, df)
    return -scipy.special.stdtrit(df, (1 - read_fraction(confidence_level, "confidence_level")) / 2)


def tube_critical_value(confidence_level: float, length: float, df: float = math.inf) -> float:
    """The critical value that holds along a whole curve, by Hotelling's tube formula.

    For an estimate l(t)'e with independent standard errors e, `length` is the arc length of
    l(t)/|l(t)| over the range.
    """
    pointwise = critical_value(confidence_level, df)

    def escapes(c: float) -> float:
        if df == math.inf:
            return length / math.pi * math.exp(-c * c / 2) + 2 * scipy.special.ndtr(-c)
        return length / math.pi * (1 + c * c / df) ** (-df / 2) + 2 * scipy.special.stdtr(df, -c)

    def excess(log_ratio: float) -> float:
        chance = max(escapes(pointwise * math.exp(log_ratio)), sys.float_info.min)
        return math.log(chance / (1 - confidence_level))

    return pointwise * math.exp(find_root(excess, math.log(2), _TUBE_TOLERANCE))
