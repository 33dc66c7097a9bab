"""What every result's summary, table and plot promise."""

import html
import io
import re

import matplotlib.dates
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import same_color
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.rules.table import each_call

NUMBERS = (fnp.distance, fnp.relative_entropy, fnp.integrated_squared_error)
each_result = each_call(lambda call: call.function not in NUMBERS)
# Markup in HTML, and an error in Matplotlib's mathematics.
AWKWARD = r"<b>$\nothing^$"


def fitted(call, rng, names=("age", "dose"), library=pd):
    x, y, _ = call.data(rng)
    columns = dict(zip(names, x.reshape(len(x), -1).T, strict=False))
    return call.fit(library.DataFrame(columns), y)


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@each_result
def test_a_summary_is_a_short_table_that_keeps_names_as_text(call, rng):
    summary = fitted(call, rng, (AWKWARD, "dose")).summary()
    page = summary._repr_html_()
    assert len(repr(summary).splitlines()) < 25
    assert "<table>" in page
    assert "<b>" not in page
    assert "mathjax_ignore" in page
    assert call.through or (AWKWARD in repr(summary) and "&lt;b&gt;" in page)
    assert "np." not in repr(summary)


@each_result
def test_a_table_is_in_the_library_of_the_data_or_as_asked(call, rng):
    of_pandas = fitted(call, np.random.default_rng(0)).to_frame()
    result = fitted(call, np.random.default_rng(0), library=pl)
    assert isinstance(of_pandas, pd.DataFrame)
    assert isinstance(result.to_frame(), pd.DataFrame if call.through else pl.DataFrame)
    assert isinstance(call.fit(*call.data(rng)[:2]).to_frame(), pd.DataFrame)
    pd.testing.assert_frame_equal(result.to_frame("pandas"), of_pandas)
    of_polars = result.to_frame(pl)
    assert of_polars.shape == of_pandas.shape
    assert len(of_polars) > 0
    with pytest.raises(ValueError, match="backend"):
        result.to_frame("spreadsheet")


@each_call(lambda call: call.function in (fnp.ecdf, fnp.kde, fnp.kernel_regression))
def test_a_table_holds_the_answers_of_the_methods(call, rng):
    result = fitted(call, rng)
    has_band = "confidence_band" in dir(result)
    table = result.to_frame(confidence_level=0.8) if has_band else result.to_frame()
    t = table[["age", "dose"][: call.columns]]
    estimates = call.estimate(result, t)
    assert_allclose(table.iloc[:, call.columns], estimates, atol=1e-3 * (not has_band) + 1e-9)
    if has_band:
        assert_allclose(table["standard_error"], result.standard_error(t), atol=1e-9)
        assert_allclose(table[["low", "high"]].T, result.confidence_band(t, 0.8), atol=1e-9)


@each_result
def test_plots_share_axes_and_a_legend(call, rng, ax):
    for label, colour in (("first", "tab:red"), (AWKWARD, "tab:green")):
        drawn = len(ax.get_children())
        result = fitted(call, rng, (AWKWARD, "dose"))
        assert result.plot(ax, label=label, color=colour, lw=3) is ax
        assert len(ax.get_children()) > drawn
    entries = {}
    for handle, text in zip(*ax.get_legend_handles_labels(), strict=True):
        entries.setdefault(text.startswith("first"), handle)
        assert text in legend_texts(ax)
    for is_first, colour in ((True, "tab:red"), (False, "tab:green")):
        handle = entries[is_first]
        assert same_color(
            getattr(handle, "get_edgecolor", lambda: None)() or handle.get_color(), colour
        )
        assert handle.get_linewidth() == 3
    ax.legend()  # the user's own
    ax.figure.savefig(io.BytesIO(), format="svg")


@each_call(lambda call: "confidence_band" in call.methods and call.columns == 1)
def test_the_band_can_be_left_out(call, rng, ax):
    result = fitted(call, rng)
    without = len(result.plot(ax, band=False).collections)
    ax.clear()
    assert len(result.plot(ax).collections) > without


def test_a_column_named_as_an_answer_is_kept():
    table = fnp.ecdf(pd.Series([3, 1, 3], name="low")).to_frame()
    assert table[["low_", "cdf"]].to_numpy().tolist() == [[1, 1 / 3], [3, 1]]


