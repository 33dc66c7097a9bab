"""How much of each headline case no thread can share, at ten times its size.

`python -m bench.serial_share [--report]`. Each case is split as it would be for 64 threads, and
then run on one. The time outside parallel launches is the serial share. The gain from 64 threads is
computed by Amdahl's law, with each launch shared among no more threads than it has parts. It takes
no account of memory's bandwidth.
"""

import os

THREADS = 64
if __name__ == "__main__":  # not when pytest imports this to look for doctests
    os.environ |= {"NUMBA_NUM_THREADS": str(THREADS), "OPENBLAS_NUM_THREADS": "1"}

import math
import sys
import time

import numpy as np

from bench import report
from bench.cases import HEADLINES
from bench.ratios import duration
from fastnp._loops.compiler import build, parts, threads

launches = []  # the seconds and the parts of each
_call, _map, _free = build.Loop.__call__, threads.map_in_threads, threads.free_threads


def timed(job, count):
    start, before = time.process_time(), len(launches)
    answer = job()
    launches[before:] = [(time.process_time() - start, count)]
    return answer


def timed_call(body, *arguments, work=0):
    if work < build.PARALLEL_WORK:
        return _call(body, *arguments)
    count = arguments[-1].size if body is parts._run else THREADS  # or a loop's own small blocks
    return timed(lambda: _call(body, *arguments), count)


def timed_map(job, items):
    return timed(lambda: _map(job, items), len(items)) if len(items) > 1 else _map(job, items)


def run(case, data, count):
    """The seconds in all, outside launches, and within them on 64 threads, if split for `count`."""
    replace(_free, lambda: count)
    launches.clear()
    start = time.process_time()
    case.run(**data)
    total = time.process_time() - start
    shared = sum(seconds * math.ceil(parts / THREADS) / parts for seconds, parts in launches)
    return total, total - sum(seconds for seconds, _ in launches), shared


def measure(case):
    data = case.data(np.random.default_rng(0), 10 * case.size)
    # Some work is repeated when it is split, and that must not count as a gain.
    total = min(run(case, data, 1)[0] for _ in range(3))
    _, serial, shared = np.min([run(case, data, THREADS) for _ in range(3)], axis=0)
    return total, serial / total, total / (serial + shared)


def replace(function, other):
    for name, module in list(sys.modules.items()):
        if name.startswith("fastnp") and function.__name__ in vars(module):
            setattr(module, function.__name__, other)


def main():
    build.Loop.__call__ = timed_call
    replace(_map, timed_map)
    build._launch.acquire()
    lines = ["| Work, at ten times this size | One thread | Serial share | Gain from 64 threads |"]
    lines.append("|---|--:|--:|--:|")
    for case in HEADLINES:
        total, share, gain = measure(case)
        lines.append(f"| {case.title} | {duration(total)} | {share:.0%} | {gain:.1f}x |")
        print(lines[-1], flush=True)
    if "--report" in sys.argv:
        report.rewrite("scaling.md", lines)


if __name__ == "__main__":
    main()
