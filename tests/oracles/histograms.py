"""Counting by binary search, and the leave-one-out risk by leaving one out."""

import numpy as np


def counts_by_search(x, edges, weights=None):
    """The counts in one column's bins, or with a tuple of edges in several columns' cells."""
    edges = edges if isinstance(edges, tuple) else (edges,)
    columns = np.asarray(x, dtype=float).reshape(len(x), -1).T
    bins = [
        np.searchsorted(axis, column, "right") - (column == axis[-1])
        for axis, column in zip(edges, columns, strict=True)
    ]
    padded = np.zeros([axis.size + 1 for axis in edges])
    np.add.at(padded, tuple(bins), 1 if weights is None else weights)
    return padded[(slice(1, -1),) * len(edges)]


def leave_one_out_risk(x, bins):
    counts, edges = np.histogram(x, bins)
    width, n = edges[1] - edges[0], len(x)
    own = counts[np.minimum(np.searchsorted(edges, x, "right"), bins) - 1]
    return ((counts / n / width) ** 2).sum() * width - 2 * np.mean((own - 1) / ((n - 1) * width))
