"""Every kind of result that a file can hold, by its name there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import fastnp as fnp
from fastnp._regression.terms.specification import Specification
from fastnp._storage import (
    bootstraps,
    distributions,
    estimators,
    fits,
    groups,
    kernels,
    options,
    permutations,
    quantiles,
)
from fastnp._storage.record import Fields, Record, refusing


class _Kind(NamedTuple):
    classes: tuple[type, ...]
    write: Callable[[Any], Fields]
    read: Callable[[Record], Any]


_SINGLE = {
    "ecdf": _Kind((fnp.ECDF,), distributions.write_ecdf, distributions.read_ecdf),
    "histogram": _Kind(
        (fnp.Histogram,), distributions.write_histogram, distributions.read_histogram
    ),
    "kde": _Kind((fnp.KDE, fnp.JointKDE), kernels.write_kde, kernels.read_kde),
    "kernel_regression": _Kind(
        (fnp.KernelRegression,), kernels.write_kernel_regression, kernels.read_kernel_regression
    ),
    "least_squares": _Kind((fnp.LeastSquares,), fits.write_least_squares, fits.read_least_squares),
    "bayesian_regression": _Kind(
        (fnp.BayesianRegression,), fits.write_gaussian, fits.read_bayesian_regression
    ),
    "quantile_regression": _Kind(
        (fnp.QuantileRegression,),
        quantiles.write_quantile_regression,
        quantiles.read_quantile_regression,
    ),
    "bayesian_quantile_regression": _Kind(
        (fnp.BayesianQuantileRegression,),
        quantiles.write_bayesian_quantile_regression,
        quantiles.read_bayesian_quantile_regression,
    ),
    "bootstrap": _Kind((fnp.Bootstrap,), bootstraps.write_bootstrap, bootstraps.read_bootstrap),
    "permutation_test": _Kind(
        (fnp.PermutationTest,),
        permutations.write_permutation_test,
        permutations.read_permutation_test,
    ),
    "simulated_risk": _Kind(
        (fnp.SimulatedRisk,), distributions.write_simulated_risk, distributions.read_simulated_risk
    ),
    "asymptotic_risk": _Kind(
        (fnp.AsymptoticRisk,),
        distributions.write_asymptotic_risk,
        distributions.read_asymptotic_risk,
    ),
}
_NAMES = {each: name for name, kind in _SINGLE.items() for each in kind.classes}
KINDS = (*_SINGLE, "grouped", "estimator", *options.SPECIFICATIONS)


def write_result(result: Any) -> Fields:
    if type(result) is fnp.Grouped:
        return {"kind": "grouped"} | groups.write_groups(result, _write_single)
    if estimators.function_of(result):
        return {"kind": "estimator"} | estimators.write_estimator(result, _write_single)
    if isinstance(result, Specification):
        return options.write_specification(result)
    return _write_single(result)


def read_result(record: Record) -> Any:
    with refusing(record.file):
        kind = record.choice("kind", KINDS)
        if kind == "grouped":
            return groups.read_groups(record, _read_single)
        if kind == "estimator":
            return estimators.read_estimator(record, _read_single)
        return _read_single(record) if kind in _SINGLE else options.read_specification(record)


def _write_single(result: Any) -> Fields:
    if type(result) is fnp.TransformedDensity:
        raise TypeError(
            "result is a TransformedDensity, which holds your function, and a file never holds "
            "code; save the density that it transforms"
        )
    if (name := _NAMES.get(type(result))) is None:
        raise TypeError(
            "result must be a result, a basis, a penalty or an estimator of fastnp's; "
            f"got a {type(result).__name__}"
        )
    return {"kind": name} | _SINGLE[name].write(result)


def _read_single(record: Record) -> Any:
    return _SINGLE[record.choice("kind", _SINGLE)].read(record)
