"""Mehrotra's predictor-corrector interior point, for the programme of `_programs/rows.py`.

Row i has a multiplier a, at distances `over` from its lower bound and `under` from its upper one,
and its residual splits as r - softness × a = `above` - `below`. The central path holds
over × below = under × above = μ. An infinite bound is a very distant one, so no row is a special
case, and every loop over rows vectorises.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.programs.normal import Table, add_gram, add_rows, factorise, multiply, substitute
from fastnp._loops.programs.rows import Columns
from fastnp._types import Floats, Ints

# The state of each tile of rows lies in one line of an array, at these offsets. Since they are
# constants, the compiler sees that no two overlap, and vectorises a loop that touches them all.
TILE = 64
(
    _RESIDUAL, _SOFTNESS, _LUCK, _VALUE, _OVER, _UNDER, _BELOW, _ABOVE, _PER_OVER, _PER_UNDER,
    _STIFFNESS, _PULL, _CHANGE, _TO_BELOW, _TO_ABOVE, TILE_STATE,
) = range(0, 16 * TILE, TILE)  # fmt: skip
# The columns of `control`, which has a line for each part. The caller fills the first six.
(
    FIRST_MU, LAST_MU, ENOUGH_MU, REACH, LONGEST, SOFTNESS, STATUS, _PRIMAL, _DUAL, _BALANCE,
    CONTROLS,
) = range(11)  # fmt: skip
RUNNING, OPTIMAL, FAILED = range(3)

# A row acts no more stiffly than one whose multiplier has this much room. A stiffer row would
# drown the others in the normal equations; what it is left short of, later steps make up.
MOST_ROOM = 1e5
# A bound that is further off counts as this far at the start. A constraint whose multiplier starts
# far too high holds the curve rigid until μ is too small for it to move.
_FIRST_ROOM = 100.0
_LEAST_COMPLIANCE = 0.5 / MOST_ROOM**2  # for a product of 1
_TO_BOUNDARY = 0.999
# The cube of this is the most that a step aims to leave of μ.
_PLAIN_STEP = 0.9
# A first step shorter than this shows that the path was joined too near its end.
_SHORT_STEP, _RESTART, _HIGHEST_RESTART = 0.25, 16.0, 1e3
# The share of the first imbalance that must be gone at the end, and at a hasty end.
_BALANCED, _NEARLY_BALANCED = 0.9999, 0.95


@loop(writes="state vectors matrix tile sums direction step control answers")
def advance(
    parts: Ints,
    table: Table,
    columns: Columns,
    entries: Floats,
    firsts: Ints,
    offsets: Ints,
    given: Floats,
    linear: Floats,
    state: Floats,
    vectors: Floats,
    matrix: Floats,
    tile: Floats,
    sums: Floats,
    direction: Floats,
    step: Floats,
    control: Floats,
    answers: Floats,
    iterations: int,
) -> None:
    """Take up to `iterations` steps in each part, and give its multipliers and residuals.

    A line of `parts` holds the starts and stops of its panels, rows and columns, and its first
    tile. `given` holds each row's gain, softness, bounds and luck: the sign of its gain if a change
    of that sign would make the answer useless as an optimum, and so allow a hasty end; else 0.
    """
    roots, forces, fits = vectors[0], vectors[1], vectors[2]
    for part in range(len(parts)):
        first, last, start, stop = parts[part, 0], parts[part, 1], parts[part, 2], parts[part, 3]
        left, right, own = parts[part, 4], parts[part, 5], control[part]
        tiles = state[parts[part, 6] :]
        # A barrier that fades with μ keeps undetermined coefficients within reach of the start.
        spring = 1 / (own[REACH] * own[REACH])
        for _ in range(iterations * (own[STATUS] == RUNNING)):
            fresh = own[_BALANCE] == 0
            if fresh:
                _centre(given, start, stop, own[FIRST_MU], tiles)
            mu, flips, unlucky, undecided = _move(tiles, start, stop, own, fits, roots, forces)
            longest = 0.0
            for column in range(left, right):
                step[column] += own[_PRIMAL] * direction[column]
                longest = max(longest, abs(step[column]))
            few, long = right - left, min(own[_PRIMAL], own[_DUAL]) > 0.5
            hasty = (
                (own[_BALANCE] > _NEARLY_BALANCED) & long & (flips <= few)
                & (unlucky > 4 * flips + 8) & (undecided < 2.5 * few)
            )  # fmt: skip
            ended = mu <= own[LAST_MU if long else ENOUGH_MU]
            if hasty | (ended & (own[_BALANCE] > _BALANCED)):
                # If the barrier alone holds the step back, the programme is unbounded.
                own[STATUS] = OPTIMAL if own[LAST_MU] * spring * longest < 0.1 else FAILED
                break

            add_gram(table, first, last, columns, entries, roots, offsets, matrix, tile, sums)
            factorise(firsts, offsets, left, right, mu * spring, matrix)
            target = primal = dual = after = 0.0
            # Predict, correct, and, if the correction would raise μ, make a plain step instead.
            for turn in range(3):
                if turn > 0:
                    target = mu * min(after / mu, _PLAIN_STEP) ** 3.0
                    trust = min(1.0, 3 * min(primal, dual)) * (turn == 1)
                    _correct(tiles, start, stop, target, trust, forces)
                for column in range(left, right):
                    direction[column] = linear[column] - target * spring * step[column]
                add_rows(table, first, last, columns, entries, forces, direction)
                substitute(firsts, offsets, left, right, matrix, direction)
                multiply(table, first, last, columns, entries, direction, fits)
                primal, dual, after = _follow(tiles, start, stop, fits, mu, own[SOFTNESS] > 0)
                if (turn > 0) & (after < (1 if own[_BALANCE] > _BALANCED else 2) * mu):
                    break
            for cell in range(offsets[left] + left, offsets[right - 1] + right):
                matrix[cell] = 0.0

            if not ((after < np.inf) & (longest < own[LONGEST])):  # NaN too
                own[STATUS] = FAILED
                break
            if fresh & (min(primal, dual) < _SHORT_STEP) & (mu < _HIGHEST_RESTART * own[REACH]):
                own[FIRST_MU] *= _RESTART
            else:
                own[_PRIMAL], own[_DUAL] = primal, dual
                own[_BALANCE] += max(dual, 1e-9) * (1 - own[_BALANCE])
        for row in range(stop - start):
            answers[0, start + row] = tiles[row // TILE, _VALUE + row % TILE]
            answers[1, start + row] = tiles[row // TILE, _RESIDUAL + row % TILE]


@helper()
def _centre(given: Floats, start: int, stop: int, mu: float, tiles: Floats) -> None:
    """Put each row on the central path at its gain."""
    for row in range(stop - start):
        own, at = tiles[row // TILE], row % TILE
        gain, lower, upper = given[0, start + row], given[2, start + row], given[3, start + row]
        near_lower = lower if lower > -MOST_ROOM else -_FIRST_ROOM
        near_upper = upper if upper < MOST_ROOM else _FIRST_ROOM
        width = near_upper - near_lower
        pull = abs(gain) * width / (2 * mu)
        inset = width / (1 + pull + np.sqrt(1 + pull * pull))
        if gain < 0:
            value, over, under = near_lower + inset, inset, width - inset
        else:
            value, over, under = near_upper - inset, width - inset, inset
        over, under = over + (near_lower - lower), under + (upper - near_upper)
        own[_RESIDUAL + at], own[_VALUE + at] = gain, value
        own[_SOFTNESS + at], own[_LUCK + at] = given[1, start + row], given[4, start + row]
        own[_OVER + at], own[_UNDER + at] = over, under
        own[_BELOW + at], own[_ABOVE + at] = mu / over, mu / under


@helper(reorder=True)
def _move(
    tiles: Floats,
    start: int,
    stop: int,
    control: Floats,
    fits: Floats,
    roots: Floats,
    forces: Floats,
) -> tuple[float, float, float, float]:
    """Take the last step found, and find each row's stiffness there and its pull towards μ = 0.

    Returns μ, and how many rows changed sides, are unlucky, and are off their bounds (in shares).
    """
    primal, dual, floor = control[_PRIMAL], control[_DUAL], control[SOFTNESS]
    total = flips = unlucky = undecided = 0.0
    for first in range(start, stop, TILE):
        own = tiles[(first - start) // TILE]
        for at in range(min(TILE, stop - first)):
            row, change = np.uint64(first + at), dual * own[_CHANGE + at]
            value, before = own[_VALUE + at] + change, own[_RESIDUAL + at]
            over, under = own[_OVER + at] + change, own[_UNDER + at] - change
            below = own[_BELOW + at] + primal * own[_TO_BELOW + at]
            above = own[_ABOVE + at] + primal * own[_TO_ABOVE + at]
            residual, softness = before - primal * fits[row], own[_SOFTNESS + at]
            per_over, per_under, product = 1 / over, 1 / under, over * below + under * above
            compliance = below * per_over + above * per_under + product * _LEAST_COMPLIANCE
            root = 1 / np.sqrt(compliance + softness + floor)
            pull = residual - softness * value
            own[_VALUE + at], own[_OVER + at], own[_UNDER + at] = value, over, under
            own[_RESIDUAL + at], own[_BELOW + at], own[_ABOVE + at] = residual, below, above
            own[_PER_OVER + at], own[_PER_UNDER + at] = per_over, per_under
            own[_STIFFNESS + at], own[_PULL + at] = root * root, pull
            own[_TO_BELOW + at] = own[_TO_ABOVE + at] = 0.0
            roots[row], forces[row] = root, value + root * root * pull
            total += product
            flips += before * residual < 0
            unlucky += own[_LUCK + at] * residual < 0
            undecided += (below if below < above else above) / (below + above)
    return total / (2 * (stop - start)), flips, unlucky, undecided


@helper()
def _correct(tiles: Floats, start: int, stop: int, mu: float, trust: float, forces: Floats) -> None:
    """Aim at `mu` instead of 0, allowing for the products of the predicted changes."""
    for first in range(start, stop, TILE):
        own = tiles[(first - start) // TILE]
        for at in range(min(TILE, stop - first)):
            change = trust * own[_CHANGE + at]
            to_below = (mu - change * own[_TO_BELOW + at]) * own[_PER_OVER + at]
            to_above = (mu + change * own[_TO_ABOVE + at]) * own[_PER_UNDER + at]
            pull = own[_PULL + at] + (to_below - to_above)
            own[_TO_BELOW + at], own[_TO_ABOVE + at] = to_below, to_above
            forces[np.uint64(first + at)] = own[_VALUE + at] + own[_STIFFNESS + at] * pull


@helper(reorder=True)
def _follow(
    tiles: Floats, start: int, stop: int, fits: Floats, mu: float, together: bool
) -> tuple[float, float, float]:
    """Find the rows' changes. Returns how far residuals and multipliers can go, and μ there."""
    # Positive floats order as their bits do, and only a maximum of integers vectorises.
    primal_bits = dual_bits = _bits(_TO_BOUNDARY)
    by_primal = by_dual = by_both = 0.0
    for first in range(start, stop, TILE):
        own = tiles[(first - start) // TILE]
        for at in range(min(TILE, stop - first)):
            below, above = own[_BELOW + at], own[_ABOVE + at]
            pull = own[_PULL + at] + (own[_TO_BELOW + at] - own[_TO_ABOVE + at])
            change = own[_STIFFNESS + at] * (pull - fits[np.uint64(first + at)])
            falls, rises = -change * own[_PER_OVER + at], change * own[_PER_UNDER + at]
            to_below = own[_TO_BELOW + at] - below * (1 - falls)
            to_above = own[_TO_ABOVE + at] - above * (1 - rises)
            own[_CHANGE + at], own[_TO_BELOW + at], own[_TO_ABOVE + at] = change, to_below, to_above
            primal_bits = max(max(primal_bits, _bits(-to_below / below)), _bits(-to_above / above))
            dual_bits = max(max(dual_bits, _bits(falls)), _bits(rises))
            by_primal += own[_OVER + at] * to_below + own[_UNDER + at] * to_above
            by_dual += change * (below - above)
            by_both += change * (to_below - to_above)
    if together:
        primal_bits = dual_bits = max(primal_bits, dual_bits)
    primal = _TO_BOUNDARY / np.int64(primal_bits).view(np.float64)
    dual = _TO_BOUNDARY / np.int64(dual_bits).view(np.float64)
    fall = primal * by_primal + dual * by_dual + primal * dual * by_both
    return primal, dual, abs(mu + fall / (2 * (stop - start)))


@helper(inline=True)
def _bits(number: float) -> np.int64:
    return np.float64(number).view(np.int64)
