"""From a point near the optimum to the optimum itself, with the duality gap that proves it."""

from __future__ import annotations

import itertools
import sys
from typing import NamedTuple

import numpy as np

from fastnp._loops.programs.gap import measure_gap
from fastnp._programs import highs
from fastnp._programs.augmented import central_path
from fastnp._programs.interior import interior_point
from fastnp._programs.rows import ROUNDING, Point, Rows, reach_of, totals
from fastnp._types import Bools, Floats, Ints

# The relative gap allowed to each of the few sources of one; 1e-9 is promised for their sum.
TOLERANCE = 1e-10
# Rows for each coefficient that HiGHS gets at first, beyond those that are clearly undecided.
_ROWS_EACH = 2
_UNDECIDED = 3e-3
_ATTEMPTS = 8
# Among nearly parallel rows, HiGHS stops with some broken by its whole tolerance, which is more
# than the proof allows. So every other attempt measures residuals in units this much finer.
_FINER = 1e-3
# Past this many rows each, as with ties, separate curves are quicker in solves of their own.
_MOST_SHARED_ROWS = 150
# Factors on the floor of softness, and on the cost, that quadratic programmes try in turn. Softer
# rows keep the multipliers in balance, and stiffer rows tell close residuals apart. A higher cost
# starts unbounded multipliers nearer zero, which matters where stiff rows cancel each other's.
_SOFT_FIRST = (1, 1), (1e-6, 1), (1, 1e2), (1e-6, 1e2), (1e-2, 1e4), (1e-6, 1e4), (1e3, 1)
_STIFF_FIRST = _SOFT_FIRST[1], _SOFT_FIRST[0], *_SOFT_FIRST[2:]
# Tied rows stall the path near this μ. The first attempt ends there, as that is mostly enough.
_ROUNDING_MU = 1e-15


class Proof(NamedTuple):
    """A point, and for each curve of the parts that it was asked for, how near optimal it is."""

    point: Point
    gap: Floats  # absolute
    imbalance: Floats  # of the multipliers, relative to their total size
    holds: Bools


def pooled(by_curve: Floats, parts: Ints) -> Floats:
    """Give each curve the total of its part."""
    return by_curve if _is_apart(parts) else np.full(by_curve.size, by_curve.sum())


def _is_apart(parts: Ints) -> bool:
    """Either every curve is a part, or one part has all."""
    return bool(parts.item(1) - parts.item(0) == 1)


def softness_floor(rows: Rows) -> float:
    """The least softness that keeps the slightest squared term within reach of the stiffest row."""
    return min(max(1e-13 * rows.softness.max(), 1e-12), 1e-8) if rows.softness.any() else 0.0


def settle_quadratic(rows: Rows, linear: Floats, parts: Ints, coef: Floats) -> Proof:
    """Follow the interior point to the end. The rows act on a step from `coef`."""
    step, enough = np.zeros_like(coef), _ROUNDING_MU
    floor = softness_floor(rows)
    stiff = rows.softness.min(where=rows.softness > 0, initial=1) < 1e-4 * floor
    for softer, cost in _STIFF_FIRST if stiff else _SOFT_FIRST:
        point, reached = interior_point(
            rows.around(step).weighted(cost), linear * cost, parts, reach_of(coef + step),
            accuracy=1e-14 if softer == 1 else 1e-17, least_mu=1e-3 * cost,
            enough_mu=enough, softness=softer * floor / cost,
        )  # fmt: skip
        enough = 0.0
        values = _onto_bounds(rows, point.values / cost)
        proof = _prove(rows, linear, parts, coef, step + point.step, values)
        if proof.holds.all():
            return proof
        step = proof.point.step if reached.all() else step
    # Else the normal equations may have lost the softer rows.
    for step, values in central_path(rows, linear):
        last = _prove(rows, linear, parts, coef, step, _onto_bounds(rows, values))
        if last.holds.all():
            return last
    return proof


def _onto_bounds(rows: Rows, values: Floats) -> Floats:
    """A multiplier that rounding keeps off its bound would cost that times a wild residual."""
    inner = 1 - ROUNDING
    values = np.where(values > inner * rows.upper, rows.upper, values)
    return np.where(values < inner * rows.lower, rows.lower, values)


