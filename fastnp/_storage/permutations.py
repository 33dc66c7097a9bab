"""Permutation tests, and the names of a resampled statistic's values."""

from __future__ import annotations

import math

import numpy as np

from fastnp._bootstrap.reports import Names
from fastnp._permutation.result import PermutationTest
from fastnp._storage.columns import read_library
from fastnp._storage.labels import read_labels, write_labels
from fastnp._storage.record import Fields, Record

_TAILS = {"two-sided": (-1, 1), "greater": (1,), "less": (-1,)}


def write_names(names: Names) -> Fields:
    return {
        "statistic": names.statistic,
        "columns": names.columns,
        "levels": np.array(names.levels, dtype=float),
        "contrast": names.contrast,
        "library": names.backend,
    }


def read_names(owner: Record) -> Names:
    record = owner.record("names")
    return Names(
        statistic=record.text("statistic"),
        columns=record.texts("columns"),
        levels=tuple(record.floats("levels", None).tolist()),
        contrast=record.text("contrast"),
        backend=read_library(record),
    )


def write_permutation_test(test: PermutationTest) -> Fields:
    arms, size = test._roundings.shape
    return {
        "names": write_names(test._names),
        "contrasts": test._contrasts,
        "shape": np.shape(test.pvalue),
        "alternative": next(name for name, signs in _TAILS.items() if signs == test._signs),
        "studentized": bool(test._is_studentized),
        "estimates": write_labels(np.ravel(test.estimate)),
        "pvalues": np.reshape(test.pvalue, (arms, size)),
        "observed": np.reshape(test.statistic, (arms, size)),
        "rounding": test._roundings,
        "null_distribution": test.null_distribution.reshape(-1, arms, size),
        "arrangements": np.array(test._counts),
    }


def read_shape(record: Record, size: int) -> tuple[int, ...]:
    """That in which users see `size` values."""
    shape = record.integers("shape", size + 1)
    record.require(len(shape) <= 32 and math.prod(shape) == size, "shape", f"of {size} values")
    return shape


def read_permutation_test(record: Record) -> PermutationTest:
    null = record.floats("null_distribution", None, None, None)
    record.require(null.size, "null_distribution", "one or more values")
    total, arms, size = null.shape
    shape, estimates = (
        read_shape(record, arms * size),
        read_labels(record, "estimates", arms * size),
    )
    kinds = set(map(type, estimates))
    is_plain = kinds in ({float}, {np.timedelta64}, {np.datetime64})
    counts = tuple(record.indices("arrangements", arms, total + 1).tolist())
    return PermutationTest(
        estimate=np.array(estimates, None if is_plain else object).reshape(shape)[()],
        pvalue=record.floats("pvalues", arms, size).reshape(shape)[()],
        statistic=record.floats("observed", arms, size).reshape(shape)[()],
        null_distribution=null.reshape(-1, *shape),
        exact=all(counts),
        _counts=counts,
        _roundings=record.floats("rounding", arms, size),
        _signs=_TAILS[record.choice("alternative", _TAILS)],
        _is_studentized=record.flag("studentized"),
        _names=read_names(record),
        _contrasts=record.texts("contrasts"),
    )
