"""Note each build that the package asks for, since `python -m fastnp compile` must know them all.

`pytest --list-builds` rewrites the list. Without it, a test marked `compiled_ahead` fails if it
needs an unlisted build.
"""

import sys

import pytest

from fastnp._loops.compiler import build, manifest
from tests.processes import ROOT

LIST = ROOT / "fastnp" / "_loops" / "compiler" / "builds.jsonl"
_needed, _listed = {}, set()


def _asked_by_the_package():
    frame = sys._getframe(2)
    while frame.f_globals["__name__"].startswith(("fastnp._loops.compiler", "fastnp._core.parts")):
        frame = frame.f_back
    return frame.f_globals["__name__"].startswith("fastnp.")


def pytest_configure(config):
    config.addinivalue_line("markers", "compiled_ahead: needs only the builds that are listed")
    compile_loop = build.Loop.compile

    def noting(body, arguments, parallel):
        key = body, build.compute_fingerprint(arguments)
        is_ours = body.__module__.startswith("fastnp.") and body.__name__ != "_pack"
        if key not in _needed and is_ours and _asked_by_the_package():
            _needed[key] = line = manifest.describe_build(body, arguments)
            assert body._signature(manifest.example_call(line)[1]) == body._signature(arguments)
        return compile_loop(body, arguments, parallel)

    build.Loop.compile = noting


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    if item.get_closest_marker("compiled_ahead") and not item.config.getoption("--list-builds"):
        _needed.clear()
    outcome = yield
    needed = set(_needed.values())
    _needed.clear()
    if item.config.getoption("--list-builds"):
        item.user_properties.append(("builds", sorted(needed)))
    elif item.get_closest_marker("compiled_ahead"):
        unlisted = needed - set(manifest.listed_builds())
        assert not unlisted, "list these by running all the tests with --list-builds"
    return outcome


def pytest_runtest_logreport(report):
    for name, lines in report.user_properties:
        if name == "builds":
            _listed.update(lines)


def pytest_sessionfinish(session):
    if session.config.getoption("--list-builds") and not hasattr(session.config, "workerinput"):
        LIST.write_text("".join(f"{line}\n" for line in sorted(_listed)), "utf-8")