def test_a_histogram_has_a_row_for_each_bin(rng):
    x = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    table = fnp.histogram(x, [[-9, 0, 9], [-9, -1, 1, 9]]).to_frame()
    assert len(table) == 6
    for row in table.itertuples():
        inside = x["a"].between(row.a_left, row.a_right) & x["b"].between(row.b_left, row.b_right)
        volume = (row.a_right - row.a_left) * (row.b_right - row.b_left)
        assert (row.count, row.density) == (inside.sum(), pytest.approx(inside.mean() / volume))


def test_a_bootstrap_names_its_metrics_levels_and_groups(rng):
    x = pd.DataFrame({"cost": rng.normal(size=90), "time": rng.normal(50, 9, size=90)})
    arm = np.arange(90) % 2 == 0
    groups = np.where(arm, "new", "old")
    result = fnp.bootstrap(x, "quantile", q=[0.9, 0.2], groups=groups, n_resamples=99, rng=0)
    table = result.to_frame(confidence_level=0.8, method="basic")
    assert set(table["contrast"]) == {"new minus old"}
    assert len(table) == 4
    for row in table.itertuples():
        new, old = (x[row.column][rows].quantile(row.quantile) for rows in (arm, ~arm))
        assert row.estimate == pytest.approx(new - old)
    assert_allclose(table["low"], result.confidence_interval(0.8, method="basic").low.ravel())
    assert_allclose(table["pvalue"], result.pvalue(method="basic").ravel())
    assert re.search(r"time +0\.2 ", repr(result.summary()))


@pytest.mark.parametrize("levels", [[0.9, 0.1, 0.5], np.linspace(0.02, 0.98, 60)])
def test_an_axis_of_quantiles_shows_levels(rng, ax, levels):
    x = rng.normal(size=300)
    (line,) = fnp.bootstrap(x, "quantile", q=levels, n_resamples=99, rng=0).plot(ax).lines
    assert_allclose(line.get_data(), [np.sort(levels), np.quantile(x, np.sort(levels))])


def test_a_surface_is_blank_far_from_the_data(rng, ax):
    along = rng.uniform(size=300)
    x = np.column_stack([along, along + rng.normal(size=300) / 50])
    contours = fnp.kernel_regression(x, along, 0.1).plot(ax).collections[0]
    vertices = np.concatenate([path.vertices for path in contours.get_paths()])
    assert 0.05 < np.abs(np.diff(vertices)).max() < 0.3


@each_call(lambda call: not call.through and call.unit != "x")
def test_an_axis_of_dates_spans_the_data_and_takes_more_dates(call, rng, ax):
    x, y, _ = call.data(rng)
    frame = pd.DataFrame(x, columns=["day", "dose"][: call.columns])
    frame["day"] = days = pd.Timestamp("2024-03-01") + pd.to_timedelta(frame["day"], "D")
    if call.function in (fnp.least_squares, fnp.quantile_regression) and call.columns == 2:
        result = call.fit(frame, y, basis=fnp.Tensor(fnp.BSpline(4), fnp.Linear()))
    else:
        result = call.fit(frame, y)
    result.plot(ax).axvline(days.median())
    ax.figure.draw_without_rendering()
    ends = matplotlib.dates.date2num([days.min(), days.max()])
    assert_allclose(ax.get_xlim(), ends, rtol=0, atol=10)
    assert any("Mar" in tick.get_text() for tick in [*ax.get_xticklabels(), ax.xaxis.offsetText])


def test_the_durations_of_a_table_share_a_unit():
    waits = np.array([30, 120, 600, 1800, 36_000], dtype="m8[s]")
    lines = repr(fnp.ecdf(waits).summary()).splitlines()
    assert [line.split()[1:] for line in (lines[-7], lines[-1])] == [["0.5", "min"], ["600", "min"]]


@settings(max_examples=15)
@given(st.text("$\\^_{<>&a", min_size=1, max_size=8))
def test_any_name_is_text(name):
    fit = fnp.ecdf(pd.Series([1.0, 2.0], name=name))
    assert f"<th>{html.escape(name)}</th>" in fit.summary()._repr_html_()
    assert fit.to_frame().columns[0] == name
    ax = fit.plot(Figure().subplots(), label=f"in {name}")
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() == name
