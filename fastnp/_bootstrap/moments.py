"""Statistics that are formulas in a few sums: mean, var, std, correlation, slope and ratio.

A unit enters only through its own sums, so a cluster costs no more than a row, and deleting one
is a subtraction. Influence values come from the delta method, with the formula differentiated by
Squire and Trapp's (1998) complex step.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fastnp._bootstrap.parts import Part
from fastnp._bootstrap.scaling import Scaled, scaled
from fastnp._bootstrap.schemes import Resamples, Scheme
from fastnp._bootstrap.statistic import Statistic
from fastnp._core.progress import batches
from fastnp._core.spread import quantiles
from fastnp._loops.resampling.influence import add_outer
from fastnp._types import Floats, Ints

# By name: "n" counts the rows, "x" sums x, "xy" sums x * y, and "ddof" is NumPy's.
Sums: TypeAlias = dict[str, Any]

# A sum of squares is trusted while centring leaves this share of it, and so 11 digits.
_LEAST_SHARE = 1e-5
# Batches of the two-pass formula, whose time is counted so high that they stay small in memory.
_TWO_PASS_WORK = 200.0
# The imaginary step by which a formula is differentiated: far under any sum of scaled data.
_STEP = 2.0**-500


class Formula(NamedTuple):
    """A statistic in terms of sums, which may be complex."""

    terms: tuple[str, ...]
    powers: tuple[int, ...]  # of the units of x and of y, in the units of the statistic
    value: Callable[[Sums], Any]
    limits: tuple[float, float] = (-math.inf, math.inf)


def _centred(s: Sums, term: str) -> Any:
    products = s[term] - s[term[0]] * s[term[1]] / s["n"]
    return np.where(products.real <= 0, 0, products) if term[0] == term[1] else products


def _variance(s: Sums) -> Any:
    return _centred(s, "xx") / (s["n"] - s["ddof"])


def _correlation(s: Sums) -> Any:
    return _centred(s, "xy") / (np.sqrt(_centred(s, "xx")) * np.sqrt(_centred(s, "yy")))


FORMULAS = {
    "mean": Formula(("x",), (1,), lambda s: s["x"] / s["n"]),
    "var": Formula(("x", "xx"), (2,), _variance, (0, math.inf)),
    "std": Formula(("x", "xx"), (1,), lambda s: np.sqrt(_variance(s)), (0, math.inf)),
    "correlation": Formula(("x", "y", "xx", "xy", "yy"), (0, 0), _correlation, (-1, 1)),
    "slope": Formula(
        ("x", "y", "xx", "xy"), (-1, 1), lambda s: _centred(s, "xy") / _centred(s, "xx")
    ),
    "ratio": Formula(("x", "y"), (1, -1), lambda s: s["x"] / s["y"]),
}


@dataclass(eq=False)
class Moments(Statistic):
    """One of `FORMULAS`, for each column of a part's one or two arrays."""

    name: str
    part: Part
    ddof: int

    def __post_init__(self) -> None:
        part, scheme = self.part, self.part.scheme
        self._formula = FORMULAS[self.name]
        self.shape, self.schemes = max([array.shape[1:] for array in part.arrays]), (scheme,)
        self._data = [scaled(columns, self._centre(columns)) for columns in self._columns()]
        # A row for each term and column, and last the units' sizes unless they are all 1.
        terms = list(map(part.by_unit, self._products(self._data)))
        if self._has_weighted_ddof():
            terms.append(part.by_unit(part.copies[None]))
        if part.sizes is not None:
            terms.append(part.sizes[None].astype(np.float64))
        self._terms = np.concatenate(terms) if len(terms) > 1 else terms[0]
        self._prepared = scheme.prepare(self._terms)
        counted = self._terms * scheme.copies if scheme.copies.size else self._terms
        self._totals = counted.sum(axis=1, keepdims=True)
        self.work, self.footprint = scheme.work * (1 + len(counted) / 4), 4 * len(counted)
        self.estimate = self._values(None)[0][0]

    @property
    def limits(self) -> tuple[float, float]:
        return FORMULAS[self.name].limits

    def replicates(self, resamples: Ints) -> Floats:
        return self._values(resamples)[0]

    @np.errstate(all="ignore")
    def deleted(self, scheme: Scheme, folds: Ints | None) -> Floats:
        terms, copies = self._terms, scheme.copies
        if folds is not None:
            terms = np.array([np.bincount(folds, term) for term in terms])
        remaining = self._totals - terms
        if len(self._formula.terms) > 1:
            # Subtracting an outlier's square would leave only rounding error: add up the others.
            largest = np.arange(len(terms)), np.abs(terms).argmax(axis=1)
            others = terms * copies if copies.size else terms.copy()
            others[largest] -= terms[largest]
            remaining[largest] = others.sum(axis=1)
        fewer = 1 if folds is None else np.bincount(folds)
        return self._finish(self._named(remaining, fewer), self._data).T

    @np.errstate(all="ignore")
    def influence(self, resamples: Resamples, weights: Ints) -> tuple[Floats, Iterator[Floats]]:
        (values, sums), terms = self._values(resamples), self._named(self._terms)
        # Where every unit is one row, "n" adds the same to all, which changes no variance.
        names = self._formula.terms if self.part.sizes is None else (*self._formula.terms, "n")
        moved = (self._formula.value(sums | {name: sums[name] + _STEP * 1j}) for name in names)
        exponent = self._exponent(self._data)
        slopes = np.array([np.ldexp(each.imag / _STEP, exponent) for each in moved])

        def of_column(column: int) -> Floats:
            influence = np.zeros(weights.shape)
            for name, slope in zip(names, slopes[:, column], strict=True):
                add_outer(slope, terms[name][0 if name == "n" else column], influence)
            return influence

        return values, map(of_column, range(values.shape[1]))

    def _columns(self) -> list[Floats]:
        """Each array as `(columns, rows)`."""
        columns = [array.reshape(len(array), -1).T for array in self.part.arrays]
        alike = np.broadcast_arrays(*columns) if len(columns) > 1 else columns
        return list(map(np.ascontiguousarray, alike))

    def _centre(self, columns: Floats) -> Any:
        """The median, for squares. Else as near 0 as the data is, for exact zeros."""
        if self.name == "ratio":
            return np.zeros((len(columns), 1))
        if self.name == "mean":
            return np.minimum(np.maximum(columns.min(axis=1), 0), columns.max(axis=1))[:, None]
        copies = self.part.scheme.copies
        counts = self.part.copies if not copies.size else copies[self.part.row_units()]
        weights = None if counts is None else counts.astype(np.float64)
        return np.array([quantiles(column, [0.5], weights) for column in columns])

    def _products(self, data: list[Scaled]) -> list[Floats]:
        factors = {"x": data[0].values, "y": data[-1].values}
        return [
            factors[term] if len(term) == 1 else factors[term[0]] * factors[term[1]]
            for term in self._formula.terms
        ]

    def _named(self, sums: Floats, fewer: Any = 0) -> Sums:
        width = math.prod(self.shape)
        named: Sums = {"ddof": self.ddof}
        named["n"] = float(self.part.scheme.draws) - fewer if self.part.sizes is None else sums[-1:]
        if self._has_weighted_ddof():
            named["ddof"] = self.ddof * sums[-2:-1] / sums[-1:]
        for place, term in enumerate(self._formula.terms):
            named[term] = sums[place * width : (place + 1) * width]
        return named

    def _has_weighted_ddof(self) -> bool:
        """With weights, the divisor of a variance is Σw - Σw²/Σw."""
        return self.name in ("var", "std") and self.part.is_weighted

    @np.errstate(all="ignore")
    def _values(self, resamples: Resamples) -> tuple[Floats, Sums]:
        scheme = self.part.scheme
        totals = self._totals if resamples is None else scheme.sums(resamples, self._prepared)
        sums = self._named(totals)
        values = self._finish(sums, self._data)
        for term in {"xx", "yy"} & sums.keys():
            cancels = np.abs(sums[term[0]]) > np.sqrt((1 - _LEAST_SHARE) * sums["n"] * sums[term])
            cancelled = cancels.any(axis=0).nonzero()[0]
            for start, stop in batches(cancelled.size, _TWO_PASS_WORK * self._data[0].values.size):
                chosen = cancelled[start:stop]
                weights = scheme.weights(None if resamples is None else resamples[chosen])
                values[:, chosen] = self._two_pass(self.part.row_weights(weights))
        return values.T, sums

    def _two_pass(self, weights: Ints) -> Floats:
        """The statistic for resamples that lie far from the data's centre, or are constant."""
        data = []
        for columns in self._columns():
            centres = columns[:, weights.argmax(axis=1), None]
            data.append(scaled(np.where(weights > 0, columns[:, None], centres), centres))
        products = dict(zip(self._formula.terms, self._products(data), strict=True), n=np.ones(1))
        sums: Sums = {
            term: (weights * each).sum(axis=-1)[..., None] for term, each in products.items()
        }
        sums["ddof"] = self.ddof
        if self._has_weighted_ddof():
            sums["ddof"] *= (weights * self.part.copies).sum(axis=-1)[..., None] / sums["n"]
        return self._finish(sums, data)[..., 0]

    def _finish(self, sums: Sums, data: list[Scaled]) -> Floats:
        value = self._formula.value(sums)
        if self.name == "mean":
            value += data[0].centre
        elif self.name == "correlation":
            value = value.clip(-1, 1)
        return np.ldexp(value, self._exponent(data))

    def _exponent(self, data: list[Scaled]) -> Any:
        powers = self._formula.powers
        return powers[0] * data[0].exponent + sum(powers[1:]) * data[-1].exponent
