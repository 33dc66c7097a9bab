"""What `by` promises in every function."""

import datetime
import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp._core import labels as label_module
from tests.rules.table import each_call

each_grouped = each_call(lambda call: "by" in inspect.signature(call.function).parameters)
NAMES = np.array(["c", "a", "b"])


def grouped_data(call, rng):
    x, y, t = call.data(rng, 240)
    options = {"bins": [np.linspace(0, 25, 9)] * call.columns} if "histogram" in call.name else {}
    return x, y, t, NAMES[rng.integers(3, size=len(y))], options


@each_grouped
def test_a_group_has_the_answers_of_its_own_call(call, rng):
    x, y, t, by, options = grouped_data(call, rng)
    fits = call.fit(x, y, by=by, **options)
    assert fits.labels == tuple(fits) == ("a", "b", "c")
    assert len(fits) == 3
    assert fits.errors == {}
    tolerance = 0.2 if "rng" in call.options else 1e-6
    for place, (label, fit) in enumerate(fits.items()):
        alone = call.fit(x[by == label], y[by == label], **options)
        assert type(fit) is type(alone)
        assert_allclose(call.answers(fit, t), call.answers(alone, t), rtol=tolerance)
        for method in call.methods:
            stacked = np.asarray(getattr(fits, method)(t))
            found = stacked[:, place] if method == "confidence_band" else stacked[place]
            assert_allclose(found, getattr(fit, method)(t), rtol=1e-7, atol=1e-12)


@each_grouped
def test_each_query_can_go_to_its_own_group(call, rng):
    x, y, t, by, options = grouped_data(call, rng)
    fits, asked = call.fit(x, y, by=by, **options), ["b", "a", None, "b", "c"]
    for method in call.methods:
        found = np.asarray(getattr(fits, method)(t, by=asked))
        found = np.moveaxis(found, int(method == "confidence_band"), 0)
        assert np.isnan(found[2]).all()
        for row in (0, 1, 3, 4):
            assert_allclose(found[row], getattr(fits[asked[row]], method)(t[row]), rtol=1e-7)


@each_grouped
def test_a_group_that_is_missing_stops_no_other(call, rng):
    x, y, t, by, options = grouped_data(call, rng)
    expected = call.fit(x, y, by=by, **options)
    x[by == "b"] = np.nan
    with pytest.warns(RuntimeWarning, match="1 of 3 groups have no result.*'b'") as caught:
        fits = call.fit(x, y, by=by, **options)
    assert len(caught) == 1
    assert list(fits.errors) == ["b"]
    assert "missing values" in fits.errors["b"]
    with pytest.raises(ValueError, match="group 'b' has no result"):
        fits["b"]
    assert_array_equal(call.answers(fits["c"], t), call.answers(expected["c"], t))
    for method in call.methods[:1]:
        found = getattr(fits, method)(t)
        assert np.isnan(found[1]).all()
        assert_allclose(found[::2], getattr(expected, method)(t)[::2])
    frame = fits.to_frame()
    assert frame.group.tolist().count("b") == 1
    assert "b: " in repr(fits.summary())


@each_grouped
def test_the_table_is_the_groups_tables_end_to_end(call, rng):
    x, y, _, by, options = grouped_data(call, rng)
    fits = call.fit(x, y, by=pd.Series(by, name="site"), **options)
    parts = [fit.to_frame().assign(site=label) for label, fit in fits.items()]
    expected, found = pd.concat(parts, ignore_index=True), fits.to_frame()
    assert found.columns[0] == "site"
    pd.testing.assert_frame_equal(found, expected[found.columns], check_dtype=False)
    assert set(found.columns) == set(expected.columns)
    assert isinstance(fits.to_frame("polars"), pl.DataFrame)


