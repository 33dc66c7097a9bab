"""One long-lived R process, so that a timing holds neither start-up nor data transfer."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

_DONE = "--done--"


class RSession:
    def __init__(self, program: str, folder: Path):
        self._file = folder / "values.bin"
        self._process = subprocess.Popen(
            [program, "--vanilla", "--no-echo"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def prepare(self, code, data):
        """Load the data, and return a function that runs `code` on it."""
        for name, value in data.items():
            array = np.asarray(value, dtype=float)
            array.ravel(order="F").tofile(self._file)
            self._send(f"{name} <- readBin('{self._file.as_posix()}', 'double', {array.size})")
            if array.ndim == 2:
                self._send(f"dim({name}) <- c{array.shape}")
        self._send(f".job <- function() {{\n{code}\n}}")
        return lambda: self._send(".answer <- .job()")

    def answer(self):
        self._send(f"writeBin(as.double(unlist(.answer)), '{self._file.as_posix()}')")
        return np.fromfile(self._file)

    def versions(self):
        return self._send(
            "used <- intersect(c('quantreg', 'conquer', 'mgcv', 'KernSmooth'), loadedNamespaces());"
            "cat(paste(c('R', used), sapply(c('base', used), getNamespaceVersion)), sep=', ')"
        ).strip()

    def close(self):
        self._process.communicate("quit()\n")

    def _send(self, code):
        self._process.stdin.write(
            f"tryCatch({{ {code}; cat('\\n{_DONE}\\n') }},"
            f" error = function(e) cat('\\n{_DONE}', conditionMessage(e), '\\n'))\n"
        )
        self._process.stdin.flush()
        output = []
        for line in self._process.stdout:
            if line.strip() == _DONE:
                return "".join(output)
            output.append(line.removeprefix(_DONE))
            if line.startswith(_DONE):
                break
        raise RuntimeError(f"R failed: {''.join(output).strip()}")


@contextlib.contextmanager
def optional_r():
    """A session, or `None` if R is not on the path."""
    if (program := shutil.which("R")) is None:
        yield None
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(RSession(program, Path(folder))) as session,
    ):
        yield session
