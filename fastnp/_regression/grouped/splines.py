"""The default spline of least squares for many groups."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._core.parts import fill_in_parts
from fastnp._groups.batch import GroupQueries
from fastnp._groups.calls import GroupedCall
from fastnp._groups.partition import pass_over_groups
from fastnp._loops.groups import spline_errors as out
from fastnp._loops.groups.spline_fit import DEGREE, Tables
from fastnp._loops.groups.splines import Rules, fit_splines
from fastnp._regression.estimate import FOR_KNOTS, FOR_STIFFNESS, LOUD, MANY_ROWS
from fastnp._regression.grouped.batch import FitBatch
from fastnp._regression.grouped.rows import read_groups, work_of
from fastnp._regression.inference.forecasts import LEAST_DF
from fastnp._regression.selection.search import chebyshev
from fastnp._regression.solvers.solution import BACKWARD_ERROR
from fastnp._regression.terms.build import MOST_PIECES_BANDED
from fastnp._regression.terms.growth import CROWDED, GROWTH, PATTERN
from fastnp._regression.terms.knots import default_pieces
from fastnp._regression.terms.spline import BSpline
from fastnp._regression.terms.spline_expansion import gauss_rule
from fastnp._types import Floats, Ints

_MOST_VALUES = 2 * MANY_ROWS  # in a group; with more, a call of its own is nearly as quick
_MOST_FUNCTIONS = 200  # that may be asked for; the sandwich takes their square
_LEAST_GROUPS = 200  # fewer would never repay the time that the pass takes to compile
_SPARE = 16  # room for knots in the tails and at the ends


@dataclass(eq=False, repr=False)
class SplineBatch(FitBatch):
    """The fields of each group's `LeastSquares`. The arrays are as `spline_errors` has them."""

    kind: type
    starts: Ints
    curves: Floats
    facts: Floats

    @property
    def strength(self) -> Floats:
        return self.facts[out.STRENGTH]

    @property
    def df(self) -> Floats:
        return self.facts[out.DF]

    @property
    def sigma(self) -> Floats:
        return self.facts[out.SIGMA]

    @cached_property
    def coef(self) -> Any:
        return self._by_group(self.curves[out.COEF])

    @cached_property
    def coef_standard_error(self) -> Any:
        return self._by_group(np.sqrt(self.curves[out.BAND]))

    def values(self, queries: GroupQueries) -> Floats:
        return self._at(queries, errors=False)

    def errors(self, queries: GroupQueries) -> Floats:
        return self._at(queries, errors=True)

    def _at(self, queries: GroupQueries, errors: bool) -> Floats:
        found = np.zeros(queries.values.shape)
        given = queries.groups, queries.values, self.starts, self.curves, self.facts, errors
        fill_in_parts(out.curve_answers, len(found), 50 + 20 * found[:1].size, *given, found)
        return found

    def _by_group(self, line: Floats) -> Any:
        """A value for each coefficient: as a list of arrays, if their numbers differ."""
        sizes = self.facts[out.SIZE].astype(np.int64)
        if (sizes[self.covers] == sizes.max()).all():
            return line.take(self.starts[:-1, None] + np.arange(sizes.max()), mode="clip")
        spans = zip(self.starts.tolist(), sizes.tolist(), strict=False)
        return [line[start : start + size].copy() for start, size in spans]


def least_squares_splines(call: GroupedCall, kind: type) -> SplineBatch | None:
    """The batch of `least_squares` on a cubic `BSpline`, if the options allow one."""
    options, basis = call.options, call.options["basis"]
    if (
        len(call.partition) < _LEAST_GROUPS
        or type(basis) is not BSpline
        or basis != BSpline(basis.size)
    ):
        return None
    automatic = isinstance(options["penalty"], str) and options["penalty"] == "auto"
    if not automatic or options["shape"] is not None or (basis.size or 0) > _MOST_FUNCTIONS:
        return None
    if options["covariance"] not in ("auto", "model") or "weights" in call.rows:
        return None
    if options["weight_type"] not in ("sampling", "frequency"):
        return None
    if (data := read_groups(call.calls, _MOST_VALUES)) is None or data.columns.width != 1:
        return None
    sizes = np.where(call.partition.sizes > data.rows.most, 0, call.partition.sizes)
    counts = range(sizes.max() + 1)
    pieces = np.array([default_pieces(count, MOST_PIECES_BANDED) for count in counts])
    if basis.size is not None:
        pieces[:] = basis.size - DEGREE
    growth = GROWTH if basis.size is None else 0
    starts = np.append(0, np.cumsum(max(growth, 1) * pieces[sizes].clip(0) + _SPARE))
    curves, facts = np.zeros((out.LINES, starts[-1])), np.zeros((out.FACTS, len(sizes)))
    rules = Rules(
        pieces, growth, options["covariance"] == "auto", PATTERN, CROWDED, FOR_KNOTS,
        FOR_STIFFNESS, LOUD, LEAST_DF, BACKWARD_ERROR,
    )  # fmt: skip
    given = data.rows, rules, Tables(gauss_rule(DEGREE - 1), *chebyshev()), starts, curves, facts
    pass_over_groups(fit_splines, work_of(data.rows, 15_000, 80), *given)
    return SplineBatch(
        call.calls, facts[out.SIZE] > 0, data.columns, data.y_encoding,
        np.maximum(facts[out.RESIDUAL_DF], 1), kind, starts, curves, facts,
    )  # fmt: skip
