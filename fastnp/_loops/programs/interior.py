"""Mehrotra's (1992) predictor-corrector interior point, for the programme of `_programs/rows.py`.

Row i has a multiplier a, with a slack to each of its bounds. Its residual splits into a positive
and a negative part, as r - regularisation × a = above - below. The central path holds
lower slack × below = upper slack × above = μ. An infinite bound is a very distant one, so no row is
a special case, and every loop over rows vectorises.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._loops.programs.normal import (
    Layout,
    add_gram,
    add_rows,
    factorise,
    multiply,
    substitute,
)
from fastnp._types import Floats, Ints

# The lines of `costs`. SIDE is the sign of the response of a row that was drawn by chance, or 0.
RESPONSE, REGULARISATION, LOWER, UPPER, SIDE, COSTS = range(6)
# The state of each tile of rows lies in one line of an array, at these offsets. Since they are
# constants, the compiler sees that no two overlap, and vectorises a loop that touches them all.
TILE = 64
(
    _RESIDUAL, _REGULARISATION, _SIDE, _MULTIPLIER, _LOWER_SLACK, _UPPER_SLACK, _BELOW, _ABOVE,
    _PER_LOWER, _PER_UPPER, _WEIGHT, _MISFIT, _CHANGE, _TO_BELOW, _TO_ABOVE, TILE_STATE,
) = range(0, 16 * TILE, TILE)  # fmt: skip
# The columns of `control`, which has a line for each part. The caller fills the first six.
(
    FIRST_MU, LAST_MU, STALLED_MU, COEF_SCALE, LONGEST_STEP, LEAST_REGULARISATION, STATUS,
    _PRIMAL_LENGTH, _DUAL_LENGTH, _FEASIBILITY, CONTROLS,
) = range(11)  # fmt: skip
RUNNING, OPTIMAL, FAILED = range(3)

# A row weighs no more than one whose multiplier has this much slack. A heavier row would drown the
# others in the normal equations; what it is left short of, later steps make up.
MOST_SLACK = 1e5
_LEAST_VARIANCE = 0.5 / MOST_SLACK**2  # one over that weight, for a product of 1
# A bound that is further off counts as this far at the start. A constraint whose multiplier starts
# far too high holds the curve rigid until μ is too small for it to move.
_FIRST_SLACK = 100.0
_TO_BOUNDARY = 0.999
_PREDICT, _CORRECT, _CENTRE = range(3)
# The cube of this is the most that a step aims to leave of μ.
_MOST_CENTRING = 0.9
# A first step shorter than this shows that the path was joined too near its end.
_SHORT_STEP, _RESTART, _HIGHEST_RESTART = 0.25, 16.0, 1e3
# Steps stay longer than this until rounding stalls the path.
_LONG_STEP = 0.5
# The share of the first dual infeasibility that is gone at an optimum, and at a mere better guess.
_FEASIBLE, _NEARLY_FEASIBLE = 0.9999, 0.95
# A sample can give only a better guess once more of its chance rows have crossed the curve than
# could cross back: this many, and this many for each row that crossed in the last step.
_CROSSED, _CROSSED_EACH = 8, 4
# Near a vertex, fewer multipliers than this are off their bounds, for each coefficient.
_UNDECIDED_EACH = 2.5
# A programme is unbounded if the proximal term pulls on its last step harder than this.
_MOST_PULL = 0.1


class Workspace(NamedTuple):
    """What `advance` keeps between calls, its scratch space, and its answer."""

    tiles: Floats  # the state of the rows
    vectors: Floats  # for each row: the root of its weight, its force, and the change in its fit
    matrix: Floats  # the envelope of the normal equations
    panel: Floats
    products: Floats
    direction: Floats
    step: Floats
    answers: Floats  # each row's multiplier and residual


class _Progress(NamedTuple):
    mu: float
    just_crossed: float  # rows that changed sides in the last step
    crossed_by_chance: float  # rows that were drawn by chance, and have left their side
    undecided: float  # multipliers that are off their bounds, in shares


@loop(writes="work control")
def advance(
    layout: Layout,
    parts: Ints,
    costs: Floats,
    linear: Floats,
    work: Workspace,
    control: Floats,
    iterations: int,
) -> None:
    """Take up to `iterations` steps in each part, which is a programme of its own.

    A line of `parts` holds the starts and stops of its panels, rows and columns, and its first
    tile.
    """
    roots, forces, fits = work.vectors[0], work.vectors[1], work.vectors[2]
    matrix, direction, step = work.matrix, work.direction, work.step
    for part in range(len(parts)):
        panels, rows = (parts[part, 0], parts[part, 1]), (parts[part, 2], parts[part, 3])
        left, right = parts[part, 4], parts[part, 5]
        tiles, state = work.tiles[parts[part, 6] :], control[part]
        # A proximal term that fades with μ keeps undetermined coefficients near the start.
        proximal = 1 / (state[COEF_SCALE] * state[COEF_SCALE])
        for _ in range(iterations):
            if state[STATUS] != RUNNING:
                break
            starting = state[_FEASIBILITY] == 0
            if starting:
                _start(costs, rows, state[FIRST_MU], tiles)
            progress = _move(tiles, rows, state, fits, roots, forces)
            mu, longest = progress.mu, 0.0
            for column in range(left, right):
                step[column] += state[_PRIMAL_LENGTH] * direction[column]
                longest = max(longest, abs(step[column]))
            if _has_ended(state, progress, right - left):
                bounded = state[LAST_MU] * proximal * longest < _MOST_PULL
                state[STATUS] = OPTIMAL if bounded else FAILED
                break

            add_gram(layout, panels, roots, matrix, work.panel, work.products)
            factorise(layout, left, right, mu * proximal, matrix)
            target = primal = dual = next_mu = 0.0
            highest_mu = mu if state[_FEASIBILITY] > _FEASIBLE else 2 * mu
            for stage in range(_CENTRE + 1):  # a plain centring step, if the correction raises μ
                if stage != _PREDICT:
                    target = mu * min(next_mu / mu, _MOST_CENTRING) ** 3.0
                    trust = min(1.0, 3 * min(primal, dual)) if stage == _CORRECT else 0.0
                    _correct(tiles, rows, target, trust, forces)
                for column in range(left, right):
                    direction[column] = linear[column] - target * proximal * step[column]
                add_rows(layout, panels, forces, direction)
                substitute(layout, left, right, matrix, direction)
                multiply(layout, panels, direction, fits)
                together = state[LEAST_REGULARISATION] > 0  # squares tie the two steps
                primal, dual, next_mu = _follow(tiles, rows, fits, mu, together)
                if stage == _CORRECT and next_mu < highest_mu:
                    break
            for cell in range(layout.offsets[left] + left, layout.offsets[right - 1] + right):
                matrix[cell] = 0.0

            short = min(primal, dual) < _SHORT_STEP
            if not (next_mu < np.inf and longest < state[LONGEST_STEP]):  # NaN too
                state[STATUS] = FAILED
            elif starting and short and mu < _HIGHEST_RESTART * state[COEF_SCALE]:
                state[FIRST_MU] *= _RESTART
            else:
                state[_PRIMAL_LENGTH], state[_DUAL_LENGTH] = primal, dual
                state[_FEASIBILITY] += max(dual, 1e-9) * (1 - state[_FEASIBILITY])
        for row in range(rows[1] - rows[0]):
            work.answers[0, rows[0] + row] = tiles[row // TILE, _MULTIPLIER + row % TILE]
            work.answers[1, rows[0] + row] = tiles[row // TILE, _RESIDUAL + row % TILE]


@helper()
def _has_ended(state: Floats, progress: _Progress, columns: int) -> bool:
    """Whether the path is at its end, or near enough for a sample that holds no optimum."""
    feasibility = state[_FEASIBILITY]
    if min(state[_PRIMAL_LENGTH], state[_DUAL_LENGTH]) <= _LONG_STEP:
        return bool(feasibility > _FEASIBLE and progress.mu <= state[STALLED_MU])
    if feasibility > _FEASIBLE and progress.mu <= state[LAST_MU]:
        return True
    only_a_guess = progress.crossed_by_chance > _CROSSED + _CROSSED_EACH * progress.just_crossed
    near = progress.just_crossed <= columns and progress.undecided < _UNDECIDED_EACH * columns
    return bool(only_a_guess and near and feasibility > _NEARLY_FEASIBLE)


@helper()
def _start(costs: Floats, rows: tuple[int, int], mu: float, tiles: Floats) -> None:
    """Put each row on the central path at its response."""
    start, stop = rows
    for row in range(start, stop):
        tile, at = tiles[(row - start) // TILE], (row - start) % TILE
        response, lower, upper = costs[RESPONSE, row], costs[LOWER, row], costs[UPPER, row]
        near_lower = lower if lower > -MOST_SLACK else -_FIRST_SLACK
        near_upper = upper if upper < MOST_SLACK else _FIRST_SLACK
        width = near_upper - near_lower
        pull = abs(response) * width / (2 * mu)
        inset = width / (1 + pull + np.sqrt(1 + pull * pull))
        if response < 0:
            multiplier, lower_slack, upper_slack = near_lower + inset, inset, width - inset
        else:
            multiplier, lower_slack, upper_slack = near_upper - inset, width - inset, inset
        lower_slack += near_lower - lower
        upper_slack += upper - near_upper
        tile[_RESIDUAL + at], tile[_MULTIPLIER + at] = response, multiplier
        tile[_REGULARISATION + at], tile[_SIDE + at] = costs[REGULARISATION, row], costs[SIDE, row]
        tile[_LOWER_SLACK + at], tile[_UPPER_SLACK + at] = lower_slack, upper_slack
        tile[_BELOW + at], tile[_ABOVE + at] = mu / lower_slack, mu / upper_slack


@helper(reorder=True)
def _move(
    tiles: Floats, rows: tuple[int, int], state: Floats, fits: Floats, roots: Floats, forces: Floats
) -> _Progress:
    """Take the last step found, and find each row's weight there and its force towards μ = 0."""
    start, stop = rows
    primal, dual, floor = state[_PRIMAL_LENGTH], state[_DUAL_LENGTH], state[LEAST_REGULARISATION]
    total = just_crossed = crossed_by_chance = undecided = 0.0
    for first in range(start, stop, TILE):
        tile = tiles[(first - start) // TILE]
        for at in range(min(TILE, stop - first)):
            row, change = np.uint64(first + at), dual * tile[_CHANGE + at]
            multiplier, before = tile[_MULTIPLIER + at] + change, tile[_RESIDUAL + at]
            lower_slack = tile[_LOWER_SLACK + at] + change
            upper_slack = tile[_UPPER_SLACK + at] - change
            below = tile[_BELOW + at] + primal * tile[_TO_BELOW + at]
            above = tile[_ABOVE + at] + primal * tile[_TO_ABOVE + at]
            residual, regularisation = before - primal * fits[row], tile[_REGULARISATION + at]
            per_lower, per_upper = 1 / lower_slack, 1 / upper_slack
            product = lower_slack * below + upper_slack * above
            variance = below * per_lower + above * per_upper + product * _LEAST_VARIANCE
            root = 1 / np.sqrt(variance + regularisation + floor)
            misfit = residual - regularisation * multiplier
            tile[_MULTIPLIER + at], tile[_RESIDUAL + at] = multiplier, residual
            tile[_LOWER_SLACK + at], tile[_UPPER_SLACK + at] = lower_slack, upper_slack
            tile[_BELOW + at], tile[_ABOVE + at] = below, above
            tile[_PER_LOWER + at], tile[_PER_UPPER + at] = per_lower, per_upper
            tile[_WEIGHT + at], tile[_MISFIT + at] = root * root, misfit
            tile[_TO_BELOW + at] = tile[_TO_ABOVE + at] = 0.0
            roots[row], forces[row] = root, multiplier + root * root * misfit
            total += product
            just_crossed += 1.0 if before * residual < 0 else 0.0
            crossed_by_chance += 1.0 if tile[_SIDE + at] * residual < 0 else 0.0
            undecided += (below if below < above else above) / (below + above)
    return _Progress(total / (2 * (stop - start)), just_crossed, crossed_by_chance, undecided)


@helper()
def _correct(tiles: Floats, rows: tuple[int, int], mu: float, trust: float, forces: Floats) -> None:
    """Aim at `mu` instead of 0, allowing for the products of the predicted changes."""
    start, stop = rows
    for first in range(start, stop, TILE):
        tile = tiles[(first - start) // TILE]
        for at in range(min(TILE, stop - first)):
            change = trust * tile[_CHANGE + at]
            to_below = (mu - change * tile[_TO_BELOW + at]) * tile[_PER_LOWER + at]
            to_above = (mu + change * tile[_TO_ABOVE + at]) * tile[_PER_UPPER + at]
            misfit = tile[_MISFIT + at] + (to_below - to_above)
            tile[_TO_BELOW + at], tile[_TO_ABOVE + at] = to_below, to_above
            forces[np.uint64(first + at)] = tile[_MULTIPLIER + at] + tile[_WEIGHT + at] * misfit


@helper(reorder=True)
def _follow(
    tiles: Floats, rows: tuple[int, int], fits: Floats, mu: float, together: bool
) -> tuple[float, float, float]:
    """Find the rows' changes. Returns how far residuals and multipliers can go, and μ there."""
    start, stop = rows
    # Positive floats order as their bits do, and only a maximum of integers vectorises.
    primal_bits = dual_bits = _bits(_TO_BOUNDARY)
    by_primal = by_dual = by_both = 0.0
    for first in range(start, stop, TILE):
        tile = tiles[(first - start) // TILE]
        for at in range(min(TILE, stop - first)):
            below, above = tile[_BELOW + at], tile[_ABOVE + at]
            misfit = tile[_MISFIT + at] + (tile[_TO_BELOW + at] - tile[_TO_ABOVE + at])
            change = tile[_WEIGHT + at] * (misfit - fits[np.uint64(first + at)])
            falls, rises = -change * tile[_PER_LOWER + at], change * tile[_PER_UPPER + at]
            to_below = tile[_TO_BELOW + at] - below * (1 - falls)
            to_above = tile[_TO_ABOVE + at] - above * (1 - rises)
            tile[_CHANGE + at] = change
            tile[_TO_BELOW + at], tile[_TO_ABOVE + at] = to_below, to_above
            primal_bits = max(max(primal_bits, _bits(-to_below / below)), _bits(-to_above / above))
            dual_bits = max(max(dual_bits, _bits(falls)), _bits(rises))
            by_primal += tile[_LOWER_SLACK + at] * to_below + tile[_UPPER_SLACK + at] * to_above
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
