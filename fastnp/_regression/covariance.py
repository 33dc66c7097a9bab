"""The covariance of working coefficients, kept as a root so that variances keep their digits."""

from __future__ import annotations

import numpy as np

from fastnp._core.design import Design
from fastnp._types import Floats


class Covariance:
    """A covariance `unit`² FF', where F is `root`. The unit keeps squares from overflowing."""

    # In a sandwich, this many leading columns of F are variation between samples, and not bias.
    sampling: int | None = None

    def __init__(self, unit: float, root: Floats, sampling: int | None = None) -> None:
        self.unit, self.root, self.sampling = unit, root, sampling

    @property
    def width(self) -> int:
        """The number of columns of `loadings`."""
        return self.root.shape[1]

    def loadings(self, design: Design) -> Floats:
        """Rows with the inner products of those of ΦF, between designs at the same points."""
        return design.times(self.root)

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
