"""scikit-learn estimators over fastnp's functions.

Each takes the options of the function that it wraps, and keeps that function's result as
`result_`, for its bands, summary and plot. `basis=None` is `Linear()`. With `weight_type="auto"`,
whole-number sample weights count repeated rows, as they do in scikit-learn, and any others are
sampling weights. Rows are matched by position, whatever their pandas indexes.
"""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

import fastnp as fnp
from fastnp._core.arrays import as_floats, unmasked
from fastnp._core.encoding import is_time, read_position
from fastnp._core.frames import is_frame
from fastnp._core.labels import as_labels
from fastnp._core.variables import read_variables
from fastnp._types import Data, Floats, Seed

__all__ = ["KernelDensity", "KernelRegressor", "LeastSquaresRegressor", "QuantileRegressor"]


def _holds_times(data: Data) -> bool:
    """Whether `data` is an array or a series of dates or durations."""
    dtype = getattr(data, "dtype", None)
    return dtype is not None and getattr(dtype, "kind", "M") in "Mm" and is_time(data)


def _response(y: Data) -> Data:
    """y as a vector with no index. NumPy has no dtype for dates with a zone."""
    return getattr(y, "array", y) if _holds_times(y) else column_or_1d(y, warn=True)


def _in_days(y: Data, fitted: Data) -> tuple[Data, Data]:
    """y and its predictions as numbers, for a score."""
    y = unmasked(y, "y")
    if not _holds_times(y):
        return y, fitted
    days, _, encodings, *_ = read_variables(y, "y", times=True)
    return days, read_position(fitted, encodings[0] if encodings else None, "the prediction")


class _Estimator(BaseEstimator):
    _sparse: str | bool = False

    def _fit(
        self, function: Any, X: Data, y: Data, sample_weight: Data, clusters: Data = None
    ) -> Self:
        options = self.get_params(deep=False)
        X, y = unmasked(X, "X"), unmasked(y, "y")  # scikit-learn's checks drop masks
        # One row is enough only when the smoothing is given.
        least_rows = 2 if isinstance(options.get("bandwidth", "auto"), str) else 1
        checks = {"accept_sparse": self._sparse, "ensure_min_samples": least_rows}
        supervised = self.__sklearn_tags__().target_tags.required
        # Names, factors and dates are kept, and fastnp checks the values.
        if is_frame(X) or ((_holds_times(X) or _holds_times(y)) and np.ndim(X) == 2):
            validate_data(self, X, y if supervised else "no_validation", skip_check_array=True)
            data = [X, _response(y)] if supervised else [X]
        elif supervised:
            data = list(validate_data(self, X, y, y_numeric=True, **checks))
        else:
            data = [validate_data(self, X, **checks)]

        if options.get("basis", ...) is None:
            del options["basis"]
        weights = None if sample_weight is None else as_floats(sample_weight, "sample_weight")
        if self.weight_type == "auto":
            counts = weights is not None and (weights == np.rint(weights)).all()
            options["weight_type"] = "frequency" if counts else "sampling"
        if clusters is not None:  # codes have no index
            options["clusters"] = np.ma.masked_less(as_labels(clusters, "clusters"), 0)
        self.result_ = function(*data, weights=weights, **options)
        return self

    def _queries(self, X: Data) -> Data:
        check_is_fitted(self)
        if is_frame(X) or _holds_times(X):
            return validate_data(self, X, reset=False, skip_check_array=True)
        return validate_data(self, unmasked(X, "X"), reset=False, accept_sparse=self._sparse)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = bool(self._sparse)
        return tags


