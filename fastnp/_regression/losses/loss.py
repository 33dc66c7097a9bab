"""What the losses share: a model, the weighted rows that it is judged on, and their clusters."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fastnp._core.design import DenseDesign, Design, SparseDesign
from fastnp._core.sample import Sample
from fastnp._regression.terms.model import Model
from fastnp._types import Floats, Ints


class Loss:
    """A loss summed over a sample, as a function of a model's working coefficients.

    `weights` sum to `size`, the effective number of observations, so a weight of 1 is worth one.
    """

    def __init__(self, sample: Sample, model: Model) -> None:
        self.sample, self.model, self.basis = sample, model, model.basis
        self.size = sample.effective_size
        self.clusters = sample.labels.get("clusters")
        self.counted = sample.weight_type == "frequency"
        # The user's weights over `weights`. Losses and strengths differ by the same factor.
        self.weight_unit = max(sample.total_weight / self.size, 1e-300)
        self.weights = sample.weights
        if sample.weights is not None and not self.counted:
            self.weights = sample.weights / sample.total_weight * self.size

    def weighted(self, values: Floats) -> Floats:
        """One value for each row, times its weight."""
        return values if self.weights is None else values * self.weights

    def chunks(self, width: int = 1) -> Iterator[tuple[slice, Design]]:
        """The design at the data in chunks, when the caller makes `width` values from each row."""
        return self.basis.chunks(self.sample.x, width)

    def means(self) -> Floats:
        """The mean of each working function over the data."""
        shares = self.weighted(np.ones(self.sample.n)) / self.size
        return np.sum([d.transposed_times(shares[some]) for some, d in self.chunks()], axis=0)

    def cluster_sums(self, scores: Floats, groups: Ints | None = None) -> Design:
        """One row for each cluster, or each of `groups`: the sum of score × φ over its rows."""
        clusters, total = np.asarray(self.clusters if groups is None else groups), None
        count = int(clusters.max()) + 1
        for rows, design in self.chunks(4):
            sums = design.cluster_sums(scores[rows], clusters[rows], count)
            matrix = sums.dense() if isinstance(sums, DenseDesign) else sums.sparse()
            total = matrix if total is None else total + matrix
        return DenseDesign(total) if isinstance(total, np.ndarray) else SparseDesign(total)
