"""Rows drawn at random in proportion to their weights."""

from __future__ import annotations

import numpy as np

from fastnp._core.sample import Sample
from fastnp._loops.search import search, search_table
from fastnp._types import Ints


class RowDraws:
    """Draws of a sample's rows, at constant cost each."""

    def __init__(self, sample: Sample) -> None:
        self._size, self._search = sample.n, None
        if sample.weights is not None:
            ends = np.cumsum(sample.weights)
            ends /= ends[-1]
            self._search = ends, search_table(ends, ends.size)

    def __call__(self, rng: np.random.Generator, count: int) -> Ints:
        """The places of `count` rows."""
        if self._search is None:
            return rng.integers(self._size, size=count)
        return search(*self._search, rng.random(count))
