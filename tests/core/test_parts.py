import numba
import numpy as np
import pytest

from fastnp._core.parts import fill_in_parts, sum_in_parts
from fastnp._loops.compiler.build import loop


@loop(writes="visits")
def visit(part, start, stop, nested, visits):
    (factors, is_negated), shift = nested
    for item in range(start, stop):
        visits[item] += (-1 if is_negated else 1) * factors[item] + shift


@loop(writes="sums")
def add_up(part, start, stop, values, sums):
    for item in range(start, stop):
        sums[part, 0] += values[item]


@loop(writes="out")
def allocate(part, start, stop, sizes, out):
    for item in range(start, stop):
        out[item] = np.zeros(sizes[item]).sum()


@pytest.mark.parametrize("work", [1, 1e3, 1e9])
@pytest.mark.parametrize("count", [0, 1, 3, 1001])
def test_every_item_is_visited_once(count, work):
    factors, visits = np.arange(count) + 1.0, np.zeros(count)
    fill_in_parts(visit, count, work, ((factors, True), 0.5), visits)
    np.testing.assert_array_equal(visits, 0.5 - factors)


@pytest.mark.parametrize("work", [1, 100, 1e5])
def test_a_sum_has_the_same_bits_on_one_thread(work, rng):
    values, threads = rng.standard_cauchy(10_001), numba.get_num_threads()
    total = sum_in_parts(add_up, values.size, work, (1,), values)
    np.testing.assert_allclose(total, values.sum(), rtol=1e-10)
    numba.set_num_threads(1)
    try:
        assert sum_in_parts(add_up, values.size, work, (1,), values) == total
    finally:
        numba.set_num_threads(threads)


def test_a_failed_part_raises():
    sizes = np.r_[np.ones(99, int), 2**57]
    with pytest.raises(MemoryError):
        fill_in_parts(allocate, 100, 1e5, sizes, np.empty(100))
