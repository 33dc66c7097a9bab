import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastnp._core.sample import read_sample
from fastnp._core.spread import NORMAL_IQR, quantiles, robust_scale, standard_deviation


@pytest.mark.parametrize("n", [1, 2, 11, 120_000])
@pytest.mark.parametrize("levels", [(0.25, 0.75), (0, 1), (0.333,)])
def test_quantiles_equal_numpys_on_repeated_rows(rng, n, levels):
    x, counts = rng.standard_cauchy(n).round(3), rng.integers(1, 4, n)
    assert_allclose(quantiles(x, levels), np.quantile(x, levels))
    assert_allclose(quantiles(x, levels, counts * 1.0), np.quantile(x.repeat(counts), levels))
    assert_allclose(quantiles(x, levels, np.full(n, 1e-9), n), np.quantile(x, levels), rtol=1e-5)


def test_quantiles_when_the_subsample_misleads(rng):
    x, weights = rng.normal(size=120_000), np.ones(120_000)
    x[1], weights[1] = 50, 1e6
    assert quantiles(x, [0.5], weights) == 50


@pytest.mark.parametrize("n", [50, 250_000])
@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e300, 0), (1e-310, 0), (1, 1.7e9)])
def test_standard_deviation_in_any_units(rng, n, unit, shift):
    x, counts = rng.normal(size=n), rng.integers(1, 4, n)
    sample = read_sample(x * unit + shift, weights=counts, weight_type="frequency")
    assert standard_deviation(sample) / unit == pytest.approx(x.repeat(counts).std(ddof=1))
    sample = read_sample(x, weights=np.full(n, unit / 1e6))
    assert standard_deviation(sample) == pytest.approx(x.std(ddof=1))


def test_robust_scale():
    assert robust_scale(read_sample([0, 1, 2, 3, 1e6])) == 2 / NORMAL_IQR
    assert robust_scale(read_sample([2] * 8 + [5])) == pytest.approx(1)
    assert robust_scale(read_sample([2, 2])) == 0


@pytest.mark.parametrize("weight", [0.01, 0.1, 1 / 3, 7e9])
def test_equal_weights_leave_tied_quartiles_tied(weight):
    for zeros in range(4, 400, 3):
        x = np.repeat([0.0, 1e9], [zeros, zeros // 3])  # the upper quartile is the last zero
        sample = read_sample(x, weights=np.full(x.size, weight))
        assert robust_scale(sample) == pytest.approx(x.std(ddof=1))
