"""Weighted rows of a design, as they travel from the chunks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._types import Floats, Matrix


class Block(NamedTuple):
    """Rows of the design with their y and weights, and one more number for each."""

    matrix: Matrix
    y: Floats
    weights: Floats
    tags: Any

    @property
    def design(self) -> Design:
        """The matrix."""
        return (DenseDesign if isinstance(self.matrix, np.ndarray) else SparseDesign)(self.matrix)

    def take(self, rows: Any) -> Block:
        """Some of the rows."""
        return Block._make(each[rows] for each in self)

    def residuals(self, coef: Floats) -> Floats:
        """y less the curve."""
        return self.y - self.matrix @ coef

    def averaged(self, most: int) -> Block:
        """The mean of the rows that share a tag, once tags have lost enough bits to be `most`."""
        tags, first, groups = np.unique(self.tags, return_index=True, return_inverse=True)
        if tags.size > most:
            shifts = (bits for bits in range(1, 64) if _runs(tags >> bits) <= most)
            bits = next(shifts)
            return self._replace(tags=self.tags >> bits << bits).averaged(most)
        weights = np.asarray(np.bincount(groups, self.weights, tags.size), float)
        entries = self.weights / weights[groups], groups, np.arange(groups.size + 1)
        means = scipy.sparse.csc_array(entries, (tags.size, groups.size)).tocsr()
        # About one of its values, so that a tied y stays exactly what it was.
        y = self.y[first] + means @ (self.y - self.y[first][groups])
        return Block(means @ self.matrix, y, weights, tags)


def _runs(ordered: Any) -> int:
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def stacked(blocks: Sequence[Block]) -> Block:
    """The rows of all the blocks, sparse if the first block's are."""
    matrices, *others = zip(*blocks, strict=True)
    if isinstance(matrices[0], np.ndarray):
        matrix = np.concatenate(matrices)
    else:
        matrix = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, matrices)), format="csr")
    return Block(matrix, *map(np.concatenate, others))
