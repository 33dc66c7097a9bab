"""A pickle holds private fields, so only the version that wrote it may read it."""

from __future__ import annotations

import pickle
import sys
import types
from typing import Any, TypeAlias

import fastnp

# A result's fields, in a tuple. Up to 0.2.0 they came bare, and with no version.
State: TypeAlias = tuple[dict[str, Any]] | dict[str, Any]
_UNMARKED = "0.2.0 or earlier"
# The modules under `fastnp._regression` that held public classes then, and are gone.
_GONE = (
    "bases.additive", "bases.linear", "bases.series", "bases.spline", "mean.bayesian",
    "mean.least_squares", "penalties", "quantile.posterior", "quantile.regression",
)  # fmt: skip
# The classes that kept their place, and whose parts did not. They must refuse before those load.
_REBUILT = ("Bootstrap", "JointKDE", "KDE", "KernelRegression", "TransformedDensity")


def reduced(result: Any) -> tuple[Any, ...]:
    """The version is checked before any class is looked up, since classes move."""
    return _new, (_Version(), type(result)), (vars(result),)


class _Version:
    def __reduce__(self) -> tuple[Any, ...]:
        return check_version, (fastnp.__version__,)


def check_version(version: str) -> None:
    """The pickles of every version call this, so it keeps its name and its module."""
    if version != fastnp.__version__:
        raise _refusal(version)


def _new(_: None, kind: type) -> Any:
    return object.__new__(kind)


def fields_of(state: State) -> dict[str, Any]:
    if isinstance(state, dict):
        raise _refusal(_UNMARKED)
    return state[0]


def guard(kind: Any) -> None:
    """Make a class refuse the empty instance with which an unmarked pickle starts."""

    def new(cls: type, *given: Any, **named: Any) -> Any:
        if not (given or named):
            raise _refusal(_UNMARKED)
        return object.__new__(cls)

    if kind.__name__ in _REBUILT:
        kind.__new__ = staticmethod(new)


def _refusal(version: str) -> Exception:
    return pickle.UnpicklingError(
        f"this pickle is from fastnp {version}, and this is fastnp {fastnp.__version__}. A pickle "
        "works only in the version that wrote it: fit again, and keep results with fnp.save, whose "
        "files every later version can load"
    )


class _GoneModule(types.ModuleType):
    """Says why, where an old pickle would otherwise fail to import a module."""

    def __getattr__(self, name: str) -> Any:
        raise _refusal(_UNMARKED) if name in fastnp.__all__ else AttributeError(name)


for _name in map("fastnp._regression.{}".format, _GONE):
    sys.modules.setdefault(_name, _GoneModule(_name))
