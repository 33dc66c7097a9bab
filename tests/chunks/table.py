"""One table for the fits, sorted by `u`, so that its chunks are unlike each other."""

import functools

import numpy as np
import pandas as pd

N = 60_000
KNOTS = np.linspace(0, 1, 9)


@functools.cache
def _columns():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(size=(N, 4)), columns=list("abce"))
    return frame.assign(
        u=np.sort(rng.random(N)),
        shop=rng.choice(list("abcdef"), N, p=[0.5, 0.3, 0.1, 0.0979, 0.002, 0.0001]),
        site=rng.integers(150, size=N) * 10 + np.arange(N) * 3 // N,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(900, size=N), unit="D"),
        count=rng.poisson(3, N),
    )


def table(formula):
    """With y from `formula`, in which `e` is noise."""
    return _columns().assign(y=_columns().eval(formula, engine="python"))
