"""The container: a zip of one JSON document and the .npy arrays that it names."""

from __future__ import annotations

import json
import math
import os
import zipfile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

import fastnp
from fastnp._storage.record import Fields, FileError, Record, refusing

FORMAT_VERSION = 1
_DOCUMENT = "result.json"
_DTYPES = {"f": "<f8", "i": "<i8", "b": "|b1"}
MOST_TEXT, MOST_BYTES = 1 << 27, 1 << 35  # of the document, and of the whole file
# `save` compresses nothing. A file that was zipped again may unpack to so many times its size,
# or else to so many bytes.
_MOST_INFLATION, _HARMLESS_BYTES = 20, 1 << 22


def write_archive(result: Fields, file: IO[bytes]) -> None:
    """The same result gives the same bytes."""
    arrays: dict[str, NDArray[Any]] = {}
    document = {
        "format": "fastnp",
        "format_version": FORMAT_VERSION,
        "fastnp_version": fastnp.__version__,
        "result": _as_json(result, arrays),
    }
    text = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    if len(text) > MOST_TEXT or sum(each.nbytes for each in arrays.values()) > MOST_BYTES // 2:
        raise ValueError(
            f"result is too large to save: the limits are {MOST_TEXT >> 20} MiB of labels and "
            f"{MOST_BYTES >> 31} GiB of arrays; save it in parts"
        )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.items():
            member = zipfile.ZipInfo(name)
            member.file_size = array.nbytes  # from which the zip knows if it needs 64-bit sizes
            with archive.open(member, "w") as stream:
                np.lib.format.write_array(stream, array, (1, 0), allow_pickle=False)


def _as_json(value: Any, arrays: dict[str, NDArray[Any]]) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(each, arrays) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        is_plain = set(map(type, value)) <= {str, int}
        return value if is_plain else [_as_json(each, arrays) for each in value]
    if isinstance(value, np.ndarray):
        name = f"{len(arrays)}.npy"
        arrays[name] = value.astype(_DTYPES[value.dtype.kind], copy=False)
        return {"$array": name}
    value = value.item() if isinstance(value, np.generic) else value
    return {"$number": str(value)} if type(value) is float and not math.isfinite(value) else value


def read_archive(file: IO[bytes], name: str) -> Record:
    """The result's record. No more is allocated than the file's own size warrants."""
    length = file.seek(0, os.SEEK_END)
    with refusing(name), _opened(file, name) as archive:
        members = {member.filename: member for member in archive.infolist()}
        if _DOCUMENT not in members:
            raise _foreign(name)
        total = sum(member.file_size for member in members.values())
        room = min(max(_MOST_INFLATION * length, _HARMLESS_BYTES), MOST_BYTES)
        if total > room or members[_DOCUMENT].file_size > MOST_TEXT:
            raise FileError(
                f"{name} is oversized: its {length:,} bytes would unpack to {total:,}, which no "
                "file from fnp.save does; load the file as it was saved"
            )
        with _member(archive, member := members.pop(_DOCUMENT)) as stream:
            document = json.loads(stream.read(member.file_size))
        _check_version(document, name)

        def resolved(value: Any) -> Any:
            if type(value) is list and not set(map(type, value)).isdisjoint((list, dict)):
                return list(map(resolved, value))
            if type(value) is not dict:
                return value
            if "$number" in value:
                return float(value["$number"])
            if "$array" not in value:
                return {key: resolved(each) for key, each in value.items()}
            if value["$array"] not in members:  # each is named once, which bounds the work
                raise ValueError(f"it lacks the array {value['$array']!r}")
            return _read_array(archive, members.pop(value["$array"]), total)

        return Record(resolved(document.get("result")), name)


def _opened(file: IO[bytes], name: str) -> zipfile.ZipFile:
    file.seek(0)
    start = file.read(4)
    if not b"PK\x03\x04".startswith(start):
        raise _foreign(name, ": it is a pickle" if start[:1] == b"\x80" else "")
    try:
        return zipfile.ZipFile(file)
    except zipfile.BadZipFile as error:
        raise FileError(f"{name} is truncated or damaged; copy it or save it again") from error


def _foreign(name: str, detail: str = "") -> FileError:
    return FileError(f"{name} is not a file that fnp.save wrote{detail}")


def _check_version(document: Any, name: str) -> None:
    if type(document) is not dict or document.get("format") != "fastnp":
        raise _foreign(name)
    version = Record(document, name, "").integer("format_version", 1)
    if version > FORMAT_VERSION:
        raise FileError(
            f"{name} has the newer format version {version}, from fastnp "
            f"{document.get('fastnp_version')!s:.20}, and fastnp {fastnp.__version__} reads up to "
            f"version {FORMAT_VERSION}; upgrade fastnp"
        )


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # The other methods unpack without a limit, whatever size is declared.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is neither stored nor deflated")
    return archive.open(member)


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, longest: int) -> NDArray[Any]:
    with _member(archive, member) as stream:
        if np.lib.format.read_magic(stream) != (1, 0):
            raise ValueError(f"{member.filename} is not in version 1.0 of .npy")
        shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
        if dtype.str not in _DTYPES.values():
            raise ValueError(f"{member.filename} holds {dtype}, and not plain numbers")
        held = member.file_size - stream.tell()
        if math.prod(shape) * dtype.itemsize != held or not all(0 <= n <= longest for n in shape):
            raise ValueError(f"{member.filename} declares the shape {shape}, but has {held} bytes")
        stream.seek(0)
        array = np.lib.format.read_array(stream, allow_pickle=False)
    return array.view(np.uint8) != 0 if dtype.kind == "b" else array
