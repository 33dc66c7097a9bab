"""How much a busy core slows automatic quantile curves: `python -m bench.busy`."""

import subprocess
import sys
import timeit
from functools import partial

import numpy as np

from bench.cases.centiles import CASES


def seconds(run):
    run()
    return np.median(timeit.repeat(run, number=1, repeat=3))


def main():
    runs = [partial(case.run, **case.data(np.random.default_rng(0), case.size)) for case in CASES]
    idle = list(map(seconds, runs))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            busy = list(map(seconds, runs))
        finally:
            spinner.kill()
    print("| Work | Idle, ms | One core busy, ms | Ratio |\n|---|--:|--:|--:|")
    for case, alone, beside in zip(CASES, idle, busy, strict=True):
        print(f"| {case.title} | {1e3 * alone:.0f} | {1e3 * beside:.0f} | {beside / alone:.1f} |")


if __name__ == "__main__":
    main()
