"""The first pass over chunks of rows: their totals, extremes and levels, and a sample of them.

Both the rows and the distinct values are drawn as bottom-k samples (Cohen and Kaplan, 2007), which
merge. The rows have random keys, and a value's key is its hash.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastnp._core.chunks import aligned_chunks, fold
from fastnp._core.encoding import Encoding, Levels, noun_of
from fastnp._core.errors import NoRowsError
from fastnp._core.frames import (
    as_series,
    declared_levels,
    has_index,
    is_categorical,
    is_frame,
    require_gatherable,
)
from fastnp._core.labels import in_label_order
from fastnp._core.sample import Distinct, Sample, StandIn, read_sample, without_rounding
from fastnp._types import Data, Floats

# The rows in the sample, and the distinct values kept of a column.
SAMPLE_SIZE = 1 << 17
# Chunks may differ in length, so each offers this many times an even share of the sample.
_SPARE = 4
_MOST_VALUES = 1 << 24  # in the sample, however wide its rows
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)  # those of SplitMix64


class ChunkedData:
    """Chunks of x, y and weights, each read as `read_sample` reads the whole with these options."""

    def __init__(self, chunks: Sequence[Any], options: dict[str, Any]) -> None:
        self._chunks, self._options = chunks, options
        self._encodings: tuple[Encoding, ...] | None = None

    @classmethod
    def of(
        cls, x: Data, y: Data, weights: Data, obstacle: str | None, **options: Any
    ) -> ChunkedData | None:
        """`None` if the data is to be gathered, as when some option is an `obstacle`.

        `y` is `...` if there is none. Data too large to gather is then refused.
        """
        if not (has_index(x) or getattr(x, "ndim", 0) in (1, 2)):
            return None
        _read(options | {"select": None, "factors": False}, [0.0], None)  # checks the options
        if is_frame(x) and (names := options.get("select")) and set(names) <= set(x.columns):
            x = x[list(dict.fromkeys(names))]
        if obstacle is not None:
            require_gatherable(x, f"it is gathered for {obstacle}, so leave that out")
        elif (chunks := aligned_chunks(x, weights, *([] if y is ... else [y]))) is not None:
            return cls(chunks, options)
        else:
            require_gatherable(x, "cut x, y and weights into the same chunks, as in one Dask frame")
        return None

    def __len__(self) -> int:
        return len(self._chunks)

    def survey(self, *, distinct: bool) -> Sample:
        """All the rows, if they are few; or else a `StandIn` that holds a uniform sample of them.

        With `distinct`, that also has the distinct values of each column.
        """
        offered = -(-_SPARE * SAMPLE_SIZE // len(self))
        task = functools.partial(_survey, self._options, SAMPLE_SIZE, offered, distinct)
        found = fold(self._chunks, task, functools.partial(_joined, SAMPLE_SIZE))
        if found is None:
            raise NoRowsError("x is empty: it has no row that is complete and has weight")
        rows = found.rows
        self._encodings = rows.columns.encodings
        if rows.n == rows.count:
            return without_rounding(dataclasses.replace(as_plain(rows), distinct=None))
        return without_rounding(rows)

    def fold(self, summarise: Callable[..., Any], merge: Callable[..., Any], *extra: Any) -> Any:
        """A later pass, of `summarise(index, sample, *extra)`. Factors have the survey's codes."""
        task = functools.partial(_on_sample, self._options, self._encodings, summarise, extra)
        return fold(self._chunks, task, merge)


def as_plain(sample: Sample) -> Sample:
    """The rows of a `StandIn` as data in their own right, over the range of the whole."""
    return Sample(**_fields(sample))


def weighted_to_total(sample: Sample) -> Sample:
    """A `StandIn` whose own weights add up to those of the whole."""
    weights = np.ones(sample.n) if sample.weights is None else sample.weights
    return dataclasses.replace(sample, weights=weights / weights.sum() * sample.total_weight)


class _Survey(NamedTuple):
    rows: StandIn
    keys: Floats  # of those rows
    limit: float  # every row with a key under this is among them
    orders: list[list[Any] | None]  # each column's declared levels


def _fields(sample: Sample) -> dict[str, Any]:
    return {f.name: getattr(sample, f.name) for f in dataclasses.fields(Sample)} | {"kept": None}


def _read(options: dict[str, Any], x: Data, weights: Data, y: Data = ...) -> Sample:
    return read_sample(x, y, weights=weights, exact=True, **options)


def _on_sample(
    options: dict[str, Any],
    encodings: tuple[Encoding, ...] | None,
    summarise: Callable[..., Any],
    extra: tuple[Any, ...],
    index: int,
    *chunk: Data,
) -> Any:
    return summarise(index, _recoded(_read(options, *chunk), encodings), *extra)


def _recoded(sample: Sample, encodings: tuple[Encoding, ...] | None) -> Any:
    """The sample with the codes of these encodings, which have all its levels."""
    if encodings is None or encodings == sample.columns.encodings:
        return sample
    x, low, high = sample.x.copy(), sample.low.copy(), sample.high.copy()
    for j, levels in enumerate(encodings):
        own = sample.columns.encoding(j)
        if isinstance(levels, Levels) and isinstance(own, Levels):
            code_of = {label: code for code, label in enumerate(levels.labels)}
            codes = np.array([code_of[label] for label in own.labels])
            x[:, j], low[j], high[j] = codes[x[:, j].astype(np.intp)], codes.min(), codes.max()
    columns = sample.columns._replace(encodings=encodings)
    return dataclasses.replace(sample, x=x, low=low, high=high, columns=columns)


