"""From the user's choices to a statistic and its standard error, refusing what makes no sense."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.execution import Job
from fastnp._bootstrap.functions import Function
from fastnp._bootstrap.inputs import Dataset
from fastnp._bootstrap.moments import FORMULAS, Moments
from fastnp._bootstrap.parts import Drawing, Part, arrange
from fastnp._bootstrap.ranks import DirectQuantiles, Quantiles, TrimmedMeans
from fastnp._bootstrap.schemes import Independent
from fastnp._bootstrap.statistic import ByArm, ByColumn, Contrast, Statistic
from fastnp._bootstrap.studentize import ArmStudentizer, Studentizer
from fastnp._core.arrays import as_floats
from fastnp._core.options import read_choice
from fastnp._types import Floats

_NAMES = (*FORMULAS, "median", "quantile", "trimmed_mean")
_OF_PAIRS = tuple(name for name, formula in FORMULAS.items() if len(formula.powers) == 2)
_NUMPY_FUNCTIONS = (np.mean, np.median, np.var, np.std)


class Recipe(NamedTuple):
    """A statistic, before it meets the data."""

    name: str
    function: Callable[..., Any] | None = None
    levels: Floats | None = None
    as_numpy: bool = False  # `ddof=0`, and one value for a whole table

    @property
    def by_column(self) -> int:
        """The number of arrays from which it takes a column at a time, or 0 if it takes rows."""
        if self.function is not None or self.as_numpy:
            return 0
        return 2 if self.name in _OF_PAIRS else 1


def read_recipe(statistic: Any, q: Any) -> Recipe:
    """Read `statistic` and `q`."""
    if isinstance(statistic, str):
        recipe = Recipe(read_choice(statistic, "statistic", _NAMES))
    elif any(statistic is function for function in _NUMPY_FUNCTIONS):
        recipe = Recipe(statistic.__name__, as_numpy=True)
    elif callable(statistic):
        recipe = Recipe(getattr(statistic, "__name__", "statistic"), _along_rows(statistic))
    else:
        raise TypeError(f"statistic must be a name or a function; got {type(statistic).__name__}")
    if recipe.function is None and recipe.name in ("quantile", "trimmed_mean"):
        return recipe._replace(levels=_read_levels(q, recipe.name))
    if q is not None:
        raise ValueError("q belongs to statistic='quantile' or 'trimmed_mean'; leave it out")
    return recipe


def _along_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function written for SciPy's bootstrap may require an `axis`."""
    if not inspect.isfunction(function):
        return function
    axis = inspect.signature(function).parameters.get("axis")
    return partial(function, axis=0) if axis and axis.default is axis.empty else function


def _read_levels(q: Any, name: str) -> Floats:
    levels = as_floats(q, "q").copy()
    is_valid = (levels >= 0) & (levels <= 1 if name == "quantile" else levels < 0.5)
    if levels.ndim > 1 or levels.size == 0 or not is_valid.all():
        span = "from 0 to 1" if name == "quantile" else "from 0 to under 0.5"
        raise ValueError(f"q must be a number {span}, or several, for {name!r}; got {q!r}")
    return levels


