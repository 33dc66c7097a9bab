"""Add a file and its answers for each example that has none: `python -m tests.storage.freeze`.

A file in `version_1/` is never rewritten. Where a method of inference changes on purpose, name the
examples whose answers are to be recorded again, from their old files.
"""

import json
import sys
from pathlib import Path

import fastnp as fnp
from tests.storage.answers import answers, shortened
from tests.storage.editing import saved
from tests.storage.examples import MAKERS, example

FOLDER = Path(__file__).parent / "version_1"


def lasting_answers(name):
    """Those of the committed file, but for the wording of reports."""
    found = answers(fnp.load(FOLDER / f"{name}.fnp"), example(name).t)
    wording = ("repr", "summary(0)", "items(0)")
    return {key: shortened(each) for key, each in found.items() if not key.endswith(wording)}


def record(name):
    found = {key: each for key, each in lasting_answers(name).items() if each != "refused"}
    short = json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.9g}"))
    lines = (f"{json.dumps(key)}: {json.dumps(each)}" for key, each in short.items())
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    for name in MAKERS:
        if is_new := not (path := FOLDER / f"{name}.fnp").exists():
            path.write_bytes(saved(example(name).fit))
        if is_new or name in sys.argv[1:]:
            record(name)
