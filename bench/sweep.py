"""Time every public function against itself: by size, on awkward data, and on first use.

python -m bench.sweep [--only PATTERN] [--report] [SECTION ...]
"""

import argparse
import contextlib
import inspect
import itertools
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
SIZE_HEADER = [f"n = {size}" for size in SIZES] + [f"{size}, weighted" for size in SIZES]
# These cost a direct sum over pairs, or thousands of passes over the data.
SLOW_AT_A_MILLION = ("bayesian_quantile", "local-linear-2d")
QUERIES = 256

AWKWARD = {
    "sorted": lambda x, y: (x[order := np.argsort(x.reshape(len(x), -1)[:, 0])], y[order]),
    "rounded": lambda x, y: (x.round(), y.round()),
    "heavy tails": lambda x, y: (heavy(x), heavy(y)),
    "lognormal": lambda x, y: (np.exp(2 * (x - x.mean()) / x.std()), y),
    "clustered": lambda x, y: (x / 1000 + 4 * (x / 4).round(), y),
    "float32": lambda x, y: (x.astype(np.float32), y.astype(np.float32)),
    "frame": lambda x, y: (pd.DataFrame(np.asfortranarray(x)), pd.Series(y)),
}


def heavy(values):
    return values + np.random.default_rng(1).standard_cauchy(values.shape)


def seconds(job):
    """The best of a few runs; the first may compile."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < 0.1 and len(times) < 50):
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
    """`time_one(x, y, options)` at each size, without weights and then with them."""
    for weighted, n in itertools.product((False, True), SIZES.values()):
        if (weighted and not call.weighted) or (n == 10**6 and call.name in SLOW_AT_A_MILLION):
            yield ""
        else:
            options = {"weights": np.random.default_rng(1).uniform(1, 2, n)} if weighted else {}
            yield time_one(*data_of(call, n), options)


def sizes(calls):
    """From raw data to the estimate at 256 points, with default options."""
    yield ["Call", *SIZE_HEADER]

    def timed(call, x, y, options):
        return duration(seconds(partial(answer, call, x, y, **options)))

    for call in calls:
        yield [call.name, *each_size(call, partial(timed, call))]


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
    yield ["Result of", *SIZE_HEADER]

    def slowest(call, x, y, options):
        for _ in range(1 + (len(y) < 10**4)):  # the first round may compile
            times = {}
            for name, job in method_jobs(call.fit(x, y, **options), x[:QUERIES]):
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
    """Each scikit-learn estimator with default options, fitted and then scored at 256 points."""
    yield ["Estimator", *SIZE_HEADER]

    def timed(estimator, x, y, options):
        fit = partial(estimator.fit, x[:, None], y, options.get("weights"))
        return duration(seconds(lambda: fit().score(x[:QUERIES, None], y[:QUERIES])))

    for name in sklearn.__all__:
        yield [name, *each_size(CALLS[0], partial(timed, getattr(sklearn, name)()))]


def awkward(calls):
    """Time on awkward data over time on clean data, at n = 10⁵ or 2,000. The target is 5."""
    yield ["Call", *AWKWARD]
    for call in calls:
        if not call.through:
            clean = data_of(call, 2000 if call.name in SLOW_AT_A_MILLION else 10**5)
            # The clean call is timed beside each, since a machine's speed drifts.
            ratios = (
                seconds(partial(answer, call, *make(*clean)))
                / seconds(partial(answer, call, *clean))
                for make in AWKWARD.values()
            )
            yield [call.name, *(f"{ratio:.1f}" for ratio in ratios)]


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
x, y, t = call.data(numpy.random.default_rng(0), int(sys.argv[2]))
start = time.perf_counter()
call.estimate(call.fit(x, y), t)
print(time.perf_counter() - start)
"""


def first_call(calls):
    """The first call in a new process, with no cache and from it. The targets are 10 s and 0.5 s.

    The large size is 10⁵, or 10⁴ for the slowest calls. Its times include the work itself.
    """
    yield ["Call", "n = 1,000, no cache", "Cached", "Large, no cache", "Cached"]

    def cold_then_cached(call, n):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", _FIRST_CALL, call.name, str(n)]
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            runs = [subprocess.check_output(command, env=environment) for _ in range(2)]
        return [duration(float(run)) for run in runs]

    for call in calls:
        large = 10**4 if call.name in SLOW_AT_A_MILLION else 10**5
        yield [call.name, *cold_then_cached(call, 1000), *cold_then_cached(call, large)]


SECTIONS = {one.__name__: one for one in (sizes, methods, estimators, awkward, growth, first_call)}


def lines(section, calls):
    yield from [
        "",
        f"## {section.__name__.replace('_', ' ').capitalize()}",
        "",
        inspect.getdoc(section),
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
