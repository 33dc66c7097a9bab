"""Time every public function against itself: by size, on awkward data, and on first use.

python -m bench.sweep [--only PATTERN] [--report] [SECTION ...]
"""

import argparse
import contextlib
import inspect
import os
import re
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd

import fastnp as fnp
from bench import report
from bench.ratios import duration
from fastnp import sklearn
from tests.rules.table import CALLS

SIZES = {"100": 100, "10⁴": 10**4, "10⁶": 10**6}
# These cost a direct sum over pairs, or thousands of passes over the data.
SLOW_AT_A_MILLION = ("bayesian_quantile", "local-linear-2d")
QUERIES = 256

AWKWARD = {
    "sorted": lambda x, y: (x[order := np.argsort(x.reshape(len(x), -1)[:, 0])], y[order]),
    "rounded": lambda x, y: (x.round(), y.round()),
    "heavy tails": lambda x, y: (heavy(x), heavy(y)),
    "clustered": lambda x, y: (x / 1000 + 4 * (x / 4).round(), y),
    "float32": lambda x, y: (x.astype(np.float32), y.astype(np.float32)),
    "frame": lambda x, y: (pd.DataFrame(np.asfortranarray(x)), pd.Series(y)),
}


def heavy(values):
    return values + np.random.default_rng(1).standard_cauchy(values.shape)


def seconds(job):
    """The best of a few runs; the first may compile."""
    times = []
    while len(times) < 2 or (sum(times) < 0.1 and len(times) < 50):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def data_of(call, n):
    x, y, _ = call.data(np.random.default_rng(0), n)
    return x, y


def answer(call, x, y, **options):
    return call.estimate(call.fit(x, y, **options), x[:QUERIES])


def each_size(call, time_one):
    return [
        "" if n == 10**6 and call.name in SLOW_AT_A_MILLION else time_one(*data_of(call, n))
        for n in SIZES.values()
    ]


def sizes(calls):
    """From raw data to the estimate at 256 points, with default options."""
    yield ["Call", *(f"n = {size}" for size in SIZES), *(f"{size}, weighted" for size in SIZES)]

    def timed(call, weighted, x, y):
        options = {"weights": np.random.default_rng(1).uniform(1, 2, len(y))} if weighted else {}
        return duration(seconds(partial(answer, call, x, y, **options)))

    for call in calls:
        weighted = each_size(call, partial(timed, call, True)) if call.weighted else [""] * 3
        yield [call.name, *each_size(call, partial(timed, call, False)), *weighted]


def method_jobs(result, t):
    """A call of each public method that takes query points, levels, a size or nothing."""
    arguments = {"t": t, "p": np.linspace(0.01, 0.99, len(t)), "size": len(t), "y": t.T[0]}
    for name, method in inspect.getmembers(type(result), inspect.isfunction):
        _, *parameters = inspect.signature(method).parameters.values()
        needed = [one.name for one in parameters if one.default is one.empty]
        if not name.startswith("_") and name != "plot" and set(needed) <= set(arguments):
            yield name, partial(method, result, *(arguments[key] for key in needed))


def methods(calls):
    """The slowest method of each result, on first use, at up to 256 points."""
    yield ["Result of", *(f"n = {size}" for size in SIZES)]

    def slowest(call, x, y):
        for _ in range(1 + (len(y) < 10**4)):  # the first round may compile
            times = {}
            for name, job in method_jobs(call.fit(x, y), x[:QUERIES]):
                start = time.perf_counter()
                with contextlib.suppress(ValueError):  # such as a CDF in two dimensions
                    job()
                    times[name] = time.perf_counter() - start
        name = max(times, key=times.get)
        return f"`{name}` {duration(times[name])}"

    for call in calls:
        if not call.through:
            yield [call.name, *each_size(call, partial(slowest, call))]


def estimators(calls):
    """Each scikit-learn estimator's `fit` on one column, with default options."""
    yield ["Estimator", *(f"n = {size}" for size in SIZES)]
    for name in sklearn.__all__:
        fit = getattr(sklearn, name)().fit
        data = (data_of(CALLS[0], n) for n in SIZES.values())
        yield [name, *(duration(seconds(partial(fit, x[:, None], y))) for x, y in data)]


def awkward(calls):
    """Time on awkward data over time on clean data, at n = 10⁵ or 2,000. The target is 5."""
    yield ["Call", *AWKWARD]
    for call in calls:
        if not call.through:
            clean = data_of(call, 2000 if call.name in SLOW_AT_A_MILLION else 10**5)
            base = seconds(partial(answer, call, *clean))
            times = (seconds(partial(answer, call, *make(*clean))) for make in AWKWARD.values())
            yield [call.name, *(f"{time / base:.1f}" for time in times)]


def growth(calls):
    """Cost at n = 10⁷ over cost at 10⁶. The targets are at most 13 for time and 11 for memory."""
    yield ["Call", "Time", "Peak memory"]
    for call in calls:
        if call.through or call.name in SLOW_AT_A_MILLION:
            continue
        options = {"n_resamples": 99} if call.function is fnp.bootstrap else {}
        costs = []
        for n in (10**6, 10**7):
            job = partial(answer, call, *data_of(call, n), **options)
            spent = seconds(job)
            tracemalloc.start()
            job()
            costs.append((spent, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        yield [call.name, *(f"{ratio:.1f}" for ratio in np.divide(costs[1], costs[0]))]


_FIRST_CALL = """
import sys, time, numpy
from tests.rules.table import CALLS
call = next(call for call in CALLS if call.name == sys.argv[1])
x, y, t = call.data(numpy.random.default_rng(0), 1000)
start = time.perf_counter()
call.estimate(call.fit(x, y), t)
print(time.perf_counter() - start)
"""


def first_call(calls):
    """The first call in a new process, at n = 1,000. The targets are 10 s and 0.5 s."""
    yield ["Call", "No cache", "From the disk cache"]
    for call in calls:
        with tempfile.TemporaryDirectory() as cache:
            run = partial(
                subprocess.check_output,
                [sys.executable, "-c", _FIRST_CALL, call.name],
                env={**os.environ, "NUMBA_CACHE_DIR": cache},
            )
            yield [call.name, duration(float(run())), duration(float(run()))]


SECTIONS = {one.__name__: one for one in (sizes, methods, estimators, awkward, growth, first_call)}


def lines(section, calls):
    yield from [
        "",
        f"## {section.__name__.replace('_', ' ').capitalize()}",
        "",
        section.__doc__,
        "",
    ]
    for index, row in enumerate(section(calls)):
        yield f"| {' | '.join(row)} |"
        if index == 0:
            yield "|---" + "|--:" * (len(row) - 1) + "|"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=SECTIONS, help=", ".join(SECTIONS))
    parser.add_argument("--only", default="", help="a pattern for the names of the calls")
    parser.add_argument("--report", action="store_true", help="rewrite docs/timings.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    calls = [call for call in CALLS if re.search(options.only, call.name)]
    printed = []
    for name in options.sections:
        for line in lines(SECTIONS[name], calls):
            print(line, flush=True)
            printed.append(line)
    if options.report:
        report.rewrite("timings.md", printed[1:])


if __name__ == "__main__":
    main()
