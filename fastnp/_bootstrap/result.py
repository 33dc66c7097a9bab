"""The result of a bootstrap."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._bootstrap import reports
from fastnp._bootstrap.execution import Job
from fastnp._bootstrap.functions import NeedsEveryRowError
from fastnp._bootstrap.intervals import BiasCorrected, Method, Pivotal, StandardNormal
from fastnp._bootstrap.jackknife import acceleration
from fastnp._bootstrap.replicates import BootstrapDistribution
from fastnp._bootstrap.statistic import Contrast, Statistic
from fastnp._core.encoding import (
    Encoding,
    Time,
    decode_columns,
    decode_position,
    read_position,
    span_of,
)
from fastnp._core.errors import warn
from fastnp._core.intervals import Interval
from fastnp._core.options import read_choice, read_fraction
from fastnp._core.result import Result
from fastnp._core.summary import Summary
from fastnp._types import Data, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_METHODS = ("bca", "percentile", "basic", "normal", "studentized")
_ALTERNATIVES = ("two-sided", "less", "greater")
# A replicate this close to the estimate, as a share of their spread, is tied with it.
_TIED = 1e-9


class Bootstrap(Result):
    """The replicates of a statistic, and the inference that they give.

    Attributes
    ----------
    estimate : float or ndarray
        The statistic of the data.
    replicates : ndarray
        The statistic of each resample, one to a row.
    n_undefined : int
        How many replicates hold NaN or infinity. Such values stay in `replicates`, and are left
        out of standard errors, intervals and p-values.
    """

    estimate: Any
    replicates: Any
    n_undefined: int
    _replicates: Floats  # with times in days
    _encodings: tuple[Encoding, ...]  # of each value, if any is a date or a duration
    _names: reports.Names
    _statistic: Statistic
    _defined: list[int]  # for each value of the statistic, how many replicates have it finite
    _pivots: Floats | None
    _errors: Floats | None

    @classmethod
    def _of(
        cls, job: Job, results: list[Floats], names: reports.Names, encodings: tuple[Encoding, ...]
    ) -> Bootstrap:
        statistic, (replicates, *pivots) = job.statistic, results
        defined, undefined = _count_defined(replicates)
        if not all(map(math.isfinite, statistic.estimate.tolist())):
            warn("the statistic of data is itself undefined or too large, so its interval is NaN")
        elif undefined:
            warn(
                f"{undefined:,} of {len(replicates):,} replicates are undefined (NaN or infinite); "
                "standard errors and intervals describe only the rest"
            )
        encodings = encodings if any(encodings) else ()
        replicates = replicates.reshape(-1, *statistic.shape)
        return cls(
            _decoded(statistic.estimate.reshape(statistic.shape), encodings),
            _decoded(replicates, encodings),
            undefined,
            replicates,
            encodings,
            names,
            statistic,
            defined,
            pivots[0] if pivots else None,
            job.studentizer.errors(None)[1][0] if job.studentizer else None,
        )

    @property
    def standard_error(self) -> Any:
        """The standard deviation of the replicates, with `ddof=1`."""
        return self._as_spans(self._moments[1])

    @property
    def bias(self) -> Any:
        """The mean of the replicates less the estimate."""
        return self._as_spans(self._moments[0])

    def confidence_interval(
        self, confidence_level: float = 0.95, *, method: str = "bca", alternative: str = "two-sided"
    ) -> Interval:
        """An interval for each value of the statistic.

        Parameters
        ----------
        confidence_level : float
        method : {"bca", "percentile", "basic", "normal", "studentized"}
            "normal" is centred on the estimate less the bias. "studentized" needs `studentize`.
            "bca" is "percentile" for a function that cannot do without any of its rows.
        alternative : {"two-sided", "less", "greater"}
            "less" gives `(-inf, high)`, and "greater" gives `(low, inf)`.
        """
        ends = self._limits(confidence_level, method, alternative)
        return Interval(*(_decoded(self._shaped(end), self._encodings) for end in ends))

    def pvalue(
        self, null: Data = None, *, method: str = "bca", alternative: str = "two-sided"
    ) -> Any:
        """The least 1 - `confidence_level` at which the interval leaves out `null`.

        It is never under 1 / (n_resamples + 1), which is all that the replicates can show, except
        by the normal method. `null` is one number, or one for each value of the statistic. By
        default it is no effect: 1 for `contrast="ratio"`, and otherwise 0.
        """
        read_choice(alternative, "alternative", _ALTERNATIVES)
        nulls = self._read_null(null)
        if nulls.shape not in ((), self._statistic.shape) or not np.isfinite(nulls).all():
            raise ValueError(
                f"null must be a finite number, or an array of shape {self._statistic.shape}; "
                f"got {null!r}"
            )
        values = np.broadcast_to(nulls, self._statistic.shape).ravel().tolist()
        pvalues, roundings = np.full(len(values), np.nan), self._statistic.rounding.tolist()
        for place, each in self._methods(method):
            # An end that only rounding parts from the null is tied with it, in any units.
            null, rounding = values[place], roundings[place]
            lower, upper = each.tails(null + rounding)[0], each.tails(null - rounding)[1]
            sides = {"greater": lower, "less": upper, "two-sided": 2 * min(lower, upper)}
            pvalues[place] = sides[alternative]
        least = 0 if method == "normal" else 1 / np.add(self._defined, 1)
        return self._shaped(np.clip(pvalues, least, 1))

    def summary(self) -> Summary:
        """A table of the statistic's values, with their bias, errors and BCa intervals."""
        return reports.summarise_bootstrap(self)

    def to_frame(
        self, backend: Any = None, *, confidence_level: float = 0.95, method: str = "bca"
    ) -> Any:
        """A row for each value, named by column and level. A contrast has p-values too."""
        return reports.tabulate_bootstrap(self, backend, confidence_level, method)

    def plot(self, ax: Axes | None = None, *, band: bool = True, **style: Any) -> Axes:
        """Draw the BCa interval over the replicates; or an interval for each of several values."""
        return reports.plot_bootstrap(self, ax, band, style)

    def _describe(self) -> dict[str, Any]:
        return {
            "statistic": self._names.title,
            "estimate": self.estimate,
            "standard_error": self.standard_error,
            "n_resamples": len(self.replicates),
        } | ({"n_undefined": self.n_undefined} if self.n_undefined else {})

    def _limits(self, confidence_level: float, method: str, alternative: str) -> Interval:
        level = read_fraction(confidence_level, "confidence_level")
        read_choice(alternative, "alternative", _ALTERNATIVES)
        tail = (1 - level) / 2 if alternative == "two-sided" else 1 - level
        lows, highs = [math.nan] * len(self._defined), [math.nan] * len(self._defined)
        for place, each in self._methods(method):
            lows[place] = -math.inf if alternative == "less" else each.quantile(tail)
            highs[place] = math.inf if alternative == "greater" else each.quantile(1 - tail)
        return Interval(lows, highs)

    def _shaped(self, values: Any) -> Any:
        return np.array(values).reshape(self._statistic.shape)[()]

    def _as_spans(self, values: Floats) -> Any:
        return _decoded(self._shaped(values), tuple(map(span_of, self._encodings)))

    def _read_null(self, null: Data) -> Floats:
        statistic, encodings = self._statistic, self._encodings
        if null is None:
            if any(isinstance(each, Time) and each.is_date for each in encodings):
                raise TypeError("null must be given, since no date stands for no effect")
            return np.array(1.0 if isinstance(statistic, Contrast) and statistic.is_ratio else 0.0)
        if len(set(encodings)) < 2:
            return read_position(null, encodings[0] if encodings else None, "null")
        nulls = np.broadcast_to(np.array(null, dtype=object), statistic.shape).flat
        pairs = zip(nulls, encodings, strict=True)
        return np.reshape([read_position(*pair, "null") for pair in pairs], statistic.shape)

    def _columns(self, table: Floats, defined: list[int]) -> Iterator[BootstrapDistribution]:
        return map(BootstrapDistribution, table.reshape(len(table), -1).T, defined)

    @cached_property
    def _moments(self) -> Floats:
        columns = self._columns(self._replicates, self._defined)
        estimates = self._statistic.estimate.tolist()
        return np.array(list(map(BootstrapDistribution.mean_and_deviation, columns, estimates))).T

    @cached_property
    def _acceleration(self) -> list[float] | None:
        """None for a function that is tied to the places of its rows.

        It has no jackknife, and its value on the data in their given order is one more draw, not
        the centre from which BCa measures bias. So neither correction applies.
        """
        try:
            return acceleration(self._statistic, len(self.replicates))
        except NeedsEveryRowError:
            return None

    def _methods(self, method: str) -> Iterator[tuple[int, Method]]:
        """The method for each value of the statistic that is defined."""
        read_choice(method, "method", _METHODS)
        columns = self._columns(self._replicates, self._defined)
        if method == "studentized":
            columns = self._pivot_columns()
        estimates, roundings = self._statistic.estimate.tolist(), self._statistic.rounding.tolist()
        for place, (column, estimate) in enumerate(zip(columns, estimates, strict=True)):
            if column.size > 0 and math.isfinite(estimate):
                yield place, self._method(method, place, column, estimate, roundings[place])

    def _method(
        self,
        method: str,
        place: int,
        column: BootstrapDistribution,
        estimate: float,
        rounding: float,
    ) -> Method:
        if method == "percentile":
            return column
        if method == "basic":
            return Pivotal(column, estimate, 1.0, estimate)
        if method == "normal":
            bias, error = self._moments[:, place].tolist()
            return Pivotal(StandardNormal(), estimate - bias, error, 0.0)
        if method == "studentized" and self._errors is not None:
            return Pivotal(column, estimate, float(self._errors[place]), 0.0)
        if self._acceleration is None:
            return column
        rounding = max(rounding, _TIED * column.middle_spread())
        return BiasCorrected.of(column, estimate, rounding, self._acceleration[place])

    def _pivot_columns(self) -> Iterator[BootstrapDistribution]:
        if self._pivots is None:
            raise ValueError(
                "method='studentized' needs a standard error for each resample; call bootstrap "
                "with studentize=True for a named statistic, or with a function that gives it"
            )
        defined, undefined = _count_defined(self._pivots)
        if undefined > self.n_undefined:
            warn(
                f"{undefined:,} of {len(self._pivots):,} resamples have a standard error that is "
                "zero or undefined; the studentized interval describes only the rest"
            )
        return self._columns(self._pivots, defined)


def _decoded(values: Floats, encodings: tuple[Encoding, ...]) -> Any:
    """One or many of the statistic, in the data's types. A scalar for a scalar."""
    if len(set(encodings)) < 2:
        return decode_position(values[()], encodings[0] if encodings else None)
    return decode_columns(values.reshape(-1, len(encodings)), encodings).reshape(values.shape)


def _count_defined(table: Floats) -> tuple[list[int], int]:
    """The finite values in each column, and the rows that are not wholly finite."""
    is_finite = np.isfinite(table)
    defined = [int(np.count_nonzero(column)) for column in is_finite.T]
    if min(defined) == len(table):
        return defined, 0
    return defined, len(table) - int(np.count_nonzero(is_finite.all(axis=1)))
