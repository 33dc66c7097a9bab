"""Error rates over all the values of a statistic, by Westfall and Young's (1993) least p-value.

Replicates show a least p-value only down to one in their number. Bonferroni's bound takes over
below that, so that a strong effect is still found among very many.
"""

from __future__ import annotations

import numpy as np

from fastnp._types import Floats


class Family:
    """The law, over the resamples, of the least p-value among these columns of replicates."""

    def __init__(self, columns: list[Floats]) -> None:
        self._size = max(len(columns), 1)
        total = columns[0].size if columns else 1
        lower, upper = np.ones(total), np.ones(total)
        rng = np.random.default_rng(0)
        for column in columns:
            # Ties are split at random, so that a tied column counts as a whole test.
            rows = rng.permutation(np.flatnonzero(np.isfinite(column)))
            rows = rows[np.argsort(column[rows], kind="stable")]
            shares = np.arange(rows.size) / max(rows.size, 1)
            lower[rows] = np.minimum(lower[rows], shares)
            upper[rows] = np.minimum(upper[rows], shares[::-1])
        least = {"less": lower, "greater": upper, "two-sided": 2 * np.minimum(lower, upper)}
        self._least = {alternative: np.sort(each) for alternative, each in least.items()}

    def adjusted(self, pvalues: Floats, alternative: str) -> Floats:
        """The chance that any value has a p-value as small as each of these."""
        least = self._least[alternative]
        share = np.searchsorted(least, pvalues, side="right") / least.size
        return np.clip(share, pvalues, self._size * pvalues)

    def each_alpha(self, alpha: float, alternative: str) -> float:
        """The error rate for each value that gives `alpha` over all: the inverse of `adjusted`."""
        least = self._least[alternative]
        return min(max(float(least[int(alpha * least.size)]), alpha / self._size), alpha)
