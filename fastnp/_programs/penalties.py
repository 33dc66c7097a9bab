"""Penalties and shapes as rows, and the search that meets a bound on a squared penalty.

That search is sequential quadratic programming, which keeps its cutting planes (Kelley, 1960).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fastnp._core.errors import ConvergenceError
from fastnp._programs.certificate import TOLERANCE
from fastnp._programs.program import Term
from fastnp._programs.rows import NO_ROWS, ROUNDING, Optimum, Rows, constraints, stack
from fastnp._types import Floats, Ints, Matrix

_MOST_STEPS = 100
# An answer that is outside a ball by less than this has all but converged.
_GRAZING = 1e-8
_FASTEST_FALL = 1e-6  # of a strength, in one step


class Penalty(NamedTuple):
    """A `Term` in working units, on the residuals `response - matrix @ c`."""

    matrix: scipy.sparse.csr_array
    response: Floats
    squared: bool
    strength: Floats  # for each curve
    bound: float | None
    exchange_rate: float  # a working strength over the user's
    owners: Ints | None = None  # the curve of each row, unless all curves have them all

    def of_curves(self, curves: Ints) -> Penalty:
        """The penalty on some neighbouring curves alone."""
        some = self._replace(strength=self.strength[curves])
        if self.owners is None:
            return some
        rows = slice(*self.owners.searchsorted([curves[0], curves[-1] + 1]))
        matrix, response, owners = self.matrix[rows], self.response[rows], self.owners[rows]
        return some._replace(matrix=matrix, response=response, owners=owners - curves[0])


def in_working_units(
    term: Term, rows: tuple[Matrix, Floats], strength: Floats, unit: float, weight: float
) -> Penalty:
    """The term on working `rows`, with residuals in this unit and the loss divided by `weight`."""
    power = unit if term.squared else 1.0
    rate = power / weight
    bound = None if term.bound is None else term.bound / unit / power
    (matrix, response), owners = rows, None
    if term.centres is not None:
        owners = np.arange(strength.size).repeat(response.size // strength.size)
        response = response + (term.rows @ term.centres.T)[np.arange(owners.size), owners] / unit
    return Penalty(matrix, response, term.squared, strength / weight * power, bound, rate, owners)


def minimise_penalised(
    solver: Callable[[Rows, Floats], Optimum],
    penalties: Sequence[Penalty],
    shape: Rows,
    shares: Floats,
    start: Floats,
) -> tuple[Optimum, Floats]:
    """The optimum under the penalties and the shape, and each penalty's strength on each curve.

    `solver` minimises the loss and some rows, from some coefficients; the rows may act on more
    coefficients than the loss does. It counts each curve's loss `shares` times.
    """
    curves, columns = np.arange(len(start)), start.shape[1]
    # A bound that is zero but for rounding is an infinite strength.
    penalties = [
        penalty._replace(bound=None, strength=penalty.strength + np.inf)
        if penalty.bound is not None and _radius(penalty) <= ROUNDING * _least_row(penalty)
        else penalty
        for penalty in penalties
    ]
    sums = [each for each in penalties if each.bound is not None and not each.squared]
    width = columns + sum(each.response.size for each in sums)
    fixed, coef = [shape.repeated(curves, width)], start
    kinds: list[_Ball | slice | None] = []
    for penalty in penalties:
        if penalty.bound is None:
            fixed.append(_priced(penalty, penalty.strength * shares, width))
            kinds.append(None)
        elif penalty.squared:
            kinds.append(_Ball(penalty, len(start), width))
        else:
            rows, partial_sums = _summed(penalty, coef, columns)
            coef, offset = np.hstack([coef, partial_sums]), sum(block.size for block in fixed)
            fixed.append(rows.repeated(curves, width))
            kinds.append(slice(offset, offset + fixed[-1].size, rows.size))

    balls = [kind for kind in kinds if isinstance(kind, _Ball)]
    for step in range(_MOST_STEPS):
        blocks = [stack(fixed), *(ball.rows() for ball in balls)]
        try:
            optimum = solver(stack(blocks), coef)
        except ConvergenceError:
            if step or not balls:
                raise
            for ball in balls:  # only they make the programme well posed
                ball.strength[:] = ball.first_strength(1.0)
            continue
        # Curves that interpolate leave a gap of rounding, however small their objective is.
        coef, size = optimum.coef, max(abs(optimum.objective), ROUNDING / TOLERANCE)
        multipliers = np.split(optimum.multipliers, np.cumsum([block.size for block in blocks]))
        gap = sum(
            ball.update(coef, part, size)
            for ball, part in zip(balls, multipliers[1:], strict=False)
        )
        if gap <= TOLERANCE * size:
            break
    else:
        raise ConvergenceError("the penalty's bound could not be met exactly; give a strength")

    strengths = np.zeros((len(penalties), len(start)))
    for line, penalty, kind in zip(strengths, penalties, kinds, strict=True):
        if kind is None:
            line[:] = penalty.strength
        elif isinstance(kind, _Ball):
            line[:] = kind.multiplier / shares
        else:
            line[:] = optimum.multipliers[kind] / _radius(penalty) / shares
    coef = np.ascontiguousarray(coef[:, :columns])
    return optimum._replace(coef=coef, gap=optimum.gap + gap / size), strengths


def _radius(penalty: Penalty) -> float:
    bound = min(penalty.bound or 0.0, 1e300)
    return math.sqrt(bound) if penalty.squared else bound


def _least_row(penalty: Penalty) -> float:
    sizes = abs(penalty.matrix).sum(axis=1)
    return float(sizes.min(where=sizes > 0, initial=np.inf))


def _priced(penalty: Penalty, strength: Floats, width: int, centre: Floats | None = None) -> Rows:
    """Rows that cost each curve `strength` times the penalty on its residuals less `centre`."""
    rows, sizes = constraints(penalty.matrix, penalty.response)
    if penalty.owners is None:
        rows = rows.repeated(np.arange(strength.size), width)
        strength = strength[:, None]
    else:
        rows, strength = rows.moved_to(penalty.owners, width), strength[penalty.owners]
    if centre is not None:
        rows = rows._replace(response=rows.response - (centre / sizes).ravel())
    prices = (strength * sizes * (sizes if penalty.squared else 1)).ravel()
    rows = rows.squared(prices) if penalty.squared else rows._replace(lower=-prices, upper=prices)
    return rows.take(np.flatnonzero((prices > 0) & (np.diff(rows.starts) > 0)))


def _summed(penalty: Penalty, coef: Floats, columns: int) -> tuple[Rows, Floats]:
    """Σ|residual| <= bound, through new coefficients after `coef`, and a start for those.

    They are partial sums over the bound, so no row is long. The first row caps the last sum. The
    last rows make the sums rise, which the others imply, but HiGHS drops their tiniest entries.
    """
    sparse, count = scipy.sparse, penalty.response.size
    matrix, response = penalty.matrix / _radius(penalty), penalty.response / _radius(penalty)
    between = sparse.csr_array((count, coef.shape[1] - columns))
    steps = sparse.eye_array(count) - sparse.eye_array(count, k=-1)
    cap = -sparse.eye_array(1, count, k=count - 1)
    whole = sparse.block_array(
        [[None, None, cap], [matrix, between, steps], [-matrix, None, steps], [None, None, steps]]
    )
    sums = np.abs(response - (matrix @ coef[:, :columns].T).T).cumsum(axis=1)
    rows = constraints(whole.tocsr(), np.concatenate([[-1.0], response, -response, 0 * response]))[
        0
    ]
    return rows, sums / np.maximum(sums[:, -1:], 1)


class _Ball:
    """|residuals| <= radius on each curve, by sequential quadratic programming.

    Each step adds the plane that touches the ball where the last answer left it, and a squared
    penalty about that point for the ball's curvature. Earlier planes stay, which stops cycles.
    """

    def __init__(self, penalty: Penalty, curves: int, width: int) -> None:
        self.strength = np.zeros(curves)  # of the squared penalty in the next step
        self.multiplier = np.zeros(curves)  # the strength that has the last answer as its optimum
        self._penalty, self._width, self._radius = penalty, width, _radius(penalty)
        self._sizes = constraints(penalty.matrix)[1]
        self._centre = np.zeros((curves, penalty.response.size))
        self._planes = [NO_ROWS]
        self._normals = np.empty((0, penalty.response.size))  # over their rows' sizes

    def rows(self) -> Rows:
        """The planes, and then the squared penalties."""
        curvature = _priced(self._penalty, self.strength, self._width, self._centre)
        return stack([*self._planes, curvature])

    def first_strength(self, objective: float) -> float:
        """A guess on the high side, from which the steps are short and safe."""
        return max(objective, 1.0) / self._radius**2

    def update(self, coef: Floats, multipliers: Floats, objective: float) -> float:
        """Take in an optimum, and return the ball's duality gap there: inf if it lies outside."""
        matrix, response = self._penalty.matrix, self._penalty.response
        coef = coef[:, : matrix.shape[1]]
        residuals = response - (matrix @ coef.T).T
        norms = np.hypot.reduce(residuals, axis=1, initial=0)
        rounding = ROUNDING * np.hypot.reduce(abs(matrix) @ np.abs(coef.T), initial=0)

        forces = np.zeros_like(residuals)
        held = np.outer(self.strength > 0, np.diff(matrix.indptr) > 0)
        forces[held] = multipliers[len(self._normals) :]
        forces /= self._sizes
        pushes = multipliers[: len(self._normals), None] * self._normals
        np.add.at(forces, stack(self._planes).curve, pushes)
        force = np.hypot.reduce(forces, axis=1, initial=0)
        gaps = force * (self._radius - rounding) - (forces * residuals).sum(axis=1)

        outside = norms > self._radius * (1 + TOLERANCE / 10) + rounding
        self.multiplier = force / (2 * self._radius)
        found = np.maximum(self.multiplier, _FASTEST_FALL * self.strength)
        self.strength = np.where(self.strength > 0, found, self.first_strength(objective) * outside)
        self._centre = residuals * (self._radius / np.maximum(norms, self._radius))[:, None]
        for curve in np.flatnonzero(norms > self._radius):
            normal = residuals[curve] / norms[curve]
            # Planes hold only to the solver's precision, so the last ones go a little inside.
            excess, spare = norms[curve] - self._radius, TOLERANCE / 4 * objective / norms.size
            row = normal @ matrix
            grazing = excess < _GRAZING * (np.abs(row).max() + self._radius)
            inset = min(2 * excess, spare / force[curve], self._radius / 2) if grazing else 0.0
            plane, size = constraints(row[None], normal @ response - self._radius + inset)
            self._planes.append(plane.repeated(np.array([curve]), self._width))
            self._normals = np.vstack([self._normals, normal / size])
        return math.inf if outside.any() else float(np.maximum(gaps, 0).sum())
