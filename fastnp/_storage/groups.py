"""Many groups. Records of one outline are written as one, with a sequence wherever they differ.

A loaded group is made when it is first wanted, so loading takes little longer than reading.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.errors import held_warnings, warn
from fastnp._core.progress import progress_bar
from fastnp._groups.batch import Batch
from fastnp._groups.result import Grouped
from fastnp._storage.columns import read_library
from fastnp._storage.labels import read_distinct, write_labels
from fastnp._storage.record import Fields, Record, refusing
from fastnp._types import Bools, Ints

_LONGEST_EMPTY = 1 << 24  # of the other axes of an array with no values


def write_groups(fits: Grouped, write: Callable[[Any], Fields]) -> Fields:
    blocks: dict[Hashable, tuple[Fields, list[int], list[list[Any]]]] = {}
    batch: Any = fits._batch
    with progress_bar(len(fits._sound), None, "groups") as advance, held_warnings() as held:
        for group in fits._sound:
            before = len(held)
            result = fits._made[group] if group in fits._made else batch.result(group)
            del held[before:]  # the call has given those
            leaves: list[Any] = []
            fields = write(result)
            _, members, rows = blocks.setdefault(_outline(fields, leaves), (fields, [], []))
            members.append(group)
            rows.append(leaves)
            advance(1)
    if held:
        warn(held[0])
    return {
        "by": fits._names,
        "labels": write_labels(fits.labels),
        "library": fits._backend,
        "failed": tuple(fits._failures),
        "errors": tuple(fits._failures.values()),
        "blocks": [
            {"groups": np.array(members), "result": _merged(first, zip(*rows, strict=True))}
            for first, members, rows in blocks.values()
        ],
    }


def _outline(value: Any, leaves: list[Any]) -> Hashable:
    """What records must share in order to be merged. Their values are added to `leaves`."""
    if type(value) is dict:
        return tuple([(k, _outline(each, leaves)) for k, each in value.items() if each is not None])
    if type(value) is list:
        return "list", *[_outline(each, leaves) for each in value]
    leaves.append(value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind, value.ndim, np.isfortran(value)
    return isinstance(value, float)


def _merged(value: Any, leaves: Iterator[Sequence[Any]]) -> Any:
    if type(value) is dict:
        return {key: _merged(each, leaves) for key, each in value.items() if each is not None}
    if type(value) is list:
        return [_merged(each, leaves) for each in value]
    values = next(leaves)
    if isinstance(value, np.ndarray):
        order: Any = "F" if np.isfortran(value) else "C"
        flat, shapes = np.concatenate([a.ravel(order) for a in values]), [a.shape for a in values]
        if len(set(shapes)) > 1:
            return {"$arrays": flat, "shapes": np.array(shapes), "order": order}
        if _are_equal(flat.reshape(len(values), -1) if flat.size else flat[None]):
            return value
        return {"$arrays": flat, "shapes": np.array(shapes[:1]), "order": order}
    if isinstance(value, float):
        return (
            value if _are_equal(numbers := np.array(values)[:, None]) else {"$each": numbers[:, 0]}
        )
    return value if values.count(value) == len(values) else {"$each": values}


def _are_equal(rows: NDArray[Any]) -> bool:
    bits = rows.view(f"u{rows.itemsize}")
    return bool((bits == bits[0]).all())


@dataclass(eq=False, repr=False)
class _Varying:
    """A part of a merged record that differs between groups."""

    parts: Any  # a dict or a list that holds some such part

    def at(self, place: int) -> Any:
        if type(self.parts) is dict:
            return {key: _at(each, place) for key, each in self.parts.items()}
        return [_at(each, place) for each in self.parts]


class _Each(_Varying):
    def at(self, place: int) -> Any:
        return self.parts[place]


@dataclass(eq=False, repr=False)
class _Arrays(_Varying):
    shapes: Ints
    ends: Ints
    order: Any

    def at(self, place: int) -> Any:
        flat = self.parts[self.ends[place] : self.ends[place + 1]]
        return flat.reshape(self.shapes[place % len(self.shapes)], order=self.order)


def _at(value: Any, place: int) -> Any:
    return value.at(place) if isinstance(value, _Varying) else value


def _parted(value: Any, count: int, file: str) -> Any:
    """A merged record of `count` groups, with its varying parts checked and marked."""
    if type(value) is list:
        parts: Any = [_parted(each, count, file) for each in value]
        return _Varying(parts) if any(isinstance(each, _Varying) for each in parts) else value
    if type(value) is not dict:
        return value
    record = Record(value, file, "a block's ")
    if "$each" in value and record.shape("$each"):
        return _Each(record.floats("$each", count).tolist())
    if "$each" in value:
        return _Each(record.values("$each", count))
    if "$arrays" in value:
        return _read_arrays(record, count)
    parts = {key: _parted(each, count, file) for key, each in value.items()}
    return _Varying(parts) if any(isinstance(each, _Varying) for each in parts.values()) else value


def _read_arrays(record: Record, count: int) -> _Arrays:
    flat = record.array("$arrays", "fib", (None,))
    shapes = record.array("shapes", "i", (None, None))
    sizes = np.resize(shapes.prod(axis=1, dtype=float), count)
    is_modest = ((shapes >= 0) & (shapes <= max(flat.size, _LONGEST_EMPTY))).all()
    is_whole = len(shapes) in (1, count) and sizes.sum() == flat.size
    record.require(is_modest and is_whole, "shapes", "those of its arrays")
    ends = np.append(0, sizes.cumsum()).astype(np.int64)
    return _Arrays(flat, shapes, ends, record.choice("order", ("C", "F")))


@dataclass(eq=False, repr=False)
class _SavedGroups(Batch):
    """Its own fields are private, since `Grouped` would take any other for an answer."""

    kind: type
    covers: Bools
    _blocks: list[Any]
    _places: Ints  # each group's block, and its place in that
    _read: Callable[[Record], Any]
    _file: str

    def result(self, group: int) -> Any:
        block, place = self._places[group].tolist()
        with refusing(self._file):
            record = Record(_at(self._blocks[block], place), self._file, f"group {group}'s ")
            result = self._read(record)
            record.require(isinstance(result, self.kind), "kind", "that of the other groups")
        return result


def read_groups(record: Record, read: Callable[[Record], Any]) -> Grouped:
    labels, names = read_distinct(record, "labels"), record.texts("by")
    is_whole = len(names) == 1 or {type(each) is tuple and len(each) for each in labels} == {
        len(names)
    }
    record.require(names and is_whole, "by", "a name for each part of a label")
    failed, records = record.integers("failed", len(labels)), record.records("blocks")
    members = [each.indices("groups", None, len(labels)) for each in records]
    everyone = np.sort(np.concatenate([np.array(failed, np.int64), *members]))
    is_once = np.array_equal(everyone, np.arange(len(labels))) and len(failed) < len(labels)
    record.require(is_once, "blocks", "records for just the groups that did not fail")
    places, blocks = np.full((len(labels), 2), -1), []
    for block, (each, groups) in enumerate(zip(records, members, strict=True)):
        places[groups, 0], places[groups, 1] = block, np.arange(groups.size)
        blocks.append(_parted(each.fields.get("result"), groups.size, record.file))
    batch = _SavedGroups(object, places[:, 0] >= 0, blocks, places, read, record.file)
    batch.kind = type(batch.result(int(batch.covers.argmax())))
    return Grouped(
        labels=labels,
        _names=names,
        _failures=dict(zip(failed, record.texts("errors", len(failed)), strict=True)),
        _results={},
        _batch=batch,
        _backend=read_library(record),
    )
