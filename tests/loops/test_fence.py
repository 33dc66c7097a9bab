"""Numba's private parts and LLVM are used in `_loops/compiler` alone, and each use is pinned.

Before raising the cap on Numba's version, run this folder and `rules/test_concurrency.py`.
`test_cache.py` pins the dispatcher's `_cache` and the saving and loading of a build,
`test_intrinsics.py` the layout of arrays, and `core/test_parts.py` the calling convention.
"""

import ast
from collections import namedtuple

import numba
import numpy as np
import pytest

from fastnp._loops.compiler import build, host
from tests.processes import ROOT

FENCED = ROOT / "fastnp" / "_loops" / "compiler"
PUBLIC = {"numba.types", "numba.extending.overload", *(f"numba.{name}" for name in numba.__all__)}
PRIVATE = {
    "numba._dispatcher.compute_fingerprint",
    "numba.core.cgutils",
    "numba.core.event",
    "numba.core.codegen.JITCodeLibrary",
    "numba.core.compiler.CompileResult",
    "numba.core.compiler.Compiler",
    "numba.core.registry.cpu_target",
    "numba.core.serialize.dumps",
}


def compiler_imports(paths):
    names = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return {name for name in names if name.partition(".")[0] in ("numba", "llvmlite")}


def test_the_rest_of_the_package_uses_public_names_alone():
    outside = [path for path in (ROOT / "fastnp").rglob("*.py") if path.parent != FENCED]
    assert compiler_imports(outside) <= PUBLIC


def test_the_private_imports_are_those_listed():
    names = compiler_imports(FENCED.glob("*.py"))
    inner = {name for name in names if name.startswith("numba.") and name not in PUBLIC}
    assert {name for name in inner if not name.startswith("numba.extending")} == PRIVATE


def test_fingerprints_tell_apart_all_arguments_that_need_different_builds():
    x = np.ones((3, 3))
    pairs = [namedtuple("Pair", fields)(x, 1) for fields in ("low high", "high low")]
    arrays = [x, x.T, x[::2], x[0], x.astype("f4"), x.astype("i8"), x.astype("u8")]
    kinds = [*arrays, *pairs, (x, 1), (x, 1.0), (x, None), None, 1, 1.0, True, np.uint64(1)]
    assert len({build.compute_fingerprint((kind,)) for kind in kinds}) == len(kinds)
    assert build.compute_fingerprint((x, 1)) == build.compute_fingerprint((np.ones((5, 2)), 2))


@build.helper()
def recursive(n):
    """LLVM cannot inline this away."""
    return n if n < 2 else recursive(n - 1) + recursive(n - 2)


@pytest.mark.parametrize("work", [0, 1e9])
def test_a_loop_has_private_copies_of_its_helpers(work, monkeypatch):
    monkeypatch.setattr(build.BuildCache, "load_overload", lambda *_: None)

    @build.loop(writes="out")
    def fill(out):
        for i in build.prange(out.size):
            out[i] = recursive(np.int64(i))

    out = np.empty(7)
    fill(out, work=work)
    assert out.tolist() == [0, 1, 1, 2, 3, 5, 8]
    [dispatcher] = fill._builds.values()
    [code] = dispatcher.inspect_llvm().values()
    definitions = [line for line in code.splitlines() if line.startswith("define")]
    assert any("internal" in line and "recursive" in line for line in definitions)
    assert not any("linkonce_odr" in line for line in definitions)


@pytest.mark.filterwarnings("ignore::numba.NumbaPerformanceWarning")
def test_the_users_parallel_functions_are_found_and_ours_are_not():
    search = host._parallel_functions
    ours = build.loop()(lambda x: x)
    ours(1, work=1e9)
    theirs = numba.njit(parallel=True)(lambda x: x)
    assert theirs in search()
    assert not set(ours._builds.values()) & set(search())
