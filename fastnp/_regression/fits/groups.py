"""Fits on a basis for many groups."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from fastnp._groups.batch import Batch
from fastnp._groups.calls import GroupedCall
from fastnp._groups.run import by_group
from fastnp._regression.terms.build import check_basis


def fit_by_group(
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    make_batch: Callable[[GroupedCall], Batch | None] | None = None,
) -> Any:
    """One of the four fits, given `by`."""
    check_basis(basis := arguments["basis"])
    x = {"select": basis.names, "factors": basis.factors or True, "times": True}
    return by_group(GroupedCall(function, arguments, {"x": x, "y": {"times": True}}), make_batch)