def _survey(
    options: dict[str, Any], size: int, offered: int, distinct: bool, index: int, *chunk: Data
) -> _Survey:
    sample = _read(options, *chunk)
    fields = _fields(sample)
    encodings = list(map(sample.columns.encoding, range(sample.columns.width)))
    if distinct:
        fields["distinct"] = tuple(
            None if isinstance(each, Levels) else _least_hashed(values, 1.0, size)
            for values, each in zip(sample.x.T, encodings, strict=True)
        )
    rows = StandIn(**fields, rows=sample.n, total=sample.total_weight, size=sample.effective_size)
    orders = [
        _declared_order(chunk[0], name) if isinstance(each, Levels) else None
        for name, each in zip(sample.columns.labels, encodings, strict=True)
    ]
    # The second word keeps these keys apart from any data that was drawn with a small seed.
    keys = np.random.default_rng([index, int(_MIXERS[0])]).random(sample.n)
    return _least_keys(_Survey(rows, keys, 1.0, orders), min(size, offered))


def _declared_order(x: Data, name: str) -> list[Any] | None:
    series = as_series(x.iloc[:, list(map(str, x.columns)).index(name)] if is_frame(x) else x)
    return declared_levels(series) if is_categorical(series) else None


def _least_keys(survey: _Survey, size: int) -> _Survey:
    rows, keys, limit, orders = survey
    size = min(size, _MOST_VALUES // max(rows.columns.width, 1))
    if keys.size > size:
        limit = min(limit, np.partition(keys, size)[size])
    kept = np.flatnonzero(keys < limit)
    y, weights = (None if each is None else each[kept] for each in (rows.y, rows.weights))
    rows = dataclasses.replace(rows, x=rows.x[kept], y=y, weights=weights)
    return _Survey(rows, keys[kept], limit, orders)


def _least_hashed(values: Floats, share: float, size: int) -> Distinct:
    """At most `size` of the distinct values, from those whose hashes are under `share`."""
    values = np.unique(values) + 0.0  # which makes -0.0 hash as 0.0 does
    bits = values.view(np.uint64)
    for mixer in _MIXERS:
        bits = (bits ^ bits >> np.uint64(32)) * mixer
    hashes = (bits >> np.uint64(11)) * 2.0**-53
    if values.size > size:
        share = min(share, np.partition(hashes, size)[size])
    kept = hashes < share
    kept[[0, -1]] = True
    return Distinct(values[kept], share)


def _joined(size: int, *surveys: _Survey) -> _Survey:
    first = surveys[0].rows
    orders = [
        list(dict.fromkeys(itertools.chain(*filter(None, each)))) or None
        for each in zip(*(survey.orders for survey in surveys), strict=True)
    ]
    encodings = tuple(_common_encoding(surveys, j, order) for j, order in enumerate(orders))
    parts = [_recoded(survey.rows, encodings if any(encodings) else None) for survey in surveys]

    def stacked(name: str) -> Any:
        given = [getattr(part, name) for part in parts]
        return None if given[0] is None else np.concatenate(given)

    total, counted = sum(part.total for part in parts), sum(part.size for part in parts)
    if first.weights is not None and first.weight_type == "sampling":
        counted = 1 / sum((part.total / total) ** 2 / part.size for part in parts)  # Kish's
    distinct = first.distinct and tuple(
        each[0] and _joined_distinct(each, size)
        for each in zip(*(part.distinct for part in parts), strict=True)
    )
    rows = dataclasses.replace(
        parts[0], x=stacked("x"), y=stacked("y"), weights=stacked("weights"), distinct=distinct,
        low=np.min([part.low for part in parts], 0), high=np.max([part.high for part in parts], 0),
        y_extremes=(stacked("y_extremes").min().item(), stacked("y_extremes").max().item()),
        rows=sum(part.rows for part in parts), total=total, size=counted,
    )  # fmt: skip
    keys = np.concatenate([survey.keys for survey in surveys])
    return _least_keys(_Survey(rows, keys, min(each.limit for each in surveys), orders), size)


def _joined_distinct(parts: Sequence[Distinct], size: int) -> Distinct:
    values, shares = zip(*parts, strict=True)
    return _least_hashed(np.concatenate(values), min(shares), size)


def _common_encoding(surveys: Sequence[_Survey], column: int, order: list[Any] | None) -> Encoding:
    encodings: list[Any] = [survey.rows.columns.encoding(column) for survey in surveys]
    name = f"column {surveys[0].rows.columns.labels[column]!r} of x"
    if len(nouns := sorted(set(map(noun_of, encodings)))) > 1:
        raise TypeError(
            f"{name} holds {nouns[0]} in one chunk and {nouns[1]} in another; give it one type "
            "with astype"
        )
    if not isinstance(encodings[0], Levels):
        return encodings[0]
    return Levels(in_label_order([label for e in encodings for label in e.labels], name, order))
