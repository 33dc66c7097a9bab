"""Mehrotra's predictor-corrector interior point, for the programme of `_programs/rows.py`.

Row i has a multiplier a, at distances `over` from its lower bound and `under` from its upper one,
and its residual splits as r - softness × a = `above` - `below`. The central path holds
over × below = under × above = μ. An infinite bound is a very distant one, so no row is a special
case, and every loop over rows vectorises.
"""

from __future__ import annotations

import numpy as np

from fastnp._loops.build import helper, loop, prange
from fastnp._loops.program_normal import LONGEST_PANEL, Envelope, Panels
from fastnp._loops.program_normal import add_gram, add_rows, factorise, multiply, substitute
from fastnp._types import Floats, Ints

# The lines of `state`, which has an entry for each row. The caller fills the first four.
RESIDUAL, SOFTNESS, OVER, UNDER, VALUE, BELOW, ABOVE, _ROOT, _PULL, _FORCE, _FIT = range(11)
_CHANGE, _TO_BELOW, _TO_ABOVE, _PER_OVER, _PER_UNDER, STATE_LINES = range(11, 17)
# The columns of `control`, which has a line for each part.
REACH, STATUS, _MU, _LAST_MU, _LEAST_SOFTNESS, _BALANCE, CONTROLS = range(7)
RUNNING, OPTIMAL, FAILED = range(3)

# A row acts no more stiffly than one whose multiplier has this much room. A stiffer row would
# drown the others in the normal equations; what it is left short of, later steps make up.
_MOST_ROOM = 1e5
_TO_BOUNDARY = 0.999
# The share of the first imbalance that must be gone at the end.
_BALANCED = 0.9999
# Bounds are clipped to where their products and quotients cannot overflow.
_NARROWEST, _WIDEST = 1e-60, 1e60
# Keeps the stiffest row within reach, in double precision, of a squared term of order one.
_SOFTNESS_FLOOR = 1e-11
# The share of the rows that start well inside their bounds.
_START_SHARE = 0.4
_EXPONENTS = 2048


@loop(writes="state control")
def prepare(state: Floats, control: Floats, columns: int, accuracy: float, least_mu: float) -> None:
    """Choose the ends of one part's path, and put its rows on the path.

    The lines OVER and UNDER of `state` hold the lower and the upper bounds on entry.
    """
    residual, softness = _line(state, RESIDUAL), _line(state, SOFTNESS)
    lower, upper = _line(state, OVER), _line(state, UNDER)
    typical = 1.0  # the most that a multiplier is expected to need
    for row in range(residual.size):
        lower[row] = min(max(lower[row], -_WIDEST), -_NARROWEST)
        upper[row] = max(min(upper[row], _WIDEST), _NARROWEST)
        typical += min(-lower[row], upper[row], 1.0) * 8 / columns

    counts = np.zeros(_EXPONENTS, dtype=np.int64)  # of the rows' costs, by powers of two
    soft = False
    for row in range(residual.size):
        width = upper[row] - lower[row]
        if (upper[row] if residual[row] > 0 else -lower[row]) > _MOST_ROOM * typical:
            least_mu = max(least_mu, abs(residual[row]) * (softness[row] < 1 / _MOST_ROOM))
        cost = abs(residual[row]) * (width if width < _MOST_ROOM * typical else 1.0)
        counts[_bits(cost) >> 52 & (_EXPONENTS - 1)] += 1
        soft |= softness[row] > 0
    mu = max(_ranked(counts, _START_SHARE * residual.size), least_mu, 1e-30)
    nearest = min(_ranked(counts, min(3 * columns, _START_SHARE * residual.size)), mu)
    control[_MU], control[_LAST_MU] = mu, accuracy * max(nearest, 1e-8 * mu)
    control[_LEAST_SOFTNESS] = _SOFTNESS_FLOOR * min(mu, 1.0) * soft
    _centre(state, mu, typical * _MOST_ROOM**0.5)


@helper()
def _ranked(counts: Ints, rank: float) -> float:
    exponent = 0
    while rank > counts[exponent] and exponent < _EXPONENTS - 2:
        rank -= counts[exponent]
        exponent += 1
    return np.int64(exponent << 52).view(np.float64)