def settle_linear(rows: Rows, linear: Floats, parts: Ints, coef: Floats, near: Point) -> Proof:
    """Hold most multipliers at the bounds that they are `near`, and let HiGHS find the others."""
    # A row is in doubt if its residual is small beside its multiplier's distance from the bound.
    held = np.where(near.residuals < 0, rows.lower, rows.upper)
    inset = np.abs(near.values - held)
    certainty = np.abs(near.residuals) / (inset + 1e-100)
    free = inset > _UNDECIDED * np.minimum(rows.upper - rows.lower, 1)
    # Bounds far beyond any multiplier are given as infinite, which spares HiGHS their rounding.
    huge = 1e4 * (1 + np.abs(near.values).sum())
    step, values = near.step, near.values.clip(rows.lower, rows.upper)
    order = np.argsort(rows.curve.astype(np.min_scalar_type(len(coef))), kind="stable")
    ends = [0, *np.bincount(rows.curve).cumsum().tolist()]
    members = [order[start:stop] for start, stop in itertools.pairwise(ends)]
    count = _ROWS_EACH * coef.shape[1]
    for attempt in range(_ATTEMPTS):
        for own in members:
            least = certainty[own].argpartition(count)[:count] if own.size > count else slice(None)
            free[own[least]] = True
        chosen = np.flatnonzero(free)
        if len(parts) > 1 and chosen.size > _MOST_SHARED_ROWS * len(parts):
            return _settle_each(rows, linear, parts[:, 0], coef, near)
        target = -rows.imbalance(np.where(free, 0.0, held), linear)
        # Curves that interpolate under a slight penalty have multipliers under HiGHS's tolerance.
        cost = 1 / np.abs(values).sum().clip(1e-6, 1) if attempt else 1.0
        small = rows.take(chosen).around(step).weighted(cost)
        vertex = _vertex(small, target * cost, parts, huge * cost, _FINER ** (attempt % 2))
        if vertex is not None:
            step, values = step + vertex.coef, held.copy()
            values[chosen] = (vertex.values / cost).clip(rows.lower[chosen], rows.upper[chosen])
        proof = _prove(rows, linear, parts, coef, step, values)
        hopeless = vertex is None and free.all() and attempt % 2 == 0
        if hopeless or (vertex is not None and proof.holds.all()):
            break
        free |= (proof.point.residuals < 0) != (near.residuals < 0)
        count *= 2 if vertex is not None and attempt < _ATTEMPTS // 2 else 4
    return proof


def _settle_each(rows: Rows, linear: Floats, curves: Ints, coef: Floats, near: Point) -> Proof:
    """`settle_linear`, on one curve at a time."""
    point = Point(*(part.copy() for part in near))
    proof = Proof(point, np.zeros(len(coef)), np.zeros(len(coef)), np.ones(len(coef), dtype=bool))
    for curve in curves.tolist():
        own, line = np.flatnonzero(rows.curve == curve), slice(curve, curve + 1)
        alone = rows.take(own)
        alone = alone._replace(columns=alone.columns % coef.shape[1], curve=alone.curve - curve)
        start = Point(near.step[line], near.values[own], near.residuals[own])
        found = settle_linear(alone, linear[line], np.array([[0, 1]]), coef[line], start)
        point.step[line], point.values[own], point.residuals[own] = found.point
        proof.gap[line], proof.imbalance[line], proof.holds[line] = found[1:]
    return proof


def _vertex(
    rows: Rows, target: Floats, parts: Ints, huge: float, share: float
) -> highs.Vertex | None:
    """Solve in units of this `share` of the residuals, since HiGHS's tolerances are absolute."""
    curves = len(target)
    total = pooled(totals(rows.curve, np.minimum(np.abs(rows.gain), 1), curves), parts)
    count = pooled(totals(rows.curve, np.ones(rows.size), curves), parts)
    unit = np.maximum(share * total / np.maximum(count, 1), 1e-12)
    units = unit[rows.curve]
    vertex = highs.solve(
        highs.LinearProgram(
            gain=(rows.gain / units).clip(-1e9, 1e9),
            lower=np.where(rows.lower < -huge, -np.inf, rows.lower),
            upper=np.where(rows.upper > huge, np.inf, rows.upper),
            starts=rows.starts,
            rows=rows.columns.view(np.int32),
            entries=rows.entries,
            target=target.ravel(),
        )
    )
    return vertex and vertex._replace(coef=vertex.coef.reshape(target.shape) * unit[:, None])


def _prove(
    rows: Rows, linear: Floats, parts: Ints, coef: Floats, step: Floats, values: Floats
) -> Proof:
    """How near optimal the point is, after `step` from `coef` and with multipliers `values`."""
    residuals, balance = np.empty(rows.size), linear.copy()
    sums = np.zeros((4, len(coef) if _is_apart(parts) else 1))
    sums[3] = np.abs(linear).reshape(sums.shape[1], -1).sum(axis=1)
    point = coef.ravel(), step.ravel(), values, ROUNDING
    measure_gap(rows.compressed, rows[3:8], rows.curve, *point, residuals, balance.ravel(), sums)
    mass, gap, size = sums[:3] if sums.shape[1] == len(coef) else sums[:3].repeat(len(coef), axis=1)
    gap, excess = np.maximum(gap - sys.float_info.epsilon, 0), np.abs(balance)
    if rows.scale.max(initial=1) > 1:  # outliers of x balance each other only to their rounding
        sizes = rows._replace(entries=np.abs(rows.entries))
        allowed = ROUNDING * sizes.imbalance(np.abs(values) * (rows.scale > 1), 0 * linear)
        excess = np.maximum(excess - allowed, 0)
    imbalance = pooled(excess.sum(axis=1), parts) / mass
    # Outliers in y swell the objective, and must not loosen the proof.
    size = np.minimum(size, mass * reach_of(coef + step))
    holds = (gap <= TOLERANCE * size) & (imbalance <= TOLERANCE)
    return Proof(Point(step, values, residuals), gap, imbalance, holds)
