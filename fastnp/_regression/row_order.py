"""An order of the rows that depends on their values, and not on their units or given order."""

from __future__ import annotations

import dataclasses

import numpy as np

from fastnp._core.design import DenseDesign
from fastnp._core.sample import Sample
from fastnp._types import Floats, Ints

# Past this many rows, sorting costs much of a fit, and a continuous y leaves the optima very close.
_ALWAYS_SORTED = 30_000
# y is continuous if this share of so many of its values are distinct.
_PROBE, _DISTINCT = 256, 0.9


def in_canonical_order(sample: Sample) -> Sample:
    """The same rows, sorted by y and then by all else that they hold.

    A quantile fit's optimum is often not unique. Which one a solver reaches, and so the residuals
    behind its errors, would otherwise follow the order of the rows.
    """
    y = np.asarray(sample.y)
    if sample.n > _ALWAYS_SORTED:
        probe = np.random.default_rng(0).choice(y, _PROBE, replace=False)
        if np.unique(probe).size > _DISTINCT * _PROBE:
            return sample
    order = _order(sample, y)
    return dataclasses.replace(
        sample,
        x=sample.x.take(order, axis=0) if isinstance(sample.x, np.ndarray) else sample.x[order],
        y=y[order],
        weights=None if sample.weights is None else sample.weights[order],
        labels={name: codes[order] for name, codes in sample.labels.items()},
    )


def _order(sample: Sample, y: Floats) -> Ints:
    order = y.argsort()
    ordered = y[order]
    rises = ordered[1:] != ordered[:-1]
    if rises.all():
        return order
    key = row_key(sample)
    others = [each for each in (sample.weights, *sample.labels.values()) if each is not None]
    for share, values in zip(np.random.default_rng(2).random(len(others)), others, strict=True):
        key += share * (values / (values.max() or 1))
    # One sort of rank plus fraction is several times quicker than `np.lexsort`.
    fractions = (key[order] - key.min()) / (2 * np.ptp(key) or 1)
    return order[(np.append(0, rises.cumsum()) + fractions).argsort()]


def row_key(sample: Sample) -> Floats:
    """A number for each row of x, which tells rows apart and sorts them alike in any units."""
    spans = sample.high / 2 - sample.low / 2
    spans[spans < 1e-300] = np.inf
    mix = np.random.default_rng(1).uniform(0.1, 0.2, spans.size)
    if isinstance(sample.x, np.ndarray):
        return DenseDesign(sample.x, False, sample.low / 2 + sample.high / 2, 1 / spans).times(mix)
    return sample.x @ (mix / spans)
