"""The result of `quantile_regression`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from fastnp._core.arrays import check_indexes
from fastnp._core.cholesky import Cholesky
from fastnp._core.encoding import read_position
from fastnp._core.intervals import Interval
from fastnp._core.options import read_fraction, require_memory
from fastnp._regression.centiles.programme import Pooling
from fastnp._regression.covariance import row_norms
from fastnp._regression.fits.curves import Curves
from fastnp._regression.fits.quantile_plots import plot_coefficients
from fastnp._regression.fits.quantile_shared import QuantileFit
from fastnp._regression.fits.result import TestedFit
from fastnp._regression.inference.across_quantiles import JointCovariance, level_correlations
from fastnp._regression.inference.terms import TermTest
from fastnp._regression.losses.sparsity import thin_tail_notes
from fastnp._types import Data, Floats


class QuantileRegression(QuantileFit, TestedFit):
    """Conditional quantiles, as `quantile_regression` fits them.

    Attributes
    ----------
    quantiles : float or ndarray
        The levels, as given.
    loss : float
        The summed check loss, times `quantile_weights`, over all the curves; without the penalty.
    losses : float or ndarray
        Each curve's own summed check loss.
    duality_gap : float
        A bound on how far the objective lies above its minimum, relative to its size.
    aliased : tuple of str
        The columns that earlier ones make redundant. Their coefficients are 0.
    """

    quantiles: Any
    loss: float
    losses: Any
    duality_gap: float
    _noncrossing: bool
    _errors_from: str
    _effective_size: float
    _joint: JointCovariance | None
    _meat_df: float  # the clusters or resamples behind the covariance, less one; or infinite
    _pooling: Pooling | None

    @cached_property
    def pooling(self) -> Pooling | None:
        """The programme that automatic curves solve, with `coef` as its c; or else None.

        Its fields are `levels`, `centres`, `penalties` and `log_scale`.
        """
        return self._pooling and self._pooling.raw(self._basis)

    @cached_property
    def _cautious(self) -> Curves | None:
        """Pooled curves know their bias from few degrees of freedom, and at worst it is larger."""
        if self._pooling is None:
            return None
        pairs = zip(self._known_covariances(), np.ravel(self.df).tolist(), strict=True)
        wider = [each.with_scaled_bias(math.exp(max(df, 1) ** -0.5)) for each, df in pairs]
        return dataclasses.replace(self, _covariances=wider)

    @cached_property
    def joint_covariance(self) -> Floats:
        """The covariance of all the curves' coefficients, in the order of ``coef.ravel()``."""
        joint = self._known_joint("joint_covariance")
        root = np.concatenate([self._basis.raw(each) for each in joint.root()])
        with np.errstate(over="ignore", invalid="ignore"):
            root *= joint.unit
            matrix = root @ root.T
        matrix.setflags(write=False)
        return matrix

    def test_equal_slopes(self) -> TermTest:
        """Test that the curves are parallel, so that x shifts y and leaves its spread and shape.

        It is Koenker and Bassett's Wald test, as an F statistic. With ``covariance="kernel"`` it
        equals R's ``anova(fits, se = "ker")``.
        """
        joint, constant = self._known_joint("test_equal_slopes"), self._basis.constant
        if np.size(self.quantiles) < 2:
            raise ValueError("test_equal_slopes needs at least two curves; fit several quantiles")
        live = self._influences[0].live
        if constant is None or live.sum() < 2:
            raise ValueError("test_equal_slopes needs an intercept and a slope; fit with both")
        contrasts = scipy.linalg.null_space(constant[None, live]).T @ np.eye(live.size)[live]
        # An absolute penalty is tested at the linear smoother that its errors describe.
        pairs = zip(self._influences, self._coef, strict=True)
        coef = np.array([own if each.smoothed is None else each.smoothed for each, own in pairs])
        penalised = any(each.bread is not None for each in self._influences)
        statistic, rank, _ = joint.test_equal(contrasts, coef, penalised)
        scaled, df = statistic, len(coef) * max(self._observed.n, self._effective_size) - rank
        if self._meat_df < math.inf:  # Hotelling's T², since the covariance is itself a sample's
            dfs = [float(each.df(contrasts @ each.bread).mean()) for each in self._clusters]
            df = max(min([self._meat_df, *dfs]) - rank + 1, 1.0)
            scaled *= df / (df + max(rank - 1, 0))
        return TermTest(statistic, rank, float(scipy.special.fdtrc(rank, df, scaled)))

    def plot_coefficients(
        self,
        ax: Any = None,
        *,
        names: str | Sequence[str] | None = None,
        band: bool = True,
        **style: Any,
    ) -> Any:
        """Draw each coefficient against the level τ, with its 95% intervals as a band.

        Each gets a panel, and the axes are returned as an array; `ax` may be such an array.
        `names` chooses among `coef_names`.
        """
        return plot_coefficients(self, ax, names, band, style)

    def cdf(self, t: Data, y: Data) -> Any:
        """The level of `y` among the fitted quantiles at `t`, as on a growth chart.

        It is linear between curves. Beyond the outer two it follows the normal law through them.
        """
        levels = np.sort(np.ravel(self.quantiles))
        if levels.size < 2:
            raise ValueError("cdf needs at least two curves; fit several quantiles")
        check_indexes({"t": t, "y": y})
        queries, values = self._read(t), read_position(y, self._observed.y_encoding, "y")
        curves = np.sort(queries.shaped(self._values(queries.points)), axis=-1)
        if values.shape == (*queries.shape, 1) and len(queries.shape) == 1:
            values = values[:, 0]
        try:
            shape = np.broadcast_shapes(queries.shape, values.shape)
        except ValueError as error:
            raise ValueError(
                f"y has shape {values.shape} but t has {queries.shape} points; "
                "give one y for each point"
            ) from error
        curves = np.broadcast_to(curves, (*shape, levels.size))
        return _level_among(curves, levels, np.broadcast_to(values, shape))[()]

    def prediction_interval(self, t: Data, confidence_level: float = 0.95) -> Interval:
        """An interval for a new observation at `t`, between the quantiles that `cdf` implies.

        It is widened for the curves' own errors, unless `covariance` was None. With one curve, it
        is that curve plus quantiles of its residuals.
        """
        levels = np.sort(np.ravel(self.quantiles))
        if levels.size == 1:
            return super().prediction_interval(t, confidence_level)
        tail = (1 - read_fraction(confidence_level, "confidence_level")) / 2
        queries = self._read(t)
        curves = np.sort(self._values(queries.points), axis=-1)
        shares = np.array([_shares_at(level, levels) for level in (tail, 1 - tail)])
        errors = np.zeros((2, len(curves)))
        if self._covariances:
            mixing = Cholesky.of(level_correlations(levels)).root().T
            each = self._errors(points := queries.points)
            if self._pooling:  # within the data, the levels already allow for their errors
                within = self._errors(points.clip(self._basis.low, self._basis.high))
                each = np.sqrt(np.maximum(each - within, 0)) * np.sqrt(each + within)
            each = each[:, np.argsort(self.quantiles)]
            errors = np.array([row_norms(each * share @ mixing) for share in shares])
        return self._widened(queries, shares @ curves.T, errors, confidence_level)

    def _known_joint(self, name: str) -> JointCovariance:
        width = sum(each.width for each in self._known_covariances())
        require_memory(4 * self.coef.size * (self.coef.size + width), name, "fit fewer quantiles")
        assert self._joint is not None
        return self._joint

    def _ordered(self, predictions: Floats) -> Floats:
        if not self._noncrossing or np.size(self.quantiles) == 1:
            return predictions
        return np.sort(predictions, axis=-1)[..., self.quantiles.argsort().argsort()]

    def _quantile_levels(self) -> list[float]:
        return np.ravel(self.quantiles).tolist()

    def _title(self) -> str:
        joint = self._noncrossing and np.size(self.quantiles) > 1
        return "Quantile regression" + ", non-crossing" * joint

    def _describe(self) -> dict[str, Any]:
        facts = {"quantiles": self.quantiles, "basis": self._basis.label, "coef": self.coef}
        return facts | super()._describe()

    def _facts(self) -> dict[str, Any]:
        return {
            "quantiles": ", ".join(f"{level:g}" for level in np.ravel(self.quantiles)),
            "check loss": self.loss,
            "duality gap": self.duality_gap,
            "standard errors": self._errors_from,
        }

    def _notes(self) -> list[str]:
        levels = self._quantile_levels() if self._covariances else []
        return super()._notes() + thin_tail_notes(levels, self._effective_size)


