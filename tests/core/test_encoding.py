import datetime as dt
import pickle
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import fastnp as fnp
from fastnp._core.encoding import Levels, Time, is_time, read_position, read_span
from fastnp._core.sample import read_sample
from fastnp._core.tables import make_frame

PARIS = zoneinfo.ZoneInfo("Europe/Paris")
DATES = [dt.datetime(1970, 1, 2, 12), None, dt.datetime(1969, 12, 31, 18)]
ZONED = [date and date.replace(tzinfo=dt.UTC).astimezone(PARIS) for date in DATES]
SPANS = [dt.timedelta(hours=36), None, dt.timedelta(hours=-6)]
WARDS = {
    "note": [None, "x", None, None],
    "ward": ["b", "c", "a", "b"],
    "dose": [1.0, None, 3.0, 4.0],
    "day": [dt.date(1970, 1, day) for day in (1, 2, 3, 4)],
}
FRAMES = [pd.DataFrame, pl.DataFrame, dict]
SERIES = [list, pd.Series, pd.Index, pl.Series]
EVERYTHING = {"factors": True, "times": True, "nan_policy": "omit"}


def wards(frame=pd.DataFrame):
    return read_sample(frame(WARDS), select=("dose", "ward", "day"), **EVERYTHING)


@pytest.mark.parametrize("frame", FRAMES)
def test_chosen_columns_are_encoded_with_the_levels_that_remain(frame):
    sample = wards(frame)
    assert_array_equal(sample.x, [[1, 1, 0], [3, 0, 2], [4, 1, 3]])
    columns = pickle.loads(pickle.dumps(sample.columns))
    assert columns.names == ("dose", "ward", "day")
    assert columns.encodings[:2] == (None, Levels(("a", "b")))
    queries = frame({key: values[2:] for key, values in WARDS.items()})
    assert_array_equal(columns.read(queries).points, sample.x[1:])
    with pytest.raises(ValueError, match=r"'ward' of t has the level 'c'.*\['a', 'b'\]"):
        columns.read(frame(WARDS))
    with pytest.raises(ValueError, match=r"no column 'age'; it has \['note', 'ward'"):
        read_sample(frame(WARDS), select=("age",))


def test_queries_may_be_rows_lists_or_dicts_with_single_values():
    columns, day = wards().columns, dt.date(1970, 1, 3)
    for row in (pd.DataFrame(WARDS).iloc[2], pl.DataFrame(WARDS).row(2, named=True), [3, "a", day]):
        queries = columns.read(row)
        assert (queries.points.tolist(), queries.shape) == ([[3, 0, 2]], ())
    queries = columns.read({"day": day, "ward": "b", "dose": [5, 6]})
    assert_array_equal(queries.points, [[5, 1, 2], [6, 1, 2]])
    with pytest.raises(ValueError, match="no column 'day'"):
        columns.read({"ward": "b", "dose": 5})
    with pytest.raises(ValueError, match="differ in length"):
        columns.read({"day": day, "ward": ["a"] * 3, "dose": [5, 6]})


def test_one_chosen_column_takes_scalars_lists_series_and_rows():
    frame = pd.DataFrame(WARDS)
    columns = read_sample(frame["ward"], select=("ward",), factors=True).columns
    assert (columns.read("c").values.tolist(), columns.read("c").shape) == ([2], ())
    assert columns.read(frame.iloc[1]).values.tolist() == [2]
    for series in SERIES:
        assert_array_equal(columns.read(series(["c", None, "a"])).values, [2, np.nan, 0])


@pytest.mark.parametrize(
    ("x", "labels"),
    [
        (["z", "a", "z"], ("a", "z")),
        (np.array(["z", "a", "z"]), ("a", "z")),
        (pd.Categorical([10, 20, 10], [30, 20, 10]), (20, 10)),
        (pd.Series(["z", "a", "z"], dtype="string"), ("a", "z")),
        (pl.Series(["z", "a", "z"], dtype=pl.Categorical), ("a", "z")),
        (pl.Series(["a", "z", "a"], dtype=pl.Enum(["z", "m", "a"])), ("z", "a")),
    ],
)
def test_levels_are_in_declared_or_sorted_order(x, labels):
    sample = read_sample(x, factors=True)
    assert_array_equal(sample.values, [1, 0, 1])
    assert sample.columns.encodings == (Levels(labels),)
    assert_array_equal(sample.columns.read(x).values, [1, 0, 1])
    assert sample.columns.encoding().decode([1, np.nan]).tolist() == [labels[1], None]


def test_numbers_are_factors_where_asked_and_stay_numbers_beside_text():
    sample = read_sample([[2**62 + 1, 0.5, "b"], [2**62, 1.5, "a"]], factors=[0])
    assert_array_equal(sample.x, [[1, 0.5, 1], [0, 1.5, 0]])
    assert_array_equal(sample.columns.read([2**62, 7.0, "b"]).points, [[0, 7, 1]])


