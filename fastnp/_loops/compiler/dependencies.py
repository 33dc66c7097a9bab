"""All that a loop's machine code depends on, found from the live objects and not from files."""

from __future__ import annotations

import hashlib
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted


def digest(function: Any, *settings: Any) -> str:
    """A hash that is the same in every process, and wherever the package is installed."""
    return hashlib.sha256("\0".join(dependencies(function, *settings)).encode()).hexdigest()


def dependencies(function: Any, *settings: Any) -> Iterator[str]:
    """`settings`, `function`, and all the code and constants that they refer to, as text."""
    walk = _Walk({"fastnp", _package(function)})
    return walk.describe((function.__module__, _Body(function), settings))


class _Body(NamedTuple):
    """A function's code and references. Numba's own compiler reads it if `compiled`."""

    function: Any
    compiled: bool = True


class _Walk:
    """Follows references within `packages`. Anything from elsewhere is known by its name."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages
        self._seen: set[Any] = set()

    def describe(self, value: Any) -> Iterator[str]:
        yield type(value).__name__
        if isinstance(value, _Body):
            yield from self.describe(self._contents(*value))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape} {value.strides} {value.tobytes().hex()}"
        elif isinstance(value, tuple | list):
            yield f"{len(value)} {getattr(value, '_fields', '')}"
            for member in value:
                yield from self.describe(member)
        elif isinstance(value, set | frozenset):
            yield from self.describe(sorted(value, key=repr))
        elif isinstance(value, dict):
            yield from self.describe(list(value.items()))
        elif isinstance(value, numba.types.BaseTuple):
            yield from self.describe((getattr(value, "instance_class", None), value.types))
        elif isinstance(value, types.CodeType):
            yield f"{value.co_code.hex()} {value.co_exceptiontable.hex()} {value.co_argcount}"
            yield from self.describe((value.co_names, value.co_varnames, value.co_consts))
        elif isinstance(value, types.ModuleType):
            yield value.__name__
        elif hasattr(value, "__qualname__"):
            yield f"{getattr(value, '__module__', '')}.{value.__qualname__}"
            if _package(value) in self._packages and value not in self._seen:
                self._seen.add(value)
                yield from self.describe(_definition(value))
        else:
            yield repr(value)

    def _contents(self, function: Any, compiled: bool) -> list[Any]:
        """A function's code, and the values of its defaults, closure and globals."""
        names = sorted(set(_names(function.__code__)))
        scopes = [function.__globals__]
        found = [cell.cell_contents for cell in function.__closure__ or ()]
        for scope in scopes:
            for value in (scope[name] for name in names if name in scope):
                found.append(value)
                is_ours = inspect.ismodule(value) and _package(value) in self._packages
                if is_ours and not any(vars(value) is known for known in scopes):
                    scopes.append(vars(value))  # for `module.name`
        if compiled:
            found += [self._implementations(value) for value in found if inspect.isfunction(value)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, found]

    def _implementations(self, stub: Any) -> list[_Body]:
        """Compiled code calls a plain function through an overload or lowering in its module."""
        if _package(stub) not in self._packages or stub.__module__ in self._seen:
            return []
        self._seen.add(stub.__module__)
        return [_Body(function) for function in _functions(sys.modules[stub.__module__], stub)]


def _definition(value: Any) -> Any:
    """What a helper, a class, an intrinsic or a function is made of."""
    if is_jitted(value):
        return value.targetoptions, _Body(value.py_func)
    if inspect.isclass(value):
        methods = [_Body(method, compiled=False) for method in _functions(value, value)]
        members = {name: one.value for name, one in getattr(value, "__members__", {}).items()}
        return methods, members, getattr(value, "_field_defaults", {}), getattr(value, "_fields", 0)
    return _Body(inspect.unwrap(value), compiled=False)


def _functions(holder: Any, neighbour: Any) -> list[Any]:
    """The functions in a class or module that were defined in the same module as `neighbour`."""
    members = filter(inspect.isfunction, vars(holder).values())
    return [member for member in members if member.__module__ == neighbour.__module__]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _package(value: Any) -> str:
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return (name or "").partition(".")[0]
