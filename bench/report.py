"""Write the measured part of the performance page from one run."""

import importlib.metadata
import os
import platform
from pathlib import Path

from bench import ratios
from bench.cases import TABLE

MARKER = "<!-- Everything below is written by the `--report` option. -->"
_PACKAGES = (
    "numba numpy scipy highspy scikit-learn statsmodels arch boost-histogram fast-histogram "
    "foostrap KDEpy kernelsmooth pinball-qr pygam pygram11 mgcv-rust polars polars-ds "
    "polars-statistics"
)


def rewrite(name, lines):
    """Replace the measured part of a page, and keep its introduction."""
    page = Path(__file__).parent.parent / "docs" / name
    introduction = page.read_text("utf-8").partition(MARKER)[0]
    page.write_text("\n".join([introduction + MARKER, "", *lines, ""]), "utf-8")


def write(timings, machine, r_versions):
    versions = [f"{name} {importlib.metadata.version(name)}" for name in _PACKAGES.split()]
    lines = [
        "## Machine",
        "",
        f"{machine['cpu']['brand_raw']}, {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}.",
        "",
        f"{', '.join(versions)}. {r_versions or 'R was not installed'}.",
    ]
    for subject, cases in TABLE.items():
        if table := ratios.table(timings, cases):
            lines += ["", f"## {subject.replace('_', ' ').capitalize()}", "", *table]
    everything = [case for cases in TABLE.values() for case in cases]
    slower = [
        f"- {row.case.title}: {row.peer.name}, by {1 / row.ratio:.2f}x"
        for row in ratios.rows(timings, everything)
        if row.ratio < 1 and row.peer.agree
    ]
    lines += ["", "## Where a peer is faster", "", *(slower or ["In none of these cases."])]
    rewrite("performance.md", lines)
