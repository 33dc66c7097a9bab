"""Statistics that are formulas in sums over the first sample. The second has the rest.

Differences of means and of ratios are studentized, which keeps a permutation test valid in large
samples whose variances differ (Janssen, 1997; Chung and Romano, 2013). Their variance is the delta
method's, over units, and so is Welch's for single rows.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from fastnp._bootstrap.moments import FORMULAS, Sums
from fastnp._core.parts import fill_in_parts
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._loops.compiler.lanes import LANES
from fastnp._loops.permutations.masks import WORD, Words, shuffled_products
from fastnp._loops.permutations.sums import masked_sums
from fastnp._permutation.comparison import Comparison, NullStatistic, OfMasks
from fastnp._permutation.relabelling import count_orders
from fastnp._types import Floats, Ints

# Rough nanoseconds to add a word of units in one set of lanes, and to shuffle a row.
_WORD_WORK, _SHUFFLE_WORK = 8.0, 3.0
# The masks that share a table: enough to repay it, and few enough to stay in the cache beside it.
_LEAST_TILE, _MOST_TILE = 64, 512
# Samples with no spread of their own still have this share of the pooled variance, which is more
# than rounding leaves. So t is finite, and equal wherever it should be.
_LEAST_VARIANCE = 1e4 * sys.float_info.epsilon


class _OfSums(OfMasks):
    """A formula in sums of terms, each of which has a value for every unit and column."""

    def _tabulate(self, rows: Comparison, terms: dict[str, Floats]) -> None:
        units, columns = terms["x"].shape
        words, self.shape = rows.relabellings.observed.size, rows.shape
        self._width = width = len(terms) * columns
        self._places = {name: slice(k * columns, (k + 1) * columns) for k, name in enumerate(terms)}
        self._terms = np.zeros(words * WORD * width + LANES)
        np.concatenate(list(terms.values()), 1, self._terms[: units * width].reshape(units, width))
        self._lanes = -(-width // LANES) * LANES
        self._summing = _WORD_WORK * words * self._lanes / LANES
        self._totals = self._sums(np.full((1, words), 2**WORD - 1, np.uint64))
        self._units = units, int(rows.relabellings.chosen.sum())
        self._observe(rows.relabellings, self._summing + 10 * width, 2 * self._lanes + 4 * width)

    def _sums(self, masks: Words) -> Floats:
        size = min(max(-(-len(masks) // MOST_THREADS), _LEAST_TILE), _MOST_TILE)
        sums, tiles = np.zeros((len(masks), self._lanes)), -(-len(masks) // size)
        work = self._summing * len(masks) / tiles
        fill_in_parts(masked_sums, tiles, work, masks, self._terms, self._width, size, sums)
        return sums

    def _sides(self, masks: Words) -> tuple[Sums, Sums]:
        """The sums of each sample. Without terms of their own, "n" and "units" count units."""
        sums, (units, chosen) = self._sums(masks), self._units
        first: Sums = {"n": chosen, "units": chosen, "ddof": 1}
        second: Sums = {"n": units - chosen, "units": units - chosen, "ddof": 1}
        for name, place in self._places.items():
            first[name], second[name] = sums[:, place], self._totals[:, place] - sums[:, place]
        return first, second


class Means(_OfSums):
    """The studentized difference of two samples' means, or of their ratios of sums."""

    is_studentized = True

    @np.errstate(all="ignore")
    def __init__(self, rows: Comparison) -> None:
        x, *others = rows.tables()
        strata, missing = rows.starts[rows.relabellings.bounds], _missing(rows)
        if others:
            x, n = (_scaled(_filled(each, missing))[0] for each in (x, others[0]))
        else:
            # From a value of the stratum's own, so that a constant is exactly 0.
            x = _scaled(x)[0]
            x -= _spread(np.fmin.reduceat(x, strata[:-1]), strata)
            x, n = _filled(x, missing), np.ones((len(x), 1)) if missing is None else 1.0 - missing
        # Relabelling moves no stratum's mean, and the differences between those are not noise.
        means = np.add.reduceat(x, strata[:-1]) / np.add.reduceat(n, strata[:-1])
        x = rows.by_unit(x - n * _spread(np.where(np.isfinite(means), means, 0), strata))
        n = np.broadcast_to(rows.by_unit(n), x.shape)
        terms: Sums = {"x": x, "xx": x * x}
        if others or rows.is_clustered:
            terms |= {"n": n, "xn": x * n, "nn": n * n}
            terms |= {} if missing is None else {"units": 1.0 * (rows.by_unit(~missing) > 0)}
        elif missing is not None:
            terms |= {"n": n}
        self._least = _LEAST_VARIANCE * terms["xx"].sum(axis=0) / n.sum(axis=0) ** 2
        self._tabulate(rows, terms)
        self.estimate = _difference("ratio" if others else "mean", rows)

    @np.errstate(all="ignore")
    def of(self, masks: Words) -> Floats:
        (first, one), (second, other) = map(_mean_and_variance, self._sides(masks))
        return _t(first - second, one + other, self._least)


