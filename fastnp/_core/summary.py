"""Tables that read well in a terminal and in a notebook."""

from __future__ import annotations

import datetime
import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastnp._core.result import Frozen
from fastnp._core.tidy import UNITS, Quantity, unit_for
from fastnp._types import Floats

# Columns by their headings. The first names the rows.
Table = Mapping[str, Iterable[Any]]

# Without these classes, a notebook sets whatever lies between two dollar signs as mathematics.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
_LEAST_PVALUE = 1e-16
_HEADINGS = {
    "standard_error": "std. error",
    "low": "2.5%",
    "high": "97.5%",
    "pvalue": "p-value",
    "statistic": "F",
    "test_df": "test df",
    "r_hat": "R-hat",
    "effective_size": "eff. size",
}


class Summary(Frozen):
    """A title, some facts about a result, tables and notes."""

    title: str
    facts: dict[str, Any]
    tables: Sequence[Table]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        lines = [self.title, *self._fact_lines()]
        for table in self.tables:
            rows = _cells(table)
            first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
            header, *body = (
                "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
                for name, *cells in rows
            )
            lines += ["", header, "-" * len(header), *map(str.rstrip, body)]
        return "\n".join([*lines, "", *self.notes] if self.notes else lines)

    def _repr_html_(self) -> str:
        parts = [_wrap("strong", [self.title]), _wrap("div", self._fact_lines())]
        for header, *rows in map(_cells, self.tables):
            body = "".join(f"<tr>{_wrap('th', row[:1])}{_wrap('td', row[1:])}</tr>" for row in rows)
            head = f"<tr>{_wrap('th', header)}</tr>"
            parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        return f'<div class="{_NO_MATHEMATICS}">{"".join(parts)}{_wrap("div", self.notes)}</div>'

    def _fact_lines(self) -> list[str]:
        return [f"{name}: {as_text(value)}" for name, value in self.facts.items()]


def size_facts(rows: int, effective_size: float) -> dict[str, Any]:
    """How much data there was."""
    return {"rows": rows} | ({} if effective_size == rows else {"effective size": effective_size})


def spans_table(quantities: Sequence[Quantity], bandwidths: Floats, ends: Floats) -> dict[str, Any]:
    """The bandwidth of each quantity, and its least and greatest values."""
    least, greatest = zip(*map(Quantity.decode, quantities, ends), strict=True)
    widths = [each.span.decode(width) for each, width in zip(quantities, bandwidths, strict=True)]
    return {"bandwidth": widths, "least": least, "greatest": greatest}


def as_text(value: Any, unit: str | None = None) -> str:
    """A value as a report shows it, in `unit` if it is a duration. `None` is an empty cell."""
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value:.5g}"
    if (days := _days(value)) is not None:
        unit = unit or unit_for(days)
        return f"{as_text(days / UNITS[unit])} {unit}"
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, datetime.datetime) and value == value:  # but not NaT
        text = f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")
        return f"{text} {value:%Z}".rstrip()
    return "" if value is None else str(value)


def headed(tidy: Mapping[str, Any]) -> Table:
    """The columns of a tidy table, with the headings and the digits that a reader needs."""
    table = {_HEADINGS.get(name, name): values for name, values in tidy.items()}
    if "pvalue" in tidy:
        table["p-value"] = [
            f"<{_LEAST_PVALUE:g}" if pvalue < _LEAST_PVALUE else f"{pvalue:.3g}"
            for pvalue in tidy["pvalue"]
        ]
    return table


def _days(value: Any) -> float | None:
    if isinstance(value, np.timedelta64 | datetime.timedelta):
        return float(np.timedelta64(value) / np.timedelta64(1, "D"))
    return None


def _cells(table: Table) -> list[list[str]]:
    """The texts of each row. Durations share a unit, so that they can be compared."""
    rows = [tuple(table), *zip(*table.values(), strict=True)]
    lengths = sorted(abs(days) for row in rows for days in map(_days, row) if days and days == days)
    unit = unit_for(lengths[len(lengths) // 2]) if lengths else None
    return [[as_text(value, unit) for value in row] for row in rows]


def _wrap(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
