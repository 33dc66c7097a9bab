import dask.array as da
import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp._core import survey
from tests.chunks.counted import Counted
from tests.chunks.table import KNOTS, N, table

SPLINE = fnp.BSpline(knots=KNOTS)
TERMS = fnp.Additive(u=SPLINE, shop=fnp.Categorical(), day=fnp.BSpline(6), a=fnp.Linear())
SITES = fnp.Additive(site=fnp.Categorical(), a=fnp.Linear(), u=fnp.Linear())
CASES = {
    "line": ("a b c", "a + 2 * b + e", {}),
    "almost no noise": ("a b", "1e3 + a + 1e-6 * e", {}),
    "nearly dependent": ("a near", "a + e", {}),
    "rare levels and dates": ("a shop day", "a + 30 * (shop == 'f') + e", {}),
    "no intercept": ("a b", "a + e", {"basis": fnp.Linear(intercept=False)}),
    "ridge": ("a b c", "a / 50 + e", {"penalty": fnp.Ridge()}),
    "lasso": ("a b c", "a + e", {"penalty": fnp.Lasso(3000.0)}),
    "spline": ("u", "sin(8 * u) + e", {"basis": SPLINE, "penalty": fnp.Roughness(0.01)}),
    "gcv": ("u", "sin(8 * u) + e", {"basis": SPLINE, "penalty": fnp.Roughness("gcv")}),
    "changing spread": ("u", "sin(8 * u) + e * (1 + u)", {"basis": SPLINE}),
    "knots among few values": ("day", "a + e", {"basis": fnp.BSpline(), "penalty": None}),
    "shape": ("u", "sin(2 * u) + e", {"basis": SPLINE, "penalty": None, "shape": "increasing"}),
    "series": ("u", "sin(8 * u) + e", {"basis": fnp.Legendre(9), "penalty": None}),
    "surface": ("u day", "u + e", {"basis": fnp.Tensor(SPLINE, fnp.BSpline(4)), "penalty": None}),
    "terms": ("u shop day a e", "sin(8 * u) + a + e", {"basis": TERMS, "penalty": None}),
    "many levels": ("site a u", "sin(site) + a + e", {"basis": SITES}),
    "random": ("site a u", "sin(site) + e", {"basis": SITES, "penalty": {"site": fnp.Ridge()}}),
}  # fmt: skip


def assert_same(chunked, whole, t, tolerance=1e-6):
    errors = whole.standard_error(t)
    assert np.abs((chunked.predict(t) - whole.predict(t)) / errors).max() < 1e5 * tolerance**1.2
    assert_allclose(chunked.standard_error(t), errors, rtol=tolerance)
    for name in ("sigma", "df", "log_likelihood"):
        assert_allclose(getattr(chunked, name), getattr(whole, name), rtol=tolerance)
    assert chunked.coef_names == whole.coef_names
    assert chunked.covariance == whole.covariance


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("covariance", ["auto", "sandwich"])
def test_same_as_in_memory(case, covariance):
    columns, formula, options = CASES[case]
    frame, columns = table(formula).eval("near = a + 1e-7 * b"), columns.split()
    source, options = Counted(frame), options | {"covariance": covariance}
    chunked = fnp.least_squares(source.data[columns], source.data["y"], **options)
    assert source.passes == (2 if covariance == "auto" else 3)
    whole = fnp.least_squares(frame[columns], frame["y"], **options)
    assert_same(chunked, whole, frame[columns][::500])
    term = whole.terms[0]
    if case != "surface":
        effects = (fit.effect(term, frame[::5000]) for fit in (chunked, whole))
        assert_allclose(*effects, rtol=1e-5, atol=1e-7)
    assert f"rows: {N}" in str(chunked.summary())


