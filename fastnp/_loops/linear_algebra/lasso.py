"""Steps of an active-set method for the lasso, on an updated Cholesky factor."""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats, Ints

# A dependent column enters with this squared pivot, relative to its squared length. The next step
# then runs far along the dependence, and ends where another column leaves.
_LEAST_PIVOT = 1e-14
_TIED = 1e-9  # of two columns that gain alike to this share, the first enters


@loop(writes="upper active signs coef slopes", reorder=True)
def exchange_columns(
    cross: Floats,
    thresholds: Floats,
    noise: Floats,
    upper: Floats,
    active: Ints,
    signs: Floats,
    coef: Floats,
    slopes: Floats,
) -> int:
    """Lower c'Gc/2 - b'c + Σ thresholds |c| on a working set, and count the columns left active.

    The set is the active columns, whose block of G is `upper`'upper`, and then the candidates,
    whose rows of G are `cross`. `slopes` holds b - Gc. No column enters twice in one call.
    """
    first = count = coef.size - len(cross)
    step, moved, waiting = np.empty(coef.size), np.zeros(coef.size), np.ones(len(cross))
    while True:
        for i in range(count):
            step[i] = slopes[active[i]] - thresholds[active[i]] * signs[active[i]]
        _solve_transposed(upper, count, step)
        _solve(upper, count, step)
        length, leaving = 1.0, -1
        for i in range(count):
            j = active[i]
            if thresholds[j] > 0 and signs[j] * step[i] < 0 and abs(coef[j] / step[i]) < length:
                length, leaving = abs(coef[j] / step[i]), i
        for i in range(count):
            j = active[i]
            moved[j], target = length * step[i], thresholds[j] * signs[j]
            coef[j] += moved[j]
            slopes[j] = target + (1 - length) * (slopes[j] - target)
        best, entering = 0.0, -1
        for row in range(len(cross)):
            if waiting[row]:
                j = first + row
                slopes[j] -= _dot(cross[row], moved)
                gain = (abs(slopes[j]) - thresholds[j]) / noise[j]
                if gain > 1 and gain > best * (1 + _TIED):
                    best, entering = gain, row
        if leaving >= 0:
            coef[active[leaving]] = moved[active[leaving]] = 0.0
            _remove(upper, active, count, leaving)
            count -= 1
        elif entering >= 0:
            j, waiting[entering] = first + entering, 0.0
            active[count], signs[j] = j, math.copysign(1.0, slopes[j])
            _append(upper, active, count, cross[entering], step)
            count += 1
        else:
            return count


@helper(reorder=True)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for k in range(left.size):
        total += left[k] * right[k]
    return total


@helper(reorder=True)
def _solve_transposed(upper: Floats, count: int, vector: Floats) -> None:
    for i in range(count):
        if vector[i] != 0:  # after a whole step, all but the last are zero
            vector[i] /= upper[i, i]
            value, row, rest = vector[i], upper[i, i + 1 : count], vector[i + 1 : count]
            for k in range(row.size):
                rest[k] -= value * row[k]


@helper()
def _solve(upper: Floats, count: int, vector: Floats) -> None:
    for i in range(count - 1, -1, -1):
        known = _dot(upper[i, i + 1 : count], vector[i + 1 : count])
        vector[i] = (vector[i] - known) / upper[i, i]


@helper()
def _append(upper: Floats, active: Ints, count: int, products: Floats, scratch: Floats) -> None:
    """Extend the factor by the column `active[count]`, whose row of G is `products`."""
    for i in range(count):
        scratch[i] = products[active[i]]
    _solve_transposed(upper, count, scratch)
    for i in range(count):
        upper[i, count] = scratch[i]
    square = products[active[count]]
    left = square - _dot(scratch[:count], scratch[:count])
    upper[count, count] = math.sqrt(left if left > _LEAST_PIVOT * square else _LEAST_PIVOT * square)


@helper(reorder=True)
def _remove(upper: Floats, active: Ints, count: int, place: int) -> None:
    """Delete a column of the factor, and restore the triangle by Givens rotations."""
    for i in range(count):
        row = upper[i, (place if i <= place else i - 1) : count]
        for k in range(row.size - 1):
            row[k] = row[k + 1]
    for i in range(place, count - 1):
        active[i] = active[i + 1]
        above, below = upper[i, i : count - 1], upper[i + 1, i : count - 1]
        radius = math.hypot(above[0], below[0])
        cosine, sine = above[0] / radius, below[0] / radius
        for k in range(above.size):
            high, low = above[k], below[k]
            above[k], below[k] = cosine * high + sine * low, cosine * low - sine * high
