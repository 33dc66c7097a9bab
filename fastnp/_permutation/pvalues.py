"""P-values from a null distribution, singly and for a whole family.

A random draw of arrangements is joined by the observed one, which keeps a p-value valid at any
number of them (Phipson and Smyth, 2010). The family's are Westfall and Young's (1993) step-down
on the least p-value.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from fastnp._types import Floats

# Values tie if they differ by this share of the null's spread, or by the rounding of their size.
_TIED, _ROUNDINGS = 1e-9, 100 * sys.float_info.epsilon
_PILOT = 1000  # replicates that show that spread
_TAIL = 50  # and the scale of a tail


class Null(NamedTuple):
    """One comparison's statistics: as observed, and under each arrangement."""

    observed: Floats
    replicates: Floats
    rounding: Floats
    is_exact: bool
    signs: tuple[int, ...]  # of the tails that count against the null hypothesis

    @np.errstate(invalid="ignore", over="ignore")
    def tolerances(self) -> Floats:
        """Within these, each statistic's values are equal."""
        pilot = self.replicates[:: -(-len(self.replicates) // _PILOT)]
        away = np.abs(pilot - self.observed)
        away = np.sort(np.where(np.isfinite(away), away, 0), axis=0)[len(pilot) * 3 // 4]
        tolerances = _TIED * away + _ROUNDINGS * np.abs(self.observed) + self.rounding
        return np.where(np.isfinite(tolerances), tolerances, 0)

    def pvalues(self) -> Floats:
        """The share of arrangements that are as extreme; of two tails, twice the lesser.

        Those on which the statistic is undefined are left out.
        """
        tolerances, values, own = self.tolerances(), self.replicates, not self.is_exact
        tails = [
            values >= self.observed - tolerances
            if sign > 0
            else values <= self.observed + tolerances
            for sign in self.signs
        ]
        extreme = np.min([np.count_nonzero(tail, axis=0) for tail in tails], axis=0) + own
        defined = np.count_nonzero(values == values, axis=0) + own
        shares = len(self.signs) * extreme / np.maximum(defined, 1)
        return np.where(np.isnan(self.observed), np.nan, np.minimum(shares, 1))

    def scores(self, column: int, tolerance: float) -> Floats:
        """The p-value that each arrangement would have had; first, the observed one.

        Among many statistics, each has some arrangement at its least possible p-value, and those
        would hide a real effect. So that p-value is continued along an exponential tail.
        """
        values = np.append(self.observed[column], self.replicates[:, column])
        order = np.argsort(values)
        order = order[: np.count_nonzero(values == values)]  # NaN sorts last
        if self.is_exact:  # the observed arrangement is listed already, so it takes no place
            order = order[order != 0]
        scores = np.full(values.size, np.inf)
        for sign in self.signs if order.size else ():
            places = order[::-sign]
            ordered = -sign * values[places]  # the most extreme is the least
            counts = ordered.searchsorted(ordered + tolerance, "right").astype(np.float64)
            if counts[0] == 1 < counts.size:
                tail = ordered[: _TAIL + 1]
                with np.errstate(invalid="ignore"):
                    gap = (tail[1] - tail[0]) / (tail[-1] - tail[:-1]).mean()
                counts[0] = np.exp(-np.fmin(gap, _TAIL))
            scores[places] = np.minimum(scores[places], counts / order.size)
        if self.is_exact and order.size:
            nearest = np.abs(np.nan_to_num(values[order]) / 2 - np.nan_to_num(values[0]) / 2)
            scores[0] = scores[order[nearest.argmin()]]
        return scores


def adjusted_pvalues(nulls: list[Null], pvalues: Floats) -> Floats:
    """For `pvalues[comparison, statistic]`, those that hold the chance of any false rejection.

    One comparison's statistics share their arrangements, so their dependence is allowed for.
    Comparisons share only the control, and are combined by Šidák's (1967) product.
    """
    defined = ~np.isnan(pvalues)
    if np.count_nonzero(defined) < 2:
        return pvalues
    tolerances, observed = [null.tolerances() for null in nulls], np.full(pvalues.shape, np.nan)
    for arm, column in zip(*defined.nonzero(), strict=True):
        observed[arm, column] = nulls[arm].scores(column, tolerances[arm][column])[0]
    order = np.argsort(observed.ravel(), kind="stable")[: np.count_nonzero(defined)]
    arms, columns = np.divmod(order, pvalues.shape[1])
    thresholds, spared = observed.ravel()[order], np.ones(order.size)
    for arm, null in enumerate(nulls):
        # From the weakest statistic up: each step is tested against those no stronger than it.
        steps, least = np.flatnonzero(arms == arm), np.full(1, np.inf)
        for step, stronger in zip(steps[::-1], np.append(-1, steps)[-2::-1], strict=True):
            scores = null.scores(columns[step], tolerances[arm][columns[step]])
            least, span = np.minimum(least, scores[null.is_exact :]), slice(stronger + 1, step + 1)
            beaten = np.sort(least[least <= thresholds[step]]).searchsorted(
                thresholds[span], "right"
            )
            spared[span] *= 1 - beaten / least.size
    adjusted = pvalues.ravel().copy()
    adjusted[order] = np.maximum.accumulate(np.maximum(1 - spared, adjusted[order]))
    return adjusted.reshape(pvalues.shape)
