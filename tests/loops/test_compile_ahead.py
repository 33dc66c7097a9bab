"""`python -m fastnp compile`, and what a first call says."""

import gc
import os
import sys

import numpy as np
import pytest

from fastnp._loops.compiler import build, manifest
from tests.processes import run_script
from tests.rules.table import each_call

SLOW = ("bayesian_quantile", "local-linear-2d", "bootstrap", "permutation_test")


@pytest.mark.compiled_ahead
@pytest.mark.parametrize("n", [50, 5000, 300_000])
@pytest.mark.parametrize("weighted", [False, True])
@each_call(lambda call: not call.through)
def test_every_size_needs_only_listed_builds(call, n, weighted, rng):
    x, y, t = call.data(rng, min(n, 5000) if call.name in SLOW else n)
    options = {"weights": rng.uniform(1, 2, len(y))} if weighted and call.weighted else {}
    fit = call.fit(x, y, **options)
    assert np.isfinite(call.answers(fit, t)).all()
    if call.name not in SLOW and call.columns == 1:
        assert len(call.estimate(fit, x)) == len(x)


def test_every_listed_build_fits_its_loop():
    for line in manifest.listed_builds():
        body, arguments = manifest.example_call(line)
        assert len(body._signature(arguments)) == len(arguments)
        assert manifest.describe_build(body, arguments) == line


def test_after_the_command_a_large_call_compiles_nothing(tmp_path):
    script = """
        import sys
        import numpy as np
        from numba.core import event
        import fastnp as fnp
        from fastnp import __main__ as command

        if __name__ == "__main__" and sys.argv[1] == "compile":
            wanted = ("groups.codes:", "parts:_run", "distributions:sort_groups")
            builds = [line for line in command.listed_builds() if any(w in line for w in wanted)]
            command.listed_builds = lambda: builds
            command.main()
        elif __name__ == "__main__":
            with event.install_recorder("numba:compile") as compiles:
                fnp.ecdf(np.arange(1e6), by=np.arange(10**6) % 1000 * 10**9).quantile(0.5)
            print(len(compiles.buffer))
    """
    cache = tmp_path / "cache"
    # A named processor, as for a fleet. Other tests leave no builds for it beside the package.
    fleet = {"NUMBA_CACHE_DIR": str(cache), "NUMBA_CPU_NAME": "generic"}
    assert str(cache) in run_script(tmp_path, script, "compile", **fleet)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in cache.rglob("*.nbc"))
    assert run_script(tmp_path, script, "call", **fleet) == "0"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_a_compile_is_shown_on_a_terminal_and_then_erased(monkeypatch):
    monkeypatch.setattr(build.BuildCache, "load_overload", lambda *_: None)
    screen, terminal = os.openpty()
    with open(terminal, "w") as stream, open(screen, "rb", buffering=0) as shown:
        monkeypatch.setattr(sys, "stderr", stream)

        @build.loop()
        def twice(x):
            return 2 * x

        assert twice(2) + twice(3) == 10
        print("end", end="", file=stream, flush=True)
        text = ""
        while not text.endswith("end"):
            text += shown.read(1000).decode()
    assert text.count("compiling twice") == 1
    assert text.endswith("\r\x1b[Kend")
    assert gc.isenabled()
