"""Each piece of hand-written LLVM code against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastnp._loops.compiler.even_bins import GROUP, locate_group, locate_one, read_group
from fastnp._loops.compiler.lanes import LANES, add_to, load, powers, spread, store, total
from fastnp._loops.compiler.picks import LAG, MOST_LANES, PICKS_A_STEP, pick, sum_picks, table_place
from fastnp._loops.compiler.prefetch import prefetch
from fastnp._loops.compiler.transpose import transpose_block
from fastnp._loops.kernels.gaussian import TERMS
from fastnp._loops.resampling.draws import word


def test_lanes(rng):
    @numba.njit
    def compute(x, out):
        store(out, 1, (load(x, 2) * 3.0 - spread(1.0)) / powers(2.0, 0.5))
        add_to(out, 1, 1.0 + load(x, 0))
        return total(load(x, 1))

    x, out = rng.normal(size=LANES + 2), np.zeros(LANES + 2)
    assert_allclose(compute(x, out), x[1:-1].sum())
    expected = (3 * x[2:] - 1) / (2 * 0.5 ** np.arange(LANES)) + 1 + x[:-2]
    assert_allclose(out, [0, *expected, 0])


def test_the_taylor_series_fits_in_the_lanes():
    assert TERMS <= LANES


def test_bounds_checks_see_the_last_lane():
    last = numba.njit(boundscheck=True)(lambda x, start: total(load(x, start)))
    assert last(np.ones(LANES), 0) == LANES
    with pytest.raises(IndexError):
        last(np.ones(LANES), 1)


def test_any_index_may_be_prefetched():
    @numba.njit(boundscheck=True)
    def first(x):
        prefetch(x, 1 << 40)
        return x[0]

    assert first(np.ones(1)) == 1


def test_a_transposed_block_is_scaled_and_padded_with_zeros(rng):
    x, frame, out = rng.normal(size=(5, 7)), rng.normal(size=(2, 7)), np.full((4, 6), np.nan)
    numba.njit(lambda x, frame, out: transpose_block(x, frame, 1, 4, out, 2, 6))(
        x, frame, out.ravel()
    )
    assert_array_equal(out[:3, 2:], ((x - frame[0]) * frame[1])[1:, 4:].T)
    assert_array_equal(out[3, 2:], 0)
    assert np.isnan(out[:, :2]).all()


def test_slots_among_even_edges():
    @numba.njit
    def locate(values, slots):
        locate_group(values, 0, (0.0, 1.0, 10.0), slots)
        locate_one(values, GROUP, (0.0, 1.0, 10.0), slots)
        return (*read_group(slots, 0), slots[GROUP])

    edge = np.linspace(0, 1, 11)[3]
    values = np.array([-1, 0, np.nextafter(edge, 0), edge, 1, np.nan, 2, np.inf, 0.55])
    slots = np.empty(GROUP + 1, np.uint32)
    assert locate(values, slots) == (0, 1, 3, 4, 10, 11, 12, 12, 6)


@numba.njit
def words(stream, count):
    return np.array([word(stream, draw) for draw in range(count)])


def lemires_picks(stream, slots):
    products = words(stream, 100).view(np.uint16).astype(np.int64) * slots
    return np.where(products % 2**16 >= 2**16 % slots, (products >> 16) + 1, 0)


def test_a_step_of_picks():
    stream, slots, out = np.uint64(5), 13_108, np.empty(PICKS_A_STEP, np.uint16)
    step = numba.njit(lambda out: pick(stream, 2, slots, 2**16 % slots, 99, out))
    expected = lemires_picks(stream, slots).reshape(-1, PICKS_A_STEP)[2]
    assert 0 in expected
    assert step(out) == 99 - np.count_nonzero(expected)
    assert_array_equal(out, expected)


@numba.njit
def summed(streams, draws, terms):
    lanes, slots = terms.shape[0], terms.shape[1] - 1
    table, sums = np.zeros(MOST_LANES * (slots + 1)), np.zeros((lanes, streams.size - LAG))
    for lane in range(lanes):
        first, stride = table_place(slots, lanes, lane)
        for slot in range(1, slots + 1):
            table[first + slot * stride] = terms[lane, slot]
    sum_picks(streams, draws, (slots, 2**16 % slots, lanes), table, sums, (0, 0))
    return sums


@pytest.mark.parametrize("lanes", range(1, MOST_LANES + 1))
def test_sums_of_picks(lanes, rng):
    slots, draws = 64, [0, 5, 100]  # a power of two, so that no pick is rejected
    terms = rng.integers(100, size=(lanes, slots + 1)).astype(float)
    sums = summed(np.arange(len(draws) + LAG), np.array(draws + [0] * LAG), terms)
    for stream, count in enumerate(draws):
        chosen = lemires_picks(np.uint64(stream), slots)[:count]
        assert_array_equal(sums[:, stream], terms[:, chosen].sum(axis=1))