@pytest.mark.parametrize("weight_type", ["sampling", "frequency", "precision"])
@pytest.mark.parametrize("basis", [TERMS, SITES])
def test_weights_and_missing_values(weight_type, basis):
    frame = table("a + e * (1 + u)")
    frame.loc[: N // 6, "a"] = np.nan
    frame.loc[frame["shop"] == "e", "count"] = 0  # which deletes that level
    frame = frame.assign(u=frame["u"].sample(frac=1, random_state=0).to_numpy())
    options = {"basis": basis, "penalty": None, "weight_type": weight_type, "nan_policy": "omit"}
    chunked, whole = (
        fnp.least_squares(each, each["y"], weights=each["count"], **options)
        for each in (Counted(frame).data, frame)
    )
    assert_same(chunked, whole, frame.query("count > 0").dropna()[::500])


def test_redundant_columns_are_named():
    frame = table("a + e").eval("twice = a / 3 + 7 * b")
    source, columns = Counted(frame).data, ["a", "b", "twice", "u"]
    with pytest.warns(RuntimeWarning, match="twice"):
        fit = fnp.least_squares(source[columns], source["y"])
    expected = fnp.least_squares(frame[["a", "b", "u"]], frame["y"])
    assert_allclose(fit.coef[[0, 1, 2, 4]], expected.coef, rtol=1e-8)


def test_knots_among_many_values_come_from_a_sample_of_them():
    frame = table("sin(8 * u) + e")
    options = {"basis": fnp.BSpline(), "penalty": None}
    sources = Counted(frame).data, Counted(frame[::-1], chunks=3).data, frame
    chunked, recut, whole = (fnp.least_squares(v["u"], v["y"], **options) for v in sources)
    assert_array_equal(chunked.basis.knots, recut.basis.knots)
    assert_allclose(chunked.basis.knots, whole.basis.knots, atol=0.04)
    again = fnp.least_squares(frame["u"], frame["y"], basis=chunked.basis, penalty=None)
    assert_allclose(chunked.coef, again.coef, rtol=1e-9)


@pytest.mark.parametrize(("turns", "columns"), [(8, ["u"]), (250, ["u"]), (60, ["u", "a", "shop"])])
def test_automatic_smoothing(turns, columns):
    frame = table(f"sin({turns} * u) + e / 2")
    source, t = Counted(frame), frame[columns][::100]
    fit = fnp.least_squares(source.data[columns], source.data["y"], basis=fnp.BSpline())
    assert source.passes == 2
    whole = fnp.least_squares(frame[columns], frame["y"], basis=fnp.BSpline())
    errors = [np.std(each.predict(t) - np.sin(turns * t["u"])) for each in (fit, whole)]
    assert errors[0] < 1.25 * errors[1]


@pytest.mark.parametrize("columns", [["u"], ["u", "shop"]])
def test_correlated_noise_widens_the_bands_as_in_memory(monkeypatch, columns):
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 10_000)
    frame = table("e")
    noise = scipy.signal.lfilter([0.1], [1, -0.9], frame["e"])
    frame["y"], t = np.sin(5 * frame["u"]) + noise, frame[columns][::3000]
    chunked, whole = (
        fnp.least_squares(each[columns], each["y"], basis=fnp.BSpline())
        for each in (Counted(frame).data, frame)
    )
    assert chunked.covariance == whole.covariance == "serially correlated"
    assert_allclose(chunked.standard_error(t), whole.standard_error(t), rtol=0.3)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 4000), min_size=3, max_size=12), st.integers(-8, 8))
def test_any_cuts_solve_the_normal_equations(lengths, exponent):
    lengths = (*lengths, 3000)
    rng = np.random.default_rng(sum(lengths))
    x = np.sort(rng.normal(size=(sum(lengths), 2)), axis=0) * [1, 10.0**exponent]
    y = rng.normal(size=len(x)) + x[:, 0]
    fit = fnp.least_squares(da.from_array(x, (lengths, 1)), y)
    design = np.column_stack([np.ones(len(x)), x / [1, 10.0**exponent]])
    assert_allclose(fit.predict(x), design @ np.linalg.lstsq(design, y)[0], atol=1e-9)
