"""Dates and durations give the answers of the same data in days, in their own types."""

import datetime as dt
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastnp as fnp
from fastnp.sklearn import KernelDensity, KernelRegressor

DAY, HOUR, START = np.timedelta64(1, "D"), np.timedelta64(1, "h"), np.datetime64("2024-03-01")
EPOCH, FIRST_DAY = np.datetime64(0, "us"), 19783


def ticks(days):
    return np.rint(np.multiply(days, 86400e6)).astype("m8[us]")


def in_days(answer):
    """Whatever the library or the zone."""
    values = pd.Index(np.ravel(np.asarray(answer)))
    if isinstance(values, pd.DatetimeIndex):
        values = (values if values.tz is None else values.tz_convert(None)) - EPOCH
    assert isinstance(values, pd.TimedeltaIndex)
    return np.reshape((values / DAY).to_numpy(), np.shape(answer))


KINDS = {
    "numpy": lambda days: EPOCH + ticks(days),
    "nanoseconds": lambda days: pd.Series(EPOCH + ticks(days), dtype="M8[ns]", name="when"),
    "python": lambda days: (EPOCH + ticks(days)).tolist(),
    "zoned": lambda days: pd.DatetimeIndex(EPOCH + ticks(days), tz="UTC").tz_convert(
        "Asia/Kolkata"
    ),
    "polars": lambda days: pl.Series("when", EPOCH + ticks(days)).dt.replace_time_zone("UTC"),
    "durations": lambda days: pd.Series(ticks(days)),
}
each_kind = pytest.mark.parametrize("timed", KINDS.values(), ids=list(KINDS))


def same(answer, days):
    assert_allclose(in_days(answer), days, rtol=0, atol=1e-8)


@pytest.fixture
def days(rng):
    return FIRST_DAY + np.rint(rng.gamma(4, 10, 300) * 1024) / 1024


T = FIRST_DAY + np.array([10.0, 30.5, 62.25])


def check_output(fit):
    assert not re.search(
        r"\b19[78]\d\d(\.\d+)?(?![\d.]| d)", f"{fit!r}{fit.summary()}"
    )  # bare days
    assert len(pickle.loads(pickle.dumps(fit)).to_frame())


@each_kind
def test_ecdf(days, timed):
    fit, plain = fnp.ecdf(timed(days)), fnp.ecdf(days)
    assert_array_equal(fit.cdf(timed(days)), plain.cdf(days))
    assert fit.quantile(1) == max(timed(days))
    same(fit.quantile([0.1, np.nan, 0.5]), plain.quantile([0.1, np.nan, 0.5]))
    check_output(fit)
    for number in (3.0, np.array([3.0])):
        with pytest.raises(TypeError, match="t must hold d"):
            fit.cdf(number)


def test_ecdf_quantiles_keep_nanoseconds(rng):
    x = pd.Series(START + rng.integers(0, 10**16, 99).astype("m8[ns]")).dt.tz_localize("UTC")
    fit = fnp.ecdf(pd.concat([x, x[:1].shift()]).to_frame(), nan_policy="omit")
    assert fit.quantile(0.5) == x.sort_values().iloc[49]
    assert fit.cdf(fit.quantile(0.5)) == 50 / 99


@each_kind
@pytest.mark.parametrize("bins", ["auto", 7, T])
def test_histogram(days, timed, bins):
    given = timed(bins) if bins is T else bins
    fit, plain = fnp.histogram(timed(days), given), fnp.histogram(days, bins)
    assert_array_equal(fit.counts, plain.counts)
    same(fit.edges, plain.edges)
    assert_allclose(fit.pdf(timed(T)), plain.pdf(T))
    same(fit.quantile(0.5), plain.quantile(0.5))
    assert_array_equal((fit + fnp.histogram(timed(days), fit.edges)).counts, 2 * fit.counts)
    same(fnp.histogram(timed(days), 3, range=tuple(timed(T[:2]))).edges[-1], T[1])
    check_output(fit)
    with pytest.raises(TypeError, match="cannot be merged"):
        fit + plain


def test_histograms_of_nanoseconds_chunks_and_mixed_columns(rng):
    x = START + rng.integers(0, 10**16, 500).astype("m8[ns]")
    fit = fnp.histogram(x, 7)
    assert fit.outside == 0
    assert_array_equal(fnp.histogram(da.from_array(x, 100), 7).edges, fit.edges)
    frame = pd.DataFrame({"when": x, "size": rng.random(500)})
    joint = fnp.histogram(frame, [fit.edges, 2])
    assert_array_equal(joint.counts.sum(axis=1), fit.counts)
    assert [edges.dtype.kind for edges in joint.edges] == ["M", "f"]
    assert (joint.pdf(frame) > 0).all()


