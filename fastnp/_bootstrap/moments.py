"""Statistics that are formulas in a few sums: mean, var, std, correlation, slope and ratio.

A unit enters only through its own sums, so a cluster costs no more than a row, and deleting one
is a subtraction.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastnp._bootstrap.jackknife import Folds
from fastnp._bootstrap.parts import Part
from fastnp._bootstrap.scaling import Scaled, scaled, times_power_of_two
from fastnp._bootstrap.schemes import Drawn, Scheme, undrawn
from fastnp._bootstrap.statistic import Statistic
from fastnp._core.progress import batches
from fastnp._types import Floats, Ints

# By name: "n" counts the rows, "x" sums x, "xy" sums x * y, and "df" is n - ddof.
Sums: TypeAlias = dict[str, Any]

# A sum of squares is trusted while centring leaves this share of it, and so 11 digits.
_LEAST_SHARE = 1e-5
# The centre is the median of this many evenly spaced rows.
_CENTRE_ROWS = 63
# Batches of the two-pass formula, whose time is counted so high that they stay small in memory.
_TWO_PASS_WORK = 200.0


class Formula(NamedTuple):
    """A statistic in terms of sums."""

    terms: tuple[str, ...]
    powers: tuple[int, ...]  # of the units of x and of y, in the units of the statistic
    value: Callable[[Sums], Any]
    change: Callable[[Sums, Sums, Any], Any]  # to first order, given the sums' changes and value


def _centred(s: Sums, term: str) -> Any:
    products = s[term] - s[term[0]] * s[term[1]] / s["n"]
    return np.maximum(products, 0) if term[0] == term[1] else products


def _centred_change(s: Sums, d: Sums, term: str) -> Any:
    first, second = s[term[0]] / s["n"], s[term[1]] / s["n"]
    return d[term] - second * d[term[0]] - first * d[term[1]] + first * second * d["n"]


def _variance_change(s: Sums, d: Sums, variance: Any) -> Any:
    return (_centred_change(s, d, "xx") - variance * d["n"]) / s["df"]


def _correlation(s: Sums) -> Any:
    return np.clip(_centred(s, "xy") / _spreads(s), -1, 1)


def _correlation_change(s: Sums, d: Sums, correlation: Any) -> Any:
    growth = sum(_centred_change(s, d, term) / _centred(s, term) for term in ("xx", "yy"))
    return _centred_change(s, d, "xy") / _spreads(s) - correlation * growth / 2


def _spreads(s: Sums) -> Any:
    return np.sqrt(_centred(s, "xx")) * np.sqrt(_centred(s, "yy"))


def _slope_change(s: Sums, d: Sums, slope: Any) -> Any:
    return (_centred_change(s, d, "xy") - slope * _centred_change(s, d, "xx")) / _centred(s, "xx")


FORMULAS = {
    "mean": Formula(
        ("x",), (1,), lambda s: s["x"] / s["n"], lambda s, d, v: (d["x"] - v * d["n"]) / s["n"]
    ),
    "var": Formula(("x", "xx"), (2,), lambda s: _centred(s, "xx") / s["df"], _variance_change),
    "std": Formula(
        ("x", "xx"),
        (1,),
        lambda s: np.sqrt(_centred(s, "xx") / s["df"]),
        lambda s, d, v: np.where(v > 0, _variance_change(s, d, v * v) / (2 * v), 0),
    ),
    "correlation": Formula(("x", "y", "xx", "xy", "yy"), (0, 0), _correlation, _correlation_change),
    "slope": Formula(
        ("x", "y", "xx", "xy"),
        (-1, 1),
        lambda s: _centred(s, "xy") / _centred(s, "xx"),
        _slope_change,
    ),
    "ratio": Formula(
        ("x", "y"),
        (1, -1),
        lambda s: s["x"] / s["y"],
        lambda s, d, v: (d["x"] - v * d["y"]) / s["y"],
    ),
}


@dataclass(eq=False)
class Moments(Statistic):
    """One of `FORMULAS`, for each column of a part's one or two arrays."""

    name: str
    part: Part
    ddof: int

    @cached_property
    def estimate(self) -> Floats:
        return self._values(self._totals, lambda _: undrawn(self.part.scheme).weights)[0]

    @property
    def work(self) -> float:
        return self.part.scheme.work * (1 + len(self._terms) / 4)

    @property
    def footprint(self) -> int:
        return 4 * len(self._terms)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return max(array.shape[1:] for array in self.part.arrays)

    @property
    def schemes(self) -> tuple[Scheme, ...]:
        return (self.part.scheme,)

    def replicates(self, resamples: Ints) -> Floats:
        sums = self.part.scheme.sums(resamples, self._prepared)
        return self._values(sums, lambda chosen: self.part.scheme.weights(resamples[chosen]))

    @np.errstate(all="ignore")
    def deleted(self, folds: Folds) -> Floats:
        terms, copies = self._terms, self.part.scheme.copies
        if folds.of_unit is not None:
            terms = np.array([np.bincount(folds.of_unit, term) for term in terms])
        remaining = self._totals - terms
        if len(self._formula.terms) > 1:
            # Subtracting an outlier's square would leave only rounding error: add up the others.
            for term, left in zip(terms, remaining, strict=True):
                largest, others = np.abs(term).argmax(), term * copies if copies.size else +term
                others[largest] -= term[largest]
                left[largest] = others.sum()
        rows = 1 if folds.of_unit is None else np.bincount(folds.of_unit)
        return self._finish(self._named(remaining, fewer=rows), self._scaled).T

    @np.errstate(all="ignore")
    def influence(self, drawn: Drawn) -> tuple[Floats, Floats]:
        scheme, names = self.part.scheme, ("n", *self._formula.terms)
        resamples = drawn.resamples
        totals = self._totals if resamples is None else scheme.sums(resamples, self._prepared)
        sums = self._named(totals)
        value, terms = self._formula.value(sums), self._named(self._terms)
        influence = np.zeros((*value.shape, scheme.size))
        # Where every unit is one row, "n" adds the same to all, which changes no variance.
        for name in names[self.part.starts is None :]:
            slope = self._formula.change(sums, {key: float(key == name) for key in names}, value)
            influence += slope[..., None] * terms[name][:, None]
        exponent = np.reshape(self._exponent(self._scaled), (-1, 1, 1))
        influence = np.ldexp(influence, exponent) if exponent.any() else influence
        return self._finish(sums, self._scaled).T, influence

    @property
    def _formula(self) -> Formula:
        return FORMULAS[self.name]

    def _columns(self) -> list[Floats]:
        """Each array as `(columns, rows)`."""
        columns = [array.reshape(len(array), -1).T for array in self.part.arrays]
        alike = np.broadcast_arrays(*columns) if len(columns) > 1 else columns
        return [np.ascontiguousarray(each) for each in alike]

    @cached_property
    def _scaled(self) -> list[Scaled]:
        return [scaled(columns, self._centre(columns)) for columns in self._columns()]

    def _centre(self, columns: Floats) -> Any:
        """Near most of the data, for squares. Else as near 0 as the data is, for exact zeros."""
        if self.name == "ratio":
            return np.zeros((len(columns), 1))
        if self.name == "mean":
            return np.minimum(np.maximum(columns.min(axis=1), 0), columns.max(axis=1))[:, None]
        running = np.cumsum(self.part.row_weights(undrawn(self.part.scheme).weights))
        rows = np.searchsorted(
            running, (np.arange(_CENTRE_ROWS) + 0.5) * (running[-1] / _CENTRE_ROWS)
        )
        return np.sort(columns[:, rows])[:, _CENTRE_ROWS // 2, None]

    def _products(self, data: list[Scaled]) -> dict[str, Floats]:
        factors = {letter: each.values for letter, each in zip("xy", data, strict=False)}
        return {
            term: functools.reduce(np.multiply, map(factors.__getitem__, term))
            for term in self._formula.terms
        }

    @cached_property
    def _terms(self) -> Floats:
        """A row for each term and column, and last the units' sizes unless they are all 1."""
        terms = [self.part.by_unit(product) for product in self._products(self._scaled).values()]
        if self.part.starts is not None:
            terms.append(self.part.unit_sizes()[None])
        return np.concatenate(terms) if len(terms) > 1 else terms[0]

    @cached_property
    def _prepared(self) -> Floats:
        return self.part.scheme.prepare(self._terms)

    @cached_property
    def _totals(self) -> Floats:
        copies = self.part.scheme.copies
        return (self._terms * copies if copies.size else self._terms).sum(axis=1, keepdims=True)

    def _named(self, sums: Floats, fewer: Any = 0) -> Sums:
        width = math.prod(self.shape)
        named = {
            term: sums[k * width : (k + 1) * width] for k, term in enumerate(self._formula.terms)
        }
        n = float(self.part.scheme.draws) - fewer if self.part.starts is None else sums[-1:]
        return named | {"n": n, "df": n - self.ddof}

    @np.errstate(all="ignore")
    def _values(self, totals: Floats, weights_of: Callable[[Ints], Ints]) -> Floats:
        sums = self._named(totals)
        values = self._finish(sums, self._scaled)
        for term in {"xx", "yy"} & sums.keys():
            cancels = np.abs(sums[term[0]]) > np.sqrt((1 - _LEAST_SHARE) * sums["n"] * sums[term])
            doubtful = np.flatnonzero(cancels.any(axis=0))
            for start, stop in batches(doubtful.size, _TWO_PASS_WORK * self._scaled[0].values.size):
                chosen = doubtful[start:stop]
                values[:, chosen] = self._about_own_centres(weights_of(chosen))
        return values.T

    def _about_own_centres(self, weights: Ints) -> Floats:
        """The statistic for resamples that lie far from the data's centre, or are constant."""
        weights = self.part.row_weights(weights)
        data = []
        for columns in self._columns():
            centres = columns[:, weights.argmax(axis=1), None]
            data.append(scaled(np.where(weights > 0, columns[:, None], centres), centres))
        products = self._products(data) | {"n": 1}
        sums = {
            term: (weights * each).sum(axis=-1, keepdims=True) for term, each in products.items()
        }
        return self._finish(sums | {"df": sums["n"] - self.ddof}, data)[..., 0]

    def _finish(self, sums: Sums, data: list[Scaled]) -> Floats:
        value = self._formula.value(sums)
        if self.name == "mean":
            value += data[0].centre
        return times_power_of_two(value, self._exponent(data))

    def _exponent(self, data: list[Scaled]) -> Any:
        return sum(p * each.exponent for p, each in zip(self._formula.powers, data, strict=True))
