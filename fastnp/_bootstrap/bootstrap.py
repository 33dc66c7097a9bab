"""The public function."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Literal

from fastnp._bootstrap.assembly import Recipe, assemble, read_recipe
from fastnp._bootstrap.execution import run_on
from fastnp._bootstrap.frames import FrameFunction, as_row_numbers
from fastnp._bootstrap.groups import bootstrap_batch
from fastnp._bootstrap.inputs import Dataset, read_samples
from fastnp._bootstrap.reports import Names, contrast_word
from fastnp._bootstrap.result import Bootstrap
from fastnp._bootstrap.sampler import Sampler, check_sampler, sampled
from fastnp._bootstrap.statistic import Statistic
from fastnp._bootstrap.times import TimedFunction, has_times, value_encodings
from fastnp._core.frames import backend_of
from fastnp._core.options import read_count, read_flag, read_rng, require_memory
from fastnp._core.progress import progress_bar
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import by_group, takes_by
from fastnp._types import Data, NanPolicy, Seed

# A table looks transposed if it has this many columns for each row.
_SWAPPED_ASPECT = 1000
# Each column costs as much again as this many of its replicates, and this many take seconds.
_RESAMPLES_A_COLUMN, _LONG_RUN = 5000, 10**8


@takes_by
def bootstrap(
    data: Data,
    statistic: str | Callable[..., Any] = "mean",
    *,
    n_resamples: int = 9999,
    q: Data = None,
    paired: bool = False,
    groups: Data = None,
    control: Any = None,
    contrast: Literal["difference", "ratio"] = "difference",
    counts: Data = None,
    weights: Data = None,
    strata: Data = None,
    clusters: Data = None,
    block_length: float | Literal["auto"] | tuple[Any, ...] | None = None,
    sampler: Callable[..., Any] | None = None,
    studentize: bool | Callable[..., Any] | None = None,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool | None = None,
    by: Data = None,
    nan_policy: NanPolicy = "raise",
) -> Bootstrap:
    """Recompute a statistic on resamples drawn with replacement.

    The standard error is the standard deviation of those replicates, and intervals come from their
    quantiles. A replicate costs O(n) at most; O(1) for a quantile of independent rows; and, for a
    statistic made of sums, O(1) for each cluster, block or common value. Memory is
    O(n + n_resamples).

    Parameters
    ----------
    data : array_like or tuple of array_like
        An array whose rows are resampled, or a tuple of independent or `paired` arrays.
        With dates or durations, answers that are in their units come back as those.
    statistic : str or callable
        "mean", "var", "std" (both with `ddof=1`), "median", "quantile" or "trimmed_mean", for each
        column; on two arrays these compare the first with the second. "correlation", "slope" (of
        y on x) or "ratio" (of sums) for a pair `(x, y)`. Or a function of the arrays that returns
        a number or an array; one compiled by Numba runs on all threads, and any other gets frames
        if it is given frames.
    n_resamples : int
    q : float or sequence of float
        The level of "quantile", or the share that "trimmed_mean" cuts off each tail.
    paired : bool
        Whether the arrays' rows belong together.
    groups : array_like
        A label for each row. Of two, the first in declared or else sorted order is compared with
        the second, unless `control` is given.
    control : label
        The group that each other one is compared with. Several give answers a first axis.
    contrast : {"difference", "ratio"}
        How two samples are compared.
    counts, strata, clusters : array_like
        For each row: how often it was seen; the stratum that it is resampled within; the cluster
        that it is resampled with. For independent samples, a tuple of such arrays. Small strata
        are drawn so that the variance is unbiased.
    weights : array_like
        Survey weights, which a named statistic uses. Each row is drawn with its weight.
    block_length : float or "auto"
        The mean length of the blocks of the stationary bootstrap, for a time series. "auto" is
        Politis and White's choice.
    sampler : callable
        `sampler(data, rng)` returns one resample, shaped as `data` is, for a parametric, residual
        or wild bootstrap. It takes the place of groups, weights and the design.
    studentize : bool or callable
        Prepares the studentized interval: `True` for a named statistic, or a function of the same
        arrays that gives the standard error.
    rng : int or numpy.random.Generator
        One seed gives the same replicates on any number of threads or workers.
    executor : concurrent.futures.Executor
        Computes the replicates, as a process pool or Dask's `client.get_executor()` can.
    progress : bool
        Forces the progress bar on or off.
    by : array_like or frame, optional
        A label for each row. Each group gets its own result, and they come as one `Grouped`.
    nan_policy : {"raise", "omit"}
        With "omit", a named statistic leaves out each column's own missing values. A function
        gets complete rows.

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> import fastnp as fnp
    >>> result = fnp.bootstrap([1, 2, 3, 4, 5], "median", n_resamples=10**6, rng=0)
    >>> print(result.estimate, round(result.standard_error, 2))
    3.0 0.99
    """
    if by is not None:
        return by_group(GroupedCall(bootstrap, locals()), bootstrap_batch)
    recipe = read_recipe(statistic, q)
    total = read_count(n_resamples, "n_resamples", least=2)
    require_memory(total, "n_resamples", "ask for fewer")
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(
            "executor must be a concurrent.futures.Executor, such as Dask's "
            f"client.get_executor(); got {type(executor).__name__}"
        )
    design = {
        "groups": groups,
        "control": control,
        "counts": counts,
        "weights": weights,
        "strata": strata,
        "clusters": clusters,
        "block_length": block_length,
    }
    paired = read_flag(paired, "paired")
    backend = backend_of(data[0] if isinstance(data, tuple) else data)
    if sampler is not None:
        check_sampler(sampler, design)
    given, by_column = data, recipe.by_column if sampler is None else 0
    data, frames = as_row_numbers(data, recipe.function, nan_policy)
    if frames and recipe.function is not None:
        recipe = recipe._replace(function=FrameFunction(recipe.function, frames))
        studentize = FrameFunction(studentize, frames) if callable(studentize) else studentize
    samples = read_samples(data, paired, design, nan_policy, by_column=by_column)
    if recipe.by_column:  # before each column is prepared
        _check_size(samples, max(each.arrays[0][0].size for each in samples), total)
    if is_timed := has_times(samples) or bool(frames):
        if recipe.function is not None:
            recipe = recipe._replace(function=TimedFunction(recipe.function, samples))
        if callable(studentize):
            studentize = TimedFunction(studentize, samples)
    job = assemble(recipe, samples, contrast, studentize, generator := read_rng(rng))
    encodings = value_encodings(recipe, samples, job.statistic) if is_timed else ()
    names = _names(recipe, samples, job.statistic, backend, control)
    if sampler is not None:
        # A named statistic has read frames as arrays, but the sampler takes them whole.
        data, frames = as_row_numbers(given, recipe.function or sampler, nan_policy)
        rows = read_samples(data, paired, {}, nan_policy, by_column=0)
        draws = Sampler(sampler, rows, frames, isinstance(given, tuple), generator)
        job = sampled(job, draws, recipe, paired, contrast, studentize)
    tables = 1 if job.studentizer is None else 2
    _check_size(samples, tables * job.statistic.estimate.size, total)
    with progress_bar(total, progress, "resamples") as advance:
        if executor is None:
            results = job.run(0, total, advance)
        else:
            results = run_on(executor, job, total, advance)
    lengths = tuple(rows.block_length for rows in samples)
    return Bootstrap._of(
        job, results, names, encodings, lengths[0] if len(set(lengths)) == 1 else lengths
    )


def _check_size(samples: list[Dataset], values: int, total: int) -> None:
    """Refuse too many replicates of `values` each, and a long run on data that looks transposed."""
    remedy = "ask for fewer, or for a statistic with fewer values"
    for table in (array for each in samples for array in each.arrays):
        rows, columns = len(table), table[0].size
        if columns >= _SWAPPED_ASPECT * rows and values * (total + _RESAMPLES_A_COLUMN) > _LONG_RUN:
            raise ValueError(
                f"data has {rows} rows and {columns:,} columns, but rows are what is resampled; "
                "pass its transpose, or a tuple (a, b) for two samples. If the columns really are "
                "variables, pass a few thousand at a time"
            )
        if columns > rows:
            remedy = "ask for fewer, or pass the transpose of data if its rows are variables"
    require_memory(total * values, "n_resamples", remedy)


def _names(
    recipe: Recipe, samples: list[Dataset], statistic: Statistic, backend: str | None, control: Any
) -> Names:
    """What to call the statistic, and each of its values if that is known."""
    rows, contrast = samples[0], ""
    # The names of the columns of each array.
    given = [names or () for each in samples for names in each.names]
    if statistic.no_effect is not None:
        sides = tuple(names[0] for names in given if len(names) == 1)
        if len(sides) == len(set(sides)) == 2 and recipe.by_column == 1:
            given = [()]
        else:
            sides = "first", "second"
        if (arms := rows.arms) is not None:
            treated = tuple(arms.labels[arm] for arm in arms.treated)
            sides = "each group" if len(treated) > 1 else treated[0], arms.labels[arms.control]
        contrast = f"{sides[0]} {contrast_word(statistic.no_effect)} {sides[1]}"
    columns = max(given, key=len)
    if len(columns) == 1 and len(set(given)) > 1:  # it is of several arrays, not of that column
        columns = ()
    if len(columns) > 1 and not recipe.by_column:  # a function's values need not be the columns'
        columns = ()
    if isinstance(framed := getattr(recipe.function, "__wrapped__", None), FrameFunction):
        columns = framed.names
    levels = () if recipe.levels is None else tuple(recipe.levels.ravel().tolist())
    names = Names(recipe.name, columns, levels, contrast, backend)
    return names if control is None else names._replace(groups=treated, control=str(sides[1]))
