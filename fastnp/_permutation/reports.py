"""Tables and pictures of a permutation test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fastnp._core.plotting import (
    Style,
    draw_intervals,
    labelled_axes,
    name_rows,
    styled,
    with_legend,
)
from fastnp._core.summary import Summary, as_text, headed
from fastnp._core.tables import make_frame

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from fastnp._permutation.result import PermutationTest

_LEVEL = 0.05
_BINS, _MOST_DRAWN = 50, 100_000
# The share of the axes that the null distribution fills, which leaves room for the legend.
_HEIGHT = 0.8


def _keys(result: PermutationTest) -> dict[str, Any]:
    """The contrast, column and level of each value."""
    arms, size = result._roundings.shape
    keys = {name: list(each) * arms for name, each in result._names.keys(size).items()}
    contrasts = [each for each in result._contrasts for _ in range(size)]
    return ({"contrast": contrasts} if any(contrasts) else {}) | keys


def _answers(result: PermutationTest) -> dict[str, Any]:
    names = "estimate", "pvalue", "adjusted_pvalue"
    return {name: np.ravel(getattr(result, name)) for name in names}


def _title(result: PermutationTest) -> str:
    contrast = result._contrasts[0] if len(result._contrasts) == 1 else ""
    return result._names._replace(contrast=contrast).title


def _row_names(result: PermutationTest) -> dict[str, Any]:
    """The keys that differ between values."""
    return {name: each for name, each in _keys(result).items() if len(set(each)) > 1}


def summarise(result: PermutationTest) -> Summary:
    """A line for each value."""
    answers, count = _answers(result), len(result.null_distribution)
    facts = {
        "statistic": _title(result) + ", studentized" * result._is_studentized,
        "alternative": ("two-sided", "greater", "less")[sum(result._signs)],
        "permutations": f"all {count}" if result.exact else count,
    }
    adjusted = [f"{each:.3g}" for each in answers.pop("adjusted_pvalue")]
    table = (_row_names(result) or {"": [result._names.statistic] * len(adjusted)}) | answers
    family = {"adjusted": adjusted} if len(adjusted) > 1 else {}
    return Summary("Permutation test", facts, [{**headed(table), **family}])


def tabulate(result: PermutationTest, backend: Any) -> Any:
    """A row for each value."""
    names, answers = result._names, _answers(result)
    if len(set(map(type, answers["estimate"]))) > 1:
        raise TypeError(
            "to_frame needs estimates of one type, which these are not; test the columns of "
            "times and of numbers apart"
        )
    table = {"statistic": [names.statistic] * answers["pvalue"].size} | _keys(result) | answers
    return make_frame(table, names.backend if backend is None else backend)


def plot(result: PermutationTest, ax: Axes | None, band: bool, style: Style) -> Axes:
    """The null distribution of one value, or the p-values of several."""
    if np.size(result.pvalue) == 1:
        return _plot_null(result, ax, band, style)
    answers = _answers(result)
    ax = labelled_axes(ax, f"p-value for {_title(result)}", "", [True])
    places, look = np.arange(answers["pvalue"].size), styled(style, label="adjusted")
    draw_intervals(ax, places, answers["adjusted_pvalue"], None, look, sideways=True)
    look |= {"color": ax.lines[-1].get_color(), "fillstyle": "none"}
    look["label"] = "_nolegend_" if "label" in style else "alone"
    draw_intervals(ax, places, answers["pvalue"], None, look, sideways=True)
    rows = zip(*_row_names(result).values(), strict=True)
    name_rows(ax, [", ".join(map(as_text, row)) for row in rows] or list(map(str, places)))
    if band:
        ax.axvline(_LEVEL, color="0.6", linestyle="--", linewidth=1, zorder=0)
    return with_legend(ax, style, series=2)


def _plot_null(result: PermutationTest, ax: Axes | None, band: bool, style: Style) -> Axes:
    title = ("t of " if result._is_studentized else "") + _title(result)
    ax = labelled_axes(ax, title, "share of permutations")
    look = styled(style, label=f"observed, p = {np.ravel(result.pvalue)[0]:.3g}")
    # Unlike `axvline`, `plot` takes the next colour.
    observed = np.ravel(result.statistic).repeat(2)
    (line,) = ax.plot(observed, [0, _HEIGHT], transform=ax.get_xaxis_transform(), **look)
    null = result.null_distribution.ravel()
    shown, colour = null[:: -(-null.size // _MOST_DRAWN)], line.get_color()
    if (shown := shown[np.isfinite(shown)]).size:
        ax.hist(shown, _BINS, weights=np.full(shown.size, 1 / shown.size), color=colour, alpha=0.3)
        label = "_nolegend_" if "label" in style else "limit of a 5% test"
        for sign in result._signs if band else ():
            limit = sign * np.quantile(sign * shown, 1 - _LEVEL / len(result._signs))
            ax.axvline(limit, ymax=_HEIGHT, color=colour, linestyle="--", linewidth=1, label=label)
            label = "_nolegend_"
    ax.margins(y=1 / _HEIGHT - 1)
    return with_legend(ax, style, series=2)
