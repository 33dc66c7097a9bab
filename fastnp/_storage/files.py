"""The public `save` and `load`. What they need is imported on first use."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

Place: TypeAlias = str | os.PathLike[str] | IO[bytes]


def save(result: Any, path: Place) -> None:
    """Write a result to one file, which this and every later version of fastnp can `load`.

    The file holds data and never code. That of a fit on a basis holds no rows of the data; an
    ECDF, a KDE and a kernel regression are their data.

    Parameters
    ----------
    result : any result but a `TransformedDensity`, or a basis, a penalty or an estimator
    path : str, path or binary file
        A file that is there already is replaced whole, or else left as it was.

    Examples
    --------
    >>> import io
    >>> import fastnp as fnp
    >>> file = io.BytesIO()
    >>> fnp.save(fnp.least_squares([0, 1, 2, 3], [1.0, 3.1, 4.9, 7.0]), file)
    >>> fnp.load(file).predict([10]).round(2)
    array([20.83])
    """
    from fastnp._storage.archive import write_archive
    from fastnp._storage.kinds import write_result

    if isinstance(result, str | os.PathLike):
        raise TypeError("save takes the result first, and then the path")
    fields = write_result(result)
    opened: Any = _replacing if _is_path(path, "write") else contextlib.nullcontext
    with opened(path) as file:
        write_archive(fields, file)


def load(path: Place) -> Any:
    """Read a result that `save` wrote, in this or any earlier version of fastnp.

    Nothing in the file is executed. One that is damaged, foreign or from a newer format raises
    `ValueError`.

    Parameters
    ----------
    path : str, path or binary file

    Examples
    --------
    >>> import io
    >>> import fastnp as fnp
    >>> file = io.BytesIO()
    >>> fnp.save(fnp.ecdf([3, 1, 4, 1]), file)
    >>> fnp.load(file)
    ECDF(n=4, range=[1, 4])
    """
    from fastnp._storage.archive import read_archive
    from fastnp._storage.kinds import read_result

    source: Any = path
    if not _is_path(path, "read"):
        return read_result(read_archive(source, "the file"))
    with open(source, "rb") as file:
        return read_result(read_archive(file, repr(os.fspath(source))))


def _is_path(path: Place, method: str) -> bool:
    is_path = isinstance(path, str | os.PathLike)
    if not (is_path or hasattr(path, method)):
        raise TypeError(f"path must be a file's name or a binary file; got a {type(path).__name__}")
    return is_path


@contextlib.contextmanager
def _replacing(path: Any) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` in one step, once all of it is on the disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"path {os.fspath(path)!r} is a folder or a device; name a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path is in {str(target.parent)!r}, which is no folder; make it")
    draft = target.with_name(f".fastnp-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
