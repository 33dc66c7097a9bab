"""A covariance that allows for unequal variance, or for clusters.

It is A⁻¹(M + σ²λP)A⁻¹, with A = Φ'WΦ + λP and M the scores' cross-products. The penalty's share
allows for smoothing bias, just as it does in the model's σ²A⁻¹.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._core.options import require_memory
from fastnp._regression.bases.expansion import chunk_slices
from fastnp._regression.covariance import Covariance, symmetric_root
from fastnp._regression.mean.banded import BandedCovariance
from fastnp._regression.mean.problem import Problem, Solution
from fastnp._types import Floats, Ints

_MOST_DENSE_COEFFICIENTS = 400


def sandwich(
    problem: Problem, solution: Solution, clusters: Ints | None, noise: float
) -> Covariance:
    """With the usual small-sample factors: n/(n - df), or G/(G - 1) (n - 1)/(n - df)."""
    residuals = problem.residuals(solution.coef)
    scores = residuals if problem.weights is None else residuals * problem.weights
    count = problem.size if problem.counted else residuals.size
    if clusters is None:
        squares = scores * (residuals if problem.counted else scores)
        filling = problem.reduce(squares).design
        unit = math.sqrt(count / (count - solution.df))
    else:
        filling = _cluster_sums(problem, scores, clusters)
        groups = filling.shape[0]
        unit = math.sqrt(groups / (groups - 1) * (count - 1) / (count - solution.df))
    penalised = solution.nullity + len(solution.aliased) < problem.basis.size
    prior = penalised * noise / unit
    bread = solution.covariance
    if isinstance(bread, BandedCovariance) and problem.basis.size > _MOST_DENSE_COEFFICIENTS:
        return BandedSandwich(unit, bread, filling, prior)
    if penalised and isinstance(filling, SparseDesign):  # many clusters become a few rows
        filling = DenseDesign(symmetric_root(filling.gram()).T)
    inner = np.zeros((bread.root.shape[1],) * 2)
    for rows in chunk_slices(*filling.shape):
        loadings = filling.take(rows).times(bread.root)
        inner += loadings.T @ loadings
    if prior:  # F'λPF = I - F'Φ'WΦF, which stays accurate at any strength
        data = problem.reduced.design.times(bread.root)
        inner += prior**2 * (np.eye(len(inner)) - data.T @ data)
    return Covariance(unit, bread.root @ symmetric_root(inner))


def _cluster_sums(problem: Problem, scores: Floats, clusters: Ints) -> Design:
    count, total = int(clusters.max()) + 1, None
    for rows, design in problem.basis.chunks(problem.sample.x, 4):
        sums = design.cluster_sums(scores[rows], clusters[rows], count)
        own = sums.dense() if isinstance(sums, DenseDesign) else sums.sparse()
        total = own if total is None else total + own
    return DenseDesign(total) if isinstance(total, np.ndarray) else SparseDesign(total)


@dataclass(eq=False)
class BandedSandwich(Covariance):
    """The sandwich on many knots. Each point costs two banded solves, and nothing is dense."""

    unit: float
    bread: BandedCovariance
    filling: Design  # rows whose cross-products are M
    prior: float

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        size = self.filling.shape[1]
        require_memory(3 * size * self.width, "the covariance", "use standard_error(t)")
        return self.loadings(BandedDesign(np.ones((size, 1)), np.arange(size), size))

    @property
    def width(self) -> int:
        return self.filling.shape[0] + len(self.bread.penalty[0])

    def loadings(self, design: Design) -> Floats:
        whole, departure = self.bread.coloured(self.bread.whitened(design.dense().T))
        penalty = BandedDesign(*self.bread.penalty, len(departure))
        bias = self.prior * math.sqrt(self.bread.strength) * penalty.times(departure)
        return np.vstack([self.filling.times(whole), bias]).T
