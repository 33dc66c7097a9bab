import numba
import numpy as np

from fastnp._loops.kernels.exponential import exponential, rough_power_of_two


@numba.njit
def exponentials(x):
    values = np.empty_like(x)
    for i in range(x.size):
        values[i] = exponential(x[i])
    return values


def test_relative_error():
    x = np.concatenate([np.linspace(-708, 709, 100_001), np.linspace(-2, 2, 100_001)])
    assert (np.abs(exponentials(x) / np.exp(x) - 1) <= 1e-15 * (1 + np.abs(x))).all()


def test_special_values():
    x = np.array([0, -709, -1e300, -np.inf, np.nan])
    np.testing.assert_equal(exponentials(x), [1, 0, 0, 0, np.nan])


def test_the_rough_power_of_two():
    power = numba.njit(lambda x: rough_power_of_two(x))
    for x in np.linspace(-1021, 1023, 9973):
        assert abs(power(x) / 2**x - 1) < 2e-12
    assert power(-np.inf) == 0
