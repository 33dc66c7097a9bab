"""The sandwich of least squares, with MacKinnon and White's (1985) HC1 factor."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastnp._core.cholesky import Cholesky
from fastnp._core.design import BandedDesign, DenseDesign, Design, SparseDesign
from fastnp._core.options import require_memory
from fastnp._regression.covariance import Covariance
from fastnp._regression.inference.sandwich import sandwich, whitened_meat
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.solvers.banded import BandedCovariance
from fastnp._regression.solvers.dual import DualCovariance
from fastnp._regression.solvers.level_covariance import LevelCovariance, LevelSandwich
from fastnp._regression.solvers.solution import Solution
from fastnp._types import Floats

_MOST_DENSE_COEFFICIENTS = 400


def robust_covariance(loss: SquaredLoss, solution: Solution, sigma: float) -> Covariance:
    """With the usual small-sample factors: n/(n - df), or G/(G - 1) (n - 1)/(n - df)."""
    residuals = loss.residuals(solution.coef)
    scores = loss.weighted(residuals)
    count = loss.size if loss.counted else residuals.size
    if loss.clusters is None:
        meat = loss.reduce(scores * (residuals if loss.counted else scores)).design
        unit = math.sqrt(count / (count - solution.df))
    else:
        meat = loss.cluster_sums(scores)
        groups = meat.shape[0]
        unit = math.sqrt(groups / (groups - 1) * (count - 1) / (count - solution.df))
    return _sandwiched(solution, meat, unit, sigma / unit)


def _sandwiched(solution: Solution, meat: Design, unit: float, sigma: float) -> Covariance:
    """In `unit`, for rows `meat` whose cross-products are M."""
    bread = solution.covariance
    if isinstance(bread, BandedCovariance) and meat.shape[1] > _MOST_DENSE_COEFFICIENTS:
        return BandedSandwich(unit, bread, meat, sigma)
    if isinstance(bread, LevelCovariance):
        return LevelSandwich(unit, bread, meat, sigma)
    if isinstance(bread, DualCovariance):  # the meat lies in the span of the rows
        inside = DenseDesign(bread.system.space.coordinates(meat)[0])
        whole = replace(bread, unit=unit, spread=sigma * bread.spread)
        whole.inner = replace(bread.inner, covariance=_sandwiched(bread.inner, inside, 1.0, sigma))
        return whole
    bias = []
    if solution.prior is not None:
        bias.append(sigma * solution.prior())
        if isinstance(meat, SparseDesign):  # many clusters become a few rows
            meat = DenseDesign(Cholesky.of(meat.gram()).root())
    whitened = whitened_meat(meat, bread.root)
    return Covariance(unit, sandwich(bread.root, whitened, *bias), len(whitened))


@dataclass(eq=False)
class BandedSandwich(Covariance):
    """The sandwich on many knots. Each point costs two banded solves, and nothing is dense."""

    unit: float
    bread: BandedCovariance
    meat: Design  # rows whose cross-products are M
    sigma: float  # in `unit`

    def __post_init__(self) -> None:
        self.sampling = self.meat.shape[0]

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        size = self.meat.shape[1]
        require_memory(3 * size * self.width, "the covariance", "use standard_error(t)")
        return self.loadings(BandedDesign(np.ones((size, 1)), np.arange(size), size))

    @property
    def width(self) -> int:
        return self.meat.shape[0] + len(self.bread.penalty[0])

    def loadings(self, design: Design) -> Floats:
        noise = self.bread.whitened(design.dense().T)
        meat = self.meat.times(self.bread.coloured(noise)[0])
        return np.vstack([meat, self.sigma * self.bread.prior(noise)]).T
