"""What one row of the table of benchmarks is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np


def within(tolerance):
    """Agreement to `tolerance`, relative to the largest value in fastnp's answer."""

    def check(ours, theirs):
        ours, theirs = (np.asarray(answer, dtype=float).ravel() for answer in (ours, theirs))
        np.testing.assert_allclose(theirs, ours, rtol=0, atol=tolerance * np.abs(ours).max())

    return check


EXACT = within(1e-9)


@dataclass(frozen=True)
class Peer:
    """Another way to the same answer.

    `run` takes the case's data as keyword arguments. If it is text, it is R code that sees the
    data as variables, and its value is the answer; R flattens a matrix by columns.
    """

    name: str
    run: Callable | str
    # Raises unless the answers agree: `agree(ours, theirs)`. None for a mere yardstick.
    agree: Callable | None = EXACT
    # Replaces the case's target, and gives this peer a row of its own.
    target: float | None = None
    # Takes seconds, so it is checked on small data, timed once, and then checked on that run.
    slow: bool = False


@dataclass(frozen=True)
class Case:
    """One job. Every contender is timed from the raw data to the answer."""

    name: str
    title: str
    # `data(rng, size)` gives the keyword arguments of every contender.
    data: Callable
    size: int
    # The size for a quick check of agreement.
    small: int
    run: Callable
    peers: Sequence[Peer]
    # The least ratio wanted of the fastest peer's time to fastnp's: 0.2 is "within 5x".
    target: float = 2.0