@pytest.mark.parametrize("series", SERIES)
@pytest.mark.parametrize("values", [DATES, ZONED, SPANS])
def test_times_are_days_in_every_library(series, values):
    sample = read_sample(series(values), series(values), **EVERYTHING)
    assert_array_equal(sample.values, [1.5, -0.25])
    assert_array_equal(sample.y, [1.5, -0.25])
    time = pickle.loads(pickle.dumps(sample.y_encoding))
    assert time.decode(1.5) == values[0]
    if values is ZONED:
        assert time.decode(1.5).hour == series(values)[0].hour
    assert_array_equal(time.encode(time.decode([1.5, np.nan]), "t"), [1.5, np.nan])
    assert time.encode_span(dt.timedelta(hours=6), "period") == 0.25
    assert is_time(series(values))
    for backend in ("pandas", "polars"):
        table = make_frame({"t": time.decode([1.5, np.nan, 2])}, backend)
        assert_array_equal(time.encode(table["t"], "t"), [1.5, np.nan, 2])


@given(st.datetimes(dt.datetime(1800, 1, 1), dt.datetime(2140, 1, 1)))
def test_a_date_comes_back_to_the_microsecond_and_its_unit_does_not_matter(date):
    time = Time(is_date=True)
    days = time.encode(date, "t")
    assert time.decode(days) == np.datetime64(date)
    assert time.encode(np.datetime64(date, "ns"), "t") == days


def test_whole_days_come_back_as_days():
    time = read_sample(WARDS["day"], times=True).columns.encoding()
    assert time.decode(2.0).item() == dt.date(1970, 1, 3)
    assert time.decode(2.5).item() == dt.datetime(1970, 1, 3, 12)
    assert time.span.encode(dt.time(6), "t") == 0.25


@pytest.mark.parametrize(
    ("read", "value", "encoding", "cause"),
    [
        (read_position, 3.0, Time(True), "must hold dates"),
        (read_position, "2020-01-01", Time(True), "must hold dates"),
        (read_position, SPANS, Time(True), "got durations"),
        (read_position, DATES, Time(True, zone=PARIS), "with a time zone"),
        (read_position, DATES + ZONED, Time(True), "with and without"),
        (read_position, DATES, None, "numbers are expected"),
        (read_span, 7, Time(True), "must hold durations"),
        (read_span, np.timedelta64(1, "M"), Time(True), "lengths vary"),
        (read_span, SPANS[0], None, "numbers are expected"),
    ],
)
def test_a_mismatch_of_types_is_named(read, value, encoding, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        read(value, encoding, "t")


def test_a_lazy_frame_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match=r"x\.collect\(\)"):
        fnp.kde(pl.LazyFrame({"a": [1.0, 2.0]}))


def test_kernel_regression_refuses_categories():
    with pytest.raises(TypeError, match=r"'store' of x .* by="):
        fnp.kernel_regression(pd.DataFrame({"store": pd.Categorical([1, 2, 3])}), [1, 2, 3], 1.0)


def test_columns_of_a_dict_must_share_an_index_with_y():
    y = pd.Series([1.0, 2.0], index=[1, 0])
    with pytest.raises(ValueError, match="different pandas indexes"):
        read_sample({"a": y.sort_index()}, y)


@pytest.mark.parametrize("frame", FRAMES[:2])
def test_tables_are_made_in_the_library_of_the_input(frame):
    table = make_frame({"a": np.arange(2.0), "b": ("u", "v")}, wards(frame).columns.backend)
    assert type(table) is type(frame(WARDS))
    assert isinstance(make_frame({"a": [1]}, None), pd.DataFrame)
    with pytest.raises(ValueError, match="backend must be"):
        make_frame({"a": [1]}, "excel")


def test_arrow_tables_and_dask_frames_are_read_as_pandas_frames_are():
    pa = pytest.importorskip("pyarrow")
    import dask.dataframe

    chunked = dask.dataframe.from_pandas(pd.DataFrame(WARDS).astype({"day": "M8[s]"}), 2)
    for sample in (wards(pa.table), wards(lambda _: chunked)):
        assert_array_equal(sample.x, wards().x)
    assert isinstance(make_frame({"a": [1]}, wards(pa.table).columns.backend), pa.Table)
    ordered = pa.array(pd.Categorical(["a", "z"], ["z", "a"], ordered=True))
    assert read_sample(ordered, factors=True).columns.encoding() == Levels(("z", "a"))
    assert read_sample(pa.array(ZONED), **EVERYTHING).columns.encoding().decode(1.5) == ZONED[0]
