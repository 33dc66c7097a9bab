"""From the user's choices to a statistic and its standard error, refusing what makes no sense."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.functions import Function
from fastnp._bootstrap.inputs import Rows
from fastnp._bootstrap.moments import FORMULAS, Moments
from fastnp._bootstrap.parts import Needs, Part, arrange
from fastnp._bootstrap.ranks import DirectQuantiles, Quantiles, TrimmedMeans
from fastnp._bootstrap.schemes import Independent
from fastnp._bootstrap.statistic import Contrast, Resampled, Statistic
from fastnp._bootstrap.studentize import Combined, DeltaMethod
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


class Side(NamedTuple):
    """The data that one statistic is computed from; a contrast has two."""

    parts: Sequence[Part]
    dtypes: Sequence[type]


def read_recipe(statistic: Any, q: Any) -> Recipe:
    """Read `statistic` and `q`."""
    if any(statistic is function for function in _NUMPY_FUNCTIONS):
        recipe = Recipe(statistic.__name__, as_numpy=True)
    elif callable(statistic):
        recipe = Recipe(getattr(statistic, "__name__", "statistic"), _along_rows(statistic))
    elif isinstance(statistic, str):
        recipe = Recipe(read_choice(statistic, "statistic", _NAMES))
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
    recipe: Recipe, samples: list[Rows], contrast: str, studentize: Any, rng: np.random.Generator
) -> tuple[Statistic, Resampled | None]:
    """The statistic, and its standard error if the interval is to be studentized."""
    is_named = recipe.function is None
    studentize = _read_studentize(studentize, is_named)
    needs = Needs(every_row=not is_named or callable(studentize), any_order=is_named)
    sides = _sides(recipe, samples, [arrange(rows, needs, rng) for rows in samples])
    is_shared = len(sides) == 2 and sides[0].parts[0].scheme is sides[1].parts[0].scheme
    statistics = [_bind(recipe, side, resampled=is_shared or bool(studentize)) for side in sides]
    statistic = _compare(statistics, contrast)
    if not studentize:
        return statistic, None
    if callable(studentize) and len(sides) == 2:
        both = Side([*sides[0].parts, *sides[1].parts], [*sides[0].dtypes, *sides[1].dtypes])
        if is_shared or _required_arguments(studentize) == len(both.dtypes):
            return statistic, _error_function(studentize, both, statistic, of_both=True)
    elif is_shared:
        return statistic, DeltaMethod(statistic, sum(map(_size, sides)))
    errors = [
        _error_function(studentize, side, each)
        if callable(studentize)
        else DeltaMethod(each, _size(side))
        for each, side in zip(statistics, sides, strict=True)
    ]
    return statistic, Combined(statistic, *errors) if isinstance(statistic, Contrast) else errors[0]


def _read_studentize(studentize: Any, is_named: bool) -> Any:
    if not (studentize is None or callable(studentize) or isinstance(studentize, bool | np.bool_)):
        raise TypeError(f"studentize must be True or a function; got {studentize!r}")
    if callable(studentize):
        return studentize
    if studentize and not is_named:
        raise ValueError(
            "studentize=True needs a named statistic; for a function, pass another function that "
            "takes the same arguments and gives its standard error"
        )
    return bool(studentize)


def _sides(recipe: Recipe, samples: list[Rows], parts: list[list[Part]]) -> list[Side]:
    dtypes = [argument.dtype for rows in samples for argument in rows.arguments]
    is_grouped = len(parts[0]) == 2
    whole = [Side(each, dtypes) for each in zip(*parts, strict=True)]
    if recipe.function is not None:
        return whole
    if recipe.name in _OF_PAIRS:
        if len(samples) > 1:
            raise ValueError(f"statistic={recipe.name!r} needs two paired arrays; pass paired=True")
        return whole
    if len(dtypes) == 1:
        return whole
    if len(dtypes) > 2 or is_grouped:
        raise ValueError(
            f"statistic={recipe.name!r} compares two arrays or two groups, but data holds "
            f"{len(dtypes)} arrays{' in two groups' * is_grouped}; stack them as the columns of "
            "one array, or pass a function"
        )
    singles = [replace(part, arrays=(array,)) for (part,) in parts for array in part.arrays]
    return [Side([part], [dtype]) for part, dtype in zip(singles, dtypes, strict=True)]


def _bind(recipe: Recipe, side: Side, *, resampled: bool) -> Statistic:
    """`resampled` says that something else is computed from the same resamples."""
    if recipe.function is not None:
        return Function.of(recipe.function, "statistic", side.parts, side.dtypes)
    part = side.parts[0].pooled() if recipe.as_numpy else side.parts[0]
    if recipe.name in FORMULAS:
        part = _as_pair(part, recipe.name) if recipe.name in _OF_PAIRS else part
        return Moments(recipe.name, part, ddof=0 if recipe.as_numpy else 1)
    levels = np.array(0.5) if recipe.levels is None else recipe.levels
    if recipe.name == "trimmed_mean":
        return TrimmedMeans(part, levels)
    is_plain = isinstance(part.scheme, Independent) and part.scheme.strata.size == 2
    is_one_column = part.starts is None and part.arrays[0].size == len(part.arrays[0])
    if resampled or not (is_plain and is_one_column):
        return Quantiles(part, levels)
    if not part.scheme.copies.size:  # sorting is much quicker than finding the order
        part = Part((np.sort(part.arrays[0], axis=0),), part.scheme)
    return DirectQuantiles(part, levels)


def _as_pair(part: Part, name: str) -> Part:
    shapes = [array.shape[1:] for array in part.arrays]
    if shapes == [(2,)]:
        return replace(part, arrays=tuple(part.arrays[0].T))
    if len(shapes) != 2 or len(set(shapes) - {(), (1,)}) > 1:
        raise ValueError(
            f"statistic={name!r} needs two paired arrays with one column, or equally many; pass "
            "data=(x, y) and paired=True"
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


def _error_function(
    function: Callable[..., Any], side: Side, statistic: Statistic, *, of_both: bool = False
) -> Function:
    if of_both and _required_arguments(function) not in (0, len(side.dtypes)):
        raise ValueError(
            "studentize must take the arrays of both samples and give the standard error of "
            "their contrast, since the two are not independent"
        )
    errors = Function.of(function, "studentize", side.parts, side.dtypes)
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


def _size(side: Side) -> int:
    return max(side.parts[0].arrays[0].size, side.parts[0].scheme.size)
