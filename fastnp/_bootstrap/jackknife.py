"""BCa's acceleration, from deleting in turn each unit, or each fold of units."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastnp._bootstrap.schemes import Scheme, Stationary, starts_of
from fastnp._loops.bootstrap_jackknife import influence_moments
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
    stands_for: Floats | None = None  # how many like it each stratum represents, if not 1

    @property
    def size(self) -> int:
        """The number of folds."""
        return int(self.strata[-1])

    def labels(self) -> Ints:
        """Each unit's fold."""
        return np.arange(self.size) if self.of_unit is None else self.of_unit


def acceleration(statistic: Statistic, most_folds: int) -> list[float]:
    """Σu³ / (6 (Σu²)^1.5), for the jackknife's influence values u over all strata and samples.

    A statistic with no linear-time jackknife is given about `most_folds` folds for each sample.
    """
    schemes = statistic.schemes
    moments = np.empty((len(schemes), statistic.estimate.size, 3))
    for place, scheme in enumerate(schemes):
        folds = _folds(scheme, scheme.size if statistic.deletes_quickly else most_folds)
        deleted = np.ascontiguousarray(statistic.deleted(folds).T)
        factors = np.ones(folds.strata.size - 1) if folds.stands_for is None else folds.stands_for
        influence_moments(
            deleted, statistic.estimate, folds.strata, scheme.copies, factors, moments[place]
        )
    return list(map(_pool, moments.swapaxes(0, 1).tolist(), statistic.rounding.tolist()))


def _pool(samples: list[list[float]], rounding: float) -> float:
    largest = max(samples)[0]
    if not largest > rounding / 2:
        return 0.0
    squares = sum(part * (unit / largest) ** 2 for unit, part, _ in samples)
    cubes = sum(part * (unit / largest) ** 3 for unit, _, part in samples)
    return cubes / (6 * squares**1.5)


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
        np.where(is_small[is_kept], float(step), 1.0),
    )
