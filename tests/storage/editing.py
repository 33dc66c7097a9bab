"""Take a saved file apart and put it together again, with none of fastnp's own code."""

import io
import json
import warnings
import zipfile

import numpy as np

import fastnp as fnp


def saved(result):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the file holds the rows")
        fnp.save(result, file := io.BytesIO())
    return file.getvalue()


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return file


def opened(data):
    """The document, with its arrays in place."""
    with np.load(io.BytesIO(data)) as archive:
        return json.loads(
            archive["result.json"],
            object_hook=lambda each: archive[each["$array"]] if "$array" in each else each,
        )


def closed(document):
    contents = {}

    def stored(array):
        np.save(file := io.BytesIO(), array)
        contents[name := f"{len(contents)}.npy"] = file.getvalue()
        return {"$array": name}

    contents["result.json"] = json.dumps(document, default=stored)
    return zipped(contents)


def places(tree, most=4):
    """Each container in a document, with each of its keys. A list gives only its first `most`."""
    for key in list(tree) if isinstance(tree, dict) else range(len(tree[:most])):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key], most)


def arrays(data):
    return [
        tree[key] for tree, key in places(opened(data), None) if isinstance(tree[key], np.ndarray)
    ]


def vocabulary(files):
    """The names of fields, and of the kinds of records."""
    words = set()
    for tree, key in (place for data in files for place in places(opened(data), None)):
        if isinstance(key, str):
            words |= {key, tree[key]} if key in ("kind", "type", "layout") else {key}
    return words
