"""Run a script in a new interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def start_script(folder, source, *arguments, **environment):
    script = folder / "script.py"
    if not script.exists():  # another process may be reading it
        script.write_text(textwrap.dedent(source))
    return subprocess.Popen(
        [sys.executable, script, *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT), **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    try:
        printed, errors = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return printed.strip()


def run_script(folder, source, *arguments, **environment):
    return output_of(start_script(folder, source, *arguments, **environment))