@each_kind
def test_kde(days, timed):
    fit = fnp.kde(timed(days), bounds=(timed([FIRST_DAY])[0], None))
    plain = fnp.kde(days, bounds=(FIRST_DAY, None))
    same(fit.bandwidth, plain.bandwidth)
    same(fit.bounds.low, FIRST_DAY)
    for method in ("pdf", "cdf", "standard_error", "confidence_band"):
        assert_allclose(getattr(fit, method)(timed(T)), getattr(plain, method)(T))
    same(fit.quantile(0.3), plain.quantile(0.3))
    same(fit.sample(5, rng=0), plain.sample(5, rng=0))
    same(fit.grid(9)[0], plain.grid(9)[0])
    check_output(fit)
    again = fnp.kde(timed(days), fit.bandwidth, bounds=fit.bounds)
    assert_allclose(again.pdf(timed(T)), fit.pdf(timed(T)))

    other, plain_other = fnp.histogram(timed(days), 5), fnp.histogram(days, 5)
    assert fnp.relative_entropy(other, fit) == pytest.approx(
        fnp.relative_entropy(plain_other, plain)
    )
    within = fnp.integrated_squared_error(other, fit, bounds=timed(T[:2]))
    assert within == pytest.approx(fnp.integrated_squared_error(plain_other, plain, bounds=T[:2]))
    with pytest.raises(TypeError, match="but q of numbers"):
        fnp.relative_entropy(fit, plain)
    with pytest.raises(TypeError, match="bandwidth must hold durations"):
        fnp.kde(timed(days), 3.0)


def test_only_durations_have_a_log_scale(days):
    waits = days - FIRST_DAY
    assert_allclose(
        fnp.kde(ticks(waits), 0.2, scale="log").pdf(30 * DAY),
        fnp.kde(waits, 0.2, scale="log").pdf(30),
    )
    for function in (fnp.kde, fnp.histogram):
        with pytest.raises(ValueError, match="no meaning for dates"):
            function(START + ticks(waits), scale="log")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_a_date_beside_a_number(rng, days, frame):
    size, y = rng.normal(size=(2, days.size))
    table, rows = frame({"when": EPOCH + ticks(days), "size": size}), np.c_[days, size]
    fit, plain = fnp.kde(table, [3 * DAY, 0.5]), fnp.kde(rows, [3, 0.5])
    assert list(fit.bandwidth) == [3 * DAY, 0.5]
    assert_allclose(fit.pdf(fit.sample(4, rng=0)), plain.pdf(plain.sample(4, rng=0)))
    assert_allclose(fit.pdf(fit.grid(4)[0]), plain.pdf(plain.grid(4)[0]), rtol=1e-6)
    check_output(fit)
    fit = fnp.kernel_regression(table, y)
    again = fnp.kernel_regression(table, y, fit.bandwidth)
    assert_allclose(again.predict(table), fnp.kernel_regression(rows, y).predict(rows), atol=1e-8)
    check_output(fit)


@each_kind
def test_kernel_regression(rng, days, timed):
    y = days + rng.integers(1, 9, days.size)
    fit = fnp.kernel_regression(timed(days), timed(y), dt.timedelta(days=5), degree=1)
    plain, t = fnp.kernel_regression(days, y, 5, degree=1), timed(T)
    assert fit.bandwidth == 5 * DAY
    same(fit.predict(t), plain.predict(T))
    same(fit.standard_error(t), plain.standard_error(T))
    same(fit.confidence_band(t).high, plain.confidence_band(T).high)
    assert_allclose(fit.predict(t, derivative=1), plain.predict(T, derivative=1))
    check_output(fit)


@each_kind
def test_times_of_day(rng, days, timed):
    fit, plain = fnp.kde(timed(days), period=DAY), fnp.kde(days % 1, period=1)
    assert_allclose(fit.pdf(timed(T)), plain.pdf(T), rtol=1e-6)
    ends = fit.quantile([0, 1])
    assert_array_equal(fit.cdf(ends), [0, 1])
    assert np.diff(in_days(ends)) == pytest.approx(1)
    if timed is not KINDS["durations"]:
        assert pd.Timestamp(ends[0]) == pd.Timestamp(min(timed(days))).normalize()
    assert fnp.relative_entropy(fit, fnp.kde(timed(days + 9), period=DAY)) < 1e-9
    check_output(fit)
    y = np.sin(2 * np.pi * days) + rng.normal(size=days.size)
    fit = fnp.kernel_regression(timed(days), y, period=24 * HOUR)
    plain = fnp.kernel_regression(days % 1, y, period=1)
    assert_allclose(fit.predict(timed(T)), plain.predict(T), atol=1e-6)
    check_output(fit)


