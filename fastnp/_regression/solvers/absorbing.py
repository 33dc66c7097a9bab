"""Quadratic penalties beside a factor of many levels, whose coefficients are eliminated.

Level j, of weight n and penalty d, takes the share n/(n + d) of its mean residual. That leaves its
row between levels the weight nd/(n + d) in a small problem for the other terms, as in Henderson's
(1950) equations for a mixed model. A fixed effect has d = 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastnp._regression.absorbed import Absorbed
from fastnp._regression.solvers.dense import MARGIN, DenseSystem, SpectralPath, Subspace
from fastnp._regression.solvers.level_covariance import LevelCovariance
from fastnp._regression.solvers.solution import Solution
from fastnp._regression.sufficient import sum_of_squares
from fastnp._regression.terms.expansion import Expansion
from fastnp._regression.terms.term import PenaltyBlock
from fastnp._types import Floats

# Levels may differ by far more than the noise, so log strengths run this far below their sizes.
_BELOW = 30.0
_SOLVING_STEP = 3.0  # of a scan in which each strength is a solve


class _Eliminated(NamedTuple):
    """What is left at one strength of the factor's penalty."""

    strength: float
    penalties: Floats  # d for each level; infinite if it has no coefficient, or none to estimate
    shares: Floats  # n/(n + d)
    weights: Floats  # nd/(n + d)
    system: DenseSystem


def can_eliminate(reduced: Absorbed, penalties: Sequence[PenaltyBlock]) -> bool:
    """Whether at most one penalty reaches the factor, and that charges each level by itself."""
    reaching = [block for block in penalties if _reaches(block, reduced.place)]
    return len(reaching) <= 1 and all(block.is_diagonal for block in reaching)


def _reaches(block: PenaltyBlock, place: slice) -> bool:
    return block.place.start < place.stop and place.start < block.place.stop


class AbsorbingSystem:
    """An `Absorbed` problem with its penalties, ready for any positive strengths."""

    def __init__(
        self, reduced: Absorbed, basis: Expansion, penalties: Sequence[PenaltyBlock]
    ) -> None:
        self.reduced, self.penalties, self._size = reduced, penalties, basis.size
        place, others, sizes = reduced.place, reduced.others, reduced.levels.sizes
        self._skip = sizes.size - (place.stop - place.start)
        errors = basis.rounding(np.sqrt(reduced.design.squared_lengths()))
        self._basis = Subspace(errors[others], basis.nested)
        self.factor: int | None = None  # the penalty on the levels
        self.weights = np.zeros(sizes.size)  # what it puts on each
        self._blocks: dict[int, PenaltyBlock] = {}  # the penalties on the other columns
        for index, block in enumerate(penalties):
            if not _reaches(block, place):
                start = int(others.searchsorted(block.place.start))
                span = slice(start, start + block.place.stop - block.place.start)
                self._blocks[index] = block._replace(place=span)
                continue
            diagonal = block.diagonal(basis.size)
            self.factor, self.weights[self._skip :] = index, diagonal[place] ** 2
            if diagonal[others].any():  # one ridge on all the columns
                self._blocks[index] = block.with_diagonal(diagonal[others])
        self._held = self.weights > 0
        self._absent = ~self._held & (sizes == 0)
        self._absent[: self._skip] = True
        self._last: _Eliminated | None = None

    def _eliminated(self, strengths: Sequence[float]) -> _Eliminated:
        strength = 0.0 if self.factor is None else strengths[self.factor]
        if self._last is None or self._last.strength != strength:
            levels, penalties = self.reduced.levels, np.where(self._absent, np.inf, 0.0)
            penalties[self._held] = strength * self.weights[self._held]
            with np.errstate(divide="ignore", over="ignore"):
                weights = levels.sizes / (1 + levels.sizes / penalties)
            left = self.reduced.within + levels.weighted(weights)
            system = DenseSystem(left, self._basis, list(self._blocks.values()))
            shares = levels.sizes / (levels.sizes + penalties)
            self._last = _Eliminated(strength, penalties, shares, weights, system)
        return self._last

    def _others(self, strengths: Sequence[float]) -> list[float]:
        return [strengths[index] for index in self._blocks]

    def solve(self, strengths: Sequence[float]) -> Solution:
        reduced, levels, skip = self.reduced, self.reduced.levels, self._skip
        _, penalties, shares, weights, system = self._eliminated(strengths)
        inner = system.solve(self._others(strengths))
        residuals = levels.y - levels.means @ inner.coef
        spread = levels.means @ inner.covariance.root
        coef = self._placed(inner.coef, shares * residuals)
        covariance = LevelCovariance(
            1.0,
            self._placed(inner.covariance.root, -shares[:, None] * spread),
            reduced.place,
            (levels.sizes + penalties)[skip:] ** -0.5,
            np.where(self._held, np.minimum(penalties, 1e300), 0.0)[skip:],
            np.empty((0, spread.shape[1])) if inner.prior is None else inner.prior(),
        )
        squares = reduced.within.sum_of_squares(inner.coef)
        squares += sum_of_squares(residuals, weights * (1 - shares))
        return replace(
            inner,
            coef=coef,
            covariance=covariance,
            df=inner.df + float(shares @ (1 - weights * np.vecdot(spread, spread))),
            squares=squares,
            penalty=inner.penalty + sum_of_squares(residuals, weights * shares),
            nullity=inner.nullity + self.free_levels,
            prior=covariance.prior if strengths else None,
            aliased=[self._placed(each, 0 * shares) for each in inner.aliased],
        )

    @property
    def free_levels(self) -> int:
        """The number that have a coefficient, and no penalty on it."""
        return int(np.count_nonzero(~(self._held | self._absent)))

    def _placed(self, others: Floats, levels: Floats) -> Floats:
        start = self.reduced.place.start
        return np.concatenate([others[:start], levels[self._skip :], others[start:]])

    def likelihood(self, strengths: Sequence[float]) -> tuple[float, float]:
        """As for a `Path`."""
        left, sizes = self._eliminated(strengths), self.reduced.levels.sizes
        determinant, squares = left.system.likelihood(self._others(strengths))
        return determinant + np.log1p(sizes[self._held] / left.penalties[self._held]).sum(), squares

    def path(self, index: int, strengths: Sequence[float]) -> AbsorbingPath:
        system = self._eliminated(strengths).system
        inner, spans = None, list[float]()
        if index in self._blocks:
            inner = system.path(list(self._blocks).index(index), self._others(strengths))
            spans += inner.span
        if index == self.factor:
            seen = self._held & (self.reduced.levels.sizes > 0)
            logs = np.log(self.reduced.levels.sizes[seen] / self.weights[seen])
            inner, spans = None, [*spans, logs.min() - _BELOW, logs.max() + MARGIN]
        span = float(min(spans)), float(max(spans))
        nullity = system.nullity + self.free_levels
        return AbsorbingPath(self, index, list(strengths), span, nullity, inner)

    def restricted_likelihood(self, size: float, floor: float) -> _OthersLikelihood:
        """In the strengths of the other terms."""
        return _OthersLikelihood(self, size - self.free_levels, floor)


