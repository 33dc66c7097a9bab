import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastnp._loops.arrays.search import step_function
from fastnp._loops.arrays.sort import sort, sort_with

N = 140_001  # enough for the compiled sort
KINDS = {
    "normal": lambda rng: rng.normal(size=N),
    "rounded": lambda rng: rng.normal(size=N).round(1),
    "constant": lambda rng: np.ones(N),
    "falling": lambda rng: -np.arange(float(N)),
    "every size": lambda rng: np.ldexp(rng.uniform(-1, 1, N), rng.integers(-1074, 1024, N)),
    "infinite ends": lambda rng: np.append(1.7e9 + rng.random(N), [np.inf, -np.inf, 0]),
    "periodic": lambda rng: np.where(np.arange(N) % 257, rng.normal(size=N), 1e9),
}


@pytest.fixture(params=KINDS)
def values(request, rng):
    return KINDS[request.param](rng)


def test_sort(values):
    assert_array_equal(sort(values), np.sort(values))
    ordered, order = sort_with(values, np.arange(values.size))
    assert_array_equal(ordered, np.sort(values))
    assert_array_equal(values[order], ordered)
    assert_array_equal(np.sort(order), np.arange(values.size))


@pytest.mark.parametrize("size", [1, 30, 300, N])
def test_search(values, size):
    keys = np.sort(values[-size:])
    values = np.append(values, np.nextafter(keys, 0))
    expected = keys.searchsorted(values, "right")
    found = step_function(keys, None, np.append(values, np.nan))
    assert_array_equal(found, np.append(expected, np.nan))


@pytest.mark.parametrize("size", [1, 3, 40, 2000])
def test_few_searches(values, size):
    keys = np.sort(values[-size:])
    values = np.concatenate([values[-3000:], np.nextafter(keys, 0), [np.inf, -np.inf]])
    found = step_function(keys, None, np.append(values, np.nan), 3.0)
    assert_array_equal(found, np.append(keys.searchsorted(values, "right") / 3, np.nan))
