"""Inference across curves: the joint covariance, equal slopes, and new observations."""

import pickle

import numpy as np
import pytest
import statsmodels.datasets
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import fastnp as fnp
from tests.oracles.inputs import LINE, X

ENGEL = statsmodels.datasets.engel.load_pandas().data
QUARTILES = [0.25, 0.5, 0.75]


def engel(levels, **options):
    return fnp.quantile_regression(ENGEL.income, ENGEL.foodexp, levels, **options)


def test_the_kernel_test_equals_rs():
    # quantreg: anova(rq(..., tau = levels, weights), se = "ker")
    stack = statsmodels.datasets.stackloss.load_pandas()
    fits = (
        engel(QUARTILES, covariance="kernel"),
        engel([0.9, 0.1], covariance="kernel", weights=1000 / ENGEL.income),
        fnp.quantile_regression(
            stack.exog, stack.endog, [0.3, 0.7], covariance="kernel", noncrossing=False
        ),
    )
    expected = [
        (9.88008492586, 2, 5.86585711375e-05),
        (51.4587380402, 1, 2.87081469708e-12),
        (0.394995907707, 3, 0.757297590649),
    ]
    assert_allclose([fit.test_equal_slopes() for fit in fits], expected, rtol=1e-8, atol=1e-15)


def test_the_kernel_covariance_between_levels_equals_rs():
    # (0.25 - 0.25 * 0.75) * Hinv(0.25) %*% J %*% Hinv(0.75), from summary(se = "ker", cov = TRUE)
    expected = [[233.280046794638, -0.27308812627485], [-0.278527602048, 0.000356676044108]]
    joint = engel([0.75, 0.5, 0.25], covariance="kernel").joint_covariance
    assert_allclose(joint[4:, :2], expected, rtol=1e-8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 1000),
    st.sampled_from(["sandwich", "kernel", "bootstrap"]),
    st.sampled_from([None, 4, 40]),
    st.sampled_from([fnp.Linear(), fnp.BSpline(5)]),
    st.booleans(),
)
def test_the_joint_covariance_holds_each_curves_own(seed, covariance, count, basis, tied):
    rng = np.random.default_rng(seed)
    x, y = rng.random(120), rng.poisson(2, 120) if tied else rng.normal(size=120)
    fit = fnp.quantile_regression(
        x, y, rng.permutation(QUARTILES), basis=basis, covariance=covariance, n_resamples=8,
        penalty=None if basis == fnp.Linear() else fnp.TotalVariation(0.1), rng=0,
        clusters=count and np.arange(120) % count,
    )  # fmt: skip
    joint, size = fit.joint_covariance, fit.coef.shape[1]
    blocks = np.einsum("jajb->jab", joint.reshape(3, size, 3, size))
    assert_allclose(blocks, fit.coef_covariance, atol=1e-7 * joint.max())
    assert np.linalg.eigvalsh(joint)[0] >= -1e-9 * joint.max()


@pytest.mark.parametrize(
    "options",
    [{}, {"covariance": "bootstrap", "rng": 0}, {"clusters": np.arange(2000) // 2}],
    ids=["sandwich", "bootstrap", "clusters"],
)
def test_levels_are_correlated_as_sample_quantiles_are(rng, options):
    fit = fnp.quantile_regression(*rng.normal(size=(2, 2000)), [0.5, 0.75], **options)
    errors = fit.coef_standard_error.ravel()
    correlations = np.diag(fit.joint_covariance / np.outer(errors, errors), 2)
    assert_allclose(correlations, 3**-0.5, atol=0.12)
    contrast = np.array([0, 1, 0, -1])
    wald = (contrast @ fit.coef.ravel()) ** 2 / (contrast @ fit.joint_covariance @ contrast)
    assert fit.test_equal_slopes().statistic == pytest.approx(wald)


def test_a_fit_keeps_no_row_for_each_cluster(rng):
    def size(n):
        clusters = np.arange(n) // 2
        fit = fnp.quantile_regression(*rng.normal(size=(2, n)), QUARTILES, clusters=clusters)
        return len(pickle.dumps(fit))

    assert size(20_000) < 1.01 * size(4000)


@pytest.mark.parametrize("basis", [fnp.Linear(), fnp.BSpline(6)], ids=repr)
def test_parallel_curves_are_told_from_a_fan(rng, basis):
    x, noise = rng.random(2000), rng.normal(size=2000)
    options = {"basis": basis, "penalty": fnp.Ridge(1e-3)}
    parallel, fan = (
        fnp.quantile_regression(x, y, QUARTILES, **options).test_equal_slopes().pvalue
        for y in (3 * x + noise, (1 + 2 * x) * noise)
    )
    assert fan < 1e-4 < 0.02 < parallel


def test_an_aliased_column_adds_nothing_to_the_test():
    with pytest.warns(RuntimeWarning, match="aliased"):
        fit = fnp.quantile_regression(np.outer(ENGEL.income, [1, 2]), ENGEL.foodexp, QUARTILES)
    assert_allclose(fit.test_equal_slopes(), engel(QUARTILES).test_equal_slopes(), rtol=1e-6)


@pytest.mark.parametrize(
    ("levels", "options", "message"),
    [
        (0.5, {}, "two curves"),
        (QUARTILES, {"covariance": None}, "covariance=None"),
        (QUARTILES, {"basis": fnp.Linear(intercept=False)}, "an intercept"),
    ],
)
def test_the_test_names_what_it_lacks(levels, options, message):
    with pytest.raises(ValueError, match=message):
        fnp.quantile_regression(X, LINE, levels, **options).test_equal_slopes()


def test_coefficients_are_drawn_in_the_order_of_their_levels(ax):
    fit = engel([0.9, 0.1, 0.5])
    panels = fit.plot_coefficients(ax, color="red")
    assert [panel.get_ylabel() for panel in panels] == fit.coef_names
    assert_allclose(panels[1].lines[0].get_data(), [[0.1, 0.5, 0.9], fit.coef[[1, 2, 0], 1]])
    band = panels[1].collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == fit.coef_interval().high[:, 1].max()
    assert engel(0.5).plot_coefficients(ax, names="income")[0] is ax
    with pytest.raises(ValueError, match="names must be among"):
        fit.plot_coefficients(names="wealth")


@pytest.mark.parametrize("levels", [0.5, [0.05, 0.95], QUARTILES], ids=str)
@pytest.mark.parametrize("shift", [0, 2])
def test_prediction_intervals_hold_new_observations(rng, levels, shift):
    held = []
    for _ in range(80):
        fit = fnp.quantile_regression(rng.random((100, 3)), rng.normal(size=100), levels)
        low, high = stats.norm.cdf(fit.prediction_interval(shift + rng.random((20, 3)), 0.9))
        held.append(high - low)
    assert 0.86 < np.mean(held) < (1 if shift else 0.96)
