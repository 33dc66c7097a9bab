"""`python -m fastnp` gives a tour, and `python -m fastnp compile` fills the compile cache."""

from __future__ import annotations

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, as_completed

from fastnp._core.progress import progress_bar
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._loops.compiler.cache import writable_folder
from fastnp._loops.compiler.manifest import compile_quietly, listed_builds
from fastnp._tour import tour

# Each takes about 0.4 GB, and more would only compile the same helpers again.
_MOST_PROCESSES = 32


def compile_all() -> None:
    """Compile every listed build, in a process for each core."""
    if (folder := writable_folder()) is None:
        raise SystemExit("no folder for the compile cache can be written; set NUMBA_CACHE_DIR")
    builds, context = listed_builds(), multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(min(MOST_THREADS, _MOST_PROCESSES), context)
    try:
        with progress_bar(len(builds), True, "loops") as advance:
            for job in as_completed([pool.submit(compile_quietly, line) for line in builds]):
                job.result()
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"The compile cache is in {folder}")


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(prog="python -m fastnp", description=__doc__)
    parser.add_argument(
        "figure",
        nargs="?",
        default="fastnp-tour.png",
        metavar="compile | FIGURE",
        help="where the tour saves its figure",
    )
    given = parser.parse_args().figure
    compile_all() if given == "compile" else tour(given)


if __name__ == "__main__":
    main()
