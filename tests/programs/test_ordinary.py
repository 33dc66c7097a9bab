"""Ordinary data that is hard for the solver: ties, prices, codes and redundant columns."""

import numpy as np
import pytest

import fastnp as fnp

LEVELS = [0.1, 0.5, 0.9]


@pytest.mark.parametrize("seed", [235, *range(5)])
def test_a_series_on_prices(seed):
    rng = np.random.default_rng(seed)
    rng.integers(2), rng.integers(5)
    x = np.floor(np.exp(3 + rng.normal(size=1000))) + 0.99
    y = np.searchsorted(np.sort(x), x) / 500 + rng.normal(size=1000)
    assert fnp.quantile_regression(x, y, LEVELS, basis=fnp.Legendre(12)).duality_gap <= 1e-9


@pytest.mark.parametrize("strength", [1e-2, 30.0, "auto"])
@pytest.mark.parametrize("share", [0.01, 0.2])
@pytest.mark.parametrize("n", [100, 1000, 20_000])
@pytest.mark.parametrize("levels", [0.5, LEVELS])
def test_ridge_beside_a_code_for_not_known(rng, strength, share, n, levels):
    x = rng.normal(size=(n, 3))
    y = x @ [1, 2, 0] + rng.normal(size=n)
    x[:, :2][rng.random((n, 2)) < share] = 999_999_999
    fit = fnp.quantile_regression(x, y, levels, penalty=fnp.Ridge(strength), covariance=None)
    assert fit.duality_gap <= 1e-9