@each_grouped
def test_it_owns_its_data_and_pickles_and_plots(call, rng, ax):
    x, y, t, by, options = grouped_data(call, rng)
    by = np.unique(by, return_inverse=True)[1]
    fits, expected = (call.fit(x, y, by=by, **options) for _ in range(2))
    expected = call.answers(expected[1], t)
    x[:], y[:], by[:] = 0, 0, 0
    for each in (pickle.loads(pickle.dumps(fits)), fits):
        assert_array_equal(call.answers(each[1], t), expected)
    assert fits.plot(ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.has_data()


DAYS = [datetime.datetime(2024, 1, day) for day in (9, 2, 5)]
KINDS = {
    "close": np.array([7, 3, 5]),
    "far": np.array([2**62, -5, 10**9]),
    "narrow": np.array([100, -100, 0], np.int8),
    "floats": np.array([2.5, -0.0, 1.0], np.float32),
    "text": np.array(["sea", "a", "bee"]),
    "bytes": np.array([b"sea", b"a", b"bee"]),
    "dates": np.array(DAYS, "M8[s]"),
}


@pytest.mark.parametrize("hashed", [False, True])
@pytest.mark.parametrize("container", [np.asarray, np.ndarray.tolist, pd.Series, pl.Series])
@pytest.mark.parametrize("kind", KINDS)
def test_labels_of_any_type_are_sorted(kind, container, hashed, rng, monkeypatch):
    monkeypatch.setattr(label_module, "_HASHED", 1 if hashed else 10**9)
    places = rng.integers(3, size=50)
    values = KINDS[kind][places]
    if kind == "dates" and container is pl.Series:
        values = values.astype("M8[us]")
    fits = fnp.ecdf(places, by=container(values))
    assert fits.labels == tuple(KINDS[kind][[1, 2, 0]].tolist())
    assert fits.quantile(0.5).tolist() == [1, 2, 0]
    assert fits[KINDS[kind][0]].quantile(0.5) == 0


def test_many_scattered_labels_are_numbered_as_a_sort_would(rng):
    labels = rng.integers(-(2**60), 2**60, 5000)[rng.integers(5000, size=150_000)]
    codes, distinct = label_module.factorize(labels, "by")
    assert_array_equal(np.array(distinct)[codes], labels)
    assert distinct == tuple(np.unique(labels).tolist())


@pytest.mark.parametrize("library", [pd, pl])
def test_several_columns_give_tuples_in_their_declared_order(library):
    sizes = ["small", "large", "small", "large", "large"]
    declared = ["small", "medium", "large"]
    size = (
        pd.Categorical(sizes, declared)
        if library is pd
        else pl.Series(sizes, dtype=pl.Enum(declared))
    )
    by = library.DataFrame({"size": size, "year": [2, 1, 1, 1, 1]})
    fits = fnp.ecdf([1, 2, 3, 4, 5], by=by)
    assert fits.labels == (("small", 1), ("small", 2), ("large", 1))
    assert fits["large", 1].quantile(0.5) == 4
    assert fits.quantile(1, by=by[["year", "size"]]).tolist() == [1, 5, 3, 5, 5]
    frame = fits.to_frame()
    assert isinstance(frame, library.DataFrame)
    assert list(frame.columns)[:2] == ["size", "year"]


def test_rows_with_no_label_follow_nan_policy():
    x, by = [1, 2, 3, 4], ["a", None, "b", "a"]
    with pytest.raises(ValueError, match="by has missing values, first in row 1"):
        fnp.ecdf(x, by=by)
    assert fnp.ecdf(x, by=by, nan_policy="omit").quantile(1).tolist() == [4, 3]
    counts = fnp.histogram(x, [0, 2.5, 5], by=by, nan_policy="omit").counts
    assert counts.tolist() == [[1, 1], [0, 1]]


@pytest.mark.parametrize("function", [fnp.least_squares, fnp.quantile_regression])
def test_factors_share_their_levels(function, rng):
    table = pd.DataFrame({"x": rng.random(90), "f": np.tile(["a", "b", "c"], 30)})
    y, by = table.x + rng.normal(size=90), np.arange(90) // 45
    table.loc[(by == 1) & (table.f == "b"), "f"] = "c"
    with pytest.warns(RuntimeWarning, match=r"1 of 2 groups gave a warning.*f\[b\]"):
        fits = function(table, y, by=by)
    assert fits.coef_names == [["intercept", "x", "f[b]", "f[c]"]] * 2
    alone = function(table[45:], y[45:])
    assert_allclose(fits.predict(table, by=by)[45:], alone.predict(table[45:]))
    assert np.isnan(fits.predict({"x": 0.5, "f": "b"})).tolist() == [False, True]


def test_arrays_whose_lengths_differ_come_as_lists(rng):
    x, by = rng.random(330), np.repeat([0, 1], [30, 300])
    fits = fnp.least_squares(
        x, np.sin(9 * x) + rng.normal(size=330) / 9, basis=fnp.BSpline(), by=by
    )
    assert [len(coef) for coef in fits.coef] == [fits[0].coef.size, fits[1].coef.size]
    assert isinstance(fits.coef, list)
    assert fits.term_df["x"].shape == fits.test("x").pvalue.shape == (2,)


def test_each_group_has_random_numbers_of_its_own(rng):
    x = np.tile(rng.normal(size=30), 2)
    first, again = (fnp.bootstrap(x, by=np.arange(60) // 30, rng=1) for _ in range(2))
    assert_array_equal(first.replicates, again.replicates)
    assert abs(np.corrcoef(*first.replicates)[0, 1]) < 0.05
    draws = fnp.kde(x, by=np.arange(60) // 30).sample(5, rng=0)
    assert (draws[0] != draws[1]).all()


def test_the_rows_of_every_argument_go_with_their_group(rng):
    n = 200
    x, y, by = rng.random(n), rng.normal(size=n), rng.integers(2, size=n)
    more = {"weights": rng.uniform(1, 2, n), "clusters": rng.choice(list("abcdefghij"), n).tolist()}
    fits = fnp.least_squares(x, y, by=by, **more)
    own = {name: np.array(values)[by == 1] for name, values in more.items()}
    alone = fnp.least_squares(x[by == 1], y[by == 1], **own)
    assert_allclose(fits.coef_standard_error[1], alone.coef_standard_error)
    pairs = fnp.bootstrap((x, pd.Series(y)), "correlation", paired=True, by=by, n_resamples=9)
    assert pairs.estimate[1] == pytest.approx(np.corrcoef(x[by == 1], y[by == 1])[0, 1])


def test_a_constant_group_and_a_lone_row_are_reported_once(rng):
    x, by = np.r_[rng.normal(size=20), 1, 1, 1, 2], np.repeat(["a", "b", "c"], [20, 3, 1])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fits = fnp.kde(x, by=by)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert list(fits.errors) == ["b", "c"]
    assert np.isnan(fits.bandwidth).tolist() == [False, True, True]


X, BY = np.arange(6.0), np.arange(6) // 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fnp.ecdf(X, by=BY[:5]), "by has 5 labels but x has 6 rows"),
        (lambda: fnp.least_squares(X, X[:4], by=BY), "by has 6 labels but y has 4 rows"),
        (lambda: fnp.ecdf(X, by="site"), r"frame\['site'\]"),
        (lambda: fnp.ecdf([], by=[]), "by has no label"),
        (lambda: fnp.kde(X, kernel="box", by=BY), "kernel must be one of"),
        (lambda: fnp.quantile_regression(X, X, 90, by=BY), "divide percentages by 100"),
        (lambda: fnp.ecdf(pd.Series(X), by=pd.Series(BY)[::-1]), r"\.to_numpy\(\)"),
        (lambda: fnp.ecdf(X, by=BY)[2], r"no group has the label 2; the labels are \[0, 1\]"),
        (lambda: fnp.ecdf(X, by=BY).cdf([1], by=[7]), "no group has the label 7"),
        (lambda: fnp.ecdf(X, by=BY).cdf([1, 2], by=[0]), "by has 1 labels"),
        (lambda: fnp.kde(X, by=BY).cdf([1, 2], by=[0]), "by has 1 labels"),
        (lambda: fnp.kde(X, by=BY).grid(by=[0]), "takes no queries"),
        (lambda: fnp.ecdf(X, by=BY).coef, "neither Grouped nor ECDF has 'coef'"),
        (lambda: fnp.histogram(np.arange(1e5), 10**5, by=np.arange(10**5)), "GiB"),
        (lambda: fnp.ecdf(np.arange(1e5), by=np.arange(10**5)).cdf(np.arange(1e5)), "GiB"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ValueError, TypeError, KeyError, AttributeError), match=message):
        make()
