"""One group's cubic spline on given knots, with its roughness chosen by REML (Wood, 2011).

These are the steps of `BandedSystem`, on the same loops, with no Python between them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.compiler.build import as_helper, helper, lean
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.groups.tables import shift_and_scale, weighted_select
from fastnp._loops.linear_algebra.banded_cholesky import (
    NULLITY,
    WIDTH,
    eliminate_lanes,
    normal_rows,
)
from fastnp._loops.linear_algebra.banded_qr import Observations, Prior, balance_pieces
from fastnp._loops.linear_algebra.banded_solve import back_substitute
from fastnp._loops.splines import search
from fastnp._loops.splines.moments import SQUARES, SUMS, piece_moments, piece_rows
from fastnp._loops.splines.values import power_coefficients, values_at_nodes
from fastnp._types import Floats

STEPS, DEGREE = (0,) * WIDTH, WIDTH - 1

_piece_moments = as_helper(piece_moments)
_piece_rows = as_helper(piece_rows, lean)
_values_at_nodes = as_helper(values_at_nodes, lean)
_power_coefficients = as_helper(power_coefficients, lean)
_balance_pieces = as_helper(balance_pieces, lean)
_back_substitute = as_helper(back_substitute, lean)
_interpolated_minimum = as_helper(search.interpolated_minimum)


class Tables(NamedTuple):
    """A quadrature rule for the roughness, and the nodes and the matrix that refine a scan."""

    rule: Floats
    nodes: Floats
    interpolation: Floats


class Problem(NamedTuple):
    """The data as a few rows for each piece, and the penalty."""

    knots: Floats
    data: Observations
    normal: Floats
    prior: Prior
    by_piece: Floats  # sums of y²
    total: float
    rows: int


class Fit(NamedTuple):
    """The minimum at the best strength."""

    log: float  # of that strength
    top: float  # of the log strengths that were scanned
    deviance: float  # less a constant that is the same for any knots
    df: float
    squares: float
    roughness: float
    band: Floats  # these four are as `back_substitute` has them
    border: Floats
    whole: Floats
    windows: Floats


@helper()
def reduce(
    x: Floats, y: Floats, units: tuple[float, float, float], breaks: Floats, rule: Floats
) -> Problem:
    """The problem on `breaks`, which are in working units. `units` is as for `piece_moments`."""
    pieces, size = breaks.size - 1, breaks.size - 1 + DEGREE
    knots, sums = np.empty(size + WIDTH), np.zeros((1, pieces * SUMS))
    for j in range(knots.size):
        knots[j] = breaks[min(max(j - DEGREE, 0), pieces)]
    _piece_moments(np.int64(0), np.int64(0), x.size, breaks, STEPS, units, x, y, y[:0], sums)
    by_piece, total = np.empty(pieces), 0.0
    for piece in range(pieces):
        by_piece[piece] = sums[0, piece * SUMS + SQUARES]
        total += by_piece[piece]
    values, first = np.empty((pieces * WIDTH, WIDTH)), np.empty(pieces * WIDTH, np.int64)
    targets, scratch = np.empty(pieces * WIDTH), np.empty((4, WIDTH, WIDTH))
    count, explained = _piece_rows(knots, STEPS, sums[0], scratch, values, first, targets)
    data = values[:count], first[:count], targets[:count], max(total - explained, 0.0)

    nodes = pieces * rule.shape[1]
    penalty, starts = np.empty((nodes, WIDTH)), np.empty(nodes, np.int64)
    null, pin, span = np.zeros((size, NULLITY)), 0, NULLITY + DEGREE
    _values_at_nodes(knots, STEPS, rule, NULLITY, penalty, starts)
    _power_coefficients(knots, STEPS, null)
    for j in range(knots.size - span):  # where the knots are tightest
        if knots[j + span] - knots[j] < knots[pin + span] - knots[pin]:
            pin = j
    prior = penalty, starts, null, pin
    return Problem(knots, data, normal_rows(data, null), prior, by_piece, total, x.size)


@helper()
def equalised(problem: Problem, variances: Floats) -> Problem:
    """Each piece's data and penalty over its variance."""
    (values, first, y, _), (penalty, starts, null, pin) = problem.data, problem.prior
    values, y, penalty, mean, rest = values.copy(), y.copy(), penalty.copy(), variances.mean(), 0.0
    for piece in range(variances.size):
        rest += problem.by_piece[piece] * mean / variances[piece]
    for row in range(first.size):
        scale = math.sqrt(mean / variances[first[row]])
        shift_and_scale(values, row, 0.0, scale, WIDTH)
        y[row] *= scale
        rest -= y[row] * y[row]
    for row in range(starts.size):
        shift_and_scale(penalty, row, 0.0, math.sqrt(mean / variances[starts[row]]), WIDTH)
    data, prior = (values, first, y, max(rest, 0.0)), (penalty, starts, null, pin)
    return Problem(
        problem.knots,
        data,
        normal_rows(data, null),
        prior,
        problem.by_piece,
        problem.total,
        problem.rows,
    )


