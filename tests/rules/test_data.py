"""Data as users hold it gives the result of clean data, or a message naming the cause."""

import inspect

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import fastnp as fnp
from tests.rules.table import CALLS, assert_close, each_call


def table_of(library, dtype=None):
    def convert(array):
        if array.ndim == 1:
            return library.Series(array).astype(dtype) if dtype else library.Series(array)
        frame = library.DataFrame({f"c{j}": column for j, column in enumerate(array.T)})
        return frame.astype(dtype) if dtype else frame

    return convert


CONTAINERS = {
    "list": np.ndarray.tolist,
    "uint8": lambda array: array.astype(np.uint8),
    "int64": lambda array: array.astype(np.int64),
    "float16": lambda array: array.astype(np.float16),
    "float32": lambda array: array.astype(np.float32),
    "long double": lambda array: array.astype(np.longdouble),
    "object": lambda array: array.astype(object),
    "big-endian": lambda array: array.astype(">f8"),
    "strided": lambda array: np.repeat(array, 2, axis=0)[::2],
    "backwards": lambda array: array[::-1].copy()[::-1],
    "column-major": np.asfortranarray,
    "one column": lambda array: array.reshape(len(array), -1),
    "read-only": lambda array: np.frombuffer(array.tobytes()).reshape(array.shape),
    "masked": np.ma.array,
    "pandas": table_of(pd),
    "nullable": table_of(pd, "Int64"),
    "polars": table_of(pl),
}


def test_every_public_function_is_in_the_table():
    public = {getattr(fnp, name) for name in fnp.__all__} - {fnp.save, fnp.load}
    assert set(filter(inspect.isfunction, public)) == {call.function for call in CALLS}


@each_call()
def test_every_container_gives_the_same_answer(call, rng):
    x, y, t = (np.rint(10 * array) for array in call.data(rng))
    expected = call.answers(call.fit(x, y), t)
    for name, hold in CONTAINERS.items():
        found = call.answers(call.fit(hold(x), hold(y)), hold(t))
        np.testing.assert_allclose(found, expected, rtol=1e-12, err_msg=name)


@each_call(lambda call: call.columns > 1)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_query_columns_are_matched_by_name(call, library, rng):
    x, y, t = call.data(rng)
    frame = table_of(library)
    result = call.fit(frame(x), y)
    assert_array_equal(call.answers(result, frame(t)[["c1", "c0"]]), call.answers(result, t))
    with pytest.raises(ValueError, match="c1"):
        call.estimate(result, frame(t)[["c0"]])


@each_call()
def test_missing_rows_are_refused_or_omitted(call, rng):
    x, y, t = call.data(rng)
    hole = np.zeros(x.shape, dtype=bool)
    hole.flat[0] = True
    expected = call.answers(call.fit(x[1:], y[1:]), t)
    holed = [(np.where(hole, marker, x), y) for marker in (np.nan, None, np.array(pd.NA))]
    masked = np.ma.array(np.where(hole, -9999, x), mask=hole)
    holed += [(masked, y), (list(masked), y), (da.from_array(masked, chunks=len(x)), y)]
    if call.regression:
        holed.append((x, [None, *y[1:]]))
    for data in holed:
        with pytest.raises(ValueError, match="nan_policy"):
            call.fit(*data)
        assert_array_equal(call.answers(call.fit(*data, nan_policy="omit"), t), expected)


@each_call(lambda call: call.weighted)
def test_rows_that_belong_together_need_equal_indexes(call, rng):
    x, y, t = call.data(rng)
    weights, order = rng.uniform(1, 2, len(y)), rng.permutation(len(y))
    frame, expected = table_of(pd)(x), call.answers(call.fit(x, y, weights=weights), t)
    with pytest.raises(ValueError, match=r"index.*to_numpy"):
        call.fit(frame, y, weights=pd.Series(weights, order))
    if call.regression:
        with pytest.raises(ValueError, match=r"index.*to_numpy"):
            call.fit(frame, pd.Series(y, order))
    labelled = call.fit(frame, pd.Series(y, order + 5), weights=pd.Series(weights, order + 5))
    assert_close(call, call.answers(labelled, t), expected)


@each_call(lambda call: not call.through and call.function is not fnp.ecdf)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [120, 5000])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_what_is_constant_but_for_rounding_counts_as_constant(call, dtype, n, rng):
    x, y, t = call.data(rng, n)
    x, constant = x.astype(dtype), dtype(9.3)
    rounded = constant + np.spacing(constant) * rng.integers(-1, 2, n).astype(dtype)

    def outcome(x, y):
        try:
            return call.estimate(call.fit(x, y), t)
        except ValueError as error:
            return str(error)

    def with_first_column(values):
        return np.where(np.arange(call.columns) == 0, values[:, None], x.reshape(n, -1))

    exact = np.full(n, constant)
    found, expected = (with_first_column(each).reshape(x.shape) for each in (rounded, exact))
    np.testing.assert_equal(outcome(found, y), outcome(expected, y))
    if call.regression:
        np.testing.assert_equal(outcome(x, rounded), outcome(x, exact))


def test_values_that_differ_by_rounding_are_still_counted_apart():
    x = [0.3, 0.1 + 0.2]
    assert fnp.ecdf(x).cdf(0.3) == 0.5
    assert fnp.histogram(x, [0, 0.1 + 0.2, 1]).counts.tolist() == [1, 1]


@each_call(lambda call: not call.through)
def test_swapped_rows_and_columns_are_refused_by_name(call, rng):
    x, y, _ = call.data(rng, 20_000)
    with pytest.raises(ValueError, match="transpose"):
        call.fit(x.reshape(len(x), -1).T, y)


@each_call()
def test_what_is_not_real_numbers_is_refused(call, rng):
    x, y, _ = call.data(rng)
    for cause, dtype in {"text": str, "complex": complex}.items():
        # In the x of a fit on a basis, text is a factor.
        in_y = dtype is str and call.regression and call.function is not fnp.kernel_regression
        data = (x, y.astype(dtype)) if in_y else (x.astype(int).astype(dtype), y)
        with pytest.raises(TypeError, match=cause):
            call.fit(*data)
    with pytest.raises(ValueError, match="empty"):
        call.fit(x[:0], y[:0])


@each_call(lambda call: call.function is not fnp.ecdf)
def test_infinite_data_is_refused(call, rng):
    x, y, _ = call.data(rng)
    x[3] = np.inf
    with pytest.raises(ValueError, match="infinite"):
        call.fit(x, y)


@each_call(lambda call: call.function is not fnp.bootstrap)
def test_row_order_is_irrelevant(call, rng):
    x, y, t = call.data(rng)
    order = np.argsort(y)
    expected = call.estimate(call.fit(x, y), t)
    assert_close(call, call.estimate(call.fit(x[order], y[order]), t), expected)


@each_call()
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (3600, 1.7e9)])
def test_results_follow_the_units(call, scale, shift, rng):
    x, y, t = call.data(rng)
    found = call.estimate(call.fit(x * scale + shift, y / scale - 3 / scale), t * scale + shift)
    restored = {
        "1": found,
        "x": (found - shift) / scale,
        "1/x": found * scale**call.columns,
        "y": found * scale + 3,
    }
    assert_close(call, restored[call.unit], call.estimate(call.fit(x, y), t))
