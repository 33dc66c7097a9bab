"""The tables and pictures of fits with several terms."""

import io

import matplotlib.dates
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose

import fastnp as fnp
from fastnp import Additive, BSpline, Categorical, Linear, Tensor

WARDS = [r"$\nothing^$", "<b>", "_other"]
FITS = {
    "least_squares": fnp.least_squares,
    "bayesian": fnp.bayesian_regression,
    "quantiles": lambda *data, **options: fnp.quantile_regression(*data, [0.7, 0.3], **options),
    "bayesian_quantile": lambda *data, **options: fnp.bayesian_quantile_regression(
        *data, rng=0, n_draws=300, **options
    ),
}
each_fit = pytest.mark.parametrize("fit_to", FITS.values(), ids=FITS)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def data(rng):
    n = 600
    x = pd.DataFrame(rng.uniform(size=(n, 3)), columns=["lon", "lat", "dose"])
    x["age"], x["ward"] = rng.uniform(20, 80, n), rng.choice(WARDS, n)
    x["site"] = pd.Categorical(np.arange(n) % 50)
    x["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1400, size=n), "D")
    y = np.sin(x["age"] / 10) + x["dose"] + x["lon"] * x["lat"] + (x["ward"] == "<b>")
    return x, (y + rng.normal(size=50)[x["site"]] / 3 + rng.normal(size=n) / 3).rename("score")


def model(fit_to, data):
    surface = Tensor(lon=BSpline(4), lat=BSpline(4))
    return fit_to(*data, basis=Additive(surface, age=BSpline(7), dose=Linear(), ward=Categorical()))


def first_words(summary):
    return [line.split()[0] for line in repr(summary).splitlines() if line.strip()]


@each_fit
def test_a_summary_has_a_line_for_each_smooth_and_parametric_coefficient(fit_to, data):
    fit = model(fit_to, data)
    words, curves = first_words(fit.summary()), len(np.atleast_2d(fit.coef))
    for name in ("intercept", "dose", "ward[<b>]", "ward[_other]", "lon:lat", "age", "ward"):
        assert words.count(name) == curves
    assert not any("B1" in word for word in words)
    assert "<b>" not in fit.summary()._repr_html_()


@pytest.mark.parametrize(("penalty", "kind"), [(None, "factor"), (fnp.Ridge(), "random")])
def test_many_levels_are_one_line_with_their_test(data, penalty, kind):
    basis = Additive(dose=Linear(), site=Categorical())
    fit = fnp.least_squares(*data, basis=basis, penalty={"site": penalty})
    (line,) = (line.split() for line in repr(fit.summary()).splitlines() if "site" in line)
    statistic, df, _ = fit.test("site")
    assert line[1] == kind
    assert_allclose(np.array(line[2:5], float), [fit.term_df["site"], statistic, df], rtol=1e-4)
    assert fit.to_frame()["level"].dropna().tolist() == list(map(str, range(1, 50)))


def test_coefficients_are_those_of_statsmodels(data):
    x, y = data
    table = fnp.least_squares(x[["ward", "dose"]], y).to_frame(confidence_level=0.9)
    peer = smf.ols("score ~ ward + dose", x.assign(score=y)).fit()
    expected = np.column_stack([peer.params, peer.bse, peer.conf_int(0.1), peer.pvalues])
    assert_allclose(table.loc[:, "estimate":], expected, rtol=1e-6)
    assert table["term"].tolist() == ["intercept", "ward", "ward", "dose"]
    assert table["level"].dropna().tolist() == WARDS[1:]


@each_fit
def test_tables_agree_with_the_methods(fit_to, data):
    fit = model(fit_to, data)
    levels = list(getattr(fit, "quantiles", []))

    def own_curve(values, table):
        if not levels:
            return values
        return np.reshape(values, (-1, 2))[np.arange(len(table)), (table["quantile"] == 0.3) * 1]

    coefficients = fit.to_frame()
    assert_allclose(coefficients["estimate"], fit.coef.ravel())
    assert set(coefficients["term"]) == {"intercept", *fit.terms}
    for term, rows in fit.to_frame(rows="effects").groupby("term"):
        for name, values in fit.effect(term, rows)._asdict().items():
            assert_allclose(rows[name], own_curve(values, rows), atol=1e-9)
    for term, rows in fit.to_frame(rows="terms").groupby("term"):
        assert_allclose(rows["df"], fit.term_df[term])
        if hasattr(fit, "test"):
            assert_allclose(rows["pvalue"], fit.test(term).pvalue)
            assert rows.get("quantile", pd.Series()).tolist() == levels
    assert fit.to_frame(pl, rows="effects")["ward"].drop_nulls().unique().sort().to_list() == WARDS


@each_fit
def test_each_term_has_a_panel_in_its_own_units(fit_to, data):
    fit = model(fit_to, data)
    surface, age, dose, ward = axes = fit.plot()
    assert isinstance(axes, np.ndarray)
    assert (surface.get_xlabel(), surface.get_ylabel()) == ("lon", "lat")
    assert any(isinstance(each, ContourSet) for each in surface.collections)
    for name, ax in (("age", age), ("dose", dose)):
        t, curve = ax.lines[0].get_data()
        assert (ax.get_xlabel(), t[0], t[-1]) == (name, data[0][name].min(), data[0][name].max())
        assert_allclose(curve, fit.effect(name, t).estimate.reshape(t.size, -1)[:, 0])
        rug = [segment[0, 0] for segment in ax.collections[-1].get_segments()]
        assert_allclose(rug, data[0][name])
    assert [tick.get_text() for tick in ward.get_xticklabels()] == WARDS
    bars = np.array(ward.collections[0].get_segments())[:, :, 1].T
    assert_allclose(bars, np.reshape(fit.effect("ward", WARDS)[1:], (2, 3, -1))[..., 0])
    age.figure.savefig(io.BytesIO(), format="svg")


def test_where_panels_go(data, ax):
    fit = model(fnp.least_squares, data)
    axes = fit.plot(label="mean")
    assert (model(fnp.quantile_regression, data).plot(axes, label="median") == axes).all()
    assert axes[1].get_legend_handles_labels()[1] == ["mean", "median"]
    assert fit.plot(term="age").get_xlabel() == "age"
    assert [panel.figure for panel in fit.plot(ax)] == [ax.figure] * 4
    with pytest.raises(ValueError, match="4 terms"):
        fit.plot(axes[:2])
    with pytest.raises(ValueError, match="lon:lat"):
        fit.plot(term="height")


def test_curves_share_one_given_axes(data, ax):
    x, y = data
    fit = fnp.least_squares(x[["age", "dose"]], y, basis=Additive(BSpline(), Linear()))
    assert fit.plot(ax) is ax
    assert [line.get_label().split()[0] for line in ax.lines] == ["age", "dose"]


@pytest.mark.parametrize("first", ["age", "ward"])
def test_a_curve_and_a_legend_entry_for_each_level(data, ax, first):
    bases = {"age": BSpline(6), "ward": Categorical(WARDS[::-1])}
    fit = fnp.least_squares(*data, basis=Tensor(**{first: bases[first]} | bases))
    lines = fit.plot(ax).lines
    assert len(ax.get_legend().get_texts()) == 3
    for ward, line in zip(WARDS[::-1], lines, strict=True):
        assert line.get_label().replace(r"\$", "$").strip() == ward
        expected = fit.predict(pd.DataFrame({"age": line.get_xdata(), "ward": ward}))
        assert_allclose(line.get_ydata(), expected)
    ax.figure.savefig(io.BytesIO(), format="svg")


def test_a_surface_is_held_at_a_level(data):
    basis = Tensor(lon=BSpline(4), ward=Categorical(), lat=BSpline(4))
    fit = fnp.least_squares(*data, basis=basis)
    usual, raised = fit.plot(), fit.plot(at={"ward": "<b>"})
    assert raised.get_title() == "at ward = <b>"
    assert raised.collections[0].zmax > usual.collections[0].zmax + 0.5
    with pytest.raises(ValueError, match="ward"):
        fit.plot(at={"lon": 0.5})


def test_seven_centiles_leave_the_data_in_view(data, ax):
    x, y = data
    levels = [0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97]
    *bands, points = (
        fnp.quantile_regression(x["age"], y, levels, basis=BSpline(6)).plot(ax).collections
    )
    assert len(points.get_offsets()) == len(y)
    assert all(band.zorder < points.zorder and band.get_alpha() <= 0.1 for band in bands)


def test_dates_are_on_matplotlibs_scale_and_a_season_is_shown_once(data):
    x, y = data
    fit = fnp.least_squares(x, y, basis=Additive(day=(BSpline(6), BSpline(6, period=365.25))))
    trend, season = fit.plot()
    ends = matplotlib.dates.date2num([x["day"].min(), x["day"].max()])
    assert_allclose(trend.lines[0].get_xdata()[[0, -1]], ends)
    assert np.ptp(season.lines[0].get_xdata()) == 365.25
    trend.figure.draw_without_rendering()
    assert "2022" in [tick.get_text() for tick in trend.get_xticklabels()]
    assert fit.to_frame(rows="effects")["day"].min() == x["day"].min()


def test_durations_are_ticked_in_a_unit_that_suits_them(data, ax):
    x, y = data
    fnp.least_squares(pd.to_timedelta(x["age"], "min"), y).plot(ax).figure.draw_without_rendering()
    assert "40 min" in [tick.get_text() for tick in ax.get_xticklabels()]


def test_a_fit_without_errors_has_estimates_alone(data):
    fit = model(
        lambda *data, **options: fnp.quantile_regression(*data, covariance=None, **options), data
    )
    assert "std. error" not in repr(fit.summary())
    with_errors = model(fnp.quantile_regression, data).to_frame(rows="effects")
    assert_allclose(fit.to_frame(rows="effects")["estimate"], with_errors["estimate"], atol=1e-6)
    assert len(fit.plot()) == 4


def test_the_rows_that_are_drawn_hold_every_level_of_an_alternating_factor(rng, ax):
    x = pd.DataFrame({"age": rng.uniform(size=8000), "sex": ["f", "m"] * 4000})
    fit = fnp.least_squares(x, rng.normal(size=8000), basis=Tensor(BSpline(5), Categorical()))
    counts = [len(each.get_offsets()) for each in fit.plot(ax, band=False).collections]
    assert_allclose(counts, [1000, 1000], rtol=0.05)


def test_a_summary_does_not_test_a_huge_spline(rng):
    x = rng.uniform(size=5000)
    fit = fnp.least_squares(x, x + rng.normal(size=5000), basis=BSpline(1100))
    assert "not tested" in repr(fit.summary())
    assert fit.to_frame(rows="terms")["df"].tolist() == [fit.df]
