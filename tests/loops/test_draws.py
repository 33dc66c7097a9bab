import numba
import numpy as np
import pytest
from scipy import stats

from fastnp._loops.resampling.draws import gamma, index, normal, uniform, word

KEY = np.uint64(1234567)


@numba.njit
def draw_each_kind(key, count, shape, size):
    out = np.empty((4, count))
    for i in range(count):
        stream = word(key, i // 100)
        draw = 4 * (i % 100)
        out[0, i] = uniform(stream, draw)
        out[1, i] = normal(stream, draw + 1)
        out[2, i] = gamma(stream, draw + 2, shape)
        out[3, i] = index(stream, draw + 3, size)
    return out


def test_words_are_the_reference_values_of_splitmix64():
    expected = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert numba.njit(lambda key: [word(key, i) for i in range(3)])(KEY) == expected


@pytest.mark.parametrize("shape", [0.2, 1.0, 3.5, 1e6])
def test_draws_follow_their_laws_independently(shape):
    draws = draw_each_kind(KEY, 100_000, shape, 7)
    for values, law in zip(draws, (stats.uniform, stats.norm, stats.gamma(shape)), strict=False):
        assert stats.kstest(values, law.cdf).pvalue > 1e-3
    assert stats.chisquare(np.bincount(draws[3].astype(int))).pvalue > 1e-3
    assert np.abs(np.corrcoef(draws) - np.eye(4)).max() < 0.015


def test_normal_tails_have_their_mass():
    z = draw_each_kind(KEY, 2_000_000, 1.0, 7)[1]
    edges = np.array([-9, -4, -3.654, -3, -2, -1, -0.2, 0, 0.2, 1, 2, 3, 3.654, 4, 9])
    expected = z.size * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(z, edges)[0], expected).pvalue > 1e-3


def test_indices_are_uniform_where_multiply_and_shift_is_not():
    # Without rejection, half of all indices under 3 * 2**30 would be multiples of 3.
    indices = draw_each_kind(KEY, 30_000, 1.0, 3 << 30)[3].astype(np.int64)
    assert stats.chisquare(np.bincount(indices % 3)).pvalue > 1e-3
