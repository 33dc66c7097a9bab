"""Dates and durations of any library as NumPy's, and NumPy's to and from days."""

from __future__ import annotations

import datetime
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import TIME_TYPES, as_array, is_missing
from fastnp._core.frames import as_series, in_memory
from fastnp._types import Data, Floats

_TICKS_IN_A_DAY = {
    "D": 1, "h": 24, "m": 1440, "s": 86_400,
    "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9,
}  # fmt: skip
# Past this many days, floats are over a nanosecond apart, so times are taken to the microsecond.
DAYS_TO_THE_NANOSECOND = 32


class Times(NamedTuple):
    """Dates or durations. Dates that had a zone are in UTC."""

    ticks: NDArray[Any]
    zone: datetime.tzinfo | None = None


def read_times(data: Data, name: str) -> Times | None:
    """The dates or durations in `data`, or `None` if it holds none."""
    data = in_memory(data)
    series = as_series(data)
    if series is not None and getattr(series.dtype, "time_zone", None):
        example = series.drop_nulls().head(1).to_list()
        empty = getattr(getattr(data, "dtype", None), "tz", datetime.UTC)
        return Times(series.to_numpy(), example[0].tzinfo if example else empty)
    array = as_array(data, name)
    if array.dtype.kind == "O":
        return _from_objects(array, name)
    return Times(_in_known_unit(array, name)) if array.dtype.kind in "Mm" else None


def to_days(ticks: NDArray[Any]) -> Floats:
    """Days since 1970, or of duration. One instant gives one float, whatever its unit."""
    per_day = _TICKS_IN_A_DAY[np.datetime_data(ticks.dtype)[0]]
    counts = ticks.astype(np.int64)
    rest = np.fmod(counts, per_day)
    whole = (counts - rest) // per_day
    if per_day == _TICKS_IN_A_DAY["ns"]:
        rest = np.where(np.abs(whole) < DAYS_TO_THE_NANOSECOND, rest, (rest + 500) // 1000 * 1000)
    return np.where(np.isnat(ticks), np.nan, whole + rest / per_day)


def from_days(days: Floats, kind: str, unit: str) -> NDArray[Any]:
    """The nearest dates (kind "M") or durations ("m") in `unit`. What it cannot hold is NaT."""
    per_day = _TICKS_IN_A_DAY[unit]
    held = np.abs(days) < 2**63 // per_day - 1
    rest, whole = np.modf(np.where(held, days, 0.0))
    counts = whole.astype(np.int64) * per_day + np.rint(rest * per_day).astype(np.int64)
    return np.where(held, counts, np.iinfo(np.int64).min).view(f"{kind}8[{unit}]")


def _in_known_unit(ticks: NDArray[Any], name: str) -> NDArray[Any]:
    kind, unit = ticks.dtype.kind, np.datetime_data(ticks.dtype)[0]
    if kind == "m" and unit in ("Y", "M"):
        raise ValueError(f"{name} is in months or years, whose lengths vary; give it in days")
    if unit not in _TICKS_IN_A_DAY:
        unit = "D" if unit in ("Y", "M", "W", "generic") else "ns"
    return ticks.astype(f"{kind}8[{unit}]", copy=False)


def _from_objects(objects: NDArray[Any], name: str) -> Times | None:
    items = objects.ravel().tolist()
    if not any(issubclass(kind, TIME_TYPES) for kind in set(map(type, items))):
        return None
    present = np.array([not _is_gap(item) for item in items])
    items = objects.ravel()[present].tolist()
    if not items:
        return None
    zones = [getattr(item, "tzinfo", None) for item in items]
    if len({zone is None for zone in zones}) > 1:
        raise TypeError(f"{name} mixes dates with and without a time zone; give all of them one")
    scalars = [_as_numpy(item, name) for item in items]
    if len(set(map(type, scalars))) > 1:
        raise TypeError(f"{name} mixes dates with durations; pass one or the other")
    known = _in_known_unit(np.array(scalars), name)
    ticks = np.full(present.shape, "NaT", dtype=known.dtype)
    ticks[present] = known
    return Times(ticks.reshape(objects.shape), zones[0] if known.dtype.kind == "M" else None)


def _is_gap(item: Any) -> bool:
    return is_missing(item) or (isinstance(item, float) and math.isnan(item))


def _as_numpy(item: Any, name: str) -> np.datetime64 | np.timedelta64:
    item = getattr(item, "asm8", item)  # pandas' scalars, with their nanoseconds
    if isinstance(item, np.datetime64 | np.timedelta64):
        return item
    if isinstance(item, datetime.datetime) and item.tzinfo is not None:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(item, datetime.date):
        return np.datetime64(item)
    if isinstance(item, datetime.time):  # the duration since midnight
        midnight = datetime.datetime.min
        item = datetime.datetime.combine(midnight, item, None) - midnight
    if isinstance(item, datetime.timedelta):
        return np.timedelta64(item)
    raise TypeError(f"{name} mixes dates or durations with {item!r}; pass one type")