class PairedMeans(_OfSums):
    """The studentized mean of the differences within pairs. A swap turns one's sign."""

    is_studentized = True

    @np.errstate(all="ignore")
    def __init__(self, rows: Comparison, name: str) -> None:
        missing = _missing(rows)
        first, second = (_filled(each, missing) for each in rows.tables())
        halves, exponent = _scaled(first / 2 - second / 2)
        x = rows.by_unit(halves)
        n = rows.by_unit(np.ones(first.shape) if missing is None else 1.0 - missing)
        fixed = {"xx": x * x, "n": n, "nn": n * n, "units": n > 0}
        self._fixed = {term: each.sum(axis=0) for term, each in fixed.items()}
        self._least = _LEAST_VARIANCE * self._fixed["xx"] / self._fixed["n"] ** 2
        self._tabulate(rows, {"x": x, "xn": x * n} if rows.is_clustered else {"x": x})
        self.estimate = np.ldexp(x.sum(axis=0) / n.sum(axis=0), exponent + (not rows.is_mirrored))
        if name == "ratio":  # which rises with the difference, as their total is fixed
            self.estimate = first.sum(axis=0) / second.sum(axis=0)

    @np.errstate(all="ignore")
    def of(self, masks: Words) -> Floats:
        kept, swapped = self._sides(masks)
        signed = {name: kept[name] - swapped[name] for name in self._places}
        return _t(*_mean_and_variance(signed | self._fixed), self._least)


class Formulas(_OfSums):
    """The difference of one of the bootstrap's formulas between the samples."""

    def __init__(self, rows: Comparison, name: str) -> None:
        self._formula, self._swapped = FORMULAS[name], None
        if rows.is_paired:
            terms, self._exponent = _products(name, [np.concatenate(rows.tables())])
            halves = {term: np.split(each, 2) for term, each in terms.items()}
            self._swapped = {term: b.sum(axis=0) for term, (_, b) in halves.items()}
            terms = {term: a - b for term, (a, b) in halves.items()}
        else:
            terms, self._exponent = _products(name, rows.tables())
        self._tabulate(rows, {term: rows.by_unit(each) for term, each in terms.items()})
        if not rows.is_paired:
            self.estimate = _difference(name, rows)

    @np.errstate(all="ignore")
    def of(self, masks: Words) -> Floats:
        sides = self._sides(masks)
        for term, base in (self._swapped or {}).items():
            for side in sides:
                side[term] = side[term] + base
        first, second = map(self._formula.value, sides)
        return np.ldexp(first - second, self._exponent)


