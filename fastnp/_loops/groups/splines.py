"""The default spline of least squares in each of many groups, as `_regression/estimate.py` has it.

A group whose first residuals hold a pattern is left out, since its noise may be correlated.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from fastnp._loops.arrays.sort import sort_bits
from fastnp._loops.compiler.build import as_helper, helper, lean, loop
from fastnp._loops.groups import spline_errors as out
from fastnp._loops.groups.spline_fit import (
    DEGREE,
    STEPS,
    Fit,
    Problem,
    Tables,
    best_fit,
    equalised,
    fit_at,
    least_log,
    reduce,
    span_of,
)
from fastnp._loops.groups.tables import GroupRows, dot, extremes, load, new_table
from fastnp._loops.linear_algebra.banded_cholesky import NULLITY, WIDTH
from fastnp._loops.linear_algebra.banded_stiffness import stiffness_search
from fastnp._loops.splines import search
from fastnp._loops.splines.knots import graded_tails, short_tails, tails
from fastnp._loops.splines.residuals import piece_variances, residual_pattern
from fastnp._loops.splines.values import even_quantiles, spline_values
from fastnp._types import Floats, Ints

_LEAST_SITES = 8
_LEAST_NOISE = 1e-7  # of the sum of squares; with less, the sums have lost too many digits
_LEAST_PIECE = 1e-6  # of the range; narrower ones may have to be merged

_even_quantiles = as_helper(even_quantiles, lean)
_spline_values = as_helper(spline_values)
_residual_pattern = as_helper(residual_pattern)
_piece_variances = as_helper(piece_variances, lean)
_graded_tails = as_helper(graded_tails)
_short_tails = as_helper(short_tails)


class Rules(NamedTuple):
    """The thresholds of the single call, under its names."""

    pieces: Ints  # for each number of distinct x
    growth: int  # 0 if the size was given
    changing: bool  # whether errors allow for a spread that changes
    pattern: float
    crowded: float
    for_knots: float
    for_stiffness: float
    loud: float
    least_df: float
    backward_error: float


@loop(writes="curves facts")
def fit_splines(
    part: int,
    start: int,
    stop: int,
    ends: Ints,
    rows: GroupRows,
    rules: Rules,
    tables: Tables,
    starts: Ints,
    curves: Floats,
    facts: Floats,
) -> None:
    """Fill in `facts`, and each group's stretch of `curves`, if it fits from `starts[group]` on."""
    table = new_table(rows, ends[start], ends[stop])
    sites, stiffness = np.empty(table.shape[1]), np.empty(4)
    for group in range(ends[start], ends[stop]):
        count = load(rows, group, table)
        x, y, distinct = table[1, :count], table[2, :count], _distinct(table, count, sites)
        low, high = extremes(table, 2, count)
        if distinct < _LEAST_SITES or low == high:
            continue
        factor = math.ldexp(1.0, -math.frexp(sites[distinct - 1] - sites[0])[1])
        for i in range(distinct):
            sites[i] *= factor
        units = factor, dot(table, 0, 2, count) / count, 1 / (high - low)
        breaks = np.empty(rules.pieces[distinct] + 1)
        _even_quantiles(sites[:distinct], breaks)
        if not _are_apart(breaks):
            continue
        most = starts[group + 1] - starts[group] - WIDTH - DEGREE
        sound, problem, fit = _grown(x, y, units, sites[:distinct], breaks, most, rules, tables)
        if not sound:
            continue
        below = above = 1.0
        if _varies(problem, fit, rules, stiffness):
            breaks = problem.knots[DEGREE:-DEGREE]
            graded = _graded_tails(breaks) if rules.growth else breaks
            if graded.size - 1 > most:
                continue
            if graded.size > breaks.size:
                problem = reduce(x, y, units, graded, tables.rule)
            below, above = _stiffen(problem, stiffness)
            fit = best_fit(problem, tables)
        spread_df, variances = _spread(problem, fit)
        if spread_df:
            judged = equalised(problem, variances)
            log = least_log(judged, span_of(judged), tables)
            if log > fit.log + math.log(rules.loud):
                fit = fit_at(problem, log, fit.top)
                spread_df, variances = _spread(problem, fit)
        if not (count - fit.df > 1 and _is_certified(problem, fit, rules.backward_error)):
            continue

        size, place, scale, strength = len(fit.whole), starts[group], high - low, math.exp(fit.log)
        for j in range(size + WIDTH):
            curves[out.KNOTS, place + j] = problem.knots[j]
        for j in range(size):
            curves[out.COEF, place + j] = fit.whole[j, NULLITY] * scale + units[1]
        variance, residual_df = fit.squares / (count - fit.df), count - fit.df
        if rules.changing and spread_df:
            residual_df = spread_df
            for piece in range(size - DEGREE):
                variances[piece] *= scale**2
            bias = variance * strength * scale**2
            out.sandwich_band(problem, fit, variances, bias, curves, place)
        else:
            out.model_band(fit, variance * scale**2, curves, place)
        rate = fit.roughness * scale**2 / max(fit.df - NULLITY, rules.least_df)
        facts[out.RATES, group] = math.sqrt(rate / below)
        facts[out.RATES + 1, group] = math.sqrt(rate / above)
        facts[out.SIZE, group], facts[out.DF, group] = size, fit.df
        facts[out.FACTOR, group], facts[out.STRENGTH, group] = factor, strength / factor**3
        facts[out.SIGMA, group] = math.sqrt(variance) * scale
        facts[out.RESIDUAL_DF, group] = residual_df


