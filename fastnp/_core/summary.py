"""A table that reads well in a terminal and in a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence
from typing import Any

from fastnp._core.result import Frozen


class Summary(Frozen):
    """A title, some facts about a fit, a table whose first column names the rows, and notes."""

    title: str
    facts: dict[str, Any]
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        table = [list(map(_text, row)) for row in (self.header, *self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table
        ]
        rule = "-" * len(lines[0])
        return "\n".join(
            [self.title, *self._fact_lines(), "", lines[0], rule, *lines[1:], *self.notes]
        )

    def _repr_html_(self) -> str:
        def wrap(tag: str, items: Sequence[Any]) -> str:
            return "".join(f"<{tag}>{html.escape(_text(item))}</{tag}>" for item in items)

        body = "".join(f"<tr>{wrap('th', row[:1])}{wrap('td', row[1:])}</tr>" for row in self.rows)
        return (
            f"<div>{wrap('strong', [self.title])}{wrap('div', self._fact_lines())}"
            f"<table><thead><tr>{wrap('th', self.header)}</tr></thead><tbody>{body}</tbody></table>"
            f"{wrap('div', self.notes)}</div>"
        )

    def _fact_lines(self) -> list[str]:
        return [f"{name}: {_text(value)}" for name, value in self.facts.items()]


def _text(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
