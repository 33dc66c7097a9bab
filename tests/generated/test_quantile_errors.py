"""The standard errors and the posterior of quantile fits, on generated tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastnp as fnp
from tests.generated.tables import draw_table

pytestmark = pytest.mark.filterwarnings("ignore:aliased")


def assert_follows_no_order(table, function, per_row, **options):
    def band(rows):
        labels = {name: values[rows] for name, values in per_row.items()}
        return function(table.x[rows], table.y[rows], **labels, **options).confidence_band(table.x)

    first, second = band(np.arange(table.n)), band(table.rng.permutation(table.n))
    assert np.isfinite(first).all()
    slack = 1e-6 * np.ptp(table.y) + 1e-11 * np.abs(table.y).max()
    assert_allclose(first, second, rtol=1e-6, atol=slack)


def draw_per_row(table):
    return table.pick({}, {}, {"weights": table.counts}, {"clusters": np.arange(table.n) % 9})


def test_linear_errors_do_not_depend_on_the_order_of_rows(seed):
    table = draw_table(seed, rows=(20, 1500), columns=(1, 4))
    assert_follows_no_order(
        table, fnp.quantile_regression, draw_per_row(table), quantiles=table.pick(0.5, 0.25, 0.9),
        covariance=table.pick("sandwich", "sandwich", "kernel", "bootstrap"), n_resamples=10, rng=0,
    )  # fmt: skip


def test_errors_of_curves_do_not_depend_on_the_order_of_rows(seed):
    table = draw_table(seed, rows=(30, 500), degenerate=False)
    basis = table.pick(fnp.BSpline(), fnp.Legendre(4)) if np.ptp(table.x) else fnp.Linear()
    options = {"quantiles": table.pick(0.5, 0.9), "basis": basis}
    assert_follows_no_order(table, fnp.quantile_regression, {}, **options)


def test_the_posterior_does_not_depend_on_the_order_of_rows(seed):
    table = draw_table(seed, rows=(20, 500), columns=(1, 4))
    options = {"quantile": table.pick(0.5, 0.8), "n_draws": 20, "n_chains": 1, "rng": 0}
    assert_follows_no_order(table, fnp.bayesian_quantile_regression, {}, **options)
