import compileall
import subprocess
import sys

import fastnp
from bench.case import Case, Peer


def as_installed(rng, size):
    """pip byte-compiles what it installs, but not a checkout."""
    compileall.compile_dir(fastnp.__path__[0], quiet=1)
    return {}


def importing(modules):
    return lambda: subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)


CASES = [
    Case(
        "import",
        "`import fastnp` in a new process",
        data=as_installed,
        size=1,
        small=1,
        run=importing("fastnp"),
        peers=[
            Peer(
                "importing numba, numpy and scipy.linalg",
                importing("numba, numpy, scipy.linalg"),
                agree=None,
            )
        ],
        target=1 / 1.3,
    )
]
