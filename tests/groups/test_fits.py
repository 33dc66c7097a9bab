"""Fits with `by`: each group gets what its own call gives."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnp as fnp
from fastnp._regression.grouped import splines

ATTRIBUTES = (
    "coef", "coef_standard_error", "coef_pvalue", "coef_covariance", "sigma", "df", "strength",
    "log_likelihood", "aic", "loss", "losses", "quantiles",
)  # fmt: skip
WITHOUT_ERRORS = ("coef", "df", "strength", "loss", "losses")
KINDS = ("plain", "grid", "counts", "offset", "heavy", "missing", "awkward")


def table(seed, kind, width=1, groups=7):
    """Shuffled groups of 1 to 120 rows."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(groups).repeat([120, *rng.integers(1, 90, groups - 1)]))
    x = rng.normal(size=(labels.size, width))
    if kind in ("grid", "counts"):
        x = rng.integers(0, 6, x.shape).astype(float)
    noise = rng.standard_t(1 if kind == "heavy" else 8, labels.size)
    y = labels + x.sum(axis=1) + np.exp(0.3 * x[:, 0]) * noise
    if kind == "counts":
        y = np.rint(y)
    elif kind == "offset":
        x, y = 1e5 + x / 10, 1e-4 * y - 3
    elif kind == "missing":
        x[rng.random(x.shape) < 0.05] = y[rng.random(y.size) < 0.05] = np.nan
        y[labels == 1] = np.nan
    elif kind == "awkward":
        x[labels == 1, -1] = x[labels == 1, 0] if width > 1 else 2.0
        y[labels == 2] = 1.5
        y[np.argmax(labels == 3)] = np.inf
        x[np.argmax(labels == 4), 0] = 1e7
    return x, y, labels


def close(ours, theirs, tolerance):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    size = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * size + 1e-13)


def check(function, x, y, labels, weights=None, names=ATTRIBUTES, tolerance=1e-7):
    """Hold every answer of the batch to the call on each group's rows."""
    t = x[np.isfinite(x).all(axis=1)][:4]
    t = np.concatenate([t, t[:2] + np.ptp(t) * np.array([[1], [-1]])])
    methods = [("predict", (t,))]
    if names is not WITHOUT_ERRORS:
        methods += [("standard_error", (t,)), ("confidence_band", (t, 0.9))]
        methods += [("coef_interval", (0.8,))] * ("coef_pvalue" in names)
        methods += [("prediction_interval", (t,))] * (function.func is fnp.least_squares)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = function(x, y, by=labels, weights=weights)
        answers = {name: getattr(fits, name)(*asked) for name, asked in methods}
        for group, label in enumerate(fits.labels):
            rows = labels == label
            alone = partial(
                function, x[rows], y[rows], weights=weights if weights is None else weights[rows]
            )
            if label in fits.errors:
                with pytest.raises(ValueError, match=fits.errors[label][:8]):
                    alone()
                continue
            fit = alone()
            if not fits._batch.covers[group]:
                np.testing.assert_array_equal(fits.coef[group], fit.coef)
                continue
            for name in names:
                if hasattr(fit, name):
                    close(getattr(fits, name)[group], getattr(fit, name), tolerance)
            for name, asked in methods:
                ours, theirs = answers[name], getattr(fit, name)(*asked)
                ours = [end[group] for end in ours] if isinstance(ours, tuple) else ours[group]
                close(ours, theirs, tolerance)
    return fits


@settings(max_examples=50)
@given(
    st.integers(0, 10**6),
    st.sampled_from(KINDS),
    st.integers(1, 4),
    st.sampled_from([None, "sampling", "frequency", "precision"]),
    st.sampled_from(["auto", "model", "sandwich"]),
)
def test_least_squares_equals_each_call(seed, kind, width, weight_type, covariance):
    x, y, labels = table(seed, kind, width)
    weights = weight_type and np.random.default_rng(seed).integers(0, 5, y.size).astype(float)
    function = partial(
        fnp.least_squares, covariance=covariance, weight_type=weight_type or "sampling",
        nan_policy="omit" if kind == "missing" else "raise",
    )  # fmt: skip
    assert check(function, x, y, labels, weights)._batch.covers[0]


@settings(max_examples=50)
@given(
    st.integers(0, 10**6),
    st.sampled_from(KINDS),
    st.integers(1, 3),
    st.sampled_from([0.5, 0.9, 0.02, (0.75, 0.25), (0.5,)]),
    st.sampled_from(["errors", "none", "weights"]),
)
def test_quantile_lines_equal_each_call(seed, kind, width, levels, mode):
    """On grids the optimum is often not unique."""
    x, y, labels = table(seed, kind, width)
    weights = np.random.default_rng(seed).integers(0, 5, y.size) if mode == "weights" else None
    plain = mode != "errors" or kind == "counts"
    function = partial(
        fnp.quantile_regression, quantiles=levels, covariance=None if plain else "sandwich",
        nan_policy="omit" if kind == "missing" else "raise",
        noncrossing=seed % 2 == 0 and not plain,
    )  # fmt: skip
    fits = check(function, x, y, labels, weights, WITHOUT_ERRORS if plain else ATTRIBUTES)
    assert fits._batch.covers.any()
    assert np.nanmax(fits.duality_gap) < 1e-9


