"""The duality gap of a point, summed row by row: no term is negative, so nothing cancels."""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import loop
from fastnp._loops.programs.rows import Compressed
from fastnp._types import Floats, Ints

# A row's multiplier is of order one in working units, and counts as no more than this on average.
_MOST_MASS = 1e3
# The lines of `sums`: the size of the multipliers, the gap, the size of the objective, and the
# number of rows plus the size of the linear term.
MASS, GAP, OBJECTIVE, COUNT, SUMS = range(5)


@loop(writes="totals")
def measure_gap(
    rows: Compressed,
    costs: tuple[Floats, Floats, Floats, Floats, Floats],
    parts: Ints,
    point: tuple[Floats, Floats, Floats],
    rounding: float,
    totals: tuple[Floats, Floats, Floats],
) -> None:
    """Measure a `point`, which is the origin, the step from it, and the multipliers.

    `costs` holds the rows' responses, bounds, regularisation and scale, and `parts` their columns
    in the sums. `totals` gets the residuals, the dual infeasibility and those sums.
    """
    (starts, columns, entries), (response, lower, upper, regularisation, scale) = rows, costs
    (origin, step, multipliers), (residuals, infeasibility, sums) = point, totals
    for row in range(multipliers.size):
        sums[MASS, parts[row]] += abs(multipliers[row]) / scale[row]
        sums[COUNT, parts[row]] += 1
    for part in range(sums.shape[1]):
        # Multipliers that grow without bound and cancel each other must not loosen the proof.
        mass, most = sums[MASS, part], _MOST_MASS * (sums[COUNT, part] + 1)
        sums[MASS, part] = 1.0 if mass < 1 else most if mass > most else mass
    for row in range(multipliers.size):
        part, multiplier, moved, size = parts[row], multipliers[row], 0.0, 1 / scale[row]
        for place in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, entry = columns[place], entries[place]
            moved += entry * step[column]
            size += abs(entry * (origin[column] + step[column]))
            infeasibility[column] += entry * multiplier
        residuals[row] = residual = response[row] - moved
        sums[OBJECTIVE, part] += abs(multiplier * residual)
        misfit = residual - regularisation[row] * multiplier
        excess = abs(misfit) - rounding * size
        if not excess <= 0:  # NaN too
            slack = upper[row] - multiplier if misfit > 0 else multiplier - lower[row]
            # Past the price that makes it hold exactly, a row counts as a constraint to be met.
            for limit in (10 * sums[MASS, part] * scale[row], excess / (2 * regularisation[row])):
                slack = limit if limit < slack else slack
            sums[GAP, part] += slack * excess
