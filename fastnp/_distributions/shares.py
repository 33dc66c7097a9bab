"""The uncertainty of a share of `size` independent rows. Every argument may be an array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fastnp._core.intervals import Interval, critical_value
from fastnp._core.options import read_fraction


def share_error(share: Any, size: Any) -> Any:
    """The binomial standard error."""
    return np.sqrt(share * (1 - share) / size)


def wilson_interval(share: Any, size: Any, confidence_level: float, df: Any = math.inf) -> Interval:
    """Wilson's (1927) score interval."""
    pull = critical_value(confidence_level, df) ** 2 / size
    margin = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return around(share, (share + pull / 2) / (1 + pull), margin)


def dkw_margin(size: Any, confidence_level: float) -> Any:
    """The half-width of the band of Dvoretzky, Kiefer and Wolfowitz (1956)."""
    alpha = 1 - read_fraction(confidence_level, "confidence_level")
    return np.sqrt(math.log(2 / alpha) / (2 * size))


def around(share: Any, centre: Any, margin: Any) -> Interval:
    """`centre` ± `margin`, kept between 0 and 1 and on both sides of the share."""
    return Interval(np.clip(centre - margin, 0, share), np.clip(centre + margin, share, 1))
