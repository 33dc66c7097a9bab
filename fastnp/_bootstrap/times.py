"""Dates and durations in a bootstrap: what a user's function gets, and what each answer is in."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from fastnp._bootstrap.assembly import Recipe
from fastnp._bootstrap.inputs import Dataset
from fastnp._bootstrap.statistic import Statistic
from fastnp._core.encoding import Encoding, Time, noun_of, span_of
from fastnp._core.times import from_days, read_times, to_days
from fastnp._types import Floats

_IN_THE_DATAS_UNITS = ("mean", "median", "quantile", "trimmed_mean")


def has_times(samples: list[Dataset]) -> bool:
    """Whether any column holds dates or durations."""
    return any(any(rows.encodings) for rows in samples)


class TimedFunction:
    """A user's function, which takes and gives NumPy's dates and durations, as one of days."""

    def __init__(self, function: Callable[..., Any], samples: list[Dataset]) -> None:
        self.__wrapped__ = function  # which gives this its signature
        self._times = [_shared_time(columns) for columns in _by_array(samples)]
        self.encoding: Time | None = None  # of the function's value, once it has been called

    def __call__(self, *arrays: Floats) -> Any:
        return self.in_days(self.__wrapped__(*self.arguments(*arrays)))

    def arguments(self, *arrays: Floats) -> Iterator[Any]:
        """These arrays of days, as the function takes them."""
        # A function of two groups gets the same arrays twice over.
        return map(_as_times, arrays, self._times * len(arrays))

    def in_days(self, value: Any) -> Any:
        """A value that the function returned."""
        times = None if isinstance(value, float) else read_times(value, "the value of statistic")
        if times is None:
            return value
        time = Time.of(times, value)
        like = (each for each in self._times if each and each.is_date == time.is_date)
        self.encoding = next(like, time)
        return to_days(times.ticks)


def value_encodings(
    recipe: Recipe, samples: list[Dataset], statistic: Statistic
) -> tuple[Encoding, ...]:
    """The encoding of each value of the statistic. Variances and slopes are numbers, in days."""
    arrays = _by_array(samples)
    if isinstance(recipe.function, TimedFunction):
        columns: list[Encoding] = [recipe.function.encoding]
    elif recipe.name == "ratio":
        _refuse_dates([each for array in arrays for each in array], "statistic='ratio'")
        above, below = arrays if len(arrays) == 2 else (arrays[0][:1], arrays[0][1:])
        places = range(max(len(above), len(below)))
        columns = [None if below[j % len(below)] else above[j % len(above)] for j in places]
    elif recipe.name in ("correlation", "slope"):
        columns = [None]
    else:
        columns = _one_sample_encodings(recipe, arrays)
    if statistic.no_effect is not None:
        if is_ratio := statistic.no_effect == 1:
            _refuse_dates(columns, "contrast='ratio'")
        columns = [None if is_ratio else span_of(each) for each in columns]
    return tuple(columns) * (statistic.estimate.size // len(columns))


def _one_sample_encodings(recipe: Recipe, arrays: list[tuple[Encoding, ...]]) -> list[Encoding]:
    if recipe.as_numpy:  # which pools the columns
        arrays = [(each,) for array in arrays for each in array]
    nouns = list(dict.fromkeys(", ".join(map(noun_of, array)) for array in arrays))
    if len(nouns) > 1:
        raise TypeError(f"data holds both {nouns[0]} and {nouns[1]}; give them one type")
    if recipe.name in _IN_THE_DATAS_UNITS:
        return list(arrays[0])
    return [span_of(each) if recipe.name == "std" else None for each in arrays[0]]


def _by_array(samples: list[Dataset]) -> list[tuple[Encoding, ...]]:
    return [
        encodings or (None,) * array[0].size
        for rows in samples
        for array, encodings in zip(rows.arrays, rows.encodings, strict=True)
    ]


def _shared_time(columns: tuple[Encoding, ...]) -> Time | None:
    """The encoding of an array that is all times of one kind. Any other array stays in days."""
    time = columns[0]
    if not isinstance(time, Time) or len(set(map(noun_of, columns))) > 1:
        return None
    # NumPy would round a mean of whole days to a whole day.
    return time if time.unit == "ns" else dataclasses.replace(time, unit="us")


def _as_times(days: Floats, time: Time | None) -> Any:
    return days if time is None else from_days(days, "M" if time.is_date else "m", time.unit)


def _refuse_dates(encodings: list[Encoding], option: str) -> None:
    if any(isinstance(each, Time) and each.is_date for each in encodings):
        raise TypeError(f"{option} has no meaning for dates; subtract a start from them")
