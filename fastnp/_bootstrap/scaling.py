"""Values brought to a size at which their powers and sums neither overflow nor vanish."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from fastnp._types import Floats, Ints


class Scaled(NamedTuple):
    """The data is `(centre + values) * 2**exponent`."""

    values: Floats
    centre: Floats
    exponent: Ints


def scaled(data: Floats, centre: Any) -> Scaled:
    """Scale along the last axis, exactly, and subtract `centre`."""
    exponent = np.frexp(np.abs(data).max(axis=-1, keepdims=True))[1]
    values, centre = np.ldexp(data, -exponent), np.ldexp(centre, -exponent)
    values -= centre
    return Scaled(values, centre, exponent)
