"""The builds that calls are known to need, so that all can be compiled ahead of them.

Each line of `builds.jsonl` is a loop's name and a description of its arguments. The tests write it.
"""

from __future__ import annotations

import contextlib
import importlib.resources
import inspect
import io
import json
import pkgutil
from typing import Any

import numpy as np

from fastnp._loops.compiler.build import Loop
from fastnp._loops.compiler.parts import compile_packing


def listed_builds() -> list[str]:
    """The lines of the list."""
    return (importlib.resources.files(__package__) / "builds.jsonl").read_text("utf-8").splitlines()


def describe_build(body: Loop, arguments: tuple[Any, ...]) -> str:
    """The line for a call."""
    return json.dumps([_name(inspect.unwrap(body)), *map(_describe, arguments)])


def example_call(line: str) -> tuple[Loop, tuple[Any, ...]]:
    """A line's loop, and arguments of the kinds that it describes."""
    name, *kinds = json.loads(line)
    return pkgutil.resolve_name(name), tuple(map(_example, kinds))


def compile_quietly(line: str) -> None:
    """`compile_build`, with nothing said on the terminal."""
    with contextlib.redirect_stderr(io.StringIO()):
        compile_build(line)


def compile_build(line: str) -> None:
    """Compile a line's loop for calls of any size."""
    body, arguments = example_call(line)
    body.compile(arguments, parallel=False)
    if "prange" in inspect.unwrap(body).__code__.co_names:
        body.compile(arguments, parallel=True)
    elif next(iter(inspect.signature(body).parameters)) in ("part", "block"):
        compile_packing(arguments[3:])


def _name(definition: Any) -> str:
    return f"{definition.__module__}:{definition.__qualname__}"


def _describe(value: Any) -> Any:
    """A dtype, with an array's dimensions and layout. A tuple is a list, or if named a dict."""
    if isinstance(value, tuple):
        members = list(map(_describe, value))
        return members if type(value) is tuple else {_name(type(value)): members}
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name} {value.ndim}{'C' if value.flags.c_contiguous else 'A'}"
    return None if value is None else np.result_type(value).name


def _example(kind: Any) -> Any:
    if isinstance(kind, dict):
        ((name, members),) = kind.items()
        return pkgutil.resolve_name(name)(*map(_example, members))
    if not isinstance(kind, str):
        return kind if kind is None else tuple(map(_example, kind))
    dtype, _, layout = kind.partition(" ")
    if not layout:
        return np.dtype(dtype).type(0)
    array = np.zeros((4,) * int(layout[:-1]), dtype)
    return array if layout.endswith("C") else array[..., ::2]
