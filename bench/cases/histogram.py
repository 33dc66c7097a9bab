"""Histograms."""

import numpy as np

import fastnp as fnp
from bench.case import Case, Peer, within

BINS, LIMITS = 256, (-4.0, 4.0)
GRID = 100
UNEVEN = np.sinh(np.linspace(-2, 2, 31))
# These peers can put a value that is on an edge, or within rounding of one, in the wrong bin.
NEARLY = within(1e-3)


def normal(rng, n):
    return {"x": rng.normal(size=n)}


def same_total(ours, theirs):
    """For data on the edges, where peers differ in each bin and leave out the last edge."""
    within(1e-3)(ours.sum(), theirs.sum())


def ours(x, weights=None):
    return fnp.histogram(x, BINS, range=LIMITS, weights=weights).counts


def with_fast_histogram(x, weights=None):
    import fast_histogram

    if x.ndim == 2:
        return fast_histogram.histogram2d(*x.T, GRID, (LIMITS, LIMITS))
    return fast_histogram.histogram1d(x, BINS, LIMITS, weights=weights)


def with_boost(x, weights=None, edges=None):
    import boost_histogram as bh

    if x.ndim == 2:
        axis = bh.axis.Regular(GRID, *LIMITS)
        return bh.Histogram(axis, axis).fill(*x.T, threads=0).values()
    axis = bh.axis.Regular(BINS, *LIMITS) if edges is None else bh.axis.Variable(edges)
    return bh.Histogram(axis).fill(x, weight=weights, threads=0).values()


def with_pygram11(x, weights=None, edges=None):
    import pygram11

    if x.ndim == 2:
        return pygram11.fix2d(*x.T, (GRID, GRID), (LIMITS, LIMITS))[0]
    if edges is not None:
        return pygram11.var1d(x, edges)[0]
    return pygram11.fix1d(x, BINS, LIMITS, weights=weights)[0]


def with_numpy(x, weights=None, edges=None):
    if x.ndim == 2:
        return np.histogram2d(*x.T, GRID, (LIMITS, LIMITS))[0]
    return np.histogram(x, BINS if edges is None else edges, LIMITS, weights=weights)[0]


FAST_HISTOGRAM = Peer("fast-histogram", with_fast_histogram, NEARLY)
BOOST = Peer("boost-histogram", with_boost, NEARLY)
PYGRAM11 = Peer("pygram11", with_pygram11, NEARLY)
NUMPY = Peer("NumPy", with_numpy)
EVERY_PEER = [FAST_HISTOGRAM, BOOST, PYGRAM11, NUMPY]


def large(name, title, data, run, peers, target):
    return Case(f"histogram_{name}", title, data, 10**7, 10**4, run, peers, target)


def against_numpy(name, title, size, bins, target):
    return Case(
        f"histogram_{name}",
        title,
        normal,
        size=size,
        small=1000,
        run=lambda x: fnp.histogram(x, bins).counts,
        peers=[Peer("NumPy", lambda x: np.histogram(x, bins)[0])],
        target=target,
    )


CASES = [
    large("even", "Histogram, 10⁷ values, 256 bins", normal, ours, EVERY_PEER, 2.5),
    large(
        "weighted",
        "Weighted histogram, 10⁷ values",
        lambda rng, n: normal(rng, n) | {"weights": rng.random(n)},
        ours,
        EVERY_PEER,
        2,
    ),
    large(
        "uneven",
        "Histogram, 10⁷ values, 256 uneven bins",
        lambda rng, n: normal(rng, n) | {"edges": np.sort(rng.uniform(*LIMITS, BINS + 1))},
        lambda x, edges: fnp.histogram(x, edges).counts,
        [BOOST, PYGRAM11, NUMPY],
        5,
    ),
    large(
        "2d",
        "Histogram, 10⁷ points, 100 × 100 bins",
        # Column-major, so that no peer has to copy its two columns.
        lambda rng, n: {"x": rng.normal(size=(2, n)).T},
        lambda x: fnp.histogram(x, GRID, range=LIMITS).counts,
        [FAST_HISTOGRAM, BOOST, PYGRAM11, Peer("NumPy", with_numpy, slow=True)],
        1.3,
    ),
    large(
        "float32",
        "Histogram, 10⁷ float32 values",
        lambda rng, n: {"x": rng.normal(size=n).astype(np.float32)},
        ours,
        [FAST_HISTOGRAM],
        2,
    ),
    large(
        "on_edges",
        "Histogram, 10⁷ values rounded onto the edges",
        lambda rng, n: {"x": np.rint(32 * rng.normal(size=n)) / 32},
        ours,
        [Peer("fast-histogram", with_fast_histogram, same_total), NUMPY],
        1.5,
    ),
    against_numpy("small", "Histogram, 1,000 values, 30 bins", 1000, 30, 3),
    against_numpy("small_auto", "Histogram, 1,000 values, automatic bins", 1000, "auto", 2),
    against_numpy("small_uneven", "Histogram, 1,000 values, 30 uneven bins", 1000, UNEVEN, 2),
    against_numpy("auto", "Histogram, 10⁶ values, automatic bins", 10**6, "auto", 2),
]
