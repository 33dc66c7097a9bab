"""Local polynomial fits from their moments, with an estimate of the error that those leave."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import helper, loop
from fastnp._types import Floats, Ints

# The rounding error of a sum of positive terms, as a share of it.
_ROUNDING = 2e-16
# A variance may have this many times the relative error of its estimate.
_VARIANCE_SLACK = 100.0


class Moments(NamedTuple):
    """Sums of v·K·u^a, where u is the offset from an origin in bandwidths.

    The vectors for each query are empty where they would hold zeros.
    """

    sums: Floats  # (vector, monomial, query)
    # Beyond rounding, a diagonal entry of the Gram matrix is off by its query's `error`, and by
    # its term's `truncation` times the first sum.
    error: Floats
    truncation: Floats
    height: float  # K(0) is height·exp(-log scale), in the scale of each query's sums
    log_scales: Floats
    offsets: Floats  # of queries from their origins, in one dimension


@loop(writes="unsolved answers")
def solve_fits(
    moments: Moments,
    squares: Moments | None,
    gram: Ints,
    wanted: int,
    tolerance: float,
    t: Floats,
    unsolved: Ints,
    start: int,
    count: int,
    answers: Floats,
) -> int:
    """Find the coefficient of term `wanted` at the queries `t`, which are `unsolved[start:]`.

    Their columns of `answers` get the estimate, the leverage of a point of weight 1, and the
    variance from each vector of `squares`. Queries whose relative error exceeds `tolerance` move
    down to `unsolved[count:]`, and the new `count` is returned.
    """
    sums, error, truncation, height, log_scales, offsets = moments
    size = len(gram)
    inverse, target, multipliers = np.empty((size, size)), np.empty(size), np.empty(size)
    for i in range(len(t)):
        query, query_error = unsolved[start + i], error[i] if error.size else 0.0
        is_unknown = sums[0, 0, i] == 0 and query_error == 0  # an empty window
        for column in range(t.shape[1]):
            is_unknown |= not np.isfinite(t[i, column])
        if is_unknown:
            for row in range(len(answers)):
                answers[row, query] = np.nan
            continue
        for term in range(size):
            target[term] = term == wanted
            if offsets.size and term > wanted:
                target[term] = target[term - 1] * offsets[i] * term / (term - wanted)
            for other in range(size):
                inverse[term, other] = sums[0, np.uint64(gram[term, other]), i]
            # A term that is zero at the query and at every point has no say.
            if inverse[term, term] == 0 and target[term] == 0:
                inverse[term, term] = sums[0, 0, i]
        _invert(inverse)
        relative_error = estimate = leverage = 0.0
        for term in range(size):
            multiplier, diagonal = 0.0, inverse[term, term]
            for other in range(size):
                multiplier += inverse[term, other] * target[other]
            multipliers[term] = multiplier
            estimate += multiplier * sums[1, np.uint64(gram[0, term]), i]
            leverage += multiplier * target[term]
            entry_error = _entry_error(sums, truncation, gram, term, i) + query_error
            relative_error += entry_error * diagonal if diagonal > 0 else np.inf
        answers[0, query] = estimate
        answers[1, query] = leverage * (
            height * math.exp(-log_scales[i]) if log_scales.size else height
        )
        if squares is not None:
            relative_error += (
                _sandwich(squares, gram, multipliers, i, answers, query) / _VARIANCE_SLACK
            )
        if not relative_error <= tolerance:
            unsolved[count] = query
            count += 1
    return count


@helper(inline=True)
def _entry_error(sums: Floats, truncation: Floats, gram: Ints, term: int, i: int) -> float:
    return truncation[term] * sums[0, 0, i] + _ROUNDING * abs(
        sums[0, np.uint64(gram[term, term]), i]
    )


@helper(inline=True)
def _invert(matrix: Floats) -> None:
    """Gauss-Jordan in place; a positive definite matrix needs no pivots."""
    for step in range(len(matrix)):
        per_pivot, matrix[step, step] = 1 / matrix[step, step], 1.0
        for column in range(len(matrix)):
            matrix[step, column] *= per_pivot
        for row in range(len(matrix)):
            if row != step:
                factor, matrix[row, step] = matrix[row, step], 0.0
                for column in range(len(matrix)):
                    matrix[row, column] -= factor * matrix[step, column]


@helper()
def _sandwich(
    squares: Moments, gram: Ints, multipliers: Floats, i: int, answers: Floats, query: int
) -> float:
    """Write each vector's sum of v·(K·`multipliers` @ terms)²; return the first's error."""
    sums, query_error, root_error = (
        squares.sums,
        squares.error[i] if squares.error.size else 0.0,
        0.0,
    )
    for vector in range(len(sums)):
        form = 0.0
        for term in range(len(gram)):
            for other in range(len(gram)):
                form += multipliers[term] * sums[vector, gram[term, other], i] * multipliers[other]
        answers[2 + vector, query] = form
    for term in range(len(gram)):
        entry_error = _entry_error(sums, squares.truncation, gram, term, i) + query_error
        root_error += abs(multipliers[term]) * math.sqrt(entry_error)
    return root_error * root_error / abs(answers[2, query])
