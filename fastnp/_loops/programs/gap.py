"""The duality gap of a point, summed row by row: no term is negative, so nothing cancels."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import loop
from fastnp._loops.programs.rows import Compressed
from fastnp._types import Floats, Ints

# A row's multiplier is of order one in working units, and counts as no more than this on average.
_MOST_MASS = 1e3


@loop(writes="residuals balance sums")
def measure_gap(
    rows: Compressed,
    costs: tuple[Floats, Floats, Floats, Floats, Floats],
    curves: Ints,
    coef: Floats,
    step: Floats,
    values: Floats,
    rounding: float,
    residuals: Floats,
    balance: Floats,
    sums: Floats,
) -> None:
    """Give the residuals after `step`, and add `values @ rows` to `balance`.

    `costs` holds the rows' gain, bounds, softness and scale. `sums` has one column for each curve,
    or one for all. Its lines get the size of the multipliers, the gap, and the size of the
    objective. The fourth arrives with the size of the linear term, and counts rows too.
    """
    (starts, columns, entries), (gain, lower, upper, softness, scale) = rows, costs
    is_apart = sums.shape[1] > 1
    for row in range(values.size):
        sums[0, curves[row] * is_apart] += abs(values[row]) / scale[row]
        sums[3, curves[row] * is_apart] += 1
    for own in range(sums.shape[1]):
        # Multipliers that grow without bound and cancel each other must not loosen the proof.
        mass, most = sums[0, own], _MOST_MASS * (sums[3, own] + 1)
        sums[0, own] = 1.0 if mass < 1 else most if mass > most else mass
    for row in range(values.size):
        own, value, moved, size = curves[row] * is_apart, values[row], 0.0, 1 / scale[row]
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, entry = columns[place], entries[place]
            moved += entry * step[column]
            size += abs(entry * (coef[column] + step[column]))
            balance[column] += entry * value
        residuals[row] = residual = gain[row] - moved
        sums[2, own] += abs(value * residual)
        misfit = residual - softness[row] * value
        slack = abs(misfit) - rounding * size
        if not slack <= 0:  # NaN too
            price = upper[row] - value if misfit > 0 else value - lower[row]
            # Past the price that makes it hold exactly, a row counts as a constraint to be met.
            for limit in (10 * sums[0, own] * scale[row], slack / (2 * softness[row])):
                price = limit if limit < price else price
            sums[1, own] += price * slack
