"""From data and labels to comparisons: each arm with the control, or the halves of pairs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastnp._bootstrap.arms import Arms, read_arms, refuse_shared_clusters
from fastnp._bootstrap.inputs import Dataset, read_samples
from fastnp._core.arrays import check_indexes
from fastnp._core.labels import as_labels, label_values
from fastnp._core.sample import Sample, read_sample
from fastnp._core.variables import read_variables
from fastnp._permutation.comparison import Comparison
from fastnp._permutation.relabelling import relabellings
from fastnp._types import Bools, Data, Floats, Ints


class Design(NamedTuple):
    """Every row, with the codes of its "groups", "strata" and "clusters". Pairs have no `arms`."""

    samples: list[Dataset]  # as they were read
    arrays: tuple[Floats, ...]
    labels: dict[str, Ints]
    arms: Arms | None

    def comparisons(self, most: int, key: np.uint64) -> Iterator[Comparison]:
        """An arm is relabelled with the control alone, so no other's effect reaches its test."""
        if self.arms is None:
            yield self._of_pairs(most, key)
            return
        groups = self.labels["groups"]
        for arm in self.arms.treated:
            rows, starts, bounds = self.arranged((groups == arm) | (groups == self.arms.control))
            is_first = groups[rows] == arm
            ways = relabellings(is_first[starts[:-1]], bounds, most, key ^ np.uint64(arm))
            if ways.total == 1:
                raise ValueError(
                    f"no stratum has rows of both {self.arms.labels[arm]!r} and "
                    f"{self.arms.labels[self.arms.control]!r}, so nothing can be relabelled; "
                    "pass coarser strata, or pass these labels as clusters"
                )
            yield Comparison(self.taken(rows), starts, is_first, ways)

    def _of_pairs(self, most: int, key: np.uint64) -> Comparison:
        rows, starts, _ = self.arranged(np.ones(len(self.arrays[0]), dtype=bool))
        if starts.size < 3:
            raise ValueError(
                "data must have at least two rows or clusters, or nothing varies; if its columns "
                "are the observations, pass its transpose"
            )
        arrays, is_first = self.taken(rows), np.ones(rows.size, dtype=bool)
        ways = relabellings(is_first[starts[:-1]], None, most, key)
        if len(arrays) == 1:
            return Comparison((arrays[0], -arrays[0]), starts, is_first, ways, True, True)
        return Comparison(arrays, starts, is_first, ways, True)

    def arranged(self, is_used: Bools) -> tuple[Ints, Ints, Ints]:
        """These rows in order; the first row of each unit; and the first unit of each stratum."""
        rows = np.flatnonzero(is_used)
        keys = [self.labels[name][rows] for name in ("clusters", "strata") if name in self.labels]
        rows = rows[np.lexsort(keys)] if keys else rows
        starts = np.arange(rows.size + 1)
        if "clusters" in self.labels:
            starts = _runs(self.labels["clusters"][rows])
        if "strata" in self.labels:
            return rows, starts, _runs(self.labels["strata"][rows[starts[:-1]]])
        return rows, starts, np.array([0, starts.size - 1])

    def taken(self, rows: Ints) -> tuple[Floats, ...]:
        """These rows of each array."""
        return tuple(array.take(rows, axis=0) for array in self.arrays)


def _runs(codes: Ints) -> Ints:
    return np.flatnonzero(np.diff(codes, prepend=-1, append=-1))


def read_design(
    data: Data, paired: bool, labels: dict[str, Data], control: Any, nan_policy: str, by_column: int
) -> Design:
    """`labels` holds the arguments that were given, and `by_column` is as for `read_samples`."""
    given = data if isinstance(data, tuple) and any(map(np.iterable, data)) else (data,)
    is_split = len(given) > 1 and not paired
    if control is not None and "groups" not in labels:
        raise ValueError("control names one label of groups; pass groups too")
    if is_split and (len(given) > 2 or "groups" in labels):
        raise ValueError(
            f"data holds {len(given)} independent samples; pass two of them, or one array with "
            "groups and control, or paired=True if their rows belong together"
        )
    samples, numbers = _numbered(data, given, paired, by_column, nan_policy)
    arrays = samples[0].arrays
    if is_split:
        arrays, labels = (_pooled(samples),), _joined(labels, given, numbers)
    elif labels:
        check_indexes(
            {f"data[{k}]" if k else "data": each for k, each in enumerate(given)} | labels
        )
    else:
        return Design(samples, arrays, {}, None)
    every = np.concatenate(numbers)
    sample = read_sample(every, labels=labels, nan_policy=nan_policy, name="data", exact=True)
    if sample.kept is not None:
        arrays = tuple(array[sample.kept[every == every]] for array in arrays)
    arms = None
    if "groups" in labels:
        arms = read_arms(labels["groups"], control, sample)
        arms = arms._replace(labels=("data[0]", "data[1]")) if is_split else arms
        _check_units(arms, sample, labels.get("clusters"))
    return Design(samples, arrays, sample.labels, arms)


