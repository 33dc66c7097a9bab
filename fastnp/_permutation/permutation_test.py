"""The public function. The test is Fisher's (1935) and Pitman's (1937)."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Literal, cast

import numpy as np

from fastnp._bootstrap.assembly import Recipe
from fastnp._bootstrap.execution import Job, run_on
from fastnp._bootstrap.frames import FrameFunction, as_row_numbers
from fastnp._bootstrap.reports import Names
from fastnp._bootstrap.times import TimedFunction, has_times
from fastnp._core.encoding import Encoding, Time, noun_of, span_of
from fastnp._core.frames import backend_of, is_frame
from fastnp._core.options import read_choice, read_count, read_flag, read_rng, require_memory
from fastnp._core.progress import progress_bar
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import by_group, takes_by
from fastnp._permutation.assembly import OF_ASSOCIATION, assemble, read_statistic
from fastnp._permutation.design import Design, read_design
from fastnp._permutation.ranks import DISTANCES
from fastnp._permutation.result import PermutationTest
from fastnp._types import Data, NanPolicy, Seed

_IN_THE_DATAS_UNITS = ("mean", "std", "median", "quantile", "trimmed_mean", "wasserstein")


@takes_by
def permutation_test(
    data: Data,
    statistic: str | Callable[..., Any] = "mean",
    *,
    n_resamples: int = 9999,
    alternative: Literal["two-sided", "less", "greater"] = "two-sided",
    q: Data = None,
    paired: bool = False,
    groups: Data = None,
    control: Any = None,
    strata: Data = None,
    clusters: Data = None,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> PermutationTest:
    """Test whether samples differ, by dealing their labels again as chance might have.

    The p-value is the share of relabellings whose statistic is as extreme as the data's. It is
    valid at any size, with ties too, if the labels make no difference. A relabelling costs O(n),
    and memory is O(n + n_resamples).

    Parameters
    ----------
    data : tuple of array_like, or array_like
        Two samples, or one array or frame with `groups`. Each column is tested.
    statistic : str or callable
        The difference in "mean" (studentized), "var", "std", "median", "quantile" or
        "trimmed_mean". The distance "ks", "wasserstein" or "energy". For a pair `(x, y)`, the
        difference between groups in "ratio" (of sums, studentized), "correlation" or "slope";
        without groups, the last two test independence. Or a function of both samples, or of one,
        whose difference is taken; one compiled by Numba runs on all threads.
    n_resamples : int
        The number of random relabellings. If there are no more than this, each is taken once.
    alternative : {"two-sided", "less", "greater"}
        "greater" looks for a larger value in the first sample, or in an arm than in the control.
        "two-sided" doubles the lesser of those p-values. Only a large distance ever counts.
    q : float or sequence of float
        The level of "quantile", or the share that "trimmed_mean" cuts off each tail.
    paired : bool
        Whether the arrays' rows belong together. Without `groups`, each pair is swapped or not,
        and a lone array has its signs flipped.
    groups : array_like
        A label for each row. Of two, the first in declared or else sorted order is compared with
        the second, unless `control` is given.
    control : label
        The group that each other one is compared with. Several give answers a first axis.
    strata, clusters : array_like
        For each row: the stratum that it is relabelled within; the cluster that it is relabelled
        with. For two independent samples, a tuple of such arrays.
    rng : int or numpy.random.Generator
        One seed gives the same answer on any number of threads or workers.
    executor : concurrent.futures.Executor
        Computes the statistics, as a process pool or Dask's `client.get_executor()` can.
    progress : bool
        Forces the progress bar on or off.
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
    nan_policy : {"raise", "omit"}
        With "omit", a named statistic leaves out each column's own missing values. A function,
        a correlation and a slope get complete rows.

    Returns
    -------
    PermutationTest

    Examples
    --------
    >>> import fastnp as fnp
    >>> result = fnp.permutation_test(([12, 15, 14, 18], [9, 11, 10, 13]))
    >>> print(result.estimate, round(result.pvalue, 4), result.exact)
    4.0 0.0571 True
    """
    if by is not None:
        return by_group(GroupedCall(permutation_test, locals()))
    recipe, total = read_statistic(statistic, q), read_count(n_resamples, "n_resamples")
    require_memory(total, "n_resamples", "ask for fewer")
    signs = _tails(alternative, recipe)
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(); got {type(executor).__name__}"
        )
    paired = read_flag(paired, "paired")
    backend = backend_of(data[0] if isinstance(data, tuple) and data else data)
    is_grouped = groups is not None
    data, framed = _with_frames(data, recipe.function, is_grouped, nan_policy)
    given = {"groups": groups, "strata": strata, "clusters": clusters}
    labels = {name: value for name, value in given.items() if value is not None}
    by_column = 0 if recipe.name in OF_ASSOCIATION else recipe.by_column
    design = read_design(data, paired, labels, control, nan_policy, by_column)
    if recipe.function is not None and (framed or has_times(design.samples)):
        function = framed or recipe.function
        recipe = recipe._replace(function=TimedFunction(function, design.samples))
    key = read_rng(rng).integers(2**64, dtype=np.uint64)
    tests = assemble(recipe, design, paired, total, key)
    counts, size = [test.count or total for test in tests], tests[0].observed.size
    require_memory(max(counts) * len(tests) * size, "n_resamples", "ask for fewer")
    encodings = _encodings(recipe, design, size)
    # Arms of different sizes can have different numbers of arrangements.
    null = np.full((max(counts), len(tests), size), np.nan) if len(tests) > 1 else None
    with progress_bar(sum(counts), progress, "permutations") as advance:
        for arm, (test, count) in enumerate(zip(tests, counts, strict=True)):
            job = Job(cast("Any", test), None)
            (own,) = (
                run_on(executor, job, count, advance) if executor else job.run(0, count, advance)
            )
            if null is None:
                null = own[:, None]
            else:
                null[:count, arm] = own
    names = _names(recipe, design, framed, backend)
    return PermutationTest._of(tests, null, signs, names, _contrasts(recipe, design), encodings)


def _tails(alternative: str, recipe: Recipe) -> tuple[int, ...]:
    tails = {"two-sided": (-1, 1), "less": (-1,), "greater": (1,)}
    read_choice(alternative, "alternative", tails)
    if recipe.function is not None or recipe.name not in DISTANCES:
        return tails[alternative]
    if alternative == "less":
        raise ValueError(
            f"alternative='less' has no meaning for statistic={recipe.name!r}, which grows with a "
            "difference in either direction; leave it out, or compare quantiles"
        )
    return (1,)


def _with_frames(
    data: Data, function: Any, is_grouped: bool, nan_policy: str
) -> tuple[Data, FrameFunction | None]:
    """Row numbers in place of frames, and the function of those, if a function is given frames."""
    numbers, frames = as_row_numbers(data, function, nan_policy)
    if not frames:
        return data, None
    if is_grouped or not isinstance(data, tuple):
        return numbers, FrameFunction(function, frames)
    if len(data) != 2 or not all(map(is_frame, frames)):
        raise TypeError("rows pass between the samples, so data must be two frames or two arrays")
    import narwhals.stable.v2 as nw

    first, second = (nw.from_native(each, eager_only=True) for each in frames)
    if sorted(map(str, first.columns)) != sorted(map(str, second.columns)):
        raise ValueError("rows pass between the frames of data, so give both the same columns")
    pooled = nw.concat([first, second.select(first.columns)]).to_native()
    return (numbers[0], numbers[1] + len(first)), FrameFunction(function, (pooled,))


def _encodings(recipe: Recipe, design: Design, size: int) -> tuple[Encoding, ...]:
    """That of each value of the estimate, if any is a duration."""
    if isinstance(recipe.function, TimedFunction):
        return (span_of(recipe.function.encoding),) * size
    if not has_times(design.samples):
        return ()
    arrays = [each or (None,) for rows in design.samples for each in rows.encodings]
    if recipe.by_column == 1:
        nouns = list(dict.fromkeys(", ".join(sorted(set(map(noun_of, each)))) for each in arrays))
        if len(nouns) > 1:
            raise TypeError(f"data holds both {nouns[0]} and {nouns[1]}; give them one type")
    is_signed = design.arms is None and len(arrays) == 1 and recipe.by_column == 1
    has_dates = any(isinstance(each, Time) and each.is_date for array in arrays for each in array)
    if has_dates and (is_signed or recipe.name == "ratio"):
        raise TypeError("data holds dates, which have no sign or ratio; subtract a start")
    if recipe.name not in _IN_THE_DATAS_UNITS:
        return ()
    return tuple(map(span_of, arrays[0])) * (size // len(arrays[0]))


def _names(recipe: Recipe, design: Design, framed: Any, backend: str | None) -> Names:
    given = [names or () for rows in design.samples for names in rows.names]
    columns = max(given, key=len)
    if len(columns) == 1 and len(set(given)) > 1:  # it is of several arrays, not of that column
        columns = ()
    if recipe.function is not None and len(columns) > 1:  # its values need not be the columns'
        columns = ()
    levels = () if recipe.levels is None else tuple(recipe.levels.ravel().tolist())
    columns = framed.names if framed else columns
    return Names(statistic=recipe.name, columns=columns, levels=levels, backend=backend)


def _contrasts(recipe: Recipe, design: Design) -> tuple[str, ...]:
    """What each comparison is of."""
    given = [names or () for rows in design.samples for names in rows.names]
    word = "minus" if recipe.function is None and recipe.name not in DISTANCES else "against"
    if design.arms is not None and len(design.samples) == 1:
        labels, control = design.arms
        return tuple(f"{labels[arm]} {word} {labels[control]}" for arm in design.arms.treated)
    if len(given) == 1 or (design.arms is None and recipe.by_column == 2):
        return ("",)
    sides = [names[0] for names in given if len(names) == 1]
    first, second = sides if len(set(sides)) == 2 else ("first", "second")
    return (f"{first} {word} {second}",)
