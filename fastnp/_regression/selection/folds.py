"""Folds for cross-validation that need no seed, and ignore the order and units of the rows."""

from __future__ import annotations

import numpy as np

from fastnp._core.sample import Sample
from fastnp._regression.row_order import row_key
from fastnp._types import Floats

_FOLDS = 5


def held_out_shares(sample: Sample) -> Floats:
    """For each fold, the share of each row's weight that it holds out. Clusters stay whole.

    Rows are sorted, and then dealt by a fixed random sequence. Dealing them in turn would make
    each fold a miniature of the whole wherever x is tied, and so reward overfitting.
    """
    dealer = np.random.default_rng(0)
    y, key, clusters = np.asarray(sample.y), row_key(sample), sample.labels.get("clusters")
    if clusters is not None:
        first_places = np.unique(clusters[np.lexsort((clusters, key, y))], return_index=True)[1]
        folds = dealer.permutation(first_places.size)[first_places.argsort().argsort()] % _FOLDS
        shares = (folds[clusters] == np.arange(_FOLDS)[:, None]).astype(np.float64)
    else:
        # Equal rows are dealt together, so that a count and its repeated rows get the same folds.
        order = np.lexsort((key, y))
        y, key, kinds = y[order], key[order], np.empty(sample.n, dtype=np.int64)
        kinds[order] = np.append(0, (y[1:] != y[:-1]) | (key[1:] != key[:-1])).cumsum()
        counts = np.bincount(kinds, sample.weights if sample.weight_type == "frequency" else None)
        dealt = dealer.multinomial(counts.clip(max=2**53).astype(np.int64), [1 / _FOLDS] * _FOLDS)
        shares = np.ascontiguousarray((dealt / dealt.sum(axis=1, keepdims=True))[kinds].T)
    return shares[(shares.max(axis=1) > 0) & (shares.min(axis=1) < 1)]
