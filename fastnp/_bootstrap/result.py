"""The result of a bootstrap."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._bootstrap import reports
from fastnp._bootstrap.execution import Job
from fastnp._bootstrap.inference import Inference, Saved
from fastnp._bootstrap.statistic import Statistic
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
from fastnp._core.options import read_choice, read_flag, read_fraction
from fastnp._core.result import Result
from fastnp._core.summary import Summary
from fastnp._types import Data, Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ALTERNATIVES = ("two-sided", "less", "greater")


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
    block_length : float, tuple or None
        The mean length of the blocks, as given or chosen; a tuple for independent samples.
    """

    estimate: Any
    replicates: Any
    n_undefined: int
    block_length: Any
    _encodings: tuple[Encoding, ...]  # of each value, if any is a date or a duration
    _names: reports.Names
    _inference: Inference  # with times in days

    @classmethod
    def _of(
        cls,
        job: Job,
        results: list[Floats],
        names: reports.Names,
        encodings: tuple[Encoding, ...],
        block_length: Any,
    ) -> Bootstrap:
        statistic, (replicates, *pivots) = job.statistic, results
        errors = job.studentizer.errors(None)[1][0] if job.studentizer else None
        inference = Inference(statistic, replicates, pivots[0] if pivots else None, errors)
        undefined = inference.n_undefined
        if not all(map(math.isfinite, statistic.estimate.tolist())):
            warn("the statistic of data is itself undefined or too large, so its interval is NaN")
        elif undefined:
            warn(
                f"{undefined:,} of {len(replicates):,} replicates are undefined (NaN or infinite); "
                "standard errors and intervals describe only the rest"
            )
        return cls._from(inference, names, encodings if any(encodings) else (), block_length)

    @classmethod
    def _from(
        cls,
        inference: Inference,
        names: reports.Names,
        encodings: tuple[Encoding, ...],
        block_length: Any,
    ) -> Bootstrap:
        statistic = inference.statistic
        replicates = inference.replicates.reshape(-1, *statistic.shape)
        return cls(
            _decoded(statistic.estimate.reshape(statistic.shape), encodings),
            _decoded(replicates, encodings),
            inference.n_undefined,
            block_length,
            encodings,
            names,
            inference,
        )

    @property
    def _statistic(self) -> Statistic | Saved:
        return self._inference.statistic

    @property
    def standard_error(self) -> Any:
        """The standard deviation of the replicates, with `ddof=1`."""
        return self._as_spans(self._inference.moments[1])

    @property
    def bias(self) -> Any:
        """The mean of the replicates less the estimate."""
        return self._as_spans(self._inference.moments[0])

    def confidence_interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: str = "auto",
        alternative: str = "two-sided",
        simultaneous: bool = False,
    ) -> Interval:
        """An interval for each value of the statistic.

        Parameters
        ----------
        confidence_level : float
        method : {"auto", "bca", "percentile", "basic", "normal", "studentized"}
            "auto" is BCa, or the percentile interval of a quantile, widened for few rows, clusters
            or blocks; for a rate it is Jeffreys'.
            "normal" is centred on the estimate less the bias. "studentized" needs `studentize`.
            "auto" and "bca" are "percentile" with a sampler, or a function that needs every row.
        alternative : {"two-sided", "less", "greater"}
            "less" gives `(-inf, high)`, and "greater" gives `(low, inf)`.
        simultaneous : bool
            Whether the intervals hold together, over every arm, column and level.
        """
        ends = self._limits(confidence_level, method, alternative, simultaneous)
        return Interval(*(_decoded(self._shaped(end), self._encodings) for end in ends))

    def pvalue(
        self,
        null: Data = None,
        *,
        method: str = "auto",
        alternative: str = "two-sided",
        simultaneous: bool = False,
    ) -> Any:
        """The least 1 - `confidence_level` at which the interval leaves out `null`.

        It is never under 1 / (n_resamples + 1), which is all that the replicates can show, except
        by the normal method. `null` is one number, or one for each value of the statistic. By
        default it is no effect: 1 for `contrast="ratio"`, and otherwise 0. With
        `simultaneous`, p-values are adjusted for the number of values and their correlation.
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
        for place, each in self._inference.methods(method, read_flag(simultaneous, "simultaneous")):
            # An end that only rounding parts from the null is tied with it, in any units.
            null, rounding = values[place], roundings[place]
            lower, upper = each.tails(null + rounding)[0], each.tails(null - rounding)[1]
            sides = {"greater": lower, "less": upper, "two-sided": 2 * min(lower, upper)}
            pvalues[place] = sides[alternative]
        if simultaneous:
            pvalues = self._inference.family.adjusted(pvalues, alternative)
        least = 0 if method == "normal" else 1 / np.add(self._inference.defined, 1)
        return self._shaped(np.clip(pvalues, least, 1))

    def summary(self) -> Summary:
        """A table of the statistic's values, with their bias, errors and intervals."""
        return reports.summarise_bootstrap(self)

    def to_frame(
        self,
        backend: Any = None,
        *,
        confidence_level: float = 0.95,
        method: str = "auto",
        simultaneous: bool = False,
    ) -> Any:
        """A row for each arm, level and column. A contrast has p-values too."""
        return reports.tabulate_bootstrap(self, backend, confidence_level, method, simultaneous)

    def plot(
        self, ax: Axes | None = None, *, band: bool = True, simultaneous: bool = False, **style: Any
    ) -> Axes:
        """Draw the interval over the replicates; or an interval for each of several values."""
        return reports.plot_bootstrap(self, ax, band, simultaneous, style)

    def _describe(self) -> dict[str, Any]:
        return {
            "statistic": self._names.title,
            "estimate": self.estimate,
            "standard_error": self.standard_error,
            "n_resamples": len(self.replicates),
        } | {
            name: fact for name in ("block_length", "n_undefined") if (fact := getattr(self, name))
        }

    def _limits(
        self, confidence_level: float, method: str, alternative: str, simultaneous: bool = False
    ) -> Interval:
        level = read_fraction(confidence_level, "confidence_level")
        read_choice(alternative, "alternative", _ALTERNATIVES)
        alpha, size = 1 - level, self._statistic.estimate.size
        if read_flag(simultaneous, "simultaneous"):
            alpha = self._inference.family.each_alpha(alpha, alternative)
        tail = alpha / 2 if alternative == "two-sided" else alpha
        lows, highs = [math.nan] * size, [math.nan] * size
        for place, each in self._inference.methods(method, simultaneous):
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
            return np.array(statistic.no_effect or 0.0)
        if len(set(encodings)) < 2:
            return read_position(null, encodings[0] if encodings else None, "null")
        nulls = np.broadcast_to(np.array(null, dtype=object), statistic.shape).flat
        pairs = zip(nulls, encodings, strict=True)
        return np.reshape([read_position(*pair, "null") for pair in pairs], statistic.shape)


def _decoded(values: Floats, encodings: tuple[Encoding, ...]) -> Any:
    """One or many of the statistic, in the data's types. A scalar for a scalar."""
    if len(set(encodings)) < 2:
        return decode_position(values[()], encodings[0] if encodings else None)
    return decode_columns(values.reshape(-1, len(encodings)), encodings).reshape(values.shape)
