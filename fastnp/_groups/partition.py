"""Which rows belong to which group."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastnp._core.arrays import as_array, check_indexes, column_names
from fastnp._core.frames import frame_columns, frame_names, in_memory, is_frame
from fastnp._core.labels import factorize
from fastnp._core.progress import batches, progress_bar
from fastnp._loops.compiler.build import MOST_THREADS, PARALLEL_WORK, Loop
from fastnp._loops.compiler.parts import run_in_parts
from fastnp._loops.groups.codes import count_codes, deal_rows
from fastnp._types import Data, Ints

# Each block of rows has a counter for every group, so it needs this many rows for each.
_ROWS_A_COUNTER = 4
_PARTS_A_THREAD = 4


@dataclass(eq=False, repr=False)
class Partition:
    """Each row's group, or -1 for none. The codes may be the user's, so no result keeps them."""

    codes: Ints
    labels: tuple[Any, ...]  # tuples, if there are several names
    names: tuple[str, ...] = ("group",)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def complete(self) -> bool:
        """Whether every row has a group."""
        return bool(self.codes.min(initial=0) >= 0)

    @cached_property
    def sizes(self) -> Ints:
        """The number of rows in each group."""
        return self._counts.sum(axis=0)

    @cached_property
    def offsets(self) -> Ints:
        """Where each group starts among the arranged rows, and where the last one ends."""
        offsets = np.zeros(len(self) + 1, np.int64)
        np.cumsum(self.sizes, out=offsets[1:])
        return offsets

    @cached_property
    def order(self) -> Ints:
        """The rows, group after group, and in their given order within each."""
        return self.arranged(np.arange(self.codes.size))

    def arranged(self, values: NDArray[Any]) -> NDArray[Any]:
        """`values[order]`."""
        if type(values) is not np.ndarray or values.itemsize != 8 or values.dtype.hasobject:
            return values[self.order]
        counts, rows = self._counts, self.codes.size
        words = np.ascontiguousarray(values).view(np.int64).reshape(rows, -1)
        dealt = np.empty((self.offsets[-1], words.shape[1]), np.int64)
        given = self.codes, words, self.offsets[:-1] + counts.cumsum(axis=0) - counts, dealt
        run_in_parts(deal_rows, (0, rows), len(counts), 2 * words.size, *given)
        return dealt.view(values.dtype).reshape(len(dealt), *values.shape[1:])

    @cached_property
    def _counts(self) -> Ints:
        """Of each group in each block. The sort is stable, so the blocks change no answer."""
        rows = self.codes.size
        worth = rows // (PARALLEL_WORK + _ROWS_A_COUNTER * len(self))
        counts = np.zeros((max(1, min(worth, MOST_THREADS)), len(self)), np.int64)
        run_in_parts(count_codes, (0, rows), len(counts), rows, self.codes, counts)
        return counts


def read_partition(by: Data) -> Partition:
    """The groups of a column of labels, or of each combination that occurs in several."""
    by = in_memory(by)
    if isinstance(by, str):
        raise TypeError(f"by must hold a label for each row; pass the column, as frame[{by!r}]")
    if isinstance(by, Mapping):
        check_indexes({f"column {key!r} of by": column for key, column in by.items()})
        names, columns = tuple(map(str, by)), list(by.values())
    elif is_frame(by):
        names, columns = frame_names(by, "by"), frame_columns(by, "by")
    elif isinstance(by, np.ndarray) and by.ndim == 2 and by.shape[1] > 1:
        columns = list(as_array(by, "by", exact=True).T)
        names = tuple(f"group{j}" for j in range(len(columns)))
    else:
        names, columns = column_names(by) or ("group",), [by]
    if not columns:
        raise ValueError("by has no column; pass a label for each row")
    (codes, labels), *others = (factorize(column, "by", own=False) for column in columns)
    if others:
        labels = tuple(zip(labels))
    for more, levels in others:
        if more.size != codes.size:
            raise ValueError("the columns of by differ in length; make them equal")
        missing, count = (codes < 0) | (more < 0), len(levels)
        pairs = codes * count + more
        codes, found = factorize(np.ma.array(pairs, mask=missing) if missing.any() else pairs, "by")
        labels = tuple([(*labels[pair // count], levels[pair % count]) for pair in found])
    return Partition(codes, labels, names)


def pass_over_groups(
    body: Loop, work: NDArray[Any], *given: Any, progress: bool | None = None
) -> None:
    """Run `body(part, start, stop, ends, *given)`, to handle groups `ends[start]:ends[stop]`.

    Each group takes `work` nanoseconds, and the parts take about equally long.
    """
    running = np.cumsum(work)
    total = max(int(running[-1]), 1)
    with progress_bar(len(work), progress, "groups") as advance:
        done = 0
        for start, stop in batches(total, 1 / MOST_THREADS):
            parts = min(1 + (stop - start) // PARALLEL_WORK, _PARTS_A_THREAD * MOST_THREADS)
            ends = running.searchsorted(np.linspace(start, stop, parts + 1), "right")
            ends[0], ends[-1] = done, len(work) if stop == total else ends[-1]
            run_in_parts(body, (0, parts), parts, stop - start, ends, *given)
            advance(int(ends[-1]) - done)
            done = int(ends[-1])
