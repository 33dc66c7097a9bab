"""Random relabellings: their law, their statistics on large samples, and their bits."""

import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fastnp as fnp
from fastnp._permutation.relabelling import relabellings
from tests.permutation.test_exact import ORACLES


def drawn_bits(sizes, chosen, count):
    is_first = np.concatenate([np.arange(n) < k for n, k in zip(sizes, chosen, strict=True)])
    ways = relabellings(is_first, np.cumsum([0, *sizes]), 1, np.uint64(7))
    return np.unpackbits(ways.masks(np.arange(count)).view(np.uint8), axis=1, bitorder="little")


def test_every_arrangement_is_equally_likely():
    bits = drawn_bits([61, 5, 3, 2], [61, 2, 1, 1], 60_000)  # a stratum lies across two words
    counts = np.unique(np.packbits(bits[:, 56:72]).view(np.uint16), return_counts=True)[1]
    assert counts.size == 10 * 3 * 2
    assert stats.chisquare(counts).pvalue > 0.001


@pytest.mark.parametrize("chosen", [0, 1, 40, 333, 500, 998])
def test_each_unit_of_a_large_stratum_is_equally_likely(chosen):
    bits = drawn_bits([30, 1000], [4, chosen], 5000)
    assert (bits[:, 30:].sum(axis=1) == chosen).all()
    share = chosen / 1000
    squares = np.square(bits[:, 30:1030].sum(axis=0) - 5000 * share).sum()
    assert squares == pytest.approx(5000 * share * (1 - share) * 1000, rel=0.15)


@pytest.mark.parametrize("name", ORACLES)
def test_named_statistics_equal_functions_on_the_same_relabellings(name, rng):
    (q, oracle), x = ORACLES[name], rng.lognormal(size=(230, 7)).round(1)
    options = {"n_resamples": 5 if name == "ks" else 131, "rng": 0, "alternative": "greater"}
    named = fnp.permutation_test((x[:70], x[70:]), name, q=q, **options)
    given = fnp.permutation_test((x[:70, 6], x[70:, 6]), lambda a, b: oracle(a, b), **options)
    assert not named.exact
    assert_allclose(named.null_distribution[:, 6], given.null_distribution, atol=1e-10)
    assert named.pvalue[6] == given.pvalue


def test_random_pvalues_approach_exact_ones(rng):
    a, b = rng.normal(size=(2, 16))
    for data, options in (
        ((a[:9] + 1, b[:10]), {}),
        ((a + 0.5, b), {"paired": True}),
        ((a[:8], a[:8] + b[:8]), {"paired": True, "statistic": "correlation"}),
    ):
        drawn, exact = (
            fnp.permutation_test(data, n_resamples=n, rng=0, **options) for n in (30_000, 100_000)
        )
        assert (drawn.exact, exact.exact) == (False, True)
        assert drawn.pvalue == pytest.approx(exact.pvalue, abs=4 * (2 * exact.pvalue / 3e4) ** 0.5)
    assert fnp.permutation_test((a + 99, b), n_resamples=99, alternative="greater").pvalue == 0.01


@pytest.mark.parametrize("statistic", ["mean", "median", "energy", np.ptp])
def test_the_same_bits_on_any_threads_or_executor(statistic, rng):
    x, groups = rng.normal(size=(3000, 2)), rng.integers(3, size=3000)

    def run(**options):
        given = {"groups": groups, "control": 0, "n_resamples": 999, "rng": 5} | options
        return fnp.permutation_test(x, statistic, **given).null_distribution

    expected, threads = run(), numba.get_num_threads()
    try:
        numba.set_num_threads(1)
        assert_array_equal(run(n_resamples=77), expected[:77])
    finally:
        numba.set_num_threads(threads)
    spawned = {"mp_context": get_context("spawn")}
    with (
        ProcessPoolExecutor(1, **spawned) if statistic == "mean" else ThreadPoolExecutor(3) as pool
    ):
        assert_array_equal(run(executor=pool), expected)


def test_millions_take_the_memory_of_their_results_and_show_progress(rng, capsys):
    a, b = rng.normal(size=(2, 40))
    fnp.permutation_test((a, b), progress=True)
    assert "permutations" in capsys.readouterr().err
    tracemalloc.start()
    try:
        result = fnp.permutation_test((a, b), n_resamples=4e6)
        assert result.adjusted_pvalue == result.pvalue
        assert tracemalloc.get_traced_memory()[1] < 1.5 * result.null_distribution.nbytes
    finally:
        tracemalloc.stop()
