"""Quantile lines for many groups."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnp._core.progress import batches, progress_bar
from fastnp._groups.batch import GroupQueries, require_answers
from fastnp._groups.calls import GroupedCall
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._loops.compiler.threads import map_in_threads
from fastnp._programs.small import most_rows, solve_lines
from fastnp._regression.grouped.batch import LineBatch
from fastnp._regression.grouped.rows import is_plain_line, read_groups
from fastnp._regression.inference.small_errors import line_roots, most_rows_with_errors
from fastnp._types import Floats

# Coefficients in one solve. HiGHS's time for each grows with more, and its fixed cost with fewer.
_BATCH_COEFFICIENTS = 200
_BATCH_WORK = 1e7  # nanoseconds, at the most


@dataclass(eq=False, repr=False)
class QuantileLines(LineBatch):
    """The fields of each group's `QuantileRegression`."""

    kind: type
    levels: Floats  # as given
    ordered: bool
    losses: Floats
    loss: Floats
    duality_gap: Floats

    @property
    def quantiles(self) -> Floats:
        return np.broadcast_to(self.levels, self.losses.shape)

    @property
    def df(self) -> Floats:
        return np.full(self.losses.shape, float(self.working.shape[-1]))

    def values(self, queries: GroupQueries) -> Floats:
        values = super().values(queries)
        return np.sort(values)[..., self.levels.argsort().argsort()] if self.ordered else values

    def _curve_columns(self) -> dict[str, Any]:
        return {"quantile": self.levels[..., None]}


def quantile_lines(
    call: GroupedCall, kind: type, given: Floats, level_weights: Floats
) -> QuantileLines | None:
    """The batch of `quantile_regression` on `Linear`, if the options allow one.

    `given` holds the levels as they were given, and `level_weights` their weights.
    """
    options, order = call.options, np.argsort(given, axis=None)
    levels, back = given.ravel()[order], order.argsort().reshape(given.shape)
    with_errors = options["covariance"] == "sandwich" and "weights" not in call.rows
    if not (is_plain_line(options) and options["solver"] == "auto"):
        return None
    if not (with_errors or options["covariance"] is None):
        return None
    if "weights" in call.rows and options["weight_type"] not in ("sampling", "frequency"):
        return None
    if (data := read_groups(call.calls, 0)) is None:
        return None
    count, size = len(call.partition), data.columns.width + 1
    rows = data.rows._replace(
        most=(most_rows_with_errors if with_errors else most_rows)(size, levels)
    )
    if not rows.most:
        return None
    require_answers(count, levels.size * size * (1 + size * with_errors))
    ordered = bool(options["noncrossing"]) and levels.size > 1

    def solve(span: tuple[int, int]) -> tuple[Any, ...]:
        lines = solve_lines(rows, *span, levels, ordered)
        if not with_errors:
            return lines
        return *lines, line_roots(rows, span[0], levels, lines.centres, lines.coef, lines.solved)

    ends = [*range(0, count, max(_BATCH_COEFFICIENTS // (size * levels.size), 1)), count]
    spans, parts = list(itertools.pairwise(ends)), []
    with progress_bar(count, options["progress"], "groups") as advance:
        for start, stop in batches(len(spans), _BATCH_WORK / MOST_THREADS):
            parts += map_in_threads(solve, spans[start:stop])
            advance(ends[stop] - ends[start])
    solved, centres, coef, losses, gaps, *roots = map(np.concatenate, zip(*parts, strict=True))
    return QuantileLines(
        call.calls, solved, data.columns, data.y_encoding, np.full(count, np.inf),
        centres[:, :-1].copy(), coef.take(back, 1), roots[0].take(back, 1) if roots else None,
        kind, given.copy(), ordered, losses.take(back, 1),
        np.einsum("gq,q", losses, level_weights[order]), gaps,
    )  # fmt: skip
