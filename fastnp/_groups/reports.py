"""Tables and pictures of many groups."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.plotting import Style, series_styles, with_legend
from fastnp._core.result import brief
from fastnp._core.summary import Summary, as_text
from fastnp._core.tables import make_frame
from fastnp._groups.stacking import concatenated
from fastnp._types import Ints

if TYPE_CHECKING:
    from fastnp._groups.result import Grouped

_MOST_LINES, _MOST_ERRORS, _MOST_DRAWN = 20, 5, 10


def summarise(fits: Grouped) -> Summary:
    """The facts that each group's `repr` shows."""
    shown, errors = fits._sound[:_MOST_LINES], list(fits.errors.items())
    facts = [fits._result(group)._describe() for group in shown]
    table = _label_columns(fits, np.array(shown), facts[0])
    for key in dict.fromkeys(key for each in facts for key in each):
        table[key] = [_cell(each.get(key)) for each in facts]
    notes = [f"{_text(label)}: {message}." for label, message in errors[:_MOST_ERRORS]]
    if len(errors) > _MOST_ERRORS:
        notes.append(f"See errors for the {len(errors) - _MOST_ERRORS:,} others.")
    if len(fits._sound) > len(shown):
        notes.append(f"These are the first {len(shown)} groups; to_frame() has them all.")
    title = f"{fits._kind.__name__} by {', '.join(fits._names)}"
    return Summary(title, {"groups": len(fits), "with no result": len(errors)}, [table], notes)


def _cell(value: Any) -> Any:
    return brief(value) if isinstance(value, np.ndarray | list) else value


def tabulate(fits: Grouped, backend: Any, options: dict[str, Any]) -> Any:
    """The groups' tables, end to end."""
    base = fits._from_batch("table", **options)
    parts = fits._each(base, lambda group, result: ([group], result.to_frame(dict, **options)))
    if base is not None:
        assert fits._batch is not None
        covered = np.flatnonzero(fits._batch.covers)
        parts.insert(0, (covered, {name: each[covered].ravel() for name, each in base.items()}))
    lengths = [len(next(iter(table.values()))) for _, table in parts]
    owners = [
        np.repeat(groups, size // max(len(groups), 1))
        for (groups, _), size in zip(parts, lengths, strict=True)
    ]
    tables = [table for _, table in parts]
    if fits._failures:
        owners, tables = [*owners, np.array(list(fits._failures))], [*tables, {}]
        lengths.append(len(fits._failures))
    groups = np.concatenate(owners)
    order = np.argsort(groups, kind="stable")
    names = dict.fromkeys(name for table in tables for name in table)
    columns = {
        name: concatenated([table.get(name) for table in tables], lengths)[order] for name in names
    }
    return make_frame(_label_columns(fits, groups[order], columns) | columns, backend)


def _label_columns(fits: Grouped, groups: Ints, taken: Iterable[str]) -> dict[str, Any]:
    """A column for each of `by`'s, which gains an underscore if its name is taken."""
    columns: dict[str, Any] = {}
    labels = zip(*fits.labels, strict=True) if len(fits._names) > 1 else [fits.labels]
    for name, values in zip(fits._names, labels, strict=True):
        while name in taken or name in columns:
            name += "_"
        kinds = set(map(type, values))
        if len(kinds) > 1 and not kinds <= {int, float}:  # few libraries hold mixed columns
            values = tuple(map(str, values))
        columns[name] = concatenated([values], [len(values)])[groups]
    return columns


def plot(fits: Grouped, ax: Any, band: bool, labels: Iterable[Any] | None, style: Style) -> Any:
    """Each group in a colour of its own."""
    first = (fits.labels[group] for group in fits._sound[:_MOST_DRAWN])
    chosen = list(first if labels is None else labels)
    if not chosen:
        raise ValueError("labels is empty; name at least one group, or leave it out")
    styles = series_styles([_text(label) for label in chosen], style)
    for index, (label, own) in enumerate(zip(chosen, styles, strict=True)):
        ax = fits[label].plot(ax, band=band, **{"color": f"C{index}"} | own)
    title = ", ".join(fits._names)
    if labels is None and len(fits._sound) > len(chosen):
        title += f" ({len(chosen)} of {len(fits):,})"
    for axes in np.ravel(ax):
        if axes.get_legend() is not None:
            with_legend(axes, styles[0], len(chosen), title)
    return ax


def _text(label: Any) -> str:
    return ", ".join(map(as_text, label)) if isinstance(label, tuple) else as_text(label)
