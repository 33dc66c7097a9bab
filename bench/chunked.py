"""Time the Dask paths on data that is generated lazily, on workers with a cap on their memory.

    python -m bench.chunked                  # 10⁸ rows by 10 columns, which is 8.8 GB with y
    python -m bench.chunked --rows 1e6
    python -m bench.chunked --report         # and write the table into docs/dask.md

Dask stops a worker that passes its cap, and that fails the run. Memory is each process's greatest
resident size. Every pass generates the data again, so the time of one plain pass is shown too.
"""

import argparse
import resource
import time

import dask
import dask.array as da
import distributed
import numpy as np

import fastnp as fnp
from bench import report

SLOPES = np.linspace(-1, 1, 10)


def chunk_of_rows(size, block_id):
    """Ten columns of x, and then y."""
    rows = np.random.default_rng(block_id[0]).standard_normal((size, SLOPES.size + 1))
    rows[:, -1] += rows[:, :-1] @ SLOPES
    distributed.get_worker().reads = getattr(distributed.get_worker(), "reads", 0) + 1
    return rows


def table(rows, chunk):
    shape = (chunk,) * (rows // chunk), (SLOPES.size + 1,)
    data = da.map_blocks(chunk_of_rows, chunk, chunks=shape, meta=np.empty((0, 0)))
    return data[:, :-1], data[:, -1]


def worst_score(fit):
    """The largest error of a slope, in standard errors."""
    scores = (fit.coef[1:] - SLOPES) / fit.coef_standard_error[1:]
    return f"slopes within {np.abs(scores).max():.1f} standard errors"


def plain_pass(x, y):
    return f"mean {y.mean().compute():.1e}"


def density(x, y):
    fit, t = fnp.kde(x[:, 0]), np.linspace(-3, 3, 61)
    error = np.abs(fit.pdf(t) - np.exp(-t * t / 2) / np.sqrt(2 * np.pi)).max()
    return f"bandwidth {fit.bandwidth:.4f}, density within {error:.0e}"


def mean(x, y):
    return worst_score(fnp.least_squares(x, y))


def median(x, y):
    fit = fnp.quantile_regression(x, y)
    return f"{worst_score(fit)}, duality gap {fit.duality_gap:.0e}"


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Linux counts kilobytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=float, default=1e8)
    parser.add_argument("--chunk", type=float, default=5e5, help="rows")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cap", default="1GB", help="the memory of each worker")
    parser.add_argument("--report", action="store_true")
    given = parser.parse_args()
    rows, chunk = int(given.rows), int(min(given.chunk, given.rows / 10))
    # Nothing may go to disk, and no lost worker is forgiven.
    dask.config.set({
        "distributed.worker.memory.target": False, "distributed.worker.memory.spill": False,
        "distributed.scheduler.allowed-failures": 0,
    })  # fmt: skip
    cluster = distributed.LocalCluster(
        n_workers=given.workers, threads_per_worker=1, memory_limit=given.cap, host="127.0.0.1",
        scheduler_port=0, dashboard_address="127.0.0.1:0", env={"NUMBA_NUM_THREADS": "1"},
    )  # fmt: skip
    calls = {
        "one plain pass": plain_pass, "kde": density, "least_squares": mean,
        "quantile_regression": median,
    }  # fmt: skip
    with cluster, distributed.Client(cluster) as client:

        def reads():
            return sum(client.run(lambda dask_worker: getattr(dask_worker, "reads", 0)).values())

        for call in calls.values():  # so that no compiling is timed
            call(*table(400_000, 50_000))
        lines = [
            f"{rows:,} rows by {SLOPES.size} columns, in chunks of {chunk:,}, on {given.workers} "
            f"workers with a cap of {given.cap} each:",
            "",
            "| Call | Passes | Seconds | Workers' CPU seconds | Worker, MB | Client, MB | Check |",
            "|---|--:|--:|--:|--:|--:|---|",
        ]
        print(*lines, sep="\n")
        for name, call in calls.items():
            before, used = reads(), sum(client.run(time.process_time).values())
            start = time.perf_counter()
            check = call(*table(rows, chunk))
            seconds = time.perf_counter() - start
            used = sum(client.run(time.process_time).values()) - used
            passes, peak = (reads() - before) / (rows // chunk), client.run(peak_megabytes)
            lines.append(
                f"| {name} | {passes:g} | {seconds:.1f} | {used:.1f} | {max(peak.values()):.0f} "
                f"| {peak_megabytes():.0f} | {check} |"
            )
            print(lines[-1], flush=True)
    if given.report:
        report.rewrite("dask.md", lines)


if __name__ == "__main__":
    main()
