"""Ticks for an axis of dates or durations, which are drawn in days. It imports Matplotlib."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np
from matplotlib import dates, ticker

from fastnp._core.encoding import Time
from fastnp._core.tidy import UNITS, unit_for

# Ticks for a log scale: 1, 10 and 100 of each unit, as far as the next.
_DECADES = np.array(
    [
        count * length
        for length, longer in zip(UNITS.values(), [np.inf, *UNITS.values()], strict=False)
        for count in (1, 10, 100, 1000, 10_000)
        if count * length < longer / 2
    ]
)


def show_times(axis: Any, time: Time) -> None:
    """Days since 1970 are Matplotlib's own dates, so the user can draw more on the same axes."""
    if time.is_date:
        zone = time.zone or datetime.UTC
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, zone))
    else:
        axis.set_major_locator(_DurationLocator())
        axis.set_major_formatter(_DurationFormatter())
        axis.set_minor_locator(ticker.NullLocator())


class _DurationLocator(ticker.Locator):
    """Round numbers of one unit; on a log scale, of the unit that suits each."""

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        if axis.get_scale() == "log":
            ticks = _DECADES[(low <= _DECADES) & (high >= _DECADES)]
            if ticks.size > 1:
                return ticks
        length = UNITS[unit_for(max(-low, high))]
        locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
        return np.multiply(locator.tick_values(low / length, high / length), length)


class _DurationFormatter(ticker.Formatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        axis: Any = self.axis
        is_log = axis.get_scale() == "log"
        unit = unit_for(3.001 * x if is_log else np.abs(axis.get_view_interval()).max())
        return self.fix_minus(f"{x / UNITS[unit]:g} {unit}")
