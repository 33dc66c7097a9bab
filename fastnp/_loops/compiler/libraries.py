"""What LLVM does with a loop, and with a helper, once Numba has translated it."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _SealedLibrary(JITCodeLibrary):
    """A loop that calls its own copies of its helpers.

    Otherwise it calls whichever copy the process met first, which may fuse other products, and
    a fresh compile would round differently from the cache.
    """

    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self.get_defined_functions():
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal


class _UnassembledLibrary(JITCodeLibrary):
    """A helper with no machine code. Each loop that takes it in optimises and assembles it anew."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        """Left to the loop."""

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class LoopCompiler(Compiler):
    """For functions that Python calls."""

    library: type = _SealedLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class HelperCompiler(LoopCompiler):
    """For functions that only compiled code calls."""

    library = _UnassembledLibrary
