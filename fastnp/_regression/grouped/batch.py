"""What `BasisFit` answers, for many groups at once."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastnp._core.columns import Columns
from fastnp._core.encoding import Time, decode_position, decode_span
from fastnp._core.intervals import Interval, critical_values
from fastnp._core.parts import fill_in_parts
from fastnp._groups.batch import Asked, Batch, GroupQueries, require_answers
from fastnp._groups.calls import GroupCalls
from fastnp._loops.compiler.build import Loop
from fastnp._loops.groups.lines import line_errors, line_values
from fastnp._types import Bools, Data, Floats


@dataclass(eq=False, repr=False)
class FitBatch(Batch):
    """Curves and their errors. Arrays have an axis of curves only if the single fit's do."""

    calls: GroupCalls
    covers: Bools
    columns: Columns
    y_encoding: Time | None
    residual_df: Floats  # of each group's t

    def result(self, group: int) -> Any:
        return self.calls(group)

    @abstractmethod
    def values(self, queries: GroupQueries) -> Floats:
        """The fit, of shape (groups, m) or (groups, m, q)."""

    @abstractmethod
    def errors(self, queries: GroupQueries) -> Floats | None:
        """Its standard errors, if it has any."""

    def predict(self, asked: Asked, t: Data) -> Any:
        queries = asked(self.columns.read(t))
        return self._as_y(queries, self.values(queries))

    def standard_error(self, asked: Asked, t: Data) -> Any:
        queries = asked(self.columns.read(t))
        errors = self.errors(queries)
        return None if errors is None else decode_span(queries.shaped(errors), self.y_encoding)

    def confidence_band(
        self, asked: Asked, t: Data, confidence_level: float = 0.95
    ) -> Interval | None:
        queries = asked(self.columns.read(t))
        errors = self.errors(queries)
        return None if errors is None else self._around(queries, errors, confidence_level)

    def _around(self, queries: GroupQueries, errors: Floats, confidence_level: float) -> Interval:
        centre = self.values(queries)
        margin = (errors.T * self._critical(confidence_level)[queries.groups]).T
        return Interval(self._as_y(queries, centre - margin), self._as_y(queries, centre + margin))

    def _critical(self, confidence_level: float) -> Floats:
        distinct, places = np.unique(self.residual_df, return_inverse=True)
        return critical_values(confidence_level, distinct)[places]

    def _as_y(self, queries: GroupQueries, values: Floats) -> Any:
        return decode_position(queries.shaped(values), self.y_encoding)


@dataclass(eq=False, repr=False)
class LineBatch(FitBatch):
    """Fits on `Linear`, whose working functions are 1 and x less the group's centre."""

    centres: Floats  # (groups, d)
    working: Floats  # (groups, p) or (groups, q, p)
    roots: Floats | None  # of the covariances of those

    @property
    def strength(self) -> Floats:
        return np.zeros(len(self.centres))

    @cached_property
    def coef(self) -> Floats:
        return self._raw(self.working[..., None])[..., 0]

    @cached_property
    def coef_covariance(self) -> Floats | None:
        if self.roots is None:
            return None
        raw = self._raw(self.roots)
        return np.einsum("...ik,...jk->...ij", raw, raw)

    @cached_property
    def coef_standard_error(self) -> Floats | None:
        if self.roots is None:
            return None
        raw = self._raw(self.roots)
        return np.sqrt(np.einsum("...k,...k", raw, raw))

    @cached_property
    def coef_pvalue(self) -> Floats | None:
        if self.coef_standard_error is None:
            return None
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = -np.abs(self.coef / self.coef_standard_error)
        return np.ascontiguousarray(2 * scipy.special.stdtr(self.residual_df, scores.T).T)

    def coef_interval(self, asked: Asked, confidence_level: float = 0.95) -> Interval | None:
        if self.coef_standard_error is None:
            return None
        margin = (self.coef_standard_error.T * self._critical(confidence_level)).T
        return Interval(self.coef - margin, self.coef + margin)

    def table(self, confidence_level: float = 0.95) -> dict[str, Any]:
        names = np.array(["intercept", *self.columns.labels], dtype=object)
        found = {"name": names, "term": names, **self._curve_columns(), "estimate": self.coef}
        if interval := self.coef_interval(Asked(len(self.centres)), confidence_level):
            found |= {"standard_error": self.coef_standard_error, **interval._asdict()}
            found["pvalue"] = self.coef_pvalue
        return {name: np.broadcast_to(each, self.coef.shape) for name, each in found.items()}

    def values(self, queries: GroupQueries) -> Floats:
        size = self.working.shape[-1]
        return self._at(queries, line_values, self.working.reshape(len(self.centres), -1, size))

    def errors(self, queries: GroupQueries) -> Floats | None:
        if self.roots is None:
            return None
        shape = len(self.centres), -1, *self.roots.shape[-2:]
        return self._at(queries, line_errors, self.roots.reshape(shape))

    def _curve_columns(self) -> dict[str, Any]:
        """The columns of a table that tell the curves apart."""
        return {}

    def _at(self, queries: GroupQueries, body: Loop, factors: Floats) -> Floats:
        (count, each, _), curves = queries.points.shape, factors.shape[1]
        require_answers(count, each * curves)
        out = np.empty((count, each, curves))
        given = queries.groups, queries.points, self.centres, factors, out
        fill_in_parts(body, count, 2 + each * factors[0].size, *given)
        return out.reshape(count, each, *self.working.shape[1:-1])

    def _raw(self, working: Floats) -> Floats:
        """Columns of working coefficients, as the user's."""
        raw = working.copy()
        raw[..., 0, :] -= np.einsum("gj,g...jk->g...k", self.centres, working[..., 1:, :])
        return raw
