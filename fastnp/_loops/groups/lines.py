"""The values and the standard errors of each group's linear fit."""

from __future__ import annotations

import math

from fastnp._loops.compiler.build import loop
from fastnp._types import Floats, Ints


@loop(writes="out")
def line_values(
    part: int,
    start: int,
    stop: int,
    groups: Ints,
    points: Floats,
    centres: Floats,
    coef: Floats,
    out: Floats,
) -> None:
    """`out[i, m, q]` is curve q of `groups[i]` at `points[i, m]`."""
    for i in range(start, stop):
        group = groups[i]
        for m in range(points.shape[1]):
            for q in range(coef.shape[1]):
                value = coef[group, q, 0]
                for j in range(points.shape[2]):
                    value += (points[i, m, j] - centres[group, j]) * coef[group, q, j + 1]
                out[i, m, q] = value


@loop(writes="out")
def line_errors(
    part: int,
    start: int,
    stop: int,
    groups: Ints,
    points: Floats,
    centres: Floats,
    roots: Floats,
    out: Floats,
) -> None:
    """The same for standard errors, from roots of the coefficients' covariances."""
    for i in range(start, stop):
        group = groups[i]
        for m in range(points.shape[1]):
            reach = 1.0  # keeps the squares at a far point from overflowing
            for j in range(points.shape[2]):
                reach = max(reach, abs(points[i, m, j] - centres[group, j]))
            inverse = 1 / reach
            for q in range(roots.shape[1]):
                squares = 0.0
                for k in range(roots.shape[3]):
                    loading = roots[group, q, 0, k]
                    for j in range(points.shape[2]):
                        loading += (points[i, m, j] - centres[group, j]) * roots[group, q, j + 1, k]
                    squares += (loading * inverse) ** 2
                out[i, m, q] = reach * math.sqrt(squares)
