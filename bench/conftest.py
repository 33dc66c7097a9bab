import shutil

import pytest

from bench import ratios, report
from bench.cases import TABLE
from bench.rsession import RSession

TIMINGS = {}
R_VERSIONS = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="run every case at its small size")
    parser.addoption("--report", action="store_true", help="rewrite docs/performance.md")


@pytest.fixture
def timings():
    return TIMINGS


@pytest.fixture(scope="session")
def r(tmp_path_factory, pytestconfig):
    program = shutil.which("R")
    if program is None:
        pytest.skip("R is not on PATH")
    session = RSession(program, tmp_path_factory.mktemp("r"))
    yield session
    pytestconfig.stash[R_VERSIONS] = session.versions()
    session.close()


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("ratios")
    for line in ratios.table(TIMINGS, [case for cases in TABLE.values() for case in cases]):
        terminalreporter.line(line)
    for skipped in terminalreporter.stats.get("skipped", []):
        terminalreporter.line(f"{skipped.head_line}: {skipped.longrepr[2]}")
    if config.getoption("report"):
        machine = config.hook.pytest_benchmark_generate_machine_info(config=config)
        report.write(TIMINGS, machine, config.stash.get(R_VERSIONS, None))
