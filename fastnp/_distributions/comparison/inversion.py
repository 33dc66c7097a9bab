"""A user's function, searched, inverted and differentiated from its values alone."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnp._types import Bools, Floats

Function = Callable[[Floats], Floats]

EPSILON = float(np.finfo(np.float64).eps)
# Each zoom narrows a bracket 16 times, so these reach the nearest float.
_ZOOMS = 16
_SIXTEENTHS = np.arange(-16, 17) / 16
_MOST_STEPS = 200
# A difference that has not settled after this many steps straddles 0, and must be far narrower.
_PATIENCE = 8


def vectorised(function: Callable[..., Any], name: str) -> Function:
    """`function` on vectors, with NaN outside its domain, even if it was written for scalars."""

    def one(value: float) -> float:
        try:
            return function(value)
        except (ValueError, ArithmeticError):
            return math.nan

    def many(t: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = at_once(function, t)
            if values is None:
                values = np.array([one(value) for value in t.tolist()])
        if values.shape != t.shape or values.dtype.kind not in "fiub":
            raise TypeError(f"{name} must return one real number for each value that it is given")
        return values.astype(np.float64)

    return many


def at_once(function: Callable[..., Any], t: Floats) -> Any:
    """`function` of a whole vector, or None if it takes only scalars."""
    with contextlib.suppress(TypeError, ValueError):
        if t.size > 1 and (values := np.asarray(function(t.copy()))).shape == t.shape:
            return values
    return None


def highest_points(f: Function, low: Floats, best: Floats, high: Floats) -> Floats:
    """The top or pole of `f` in each bracket. `f` takes a row of points for each bracket."""
    rows = np.arange(best.size)
    for _ in range(_ZOOMS if best.size else 0):
        # The best point so far stays in the middle, since a pole may lie just beside it.
        reach = np.where(_SIXTEENTHS < 0, (best - low)[:, None], (high - best)[:, None])
        trials = best[:, None] + reach * _SIXTEENTHS
        heights = np.fmax(f(trials), -np.inf)
        tops = heights.max(axis=1)
        if (heights == tops[:, None]).all():
            break
        top = np.where(heights[:, 16] == tops, 16, heights.argmax(axis=1))
        low, high = trials[rows, np.maximum(top - 1, 0)], trials[rows, np.minimum(top + 1, 32)]
        best = trials[rows, top]
    return best


def on_table(g: Function, x: Floats) -> Floats:
    """`g` of an array of any shape."""
    return g(x.ravel()).reshape(x.shape)


def crossings(g: Function, t: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats, Bools]:
    """Where `g` passes above each `t`, how near it comes there, and whether it has no jump there.

    `x` and `y` have two rows, the ends of brackets with y[0] <= t < y[1]. The method is false
    position, with Anderson and Björck's damping of an end that stays, and bisection if it is slow.
    """
    roots, misses = np.empty((2, t.size))
    rows = np.arange(t.size)
    with np.errstate(all="ignore"):
        # At a bracket's own level g may be flat, and the far end of the flat part is wanted.
        ulps = np.where(t == y[0], np.nan, 2 * EPSILON)
        level, (old, new), (old_miss, new_miss) = t, x, y - t
        for step in range(_MOST_STEPS):
            part = new_miss / (new_miss - old_miss)
            trusted = (part > 0) & (part < 1) & (step < 6 or step % 2 == 1)
            trial = new + np.where(trusted, part, 0.5) * (old - new)
            miss = g(trial) - level
            roots[rows], misses[rows] = trial, np.fmin(abs(miss), abs(new_miss))
            # The gentler secant, because the other end may be beside a pole.
            slope = np.fmin(
                abs((miss - new_miss) / (trial - new)), abs((miss - old_miss) / (trial - old))
            )
            enough = ulps * (abs(level) + abs(trial * slope))
            going = ~(abs(miss) <= enough) & (trial != old) & (trial != new)
            if not going.any():
                break
            damping, stays = 1 - miss / new_miss, (miss > 0) == (new_miss > 0)
            old = np.where(stays, old, new)
            old_miss = np.where(stays, old_miss * np.where(damping > 0, damping, 0.5), new_miss)
            rows, level, ulps, old, old_miss, new, new_miss = (
                v[going] for v in (rows, level, ulps, old, old_miss, trial, miss)
            )
        rise = np.where(np.isfinite(y[1] - y[0]), y[1] - y[0], 0)
        noise = 2 * EPSILON * (abs(t) + abs(x).min(axis=0) / abs(x[1] - x[0]) * rise)
        return roots, misses, misses <= 1e-6 * rise + 100 * noise


def slopes(g: Function, x: Floats, step: Floats) -> tuple[Floats, Floats]:
    """|g'(x)| by extrapolated differences, with `step` shrunk until they settle or drown in noise.

    It is NaN where they never settle: at a jump, or where `g` is undefined on one side. The second
    result is the relative error that rounding may have caused.
    """
    best, (least_error, rounding) = np.full(x.size, np.nan), np.full((2, x.size), np.inf)
    rows, previous = np.arange(x.size), best.copy()
    with np.errstate(all="ignore"):
        for count in range(_MOST_STEPS):
            left, right = x[rows] - step, x[rows] + step
            before, after = g(left), g(right)
            slope = (after - before) / (right - left)
            noise = 4 * EPSILON * np.maximum(abs(before), abs(after)) / abs(after - before)
            error = abs(slope / previous - 1) + noise
            better = error < least_error[rows]
            best[rows[better]] = (slope + (slope - previous) / 15)[better]
            least_error[rows[better]], rounding[rows[better]] = error[better], noise[better] / 8
            # Extrapolation removes a step's own error but not noise, which falls beside a turn.
            going = (least_error[rows] > 1e-5) | (better & (noise > 1e-9))
            going &= ~(noise > least_error[rows]) & (left < right)
            rows, step, previous = rows[going], step[going] / 4, slope[going]
            if rows.size == 0:
                break
            if count == _PATIENCE:
                step = np.minimum(step, abs(x[rows]) / 4)
    return np.where(least_error < 0.5, abs(best), np.nan), rounding
