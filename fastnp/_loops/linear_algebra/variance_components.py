"""The precisions of random effects, by the updates of Fellner (1986) and Schall (1991).

The log-likelihood is pull'u - u'Hu/2, and u_i has prior precision Σ_k strengths[k] weights[k, i].
The updates take the form of Wood and Fasiolo (2017).
"""

from __future__ import annotations

import math

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats

_MOST_STEPS = 100
_TOLERANCE = 0.03  # degrees of freedom that the last step may move
# Strengths lie within these multiples of one that leaves about one degree of freedom.
_WEAKEST, _STRONGEST = 1e-14, 1e4
_RIDGE = 1e-12  # of the diagonal, for the directions that nothing else holds
_TINY = 1e-200


@helper(reorder=True)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@helper()
def _inverse_root(matrix: Floats, precisions: Floats, lower: Floats, root: Floats) -> None:
    """The upper triangle R with RR' the inverse of `matrix` plus a diagonal."""
    for i in range(len(matrix)):
        for j in range(i):
            lower[i, j] = (matrix[i, j] - _dot(lower[i, :j], lower[j, :j])) * root[j, j]
        left = max(matrix[i, i] - _dot(lower[i, :i], lower[i, :i]), 0.0)
        root[i, i] = 1 / math.sqrt(left + precisions[i] + _RIDGE * abs(matrix[i, i]) + _TINY)
        for j in range(i):
            root[j, i] = -_dot(lower[i, j:i], root[j, j:i]) * root[i, i]
            root[i, j] = 0.0


@loop(writes="strengths effects precisions root")
def fellner_schall(
    problem: tuple[Floats, Floats, Floats, Floats],
    sparsity: float,
    strengths: Floats,
    effects: Floats,
    precisions: Floats,
    root: Floats,
) -> float:
    """Find the posterior, and return its degrees of freedom.

    `problem` holds H, the pull, the weights, and the greatest strengths allowed. Each strength
    becomes its degrees of freedom over its sum of squares. One of 0 is given a weak start, from
    which a signal is found even where a flat line is a second optimum. A group that has little
    freedom must show `1 + sparsity` times the usual evidence to keep it.
    """
    matrix, pull, weights, most = problem
    count, size = weights.shape
    lower, turned, left = np.empty((size, size)), np.empty(size), np.empty(size)
    units, freedom, squares = np.zeros(count), np.zeros(count), np.zeros(count)
    for k in range(count):
        members, units[k] = 0, _TINY
        for i in range(size):
            if weights[k, i] > 0:
                units[k] += abs(matrix[i, i]) / weights[k, i]
                members += 1
        if strengths[k] == 0:
            strengths[k] = units[k] / members**4
    for step in range(_MOST_STEPS):
        for i in range(size):
            precisions[i], turned[i] = 0.0, 0.0
        for k in range(count):
            if step:
                strengths[k] = (freedom[k] + _TINY) / (squares[k] + _TINY)
                strengths[k] *= 1 + sparsity / (1 + freedom[k])
            strongest = min(_STRONGEST * units[k], most[k])
            strengths[k] = min(max(strengths[k], _WEAKEST * units[k]), strongest)
            for i in range(size):
                precisions[i] += strengths[k] * weights[k, i]
        _inverse_root(matrix, precisions, lower, root)
        for j in range(size):
            for i in range(j, size):
                turned[i] += root[j, i] * pull[j]
        df, moved = 0.0, 0.0
        for i in range(size):
            effects[i] = _dot(root[i, i:], turned[i:])
            variance = _dot(root[i, i:], root[i, i:])
            share = max(1 - (precisions[i] + _RIDGE * matrix[i, i]) * variance, 0.0)
            df += share
            left[i] = share / precisions[i] if precisions[i] else 0.0
        for k in range(count):
            before, squares[k] = freedom[k], 0.0
            freedom[k] = strengths[k] * _dot(weights[k], left)
            moved += abs(freedom[k] - before)
            for i in range(size):
                squares[k] += weights[k, i] * effects[i] ** 2
        if moved < _TOLERANCE * max(1.0, df / 10) and step:
            break
    return df