@loop(writes="state matrix direction step control")
def advance(
    parts: Ints,
    panels: Panels,
    envelope: Envelope,
    linear: Floats,
    state: Floats,
    matrix: Floats,
    direction: Floats,
    step: Floats,
    control: Floats,
    iterations: int,
) -> None:
    """Take up to `iterations` steps in each part.

    A line of `parts` holds the start and stop of its panels, of its rows and of its columns.
    """
    for part in prange(len(parts)):
        _advance_part(
            parts[part], panels, envelope, linear, state, matrix, direction, step, control[part],
            iterations,
        )  # fmt: skip


@helper()
def _advance_part(
    part: Ints,
    panels: Panels,
    envelope: Envelope,
    linear: Floats,
    all_state: Floats,
    matrix: Floats,
    direction: Floats,
    step: Floats,
    control: Floats,
    iterations: int,
) -> None:
    table = panels[0][part[0] : part[1]]
    own = (table, panels[1], panels[2])
    state = all_state[STATE_LINES * part[2] : STATE_LINES * part[3]]
    rows, start, stop = part[3] - part[2], part[4], part[5]
    firsts, offsets = envelope
    side = 0
    for panel in range(len(table)):
        if table[panel, 1] > 1:
            side = max(side, table[panel, 3] + 2)
    tile, sums = np.zeros((side, LONGEST_PANEL)), np.zeros((side, side))

    for _ in range(iterations):
        if control[STATUS] != RUNNING:
            return
        mu = control[_MU]
        _linearise(state, max(mu / _MOST_ROOM**2, control[_LEAST_SOFTNESS]))
        # A barrier that fades with μ keeps undetermined coefficients within reach of the start.
        spring = 1 / control[REACH] ** 2
        for column in range(start, stop):
            for cell in range(offsets[column] + firsts[column], offsets[column] + column):
                matrix[cell] = 0.0
            matrix[offsets[column] + column] = mu * spring
        add_gram(own, state[_ROOT * rows :], offsets, matrix, tile, sums)
        factorise(envelope, start, stop, matrix)

        target = primal = dual = after = 0.0
        for correcting in range(2):
            for column in range(start, stop):
                direction[column] = linear[column] - target * spring * step[column]
            add_rows(own, state[_FORCE * rows :], direction)
            substitute(envelope, start, stop, matrix, direction)
            multiply(own, direction, state[_FIT * rows :])
            primal, dual, after = _follow(state, control[_LEAST_SOFTNESS] > 0)
            if not correcting:
                target = mu * min(1.0, after / mu) ** 3
                _correct(state, target, min(primal, dual))

        if not 0 < after < np.inf:
            control[STATUS] = FAILED
            return
        for line, source, length in (
            (VALUE, _CHANGE, dual), (OVER, _CHANGE, dual), (UNDER, _CHANGE, -dual),
            (BELOW, _TO_BELOW, primal), (ABOVE, _TO_ABOVE, primal), (RESIDUAL, _FIT, -primal),
        ):  # fmt: skip
            _move(state, line, source, length)
        control[_MU] = after
        longest = 0.0
        for column in range(start, stop):
            step[column] += primal * direction[column]
            longest = max(longest, abs(step[column]))
        control[_BALANCE] += dual * (1 - control[_BALANCE])
        if after <= control[_LAST_MU] and control[_BALANCE] >= _BALANCED:
            # If the barrier alone holds the step back, the programme is unbounded.
            control[STATUS] = OPTIMAL if mu * spring * longest < 0.1 else FAILED


@helper(inline=True)
def _line(state: Floats, line: int) -> Floats:
    rows = state.size // STATE_LINES
    return state[line * rows : (line + 1) * rows]


@helper()
def _centre(state: Floats, mu: float, typical: float) -> None:
    """Put each row on the central path at its present residual, as if its bounds were typical."""
    residual, value = _line(state, RESIDUAL), _line(state, VALUE)
    over, under = _line(state, OVER), _line(state, UNDER)
    below, above = _line(state, BELOW), _line(state, ABOVE)
    for row in range(residual.size):
        lower, upper = over[row], under[row]
        near_lower, near_upper = max(lower, -typical), min(upper, typical)
        width = near_upper - near_lower
        pull = abs(residual[row]) * width / (2 * mu)
        inset = width / (1 + pull + np.sqrt(1 + pull * pull))
        from_lower = inset if residual[row] < 0 else width - inset
        from_upper = width - inset if residual[row] < 0 else inset
        value[row] = near_lower + inset if residual[row] < 0 else near_upper - inset
        over[row], under[row] = near_lower - lower + from_lower, upper - near_upper + from_upper
        below[row], above[row] = mu / over[row], mu / under[row]


