"""Reading the data and its design into independent samples."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastnp._bootstrap.arms import Arms, read_arms, refuse_shared_clusters
from fastnp._bootstrap.block_length import choose_block_length
from fastnp._core.arrays import check_indexes
from fastnp._core.encoding import Encoding
from fastnp._core.labels import EXACT_INTEGERS
from fastnp._core.options import read_choice, read_number
from fastnp._core.sample import Sample, read_sample
from fastnp._core.variables import Variables, read_variables
from fastnp._types import Bools, Data, Floats, Ints


class Dataset(NamedTuple):
    """One independent sample: private arrays, with what the design says of each row."""

    arrays: tuple[Floats, ...]
    dtypes: tuple[type, ...]  # in which a user's function receives each array
    names: tuple[tuple[str, ...] | None, ...]  # of each array's columns
    encodings: tuple[tuple[Encoding, ...] | None, ...]  # of the same, where any holds times
    labels: Mapping[str, Ints]  # any of "strata", "clusters" and "groups"
    counts: Ints | None
    weights: Floats | None
    block_length: float | None
    arms: Arms | None
    has_gaps: bool  # whether NaN marks values that only their own column leaves out

    def take(self, rows: Ints) -> Dataset:
        """The rows with these numbers."""
        return self._replace(
            arrays=tuple(array.take(rows, axis=0) for array in self.arrays),
            labels={name: codes[rows] for name, codes in self.labels.items()},
            counts=None if self.counts is None else self.counts[rows],
            weights=None if self.weights is None else self.weights[rows],
        )


def read_samples(
    data: Data, paired: bool, design: dict[str, Any], nan_policy: str, *, by_column: int
) -> list[Dataset]:
    """Split `data` into independent samples. `design` holds the design's arguments by name.

    `by_column` is the number of arrays from which the statistic takes a column at a time, or 0.
    """
    given = {name: value for name, value in design.items() if value is not None}
    control = given.pop("control", None)
    read = partial(_read_dataset, control=control, nan_policy=nan_policy, by_column=by_column)
    if control is not None and "groups" not in given:
        raise ValueError("control names one label of groups; pass groups too")
    if given.keys() >= {"counts", "weights"}:
        raise ValueError(
            "counts cannot be combined with weights; repeat each row and its weight by its count"
        )
    if "block_length" in given and (clash := {"counts", "strata", "clusters"} & given.keys()):
        raise ValueError(
            f"block_length cannot be combined with {min(clash)}: blocks are runs of one series, "
            "with one row for each time. For many short series, pass clusters alone"
        )
    if not _holds_arrays(data):
        return [read({"data": data}, given)]
    arrays = {f"data[{place}]": array for place, array in enumerate(data)}
    if paired and len(arrays) > 1:
        return [read(arrays, given)]
    if "groups" in given and len(arrays) > 1:
        raise ValueError(
            "groups labels the rows of one sample, but data holds independent samples; pass one "
            "array, or paired=True"
        )
    each = {name: _one_for_each(value, name, len(arrays)) for name, value in given.items()}
    return [
        read({name: array}, {key: each[key][place] for key in each})
        for place, (name, array) in enumerate(arrays.items())
    ]


def _holds_arrays(data: Data) -> bool:
    return isinstance(data, tuple) and any(
        hasattr(item, "__iter__") and not isinstance(item, str) and getattr(item, "ndim", 1) > 0
        for item in data
    )


def _one_for_each(value: Any, name: str, samples: int) -> tuple[Any, ...]:
    if name == "block_length" and not isinstance(value, tuple):
        return (value,) * samples
    if samples == 1 and not (_holds_arrays(value) and len(value) == 1):
        return (value,)
    if not isinstance(value, tuple) or len(value) != samples:
        raise ValueError(
            f"{name} must be a tuple with one entry for each of the {samples} independent "
            "samples; if their rows belong together, pass paired=True"
        )
    return value


def _read_dataset(
    given: dict[str, Data], design: dict[str, Any], control: Any, nan_policy: str, by_column: int
) -> Dataset:
    reals, names, encodings, *_ = zip(*map(_read_array, given.values(), given), strict=True)
    check_indexes(given | design)
    if len(reals) == 1:
        [(name, table)] = given.items()
        table = table if names[0] else reals[0]  # messages name a frame's columns
    elif len(set(lengths := list(map(len, reals)))) == 1:
        name, table = "data", np.column_stack(reals)
    else:
        raise ValueError(
            f"paired arrays in data must have equally many rows; got {lengths}. For independent "
            "samples pass paired=False"
        )
    gaps = _gaps(reals) if nan_policy == "omit" and 0 < by_column <= len(reals) else None
    if gaps is not None:
        # The gaps pass the checks as a value that their column holds anyway.
        table = np.column_stack(reals)
        held = table[np.isfinite(table).argmax(axis=0), np.arange(table.shape[1])]
        table = np.where(gaps & np.isnan(table), np.nan_to_num(held), table)
    weighting = "weights" if "weights" in design else "counts"
    sample = read_sample(
        table,
        weights=design.get(weighting),
        weights_name=weighting,
        nan_policy=nan_policy,
        labels={key: design[key] for key in ("strata", "clusters", "groups") if key in design},
        name=name,
        own=len(reals) == 1,
        times=True,
    )
    if gaps is not None:
        gaps = gaps if sample.kept is None else gaps[sample.kept]
        sample.x = np.where(gaps, np.nan, sample.x)
    arrays, dtypes, stop = [], [], 0
    for real in reals:
        span = slice(stop, stop := stop + real.size // len(real))
        arrays.append(np.ascontiguousarray(sample.x[:, span]).reshape(-1, *real.shape[1:]))
        dtypes.append(_dtype(real, sample, span))
    return Dataset(
        tuple(arrays),
        tuple(dtypes),
        names,
        encodings,
        sample.labels,
        _read_counts(sample.weights) if weighting == "counts" else None,
        sample.weights if weighting == "weights" else None,
        _read_block_length(design.get("block_length"), sample.x),
        _read_arms(design, control, sample) if "groups" in design else None,
        gaps is not None and bool(gaps.any()),
    )


def _read_arms(design: dict[str, Any], control: Any, sample: Sample) -> Arms:
    arms = read_arms(design["groups"], control, sample)
    counts = sample.weights if "counts" in design else None
    arms.require_two(np.bincount(sample.labels["groups"], counts), "rows")
    if control is not None and "clusters" in design:
        remedy = "to compare two groups within the same clusters, leave out control"
        refuse_shared_clusters(design["clusters"], arms, sample, remedy)
    return arms


def _gaps(arrays: Sequence[NDArray[Any]]) -> Bools | None:
    """Which values of the arrays, side by side, are left out while the rest of their row stays.

    Paired arrays lose a column's value together.
    """
    tables = [array.reshape(len(array), -1) for array in arrays]
    widths = [table.shape[1] for table in tables]
    if len(set(widths) - {1}) != 1:
        return None
    gaps = np.any(np.broadcast_arrays(*map(np.isnan, tables)), axis=0)
    gaps[gaps.all(axis=1)] = False
    if not gaps.any():
        return None
    return np.hstack([gaps if width > 1 else np.zeros((len(gaps), 1), bool) for width in widths])


def _read_array(data: Data, name: str) -> Variables:
    variables = read_variables(data, name, times=True)
    array = variables.values
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"{name} must have shape (n,) or (n, d), one row for each observation, and not be "
            f"empty; got {array.shape}"
        )
    return variables


def _dtype(array: NDArray[Any], sample: Sample, span: slice) -> type:
    """What a user's function receives: it may use booleans as masks, and integers as indices."""
    if array.dtype.kind == "b":
        return np.bool_
    if array.dtype.kind == "f":
        return np.float64
    largest = max(-sample.low[span].min(), sample.high[span].max())
    return np.int64 if largest < EXACT_INTEGERS else np.float64


def _read_counts(counts: Floats | None) -> Ints | None:
    if counts is None:
        return None
    if (counts != np.rint(counts)).any() or counts.sum() >= EXACT_INTEGERS:
        raise ValueError(
            "counts must be whole numbers with a sum under 2**53: how often each row was seen. "
            "Survey weights go in weights"
        )
    return counts.astype(np.int64)


def _read_block_length(block_length: Any, table: Floats) -> float | None:
    if block_length is None:
        return None
    if isinstance(block_length, str):
        read_choice(block_length, "block_length", ("auto",))
        return max(map(choose_block_length, table.T))
    length, rows = read_number(block_length, "block_length"), len(table)
    if not 1 <= length <= rows:
        raise ValueError(
            f"block_length must lie from 1 to the number of rows, {rows}; got {block_length!r}"
        )
    return length
