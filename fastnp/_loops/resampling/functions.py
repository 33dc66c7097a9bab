"""A user's compiled function, called on resamples inside a parallel loop.

The function is wrapped in a C callback whose signature depends only on the kinds of its arrays.
So the loop is cached on disk, and only the small wrapper is compiled for each new function.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from fastnp._loops.compiler.build import helper, loop, prange
from fastnp._loops.compiler.callbacks import call_back
from fastnp._types import Bools, Floats, Ints


@loop(writes="values succeeded")
def call_on_resamples(
    address: int,
    arrays: tuple[NDArray[Any], ...],
    rows: tuple[Ints, ...],
    bounds: tuple[Ints, ...],
    values: Floats,
    succeeded: Bools,
) -> None:
    """Argument a of resample r is `arrays[a][rows[a][bounds[a][r] : bounds[a][r + 1]]]`."""
    for place in prange(succeeded.size):
        arguments = _gather(arrays, rows, bounds, np.int64(place))
        succeeded[place] = call_back(address, arguments, values[place])


def _gather(arrays: Any, rows: Any, bounds: Any, place: Any) -> Any:
    """One resample's arguments. By recursion, since no loop can build a tuple of mixed types."""


@overload(_gather)
def _gather_by_recursion(arrays: Any, rows: Any, bounds: Any, place: Any) -> Any:
    def last(arrays: Any, rows: Any, bounds: Any, place: Any) -> Any:
        return (_take(arrays[0], rows[0][bounds[0][place] : bounds[0][place + 1]]),)

    def several(arrays: Any, rows: Any, bounds: Any, place: Any) -> Any:
        first = _gather(arrays[:1], rows[:1], bounds[:1], place)
        return first + _gather(arrays[1:], rows[1:], bounds[1:], place)

    return last if len(arrays) == 1 else several


@helper()
def _take(array: NDArray[Any], rows: Ints) -> NDArray[Any]:
    taken = np.empty((rows.size, *array.shape[1:]), dtype=array.dtype)
    for place in range(rows.size):
        row = np.uint64(rows[place])
        if array.ndim == 1:
            taken[place] = array[row]
        else:
            for column in range(array.shape[1]):
                taken[place, column] = array[row, column]
    return taken


@loop(writes="rows")
def member_rows(
    drawn: Ints, order: Ints, starts: Ints, members: Ints, bounds: Ints, rows: Ints
) -> None:
    """List the rows of the units `drawn[resample, order]`, from `rows[bounds[resample]]` on.

    The rows of unit u are `members[starts[u] : starts[u + 1]]`.
    """
    for place in prange(drawn.shape[0]):
        filled = bounds[place]
        for draw in order:
            unit = np.uint64(drawn[place, np.uint64(draw)])
            for member in range(starts[unit], starts[unit + np.uint64(1)]):
                rows[np.uint64(filled)] = members[np.uint64(member)]
                filled += 1
