"""What the two fits of a quantile share."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.columns import Queries
from fastnp._core.design import DenseDesign
from fastnp._core.intervals import Interval, critical_value
from fastnp._core.options import read_fraction
from fastnp._core.plotting import thinned
from fastnp._core.spread import quantiles
from fastnp._regression.fits.result import BasisFit
from fastnp._regression.inference.terms import TermInference
from fastnp._regression.losses.check import CheckLoss
from fastnp._types import Data, Floats

_FEW_VALUES = 2048


class Residuals(NamedTuple):
    """Those about one curve, or an even sample of them, with their weights."""

    values: Floats
    weights: Floats | None


class QuantileFit(BasisFit):
    """A fit under the check loss."""

    _residuals: Residuals | None

    @cached_property
    def df(self) -> Any:
        """The effective number of parameters, for each curve."""
        terms = self._model.terms
        if len(terms) == 1:
            return self._df_of(slice(0, self._basis.size))
        # Term by term, since one may count its kinks while another is shrunk.
        return self._df_of(slice(0, 1)) + sum(self._df_of(term.place) for term in terms)

    def prediction_interval(self, t: Data, confidence_level: float = 0.95) -> Interval:
        """An interval for a new observation at `t`: the curve plus quantiles of its residuals.

        It is widened for the curve's own error. It takes the spread to be the same everywhere;
        fit several quantiles to let that vary.
        """
        tail = (1 - read_fraction(confidence_level, "confidence_level")) / 2
        self._known_covariances()
        assert self._residuals is not None
        queries, (values, weights) = self._read(t), self._residuals
        centre = self._values(queries.points).reshape(-1)
        size = self._observed.n if weights is None else max(weights.sum(), 1.0)
        size = min(size, values.size)
        # A new observation falls below the kth of n with chance k / (n + 1).
        tail = max(tail * (size + 1) - 1, 0.0) / max(size - 1, 1)
        ends = centre + quantiles(values, (tail, 1 - tail), weights, size)[:, None]
        errors = self._errors(queries.points).reshape(-1)
        return self._widened(queries, ends, errors, confidence_level)

    @np.errstate(invalid="ignore", over="ignore")
    def _widened(
        self, queries: Queries, ends: Floats, errors: Floats, confidence_level: float
    ) -> Interval:
        """Both `ends`, with the variance of each added to that of a new observation."""
        half = ends[1] / 2 - ends[0] / 2
        margins = np.hypot(half, critical_value(confidence_level) * errors) - half
        low, high = ends + np.array([[-1], [1]]) * margins
        return Interval(self._as_y(queries.shaped(low)), self._as_y(queries.shaped(high)))


def about_data(loss: CheckLoss, residuals: Floats, unit: float = 1.0) -> dict[str, Any]:
    """The fields of a `QuantileFit` that come from the data about its first curve."""
    weights = None if loss.weights is None else thinned(loss.weights)
    # A few rows are quicker to keep than to factor.
    few = weights is None and loss.sample.n * loss.basis.size <= _FEW_VALUES
    rows = loss.design.dense() if few else loss.factor.root()
    return {
        "_inference_on_terms": TermInference.of(loss, DenseDesign(rows)),
        "_residuals": Residuals(thinned(residuals) * unit, weights),
    }
