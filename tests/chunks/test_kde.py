import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastnp as fnp
from fastnp._distributions.kde_chunked import _gauss_rules
from tests.chunks.counted import Counted

N = 30_000
SHAPES = {
    "normal": lambda rng: rng.normal(size=N),
    "sorted": lambda rng: np.sort(rng.gamma(2, size=N)) + 1000,
    "cauchy": lambda rng: rng.standard_cauchy(N),
    "rounded": lambda rng: rng.normal(size=N).round(1),
    "zeros": lambda rng: np.maximum(rng.normal(size=N), 0),
    "clusters": lambda rng: rng.normal(size=N) + 1e4 * (rng.random(N) < 0.4),
}


def assert_same(chunked, whole, t):
    peak = whole.pdf(t).max()
    assert_allclose(chunked.pdf(t), whole.pdf(t), rtol=0, atol=1e-9 * peak)
    assert_allclose(chunked.cdf(t), whole.cdf(t), atol=1e-10)
    assert_allclose(chunked.standard_error(t), whole.standard_error(t), atol=1e-8 * peak)
    bands = (each.confidence_band(t, simultaneous=True) for each in (chunked, whole))
    assert_allclose(*bands, atol=1e-7 * peak)
    assert str(chunked.summary()) == str(whole.summary())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("bandwidth", [0.1, "auto", "silverman"])
def test_same_as_in_memory(rng, shape, bandwidth):
    x = SHAPES[shape](rng)
    source = Counted(x)
    chunked = fnp.kde(source.data, bandwidth)
    assert source.passes <= (2 if bandwidth == 0.1 else 3)
    assert_allclose(chunked.bandwidth, fnp.kde(x, bandwidth).bandwidth, rtol=1e-7)
    assert_same(chunked, fnp.kde(x, chunked.bandwidth), x[::300])


@pytest.mark.parametrize("rule", ["sj", "isj", "scott", "lscv"])
def test_rules(rng, rule):
    x = rng.gamma(3, size=N)
    found = fnp.kde(da.from_array(x, 4000), rule).bandwidth
    assert_allclose(found, fnp.kde(x, rule).bandwidth, rtol=1e-5)


@pytest.mark.parametrize("weight_type", ["sampling", "frequency"])
@pytest.mark.parametrize("shape", ["normal", "rounded"])
def test_weights_and_missing_values(rng, weight_type, shape):
    x, weights = SHAPES[shape](rng), rng.poisson(2, N).astype(float)
    x[:4000], weights[-10:] = np.nan, np.nan
    options = {"weight_type": weight_type, "nan_policy": "omit"}
    chunked = fnp.kde(da.from_array(x, 4000), 0.2, weights=da.from_array(weights, 9000), **options)
    assert_same(chunked, fnp.kde(x, 0.2, weights=weights, **options), np.linspace(-3, 3, 30))
    thumbs = (fnp.kde(v, "scott", weights=weights, **options) for v in (da.from_array(x, 4000), x))
    assert_allclose(*(each.bandwidth for each in thumbs), rtol=1e-9)
    with pytest.raises(ValueError, match=r"chunk \d of x.*nan_policy"):
        fnp.kde(da.from_array(x, 4000))


@pytest.mark.parametrize("options", [{"bounds": (0, None)}, {"scale": "log"}])
def test_bounds_and_logs(rng, options):
    x = rng.exponential(size=N)
    chunked, whole = fnp.kde(da.from_array(x, 4000), **options), fnp.kde(x, **options)
    assert_same(chunked, fnp.kde(x, chunked.bandwidth, **options), x[:50])
    assert_allclose(chunked.bandwidth, whole.bandwidth, rtol=1e-7)


def test_far_tails_beside_a_dense_edge(rng):
    x, t = rng.random(N), np.array([-3.5, -1, 1.5, 4.0])
    chunked, whole = fnp.kde(da.from_array(x, 4000), 0.1), fnp.kde(x, 0.1)
    assert_allclose(chunked.logpdf(t), whole.logpdf(t), rtol=0, atol=1e-6)
    assert_allclose(chunked.sf(t), whole.sf(t), rtol=1e-6)


def test_dates_and_names(rng):
    seconds = pd.to_timedelta(rng.normal(size=N) * 1e6, unit="s")
    when = pd.Series(pd.Timestamp("2024-03-01", tz="UTC") + seconds, name="when")
    chunked, whole = fnp.kde(dd.from_pandas(when, 5)), fnp.kde(when)
    assert abs(chunked.bandwidth / whole.bandwidth - 1) < 1e-7
    assert_allclose(chunked.pdf(when[:20]), whole.pdf(when[:20]), rtol=1e-7)
    assert chunked.to_frame().columns[0] == "when"


def test_the_result_is_small_and_whole(rng):
    fit = fnp.kde(da.random.default_rng(0).normal(size=400_000, chunks=50_000), 0.2)
    assert len(pickle.dumps(fit)) < 200_000
    assert "n=400000" in repr(fit)
    assert abs(fit.sample(20_000, rng=rng).std() - np.hypot(1, 0.2)) < 0.03
    assert fnp.relative_entropy(fit, fnp.kde(rng.normal(size=5000), 0.2)) < 0.01


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(-0.5, 0.5), min_size=1, max_size=9), st.floats(1e-9, 1))
def test_gauss_rules_keep_the_moments(offsets, squeeze):
    offsets = offsets[0] + (np.array(offsets) - offsets[0]) * squeeze
    moments = np.vander(offsets, 8, increasing=True).mean(axis=0)
    (nodes,), (weights,) = _gauss_rules(moments[None])
    assert_allclose(weights @ np.vander(nodes, 8, increasing=True), moments, rtol=0, atol=1e-12)
