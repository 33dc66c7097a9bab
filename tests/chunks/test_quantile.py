import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastnp as fnp
from fastnp._core import survey
from fastnp._regression.chunked.programme import Screened
from tests.chunks.counted import Counted
from tests.chunks.table import KNOTS, N, table

SPLINE = fnp.BSpline(knots=KNOTS)
CASES = {
    "line": ("a b c", "a + 2 * b + e", 0.5, {}),
    "far tail": ("a b", "a + e / c", 0.995, {}),
    "far from zero": ("a b", "1e9 + a + e", 0.2, {}),
    "changing spread": ("a b", "b + e * exp(a)", [0.9, 0.1, 0.5], {}),
    "lines that would cross": ("a u", "u + e * exp(a)", [0.3, 0.4, 0.5], {}),
    "crossing allowed": ("a u", "u + e * exp(a)", [0.3, 0.5], {"noncrossing": False}),
    "rare levels and dates": ("a shop day", "a + 30 * (shop == 'f') + e", 0.7, {}),
    "no intercept": ("a b", "a + e", 0.5, {"basis": fnp.Linear(intercept=False)}),
    "lasso": ("a b c", "a + e", 0.5, {"penalty": fnp.Lasso(300.0)}),
    "bound": ("a b c", "a + b + e", 0.5, {"penalty": fnp.Lasso(bound=1.5)}),
    "counts": ("a b", "count", 0.5, {}),
    "counts by level": ("shop", "count + (shop == 'b')", [0.25, 0.5], {}),
    "sorted": ("u", "sin(8 * u) + e", [0.49, 0.5],
               {"basis": SPLINE, "penalty": fnp.Roughness(0.01)}),
    "floor": ("u", "(sin(8 * u) + e / 2) * (sin(8 * u) + e / 2 > 0)", 0.5,
              {"basis": SPLINE, "penalty": fnp.TotalVariation(1.0)}),
    "shape": ("u", "sin(2 * u) + e", 0.5,
              {"basis": SPLINE, "penalty": None, "shape": "increasing"}),
    "series": ("u", "sin(8 * u) + e", [0.49, 0.5], {"basis": fnp.Fourier(7), "penalty": None}),
}  # fmt: skip


@pytest.fixture(autouse=True)
def larger_samples(small_samples, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 6000)


@pytest.mark.parametrize("case", CASES)
def test_same_as_in_memory(case):
    columns, formula, levels, options = CASES[case]
    frame, columns = table(formula), columns.split()
    source = Counted(frame)
    chunked = fnp.quantile_regression(source.data[columns], source.data["y"], levels, **options)
    whole = fnp.quantile_regression(frame[columns], frame["y"], levels, **options)
    assert 3 <= source.passes <= 6
    assert chunked.duality_gap < 1e-9
    assert_allclose(chunked.losses, whole.losses, rtol=1e-9)
    common = frame.loc[frame["shop"] < "e", columns][::500]  # where the optimum is unique
    assert_allclose(chunked.predict(common), whole.predict(common), rtol=1e-13, atol=1e-4)
    errors = whole.standard_error(common)
    assert_allclose(chunked.standard_error(common), errors, rtol=0.2, atol=0.02 * errors.max())
    assert chunked.coef_names == whole.coef_names
    assert f"rows: {N}" in str(chunked.summary())


@pytest.mark.parametrize("weight_type", ["sampling", "frequency"])
def test_weights_and_missing_values(weight_type):
    frame = table("a + e * (1 + u)")
    frame.loc[: N // 6, "a"] = np.nan
    source = Counted(frame).data
    chunked, whole = (
        fnp.quantile_regression(
            each[["a", "u"]], each["y"], 0.3, weights=each["count"], weight_type=weight_type,
            nan_policy="omit",
        )
        for each in (source, frame)
    )  # fmt: skip
    assert_allclose(chunked.coef, whole.coef, rtol=1e-9)
    assert_allclose(chunked.coef_standard_error, whole.coef_standard_error, rtol=0.02)
    ends = (each.prediction_interval({"a": 0.0, "u": 0.5}, 0.8) for each in (chunked, whole))
    assert_allclose(*ends, atol=0.15)


def test_automatic_smoothing():
    frame = table("sin(8 * u) + e")
    source, t = Counted(frame), np.linspace(0.01, 0.99, 99)
    fit = fnp.quantile_regression(source.data["u"], source.data["y"], basis=fnp.BSpline())
    assert source.passes <= 6
    assert np.sqrt(np.mean(np.square(fit.predict(t) - np.sin(8 * t)))) < 0.03
    low, high = fit.confidence_band(t)
    assert np.mean((low < np.sin(8 * t)) & (np.sin(8 * t) < high)) > 0.8


def test_a_wrong_claim_of_the_optimum_is_caught(monkeypatch):
    """Each step is taken to have crossed no uncertain row, so only the next pass can object."""
    crossings = Screened.crossings
    monkeypatch.setattr(Screened, "crossings", lambda *given: (crossings(*given)[0], True))
    monkeypatch.setattr(survey, "SAMPLE_SIZE", 500)
    frame = table("a + e")
    source, columns = Counted(frame), ["a", "b", "c"]
    fit = fnp.quantile_regression(source.data[columns], source.data["y"])
    assert source.passes > 3
    assert_allclose(fit.coef, fnp.quantile_regression(frame[columns], frame["y"]).coef, atol=1e-10)


@pytest.mark.parametrize("formula", ["2 * a + 1", "0 * a + 3"])
def test_y_with_no_noise(formula):
    frame = table(formula)
    source = Counted(frame).data
    fit = fnp.quantile_regression(source[["a", "b"]], source["y"])
    assert_allclose(fit.predict(frame[:9]), frame["y"][:9], atol=1e-12)
    assert fit.duality_gap == 0


@settings(max_examples=8)
@given(st.integers(0, 99), st.floats(0.02, 0.98), st.integers(900, 20_000), st.booleans())
def test_the_subgradient_holds_on_all_rows(seed, level, chunk, rounded):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=(20_000, 2))
    y = x[:, 0] * rng.standard_t(2, len(x))
    y = y.round() if rounded else y
    fit = fnp.quantile_regression(da.from_array(x, (chunk, 1)), y, level, covariance=None)
    residuals = y - fit.predict(x)
    assert np.mean(residuals < -1e-9) <= level <= np.mean(residuals <= 1e-9)
    assert_allclose(fit.loss, residuals @ (level - (residuals < 0)), rtol=1e-12)
    assert_allclose(
        fit.loss, fnp.quantile_regression(x, y, level, covariance=None).loss, rtol=1e-10
    )


def test_dates_as_y():
    frame = table("a + e")
    frame["y"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["y"], unit="D")
    fits = (fnp.quantile_regression(each["a"], each["y"]) for each in (Counted(frame).data, frame))
    chunked, whole = (fit.predict(1.0) for fit in fits)
    assert abs(chunked - whole) < np.timedelta64(1, "ms")
