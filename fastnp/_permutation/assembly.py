"""From the user's statistic and design to one test for each arm, refusing what makes no sense."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastnp._bootstrap.assembly import Recipe, read_recipe
from fastnp._bootstrap.moments import FORMULAS
from fastnp._permutation.comparison import Comparison, NullStatistic
from fastnp._permutation.design import Design
from fastnp._permutation.functions import Function, takes_both
from fastnp._permutation.moments import Formulas, Means, PairedMeans, Pairings
from fastnp._permutation.ranks import DISTANCES, Distances, OrderStatistics

OF_ASSOCIATION = ("correlation", "slope")


def read_statistic(statistic: Any, q: Any) -> Recipe:
    """As the bootstrap reads it, with the distances too."""
    if isinstance(statistic, str) and statistic in DISTANCES:
        return read_recipe("mean", q)._replace(name=statistic)
    try:
        recipe = read_recipe(statistic, q)
    except ValueError as error:
        if str(error).startswith("statistic"):
            error.add_note(f"A permutation test also takes {', '.join(map(repr, DISTANCES))}")
        raise
    if recipe.as_numpy and recipe.name in ("var", "std"):  # whose `ddof` is not ours
        return Recipe(recipe.name, statistic)
    return recipe._replace(as_numpy=False)


def assemble(
    recipe: Recipe, design: Design, paired: bool, most: int, key: Any
) -> list[NullStatistic]:
    """Arrangements are all listed if there are at most `most`."""
    name, arrays = recipe.name, design.arrays
    if recipe.by_column == 2:
        if len(design.samples) > 1 and arrays[0].shape[1:] != (2,):
            raise ValueError(f"statistic={name!r} needs two paired arrays; pass paired=True")
        design = design._replace(arrays=_as_pair(arrays, name))
    elif design.arms is None and not (paired and len(arrays) <= 2):
        raise ValueError(
            "data must hold two things to compare: pass a tuple (a, b), or groups with a label for "
            "each row. To flip the signs of one array of differences, pass paired=True"
        )
    elif design.arms is None and len({array.shape for array in arrays}) > 1:
        raise ValueError("the paired arrays in data must have the same columns")
    elif design.arms is not None and len(arrays) > 1 and recipe.function is None:
        raise ValueError(
            f"statistic={name!r} compares two arrays or some groups, but data holds {len(arrays)} "
            "arrays in groups; stack them as the columns of one array, or pass a function"
        )
    if recipe.by_column == 2 and name in OF_ASSOCIATION and design.arms is None:
        return [_of_association(name, design, most, key)]
    return [_bind(recipe, rows, design) for rows in design.comparisons(most, key)]


def _as_pair(arrays: tuple[Any, ...], name: str) -> tuple[Any, ...]:
    shapes = [array.shape[1:] for array in arrays]
    if shapes == [(2,)]:
        return tuple(arrays[0].T)
    if len(shapes) != 2 or len(set(shapes) - {(), (1,)}) > 1:
        raise ValueError(
            f"statistic={name!r} needs two paired arrays with one column, or equally many; pass "
            "data=(x, y) and paired=True"
        )
    return arrays


def _of_association(name: str, design: Design, most: int, key: Any) -> NullStatistic:
    if "clusters" in design.labels:
        raise ValueError(
            f"clusters cannot be shuffled whole for statistic={name!r}; pass them as strata to "
            "test within them, or pass their means as data"
        )
    rows, _, bounds = design.arranged(np.ones(len(design.arrays[0]), dtype=bool))
    arrays = design.taken(rows)
    tables = np.broadcast_arrays(*(array.reshape(rows.size, -1) for array in arrays))
    test = Pairings(name, list(tables), bounds, most, key)
    test.shape = max(array.shape[1:] for array in arrays)
    return test


def _bind(recipe: Recipe, rows: Comparison, design: Design) -> NullStatistic:
    name, samples = recipe.name, design.samples
    if recipe.function is not None:
        dtypes: list[Any] = [dtype for each in samples for dtype in each.dtypes]
        if is_pooled := rows.is_paired or len(samples) > 1:
            dtypes = [np.result_type(*dtypes, *[np.int64] * rows.is_mirrored)]
        of_both = takes_both(recipe.function, len(dtypes), is_pooled and not rows.is_mirrored)
        return Function(rows, recipe.function, dtypes, of_both)
    _require_values(rows, design)
    if name in ("mean", "ratio"):
        return PairedMeans(rows, name) if rows.is_paired else Means(rows)
    if name in FORMULAS:
        if rows.is_mirrored:
            raise ValueError(f"statistic={name!r} needs two samples; pass data=(a, b)")
        return Formulas(rows, name)
    if name in DISTANCES:
        return Distances(rows, name)
    levels = np.array(0.5) if recipe.levels is None else recipe.levels
    return OrderStatistics(rows, levels, name == "trimmed_mean")


def _require_values(rows: Comparison, design: Design) -> None:
    """Name a column that its missing values leave with nothing to compare."""
    if not any(each.has_gaps for each in design.samples):
        return
    present = rows.by_unit(~np.isnan(rows.tables()).any(axis=0)) > 0
    is_first = rows.is_first[rows.starts[:-1]]
    sides = (is_first,) if rows.is_paired else (is_first, ~is_first)
    counts = np.min([present[side].sum(axis=0) for side in sides], axis=0)
    if counts.min() < 2:
        place, names = int(counts.argmin()), design.samples[0].names[0] or ()
        raise ValueError(
            f"column {names[place] if place < len(names) else place!r} of data must have at least "
            "two rows or clusters that are not missing, in each sample or group; leave it out"
        )
