"""Seeded tables as people really have them, for every public function to be tried on.

A check takes `seed`, which `conftest.py` runs from 0 up to `--cases`. A failure is repeated by its
test's name, and prints the kinds of column that were drawn.
"""

from dataclasses import dataclass

import numpy as np


def _coded(rng, n):
    """An age, with a code for "not known"."""
    code = rng.choice([-1, -99, 999, -9999, 999_999_999])
    return np.where(rng.random(n) < rng.choice([0.01, 0.1]), code, rng.integers(18, 90, n))


def _zero_heavy(rng, n):
    return rng.lognormal(3, 1, n).round(2) * (rng.random(n) < rng.choice([0.05, 0.3, 0.7]))


# Columns that vary, given enough rows.
VARYING = {
    "normal": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(0, 10, n),
    "skewed": lambda rng, n: rng.lognormal(3, rng.choice([0.5, 1, 1.5]), n),
    "heavy-tailed": lambda rng, n: rng.standard_t(rng.choice([1, 3]), n),
    "rounded": lambda rng, n: rng.normal(170, 10, n).round(rng.integers(-1, 2)),
    "price": lambda rng, n: np.floor(rng.lognormal(3, 1, n)) + 0.99,
    "count": lambda rng, n: rng.poisson(rng.choice([0.3, 3, 40]), n),
    "rating": lambda rng, n: rng.choice(5, n, p=[0.1, 0.05, 0.1, 0.25, 0.5]) + 1,
    "zero-heavy": _zero_heavy,
    "coded": _coded,
    "year": lambda rng, n: rng.integers(1990, 2025, n),
    "timestamp": lambda rng, n: 1.7e9 + rng.integers(0, rng.choice([3600, 10**8]), n),
    "tiny": lambda rng, n: 1e-9 * rng.gamma(4, size=n),
    "float32": lambda rng, n: rng.normal(20, 5, n).round(1).astype(np.float32),
    "in order": lambda rng, n: np.arange(n),
    "dummy": lambda rng, n: rng.random(n) < 0.4,
    "rare dummy": lambda rng, n: np.isin(np.arange(n), rng.integers(n, size=rng.integers(1, 4))),
}
CONSTANT = {
    "unused dummy": lambda rng, n: np.zeros(n),
    "constant": lambda rng, n: np.full(n, rng.choice([1, 0.1, 2024, -273.15])),
    "constant but for rounding": lambda rng, n: (share := rng.random(n)) * 0.3 + (1 - share) * 0.3,
}
# Columns made from an earlier one.
DEPENDENT = {
    "duplicate": lambda column: column,
    "other units": lambda column: 1.8 * column + 32,
    "complement": lambda column: 1 - column,
}

# Responses, from a signal of order 1.
RESPONSES = {
    "normal": lambda rng, s: s + rng.normal(size=s.size),
    "spreading": lambda rng, s: s + np.exp(s / 2) * rng.normal(size=s.size),
    "heavy-tailed": lambda rng, s: s + rng.standard_t(2, s.size),
    "salary": lambda rng, s: 50_000 + 300 * s + 5000 * rng.normal(size=s.size),
    "offset": lambda rng, s: 1.7e9 + 100 * (s + rng.normal(size=s.size)),
    "price": lambda rng, s: np.floor(np.exp(3 + s / 2 + rng.normal(size=s.size) / 2)) + 0.99,
    "rounded": lambda rng, s: (2 * s + rng.normal(size=s.size)).round(),
    "zero-heavy": lambda rng, s: np.exp(s / 2).round(1) * _zero_heavy(rng, s.size),
    "count": lambda rng, s: rng.poisson(np.exp(s / 2 + rng.choice([-2, 1]))),
    "rating": lambda rng, s: np.clip((3.5 + s + rng.normal(size=s.size)).round(), 1, 5),
    "yes or no": lambda rng, s: s + rng.normal(size=s.size) > rng.choice([0, 2]),
    "float32": lambda rng, s: (20 + s + rng.normal(size=s.size)).astype(np.float32),
}


