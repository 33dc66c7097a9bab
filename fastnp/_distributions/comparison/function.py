"""A user's function, searched, inverted and differentiated from its values alone.

Roots and extremes are SciPy's, by Chandrupatla's (1997) methods. Slopes are central differences
with Richardson's extrapolation; `scipy.differentiate` can stop at a step that straddles a kink.
"""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnp._types import Bools, Floats

_EPSILON = float(np.finfo(np.float64).eps)
# Roughness outside these limits is ordinary rounding, or is the function's own shape.
_LEAST_NOISE, _MOST_NOISE = 1e-12, 1e-5
_HUGE = 1e300  # stands for infinity, which SciPy's minimiser refuses
# A function is flat where it stays level for longer than this many roundings would explain.
_ROUNDINGS = 100
_MOST_STEPS = 200
# A difference that has not settled after this many steps straddles 0, and must be far narrower.
_PATIENCE = 8


@dataclasses.dataclass(frozen=True)
class Function:
    """Takes arrays of any shape, even if it was written for scalars; NaN outside its domain."""

    given: Callable[..., Any]
    name: str
    epsilon: float = _EPSILON  # its relative rounding error

    def __call__(self, t: Floats) -> Floats:
        return self._values(t.ravel()).astype(np.float64, copy=False).reshape(t.shape)

    def at_once(self, t: Floats) -> Any:
        """The values at a whole vector, or None if it takes only scalars."""
        padded = np.append(t, t[:1])  # a single value would pass for a scalar
        with np.errstate(all="ignore"), contextlib.suppress(TypeError, ValueError):
            if (values := np.asarray(self.given(padded))).shape == padded.shape:
                return values[:-1]
        return None

    def _values(self, t: Floats) -> Any:
        if (values := self.at_once(t) if t.size else t) is None:
            with np.errstate(all="ignore"):
                values = np.array([self._one(value) for value in t.tolist()])
        if values.shape != t.shape or values.dtype.kind not in "fiub":
            raise TypeError(f"{self.name} must return one real number for each value it is given")
        return values

    def _one(self, value: float) -> float:
        try:
            return self.given(value)
        except (ValueError, ArithmeticError):
            return math.nan

    def measured(self, grid: Floats) -> Function:
        """With the rounding error that it shows on a grid, which is large if it uses float32."""
        stride = -(-grid.size // 100)
        x = grid[:-1:stride] + np.outer(np.linspace(0.3, 0.36, 7), np.diff(grid)[::stride])
        values = self._values(x.ravel())
        y = values.astype(np.float64).reshape(x.shape)
        with np.errstate(all="ignore"):
            sizes = abs(y[0]) + abs(x[0] * (y[6] - y[0]) / (x[6] - x[0]))
            # At so fine a step, a sixth difference is ten rounding errors and nothing else.
            noises = np.sort(np.fmax(abs(np.diff(y, 6, axis=0)[0]) / sizes / 10, 0))
        noise = noises[noises.size * 3 // 4]
        stored = np.finfo(values.dtype).eps if values.dtype.kind == "f" else 0
        shown = noise if _LEAST_NOISE < noise < _MOST_NOISE else 0
        return dataclasses.replace(self, epsilon=max(_EPSILON, float(stored), float(shown)))

    @property
    def tiny(self) -> float:
        """The size under which its values lose digits, as float64 or as float32."""
        return 1e-300 if self.epsilon < 1e-9 else 1e-40

    @property
    def trusted(self) -> float:
        """The relative error up to which a result has over half of this function's digits."""
        return self.epsilon**0.555


@np.errstate(all="ignore")
def maxima(f: Callable[..., Floats], low: Floats, best: Floats, high: Floats, *args: Any) -> Floats:
    """The top or pole of `f(x, *args)` in each bracket, to a float or so."""
    from scipy.optimize import elementwise

    def depth(x: Floats, *args: Any) -> Floats:
        return np.nan_to_num(-f(x, *args), nan=_HUGE).clip(-_HUGE, _HUGE)

    tolerances = {"xrtol": 0.6 * _EPSILON, "fatol": 0, "frtol": 0}
    found = elementwise.find_minimum(depth, (low, best, high), args=args, tolerances=tolerances)
    return np.where(found.f_x < depth(best, *args), found.x, best)


@np.errstate(all="ignore")
def crossings(g: Function, t: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Where `g` passes above each `t`, and how near it comes there.

    `x` and `y` have two rows, the ends of brackets with y[0] <= t < y[1].
    """
    from scipy.optimize import elementwise

    # If g is flat at a bracket's own level, the far end of the flat part is wanted.
    share = _ROUNDINGS * g.epsilon * (1 + abs(t) / (y[1] - y[0]))
    is_flat = (t == y[0]) & (share < 1)
    is_flat[is_flat] = g((x[0] + share * (x[1] - x[0]))[is_flat]) == t[is_flat]

    def miss(z: Floats, t: Floats, is_flat: Bools, *bracket: Floats) -> Floats:
        x0, x1, y0, y1 = bracket
        misses = np.where(z == x0, y0, np.where(z == x1, y1, g(z))) - t
        misses[(abs(misses) <= _EPSILON * abs(t)) & ~is_flat] = 0  # no float would do better
        return np.where((misses == 0) & is_flat, -math.ulp(0), misses)

    tolerances = {"xrtol": max(2 * _EPSILON, g.epsilon / 4), "xatol": 1e-320, "fatol": 0}
    arguments = t, is_flat, *x, *y
    found = elementwise.find_root(miss, tuple(x), args=arguments, tolerances=tolerances)
    return found.x, abs(found.f_x)


def slopes(g: Function, x: Floats, step: Floats) -> tuple[Floats, Floats]:
    """|g'(x)| by extrapolated differences, with `step` shrunk until they settle or drown in noise.

    It is NaN where they never settle: at a jump, or where `g` is undefined on one side. The second
    result is the relative error that rounding may have caused.
    """
    best, (least_error, rounding) = np.full(x.size, np.nan), np.full((2, x.size), np.inf)
    rows, previous, settled = np.arange(x.size), best.copy(), max(1e-5, g.epsilon**0.5)
    with np.errstate(all="ignore"):
        for count in range(_MOST_STEPS):
            left, right = x[rows] - step, x[rows] + step
            before, after = g(left), g(right)
            slope = (after - before) / (right - left)
            noise = 4 * g.epsilon * np.maximum(abs(before), abs(after)) / abs(after - before)
            error = abs(slope / previous - 1) + noise
            better = error < least_error[rows]
            best[rows[better]] = (slope + (slope - previous) / 15)[better]
            least_error[rows[better]], rounding[rows[better]] = error[better], noise[better] / 8
            # Extrapolation removes a step's own error but not noise, which falls beside a turn.
            going = (least_error[rows] > settled) | (better & (noise > g.trusted / 2))
            going |= count == _PATIENCE + 1  # the last slope had a far wider step, and its noise
            going &= ~(noise > least_error[rows]) & (left < right)
            rows, step, previous = rows[going], step[going] / 4, slope[going]
            if rows.size == 0:
                break
            if count == _PATIENCE:
                step = np.minimum(step, abs(x[rows]) / 4)
    return np.where(least_error < 0.5, abs(best), np.nan), rounding
