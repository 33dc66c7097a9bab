"""What a public function does when it is given `by`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from fastnp._core.errors import ConvergenceError, OptionError, held_warnings, warn
from fastnp._core.progress import progress_bar
from fastnp._groups.batch import Batch
from fastnp._groups.calls import GroupedCall
from fastnp._groups.result import Grouped

Parameters = ParamSpec("Parameters")
Single_co = TypeVar("Single_co", covariant=True)


class TakesBy(Protocol[Parameters, Single_co]):
    """A function whose result is `Grouped` if it is given `by`."""

    @overload
    def __call__(self, *given: Any, by: Any, **named: Any) -> Grouped: ...
    @overload
    def __call__(self, *given: Parameters.args, **named: Parameters.kwargs) -> Single_co: ...


def takes_by(function: Callable[Parameters, Single_co]) -> TakesBy[Parameters, Single_co]:
    """The same function, typed for both of its uses."""
    return cast(TakesBy[Parameters, Single_co], function)


def by_group(
    call: GroupedCall, make_batch: Callable[[GroupedCall], Batch | None] | None = None
) -> Any:
    """Run the batch, if there is one for this call, and the single call on every other group."""
    labels = call.partition.labels
    batch = None if make_batch is None else make_batch(call)
    others = range(len(labels)) if batch is None else np.flatnonzero(~batch.covers).tolist()
    results: dict[int, Any] = {}
    failures: dict[int, str] = {}
    warnings: dict[int, str] = {}
    first_error = None
    progress = call.options.get("progress") if others else False
    with progress_bar(len(others), progress, "groups") as advance, held_warnings() as held:
        for group in others:
            try:
                results[group] = call.calls(group)
            except OptionError:
                raise
            except (ValueError, ConvergenceError) as error:
                failures[group], first_error = str(error), first_error or error
            if held and group in results:
                warnings[group] = held[0]
            held.clear()
            advance(1)
    if first_error is not None and len(failures) == len(labels):
        first_error.add_note(f"No group has a result. This was for {labels[0]!r}.")
        raise first_error
    reports = [
        f"{len(messages):,} of {len(labels):,} groups {what} {labels[group]!r}: {messages[group]}"
        for messages, what in (
            (failures, "have no result, and are NaN; see errors. The first is"),
            (warnings, "gave a warning. The first is"),
        )
        if (group := next(iter(messages), -1)) >= 0
    ]
    if reports:
        warn(".\n".join(reports))
    batch = batch if len(others) < len(labels) else None
    return Grouped(labels, call.partition.names, failures, results, batch, call.backend)
