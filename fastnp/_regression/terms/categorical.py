"""A factor: one indicator for each level, held sparse."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastnp._core.design import BandedDesign, Design
from fastnp._core.encoding import Encoding, Levels, unknown_level
from fastnp._core.labels import factorize
from fastnp._core.sample import Sample
from fastnp._regression.terms.expansion import Placement, TermBasis, TermExpansion
from fastnp._regression.terms.penalties import Penalty
from fastnp._types import Floats, Ints, Matrix


class Categorical(TermBasis):
    """A factor, whatever the type of its column.

    The first level that occurs is the reference, and the others are named ``column[level]``. There
    is no penalty by default. Under `Ridge` the levels are a random effect.

    Parameters
    ----------
    levels : sequence, optional
        The levels that may occur, in order. By default, as the column declares them, or sorted.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fit = fnp.least_squares([10, 20, 10, 20], [1.0, 5, 3, 7], basis=fnp.Categorical())
    >>> fit.coef_names, fit.coef.round(9)
    (['intercept', 'x[20]'], array([2., 4.]))
    """

    levels: Any = None

    def __post_init__(self) -> None:
        if self.levels is not None:
            levels = tuple(self.levels)
            if isinstance(self.levels, str) or not 0 < len(levels) == len(set(levels)):
                raise ValueError(f"levels must be a sequence with each level once; got {levels!r}")
            self._set(levels=levels)

    @property
    def factors(self) -> tuple[int, ...]:
        return (0,)

    def default_penalty(self, robust: bool) -> None:
        return None

    def takes(self, penalty: Penalty | None, shape: Any) -> bool:
        return penalty is not None and penalty.on_coefficients

    def place(self, sample: Sample, placement: Placement) -> CategoricalExpansion:
        if sample.columns.width != 1:
            raise ValueError(
                f"basis Categorical takes one column, but x has {sample.columns.width}; "
                "use Additive, with one basis for each column"
            )
        (name,), encoding = sample.columns.labels, sample.columns.encoding()
        numbers = None if isinstance(encoding, Levels) else np.unique(sample.sites.values)
        present = labels = _labels(numbers, encoding)
        if self.levels is not None:
            seen, allowed = set(labels), set(self.levels)
            if unknown := [label for label in labels if label not in allowed]:
                raise ValueError(
                    f"column {name!r} has the level {unknown[0]!r}, but levels lists only "
                    f"{list(self.levels)}; add it, or leave levels out"
                )
            labels = tuple(label for label in self.levels if label in seen)
        index = {label: place for place, label in enumerate(labels)}
        places = np.array([index[label] for label in present], dtype=np.int64)
        return CategoricalExpansion(
            "Categorical", sample.low, sample.high, len(labels), name, labels, places, numbers,
            encoding,
        )  # fmt: skip


def _labels(numbers: Any, encoding: Encoding) -> tuple[Any, ...]:
    """The levels of a factor, or those that sorted `numbers` stand for."""
    if isinstance(encoding, Levels):
        return encoding.labels
    if encoding is not None:
        return factorize(encoding.decode(numbers), "x")[1]
    return tuple(int(value) if value.is_integer() else value for value in numbers.tolist())


@dataclass(eq=False)
class CategoricalExpansion(TermExpansion):
    """The indicator of each of `levels`. x holds codes, whose levels are at `places`.

    If another term takes the column as numbers, x holds `numbers` in place of the codes.
    """

    local = nested = exchangeable = True

    column: str
    levels: tuple[Any, ...]
    places: Ints
    numbers: Floats | None
    encoding: Encoding

    @property
    def sites(self) -> Floats:
        """What x holds for each level."""
        codes = np.argsort(self.places)
        return codes.astype(np.float64) if self.numbers is None else self.numbers[codes]

    @property
    def names(self) -> list[str]:
        return [f"{self.column}[{level}]" for level in self.levels]

    def names_in_sum(self, term: str) -> list[str]:
        return self.names

    @property
    def constant(self) -> Floats:
        return np.ones(self.size)

    @property
    def row_width(self) -> int:
        return 1

    def design(self, points: Matrix, derivative: int = 0, column: int = 0) -> BandedDesign:
        missing = np.isnan(points[:, 0])
        codes = self._codes(np.where(missing, self.low[0], points[:, 0]))
        values = np.where(missing, np.nan, 0.0 if derivative else 1.0)
        return BandedDesign(values[:, None], self.places[codes], self.size)

    def _codes(self, x: Floats) -> Ints:
        if self.numbers is None:
            return x.astype(np.int64)
        codes = self.numbers.searchsorted(x).clip(max=self.size - 1)
        if (unseen := x[self.numbers[codes] != x]).size:
            raise unknown_level(
                f"column {self.column!r}", _labels(unseen[:1], self.encoding)[0], self.levels
            )
        return codes

    def nearest(self, x: Floats) -> Floats:
        sites = np.sort(self.sites)
        return sites[(sites[:-1] / 2 + sites[1:] / 2).searchsorted(x)]

    def chosen(self, basis: TermBasis) -> Categorical:
        return Categorical(self.levels)

    def lines(self) -> Floats:
        return np.eye(self.size)

    def shape_rows(self, derivative: int) -> Design:
        if derivative > 1:
            raise ValueError("shape convex or concave needs a number, and not a factor")
        steps = np.tile([-1.0, 1.0], (self.size - 1, 1))
        return BandedDesign(steps, np.arange(self.size - 1), self.size)
