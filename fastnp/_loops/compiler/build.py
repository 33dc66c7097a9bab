"""The one place that compiles loops: serial and parallel, cached, safe under threads and fork.

A `@loop` is entered from Python and is written once, with `prange` over fixed blocks whose results
the caller adds in order, so that no answer depends on the thread count. A `@helper` is called
from compiled code only. Nothing is compiled, and no thread is started, before the first call.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import os
import re
import threading
import types
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite.binding import parse_assembly
from numba._dispatcher import compute_fingerprint
from numba.core.compiler import Compiler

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
_SIBLING_IMPORT = re.compile(r"^from fastnp\._loops\.(\w+\.\w+) import", re.MULTILINE)

# Held during a parallel launch: two at once abort the process under the workqueue layer.
_launch = threading.Lock()


def _stay_serial() -> None:
    """GNU OpenMP kills a forked child that launches a loop, so a child's lock is never free."""
    global _launch
    _launch = threading.Lock()
    _launch.acquire()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stay_serial)


def _options(reorder: bool) -> dict[str, Any]:
    # An explicit fastmath keeps a helper from inheriting the flags of its first caller.
    return {
        "error_model": "numpy",
        "fastmath": _REORDER_FLAGS if reorder else False,
        "no_cfunc_wrapper": True,
    }


class _ReorderOnce(Compiler):
    """Fix the order of a helper's sums as soon as it is optimised.

    Numba optimises a callee again inside each caller, and more often in a parallel build, so
    the serial build would otherwise round differently.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        compiled = super().compile_extra(function)
        code = str(compiled.library._get_module_for_linking())
        compiled.library._shared_module = parse_assembly(code.replace(" reassoc ", " "))
        return compiled


def helper(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]:
    """Compile a function that loops call. To compile sooner, it has no entry from Python.

    `reorder` lets sums vectorise and fuse; leave it off for edge comparisons and compensated
    sums. `inline` forces the body into its caller, which a vectorised caller needs.
    """
    return numba.njit(
        forceinline=inline,
        no_cpython_wrapper=True,
        pipeline_class=_ReorderOnce if reorder else Compiler,
        **_options(reorder),
    )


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
        self.__doc__ = function.__doc__

    def __call__(self, *arguments: Any, work: float = 0) -> Any:
        """Run, in parallel if `work`, the rough serial time in nanoseconds, repays a launch."""
        launch = _launch
        if work >= PARALLEL_WORK and launch.acquire(blocking=False):
            try:
                return self._compile(arguments, True).entry_point(*arguments)
            finally:
                launch.release()
        return self._compile(arguments, False).entry_point(*arguments)

    def address(self, *arguments: Any) -> int:
        """Where the serial build for such arguments is, for compiled code to call."""
        compiled = self._compile(arguments, False)
        if (name := compiled.fndesc.llvm_func_name) not in self._addresses:
            self._addresses[name] = compiled.library.get_pointer_to_function(name)
        return self._addresses[name]

    def _compile(self, arguments: tuple[Any, ...], parallel: bool) -> Any:
        kinds = compute_fingerprint(arguments)  # a hundredth of the cost of a signature
        compiled = self._compiled[parallel].get(kinds)
        if compiled is None:
            signature = self._signature(arguments)
            build = self._builds.setdefault((signature, parallel), self._build(signature, parallel))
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
        # Numba's cache ignores compile flags and callees in other files, and two processes that
        # save different signatures under one name can swap them. So each build has its own name.
        identity = repr((signature, parallel, _callee_sources(Path(inspect.getfile(source)))))
        clone = types.FunctionType(source.__code__, source.__globals__, source.__name__)
        clone.__qualname__ = (
            f"{source.__name__}_{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
        )
        build = numba.njit(
            nogil=True,
            parallel=dict.fromkeys(_AUTOMATIC_PARALLELISM, False) if parallel else False,
            **_options(self._reorder),
        )(clone)
        with contextlib.suppress(RuntimeError):  # no writable cache folder
            build.enable_caching()
        return build


def _numba_type(argument: Any, writable: bool) -> Any:
    """The type of an argument, such that read-only and writable inputs share one build."""
    if isinstance(argument, tuple):
        members = [_numba_type(member, writable) for member in argument]
        return numba.types.BaseTuple.from_types(members, type(argument))
    found = numba.typeof(argument)
    if isinstance(argument, np.ndarray):
        return found.copy(layout="C" if argument.flags.c_contiguous else "A", readonly=not writable)
    return found


@functools.cache
def _callee_sources(path: Path) -> tuple[Any, ...]:
    """The text of every loop file that `path` imports, directly or not."""
    names = _SIBLING_IMPORT.findall(path.read_text("utf-8"))
    callees = [Path(__file__).parents[1] / f"{name.replace('.', '/')}.py" for name in names]
    return tuple((callee.read_text("utf-8"), _callee_sources(callee)) for callee in callees)
