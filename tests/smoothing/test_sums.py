import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastnp._smoothing.kernels import KERNELS
from fastnp._smoothing.points import Points
from fastnp._smoothing.sums import KernelSums
from tests.oracles import kernels as oracle


def sums_of(x, vectors, kernel, h):
    return KernelSums(Points(x, vectors, x.min(), x.max()), kernel, h)


def direct(terms, u, vectors, power):
    u = np.where(terms == 0, 0, u)
    return np.array([[terms * u**a @ v for a in range(power + 1)] for v in vectors])


def queries(rng, x, h):
    return np.concatenate([x[:20], rng.choice(x, 80) + 4 * h * rng.standard_normal(80), x[-1:]])


@pytest.mark.parametrize("name", oracle.NAMES)
def test_kernels_match_their_formulas(name, rng):
    kernel, u = KERNELS[name], np.linspace(-10, 10, 200_001)
    values = oracle.kernel(name, u)
    np.testing.assert_allclose(kernel(u), values, atol=1e-14)
    assert kernel.roughness == pytest.approx(np.trapezoid(values**2, u), rel=1e-4)
    assert kernel.moment(4) == pytest.approx(np.trapezoid(values * u**4, u), rel=1e-3)
    assert np.mean(kernel.draw(rng, 100_000) ** 4) == pytest.approx(kernel.moment(4), rel=0.05)


@pytest.mark.parametrize("shape", oracle.SHAPES)
@pytest.mark.parametrize("name", oracle.NAMES)
def test_sums_match_direct_sums_within_their_error_bound(name, shape, rng):
    x, h = oracle.awkward_samples(rng, 1500)[shape]
    vectors, t = (rng.exponential(size=x.size), rng.standard_normal(x.size)), queries(rng, x, h)
    u = oracle.offsets(x, t, h)
    for squared, power in ((False, 2), (True, 4)):
        kernel = KERNELS[name].squared() if squared else KERNELS[name]
        expected = direct(oracle.kernel(name, u) ** (1 + squared), u, vectors, power)
        found, error = sums_of(x, vectors, kernel, h).with_error(t, power)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10 * expected.max())
        slack = 1e-11 * expected[0, 0] + 1e-14
        assert (np.abs(found - expected)[0, 0] <= error + slack).all()


@pytest.mark.parametrize("without_ties", [False, True])
@pytest.mark.parametrize("shape", oracle.SHAPES)
@pytest.mark.parametrize("name", oracle.NAMES)
def test_relative_sums_keep_their_digits(name, shape, without_ties, rng):
    x, h = oracle.awkward_samples(rng, 1500)[shape]
    weights, t = rng.exponential(size=x.size), queries(rng, x, h)
    sums, log_scale, anchor = sums_of(x, (weights,), KERNELS[name], h).relative(
        t, 2, 3, without_ties
    )
    u = oracle.offsets(x, t, h)
    terms = np.where(without_ties & (u == 0), 0, oracle.kernel(name, u))
    expected = direct(terms, oracle.offsets(x, anchor, h), (weights,), 2)
    np.testing.assert_allclose(
        (sums * np.exp(log_scale))[0, ::2], expected[0, ::2], rtol=1e-8, atol=1e-290
    )


@pytest.mark.parametrize("h", [1e-5, 0.05])
@pytest.mark.parametrize("name", ["gaussian", "tricube"])
def test_large_data_is_exact_and_the_same_on_any_threads(name, h, rng, same_bits_on_any_threads):
    x, t = rng.standard_t(3, 200_000), rng.standard_normal(20_000)
    expected = oracle.kernel(name, oracle.offsets(x, t[:10], h)).sum(axis=1)
    found = sums_of(x, (None,), KERNELS[name], h).at(t)[0, 0]
    np.testing.assert_allclose(found[:10], expected, rtol=0, atol=1e-11 * found.max())
    same_bits_on_any_threads(lambda: sums_of(x, (None,), KERNELS[name], h).at(t))


@pytest.mark.parametrize("name", oracle.NAMES)
def test_queries_that_are_not_finite(name, rng):
    sums = sums_of(rng.standard_normal(300), (None,), KERNELS[name], 0.5)
    t = np.array([np.nan, np.inf, -np.inf, 1e308])
    np.testing.assert_array_equal(sums.at(t, 1)[0], [[np.nan, 0, 0, 0]] * 2)
    found, log_scale, _ = sums.relative(t)
    np.testing.assert_array_equal(found[0, 0] * np.exp(log_scale), [np.nan, 0, 0, 0])


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=90),
    st.floats(1e-290, 1e290),
    st.sampled_from(oracle.NAMES),
)
def test_any_finite_data_and_bandwidth(data, h, name):
    x = np.array(data)
    with np.errstate(over="ignore"):
        expected = oracle.kernel(name, oracle.offsets(x, x, h)).sum(axis=1)
    sums = sums_of(x, (None,), KERNELS[name], h)
    np.testing.assert_allclose(sums.at(x)[0, 0], expected, rtol=1e-9)
    np.testing.assert_allclose(sums.relative(x).sums[0, 0], expected, rtol=1e-9)