def _numbered(
    data: Data, given: tuple[Data, ...], paired: bool, by_column: int, nan_policy: str
) -> tuple[list[Dataset], list[Floats]]:
    """The samples; and for each, the numbers of its given rows, with NaN for those omitted."""
    if nan_policy != "omit":
        samples = read_samples(data, paired, {}, nan_policy, by_column=by_column)
        return samples, [np.arange(1.0, len(each.arrays[0]) + 1) for each in samples]
    tables = [read_variables(each, "data", times=True) for each in given[: 1 if paired else None]]
    numbers = [np.arange(1.0, len(np.atleast_1d(each.values)) + 1) for each in tables]
    # The numbers go through the reading as the rows' counts, and so show which rows remain.
    counts = tuple(numbers) if len(numbers) > 1 else numbers[0]
    samples = read_samples(data, paired, {"counts": counts}, nan_policy, by_column=by_column)
    for own, sample in zip(numbers, samples, strict=True):
        own[~np.isin(own, np.asarray(sample.counts))] = np.nan
    return samples, numbers


def _pooled(samples: list[Dataset]) -> Floats:
    (first,), (second,) = (each.arrays for each in samples)
    (ours,), (theirs,) = (each.names for each in samples)
    if first.ndim == 2 and ours and theirs and sorted(ours) == sorted(theirs):
        second = second.reshape(len(second), -1)[:, list(map(theirs.index, ours))]
    if first[0].size != second[0].size:
        raise ValueError(
            f"data[0] has {first[0].size} columns and data[1] has {second[0].size}; give both the "
            "same columns"
        )
    return np.concatenate([first, second.reshape(-1, *first.shape[1:])])


def _joined(labels: dict[str, Data], given: tuple[Data, ...], numbers: list[Floats]) -> Any:
    """The labels of two samples, end to end. They share strata, and never a cluster."""
    sizes = list(map(len, numbers))
    joined: dict[str, Data] = {"groups": np.arange(2).repeat(sizes)}
    for name, pair in labels.items():
        is_pair = isinstance(pair, tuple) and len(pair) == 2 and all(map(np.iterable, pair))
        own = [label_values(each, name) for each in pair] if is_pair else []
        if list(map(len, own)) != sizes:
            raise ValueError(
                f"{name} must be a tuple with a label for each row of each of the two samples; "
                "if their rows belong together, pass paired=True"
            )
        for place in range(2):
            check_indexes({f"data[{place}]": given[place], name: pair[place]})
        if name == "clusters":
            own = [np.ma.masked_less(2 * as_labels(pair[k], name) + k, 0) for k in range(2)]
        elif own[0].dtype != own[1].dtype:
            own = [each.astype(object) for each in own]
        joined[name] = np.ma.concatenate(own)
    return joined


def _check_units(arms: Arms, sample: Sample, clusters: Data) -> None:
    groups = sample.labels["groups"]
    arms.require_two(np.bincount(groups), "rows")
    if clusters is None:
        return
    refuse_shared_clusters(clusters, arms, sample, "to compare within them, pass them as strata")
    codes = sample.labels["clusters"]
    members = np.unique(codes, return_index=True)[1]
    arms.require_two(np.bincount(groups[members]), "clusters")
    strata = sample.labels.get("strata", groups)
    if (astray := np.flatnonzero(strata != strata[members][codes])).size:
        row = astray[0] if sample.kept is None else np.flatnonzero(sample.kept)[astray[0]]
        raise ValueError(
            f"clusters must each lie in one of the strata, but that of row {row} does not; give "
            "the clusters of different strata different labels"
        )