def _shares_at(level: float, levels: Floats) -> Floats:
    """The combination of the sorted curves that is the quantile at `level`."""
    if levels[0] <= level <= levels[-1]:
        return np.array([np.interp(level, levels, unit) for unit in np.eye(levels.size)])
    score, first, last = scipy.special.ndtri([level, levels[0], levels[-1]])
    shares = np.zeros(levels.size)
    shares[[0, -1]] = np.array([last - score, score - first]) / (last - first)
    return shares


def _level_among(curves: Floats, levels: Floats, y: Floats) -> Floats:
    """Interpolate `levels` at y, along the sorted last axis of `curves`."""
    passed = (curves <= y[..., None]).sum(axis=-1)
    above = passed.clip(1, levels.size - 1)
    low, high = (np.take_along_axis(curves, j[..., None], -1)[..., 0] for j in (above - 1, above))
    first, last = curves[..., 0], curves[..., -1]
    first_score, last_score = scipy.special.ndtri(levels[[0, -1]])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        inside = levels[above - 1] + (y - low) / (high - low) * np.diff(levels)[above - 1]
        share = (y - first) / (last - first)
        beyond = scipy.special.ndtr(first_score + share * (last_score - first_score))
    found = np.where((passed == 0) | (passed == levels.size), beyond, inside)
    return np.where(y == last, levels[-1], found)