class _OthersLikelihood(NamedTuple):
    system: AbsorbingSystem
    size: float
    floor: float

    def minimise(self, strengths: Sequence[float], free: list[int]) -> list[float] | None:
        system, indexes = self.system, list(self.system._blocks)
        inner = system._eliminated(strengths).system.restricted_likelihood(self.size, self.floor)
        found = inner.minimise(system._others(strengths), [indexes.index(each) for each in free])
        if found is None:
            return None
        chosen = dict(zip(indexes, found, strict=True))
        return [chosen.get(index, strength) for index, strength in enumerate(strengths)]


@dataclass(eq=False)
class AbsorbingPath:
    """See `Path`. Where no one decomposition serves every strength, each is a small solve."""

    system: AbsorbingSystem
    varied: int
    strengths: list[float]
    span: tuple[float, float]
    nullity: int
    inner: SpectralPath | None  # of the other terms, unless the strength changes their data

    def __post_init__(self) -> None:
        self.step = _SOLVING_STEP if self.inner is None else self.inner.step
        self.determined = self.inner is not None and self.inner.determined

    def _at(self, log: float) -> list[float]:
        return [*self.strengths[: self.varied], math.exp(log), *self.strengths[self.varied + 1 :]]

    def likelihood(self, logs: Floats) -> tuple[Floats, Floats]:
        if self.inner is not None:
            return self.inner.likelihood(logs)
        determinants, squares = np.array([self.system.likelihood(self._at(t)) for t in logs]).T
        return determinants, squares

    def fit(self, logs: Floats) -> tuple[Floats, Floats]:
        if self.inner is not None and self.system.factor is None:
            df, squares = self.inner.fit(logs)
            return df + self.system.free_levels, squares
        solutions = (self.system.solve(self._at(log)) for log in logs)
        df, squares = np.array([(each.df, each.squares) for each in solutions]).T
        return df, squares

    def penalty(self, log: float) -> float:
        block, coef = self.system.penalties[self.varied], self.system.solve(self._at(log)).coef
        return sum_of_squares(block.rows.times(coef[block.place]))
