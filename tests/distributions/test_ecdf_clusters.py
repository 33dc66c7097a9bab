import numpy as np
import pytest
from scipy import stats

import fastnp as fnp


@pytest.mark.parametrize("weighted", [False, True])
def test_the_error_is_the_corrected_sandwich(weighted):
    rng = np.random.default_rng(0)
    clusters = rng.geometric(0.1, 500)
    x = (rng.normal(size=500) + np.sin(clusters)).round(1)
    w = rng.lognormal(size=500) if weighted else np.ones(500)
    fit = fnp.ecdf(x, weights=w if weighted else None, clusters=clusters)
    t = np.array([-9, -1.05, 0, 0.3, 2, 9])
    np.testing.assert_allclose(fit.cdf(t), fnp.ecdf(x, weights=w).cdf(t))
    w = w / w.sum()
    scores = [np.bincount(clusters, w * ((x <= each) - fit.cdf(each))) for each in t]
    expected = np.sqrt((np.square(scores) / (1 - np.bincount(clusters, w))).sum(axis=1))
    np.testing.assert_allclose(fit.standard_error(t), expected, atol=1e-8)
    assert np.isnan([fit.standard_error(np.nan), *fit.confidence_band(np.nan)]).all()


def test_bands_hold_where_those_of_independent_rows_fail():
    rng, clusters = np.random.default_rng(1), np.arange(600) // 30
    t = np.linspace(-4, 4, 81)
    truth, held = stats.norm(0, 2**0.5).cdf(t), []
    for _ in range(300):
        x = rng.normal(size=20)[clusters] + rng.normal(size=600)
        for fit in fnp.ecdf(x, clusters=clusters), fnp.ecdf(x):
            bands = fit.confidence_band(t), fit.confidence_band(t, simultaneous=True)
            pointwise, whole = ((low <= truth) & (truth <= high) for low, high in bands)
            held.append([pointwise[40], pointwise[5], whole.all()])
    assert (np.mean(held[::2], axis=0) > 0.93).all()
    assert np.mean(held[1::2], axis=0)[2] < 0.6


def test_rows_that_are_their_own_clusters_give_about_the_plain_bands():
    x = np.random.default_rng(2).normal(size=2000)
    for simultaneous in (False, True):
        ours, plain = (
            fit.confidence_band([-9, -1, 0], simultaneous=simultaneous)
            for fit in (fnp.ecdf(x, clusters=np.arange(2000)), fnp.ecdf(x))
        )
        np.testing.assert_allclose(ours, plain, atol=1e-4)


def test_constant_data_goes_by_the_clusters_and_one_cluster_is_refused():
    low, high = fnp.ecdf(np.ones(1000), clusters=np.arange(1000) % 10).confidence_band(1)
    assert 0.6 < low < 0.75
    assert high == 1
    with pytest.raises(ValueError, match="at least two clusters"):
        fnp.ecdf([1, 2, 3], clusters=["a"] * 3)