@each_kind
@pytest.mark.parametrize("statistic", ["mean", "median", "std", np.ptp, np.max])
def test_bootstrap(days, timed, statistic):
    options = {"n_resamples": 99, "rng": 0}
    fit, plain = (fnp.bootstrap(x, statistic, **options) for x in (timed(days), days))
    for name in ("estimate", "replicates", "standard_error", "bias"):
        same(getattr(fit, name), getattr(plain, name))
    for answer, expected in zip(
        fit.confidence_interval(), plain.confidence_interval(), strict=True
    ):
        same(answer, expected)
    assert fit.pvalue(fit.replicates[0], method="normal") == pytest.approx(
        plain.pvalue(plain.replicates[0], method="normal")
    )
    check_output(fit)


def test_bootstrap_contrasts_and_pairs(days):
    dates, waits, arm = EPOCH + ticks(days), ticks(days - FIRST_DAY), np.arange(days.size) % 2

    def run(*arguments, **options):
        return fnp.bootstrap(*arguments, n_resamples=99, rng=0, **options)

    fit, plain = (run(x, "quantile", q=[0.2, 0.7], groups=arm) for x in (dates, days))
    assert fit.estimate.dtype.kind == "m"
    same(fit.estimate, plain.estimate)
    assert_allclose(fit.pvalue(), plain.pvalue())
    assert run(waits, "var").estimate == pytest.approx(days.var(ddof=1))
    assert run((2 * waits, waits), contrast="ratio").estimate == pytest.approx(2)
    assert run((dates, 3 * days), "slope", paired=True).estimate == pytest.approx(3)
    same(run((waits, arm), "ratio", paired=True).estimate, 2 * (days - FIRST_DAY).mean())
    with ThreadPoolExecutor(1) as pool:
        late = run(waits, lambda x: (x > 40 * DAY).mean(), executor=pool)
    assert late.estimate == (days > FIRST_DAY + 40).mean()
    mixed = run(pd.DataFrame({"when": dates, "arm": arm}))
    same(mixed.estimate[0], days.mean())
    assert mixed.estimate[1] == 0.5
    assert_allclose(mixed.pvalue([START, 0.5]), [0.01, 1], atol=0.3)
    assert "2024" in str(mixed.summary())
    for cause, call in {
        "no meaning for dates": lambda: run(dates, groups=arm, contrast="ratio"),
        "both dates and numbers": lambda: run((dates, days)),
        "null must be given": lambda: run(dates).pvalue(),
        "values of one type": mixed.to_frame,
    }.items():
        with pytest.raises(TypeError, match=cause):
            call()


@pytest.mark.parametrize("table", [lambda x: pd.DataFrame({"when": x}), lambda x: x[:, None]])
def test_estimators(days, table):
    X, y = table(EPOCH + ticks(days)), np.sin(2 * np.pi * days)
    density = KernelDensity(2 * HOUR, period=DAY).fit(X)
    assert_allclose(
        density.score_samples(X), fnp.kde(days, 1 / 12, period=1).logpdf(days), atol=1e-6
    )
    assert density.sample(3, 0).dtype.kind == "M"
    expected = KernelRegressor(1 / 12, period=1).fit(days[:, None], y).score(days[:, None], y)
    for timed in (lambda y: y, ticks, KINDS["zoned"], KINDS["polars"]):
        model = KernelRegressor(2 * HOUR, period=DAY).fit(X, timed(y))
        assert model.score(X, timed(y)) == pytest.approx(expected)


def test_durations_of_microseconds_keep_their_digits():
    result = fnp.bootstrap(np.array([1, 2, 2, 2], dtype="m8[us]"), rng=0)
    assert result.estimate == np.timedelta64(1750, "ns")
    assert "estimate=1750 ns" in repr(result)


def test_periods_are_refused_with_the_remedy():
    with pytest.raises(TypeError, match="to_timestamp"):
        fnp.ecdf(pd.period_range("2020", periods=3, freq="M"))
