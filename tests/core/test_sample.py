import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from fastnp._core.sample import read_sample
from fastnp._loops.arrays.extremes import column_extremes


def test_omitting_drops_the_whole_row():
    sample = read_sample(
        [np.nan, 1, 2, 3, 4, 5],
        [0, None, 2, 3, 4, 5],
        weights=[1, 1, np.nan, 1, 2, 3],
        labels={"clusters": ["a", "a", "a", None, "z", "c"], "strata": None},
        nan_policy="omit",
    )
    assert_array_equal([sample.values, sample.y, sample.weights], [[4, 5], [4, 5], [2, 3]])
    assert {key: code.tolist() for key, code in sample.labels.items()} == {"clusters": [1, 0]}
    assert (sample.low, sample.high) == (4, 5)


def test_a_zero_weight_deletes_its_row_whatever_it_holds():
    assert_array_equal(read_sample([np.nan, np.inf, 3], weights=[0, 0, 1]).values, [3])


def test_sparse_rows_are_dropped_too():
    x = scipy.sparse.coo_matrix([[1, np.nan], [2, 0]])
    assert_array_equal(read_sample(x, sparse=True, nan_policy="omit").x.toarray(), [[2, 0]])


@pytest.mark.parametrize(
    ("weight_type", "size"), [("sampling", 16 / 6), ("frequency", 4), ("precision", 3)]
)
def test_effective_size(weight_type, size):
    sample = read_sample([1, 2, 3], weights=[1, 1, 2], weight_type=weight_type, precision=True)
    assert sample.effective_size == pytest.approx(size)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": []}, "x is empty"),
        ({"x": 3.0}, r"x must have shape"),
        ({"x": pd.DataFrame({"a": [1, 2], "b": [1, None]})}, "'b' of x has missing.*row 1.*omit"),
        ({"x": [[1, 2], [3, -np.inf]]}, "column 1 of x holds infinite"),
        ({"x": [np.nan], "nan_policy": "omit"}, "empty once missing"),
        ({"y": None}, "y is None"),
        ({"y": [1, np.inf], "infinite": True}, "y holds infinite"),
        ({"y": [1, 2, 3]}, "y has 3 rows but x has 2"),
        ({"weights": [1, -1]}, "weights holds negative"),
        ({"weights": [0, 0]}, "all zero"),
        ({"weights": [1e308, 1e308]}, "too large"),
        ({"weights": [0.5, 0.5], "weight_type": "frequency"}, "whole numbers"),
        ({"weight_type": "precision"}, "weight_type must be one of"),
        ({"nan_policy": "propagate"}, "nan_policy must be one of"),
    ],
)
def test_bad_input_names_the_argument(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_sample(**{"x": [1, 2], **arguments})


@pytest.mark.parametrize("shape", [(5,), (5, 3)])
def test_an_owned_sample_is_a_copy_and_the_input_stays_writable(shape):
    x = np.ones(shape)
    owned, _ = read_sample(x, own=True), read_sample(x)
    x[:] = 0
    for sample in (owned, pickle.loads(pickle.dumps(owned))):
        assert (sample.x == 1).all()


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=3)))
def test_extremes_equal_numpys_with_nan_of_either_sign(table):
    for signed in (table, np.tile(table, (2**17, 1)), np.tile(-table, (2**17, 1))):
        assert_array_equal(column_extremes(signed), [signed.min(axis=0), signed.max(axis=0)])


@pytest.mark.parametrize("shape", [(600_001, 1), (200_003, 3), (70, 5001)])
def test_extremes_and_copy_across_blocks(rng, shape):
    table, copy = rng.normal(size=shape), np.empty(shape)
    assert_array_equal(column_extremes(table, copy), [table.min(axis=0), table.max(axis=0)])
    assert_array_equal(copy, table)