def assemble(
    recipe: Recipe, samples: list[Dataset], contrast: str, studentize: Any, rng: np.random.Generator
) -> Job:
    """The statistic, and its standard error if the interval is to be studentized."""
    is_named, has_function = recipe.function is None, callable(studentize)
    if not (studentize is None or has_function or isinstance(studentize, bool | np.bool_)):
        raise TypeError(f"studentize must be True or a function; got {studentize!r}")
    if not (is_named or has_function) and studentize:
        raise ValueError(
            "studentize=True needs a named statistic; for a function, pass another function that "
            "takes the same arguments and gives its standard error"
        )
    if has_function and any(rows.has_gaps for rows in samples):
        raise ValueError(
            "studentize cannot be a function when columns of data miss different rows; pass "
            "studentize=True, or drop the incomplete rows first"
        )
    if (has_function or not is_named) and any(rows.weights is not None for rows in samples):
        raise ValueError(
            "weights need a named statistic, and studentize=True if any; to weight a function, "
            "pass it the weights as data, such as data=(x, weights) with paired=True"
        )
    drawing = Drawing(every_row=has_function or not is_named, tiled=is_named, bootknife=True)
    is_quantile = recipe.by_column == 1 and recipe.name in ("median", "quantile")
    if is_quantile and not studentize and not any(rows.has_gaps for rows in samples):
        drawing = drawing._replace(levels=np.array(0.5) if recipe.levels is None else recipe.levels)
    statistic, sides = _statistic(recipe, samples, contrast, bool(studentize), rng, drawing)
    if not studentize:
        return Job(statistic, None)
    studentized = statistic
    if any(scheme.small_strata for scheme in statistic.schemes):
        # A resample's own standard error already corrects for small strata, and under the
        # bootknife a stratum of two would have none.
        drawing = drawing._replace(bootknife=False)
        studentized, sides = _statistic(recipe, samples, contrast, True, rng, drawing)
    each = [
        Studentizer(arm, _error_functions(studentize, own, arm) if has_function else [])
        for arm, own in zip(studentized.arms, sides, strict=True)
    ]
    return Job(statistic, each[0] if len(each) == 1 else ArmStudentizer(studentized, each))


def _statistic(
    recipe: Recipe,
    samples: list[Dataset],
    contrast: str,
    is_studentized: bool,
    rng: np.random.Generator,
    drawing: Drawing,
) -> tuple[Statistic, list[list[Sequence[Part]]]]:
    """The statistic; and for each of its arms, the parts of each side."""
    sides = _sides(recipe, [arrange(rows, rng, drawing) for rows in samples])
    if any(rows.has_gaps for rows in samples):
        statistics = [_bind_by_column(recipe, part, samples[0].names[0]) for (part,) in sides]
    else:
        resampled = is_studentized or _share_a_scheme(sides)
        statistics = [_bind(recipe, side, resampled=resampled) for side in sides]
    if (arms := samples[0].arms) is None:
        return _compare(statistics, contrast), [sides]
    pairs = [(arm, arms.control) for arm in arms.treated]
    each: list[Any] = [_compare([statistics[k] for k in pair], contrast) for pair in pairs]
    return each[0] if len(each) == 1 else ByArm(each), [[sides[k] for k in pair] for pair in pairs]


def _share_a_scheme(sides: list[Sequence[Part]]) -> bool:
    return len(sides) > 1 and sides[0][0].scheme is sides[1][0].scheme


def _error_functions(
    studentize: Any, sides: list[Sequence[Part]], statistic: Statistic
) -> list[Statistic]:
    """The user's standard error, bound to the whole statistic or to each side."""
    is_shared = _share_a_scheme(sides)
    if len(sides) == 2:
        both = [*sides[0], *sides[1]]
        required, arrays = _required_arguments(studentize), sum(len(part.arrays) for part in both)
        if is_shared and required not in (0, arrays):
            raise ValueError(
                "studentize must take the arrays of both samples and give the standard error of "
                "their contrast, since the two are not independent"
            )
        sides = [both] if is_shared or required == arrays else sides
    return [_error_function(studentize, side, statistic) for side in sides]


def _sides(recipe: Recipe, parts: list[list[Part]]) -> list[Sequence[Part]]:
    """From each sample's parts, those of each statistic to compute: a contrast has two."""
    if recipe.name in _OF_PAIRS and recipe.function is None and len(parts) > 1:
        raise ValueError(f"statistic={recipe.name!r} needs two paired arrays; pass paired=True")
    arrays, is_grouped = sum([len(each[0].arrays) for each in parts]), len(parts[0]) > 1
    if arrays == 1 or recipe.function is not None or recipe.name in _OF_PAIRS:
        return list(zip(*parts, strict=True))
    if arrays > 2 or is_grouped:
        held = f"{arrays} arrays in groups" if is_grouped else f"{arrays} arrays"
        raise ValueError(
            f"statistic={recipe.name!r} compares two arrays or two groups, but data holds {held}; "
            "stack them as the columns of one array, or pass a function"
        )
    return [
        [part._replace(arrays=(array,), dtypes=(dtype,))]
        for (part,) in parts
        for array, dtype in zip(part.arrays, part.dtypes, strict=True)
    ]


