"""Small programmes and their errors, against the methods that serve every size."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastnp as fnp
from fastnp._core.design import DenseDesign
from fastnp._programs.program import QuantileProgram
from fastnp._programs.quantile import solve
from fastnp._programs.small import solve_small
from fastnp._regression.fits import quantile_inference


@settings(max_examples=100)
@given(
    st.integers(0, 10**6), st.integers(0, 6), st.booleans(), st.booleans(), st.booleans()
)  # fmt: skip
def test_the_optimum_is_that_of_the_whole_programme(seed, width, tied_x, tied_y, weighted):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rng.integers(30, 400), width))
    x = np.rint(x) if tied_x else x
    y = x.sum(axis=1) + rng.standard_t(2, len(x))
    weights = rng.integers(1, 4, len(x)).astype(float) if weighted else None
    program = QuantileProgram(
        DenseDesign(x, True), np.rint(y) if tied_y else y, np.array([0.01, 0.5, 0.75]), weights
    )
    small, whole = solve_small(program), solve(program._replace(solver="highs"))
    np.testing.assert_allclose(small.loss, whole.loss, rtol=1e-10)
    residuals = program.y[:, None] - program.design.times(small.coef.T)
    losses = np.average(residuals * (program.quantiles - (residuals < 0)), 0, weights, True)
    np.testing.assert_allclose(losses[0] * losses[1], whole.loss, rtol=1e-10)


def test_of_several_optima_the_lowest_is_chosen():
    fit = fnp.quantile_regression([0, 0, 1, 1], [1.0, 2.0, 5.0, 7.0], covariance=None)
    np.testing.assert_allclose(fit.coef, [1, 4])


@settings(max_examples=100)
@given(
    st.integers(0, 10**6),
    st.integers(0, 4),
    st.sampled_from([12, 40, 300, 2500]),
    st.sampled_from([0.0, 1.0]),
)
def test_compiled_errors_are_the_general_ones(seed, width, rows, spread):
    rng = np.random.default_rng(seed)
    x = rng.exponential(size=(rows, width))
    y = x.sum(axis=1) + np.exp(spread * x[:, :1].sum(axis=1)) * rng.standard_t(3, rows)
    options = {"quantiles": [0.9, 0.05, 0.5], "noncrossing": False}
    compiled = fnp.quantile_regression(x, y, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantile_inference, "small_covariances", lambda *given: None)
        general = fnp.quantile_regression(x, y, **options)
    assert compiled._covariances[0].unit == 1 != general._covariances[0].unit
    size = np.abs(general.joint_covariance).max()
    np.testing.assert_allclose(
        compiled.joint_covariance, general.joint_covariance, atol=1e-9 * size
    )