class Pairings(NullStatistic):
    """A correlation or a slope, when the rows of y are shuffled against those of x."""

    def __init__(self, name: str, tables: list[Floats], bounds: Ints, most: int, key: Any) -> None:
        terms, self._exponent = _products(name, tables)
        self._sums: Sums = {term: each.sum(axis=0) for term, each in terms.items()}
        self._formula, self.count = FORMULAS[name], count_orders(bounds, most)
        self._key, self._data = key, (bounds, terms["x"].T.copy(), terms["y"].T.copy())
        self.estimate = self.observed = self._of(self._sums["xy"])
        self.work = _SHUFFLE_WORK * len(tables[0]) + terms["x"].size
        self.footprint = 4 * self.estimate.size

    def replicates(self, resamples: Ints) -> Floats:
        sums = np.empty((resamples.size, self.estimate.size))
        given = self._key, self.count is not None, resamples, *self._data, sums
        fill_in_parts(shuffled_products, resamples.size, self.work, *given)
        return self._of(sums)

    @np.errstate(all="ignore")
    def _of(self, products: Floats) -> Floats:
        return np.ldexp(self._formula.value(self._sums | {"xy": products}), self._exponent)


def _mean_and_variance(s: Sums) -> tuple[Floats, Floats]:
    """Σx / Σn over units, and its variance. Where units are rows, n is 0 or 1."""
    s = s if "xn" in s else s | {"xn": s["x"], "nn": s["n"], "units": s["n"]}
    mean, units = s["x"] / s["n"], s["units"]
    squares = s["xx"] - mean * (2 * s["xn"] - mean * s["nn"])
    return mean, squares * np.where(units > 1, np.divide(units, units - 1) / s["n"] ** 2, np.nan)


def _t(effect: Floats, variance: Floats, least: Floats) -> Floats:
    return effect / np.sqrt(np.maximum(variance, np.maximum(least, sys.float_info.min)))


def _missing(rows: Comparison) -> Any:
    missing = np.any([np.isnan(each) for each in rows.tables()], axis=0)
    return missing if missing.any() else None


def _filled(table: Floats, missing: Any) -> Floats:
    return table if missing is None else np.where(missing, 0, table)


def _spread(by_stratum: Floats, strata: Ints) -> Floats:
    return by_stratum if len(by_stratum) == 1 else by_stratum.repeat(np.diff(strata), axis=0)


def _scaled(table: Floats) -> tuple[Floats, Any]:
    """Each column over a power of two, so that its squares neither overflow nor vanish."""
    largest = np.fmax(np.fmax.reduce(table), -np.fmin.reduce(table))
    exponent = np.frexp(largest)[1].clip(sys.float_info.min_exp)
    return table * np.ldexp(1.0, -exponent), exponent


@np.errstate(all="ignore")
def _products(name: str, tables: list[Floats]) -> tuple[dict[str, Floats], Any]:
    """A formula's terms for each row, about the columns' means; and the exponent of its value."""
    formula, missing = FORMULAS[name], np.any([np.isnan(each) for each in tables], axis=0)
    terms, exponent = {"n": 1.0 - missing}, 0
    for letter, table, power in zip("xy", tables, formula.powers, strict=False):
        values, scale = _scaled(table)
        values = _filled(values - np.fmin.reduce(values), missing)
        terms[letter] = _filled(values - values.sum(axis=0) / terms["n"].sum(axis=0), missing)
        exponent += power * scale
    squares = {term: terms[term[0]] * terms[term[1]] for term in formula.terms if len(term) == 2}
    return terms | squares, exponent


@np.errstate(all="ignore")
def _difference(name: str, rows: Comparison) -> Floats:
    """The estimate, with each sample about its own centre."""
    values = []
    for side in (rows.is_first, ~rows.is_first):
        x, *y = tables = [table.compress(side, axis=0) for table in rows.tables()]
        if name == "ratio":
            values.append(np.nansum(x, axis=0) / np.nansum(np.where(np.isnan(x), 0, y[0]), axis=0))
        elif name == "mean":
            means = x.mean(axis=0)
            values.append(np.nanmean(x, axis=0) if np.isnan(means).any() else means)
        else:
            terms, exponent = _products(name, tables)
            sums = {term: each.sum(axis=0) for term, each in terms.items()}
            values.append(np.ldexp(FORMULAS[name].value(sums | {"ddof": 1}), exponent))
    return values[0] - values[1]
