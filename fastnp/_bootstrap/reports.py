"""Tables and pictures of a bootstrap."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastnp._core.encoding import noun_of
from fastnp._core.intervals import Interval
from fastnp._core.plotting import (
    Style,
    draw_curve,
    draw_intervals,
    labelled_axes,
    name_rows,
    series_styles,
    styled,
    with_legend,
)
from fastnp._core.summary import Summary, headed
from fastnp._core.tables import make_frame
from fastnp._core.tidy import Quantity
from fastnp._types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastnp._bootstrap.result import Bootstrap

_BINS = 50
# The share of the axes that replicates fill, which leaves room for the legend.
_HEIGHT = 0.8
# More levels than this are drawn as a curve.
_MOST_DOTTED_LEVELS = 11


class Names(NamedTuple):
    """What a statistic's values are. They run through the columns, then levels, then arms."""

    statistic: str
    columns: tuple[str, ...] = ()
    levels: tuple[float, ...] = ()
    contrast: str = ""
    backend: str | None = None  # the data's library
    groups: tuple[Any, ...] = ()  # the arms, if a control was named
    control: str = ""

    @property
    def level_name(self) -> str:
        """What `q` means."""
        return "trim" if self.statistic == "trimmed_mean" else "quantile"

    @property
    def title(self) -> str:
        """What all the values have in common."""
        title = self.statistic
        if len(self.levels) == 1:
            title = f"{self.levels[0]:g} {title}"
        if len(self.columns) == 1:
            title = f"{title} of {self.columns[0]}"
        return f"{title}, {self.contrast}" if self.contrast else title

    def keys(self, size: int) -> dict[str, Any]:
        """The arm, the column and the level of each of `size` values, or else its place."""
        arms, levels = len(self.groups) or 1, len(self.levels) or 1
        width, keys = size // (arms * levels), dict[str, Any]()
        if self.groups:
            keys["group"] = [label for label in self._plain_groups for _ in range(size // arms)]
        if len(self.columns) == width:
            keys["column"] = list(self.columns) * (arms * levels)
        elif width > 1:
            keys["index"] = list(range(width)) * (arms * levels)
        if self.levels:
            keys[self.level_name] = np.tile(np.repeat(self.levels, width), arms)
        return keys

    def series(self, width: int) -> list[str]:
        """A name for each of the `width` values at one level."""
        arms = list(map(str, self.groups)) if len(self.groups) > 1 else [""]
        count = width // len(arms)
        columns = self.columns if len(self.columns) == count else list(map(str, range(count)))
        if len(arms) == 1 or count == 1:
            return list(columns) if len(arms) == 1 else arms
        return [f"{arm}: {column}" for arm in arms for column in columns]

    @property
    def _plain_groups(self) -> tuple[Any, ...]:
        """Few libraries hold a column of tuples, or of mixed types."""
        kinds = set(map(type, self.groups))
        is_plain = kinds <= {int, float} or kinds in ({str}, {bool})
        return self.groups if is_plain else tuple(map(str, self.groups))


def contrast_word(no_effect: float | None) -> str:
    """What stands between the names of the two things compared."""
    return "over" if no_effect else "minus"


def summarise_bootstrap(result: Bootstrap) -> Summary:
    """A line for each value."""
    names, answers = result._names, _answers(result, 0.95, "auto")
    facts = {"statistic": names.title, "resamples": len(result.replicates)}
    if result.n_undefined:
        facts["undefined resamples"] = result.n_undefined
    if result.block_length:
        facts["block length"] = result.block_length
    table = names.keys(answers["estimate"].size) or {"": [names.statistic]}
    return Summary("Bootstrap", facts, [headed(table | answers)])


def tabulate_bootstrap(
    result: Bootstrap, backend: Any, confidence_level: float, method: str, simultaneous: bool
) -> Any:
    """A row for each value."""
    names, size = result._names, result._statistic.estimate.size
    table = {"statistic": [names.statistic] * size}
    if len(names.groups) > 1:
        word = contrast_word(result._statistic.no_effect)
        each = (f"{arm} {word} {names.control}" for arm in names.groups)
        table["contrast"] = [text for text in each for _ in range(size // len(names.groups))]
    elif names.contrast:
        table["contrast"] = [names.contrast] * size
    if len(set(map(noun_of, result._encodings))) > 1:
        raise TypeError(
            "to_frame needs values of one type, which these are not; bootstrap the columns of "
            "dates, of durations and of numbers apart"
        )
    table |= names.keys(size) | _answers(result, confidence_level, method, simultaneous)
    return make_frame(table, names.backend if backend is None else backend)


def _answers(
    result: Bootstrap, confidence_level: float, method: str, simultaneous: bool = False
) -> dict[str, Any]:
    answers = {name: getattr(result, name) for name in ("estimate", "bias", "standard_error")}
    answers |= result.confidence_interval(
        confidence_level, method=method, simultaneous=simultaneous
    )._asdict()
    if result._statistic.no_effect is not None:  # others have no null that goes without saying
        answers["pvalue"] = result.pvalue(method=method)
        if simultaneous or result._names.groups:
            answers["adjusted_pvalue"] = result.pvalue(method=method, simultaneous=True)
    return {name: np.ravel(values) for name, values in answers.items()}


def plot_bootstrap(
    result: Bootstrap, ax: Axes | None, band: bool, simultaneous: bool, style: Style
) -> Axes:
    """The replicates of one value, or the intervals of several."""
    estimates, names = result._statistic.estimate, result._names
    limits = None
    if band:
        limits = Interval(*np.array(result._limits(0.95, "auto", "two-sided", simultaneous)))
    if estimates.size == 1:
        return _plot_replicates(result, ax, limits, style)
    if len(names.levels) > 1:
        return _plot_levels(result, ax, estimates, limits, style)
    ax = labelled_axes(ax, _quantity(result), "")
    places = np.arange(estimates.size)
    draw_intervals(ax, places, estimates, limits, styled(style, label="estimate"), sideways=True)
    name_rows(ax, names.series(estimates.size))
    if result._statistic.no_effect is not None:
        ax.axvline(result._statistic.no_effect, color="0.6", linewidth=0.8, zorder=0)
    return with_legend(ax, style)


def _quantity(result: Bootstrap) -> Quantity:
    """Values of several types share an axis of plain numbers."""
    encodings = set(result._encodings)
    return Quantity(result._names.title, encodings.pop() if len(encodings) == 1 else None)


def _plot_replicates(
    result: Bootstrap, ax: Axes | None, limits: Interval | None, style: Style
) -> Axes:
    ax = labelled_axes(ax, _quantity(result), "share of replicates")
    look = styled(style, label="estimate")
    # Unlike `axvline`, `plot` takes the next colour.
    (line,) = ax.plot(
        result._statistic.estimate.repeat(2),
        [0, _HEIGHT],
        transform=ax.get_xaxis_transform(),
        **look,
    )
    colour, shown = (
        line.get_color(),
        next(result._inference.columns()).pilot,
    )
    if shown.size:
        edges: Any = _BINS
        if np.ptp(shown) <= _BINS * result._statistic.rounding[0]:  # one narrow bar
            edges = shown[0] + np.array([-1, 1]) * max(abs(shown[0]), 1) / 20
        ax.hist(shown, edges, weights=np.full(shown.size, 1 / shown.size), color=colour, alpha=0.3)
    if limits is not None:
        label = "_nolegend_" if "label" in style else "95% interval"
        ax.axvline(
            limits.low[0], ymax=_HEIGHT, color=colour, linestyle="--", linewidth=1, label=label
        )
        ax.axvline(limits.high[0], ymax=_HEIGHT, color=colour, linestyle="--", linewidth=1)
    ax.margins(y=1 / _HEIGHT - 1)
    return with_legend(ax, style, series=2)


def _plot_levels(
    result: Bootstrap, ax: Axes | None, estimates: Floats, limits: Interval | None, style: Style
) -> Axes:
    names = result._names
    is_trim = names.level_name == "trim"
    ax = labelled_axes(
        ax, "share cut off each tail" if is_trim else "quantile level", _quantity(result)
    )
    order = np.argsort(names.levels)
    levels, is_dotted = np.array(names.levels)[order], order.size <= _MOST_DOTTED_LEVELS
    places = np.arange(estimates.size).reshape(len(names.groups) or 1, order.size, -1)[:, order]
    places = places.swapaxes(1, 2).reshape(-1, order.size)
    looks = series_styles(names.series(len(places)), style)
    for column, look in zip(places, looks if len(places) > 1 else [style], strict=True):
        band = None if limits is None else Interval(limits.low[column], limits.high[column])
        if is_dotted:
            draw_intervals(ax, levels, estimates[column], band, styled(look, linestyle="-"))
        else:
            draw_curve(ax, levels, estimates[column], band, styled(look))
    if result._statistic.no_effect is not None:
        ax.axhline(result._statistic.no_effect, color="0.6", linewidth=0.8, zorder=0)
    if is_dotted and np.diff(levels).min() >= np.ptp(levels) / (2 * _MOST_DOTTED_LEVELS):
        ax.set_xticks(levels, [f"{level:g}" for level in levels])
    return with_legend(ax, style, series=len(places))
