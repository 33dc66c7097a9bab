"""The bootstrap of a mean or of one quantile, in many groups of independent rows.

Every draw is a function of the seed, so replicates are made when they are wanted, a few groups at a
time, and are not kept.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastnp._bootstrap.assembly import read_recipe
from fastnp._bootstrap.expansion import bca_level, expanded_scores, reach
from fastnp._bootstrap.jackknife import Spread, spread_of
from fastnp._bootstrap.rates import jeffreys_end
from fastnp._bootstrap.replicates import CHUNK, interpolate
from fastnp._bootstrap.result import Bootstrap
from fastnp._bootstrap.statistic import FEW_ROUNDINGS
from fastnp._core.arrays import is_sparse
from fastnp._core.intervals import Interval
from fastnp._core.options import read_count, read_fraction
from fastnp._core.progress import batches, progress_bar
from fastnp._core.variables import read_variables
from fastnp._groups.batch import Asked, Batch, require_answers
from fastnp._groups.calls import GroupCalls, GroupedCall
from fastnp._groups.partition import pass_over_groups
from fastnp._groups.sorting import SortedGroups
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._loops.compiler.threads import map_in_threads
from fastnp._loops.groups.bootstrap import jackknife_groups, resample_means, resample_quantiles
from fastnp._loops.resampling.tiles import MOST_SLOTS
from fastnp._types import Bools, Floats

_PLAIN = {
    "paired": False, "contrast": "difference", "block_length": None, "studentize": None,
    "executor": None, "control": None, "sampler": None,
}  # fmt: skip
# Within these sizes no sum overflows, and no square vanishes.
_LEAST_SPAN, _MOST_SIZE = 1e-100, 1e100
_MOST_RESAMPLES = 16 * CHUNK  # beyond them, each group alone has work for all the threads


def bootstrap_batch(call: GroupedCall) -> BootstrapBatch | None:
    """For one column of numbers, with no design."""
    options, data = call.options, call.rows["data"]
    recipe = read_recipe(options["statistic"], options["q"])
    total = read_count(options["n_resamples"], "n_resamples", least=2)
    level: Any = {"mean": math.nan, "median": 0.5, "quantile": recipe.levels}.get(recipe.name)
    is_plain = call.has(_PLAIN) and call.rows.keys() == {"data"} and recipe.by_column == 1
    if not is_plain or level is None or np.ndim(level) or total > _MOST_RESAMPLES:
        return None
    if isinstance(data, tuple) or is_sparse(data):
        return None
    x = read_variables(data, "data", times=True)
    if x.values.ndim != 1 or x.encodings is not None:
        return None
    rows = SortedGroups.of(call, call.partition.arranged(x.values.astype(np.float64)), MOST_SLOTS)
    low, high = rows.extremes()
    with np.errstate(invalid="ignore", over="ignore"):
        covers = (np.maximum(-low, high) < _MOST_SIZE) & (
            (high - low > _LEAST_SPAN) | (low == high)
        )
    covers &= rows.sizes > 1
    rows.sizes[~covers] = 0
    estimates, moments = np.zeros(covers.size), np.zeros((covers.size, 7))
    given = *rows, float(level), estimates, moments
    pass_over_groups(jackknife_groups, 100 + 10 * rows.sizes, *given)
    calls, progress = call.calls, options["progress"]
    return BootstrapBatch(
        Bootstrap, covers, calls, rows, float(level), total, progress, estimates, moments
    )


@dataclass(eq=False, repr=False)
class BootstrapBatch(Batch):
    """The estimates, errors and default intervals of `Bootstrap`, for all the groups."""

    kind: type
    covers: Bools
    calls: GroupCalls
    rows: SortedGroups
    level: float  # NaN for the mean
    total: int
    progress: bool | None
    estimate: Floats
    moments: Floats  # of each group's jackknife

    def result(self, group: int) -> Bootstrap:
        single, drawn = self.calls(group, n_resamples=2), self._drawn(slice(group, group + 1))
        inference = replace(single._inference, replicates=drawn.T)
        return replace(single, replicates=drawn[0], _inference=inference)

    @property
    def replicates(self) -> Floats:
        require_answers(self.covers.size, 2 * self.total)
        return self._of_replicates(lambda _, drawn: drawn)

    @property
    def n_undefined(self) -> Any:
        return np.zeros(self.covers.size, np.int64)

    @property
    def bias(self) -> Floats:
        return self._mean_and_deviation[:, 0]

    @property
    def standard_error(self) -> Floats:
        return self._mean_and_deviation[:, 1]

    def confidence_interval(self, asked: Asked, confidence_level: float = 0.95) -> Interval:
        tail = (1 - read_fraction(confidence_level, "confidence_level")) / 2
        spread, sizes = self._spread, self.rows.sizes
        df = spread.df if math.isnan(self.level) else np.full(sizes.size, math.inf)
        farthest = reach(sizes, self.total)

        def ends(groups: slice, drawn: Floats) -> Floats:
            """As `automatic` gives them."""
            score, stretch = expanded_scores(
                tail, spread.widening[groups], df[groups], farthest[groups]
            )
            levels = scipy.special.ndtr(scores := np.outer((1, -1, 0), score))
            if math.isnan(self.level):
                bias = _median_bias(drawn, self.estimate[groups, None])
                levels = bca_level(scores, bias, spread.acceleration[groups])
            drawn.sort(axis=1)
            found = _quantiles(drawn, np.nan_to_num(levels))
            return (found[:2] + (stretch - 1) * (found[:2] - found[2])).T

        found, (rates, amounts) = self._of_replicates(ends), self._rates
        events = self.estimate[rates] / amounts * sizes[rates]
        for side, level in enumerate((tail, 1 - tail)):
            found[rates, side] = amounts * jeffreys_end(level, events, sizes[rates])
        return Interval(*found.T)

    def table(self, confidence_level: float = 0.95) -> dict[str, Any]:
        first = self.result(int(self.covers.argmax())).to_frame(dict)
        table = {
            name: np.full(self.covers.size, np.asarray(each)[0]) for name, each in first.items()
        }
        table |= {name: getattr(self, name) for name in ("estimate", "bias", "standard_error")}
        return table | self.confidence_interval(Asked(self.covers.size), confidence_level)._asdict()

    @cached_property
    def _spread(self) -> Spread:
        units = self.rows.sizes[None].astype(np.float64)
        return spread_of(
            self.moments.T[:, None], units, units - 1, FEW_ROUNDINGS * abs(self.estimate)
        )

    @cached_property
    def _rates(self) -> tuple[Any, Floats]:
        """The groups whose values are 0 or one amount, if the statistic is the mean; and those."""
        (values, offsets, sizes), (low, high) = self.rows, self.rows.extremes()
        is_possible = (
            self.covers & math.isnan(self.level) & ((low == 0) | ((low == 1) & (high == 1)))
        )
        groups = np.flatnonzero(is_possible)
        zeros = self.rows.count_up_to(groups, np.zeros((groups.size, 1)))
        first = offsets[groups] + np.minimum(zeros[:, 0].astype(np.int64), sizes[groups] - 1)
        groups = groups[values[first] == high[groups]]
        return groups, np.where(high[groups] > 0, high[groups], 1.0)

    @cached_property
    def _mean_and_deviation(self) -> Floats:
        def moments(groups: slice, drawn: Floats) -> Floats:
            drawn -= self.estimate[groups, None]
            return np.column_stack([drawn.mean(axis=1), drawn.std(axis=1, ddof=1)])

        return self._of_replicates(moments)

    def _drawn(self, groups: slice) -> Floats:
        out = np.zeros((self.covers[groups].size, self.total))
        given = np.uint64(self.calls.entropy or 0), groups.start, *self.rows
        if math.isnan(self.level):
            resample_means(*given, out)
        else:
            resample_quantiles(*given, self.level, out)
        return out

    def _of_replicates(self, answer: Callable[[slice, Floats], Floats]) -> Floats:
        """`answer` for each stretch of groups, from their replicates, on all the threads."""
        count, step = self.covers.size, max(1, 2 * CHUNK // self.total)
        stretches, answers = [slice(g, g + step) for g in range(0, count, step)], []
        work = step * self.total * (20 + self.rows.sizes.mean() / 4) / MOST_THREADS

        @np.errstate(all="ignore")
        def job(groups: slice) -> Floats:
            return answer(groups, self._drawn(groups))

        with progress_bar(count, self.progress, "groups") as advance:
            for start, stop in batches(len(stretches), work, least=MOST_THREADS):
                answers += map_in_threads(job, stretches[start:stop])
                advance(min(stop * step, count) - start * step)
        return np.concatenate(answers)


def _median_bias(drawn: Floats, estimate: Floats) -> Floats:
    """BCa's z₀ for each row."""
    rounding, total = FEW_ROUNDINGS * np.abs(estimate), drawn.shape[1]
    below = (drawn < estimate - rounding).sum(axis=1, dtype=np.int32)
    below += (drawn <= estimate + rounding).sum(axis=1, dtype=np.int32)
    return scipy.special.ndtri(np.clip(below / 2, 0.5, total - 0.5) / total)


def _quantiles(ordered: Floats, levels: Floats) -> Floats:
    """NumPy's default quantiles of each row, at its column of `levels`."""
    places, rows = levels * (ordered.shape[1] - 1), np.arange(len(ordered))
    below, above = (ordered[rows, side(places).astype(np.intp)] for side in (np.floor, np.ceil))
    return interpolate(below, above, places % 1)
