"""Check that each contender agrees with fastnp, then time it."""

import functools
import time
import tracemalloc

import numpy as np
import pytest

from bench.cases import TABLE

SECONDS_EACH = 0.7
LEAST_ROUNDS, MOST_ROUNDS = 3, 2000
CASES = {case.name: case for cases in TABLE.values() for case in cases}


@functools.lru_cache(maxsize=2)
def data_and_answer(name, size):
    data = CASES[name].data(np.random.default_rng(0), size)
    return data, CASES[name].run(**data)


def measure(benchmark, job):
    start = time.perf_counter()
    job()
    rounds = int(np.clip(SECONDS_EACH / (time.perf_counter() - start), LEAST_ROUNDS, MOST_ROUNDS))
    benchmark.pedantic(job, rounds=rounds)


def time_fastnp(benchmark, case, size):
    job = functools.partial(case.run, **data_and_answer(case.name, size)[0])
    measure(benchmark, job)
    tracemalloc.start()
    job()
    benchmark.extra_info["peak_bytes"] = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def time_peer(benchmark, case, size, peer, request):
    r = request.getfixturevalue("r") if isinstance(peer.run, str) else None

    def prepare(size):
        data = data_and_answer(case.name, size)[0]
        return r.prepare(peer.run, data) if r else functools.partial(peer.run, **data)

    def check(size, answer):
        if peer.agree:
            peer.agree(data_and_answer(case.name, size)[1], r.answer() if r else answer)

    if peer.slow:
        check(case.small, prepare(case.small)())
        check(size, benchmark.pedantic(prepare(size)))
    else:
        job = prepare(size)
        check(size, job())
        measure(benchmark, job)


@pytest.mark.parametrize(
    ("case", "peer"),
    [
        pytest.param(case, peer, id=f"{case.name}-{peer.name if peer else 'ours'}")
        for case in CASES.values()
        for peer in (None, *case.peers)
    ],
)
def test_speed(benchmark, request, timings, case, peer):
    size = case.small if request.config.getoption("small") else case.size
    benchmark.group = case.name
    if peer is None:
        time_fastnp(benchmark, case, size)
    else:
        time_peer(benchmark, case, size, peer, request)
    if benchmark.stats:
        timings[case.name, peer and peer.name] = {
            "seconds": benchmark.stats.stats.median,
            **benchmark.extra_info,
        }
