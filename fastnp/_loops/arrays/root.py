"""The root of a function of one number, by damped false position (Anderson and Björck, 1973).

SciPy's would serve, but importing `scipy.optimize` takes longer than most first calls.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from fastnp._loops.compiler.build import formula

_MOST_STEPS = 60


@formula
def find_root(
    function: Callable[..., float],
    stride: float,
    tolerance: float,
    limits: tuple[float, float] = (-math.inf, math.inf),
    given: tuple[Any, ...] = (),
) -> float:
    """The root nearest to 0 of a falling function, where its size is at most `tolerance`.

    A bracket is sought in strides from 0. If one passes the `limits`, its end is returned.
    The function takes `given` after its own argument.
    """
    previous, previous_value = latest, value = 0.0, function(0.0, *given)
    while previous_value * value > 0 and abs(value) > tolerance:
        previous, previous_value = latest, value
        latest += math.copysign(stride, value)
        if not limits[0] <= latest <= limits[1]:
            return latest
        value = function(latest, *given)
    for _ in range(_MOST_STEPS):
        if abs(value) <= tolerance:
            break
        trial = latest - value * (latest - previous) / (value - previous_value)
        trial_value = function(trial, *given)
        if trial_value * value < 0:
            previous, previous_value = latest, value
        else:
            previous_value *= max(1 - trial_value / value, 0.1)
        latest, value = trial, trial_value
    return latest
