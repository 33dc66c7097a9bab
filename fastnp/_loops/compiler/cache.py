"""Builds on disk, one file each. A fault of the disk costs a compile, never a call.

Numba's own cache ignores callees in other files and compile flags, needs the source file, reads
only where it can write, and trusts what it reads.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_BESIDE_PACKAGE = Path(__file__).parents[2] / "__pycache__"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Numba's settings that change the machine code.
_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


class BuildCache:
    """The cache of a dispatcher with one signature. `name` must identify the code to compile."""

    cache_path = None  # for the dispatcher's `stats`

    def __init__(self, name: str) -> None:
        self._name = name

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        name = self._file_name(context)
        for folder in _folders():
            with contextlib.suppress(OSError):
                content = (folder / name).read_bytes()
                checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
                if checksum == _checksum(name, payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        name = self._file_name(compiled.target_context)
        # The annotation is a listing of the source.
        payload = dumps(compiled._replace(type_annotation=None)._reduce())
        *_, folder = _folders()
        with contextlib.suppress(OSError):
            _replace(folder / name, _checksum(name, payload) + payload)

    def _file_name(self, context: Any) -> str:
        versions = [library.__version__ for library in (numba, llvmlite, np)]
        settings = [getattr(numba.config, setting) for setting in _SETTINGS]
        processor = context.codegen().magic_tuple()
        platform = sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        machine = repr((versions, settings, processor, platform))
        return f"{self._name}.{hashlib.sha256(machine.encode()).hexdigest()[:12]}.nbc"


def writable_folder() -> Path | None:
    """Where builds are written, if anywhere."""
    *_, folder = _folders()
    return folder if _is_writable(folder) else None


def _is_writable(folder: Path) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


def _folders() -> Iterator[Path]:
    """The folders to read, in order. They end at the first that can be written."""
    chosen = [Path(numba.config.CACHE_DIR, "fastnp")] if numba.config.CACHE_DIR else []
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    personal = [user_cache / "fastnp"] if user_cache.is_absolute() else []
    for folder in (*chosen, _BESIDE_PACKAGE, *personal):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        yield folder
        if _is_writable(folder):
            return


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _replace(path: Path, content: bytes) -> None:
    """Write a file in one step, so that no other process sees a part of it."""
    draft = path.with_suffix(f".{uuid.uuid4().hex[:12]}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