CURVES = {
    "wave": lambda rng, u: (u, np.sin(6 * u) + 0.3 * rng.normal(size=u.size)),
    "line": lambda rng, u: (1e6 + u, 1e-3 * (u + rng.normal(size=u.size))),
    "skewed": lambda rng, u: (np.exp(8 * u**3), u**3 + 0.1 * rng.normal(size=u.size)),
    "steep": lambda rng, u: (u, np.log(u) + 0.2 * rng.normal(size=u.size)),
    "fan": lambda rng, u: (np.floor(24 * u), np.sin(4 * u) + u**2 * rng.normal(size=u.size)),
    "loud": lambda rng, u: (u, np.cos(5 * u) + np.exp(-5 * u) * rng.normal(size=u.size)),
    "fast": lambda rng, u: (u, np.sin(25 * u) + 0.1 * rng.normal(size=u.size)),
}


@settings(max_examples=50)
@given(
    st.integers(0, 10**6),
    st.sampled_from(list(CURVES)),
    st.sampled_from([None, None, 9]),
    st.sampled_from(["auto", "auto", "model"]),
)
def test_splines_equal_each_call(seed, curve, size, covariance):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(9).repeat([3, 12, 25, 40, 60, 100, 100, 250, 900]))
    x, y = CURVES[curve](rng, rng.random(labels.size))
    y[rng.random(y.size) < 0.01] = np.nan
    function = partial(
        fnp.least_squares, basis=fnp.BSpline(size), covariance=covariance, nan_policy="omit"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splines, "_LEAST_GROUPS", 1)
        names = "coef", "coef_standard_error", "sigma", "df"
        fits = check(function, x[:, None], y, labels, names=names, tolerance=1e-5)
    assert curve == "fast" or size or fits._batch.covers.any()
    for label, fit in fits.items():  # near a line, the likelihood is flat in the strength
        assert fit.df < 2.1 or fits.strength[label] == pytest.approx(fit.strength, rel=1e-4)


def test_tied_y_keeps_its_wider_errors():
    x, y, labels = table(0, "counts")
    y[labels == 0] += np.random.default_rng(0).random(120)
    fits = fnp.quantile_regression(x, y, by=labels)
    for label in fits:
        alone = fnp.quantile_regression(x[labels == label], y[labels == label])
        close(fits.coef_standard_error[label], alone.coef_standard_error, 1e-7)


@pytest.mark.parametrize(
    "function", [fnp.least_squares, partial(fnp.quantile_regression, quantiles=[0.8, 0.3])]
)
def test_frames_of_dates(function, rng):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, 600), "D")
    frame = pd.DataFrame({"day": days, "price": rng.random(600, np.float32)})
    y, shop = pd.Series(rng.normal(size=600)), pd.Series(rng.choice(list("abc"), 600), name="shop")
    fits = function(frame, y, by=shop)
    assert fits._batch.covers.all()
    alone = {label: function(frame[shop == label], y[shop == label]) for label in "abc"}
    tables = pd.concat([fit.to_frame() for fit in alone.values()], ignore_index=True)
    pd.testing.assert_frame_equal(fits.to_frame().drop(columns="shop"), tables, rtol=1e-7)
    by_row = pickle.loads(pickle.dumps(fits)).confidence_band(frame[["price", "day"]], by=shop)
    for label, fit in alone.items():
        close(by_row.high[shop == label], fit.confidence_band(frame[shop == label]).high, 1e-8)


def test_a_response_of_durations(rng):
    x, labels = rng.random(90), np.arange(90) % 3
    y = (1e6 * (x + rng.random(90))).astype("m8[s]")
    fits, alone = fnp.least_squares(x, y, by=labels), fnp.least_squares(x[::3], y[::3])
    for name in ("predict", "standard_error"):
        difference = getattr(fits, name)(0.5)[0] - getattr(alone, name)(0.5)
        assert abs(difference) <= np.timedelta64(1, "us")


def test_later_changes_to_the_data_change_nothing():
    x, y, labels = table(1, "plain")
    fits, expected = (fnp.least_squares(x, y, by=labels) for _ in range(2))
    coef = expected[0].coef
    x[:], y[:], labels[:] = 0, 0, 0
    np.testing.assert_array_equal(fits[0].coef, coef)
    close(fits.coef[0], coef, 1e-12)


def test_errors_that_were_not_asked_for_are_refused():
    x, y, labels = table(1, "plain")
    fits = fnp.quantile_regression(x, y, by=labels, covariance=None)
    with pytest.raises(ValueError, match="covariance=None"):
        fits.confidence_band(0.0)
    assert "standard_error" not in fits.to_frame(dict)


@pytest.mark.parametrize(
    "function",
    [fnp.least_squares, fnp.quantile_regression, partial(fnp.least_squares, basis=fnp.BSpline())],
)
def test_same_bits_on_any_threads(function, rng, same_bits_on_any_threads):
    labels, (x, y) = rng.integers(0, 500, 30_000), rng.normal(size=(2, 30_000))

    def compute():
        fits = function(x, y, by=labels)
        return fits.coef, fits.coef_standard_error, fits.standard_error(x, by=labels)

    same_bits_on_any_threads(compute)


def test_splines_on_long_tails_get_the_knots_of_each_call(rng, monkeypatch):
    monkeypatch.setattr(splines, "_LEAST_GROUPS", 1)
    labels, x = np.arange(3000) % 20, rng.lognormal(0, 2, 3000)
    y, function = np.log1p(x) + 0.3 * rng.normal(size=3000), fnp.least_squares
    names = "coef", "coef_standard_error", "df"
    fits = check(
        partial(function, basis=fnp.BSpline()), x[:, None], y, labels, names=names, tolerance=1e-5
    )
    sizes = np.array([len(each) for each in fits.coef])
    assert np.count_nonzero(fits._batch.covers & (sizes > sizes.min())) > 5