class _Regressor(RegressorMixin, _Estimator):
    def predict(self, X: Data) -> Floats:
        """The fitted curve at each row of `X`."""
        queries = self._queries(X)
        return self.result_.predict(queries)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of squared error explained, R²."""
        weights = unmasked(sample_weight, "sample_weight")
        return float(r2_score(*_in_days(y, self.predict(X)), sample_weight=weights))


class KernelDensity(DensityMixin, _Estimator):
    """`fastnp.kde` as an estimator.

    Examples
    --------
    >>> KernelDensity(bandwidth=1.0).fit([[-1.0], [1.0]]).score_samples([[0.0]]).round(4)
    array([-1.4189])
    """

    def __init__(
        self,
        bandwidth: Any = "auto",
        *,
        kernel: str = "gaussian",
        bounds: Any = None,
        scale: str = "linear",
        period: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.bounds = bounds
        self.scale = scale
        self.period = period
        self.weight_type = weight_type

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Estimate the density of the rows of `X`."""
        return self._fit(fnp.kde, X, y, sample_weight)

    def score_samples(self, X: Data) -> Floats:
        """The log-density at each row of `X`."""
        queries = self._queries(X)
        return self.result_.logpdf(queries)

    def score(self, X: Data, y: None = None) -> float:
        """The total log-likelihood of `X`."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Any:
        """Draw rows from the density."""
        check_is_fitted(self)
        draws = self.result_.sample(n_samples, rng=random_state)
        return draws if is_frame(draws) else np.asarray(draws).reshape(-1, self.n_features_in_)


class KernelRegressor(_Regressor):
    """`fastnp.kernel_regression` as an estimator.

    Examples
    --------
    >>> KernelRegressor(bandwidth=1.0).fit([[-1.0], [1.0]], [2.0, 4.0]).predict([[0.0]])
    array([3.])
    """

    def __init__(
        self,
        bandwidth: Any = "cv",
        *,
        degree: int = 0,
        kernel: str = "gaussian",
        period: Any = None,
        weight_type: str = "auto",
    ) -> None:
        self.bandwidth = bandwidth
        self.degree = degree
        self.kernel = kernel
        self.period = period
        self.weight_type = weight_type

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Smooth `y` against the rows of `X`."""
        return self._fit(fnp.kernel_regression, X, y, sample_weight)


class LeastSquaresRegressor(_Regressor):
    """`fastnp.least_squares` as an estimator.

    Examples
    --------
    >>> LeastSquaresRegressor().fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0]).predict([[3.0]])
    array([7.])
    """

    _sparse = "csr"

    def __init__(
        self,
        basis: Any = None,
        *,
        penalty: Any = "auto",
        shape: Any = None,
        covariance: str = "auto",
        weight_type: str = "auto",
    ) -> None:
        self.basis = basis
        self.penalty = penalty
        self.shape = shape
        self.covariance = covariance
        self.weight_type = weight_type

    def fit(self, X: Data, y: Data, sample_weight: Data = None, clusters: Data = None) -> Self:
        """Fit the mean of `y`."""
        return self._fit(fnp.least_squares, X, y, sample_weight, clusters)


class QuantileRegressor(_Regressor):
    """`fastnp.quantile_regression` as an estimator. A sequence of quantiles predicts a column each.

    The covariance, which prediction does not need, is left out unless asked for.

    Examples
    --------
    >>> model = QuantileRegressor(0.5).fit([[0], [1], [2], [3], [4]], [0, 1, 50, 3, 4])
    >>> model.predict([[10]])
    array([10.])
    """

    _sparse = "csr"

    def __init__(
        self,
        quantiles: Any = 0.5,
        *,
        basis: Any = None,
        penalty: Any = "auto",
        shape: Any = None,
        noncrossing: bool = True,
        quantile_weights: Any = None,
        solver: str = "auto",
        covariance: str | None = None,
        rng: Seed = None,
        weight_type: str = "auto",
    ) -> None:
        self.quantiles = quantiles
        self.basis = basis
        self.penalty = penalty
        self.shape = shape
        self.noncrossing = noncrossing
        self.quantile_weights = quantile_weights
        self.solver = solver
        self.covariance = covariance
        self.rng = rng
        self.weight_type = weight_type

    def fit(self, X: Data, y: Data, sample_weight: Data = None, clusters: Data = None) -> Self:
        """Fit quantiles of `y`."""
        return self._fit(fnp.quantile_regression, X, y, sample_weight, clusters)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of check loss explained, averaged over the quantiles.

        R² would steer a search towards the mean, whatever the quantile.
        """
        y, fitted = _in_days(y, self.predict(X))
        curves, sample_weight = np.atleast_2d(fitted.T), unmasked(sample_weight, "sample_weight")
        scores = [
            d2_pinball_score(y, curve, sample_weight=sample_weight, alpha=float(level))
            for level, curve in zip(np.ravel(self.result_.quantiles), curves, strict=True)
        ]
        return float(np.mean(scores))
