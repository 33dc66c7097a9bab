"""The result of a call with `by`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from fastnp._core.arrays import TIME_TYPES, check_indexes
from fastnp._core.encoding import listed
from fastnp._core.frames import frame_names, is_frame
from fastnp._core.options import read_rng
from fastnp._core.progress import progress_bar
from fastnp._core.result import Result
from fastnp._core.summary import Summary
from fastnp._groups import reports
from fastnp._groups.batch import Asked, Batch, require_answers
from fastnp._groups.calls import arrange, check_length, indexable, take_rows
from fastnp._groups.partition import Partition, read_partition
from fastnp._groups.stacking import Piece, stacked
from fastnp._types import Data, Ints

# The arguments of methods that have an entry for each query.
_OF_QUERIES = ("t", "p", "y")


class Grouped(Result):
    """A result for each group, from any call with `by`.

    ``fits[label]`` is one group's ordinary result. Every attribute and method of that is here
    too, with a first axis of groups; arrays whose length differs between groups come as lists.
    A method that takes queries also takes ``by``, to answer each row by its own group.

    Attributes
    ----------
    labels : tuple
        Each group's label, in declared or else sorted order. Several columns give tuples.
    errors : dict
        The message for each group that has no result. Its answers are NaN.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fits = fnp.ecdf([1, 2, 3, 10, 20, 30], by=["a", "a", "a", "b", "b", "b"])
    >>> fits.labels, fits.quantile(0.5)
    (('a', 'b'), array([ 2., 20.]))
    >>> fits.cdf([2, 2], by=["b", "a"]).round(2)
    array([0.  , 0.67])
    """

    labels: tuple[Any, ...]
    _names: tuple[str, ...]  # of the columns of labels
    _failures: dict[int, str]
    _results: dict[int, Any]  # of the groups that neither failed nor are in the batch
    _batch: Batch | None
    _backend: str | None

    @property
    def errors(self) -> dict[Any, str]:
        """The message for each group that has no result."""
        return {self.labels[group]: message for group, message in self._failures.items()}

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __contains__(self, label: Any) -> bool:
        return _plain(label) in self._places

    def __getitem__(self, label: Any) -> Any:
        if label not in self:
            raise KeyError(self._unknown(label))
        group = self._places[_plain(label)]
        if group in self._failures:
            raise ValueError(f"group {label!r} has no result: {self._failures[group]}")
        return self._result(group)

    def items(self) -> Iterator[tuple[Any, Any]]:
        """The label and the result of each group that has one."""
        return ((self.labels[group], self._result(group)) for group in self._sound)

    def summary(self) -> Summary:
        """The numbers of groups and of errors, and a line for each of the first groups."""
        return reports.summarise(self)

    def to_frame(self, backend: Any = None, **options: Any) -> Any:
        """Every group's table, under columns of labels. A group with no result has one row."""
        return reports.tabulate(self, self._backend if backend is None else backend, options)

    def plot(
        self,
        ax: Any = None,
        *,
        band: bool = True,
        labels: Iterable[Any] | None = None,
        **style: Any,
    ) -> Any:
        """Draw the groups with these `labels` together, or else the first ten."""
        return reports.plot(self, ax, band, labels, style)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_members(self._kind)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in _members(self._kind):
            raise AttributeError(f"neither Grouped nor {self._kind.__name__} has {name!r}")
        method = getattr(self._kind, name, None)
        if inspect.isfunction(method):
            return functools.wraps(method)(functools.partial(self._ask, method))
        base = getattr(self._batch, name, None)
        pieces = self._each(base, lambda group, result: (group, getattr(result, name)))
        answer = stacked(base, pieces, list(self._failures), len(self), False)
        if isinstance(answer, np.ndarray):
            answer = answer.view()
            answer.setflags(write=False)
        return vars(self).setdefault(name, answer)

    def _describe(self) -> dict[str, Any]:
        facts = {"of": self._kind.__name__, "groups": len(self), "by": list(self._names)}
        return facts | ({"errors": len(self._failures)} if self._failures else {})

    @cached_property
    def _kind(self) -> type:
        return self._batch.kind if self._batch else type(next(iter(self._results.values())))

    @cached_property
    def _places(self) -> dict[Any, int]:
        return dict(zip(self.labels, range(len(self)), strict=True))

    @cached_property
    def _sound(self) -> list[int]:
        """The groups that have a result."""
        return np.delete(np.arange(len(self)), list(self._failures)).tolist()

    @cached_property
    def _made(self) -> dict[int, Any]:
        return dict(self._results)

    def _result(self, group: int) -> Any:
        if group not in self._made:
            assert self._batch is not None
            self._made[group] = self._batch.result(group)
        return self._made[group]

    def _unknown(self, label: Any) -> str:
        return f"no group has the label {label!r}; the labels are {listed(self.labels)}"

    def _each(
        self, base: Any, answer: Callable[[int, Any], Any], among: Ints | None = None
    ) -> list[Any]:
        """`answer` for each group, or those with a count in `among`, that `base` leaves out."""
        groups = self._sound if base is None else list(self._results)
        if among is not None:
            groups = [group for group in groups if among[group]]
        answers = []
        with progress_bar(len(groups), None, "groups") as advance:
            for group in groups:
                try:
                    answers.append(answer(group, self._result(group)))
                except ValueError as error:
                    error.add_note(f"This was for group {self.labels[group]!r}.")
                    raise
                advance(1)
        return answers

    def _from_batch(self, name: str, *given: Any, **named: Any) -> Any:
        """The batch's answer, or `None` if it has none for these arguments."""
        method = getattr(self._batch, name, None)
        if method is None or not named.keys() <= inspect.signature(method).parameters.keys():
            return None
        with np.errstate(all="ignore"):  # in the groups that it does not cover
            return method(*given, **named)

    def _ask(self, method: Callable[..., Any], *given: Any, by: Data = None, **named: Any) -> Any:
        _, *bound = inspect.signature(method).bind(None, *given, **named).arguments.items()
        arguments = dict(bound)
        if arguments.get("rng") is not None:  # or every group would draw the same numbers
            arguments["rng"] = read_rng(arguments["rng"])
        if by is not None:
            return self._ask_by_row(method, arguments, by)

        def answer(group: int, result: Any) -> Piece:
            found = getattr(result, method.__name__)(**arguments)
            require_answers(len(self), getattr(found, "size", 0))
            return group, found

        base = self._from_batch(method.__name__, Asked(len(self)), **arguments)
        return stacked(base, self._each(base, answer), list(self._failures), len(self), False)

    def _ask_by_row(self, method: Callable[..., Any], arguments: dict[str, Any], by: Data) -> Any:
        name, rows = method.__name__, self._read_labels(by)
        names = [key for key in _OF_QUERIES if key in arguments]
        if not names:
            raise TypeError(f"{name} takes no queries, so by has no meaning for it; leave it out")
        check_indexes({"by": by} | {key: arguments[key] for key in names})
        asked = Asked(len(self), np.maximum(rows.codes, 0))
        base = self._from_batch(name, asked, **arguments)
        blank = np.flatnonzero(np.isin(rows.codes, [-1, *self._failures]))
        if base is not None and not self._results:
            return stacked(base, [], blank, rows.codes.size, True)
        queries = {key: _for_each_row(arguments[key], key, rows) for key in names}
        arranged = {key: arrange(data, rows) for key, data in queries.items()}

        def answer(group: int, result: Any) -> Piece:
            span = slice(*rows.offsets[group : group + 2].tolist())
            own = {key: take_rows(data, span) for key, data in arranged.items()}
            return rows.order[span], getattr(result, name)(**arguments | own)

        pieces = self._each(base, answer, rows.sizes)
        if base is None and not pieces:  # the empty answer of any group has the shape and type
            pieces = [answer(self._sound[0], self._result(self._sound[0]))]
        return stacked(base, pieces, blank, rows.codes.size, True)

    def _read_labels(self, by: Data) -> Partition:
        """The labels of queries, in the codes of the groups."""
        if len(self._names) > 1 and (isinstance(by, Mapping) or is_frame(by)):
            is_named = set(self._names) <= set(
                by if isinstance(by, Mapping) else frame_names(by, "by")
            )
            by = {name: by[name] for name in self._names} if is_named else by
        found = read_partition(by)
        try:
            places = [*map(self._places.__getitem__, found.labels), -1]
        except KeyError as error:
            raise ValueError(f"by does not match: {self._unknown(error.args[0])}") from None
        return Partition(np.array(places)[found.codes], self.labels)


@functools.cache
def _members(kind: type) -> set[str]:
    names = [*dir(kind), *getattr(kind, "__dataclass_fields__", ())]
    return {name for name in names if not name.startswith("_")}


def _for_each_row(data: Data, name: str, rows: Partition) -> Data:
    """Queries that can be split by group. One value stands for a whole column of itself."""
    if isinstance(data, Mapping):
        return {key: _for_each_row(column, name, rows) for key, column in data.items()}
    if np.isscalar(data) or isinstance(data, TIME_TYPES) or getattr(data, "ndim", None) == 0:
        return np.full(rows.codes.size, data)
    data = indexable(data, name)
    check_length(data, name, rows)
    return data


def _plain(label: Any) -> Any:
    """A label as `labels` holds it."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        coarse = label.astype(f"{label.dtype.kind}8[us]")
        return coarse.item() if coarse == label else label
    return tuple(map(_plain, label)) if isinstance(label, tuple) else label