@pytest.mark.parametrize(
    ("x", "epsilons"),
    [
        (np.ones(2), None),
        (pd.DataFrame({"a": [1, 2], "b": [0.5, 1]}), None),
        (np.ones((2, 2), dtype=">f4"), [2**-23] * 2),
        (np.ones(2, dtype=np.float16), [2**-10]),
        ([np.float32(1)], [2**-23]),
        (np.ma.array([1, 2], mask=[0, 1], dtype="f4"), [2**-23]),
        (pd.Series([1, None], dtype="Float32"), [2**-23]),
        (pd.DataFrame({"a": np.float32([1, 2]), "b": np.int8([1, 2])}), [2**-23, 2**-52]),
        (pl.DataFrame({"a": [1.0, None], "b": np.float32([1, 2])}), [2**-52, 2**-23]),
        (scipy.sparse.eye(2, dtype="f4"), [2**-23] * 2),
    ],
)
def test_the_precision_of_x_is_recorded(x, epsilons):
    assert_array_equal(read_sample(x, sparse=True, nan_policy="omit").resolution, epsilons)


@pytest.mark.parametrize("hold", [np.array, np.float32, scipy.sparse.csr_array])
def test_a_column_that_varies_by_rounding_alone_is_constant(hold, rng):
    shares = rng.dirichlet(np.ones(5), 200).astype(hold([[1.0]]).dtype)
    total = shares.cumsum(axis=1)[:, -1]
    x = hold(np.column_stack([shares[:, 0], -total]))
    sample = read_sample(x, total, sparse=True)
    found = scipy.sparse.csr_array(sample.x).toarray()
    assert np.ptp(total) > 0
    assert_array_equal(found[:, 0], shares[:, 0])
    assert set(found[:, 1]) == {sample.low[1], sample.high[1]} == set(-sample.y)
    assert set(sample.y) == set(sample.y_extremes)
    assert sample.y[0] == pytest.approx(1)
    assert np.ptp(read_sample(total, exact=True).x) > 0


@pytest.mark.parametrize(
    "x",
    [
        2**52 + np.arange(3),
        1.7e9 + np.arange(3) / 1e5,
        np.float32(1.7e9 + 128 * np.arange(3)),
        np.float16([36.6, 36.7]),
        1e-300 * np.arange(3),
    ],
)
def test_real_differences_at_large_offsets_stay(x):
    assert_array_equal(read_sample(x).values, x)


@pytest.mark.parametrize("x", [np.empty((3, 0)), pd.DataFrame(index=range(3))])
def test_no_columns_are_admitted_on_request(x):
    assert read_sample(x, [1, None, 3], no_columns=True, nan_policy="omit").x.shape == (2, 0)
    with pytest.raises(ValueError, match="empty"):
        read_sample(x, [1, 2, 3])


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ([5, 7, 9], [5, 7, 9], True),
        ([0, 1, 2], [5, 7, 9], True),
        ([0, 1, 2], ["b", "a", 1], True),
        ([0, 1, 2], pd.date_range("2020", periods=3), True),
        ([0, 1, 2], pd.Index([0, 1, 2], dtype="Int64"), True),
        ([0, 1, 2], [(0, 1), (0, 2), (1, 1)], True),
        ([0, 1, 2], [0, 0, 1], True),
        ([0, 1, 2], [2, 0, 1], False),
        ([5, 7, 9], [5, 9, 7], False),
        ([0, 1, 3], [0, 2, 3], False),
    ],
)
@pytest.mark.parametrize("argument", ["y", "weights", "clusters"])
def test_indexes_must_agree(argument, one, other, agree):
    for first, second in [(one, other), (other, one)]:
        x, column = pd.DataFrame({"a": [1, 2, 3]}, first), pd.Series([1, 2, 3], second)
        given = {"labels": {argument: column}} if argument == "clusters" else {argument: column}
        if agree:
            assert_array_equal(read_sample(x, **given).values, [1, 2, 3])
        else:
            with pytest.raises(ValueError, match=rf"x and {argument} .*index.*\.to_numpy\(\)"):
                read_sample(x, **given)
