"""The data of a fit: in memory, or as chunks with a sample that stands in for them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fastnp._core.frames import is_chunked
from fastnp._core.sample import Sample, StandIn
from fastnp._core.survey import ChunkedData
from fastnp._regression.terms.build import check_basis, read_data
from fastnp._regression.terms.expansion import Basis
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.penalties import Penalty
from fastnp._types import Data


def read_rows(
    x: Data,
    y: Data,
    basis: Basis,
    penalty: Any,
    weights: Data,
    clusters: Data,
    obstacles: Callable[[], Mapping[str, bool]],
    **options: Any,
) -> tuple[Sample, ChunkedData | None]:
    """The sample; and the chunks, if it only stands in for them.

    `obstacles` names the options that need all the rows in memory, and says which were given.
    """
    data = None
    if is_chunked(x):
        check_basis(basis)
        standardised = any(getattr(each, "standardize", False) for each in penalties_in(penalty))
        given = {"clusters": clusters is not None, "standardize=True": standardised, **obstacles()}
        reading = {"select": basis.names, "factors": basis.factors or True, "times": True}
        obstacle = next(filter(given.get, given), None)
        data = ChunkedData.of(x, y, weights, obstacle, no_columns=True, **reading, **options)
    if data is None:
        labels = {"clusters": clusters}
        return read_data(x, y, basis, weights=weights, labels=labels, **options), None
    sample = data.survey(distinct=not isinstance(basis, Linear))
    return sample, data if isinstance(sample, StandIn) else None


def penalties_in(given: Any) -> Iterator[Penalty]:
    """Every penalty in the argument `penalty`."""
    if isinstance(given, Penalty):
        yield given
    elif isinstance(given, Mapping | list | tuple):
        for each in given.values() if isinstance(given, Mapping) else given:
            yield from penalties_in(each)