@dataclass(frozen=True, repr=False)
class Table:
    x: np.ndarray  # (n, d), float64
    y: np.ndarray
    counts: np.ndarray  # whole-number weights, a few of them zero
    kinds: tuple[str, ...]  # of the columns of x
    response: str
    rng: np.random.Generator  # for the check's own choices of options

    @property
    def n(self):
        return len(self.y)

    def __repr__(self):
        return f"Table({self.n} rows of {self.kinds}, y {self.response})"

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def repeated(self):
        """x and y with each row as often as its count says."""
        return self.x.repeat(self.counts, axis=0), self.y.repeat(self.counts)

    def held(self, values):
        """The same numbers in another of the containers, dtypes and layouts that hold them."""
        import pandas as pd
        import polars as pl

        for dtype in (bool, np.int16, np.int64, np.float32):
            with np.errstate(all="ignore"):
                if (values.astype(dtype) == values).all() and self.rng.random() < 0.7:
                    values = values.astype(dtype)
                    break
        one = values.ndim == 1
        return self.pick(
            np.ndarray.tolist,
            np.asfortranarray,
            np.ma.masked_array,
            lambda array: array.repeat(2, axis=0)[::2],
            pd.Series if one else pd.DataFrame,
            lambda array: (pd.Series if one else pd.DataFrame)(array).convert_dtypes(),
            pl.Series if one else lambda array: pl.DataFrame(array, orient="row"),
        )(values)


def draw_table(seed, *, rows=(5, 3000), columns=(1, 1), thresholds=(), degenerate=True):
    """A table whose size is log-uniform over `rows`, or else close to one of the `thresholds`.

    Those are the numbers of rows at which the code under test changes its algorithm. With
    `degenerate`, some columns are constant or repeat others.
    """
    rng = np.random.default_rng([seed, *rows, *columns])
    n = round(np.exp(rng.uniform(*np.log(rows))))
    if len(thresholds) and rng.random() < 0.25:
        edge = rng.choice(thresholds)
        n = int(edge + rng.integers(-1, 2) if rng.random() < 0.3 else edge * rng.uniform(0.8, 1.25))
    # A fold or a subset of a larger table loses rare values and cuts ranges short.
    whole = n * int(rng.choice([1, 1, 2, 5]))
    kinds, x = _draw_columns(rng, whole, rng.integers(columns[0], columns[1] + 1), degenerate)
    response = str(rng.choice(list(RESPONSES)))
    y = RESPONSES[response](rng, _signal(rng, x)).astype(float)
    kept = np.arange(n)
    if whole > n and rng.random() < 0.5:
        kept = np.argsort(x[:, rng.integers(x.shape[1])], kind="stable")[:n]
    counts = rng.choice(4, n, p=[0.1, 0.4, 0.3, 0.2])
    counts[rng.integers(n)] += 1
    return Table(x[kept], y[kept], counts, kinds, response, rng)


def _draw_columns(rng, n, width, degenerate):
    kinds, columns = [], []
    for _ in range(width):
        family = rng.choice(3, p=[0.8, 0.1, 0.1]) if degenerate else 0
        if family == 2 and columns:
            kinds.append(str(rng.choice(list(DEPENDENT))))
            columns.append(DEPENDENT[kinds[-1]](columns[rng.integers(len(columns))]))
        else:
            makers = CONSTANT if family == 1 else VARYING
            kinds.append(str(rng.choice(list(makers))))
            columns.append(makers[kinds[-1]](rng, n).astype(float))
    return tuple(kinds), np.column_stack(columns)


def _signal(rng, x):
    """A sum of lines and waves in the ranks of the columns, so it is tame whatever they hold."""
    signal = np.zeros(len(x))
    for column in x.T:
        rank = np.searchsorted(np.sort(column), column) / len(column)
        signal += rng.normal() * np.sin(rng.choice([1, 3, 7]) * rank)
    return signal / np.sqrt(x.shape[1])
