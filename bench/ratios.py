"""Timings to ratios, as Markdown."""

from bench.cases import TABLE

_HEADER = [
    "| Work | fastnp | Peak memory | Fastest peer | Its time | Ratio | Target |",
    "|---|--:|--:|---|--:|--:|---|",
]


def rows(timings, cases):
    """Yield the case, fastnp's timing, the fastest peer, its time and the target of each row."""
    for case in cases:
        by_target = {}
        for peer in case.peers:
            if (case.name, peer.name) in timings:
                timed = timings[case.name, peer.name]["seconds"], peer.name
                by_target.setdefault(peer.target or case.target, []).append(timed)
        if (case.name, None) in timings:
            for target, timed in by_target.items():
                seconds, name = min(timed)
                yield case, timings[case.name, None], name, seconds, target


def table(timings, cases=None):
    """The lines of a table of ratios, by default for every case that was timed."""
    cases = cases or [case for subject in TABLE.values() for case in subject]
    lines = []
    for case, ours, peer, seconds, target in rows(timings, cases):
        ratio = seconds / ours["seconds"]
        cells = [
            case.title,
            duration(ours["seconds"]),
            f"{ours['peak_bytes'] / 1e6:,.1f} MB",
            peer,
            duration(seconds),
            f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.2f}x",
            f"{target:.3g}x{'' if ratio >= target else ' **short**'}",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return _HEADER + lines if lines else []


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"
