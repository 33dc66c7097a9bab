"""Values brought to a size at which their powers and sums neither overflow nor vanish."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._types import Floats

# Within this power of two of 1, even fourth powers are safe, so scaling would only cost time.
_SAFE_EXPONENT = 100


class Scaled(NamedTuple):
    """The data is `(centre + values) * 2**exponent`."""

    values: Floats
    centre: Any
    exponent: Any


def scaled(data: Floats, centre: Any) -> Scaled:
    """Scale along the last axis, exactly, and subtract `centre`."""
    exponent = np.frexp(np.abs(data).max(axis=-1, keepdims=True))[1]
    exponent *= np.abs(exponent) > _SAFE_EXPONENT
    centre = times_power_of_two(centre, -exponent)
    return Scaled(times_power_of_two(data, -exponent) - centre, centre, exponent)


def times_power_of_two(values: Any, exponent: Any) -> Any:
    """`values * 2**exponent`, at no cost if the exponent is zero."""
    return np.ldexp(values, exponent) if np.count_nonzero(exponent) else values


def between(low: Any, high: Any, fraction: Any) -> Any:
    """Linear interpolation that cannot overflow, and is exact where the ends are equal."""
    return np.minimum(np.maximum(low * (1 - fraction) + high * fraction, low), high)
