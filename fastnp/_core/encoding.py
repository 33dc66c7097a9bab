"""Categories, dates and durations as floats, and back. The mathematics sees only the floats."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import TIME_TYPES, as_array, as_floats
from fastnp._core.frames import as_series, backend_of, in_memory
from fastnp._core.labels import factorize
from fastnp._core.options import read_choice
from fastnp._core.times import DAYS_TO_THE_NANOSECOND, Times, from_days, read_times, to_days
from fastnp._types import Data, Floats

_MOST_LISTED = 20
# In days. Whole microseconds would leave a shorter duration few digits.
_MILLISECOND = 1e-3 / 86_400


@dataclass(frozen=True)
class Levels:
    """The levels of a factor. The code of each is its position."""

    labels: tuple[Any, ...]
    unseen: tuple[int, ...] = ()  # the codes of those that only other groups have

    def encode(self, values: Data, name: str) -> Floats:
        """The code of each label, in the shape of `values`, and NaN where it is missing."""
        values = in_memory(values)
        shape: tuple[int, ...] = (-1,)
        if as_series(values) is None and not self._is_list_of_tuples(values):
            values = as_array(values, name, exact=True)
            shape, values = values.shape, values.reshape(-1)
        codes, labels = factorize(values, name)
        known = {label: code for code, label in enumerate(self.labels)}
        for label in labels:
            if label not in known:
                raise unknown_level(name, label, self.labels)
        places = np.array([*(known[label] for label in labels), np.nan])
        if self.unseen:
            places[np.isin(places, self.unseen)] = np.nan
        return places[codes].reshape(shape)

    def decode(self, codes: Data) -> Any:
        """The label of each code, and `None` for NaN."""
        labels = np.fromiter((*self.labels, None), dtype=object)
        return labels[np.nan_to_num(codes, nan=-1).astype(np.int64)]

    def _is_list_of_tuples(self, values: Data) -> bool:
        return isinstance(values, list) and any(isinstance(each, tuple) for each in self.labels)


@dataclass(frozen=True)
class Time:
    """Dates as days since 1970, or durations as days."""

    is_date: bool
    unit: str = "us"  # NumPy's name for the data's resolution
    zone: datetime.tzinfo | None = None
    backend: str | None = None

    @classmethod
    def of(cls, times: Times, data: Data) -> Time:
        """The encoding of `data`, of which `read_times` made `times`."""
        dtype = times.ticks.dtype
        return cls(dtype.kind == "M", np.datetime_data(dtype)[0], times.zone, backend_of(data))

    @property
    def span(self) -> Time:
        """The encoding of differences."""
        return Time(False, self.unit)

    @property
    def noun(self) -> str:
        """What messages call such values. Two encodings with one noun have one scale."""
        if not self.is_date:
            return "durations"
        return "dates" if self.zone is None else "dates with a time zone"

    def encode(self, values: Data, name: str) -> Floats:
        """`values` in days, in their own shape, and NaN where one is missing."""
        times = read_times(values, name)
        if times is None:
            array = as_array(values, name)
            if (factorize(array.reshape(-1), name)[0] < 0).all():
                return np.full(array.shape, np.nan)
            found = repr(array.flat[0].item() if array.dtype.kind != "O" else array.flat[0])
        else:
            found = Time.of(times, values).noun
            if found == self.noun or np.isnat(times.ticks).all():
                return to_days(times.ticks)
        raise TypeError(
            f"{name} must hold {self.noun}, such as {self._example}, to match the data; got {found}"
        )

    def encode_span(self, value: Data, name: str) -> Any:
        """A duration in days: a float, or an array for several."""
        days = self.span.encode(value, name)
        return days if days.ndim else float(days)

    def decode(self, days: Data) -> Any:
        """Days as the data's type: NumPy's, unless they need a zone. NaN and infinity give NaT.

        The unit is the data's where that holds every answer, and otherwise microseconds,
        or nanoseconds for short durations.
        """
        days = np.asarray(days, dtype=np.float64)
        kind = "M" if self.is_date else "m"
        ticks = from_days(days, kind, "us")
        is_brief = self.unit == "us" and not (np.abs(days) > _MILLISECOND).any()
        if self.unit != "ns" and not is_brief:
            coarse = ticks.astype(f"{kind}8[{self.unit}]")
            ticks = coarse if np.array_equal(coarse, ticks, equal_nan=True) else ticks
        elif (is_short := np.abs(days) < DAYS_TO_THE_NANOSECOND).any():
            fine = np.where(is_short, from_days(days, kind, "ns"), ticks)
            is_held = np.array_equal(fine.astype(ticks.dtype)[~is_short], ticks[~is_short], True)
            if is_held and not np.array_equal(fine, ticks, equal_nan=True):
                ticks = fine
        return self.in_zone(ticks)

    def decode_span(self, days: Data) -> Any:
        """Days as durations."""
        return self.span.decode(days)

    def rounded(self, days: Floats) -> Floats:
        """The nearest days that `decode` gives exactly. Infinity stays."""
        return np.where(np.isinf(days), days, self.span.encode(self.span.decode(days), "days"))

    def in_zone(self, ticks: NDArray[Any]) -> Any:
        """NumPy's dates, which are in UTC, in the data's zone. A scalar for a scalar."""
        if self.zone is None:
            return ticks[()]
        if self.backend == "pandas":
            import pandas

            index = pandas.DatetimeIndex(ticks.ravel(), tz="UTC").tz_convert(self.zone)
            return index if ticks.ndim == 1 else index.to_numpy(object).reshape(ticks.shape)[()]
        dates = [
            date and date.replace(tzinfo=datetime.UTC).astimezone(self.zone)
            for date in ticks.astype("M8[us]").ravel().tolist()
        ]
        return np.array(dates, dtype=object).reshape(ticks.shape)[()]

    @property
    def _example(self) -> str:
        if not self.is_date:
            return "np.timedelta64(7, 'D')"
        if self.zone is None:
            return "np.datetime64('2024-03-01')"
        return f"pd.Timestamp('2024-03-01', tz='{self.zone}')"


Encoding: TypeAlias = Levels | Time | None


def is_time(value: Data) -> bool:
    """Whether `value` is a date or a duration, or holds any."""
    if value is None or isinstance(value, float | int | str):
        return False
    if isinstance(value, list | tuple):
        return any(map(is_time, value))
    return isinstance(value, TIME_TYPES) or read_times(value, "the value") is not None


def read_position(values: Data, encoding: Encoding, name: str) -> Floats:
    """Places on a column's axis, such as queries, edges and knots, as floats of the same shape."""
    return as_floats(values, name) if encoding is None else encoding.encode(values, name)


