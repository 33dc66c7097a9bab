"""The quantities that tables and axes show, and tidy tables of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fastnp._core.columns import Columns
from fastnp._core.encoding import Encoding, span_of
from fastnp._core.intervals import Interval
from fastnp._core.tables import make_frame

_SECOND = 1 / 86_400
# Units of time in days, from the longest.
UNITS = {
    "d": 1.0,
    "h": 1 / 24,
    "min": 60 * _SECOND,
    "s": _SECOND,
    "ms": 1e-3 * _SECOND,
    "µs": 1e-6 * _SECOND,
    "ns": 1e-9 * _SECOND,
}


class Quantity(NamedTuple):
    """A name, and how the floats that fastnp works with stand for the user's values."""

    name: str
    encoding: Encoding = None

    def decode(self, floats: Any) -> Any:
        """The values in the user's type."""
        return floats if self.encoding is None else self.encoding.decode(floats)

    @property
    def span(self) -> Quantity:
        """A difference of two values, which for dates is a duration."""
        return Quantity(self.name, span_of(self.encoding))


def quantities_of(columns: Columns) -> list[Quantity]:
    """A quantity for each column."""
    return [Quantity(name, columns.encoding(j)) for j, name in enumerate(columns.labels)]


def density_of(quantities: Iterable[Quantity]) -> str:
    """What to call a density of one or two quantities."""
    times = sum(each.encoding is not None for each in quantities)
    return ("density", "density per day", "density per day²")[times]


def unit_for(days: float) -> str:
    """The longest unit of which there are at least three."""
    return next(
        (name for name, length in UNITS.items() if abs(days) >= 3 * length), "ns" if days else "d"
    )


def estimate_columns(of: Quantity, estimates: Any, errors: Any, band: Interval) -> dict[str, Any]:
    """The columns that every table of estimates has."""
    answers = {"estimate": of.decode(estimates), "standard_error": of.span.decode(errors)}
    return answers | {"low": of.decode(band.low), "high": of.decode(band.high)}


def tidy_frame(
    columns: Columns,
    points: Any,
    answers: Mapping[str, Any],
    backend: Any,
    keys: Mapping[str, Any] | None = None,
) -> Any:
    """A frame of points in these columns and of the answers there, by default in their library.

    Any `keys` come first. They and the answers keep their names, so a column that has one of those
    gains an underscore.
    """
    table = dict(keys or {})
    for quantity, floats in zip(quantities_of(columns), points.T, strict=True):
        name = quantity.name
        while name in table or name in answers:
            name += "_"
        table[name] = quantity.decode(floats)
    return make_frame(table | dict(answers), columns.backend if backend is None else backend)
