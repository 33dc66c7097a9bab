"""Rows drawn at random in proportion to their weights."""

from __future__ import annotations

import numpy as np

from fastnp._core.sample import Sample
from fastnp._loops.arrays.search import step_function
from fastnp._types import Ints


class RowDraws:
    """Draws of a sample's rows, at constant cost each."""

    def __init__(self, sample: Sample) -> None:
        self._size, self._ends = sample.n, None
        if sample.weights is not None:
            self._ends = np.cumsum(sample.weights)
            self._ends /= self._ends[-1]

    def __call__(self, rng: np.random.Generator, count: int) -> Ints:
        """The places of `count` rows."""
        if self._ends is None:
            return rng.integers(self._size, size=count)
        return step_function(self._ends, None, rng.random(count)).astype(np.int64)