@helper()
def span_of(problem: Problem) -> tuple[float, float]:
    """The log strengths to scan."""
    squares = np.zeros((2, len(problem.prior[2])))
    count, weight = _balance_pieces(problem.data, problem.prior, squares)
    largest = 0.0
    for j in range(count):
        largest, squares[1, j] = max(largest, squares[0, j]), 1.0
    tight = weighted_select(squares, count, count // search.TIGHTEST + 1.0)
    return search.span_of(tight, largest, weight, problem.knots[-1] - problem.knots[0], NULLITY)


@helper()
def best_fit(problem: Problem, tables: Tables) -> Fit:
    """The fit at the least of REML's deviance."""
    span = span_of(problem)
    return fit_at(problem, least_log(problem, span, tables), span[1])


@helper()
def fit_at(problem: Problem, log: float, top: float) -> Fit:
    """The fit at one log strength. `top` is that of `span_of`."""
    data, prior, size = problem.data, problem.prior, len(problem.prior[2])
    logs, sums = np.full(LANES, log), np.empty((2, LANES))
    logs[1] = top + search.RIGID
    band, border = (
        np.empty((size + NULLITY + 1, WIDTH)),
        np.empty((size + NULLITY + 1, NULLITY + 1)),
    )
    eliminate_lanes(data, problem.normal, prior, logs, np.int64(0), sums, band, border)
    for j in range(NULLITY):
        band[prior[3] + j, 0] = np.inf
    unknowns, whole = np.zeros(border.shape), np.empty((size, NULLITY + 1))
    windows = np.zeros(((size + 1) * WIDTH, WIDTH))
    df, left, roughness = _back_substitute(
        data, prior, band, border, STEPS, unknowns, whole, windows
    )
    objective = left + math.exp(log) * roughness
    deviance = (problem.rows - NULLITY) * math.log(objective) + sums[0, 0] - sums[0, 1]
    return Fit(log, top, deviance, df, left, roughness, band, border, whole, windows)


@helper()
def least_log(problem: Problem, span: tuple[float, float], tables: Tables) -> float:
    """The log strength of least deviance."""
    logs = search.scan(span, search.STEP)
    scores, best, last = _deviances(problem, logs), 0, logs.size - 1
    for j in range(logs.size):
        best = j if scores[j] < scores[best] else best
    least, found, points = np.inf, span[1], np.empty(LANES)
    for j in range(0 if search.is_flat(scores, best) else logs.size):
        if j == best or (0 < j < last and search.is_deep(scores, j, best)):
            low, high = logs[min(j + 1, last)], logs[max(j - 1, 0)]
            for lane in range(LANES):
                points[lane] = high - (high - low) * tables.nodes[lane]
            value, share = _interpolated_minimum(tables.interpolation, _deviances(problem, points))
            if not value >= least:
                least, found = value, high - (high - low) * share + 0 * value
    return found


@helper()
def _deviances(problem: Problem, logs: Floats) -> Floats:
    sums, nothing = np.empty((2, logs.size)), np.empty((0, 0))
    for start in range(0, logs.size, LANES):
        at = np.int64(start)
        eliminate_lanes(
            problem.data, problem.normal, problem.prior, logs, at, sums, nothing, nothing
        )
    for j in range(logs.size):
        sums[0, j] += (problem.rows - NULLITY) * math.log(sums[1, j])
    return sums[0]
