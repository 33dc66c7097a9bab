"""Add files and their answers for new examples: `python -m tests.storage.freeze`.

A large example gets a file only if it has a field or a kind of record that no smaller one has.

A file in `version_1/` is never rewritten. Where a method of inference changes on purpose, name the
examples whose answers are to be recorded again, from their old files.
"""

import argparse
import json
from pathlib import Path

import fastnp as fnp
from tests.storage.answers import answers, shortened
from tests.storage.editing import saved, vocabulary
from tests.storage.examples import MAKERS, example

FOLDER = Path(__file__).parent / "version_1"
SMALL = 20_000  # bytes


def lasting_answers(name):
    """Those of the committed file, but for the wording of reports."""
    found = answers(fnp.load(FOLDER / f"{name}.fnp"), example(name).t)
    wording = ("repr", "summary(0)", "items(0)")
    return {key: shortened(each) for key, each in found.items() if not key.endswith(wording)}


def record(name):
    found = {key: each for key, each in lasting_answers(name).items() if each != "refused"}
    short = json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.9g}"))
    lines = (f"{json.dumps(k)}: {json.dumps(v, separators=(',', ':'))}" for k, v in short.items())
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="examples whose answers are recorded again")
    given = parser.parse_args()
    files = {name: saved(example(name).fit) for name in MAKERS}
    known = vocabulary(path.read_bytes() for path in FOLDER.glob("*.fnp"))
    for name, data in sorted(files.items(), key=lambda item: len(item[1])):
        path, words = FOLDER / f"{name}.fnp", vocabulary([data])
        if not path.exists() and (len(data) <= SMALL or words - known):
            path.write_bytes(data)
            known |= words
            record(name)
    for name in given.names:
        record(name)


if __name__ == "__main__":
    main()
