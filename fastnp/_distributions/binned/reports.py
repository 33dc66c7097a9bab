"""Tables and pictures of a histogram."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.intervals import critical_value
from fastnp._core.plotting import (
    BAND_OPACITY,
    Style,
    add_colour_bar,
    labelled_axes,
    legend_entry,
    styled,
    wants_lines,
    with_legend,
)
from fastnp._core.summary import Summary
from fastnp._core.tables import make_frame
from fastnp._core.tidy import density_of, quantities_of
from fastnp._distributions.reports import quantile_table
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastnp._distributions.binned.result import Histogram

# The lowest bar that shows in a plot, as a share of the tallest.
_VISIBLE = 0.002


def summarise_histogram(fit: Histogram) -> Summary:
    """A line for the bins of each column, and the quantiles of a lone one."""
    quantities = quantities_of(fit._columns)
    ends = [each.decode(edges[[0, -1]]) for each, edges in zip(quantities, fit._axes, strict=True)]
    bins: dict[str, Any] = {"column": fit._columns.labels, "bins": fit._shape}
    bins |= zip(("from", "to"), zip(*ends, strict=True), strict=True)
    if any(fit._logs):
        bins["scale"] = ["log" if log else "linear" for log in fit._logs]
    tables: list[Any] = [bins]
    if len(quantities) == 1 and np.isfinite(fit._edges).any():
        tables.append(quantile_table(quantities[0].name, fit.quantile))
    return Summary("Histogram", {"inside": fit.counts.sum(), "outside": fit.outside}, tables)


def tabulate_histogram(fit: Histogram, backend: Any) -> Any:
    """A row for each bin."""
    answers = bin_answers(fit.counts, fit.density, fit._errors)
    table = bin_ends(fit) | {name: values.ravel() for name, values in answers.items()}
    return make_frame(table, fit._columns.backend if backend is None else backend)


def bin_answers(counts: Any, density: Floats, errors: Floats) -> dict[str, Any]:
    """The columns that follow the ends."""
    return {"count": counts, "density": density, "standard_error": errors}


def bin_ends(fit: Histogram) -> dict[str, Any]:
    """The columns that tell each cell."""
    table, places = {}, np.indices(fit._shape).reshape(len(fit._shape), -1)
    for quantity, edges, place in zip(quantities_of(fit._columns), fit._axes, places, strict=True):
        name = quantity.name
        while f"{name}_left" in table:
            name += "_"
        table[f"{name}_left"] = quantity.decode(edges[place])
        table[f"{name}_right"] = quantity.decode(edges[place + 1])
    return table


def plot_histogram(fit: Histogram, ax: Axes | None, band: bool, style: Style) -> Axes:
    """Steps, or the cells of the first two columns."""
    quantities = quantities_of(fit._columns)[:2]
    # A bin that reaches infinity has no height and cannot be drawn.
    edges = [axis[np.isfinite(axis)] for axis in fit._axes[:2]]
    drawn = np.ix_(*(np.isfinite(axis[:-1]) & np.isfinite(axis[1:]) for axis in fit._axes[:2]))
    if not all(axis.size for axis in edges):
        raise ValueError("plot needs a finite edge; pass other bins")
    if len(quantities) == 1:
        ax = labelled_axes(ax, quantities[0], density_of(quantities), fit._logs)
        _draw_steps(ax, edges[0], fit.density[drawn], fit._errors[drawn] if band else None, style)
        if not fit._logs[0]:
            _show_bulk(ax, edges[0], fit.density[drawn])
    else:
        ax = labelled_axes(ax, quantities[0], quantities[1], fit._logs)
        shares = fit._shares.sum(axis=tuple(range(2, len(fit._shape))))
        _draw_cells(ax, edges, fit._per_volume(shares)[drawn].T, density_of(quantities), style)
    return with_legend(ax, style)


def _draw_steps(
    ax: Axes, edges: Floats, density: Floats, errors: Floats | None, style: Style
) -> None:
    steps = ax.stairs(density, edges, **styled(style, linewidth=1.5, label="histogram"))
    if errors is not None:
        margin = critical_value(0.95) * errors
        ax.stairs(
            density + margin, edges, baseline=np.maximum(density - margin, 0), fill=True,
            color=steps.get_facecolor() if steps.get_fill() else steps.get_edgecolor(),
            alpha=BAND_OPACITY, linewidth=0,
        )  # fmt: skip


def _show_bulk(ax: Axes, edges: Floats, density: Floats) -> None:
    """Widening bins around outliers would squeeze the bulk into a line."""
    seen = np.flatnonzero(density > _VISIBLE * density.max(initial=0))
    if not seen.size:
        return
    low, high = edges[seen[0]], edges[seen[-1] + 1]
    if not ax.get_autoscalex_on():  # an earlier histogram's bulk stays in view
        ax.set_xlim(min(low, ax.get_xlim()[0]), max(high, ax.get_xlim()[1]))
    elif np.diff(edges / 2).max() > high / 2 - low / 2:
        ax.set_xlim(low, high)


def _draw_cells(ax: Axes, edges: list[Floats], density: Floats, name: str, style: Style) -> None:
    from matplotlib.colors import LinearSegmentedColormap, to_rgba

    if wants_lines(style):  # see-through shades of one colour, so that others can be drawn over it
        line, rest = legend_entry(ax, style)
        ends = [to_rgba(line.get_color(), opacity) for opacity in (0, 0.9)]
        shades = LinearSegmentedColormap.from_list("shades", ends)
        ax.pcolormesh(*edges, density, **{"cmap": shades} | rest)
    else:
        add_colour_bar(ax, ax.pcolormesh(*edges, density, **styled(style, cmap="Blues")), name)
