"""A term's values on a grid of its own columns, for tables and plots."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastnp._core.encoding import Levels
from fastnp._core.intervals import Interval, critical_values
from fastnp._core.tidy import Quantity, quantities_of
from fastnp._regression.terms.categorical import CategoricalExpansion
from fastnp._regression.terms.term import Term
from fastnp._types import Floats

if TYPE_CHECKING:
    from fastnp._regression.fits.result import BasisFit

# Points along each column of numbers, by how many such columns a term has.
_POINTS = {1: 200, 2: 60, 3: 20}
_POINTS_A_FUNCTION, _MOST_POINTS = 4, 5000
# A periodic term that goes round more often than this is shown once.
_MOST_CYCLES = 2


class Margin(NamedTuple):
    """One of a term's columns: where to evaluate the term, and the rows that the fit kept."""

    quantity: Quantity
    nodes: Floats
    data: Floats
    is_cycle: bool = False  # whether both are folded into one of a periodic term's many cycles

    @property
    def is_factor(self) -> bool:
        """Whether the nodes are the codes of levels."""
        return isinstance(self.quantity.encoding, Levels)


class Estimates(NamedTuple):
    """A row for each point and a column for each curve. A fit without errors has no band."""

    values: Floats
    errors: Floats | None = None
    critical: Floats | float = math.nan

    @property
    def band(self) -> Interval | None:
        """The pointwise band."""
        if self.errors is None:
            return None
        with np.errstate(invalid="ignore", over="ignore"):
            margin = self.critical * self.errors
            return Interval(self.values - margin, self.values + margin)


def margins_of(fit: BasisFit, term: Term) -> list[Margin]:
    """The grid that resolves a term."""
    quantities, expansion, margins = quantities_of(fit._observed.columns), term.expansion, []
    numbers = sum(not own.exchangeable for own in expansion.by_column)
    for j, own in zip(term.columns, expansion.by_column, strict=True):
        quantity, data = quantities[j], fit._observed.x[:, j]
        if isinstance(own, CategoricalExpansion):
            margins.append(Margin(quantity, own.sites, data))
            continue
        low, high, count = own.low.item(), own.high.item(), _POINTS[numbers]
        if numbers == 1:
            count = min(max(count, _POINTS_A_FUNCTION * own.size), _MOST_POINTS)
        if is_cycle := high - low > _MOST_CYCLES * own.cycle:
            low = math.ceil(low / own.cycle) * own.cycle
            high, data = low + own.cycle, low + (data - low) % own.cycle
        margins.append(Margin(quantity, np.linspace(low, high, count), data, is_cycle))
    return margins


def points_of(margins: list[Margin]) -> Floats:
    """Every combination of the nodes, with the last margin's running fastest."""
    mesh = np.meshgrid(*(margin.nodes for margin in margins), indexing="ij")
    return np.stack(mesh, axis=-1).reshape(-1, len(margins))


def effect_at(fit: BasisFit, term: Term, points: Floats, confidence_level: float) -> Estimates:
    """The term alone, centred over the data."""
    coefs = np.atleast_2d(fit._coef)
    if fit._covariances is None:  # such a fit kept no means, so its rows have to do
        rows = fit._observed.x[:, term.columns] if fit._observed.x.size else points
        values, over_data = (
            term.expansion.design(each).times(term.coefficients(coefs.T)) for each in (points, rows)
        )
        if (means := fit._observed.means) is not None:
            over_data = means[None, term.place] @ coefs.T[term.place]
        return Estimates(values - over_data.mean(axis=0))
    return Estimates(*fit._effects(term, points, confidence_level).reshape(3, len(points), -1))


def fit_at(fit: BasisFit, term: Term, points: Floats, confidence_level: float) -> Estimates:
    """The whole of a fit that has this one term."""
    points = np.ascontiguousarray(points[:, np.argsort(term.columns)])
    values = fit._ordered(fit._values(points)).reshape(len(points), -1)
    if not fit._covariances:
        return Estimates(values)
    errors = fit._errors(points)
    critical = np.broadcast_to(critical_values(confidence_level, fit._dfs(points)), errors.shape)
    return Estimates(values, errors.reshape(values.shape), critical.reshape(values.shape))
