"""Timings to ratios, as Markdown."""

from typing import NamedTuple

from bench.case import Case, Peer

_HEADER = [
    "| Work | fastnp | Peak memory | Fastest peer | Its time | Ratio | Target |",
    "|---|--:|--:|---|--:|--:|---|",
]


class Row(NamedTuple):
    case: Case
    seconds: float
    peak_bytes: int
    peer: Peer
    ratio: float
    target: float


def rows(timings, cases):
    """A row for each case and target, against the fastest of the peers that were timed."""
    for case in cases:
        if ours := timings.get((case.name, None)):
            by_target = {}
            for peer in case.peers:
                if theirs := timings.get((case.name, peer.name)):
                    ratio = theirs["seconds"] / ours["seconds"]
                    by_target.setdefault(peer.target or case.target, []).append((peer, ratio))
            for target, timed in by_target.items():
                peer, ratio = min(timed, key=lambda pair: pair[1])
                yield Row(case, ours["seconds"], ours["peak_bytes"], peer, ratio, target)


def table(timings, cases):
    lines = [f"| {' | '.join(_cells(row))} |" for row in rows(timings, cases)]
    return _HEADER + lines if lines else []


def _cells(row):
    return [
        row.case.title,
        duration(row.seconds),
        f"{row.peak_bytes / 1e6:,.1f} MB",
        row.peer.name,
        duration(row.seconds * row.ratio),
        f"{row.ratio:,.0f}x" if row.ratio >= 20 else f"{row.ratio:.2f}x",
        f"{row.target:.3g}x{'' if row.ratio >= row.target else ' **short**'}",
    ]


def duration(seconds):
    unit, scale = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    )
    return f"{seconds * scale:.3g} {unit}"