def _bind(recipe: Recipe, side: Sequence[Part], *, resampled: bool) -> Statistic:
    """`resampled` says that something else is computed from the same resamples."""
    if recipe.function is not None:
        return Function(recipe.function, "statistic", side)
    part = side[0].pooled() if recipe.as_numpy else side[0]
    if recipe.name in FORMULAS:
        part = _as_pair(part, recipe.name) if recipe.name in _OF_PAIRS else part
        return Moments(recipe.name, part, ddof=0 if recipe.as_numpy else 1)
    levels, (array,) = np.array(0.5) if recipe.levels is None else recipe.levels, part.arrays
    if recipe.name == "trimmed_mean":
        return TrimmedMeans(part, levels)
    is_plain = isinstance(part.scheme, Independent) and part.units is None
    if resampled or not is_plain or array.size > len(array):
        return Quantiles(part, levels)
    if not part.scheme.copies.size:  # sorting is much quicker than finding the order
        part = part._replace(arrays=(np.sort(array, axis=0),))
    return DirectQuantiles(part, levels)


def _bind_by_column(recipe: Recipe, part: Part, names: tuple[str, ...] | None) -> Statistic:
    """The statistic of each column without its own missing values."""
    if all(array.ndim == 1 for array in part.arrays):
        return _bind(recipe, [part], resampled=True)
    columns = []
    for place in range(max(array[0].size for array in part.arrays)):
        column = part.column(place)
        if column.unit_count() < 2:
            name = names[place] if names and place < len(names) else place
            raise ValueError(
                f"column {name!r} of data must have at least two rows or clusters that are not "
                "missing, in each sample or group; leave that column out"
            )
        columns.append(_bind(recipe, [column], resampled=True))
    return ByColumn(columns)


def _as_pair(part: Part, name: str) -> Part:
    shapes = [array.shape[1:] for array in part.arrays]
    if shapes == [(2,)]:
        return part._replace(arrays=tuple(part.arrays[0].T))
    if len(shapes) != 2 or len(set(shapes) - {(), (1,)}) > 1:
        raise ValueError(
            f"statistic={name!r} needs two paired arrays with one column, or equally many; pass "
            "data=(x, y) and paired=True, or an array of shape (n, 2): the transpose of [x, y]"
        )
    return part


def _compare(statistics: list[Statistic], contrast: str) -> Statistic:
    is_ratio = read_choice(contrast, "contrast", ("difference", "ratio")) == "ratio"
    if len(statistics) == 1:
        if is_ratio:
            raise ValueError(
                "contrast='ratio' needs two things to compare: pass groups, or two arrays with a "
                "one-sample name such as 'mean'"
            )
        return statistics[0]
    first, second = statistics
    if first.shape != second.shape:
        raise ValueError(
            f"statistic has shape {first.shape} on one sample of data and {second.shape} on the "
            "other, so they cannot be compared; give both the same columns"
        )
    return Contrast(first, second, is_ratio)


def _error_function(function: Any, side: Sequence[Part], statistic: Statistic) -> Statistic:
    errors = Function(function, "studentize", side)
    if errors.estimate.size != statistic.estimate.size or (errors.estimate < 0).any():
        raise ValueError(
            "studentize must return a standard error, zero or more, for each value of the "
            f"statistic, whose shape is {statistic.shape}; got {errors.value!r}"
        )
    return errors


def _required_arguments(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(
        each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        for each in parameters
    )