@helper()
def _linearise(state: Floats, least_softness: float) -> None:
    """Each row's stiffness, and its pull towards μ = 0."""
    over, under = _line(state, OVER), _line(state, UNDER)
    per_over, per_under = _line(state, _PER_OVER), _line(state, _PER_UNDER)
    below, above, root = _line(state, BELOW), _line(state, ABOVE), _line(state, _ROOT)
    residual, softness, value = _line(state, RESIDUAL), _line(state, SOFTNESS), _line(state, VALUE)
    pull, force = _line(state, _PULL), _line(state, _FORCE)
    to_below, to_above = _line(state, _TO_BELOW), _line(state, _TO_ABOVE)
    # Several short loops, because the compiler vectorises none that touches many arrays.
    for row in range(root.size):
        per_over[row], per_under[row] = 1 / over[row], 1 / under[row]
    for row in range(root.size):
        compliance = below[row] * per_over[row] + above[row] * per_under[row]
        root[row] = 1 / np.sqrt(compliance + softness[row] + least_softness)
    for row in range(root.size):
        pull[row] = residual[row] - softness[row] * value[row]
    for row in range(root.size):
        force[row] = value[row] + root[row] * root[row] * pull[row]
    for row in range(root.size):
        to_below[row] = to_above[row] = 0.0


@helper()
def _correct(state: Floats, target: float, trust: float) -> None:
    """Aim at μ = `target` instead, allowing for the products of the predicted changes."""
    per_over, per_under = _line(state, _PER_OVER), _line(state, _PER_UNDER)
    to_below, to_above = _line(state, _TO_BELOW), _line(state, _TO_ABOVE)
    root, value, change = _line(state, _ROOT), _line(state, VALUE), _line(state, _CHANGE)
    pull, force = _line(state, _PULL), _line(state, _FORCE)
    for row in range(root.size):
        to_below[row] = (target - trust * change[row] * to_below[row]) * per_over[row]
    for row in range(root.size):
        to_above[row] = (target + trust * change[row] * to_above[row]) * per_under[row]
    for row in range(root.size):
        pull[row] += to_below[row] - to_above[row]
    for row in range(root.size):
        force[row] = value[row] + root[row] * root[row] * pull[row]


@helper(reorder=True)
def _follow(state: Floats, together: bool) -> tuple[float, float, float]:
    """The rows' changes along the direction, how far each side can go, and the μ reached."""
    over, under = _line(state, OVER), _line(state, UNDER)
    per_over, per_under = _line(state, _PER_OVER), _line(state, _PER_UNDER)
    below, above = _line(state, BELOW), _line(state, ABOVE)
    to_below, to_above = _line(state, _TO_BELOW), _line(state, _TO_ABOVE)
    root, pull, fit = _line(state, _ROOT), _line(state, _PULL), _line(state, _FIT)
    change = _line(state, _CHANGE)
    for row in range(root.size):
        change[row] = root[row] * root[row] * (pull[row] - fit[row])
    for row in range(root.size):
        to_below[row] -= below[row] * (1 + change[row] * per_over[row])
    for row in range(root.size):
        to_above[row] -= above[row] * (1 - change[row] * per_under[row])
    # Positive floats order as their bits do, and only a maximum of integers vectorises.
    primal_bits = dual_bits = _bits(_TO_BOUNDARY)
    for row in range(root.size):
        primal_bits = max(
            primal_bits, _bits(-to_below[row] / below[row]), _bits(-to_above[row] / above[row])
        )
        dual_bits = max(
            dual_bits, _bits(-change[row] * per_over[row]), _bits(change[row] * per_under[row])
        )
    primal = _TO_BOUNDARY / np.int64(primal_bits).view(np.float64)
    dual = _TO_BOUNDARY / np.int64(dual_bits).view(np.float64)
    if together:
        primal = dual = min(primal, dual)
    total = 0.0
    for row in range(root.size):
        total += (over[row] + dual * change[row]) * (below[row] + primal * to_below[row])
        total += (under[row] - dual * change[row]) * (above[row] + primal * to_above[row])
    return primal, dual, total / (2 * root.size)


@helper(inline=True)
def _bits(number: float) -> int:
    return np.float64(number).view(np.int64)


@helper()
def _move(state: Floats, line: int, source: int, length: float) -> None:
    moved, change = _line(state, line), _line(state, source)
    for row in range(moved.size):
        moved[row] += length * change[row]
