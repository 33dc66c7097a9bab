"""Computing replicates in short batches, in this process or on an executor."""

from __future__ import annotations

import concurrent.futures
import os
import platform
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.statistic import Statistic
from fastnp._bootstrap.studentize import Studentizer
from fastnp._loops.compiler.build import MOST_THREADS
from fastnp._types import Floats

# Short enough for Ctrl-C and the progress bar, long enough that a batch's overhead is lost.
_BATCH_SECONDS = 0.2
# A batch holds this many values, or this share of the results, since each column of a wide table
# costs a call in every batch.
_BATCH_VALUES, _BATCH_SHARE = 1 << 20, 1 / 16
# A batch outgrows that to give each thread a resample, but only up to this many values or this
# many resamples, so that memory does not grow with the cores.
_THREADS_VALUES, _FEW_THREADS = 1 << 22, 4
_FASTEST_GROWTH = 8
# Batches submitted before any worker is known, and so the fewest that a run is split into.
_FIRST_BATCHES = 4
# A worker lets a job go when it has this many newer ones, or has had no use for it this long.
_JOBS_HELD, _IDLE_SECONDS = 4, 10.0

# The jobs that this process has been sent, oldest first, each with the timer that will drop it.
_held: dict[str, tuple[Job, threading.Timer]] = {}


class Job(NamedTuple):
    """All that is needed to compute any replicate."""

    statistic: Statistic
    studentizer: Studentizer | None

    def allocate(self, count: int) -> list[Floats]:
        """Room for replicates and, if there is a studentizer, for their studentized values."""
        tables = 1 if self.studentizer is None else 2
        return [np.empty((count, self.statistic.estimate.size)) for _ in range(tables)]

    def run(self, start: int, stop: int, advance: Callable[[int], None]) -> list[Floats]:
        """Compute these replicates here."""
        results = self.allocate(stop - start)
        footprint = (self.studentizer or self.statistic).footprint
        threads = min(MOST_THREADS, max(_FEW_THREADS, _THREADS_VALUES // footprint))
        room = max(_BATCH_VALUES, int(_BATCH_SHARE * results[0].size))
        pace = _Pace(self, room // footprint, step=threads)
        done = 0
        while done < stop - start:
            began, count = time.perf_counter(), min(pace.size, stop - start - done)
            batch = slice(done, done + count)
            resamples = np.arange(start + batch.start, start + batch.stop)
            if self.studentizer is not None:
                results[0][batch], results[1][batch] = self.studentizer.pivots(resamples)
            if self.studentizer is None or self.studentizer.statistic is not self.statistic:
                results[0][batch] = self.statistic.replicates(resamples)
            pace.record(count, time.perf_counter() - began)
            done += count
            advance(count)
        return results


class _Pace:
    """The size of the next batch, a multiple of `step`, from the time that the last one took."""

    def __init__(self, job: Job, most: int, step: int = 1) -> None:
        # Never under the estimate: a batch that waited for a compile would shrink the next one,
        # which would then compile the serial loops too.
        self._least = _BATCH_SECONDS * 1e9 / (job.studentizer or job.statistic).work
        self._most, self._step = most, step
        self._set(0)

    def record(self, count: int, seconds: float) -> None:
        self._set(min(_FASTEST_GROWTH * self.size, _BATCH_SECONDS * count / max(seconds, 1e-9)))

    def _set(self, size: float) -> None:
        size = min(max(size, self._least), self._most)
        self.size = self._step * max(1, int(size) // self._step)


class _Reply(NamedTuple):
    process: Hashable
    thread: int
    seconds: float
    results: list[Floats] | None  # `None` if the worker does not have the job


def _run_batch(token: str, start: int, stop: int, sent: Job | None, attempt: int) -> _Reply:
    """Run on a worker. `attempt` keeps Dask from answering a repeated call from its cache."""
    began = time.perf_counter()
    job, _ = _held.get(token, (sent, None))
    results = None
    if job is not None:
        _hold(token, job)
        results = job.run(start, stop, lambda count: None)
        _hold(token, job)
    process = (platform.node(), os.getpid())
    return _Reply(process, threading.get_ident(), time.perf_counter() - began, results)


def _hold(token: str, job: Job) -> None:
    """Keep a job for its next batch. Dropping it too soon costs only sending it again."""
    timer = threading.Timer(_IDLE_SECONDS, _release, [token])
    timer.daemon = True
    if earlier := _held.get(token):
        earlier[1].cancel()
    _held[token] = job, timer
    timer.start()
    for old in list(_held)[:-_JOBS_HELD]:
        _release(old)


def _release(token: str) -> None:
    if held := _held.pop(token, None):
        held[1].cancel()


def run_on(
    executor: concurrent.futures.Executor, job: Job, total: int, advance: Callable[[int], None]
) -> list[Floats]:
    """Compute the replicates on an executor's workers.

    A batch names the job by a token. A worker that lacks the job, because it is new or has been
    restarted, says so, and one batch is sent again with the job attached. So the data travels
    about once for each worker, by `submit` alone.
    """
    token, results = uuid.uuid4().hex, job.allocate(total)
    pace = _Pace(job, min(total // _FIRST_BATCHES, _BATCH_VALUES // results[0].shape[1]))
    # Each batch's span, and the process for whose sake it carries the job, if it does.
    running: dict[concurrent.futures.Future[_Reply], tuple[int, int, Hashable]] = {}
    returned: list[tuple[int, int]] = []
    workers: set[Any] = set()
    issued = attempts = 0

    def submit(start: int, stop: int, lacking: Hashable = None) -> None:
        nonlocal attempts
        attempts += 1
        if lacking is None:
            future = executor.submit(_run_batch, token, start, stop, None, attempts)
        else:
            with warnings.catch_warnings():  # Dask's advice, meant for data sent with every task
                warnings.filterwarnings("ignore", "Sending large graph")
                future = executor.submit(_run_batch, token, start, stop, job, attempts)
        running[future] = (start, stop, lacking)

    try:
        has_advanced = True
        while running or returned or issued < total:
            # Without an advance, more batches would only bounce off the workers that lack the job.
            room = _FIRST_BATCHES + 2 * len(workers) - len(running) if has_advanced else 0
            for _ in range(room):
                if returned:
                    submit(*returned.pop())
                elif issued < total:
                    submit(issued, issued := min(total, issued + pace.size))
            finished = concurrent.futures.wait(running, return_when="FIRST_COMPLETED").done
            has_advanced = False
            for future in finished:
                (start, stop, _), reply = running.pop(future), future.result()
                workers.add((reply.process, reply.thread))
                if reply.results is not None:
                    for whole, batch in zip(results, reply.results, strict=True):
                        whole[start:stop] = batch
                    pace.record(stop - start, reply.seconds)
                    advance(stop - start)
                    has_advanced = True
                elif any(lacking == reply.process for *_, lacking in running.values()):
                    returned.append((start, stop))
                else:
                    submit(start, stop, reply.process)
    finally:
        for future in running:
            future.cancel()
        _release(token)
    return results
