"""A user's function, cut into monotone runs, inverted and differentiated from its values alone."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastnp._types import Bools, Floats, Ints

Function = Callable[[Floats], Floats]

_EPSILON = float(np.finfo(np.float64).eps)
# Each zoom narrows the bracket of a turning point 16 times, so these reach the nearest float.
_ZOOMS = 16
_MOST_STEPS = 200


def run_starts(y: Floats) -> Ints:
    """The positions at which values start to rise, fall or stay level, and the last position."""
    direction = (y[1:] > y[:-1]).astype(int) - (y[1:] < y[:-1])
    return np.concatenate([[0], np.flatnonzero(np.diff(direction)) + 1, [y.size - 1]])


def informative(y: Floats) -> Bools:
    """Which values differ from a neighbour by more than rounding, which would look like turns."""
    with np.errstate(invalid="ignore", over="ignore"):
        level = (np.abs(np.diff(y)) < 8 * _EPSILON * np.abs(y[1:])) | (y[1:] == y[:-1])
    return ~(np.append(level, False) & np.append(False, level))


def turning_points(g: Function, x: Floats, y: Floats) -> Floats:
    """The extremes and poles of `g` that its values `y` on the grid `x` bracket."""
    turns = run_starts(y)[1:-1]
    sign = np.where((y[turns] > y[turns - 1]) | (y[turns] > y[turns + 1]), 1, -1)[:, None]
    best, low, high = x[turns], x[turns - 1], x[turns + 1]
    rows = np.arange(turns.size)
    for _ in range(_ZOOMS if turns.size else 0):
        # The best point so far stays in the middle, since a pole may lie just beside it.
        trials = np.hstack(
            [np.linspace(low, best, 17, axis=1), np.linspace(best, high, 17, axis=1)[:, 1:]]
        )
        heights = np.fmax(sign * g(trials.ravel()).reshape(trials.shape), -np.inf)
        top = np.where(heights[:, 16] == heights.max(axis=1), 16, heights.argmax(axis=1))
        low, best, high = (trials[rows, (top + step).clip(0, 32)] for step in (-1, 0, 1))
    return best


def crossings(g: Function, t: Floats, x: Floats, y: Floats) -> tuple[Floats, Bools]:
    """Where `g` passes above each `t`, and whether it does so without a jump.

    `x` and `y` have two rows, the ends of brackets with y[0] <= t < y[1]. The method is false
    position, with Anderson and Björck's damping of an end that stays, and bisection if it is slow.
    """
    roots, reached = np.empty(t.size), np.empty(t.size, dtype=bool)
    rows = np.arange(t.size)
    with np.errstate(all="ignore"):
        rise = np.nan_to_num(y[1] - y[0], posinf=0)
        noise = 2 * _EPSILON * (np.abs(t) + np.abs(x).min(axis=0) * rise / np.abs(x[1] - x[0]))
        # At a bracket's own level g may be flat, and the far end of the flat part is wanted.
        ulps = np.where(t == y[0], np.nan, 2 * _EPSILON)
        (old, new), (old_miss, new_miss) = x, y - t
        for step in range(_MOST_STEPS):
            part = new_miss / (new_miss - old_miss)
            trusted = (part > 0) & (part < 1) & (step < 6 or step % 2 == 1)
            trial = new + np.where(trusted, part, 0.5) * (old - new)
            miss = g(trial) - t[rows]
            damping = 1 - miss / new_miss
            stays = (miss > 0) == (new_miss > 0)
            # The gentler secant, because the other end may be beside a pole.
            slope = np.fmin(
                abs((miss - new_miss) / (trial - new)), abs((miss - old_miss) / (trial - old))
            )
            enough = ulps[rows] * (np.abs(t[rows]) + np.abs(trial * slope))
            done = (np.abs(miss) <= enough) | (trial == old) | (trial == new)
            done |= step == _MOST_STEPS - 1
            roots[rows[done]] = trial[done]
            nearest = np.fmin(np.abs(miss), np.abs(new_miss))[done]
            reached[rows[done]] = nearest <= (1e-6 * rise + 100 * noise)[rows[done]]
            old = np.where(stays, old, new)
            old_miss = np.where(stays, old_miss * np.where(damping > 0, damping, 0.5), new_miss)
            rows, old, old_miss, new, new_miss = (
                v[~done] for v in (rows, old, old_miss, trial, miss)
            )
            if rows.size == 0:
                break
    return roots, reached


def slopes(g: Function, x: Floats, step: Floats) -> Floats:
    """|g'(x)| by extrapolated differences, with `step` shrunk until they settle or drown in noise.

    It is NaN where they never settle: at a jump, or where `g` is undefined on one side.
    """
    best, least_error = np.full(x.size, np.nan), np.full(x.size, np.inf)
    rows, previous = np.arange(x.size), best.copy()
    with np.errstate(all="ignore"):
        for _ in range(_MOST_STEPS):
            left, right = x[rows] - step, x[rows] + step
            before, after = g(left), g(right)
            slope = (after - before) / (right - left)
            noise = (
                4 * _EPSILON * np.maximum(np.abs(before), np.abs(after)) / np.abs(after - before)
            )
            error = np.abs(slope / previous - 1) + noise
            better = error < least_error[rows]
            best[rows[better]] = (slope + (slope - previous) / 15)[better]
            least_error[rows[better]] = error[better]
            # Extrapolation removes a step's own error but not noise, which falls beside a turn.
            going = (least_error[rows] > 1e-5) | (better & (noise > 1e-9))
            going &= ~(noise > least_error[rows]) & (left < right)
            rows, step, previous = rows[going], step[going] / 4, slope[going]
            if rows.size == 0:
                break
    return np.where(least_error < 0.5, np.abs(best), np.nan)
