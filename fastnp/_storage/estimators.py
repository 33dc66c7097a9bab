"""The scikit-learn estimators: their parameters, and what `fit` added."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from fastnp._storage.options import read_option, write_option
from fastnp._storage.record import Fields, Record

# Each one's class, and the kind of its result.
_ESTIMATORS = {
    "kde": "KernelDensity",
    "kernel_regression": "KernelRegressor",
    "least_squares": "LeastSquaresRegressor",
    "quantile_regression": "QuantileRegressor",
}


def function_of(value: Any) -> str | None:
    """The function that `value` wraps, if it is an estimator. scikit-learn is not imported."""
    module = sys.modules.get("fastnp.sklearn")
    pairs = _ESTIMATORS.items()
    return next((key for key, name in pairs if type(value) is getattr(module, name, None)), None)


def write_estimator(estimator: Any, write: Callable[[Any], Fields]) -> Fields:
    parameters, fitted = estimator.get_params(deep=False), vars(estimator)
    if isinstance(parameters.get("rng"), np.random.Generator | np.random.RandomState):
        raise TypeError("rng is a generator, which cannot be saved; use set_params(rng=a_seed)")
    names = fitted.get("feature_names_in_")
    return {
        "function": function_of(estimator),
        "parameters": write_option(parameters),
        "n_features": fitted.get("n_features_in_"),
        "feature_names": None if names is None else tuple(map(str, names)),
        "result": write(fitted["result_"]) if "result_" in fitted else None,
    }


def read_estimator(record: Record, read: Callable[[Record], Any]) -> Any:
    import fastnp.sklearn

    function = record.choice("function", _ESTIMATORS)
    parameters = read_option(record.record("parameters").fields, record.file)
    estimator = getattr(fastnp.sklearn, _ESTIMATORS[function])(**parameters)
    if "n_features" in record:
        estimator.n_features_in_ = record.integer("n_features")
    if "feature_names" in record:
        estimator.feature_names_in_ = np.array(record.texts("feature_names"), dtype=object)
    if "result" in record:
        record.record("result").choice("kind", [function])
        estimator.result_ = read(record.record("result"))
    return estimator
