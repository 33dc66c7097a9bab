"""A call with `by`, as one call for each group."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._core.arrays import as_array, check_indexes, is_sparse
from fastnp._core.columns import as_sparse
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import backend_of, has_index, in_memory, is_frame
from fastnp._core.options import read_choice, read_rng
from fastnp._core.variables import Variables, read_variables
from fastnp._groups.partition import Partition, read_partition
from fastnp._types import Data, Ints

# The arguments that have an entry for each row.
_OF_ROWS = ("x", "y", "data", "weights", "counts", "groups", "strata", "clusters")
_LABELS = ("groups", "strata", "clusters")


@dataclass(eq=False, repr=False)
class GroupCalls:
    """Makes any group's own result, from private copies of the rows, arranged by group."""

    function: Callable[..., Any]
    options: dict[str, Any]
    rows: dict[str, Any]
    offsets: Ints
    entropy: int | None

    def __call__(self, group: int, **changes: Any) -> Any:
        span = slice(*self.offsets[group : group + 2].tolist())
        given = {name: take_rows(data, span) for name, data in self.rows.items()}
        if self.entropy is not None:
            given["rng"] = np.random.SeedSequence(self.entropy, spawn_key=(group,))
        return self.function(**self.options | given | changes)


class GroupedCall:
    """The arguments of a call with `by`.

    `variables` names those to be read once for all the groups, with their options for
    `read_variables`. That is quicker than slicing frames, and makes factors share their levels.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        variables: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        options = dict(arguments)
        by = options.pop("by")
        given = {name: options.pop(name) for name in _OF_ROWS if options.get(name) is not None}
        self.function, self.options = function, options
        self.partition = partition = read_partition(by)
        _check_labels(partition, options["nan_policy"])
        given = {name: in_memory(data) for name, data in given.items()}
        check_indexes({"by": by} | _each_array(given))
        first = next(iter(_each_array(given).values()), None)
        self.backend = backend_of(first) or backend_of(given.get("y")) or backend_of(by)
        self.rows = {
            name: _read(data, name, (variables or {}).get(name)) for name, data in given.items()
        }
        for name, data in _each_array(self.rows).items():
            check_length(data, name, partition)

    def has(self, values: Mapping[str, Any]) -> bool:
        """Whether the options have just these plain values."""
        pairs = ((self.options.get(name), value) for name, value in values.items())
        return all(type(given) is type(value) and given == value for given, value in pairs)

    @cached_property
    def calls(self) -> GroupCalls:
        """The calls on each group's rows."""
        options = self.options | ({"progress": False} if "progress" in self.options else {})
        entropy = int(read_rng(options["rng"]).integers(2**63)) if "rng" in options else None
        rows = {name: arrange(data, self.partition) for name, data in self.rows.items()}
        return GroupCalls(self.function, options, rows, self.partition.offsets, entropy)


def check_length(data: Data, name: str, partition: Partition) -> None:
    """Refuse data that has not one row for each label."""
    if isinstance(data, Mapping):
        data = next(iter(data.values()), ())
    data = data.values if isinstance(data, Variables) else data
    rows = (data.shape or (1,))[0] if hasattr(data, "shape") else len(data)
    if rows != partition.codes.size:
        raise ValueError(
            f"by has {partition.codes.size} labels but {name} has {rows} rows; "
            "give one label for each row"
        )


def arrange(data: Data, partition: Partition) -> Data:
    """A copy of the rows, group after group."""
    return _with_rows(
        data,
        lambda rows: (
            partition.arranged(rows)
            if isinstance(rows, np.ndarray)
            else _take_native(rows, partition.order)
        ),
    )


def take_rows(data: Data, rows: slice | Ints) -> Data:
    """Some of the rows, in the same kind of container."""
    return _with_rows(data, lambda each: _take_native(each, rows))


def indexable(data: Data, name: str) -> Data:
    """`data` in a container whose rows can be taken."""
    data = in_memory(data)
    if isinstance(data, Mapping):
        return {key: indexable(column, name) for key, column in data.items()}
    if is_sparse(data):
        return as_sparse(data, name)
    if isinstance(data, np.ndarray) or backend_of(data) or is_frame(data):
        return data
    if name in _LABELS and isinstance(data, list):
        return np.fromiter(data, dtype=object, count=len(data))
    return as_array(data, name)


def _read(data: Data, name: str, options: Mapping[str, Any] | None) -> Data:
    if options is not None and not is_sparse(data):
        return read_variables(data, name, **options)._replace(backend=backend_of(data))
    if name == "data" and isinstance(data, tuple):
        return tuple(indexable(each, name) for each in data)
    return indexable(list(data) if isinstance(data, tuple) else data, name)


def _each_array(arguments: Mapping[str, Data]) -> dict[str, Data]:
    """The arguments, with each member of a tuple of data on its own."""
    found: dict[str, Data] = {}
    for name, data in arguments.items():
        if name == "data" and type(data) is tuple:
            found |= {f"data[{j}]": each for j, each in enumerate(data)}
        else:
            found[name] = data
    return found


def _with_rows(data: Data, take: Callable[[Data], Data]) -> Data:
    if isinstance(data, Variables):
        return Variables(take(data.values), *data[1:])
    if isinstance(data, tuple):
        return tuple(_with_rows(each, take) for each in data)
    if isinstance(data, dict):
        return {key: take(column) for key, column in data.items()}
    return take(data)


def _take_native(data: Data, rows: slice | Ints) -> Data:
    if has_index(data):
        return data.iloc[rows]
    is_arrow = backend_of(data) == "pyarrow" and not isinstance(rows, slice)
    return data.take(rows) if is_arrow else data[rows]


def _check_labels(partition: Partition, nan_policy: str) -> None:
    read_choice(nan_policy, "nan_policy", ("raise", "omit"))
    if not partition.labels:
        raise NoRowsError("by has no label; pass at least one observation")
    if nan_policy == "raise" and not partition.complete:
        raise ValueError(
            f"by has missing values, first in row {partition.codes.argmin()}; "
            "pass nan_policy='omit' to drop those rows"
        )
