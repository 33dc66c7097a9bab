"""The covariance of working coefficients, kept as a root so that variances keep their digits."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastnp._core.design import Design
from fastnp._types import Floats

if TYPE_CHECKING:
    from fastnp._regression.inference.clusters import ClusterLeverage


class Covariance:
    """A covariance `unit`² FF', where F is `root`. The unit keeps squares from overflowing."""

    # In a sandwich, this many leading columns of F are variation between samples, and not bias.
    sampling: int | None = None
    # If set, each combination of coefficients has its own degrees of freedom.
    clusters: ClusterLeverage | None = None

    def __init__(self, unit: float, root: Floats, sampling: int | None = None) -> None:
        self.unit, self.root, self.sampling = unit, root, sampling

    @property
    def width(self) -> int:
        """The number of columns of `loadings`."""
        return self.root.shape[1]

    def loadings(self, design: Design) -> Floats:
        """Rows with the inner products of those of ΦF, between designs at the same points."""
        return design.times(self.root)

    def root_of(self, place: slice) -> Floats:
        """Some rows of F, perhaps without trailing columns that are zero in all of them."""
        return self.root[place]

    def centred_loadings(self, place: slice, design: Design, means: Floats) -> Floats:
        """`loadings` for the rows of a design on the coefficients at `place`, less `means`."""
        root = self.root_of(place)
        return design.times(root) - means @ root

    def with_scaled_bias(self, factor: float) -> Covariance:
        """With the deviation of its bias, if it keeps that apart, multiplied by `factor`."""
        if self.sampling is None:
            return self
        root = self.root.copy()
        root[:, self.sampling :] *= factor
        return Covariance(self.unit, root, self.sampling)

    def times(self, columns: Floats) -> Floats:
        """FF' @ columns."""
        return self.root @ (self.root.T @ columns)

    def influence(self, curvature: Design) -> Floats:
        """The diagonal of FF'H, for H the cross-products of the rows `curvature`."""
        rows = curvature.stored()
        return np.vecdot(self.root, rows.T @ (rows @ self.root))

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Columns drawn from N(0, FF')."""
        return self.root @ rng.standard_normal((size, self.root.shape[1])).T


@np.errstate(over="ignore")
def row_norms(rows: Floats) -> Floats:
    """The length of each row, for entries of any size."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = (lengths < 1e-140) | (lengths == np.inf)
    if np.count_nonzero(extreme):
        lengths[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0.0)
    return lengths
