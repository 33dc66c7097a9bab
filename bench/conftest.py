import shutil

import pytest

from bench import ratios
from bench.rsession import RSession

TIMINGS = {}


def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="run every case at its small size")


@pytest.fixture
def timings():
    return TIMINGS


@pytest.fixture(scope="session")
def r(tmp_path_factory):
    program = shutil.which("R")
    if program is None:
        pytest.skip("R is not on PATH")
    session = RSession(program, tmp_path_factory.mktemp("r"))
    yield session
    session.close()


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    for line in ratios.table(TIMINGS):
        terminalreporter.line(line)
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.line(f"{report.head_line}: {report.longrepr[2]}")
