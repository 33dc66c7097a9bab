import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import jensenshannon

import fastnp as fnp

OF_CDFS = ("ks", "wasserstein", "energy")
OF_DENSITIES = ("total_variation", "hellinger", "jensen_shannon")
samples = st.lists(st.integers(-5, 5) | st.floats(-9, 9), min_size=1, max_size=30)


def each_distance(p, q, metrics=OF_CDFS):
    found = [fnp.distance(p, q, metric) for metric in metrics]
    np.testing.assert_allclose([fnp.distance(q, p, metric) for metric in metrics], found, 1e-6)
    return found


def by_scipy(x, y, u=None, v=None):
    t = np.append(x, y)
    gap = np.abs(fnp.ecdf(x, weights=u).cdf(t) - fnp.ecdf(y, weights=v).cdf(t)).max()
    return [gap, stats.wasserstein_distance(x, y, u, v), stats.energy_distance(x, y, u, v)]


@given(samples, samples)
def test_small_samples_agree_with_scipy(x, y):
    np.testing.assert_allclose(each_distance(x, y), by_scipy(x, y), atol=1e-12)
    assert each_distance(x, x * 3) == [0, 0, 0]


@pytest.mark.parametrize("digits", [0, 2, 12])
def test_large_samples_with_ties_and_weights(digits, rng):
    x, y = rng.normal(size=150_000).round(digits), rng.normal(0.1, 2, 40_000).round(digits)
    u = rng.random(x.size)
    np.testing.assert_allclose(each_distance(x, y), by_scipy(x, y), rtol=1e-9)
    np.testing.assert_allclose(each_distance(fnp.ecdf(x, weights=u), y), by_scipy(x, y, u), 1e-9)


def test_infinite_values_count_only_where_their_shares_differ():
    assert each_distance([-np.inf, 0, 1, np.inf], [-np.inf, 0, 3, np.inf])[:2] == [0.25, 0.5]
    assert each_distance([0, np.inf], [0, 1]) == [0.5, math.inf, math.inf]
    assert each_distance([0, np.inf], stats.norm()) == [0.5, math.inf, math.inf]


@pytest.mark.parametrize(("origin", "shift"), [(0, 1e-3), (0, 1), (1e6, 30)])
def test_shifted_normals_have_their_formulas(origin, shift):
    p, q = stats.norm(origin), stats.norm(origin + shift)
    overlap = 2 * stats.norm.cdf(shift / 2) - 1
    energy = math.sqrt(2 * stats.foldnorm(shift / 2**0.5, scale=2**0.5).mean() - 4 / math.pi**0.5)
    expected = [overlap, shift, energy, overlap, math.sqrt(-math.expm1(-(shift**2) / 8))]
    np.testing.assert_allclose(each_distance(p, q, (*OF_CDFS, *OF_DENSITIES[:2])), expected, 1e-6)


def test_heavy_tails_poles_and_disjoint_supports():
    assert fnp.distance(stats.cauchy(), stats.norm(), "wasserstein") == math.inf
    assert fnp.distance(stats.cauchy(), stats.cauchy(2), "wasserstein") == pytest.approx(2)
    assert fnp.distance([1], stats.pareto(1.5), "wasserstein") == pytest.approx(2)
    found = fnp.distance(stats.gamma(0.5), stats.gamma(0.5, scale=4), "hellinger")
    assert found == pytest.approx(math.sqrt(1 - math.sqrt(0.8)))
    apart = each_distance(stats.uniform(), stats.uniform(5), OF_DENSITIES)
    np.testing.assert_allclose(apart, [1, 1, math.log(2)])
    assert each_distance(stats.chi2(1), stats.chi2(1), OF_CDFS + OF_DENSITIES) == [0] * 6
    square = fnp.transformed_density(stats.norm(), np.square)
    assert max(each_distance(square, stats.chi2(1), OF_CDFS + OF_DENSITIES)) < 1e-6


def test_every_kind_agrees_with_a_fine_grid(rng):
    x = rng.gamma(4, size=300)
    kinds = [fnp.histogram(x), fnp.kde(x + 1), stats.norm(4, 2), fnp.ecdf(x - 1, weights=x)]
    t, step = np.linspace(-12, 25, 400_001, retstep=True)
    for place, p in enumerate(kinds):
        for q in kinds[:place]:
            gap = np.abs(p.cdf(t) - q.cdf(t))
            expected = [gap.max(), gap.sum() * step, math.sqrt(2 * step * gap @ gap)]
            np.testing.assert_allclose(each_distance(p, q), expected, rtol=5e-4)
            if not isinstance(p, fnp.ECDF):
                expected = of_shares(p.pdf(t) * step, q.pdf(t) * step)
                np.testing.assert_allclose(each_distance(p, q, OF_DENSITIES), expected, rtol=5e-4)
    assert fnp.distance(x, kinds[2]) == pytest.approx(stats.kstest(x, kinds[2].cdf).statistic)


def of_shares(p, q):
    return [np.abs(p - q).sum() / 2, math.sqrt(1 - np.sqrt(p * q).sum()), jensenshannon(p, q) ** 2]


def test_histograms_with_the_same_edges_may_be_open_and_of_several_columns(rng):
    edges = [[-np.inf, 0, 1, np.inf], [-9, 0, 9]]
    p, q = (fnp.histogram(rng.normal(mean, size=(500, 2)), edges) for mean in (0, 1))
    expected = of_shares(p.counts.ravel() / 500, q.counts.ravel() / 500)
    np.testing.assert_allclose(each_distance(p, q, OF_DENSITIES), expected)
    with pytest.warns(RuntimeWarning, match="50% of q lies outside"):
        fnp.distance(fnp.histogram([1], [0, 2]), fnp.histogram([1, 5], [0, 2]))


def test_discrete_distributions():
    assert fnp.distance(stats.poisson(3), stats.poisson(5), "wasserstein") == pytest.approx(2)
    assert fnp.distance([0, 1, 1, 1], stats.bernoulli(0.5)) == pytest.approx(0.25)


def test_times_missing_values_and_refusals():
    days = pd.Series(pd.date_range("2024-01-01", periods=9))
    assert fnp.distance(days, days + pd.Timedelta("3D"), "wasserstein") == pd.Timedelta("3D")
    assert fnp.distance(days, fnp.kde(days)) < 0.2
    assert fnp.distance([1, np.nan], [1], nan_policy="omit") == 0
    with pytest.raises(ValueError, match=r"q has missing.*nan_policy"):
        fnp.distance([1], [1, np.nan])
    with pytest.raises(TypeError, match="one type"):
        fnp.distance(days, [1, 2])
    with pytest.raises(TypeError, match=r"p has none; pass its fnp\.kde"):
        fnp.distance([1, 2], stats.norm(), "hellinger")
    with pytest.raises(ValueError, match="metric"):
        fnp.distance([1], [2], "l2")