@helper()
def _distinct(table: Floats, count: int, sites: Floats) -> int:
    """Put the different values of x in order, and count them."""
    for i in range(count):
        sites[i] = table[1, i]
    keys, found = sites[:count].view(np.int64), min(count, 1)
    sort_bits(keys, keys[:0])
    for i in range(1, count):
        sites[np.uint64(found)] = sites[i]
        found += sites[i] != sites[np.uint64(found - 1)]
    return found


@lean()
def _are_apart(breaks: Floats) -> bool:
    apart = True
    for j in range(breaks.size - 1):
        apart &= breaks[j + 1] - breaks[j] > _LEAST_PIECE
    return apart


@helper()
def _grown(
    x: Floats,
    y: Floats,
    units: tuple[float, float, float],
    sites: Floats,
    breaks: Floats,
    most: int,
    rules: Rules,
    tables: Tables,
) -> tuple[bool, Problem, Fit]:
    """Whether the group is an ordinary one of at most so many pieces, and its best fit."""
    pieces, long, grown = breaks.size - 1, tails(breaks) > 1, False
    problem = chosen = reduce(x, y, units, breaks, tables.rule)
    fit = best = best_fit(problem, tables)
    while fit.squares > _LEAST_NOISE * problem.total:
        patterned = _has_pattern(problem, fit, x, y, units, rules.pattern)
        if patterned and not grown:
            break
        short = patterned or fit.df > rules.crowded * len(fit.whole)
        if not (rules.growth and (short or long)):
            return True, chosen, best
        pieces *= rules.growth if short else 1
        finer = _short_tails(sites, pieces)
        if finer.size <= breaks.size:
            return True, chosen, best
        if finer.size - 1 > most or not _are_apart(finer):
            break
        breaks, long, grown = finer, False, True
        problem = reduce(x, y, units, breaks, tables.rule)
        fit = best_fit(problem, tables)
        if fit.deviance < best.deviance - rules.for_knots:
            chosen, best = problem, fit
    return False, chosen, best


@helper()
def _has_pattern(
    problem: Problem,
    fit: Fit,
    x: Floats,
    y: Floats,
    units: tuple[float, float, float],
    least: float,
) -> bool:
    values, first, zero = np.empty((x.size, WIDTH)), np.zeros(x.size, np.int64), np.int64(0)
    _spline_values(zero, zero, x.size, problem.knots, STEPS, x, units[0], zero, values, first)
    residuals, breaks = np.empty(x.size), problem.knots[DEGREE:-DEGREE]
    for i in range(x.size):
        residual = (y[i] - units[1]) * units[2]
        for j in range(WIDTH):
            residual -= values[i, j] * fit.whole[np.uint64(first[i] + j), NULLITY]
        residuals[i] = residual
    return _residual_pattern(breaks, units[0], x, residuals, x[:0], float(x.size), fit.df) > least


@helper()
def _spread(problem: Problem, fit: Fit) -> tuple[float, Floats]:
    """The answer of `piece_variances`, and the noise's variance on each piece."""
    (values, first, y, _), variances = problem.data, np.empty((6, problem.by_piece.size))
    coef, rows = fit.whole[:, NULLITY], float(problem.rows)
    df = _piece_variances(values, first, y, problem.by_piece, coef, rows, fit.df, variances)
    return df, variances[0]


@helper()
def _varies(problem: Problem, fit: Fit, rules: Rules, found: Floats) -> bool:
    """Whether the smoothness is to vary, by the stiffness that is left in `found`."""
    breaks = problem.knots[DEGREE:-DEGREE]
    least, judged, top = rules.for_stiffness, problem, fit.top
    for again in range(2):
        gain = stiffness_search(
            judged.data, judged.normal, judged.prior, breaks,
            min(fit.log, top - search.PAST_CURVES), top + search.RIGID,
            float(problem.rows - NULLITY), found,
        )  # fmt: skip
        if again or not gain > least:
            break
        spread_df, variances = _spread(problem, fit)
        if not spread_df:
            break
        judged = equalised(problem, variances)
        top = span_of(judged)[1]
    return gain > least


@helper()
def _stiffen(problem: Problem, found: Floats) -> tuple[float, float]:
    """Weight the penalty's rows, and return the weights at both ends."""
    below = weight = 1.0
    penalty, first, breaks = problem.prior[0], problem.prior[1], problem.knots[DEGREE:-DEGREE]
    for row in range(first.size):
        middle = breaks[first[row]] / 2 + breaks[first[row] + 1] / 2
        weight = ((abs(middle - found[0]) + found[1]) / found[2]) ** found[3]
        below = below if row else weight
        for j in range(WIDTH):
            penalty[row, j] *= math.sqrt(weight)
    return below, weight


@helper()
def _is_certified(problem: Problem, fit: Fit, tolerance: float) -> bool:
    """Whether the normal equations hold to this backward error, on the rows themselves."""
    size, strength = len(fit.whole), math.exp(fit.log)
    gradient, curvature = np.zeros(size), np.zeros(size)
    for side in range(2):
        values, first = problem.prior[:2] if side else problem.data[:2]
        weight = strength if side else 1.0
        for row in range(first.size):
            start, residual = np.uint64(first[row]), 0.0 if side else problem.data[2][row]
            for j in range(WIDTH):
                residual -= values[row, j] * fit.whole[start + np.uint64(j), NULLITY]
            for j in range(WIDTH):
                gradient[start + np.uint64(j)] += weight * residual * values[row, j]
                curvature[start + np.uint64(j)] += weight * values[row, j] ** 2
    magnitude, holds = problem.total, fit.squares > _LEAST_NOISE * problem.total
    for j in range(size):
        magnitude += curvature[j] * fit.whole[j, NULLITY] ** 2
    for j in range(size):
        holds &= gradient[j] ** 2 <= tolerance**2 * magnitude * curvature[j]
    return holds
