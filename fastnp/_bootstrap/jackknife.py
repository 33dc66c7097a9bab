"""BCa's acceleration, from deleting in turn each unit, or each fold of units."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastnp._bootstrap.schemes import Scheme, Stationary, starts_of
from fastnp._types import Floats, Ints

if TYPE_CHECKING:
    from fastnp._bootstrap.statistic import Statistic

# The fewest folds whose skewness is not always zero.
_LEAST_FOLDS = 3


class Folds(NamedTuple):
    """Sets of a scheme's units. Deleting a unit that has copies deletes one of them."""

    scheme: Scheme
    strata: Ints  # stratum h has the folds from `strata[h]` to `strata[h + 1]`
    of_unit: Ints | None = None  # -1 for a unit in no fold; `None` if each unit is its own
    stands_for: Floats | float = 1.0  # how many like it, for each fold of a sample of strata

    @property
    def size(self) -> int:
        """The number of folds."""
        return int(self.strata[-1])

    def labels(self) -> Ints:
        """Each unit's fold."""
        return np.arange(self.size) if self.of_unit is None else self.of_unit


def acceleration(statistic: Statistic, most_folds: int) -> Floats:
    """Σu³ / (6 (Σu²)^1.5), for the jackknife's influence values u over all strata and samples.

    A statistic with no linear-time jackknife is given about `most_folds` folds for each sample.
    """
    influences, repeats = [], []
    for scheme in statistic.schemes:
        folds = _folds(scheme, scheme.size if statistic.deletes_quickly else most_folds)
        deleted = statistic.deleted(folds)
        with np.errstate(all="ignore"):
            influence, copies = _influence(deleted.T - statistic.estimate[:, None], folds)
        influences.append(influence)
        repeats.append(copies * folds.stands_for)
    influence, repeat = np.concatenate(influences, axis=1), np.concatenate(repeats)
    largest = np.abs(influence).max(axis=1)
    varies = largest > statistic.rounding / 2
    with np.errstate(all="ignore"):
        influence /= largest[:, None]  # so that no unit of measure overflows a cube
        squares = repeat * influence * influence
        skewness = (squares * influence).sum(axis=1) / squares.sum(axis=1) ** 1.5
    return np.where(varies & np.isfinite(skewness), skewness / 6, 0.0)


def _influence(changes: Floats, folds: Folds) -> tuple[Floats, Floats]:
    """Centre the changes within strata. A fold whose deletion is undefined counts as no change."""
    changes[~np.isfinite(changes)] = 0.0
    copies = folds.scheme.copies.astype(float) if folds.scheme.copies.size else np.ones(folds.size)
    firsts, sizes = folds.strata[:-1], folds.strata[1:] - folds.strata[:-1]
    totals = np.add.reduceat(copies, firsts)
    means = np.add.reduceat(changes * copies, firsts, axis=1) / totals
    return (means.repeat(sizes, axis=1) - changes) * (1 - 1 / totals).repeat(sizes), copies


def _folds(scheme: Scheme, most: int) -> Folds:
    size = scheme.size
    if isinstance(scheme, Stationary):
        count = min(most, max(2, round(size / scheme.block_length)))
        return Folds(scheme, np.array([0, count]), np.arange(size) * count // size)
    if size <= most:
        return Folds(scheme, scheme.strata)
    sizes = np.diff(scheme.strata)
    counts = np.minimum(sizes, np.maximum(_LEAST_FOLDS, sizes * most // size))
    # Where small strata are too many to delete from each, every so many stand for the rest.
    is_small = counts <= _LEAST_FOLDS
    step = 1 + counts[is_small].sum() // most
    is_kept = ~is_small | (np.cumsum(is_small) % step == 0)
    stratum = np.repeat(np.arange(sizes.size), sizes)
    # Folds are dealt at random, since neighbouring rows may be alike.
    dealt = np.argsort(stratum + np.random.default_rng(scheme.key).random(size) / 2)
    of_unit = starts_of(counts * is_kept)[stratum] + dealt % counts[stratum]
    return Folds(
        scheme,
        starts_of(counts[is_kept]),
        np.where(is_kept[stratum], of_unit, -1),
        np.repeat(np.where(is_small, float(step), 1.0), counts * is_kept),
    )
