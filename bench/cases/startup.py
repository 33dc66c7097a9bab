import subprocess
import sys

from bench.case import Case, Peer


def importing(modules):
    return lambda: subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)


CASES = [
    Case(
        "import",
        "`import fastnp` in a new process",
        data=lambda rng, size: {},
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
