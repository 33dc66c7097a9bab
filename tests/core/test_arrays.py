import datetime
from decimal import Decimal
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import fastnp as fnp
from fastnp._core.arrays import as_floats
from fastnp._core.columns import Columns, read_probabilities
from fastnp._core.labels import as_labels

DAYS = [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]
MASKED = np.ma.array([1, 7, 0], mask=[0, 1, 0])
IDS = pd.array([2**62 + 1, None, 2**62], dtype="Int64")
DECLARED = pd.Categorical(["a", None, "z"], ["z", "unused", "a"])


class Variable:
    """As netCDF's, which converts to a masked array."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.parametrize(
    "data",
    [
        [1, None, 0],
        [Decimal(1), pd.NA, Fraction(0)],
        MASKED,
        list(MASKED),
        da.from_array(MASKED, chunks=2),
        Variable(),
        np.array([1, np.nan, 0], dtype=">f4"),
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="category"),
        pl.Series([1, None, 0]),
        pl.Series([True, None, False]),
    ],
)
def test_every_kind_of_missing_value_becomes_nan(data):
    assert_array_equal(as_floats(data, "x"), np.array([1, np.nan, 0]), strict=True)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (["1", "2"], "text"),
        ([1, None, "2"], "text"),
        (pd.Series(["a", "b"]), "text"),
        (pl.DataFrame({"a": [1, 2], "town": ["a", "b"]}), "'town' of x holds text"),
        (np.array([1j]), "complex"),
        (DAYS, "dates"),
        (pd.Series(pd.to_datetime(DAYS, utc=True)), "dates"),
        (pd.DataFrame({"a": [1, 2], "day": pd.to_datetime(DAYS)}), "'day' of x holds dates"),
        (pl.DataFrame({"a": [1.0, 2.0], "day": DAYS}), "'day' of x holds dates"),
        (np.array([1], dtype="timedelta64[s]"), "durations"),
        (scipy.sparse.eye(2), "toarray"),
        ({"a": 1}, "dict"),
        ([[1, 2], [3]], "ragged"),
        ([10**400], "too large"),
    ],
)
def test_what_is_not_numbers_is_refused_with_its_cause(data, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        as_floats(data, "x")


@pytest.mark.parametrize(
    ("labels", "codes"),
    [
        (["b", "a", None, "b"], [1, 0, -1, 1]),
        (["b", np.nan, "a"], [1, -1, 0]),
        ([2.5, np.nan, -1], [1, -1, 0]),
        ([1, "1", (1, 2), 1], [0, 1, 2, 0]),
        ([(2, "a"), (1, "b")], [1, 0]),
        (np.array([2**62 + 1, 2**62]), [1, 0]),
        ([2**63 + 1, 2**63, -1], [2, 1, 0]),
        (pd.Series([2**62 + 1, None, 2**62], dtype="Int64"), [1, -1, 0]),
        (pl.Series([2**62 + 1, None, 2**62]), [1, -1, 0]),
        (np.ma.array([5, 3, 4], mask=[0, 1, 0]), [1, -1, 0]),
        (pd.Series(pd.to_datetime([DAYS[1], None, DAYS[0]])), [1, -1, 0]),
        (pl.Series(["b", None, "a"]), [1, -1, 0]),
        (IDS, [1, -1, 0]),
        (pd.Index(IDS), [1, -1, 0]),
        (pd.DataFrame({"id": IDS}), [1, -1, 0]),
        (pd.Series(IDS).astype("category"), [1, -1, 0]),
        (pl.DataFrame({"id": [2**62 + 1, None, 2**62]}), [1, -1, 0]),
        (list(MASKED), [1, -1, 0]),
        (da.from_array(MASKED, chunks=2), [1, -1, 0]),
        (np.ma.array(["b", "c", "a"], mask=[0, 1, 0], dtype=object), [1, -1, 0]),
    ],
)
def test_labels_of_any_type_are_numbered_in_sorted_order(labels, codes):
    assert_array_equal(as_labels(labels, "clusters"), codes)


@pytest.mark.parametrize(
    "labels",
    [
        DECLARED,
        pd.Series(DECLARED.as_ordered()),
        pd.Index(DECLARED),
        pd.DataFrame({"arm": DECLARED}),
        pl.Series(["a", None, "z"], dtype=pl.Enum(["z", "unused", "a"])),
        pl.DataFrame({"arm": ["a", None, "z"]}, {"arm": pl.Enum(["z", "a"])}),
    ],
)
def test_labels_keep_a_declared_order(labels):
    assert_array_equal(as_labels(labels, "groups"), [1, -1, 0])


def test_rows_that_are_masked_arrays_keep_their_masks():
    assert_array_equal(as_floats([MASKED, MASKED], "x"), [[1, np.nan, 0]] * 2)


@pytest.mark.parametrize(
    ("width", "given", "answered"),
    [(1, (), ()), (1, (4,), (4,)), (1, (4, 1), (4,)), (1, (2, 3), (2, 3)), (1, (0,), (0,)),
     (3, (3,), ()), (3, (4, 3), (4,)), (3, (2, 4, 3), (2, 4))],
)  # fmt: skip
def test_answers_take_the_shape_of_the_query(width, given, answered):
    queries = Columns(width).read(np.zeros(given))
    answer = queries.shaped(queries.points[:, 0])
    assert np.shape(answer) == answered
    assert np.isscalar(answer) == (answered == ())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_query_frame_is_matched_by_name(frame):
    columns = Columns(2, ("a", "b"))
    assert_array_equal(columns.read(frame({"b": [2], "id": ["u"], "a": [1]})).points, [[1, 2]])
    with pytest.raises(ValueError, match=r"the data had \['a', 'b'\]"):
        columns.read(frame({"a": [1], "c": [2]}))


def test_one_row_of_a_frame_is_matched_by_name():
    assert_array_equal(Columns(2, ("a", "b")).read(pd.Series({"b": 2, "a": 1})).points, [[1, 2]])


def test_queries_of_the_wrong_width_and_percentages_are_refused():
    with pytest.raises(ValueError, match="2 column"):
        Columns(2).read(np.zeros((4, 3)))
    with pytest.raises(ValueError, match="between 0 and 1"):
        read_probabilities([50])


def test_a_histogram_of_an_iterator_is_that_of_its_values(rng):
    x, weights = rng.random((2, 200))
    found = fnp.histogram(iter(x), weights=iter(weights))
    assert_array_equal(found.counts, fnp.histogram(list(x), weights=list(weights)).counts)
