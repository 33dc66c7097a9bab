"""What the two fits with Gaussian noise share."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._core.intervals import Interval, critical_value
from fastnp._regression.covariance import Covariance
from fastnp._regression.fits.result import BasisFit, Observed, name_aliased
from fastnp._regression.inference.terms import TermInference
from fastnp._regression.influence import Influence
from fastnp._regression.losses.squared import SquaredLoss
from fastnp._regression.solvers.solution import Solution
from fastnp._types import Data, Floats, Matrix


class GaussianFit(BasisFit):
    """A fit with Gaussian noise."""

    sigma: float
    df: float

    def _df_of(self, place: slice) -> float:
        whole = place == slice(0, self._basis.size)
        return self.df if whole else super()._df_of(place)

    def prediction_interval(self, t: Data, confidence_level: float = 0.95) -> Interval:
        """An interval for a new observation at `t`, of weight 1 if weights are precisions."""
        queries = self._read(t)
        critical = critical_value(confidence_level, self._residual_df)
        errors = np.hypot(self._errors(queries.points), self._noise_at(queries.points))
        return self._around(queries, critical * errors)

    def _noise_at(self, points: Matrix) -> Floats | float:
        return self.sigma

    def _describe(self) -> dict[str, Any]:
        facts = {"basis": self._basis.label, "n": self._observed.n, "df": self.df}
        return facts | {"sigma": self.sigma} | super()._describe()

    def _facts(self) -> dict[str, Any]:
        return {"degrees of freedom": self.df, "sigma": self.sigma}


def in_raw_units(
    loss: SquaredLoss, solution: Solution, residual_df: float, sandwich: Covariance | None = None
) -> dict[str, Any]:
    """The fields of a `GaussianFit`, but for `sigma`. The covariance is rescaled in place."""
    coef = solution.coef * loss.scale
    if loss.constant is not None:
        coef += loss.shift * loss.constant
    covariance = solution.covariance if sandwich is None else sandwich
    covariance.unit *= loss.scale
    pairs = zip(solution.strengths, loss.penalties, strict=True)
    return {
        "strength": loss.model.reported([each / loss.strength_unit(b) for each, b in pairs]),
        "_model": loss.model,
        "_influences": [Influence.of_least_squares(loss, solution)],
        "_inference_on_terms": TermInference.of(loss, loss.reduced.design),
        "_coef": coef,
        "_covariances": [covariance],
        # Near interpolation, a fraction of a degree of freedom would make t overflow.
        "_residual_df": 1.0 if residual_df < 1 else residual_df,
        "_observed": Observed.of(loss.sample),
        "df": solution.df,
        "aliased": name_aliased(loss.basis, solution.aliased),
    }