def read_span(value: Data, encoding: Encoding, name: str) -> Any:
    """A distance along a column's axis, such as a period: a float, or an array for several."""
    if isinstance(encoding, Levels):
        raise TypeError(f"{name} has no meaning for a column of categories; leave it out")
    span = read_position(value, span_of(encoding), name)
    return span if span.ndim else float(span)


def read_scale(scale: Any, encoding: Encoding) -> str:
    """The scale of a column's axis: "linear" or "log"."""
    scale = read_choice(scale, "scale", ("linear", "log"))
    if scale == "log" and isinstance(encoding, Time) and encoding.is_date:
        raise ValueError("scale='log' has no meaning for dates; subtract a start from them")
    return scale


def decode_position(floats: Any, encoding: Encoding) -> Any:
    """What `read_position` would read as these floats."""
    return floats if encoding is None else encoding.decode(floats)


def decode_span(floats: Any, encoding: Encoding) -> Any:
    """What `read_span` would read as these floats."""
    return decode_position(floats, span_of(encoding))


def decode_columns(floats: Floats, encodings: Sequence[Encoding]) -> Any:
    """An array with an encoding for each place on its last axis. Mixed types give objects."""
    if len(set(encodings)) == 1:
        return decode_position(floats, encodings[0])
    objects = np.empty(floats.shape, dtype=object)
    for j, encoding in enumerate(encodings):
        column = decode_position(floats[..., j].ravel(), encoding)
        # One by one, since NumPy would cast nanoseconds to integers.
        objects[..., j] = np.fromiter(column, object, len(column)).reshape(floats.shape[:-1])
    return objects


def span_of(encoding: Encoding) -> Time | None:
    """The encoding of the differences of such values."""
    return encoding.span if isinstance(encoding, Time) else None


def noun_of(encoding: Encoding) -> str:
    """What messages call such values. Two columns of one noun are on one scale."""
    if isinstance(encoding, Time):
        return encoding.noun
    return "numbers" if encoding is None else "categories"


def unknown_level(name: str, label: Any, known: Sequence[Any]) -> ValueError:
    """The refusal of a level that a factor's data did not have."""
    return ValueError(
        f"{name} has the level {label!r}, which the data did not have; "
        f"the known levels are {listed(known)}"
    )


def listed(known: Sequence[Any]) -> str:
    """The first of `known`, for a message."""
    more = len(known) - _MOST_LISTED
    return f"{list(known[:_MOST_LISTED])}" + (f" and {more:,} more" if more > 0 else "")
