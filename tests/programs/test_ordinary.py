"""Ordinary data that is hard for the solver: ties, prices, codes and redundant columns."""

import numpy as np
import pytest
from scipy import sparse

import fastnp as fnp
from tests.generated.tables import draw_table
from tests.oracles.quantile_fit import check_loss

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


@pytest.mark.filterwarnings("ignore:aliased")
@pytest.mark.parametrize("seed", [53, 80, 111, 134, 183, 236])
def test_an_ordered_series_on_crowded_x_beats_a_shorter_one(seed):
    table = draw_table(seed, rows=(10, 600), degenerate=False)
    series, size = table.pick(fnp.Legendre, fnp.Fourier), int(table.rng.integers(4, 14))
    long, short = (
        fnp.quantile_regression(
            table.x, table.y, LEVELS, basis=basis, penalty=None, covariance=None
        )
        for basis in (series(size), series(3))
    )
    losses = check_loss(table.y[:, None] - long.predict(table.x), np.array(LEVELS))
    assert losses.sum() == pytest.approx(long.loss, rel=1e-4)
    assert long.loss <= short.loss * (1 + 1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [50, 20_000])
def test_unused_constant_and_repeated_columns_change_nothing(rng, form, n):
    x, y = rng.normal(size=(n, 2)), rng.normal(size=n)
    padded = np.c_[0 * y, x[:, 0], np.full(n, 0.1), 1.8 * x[:, 0] + 32, x[:, 1]]
    with pytest.warns(RuntimeWarning, match="aliased"):
        fit = fnp.quantile_regression(form(padded), y, LEVELS, covariance=None)
    assert not fit.coef[:, [1, 3, 4]].any()
    assert fit.loss == pytest.approx(fnp.quantile_regression(x, y, LEVELS).loss, rel=1e-9)


def test_a_slack_bound_has_no_strength(rng):
    x, y = rng.random(800) < 0.4, np.floor(rng.lognormal(3, 0.5, 800))
    penalty = fnp.Roughness(bound=90)
    fit = fnp.quantile_regression(x, y, 0.25, basis=fnp.BSpline(), penalty=penalty, covariance=None)
    assert 90 * fit.strength < 1e-9 * fit.loss
