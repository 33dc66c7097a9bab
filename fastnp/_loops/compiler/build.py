"""The one place that compiles loops: serial and parallel, cached, safe under threads and fork.

A `@loop` is entered from Python and is written once, with `prange` over fixed blocks whose results
the caller adds in order, so that no answer depends on the thread count. A `@helper` is called
from compiled code only. Nothing is compiled, and no thread is started, before the first call.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import os
import threading
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

import numba
import numpy as np
from numba._dispatcher import compute_fingerprint
from numba.extending import register_jitable

from fastnp._loops.compiler.announce import announced
from fastnp._loops.compiler.cache import BuildCache
from fastnp._loops.compiler.dependencies import digest
from fastnp._loops.compiler.host import inherited_threads, may_collide
from fastnp._loops.compiler.libraries import HelperCompiler, LoopCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

prange = numba.prange
# The most threads that a loop can have. Reading it starts none.
MOST_THREADS: int = numba.config.NUMBA_NUM_THREADS

# Nanoseconds of serial work under which a parallel launch costs more than it saves.
PARALLEL_WORK = 100_000

# Full fastmath would delete NaN checks.
_REORDER_FLAGS = {"reassoc", "contract", "nsz"}
# Left on, these turn every array expression into a parallel region with its own rounding.
_AUTOMATIC_PARALLELISM = (
    "comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion",
)  # fmt: skip

# Held during a parallel launch: two at once abort the process under the workqueue layer.
_launch = threading.Lock()


def _stay_serial() -> None:
    """GNU OpenMP kills a forked child that launches a loop, so a child's lock is never free."""
    global _launch
    _launch = threading.Lock()
    _launch.acquire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stay_serial)
if inherited_threads():
    _stay_serial()


def _options(reorder: bool) -> dict[str, Any]:
    # An explicit fastmath keeps a helper from inheriting the flags of its first caller.
    return {
        "error_model": "numpy",
        "fastmath": _REORDER_FLAGS if reorder else False,
        "no_cfunc_wrapper": True,
    }


def _helper_options(reorder: bool) -> dict[str, Any]:
    return _options(reorder) | {"no_cpython_wrapper": True, "pipeline_class": HelperCompiler}


def helper(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """Compile a function that loops call. To compile sooner, it has no entry from Python.

    `reorder` lets sums vectorise and fuse; leave it off for edge comparisons and compensated
    sums. A parallel build would choose another order, so no `prange` may reach such a helper: use
    `run_in_parts`. `inline` forces the body into its caller, which a vectorised caller needs.
    """
    return numba.njit(forceinline=inline, **_helper_options(reorder))


def lean(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """A `helper` that makes and returns no array, and calls only helpers that make none.

    It counts no references, and has one build for all constant arguments, so it compiles sooner.
    """

    def compiled(function: Function) -> Function:
        build = numba.njit(forceinline=inline, _nrt=False, **_helper_options(reorder))(function)
        resolve = build.get_call_template
        build.get_call_template = lambda given, named: resolve(
            tuple(map(numba.types.unliteral, given)), named
        )
        return build

    return compiled


def formula(function: Function) -> Function:
    """A plain function that loops can call too. It may take other formulas as arguments."""
    return register_jitable(**_helper_options(False))(function)


def as_helper(body: Loop, kind: Any = helper) -> Callable[..., Any]:
    """A loop with no `prange`, for other loops to call. Its `kind` may be `lean`."""
    return kind(reorder=body._reorder)(body._function)


@numba.njit(forceinline=True, **_helper_options(False) | {"fastmath": {"contract"}})
def multiply_add(left: float, right: float, addend: float) -> float:
    """left·right + addend in one instruction, without letting the compiler reorder anything."""
    return left * right + addend


def loop(*, writes: str = "", reorder: bool = False) -> Callable[[Callable[..., Any]], Loop]:
    """Compile a function that Python calls.

    `writes` names the output arguments, separated by spaces. Other arrays are read-only inside.
    """
    return lambda function: Loop(function, writes.split(), reorder)


class Loop:
    """A compiled function, with one build for each kind of arguments, serial and parallel."""

    def __init__(self, function: Callable[..., Any], writes: list[str], reorder: bool) -> None:
        self._function = function
        self._writes = writes
        self._reorder = reorder
        self._builds: dict[Hashable, Any] = {}  # by signature
        self._compiled: tuple[dict[Hashable, Any], ...] = ({}, {})  # serial and parallel
        self._addresses: dict[str, int] = {}
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any, work: float = 0) -> Any:
        """Run, in parallel if `work`, the rough serial time in nanoseconds, repays a launch."""
        launch = _launch
        if work >= PARALLEL_WORK and not may_collide() and launch.acquire(blocking=False):
            try:
                return self.compile(arguments, True).entry_point(*arguments)
            finally:
                launch.release()
        return self.compile(arguments, False).entry_point(*arguments)

    def address(self, *arguments: Any) -> int:
        """Where the serial build for such arguments is, for compiled code to call."""
        compiled = self.compile(arguments, False)
        if (name := compiled.fndesc.llvm_func_name) not in self._addresses:
            self._addresses[name] = compiled.library.get_pointer_to_function(name)
        return self._addresses[name]

    def compile(self, arguments: tuple[Any, ...], parallel: bool) -> Any:
        """The build for such arguments, which is made or loaded on first use."""
        kinds = compute_fingerprint(arguments)  # a hundredth of the cost of a signature
        compiled = self._compiled[parallel].get(kinds)
        if compiled is None:
            signature = self._signature(arguments)
            build = self._builds.setdefault((signature, parallel), self._build(signature, parallel))
            with _collector_paused(), announced(self._function):
                build.compile(signature)
            # Not the dispatcher, which cannot match a tuple's arrays to read-only ones.
            compiled = self._compiled[parallel][kinds] = build.overloads[signature]
        return compiled

    def _signature(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        names = inspect.signature(self._function).parameters
        return tuple(
            _numba_type(argument, writable=name in self._writes)
            for name, argument in zip(names, arguments, strict=True)
        )

    def _build(self, signature: tuple[Any, ...], parallel: bool) -> Any:
        """A dispatcher for one signature, with nothing compiled yet."""
        source = self._function
        options = {
            "nogil": True,
            "parallel": dict.fromkeys(_AUTOMATIC_PARALLELISM, False) if parallel else False,
            "pipeline_class": LoopCompiler,
            **_options(self._reorder),
        }
        # Builds share one table of symbols, so each needs a name of its own.
        name = f"{source.__name__}_{digest(source, signature, options)[:20]}"
        clone = types.FunctionType(source.__code__, source.__globals__, source.__name__)
        clone.__qualname__ = name
        build = numba.njit(**options)(clone)
        build._cache = BuildCache(name)
        return build


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that collecting them takes an eighth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _numba_type(argument: Any, writable: bool) -> Any:
    """The type of an argument, such that read-only and writable inputs share one build."""
    if isinstance(argument, tuple):
        members = [_numba_type(member, writable) for member in argument]
        return numba.types.BaseTuple.from_types(members, type(argument))
    found = numba.typeof(argument)
    if isinstance(argument, np.ndarray):
        return found.copy(layout="C" if argument.flags.c_contiguous else "A", readonly=not writable)
    return found
