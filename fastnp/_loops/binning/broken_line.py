"""Linear interpolation at many points."""

from __future__ import annotations

import numpy as np

from fastnp._loops.arrays.search import step_function
from fastnp._loops.compiler.build import loop, prange
from fastnp._types import Floats


def broken_line(x: Floats, y: Floats, t: Floats, before: float, after: float) -> Floats:
    """The line through finite points whose x and y never fall, with these values off its ends.

    At a repeated x it takes the last y. NaN stays NaN.
    """
    answers = step_function(x, None, t)
    _interpolate(x, y, t, before, after, answers, work=3 * t.size)
    return answers


@loop(writes="answers")
def _interpolate(
    x: Floats, y: Floats, t: Floats, before: float, after: float, answers: Floats
) -> None:
    """Turn each point's rank among x into its height."""
    for i in prange(t.size):
        rank = answers[i]
        if rank == 0:
            answers[i] = before
        elif rank == x.size:
            answers[i] = y[-1] if t[i] == x[-1] else after
        elif rank > 0:
            k = int(rank)
            half = 0.5 if np.isinf(x[k] - x[k - 1]) or np.isinf(y[k] - y[k - 1]) else 1.0
            part = (half * t[i] - half * x[k - 1]) / (half * x[k] - half * x[k - 1])
            answers[i] = min(
                (half * y[k - 1] + part * (half * y[k] - half * y[k - 1])) / half, y[k]
            )
