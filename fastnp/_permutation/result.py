"""The result of a permutation test."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._bootstrap.reports import Names
from fastnp._core.encoding import Encoding, decode_columns
from fastnp._core.errors import warn
from fastnp._core.result import Result
from fastnp._core.summary import Summary
from fastnp._permutation import reports
from fastnp._permutation.comparison import NullStatistic
from fastnp._permutation.pvalues import Null, adjusted_pvalues
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PermutationTest(Result):
    """An effect and its p-value, for each arm, level and column, with axes in that order.

    `statistic` is what was compared with `null_distribution`, which has a first axis of
    relabellings. It is Student's t for means and ratios, and otherwise the estimate as a number.
    `exact` tells whether every relabelling was taken; an arm with fewer than others ends in NaN.
    """

    estimate: Any
    pvalue: Any
    statistic: Any
    null_distribution: Floats
    exact: bool
    _counts: tuple[int, ...]  # of each arm's arrangements, or 0 if they were drawn at random
    _roundings: Floats
    _signs: tuple[int, ...]
    _is_studentized: bool
    _names: Names
    _contrasts: tuple[str, ...]

    @classmethod
    def _of(
        cls,
        tests: list[NullStatistic],
        null: Any,
        signs: tuple[int, ...],
        names: Names,
        contrasts: tuple[str, ...],
        encodings: tuple[Encoding, ...],
    ) -> PermutationTest:
        shape = (len(tests),) * (len(tests) > 1) + tests[0].shape
        observed = np.array([test.observed for test in tests])
        estimates = np.array([test.estimate for test in tests])
        roundings = np.array([test.rounding + np.zeros(test.observed.size) for test in tests])
        counts = tuple(test.count or 0 for test in tests)
        if np.isnan(observed).any():
            warn("the statistic of data is itself undefined, so its p-value is NaN")
        pvalues = [each.pvalues() for each in _nulls(observed, null, roundings, counts, signs)]
        estimates = decode_columns(estimates, encodings) if any(encodings) else estimates
        return cls(
            estimates.reshape(shape)[()],
            np.reshape(pvalues, shape)[()],
            observed.reshape(shape)[()],
            null.reshape(-1, *shape),
            all(counts),
            counts,
            roundings,
            signs,
            tests[0].is_studentized,
            names,
            contrasts,
        )

    @cached_property
    def adjusted_pvalue(self) -> Any:
        """P-values that hold the chance of any false rejection, over all arms, levels and columns.

        They are Westfall and Young's, and allow for statistics that move together.
        """
        shape = self._roundings.shape
        observed, null = (
            np.reshape(self.statistic, shape),
            self.null_distribution.reshape(-1, *shape),
        )
        nulls = _nulls(observed, null, self._roundings, self._counts, self._signs)
        adjusted = adjusted_pvalues(nulls, np.reshape(self.pvalue, shape))
        adjusted.setflags(write=False)
        return adjusted.reshape(np.shape(self.pvalue))[()]

    def summary(self) -> Summary:
        """A table of the estimates and their p-values."""
        return reports.summarise(self)

    def to_frame(self, backend: Any = None) -> Any:
        """A row for each arm, level and column, with its estimate and both p-values."""
        return reports.tabulate(self, backend)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw a lone statistic on its null distribution, or else every p-value.

        The band is where a 5% test rejects.
        """
        return reports.plot(self, ax, band, style)

    def _describe(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("estimate", "pvalue", "exact")}
        return {"of": self._names.statistic} | facts | {"permutations": len(self.null_distribution)}


def _nulls(
    observed: Floats, null: Floats, roundings: Floats, counts: tuple[int, ...], signs: Any
) -> list[Null]:
    return [
        Null(observed[arm], null[: count or None, arm], roundings[arm], count > 0, signs)
        for arm, count in enumerate(counts)
    ]
