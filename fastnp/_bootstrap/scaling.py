"""Values brought to a size at which their powers and sums neither overflow nor vanish."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._types import Floats

# Between these, even fourth powers are safe, so scaling would only cost time.
_LEAST_SAFE, _GREATEST_SAFE = 1e-30, 1e30


class Scaled(NamedTuple):
    """The data is `(centre + values) * 2**exponent`."""

    values: Floats
    centre: Any
    exponent: Any  # an array, or plain 0


def scaled(data: Floats, centre: Any) -> Scaled:
    """Scale along the last axis, exactly, and subtract `centre`."""
    largest = np.abs(data).max(axis=-1, keepdims=True)
    if all(_LEAST_SAFE < size < _GREATEST_SAFE for size in largest.flat):
        return Scaled(data - centre, centre, 0)
    exponent = np.frexp(largest)[1]
    centre = np.ldexp(centre, -exponent)
    return Scaled(np.ldexp(data, -exponent) - centre, centre, exponent)


def times_power_of_two(values: Any, exponent: Any) -> Any:
    """`values * 2**exponent`, for an exponent that comes from `scaled`."""
    return values if isinstance(exponent, int) else np.ldexp(values, exponent)
