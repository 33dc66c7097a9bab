"""Labels of any ordinary type, and time zones, as JSON. Each type is made by a call named here."""

from __future__ import annotations

import datetime
import decimal
import fractions
import importlib
import re
import uuid
import zoneinfo
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fastnp._storage.record import Fields, Record

_PLAIN = {str, int, float, bool, type(None)}
_UNITS = ("Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as", "generic")
_MICROSECOND = datetime.timedelta(microseconds=1)
_ZONE_NAME = re.compile(r"[\w+-]{1,40}(/[\w+-]{1,40}){0,3}", re.ASCII)


def write_zone(zone: datetime.tzinfo | None) -> Fields | None:
    """By its name in the IANA database, or else by its fixed offset."""
    if zone is None:
        return None
    # The standard library's, pytz's and dateutil's.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    name = name or getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    if _ZONE_NAME.fullmatch(name):
        return {"name": name}
    if (offset := zone.utcoffset(None)) is None:
        raise TypeError(
            f"result has the time zone {zone!r}, which has no name to be saved by; convert the "
            "dates to one such as zoneinfo.ZoneInfo('Europe/Paris'), and fit again"
        )
    return {"offset": offset // _MICROSECOND}


def read_zone(record: Record) -> datetime.tzinfo | None:
    """The field "zone", if there is one."""
    if "zone" not in record:
        return None
    if "name" not in (zone := record.record("zone")):
        return datetime.timezone(_signed(zone, "offset") * _MICROSECOND)
    zone.require(_ZONE_NAME.fullmatch(name := zone.text("name")), "name", "that of a time zone")
    try:
        return zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError as error:
        raise ValueError(f"the time zone {name!r} is unknown here, or tzdata is missing") from error


def write_labels(labels: Iterable[Any]) -> tuple[Any, ...]:
    labels = tuple(labels)
    return labels if set(map(type, labels)) <= _PLAIN else tuple(map(write_label, labels))


def read_labels(record: Record, key: str, count: int | None = None) -> tuple[Any, ...]:
    values = record.values(key, count)
    if set(map(type, values)) <= _PLAIN:
        return tuple(values)
    return tuple(read_label(value, record.file) for value in values)


def read_distinct(record: Record, key: str) -> tuple[Any, ...]:
    """The labels of levels or of groups."""
    labels = read_labels(record, key)
    record.require(0 < len(labels) == len(set(labels)), key, "one or more distinct labels")
    return labels


def write_label(label: Any) -> Any:
    """JSON's own types stand for themselves, and any other is a record with a "type"."""
    if isinstance(label, np.generic) and label.dtype.kind not in "Mm":
        label = label.item()
    if type(label) in _PLAIN:
        return label
    kind = tuple if isinstance(label, tuple) else type(label)
    name = f"{kind.__module__.partition('.')[0].lstrip('_')}.{kind.__name__}"
    if name not in _NAMES:
        raise TypeError(
            f"result holds {label!r:.60}, of type {kind.__name__}, which cannot be saved; use "
            "text, numbers or dates in its place"
        )
    return {"type": _NAMES[name], **_TYPES[_NAMES[name]].write(label)}


def read_label(value: Any, file: str) -> Any:
    if type(value) in _PLAIN:
        return value
    record = Record(value, file, "label.")
    return _TYPES[record.choice("type", _TYPES)].read(record)


class _Type(NamedTuple):
    python: str  # its package and name, so that none has to be imported to tell
    write: Callable[[Any], Fields]
    read: Callable[[Record], Any]


def _by_text(python: str, write: Callable[[Any], str], read: Callable[[str], Any]) -> _Type:
    return _Type(python, lambda label: {"text": write(label)}, lambda r: read(r.text("text")))


def _of_clock(kind: Any) -> _Type:
    """A reading of the clock in its zone. `fold` tells the two of a repeated hour apart."""

    def write(label: Any) -> Fields:
        text = label.replace(tzinfo=None).isoformat()
        return {"text": text, "zone": write_zone(label.tzinfo), "fold": label.fold or None}

    def read(record: Record) -> Any:
        fold = record.integer("fold", 0, 1) if "fold" in record else 0
        return kind.fromisoformat(record.text("text")).replace(tzinfo=read_zone(record), fold=fold)

    return _Type(f"datetime.{kind.__name__}", write, read)


def _signed(record: Record, key: str) -> int:
    return record.integer(key, -(2**63))


def _write_ticks(time: Any) -> Fields:
    unit = np.datetime_data(time.dtype)[0]
    return {"ticks": int(time.astype(f"{time.dtype.kind}8[{unit}]").view(np.int64)), "unit": unit}


def _read_ticks(record: Record, kind: str) -> Any:
    return np.int64(_signed(record, "ticks")).view(f"{kind}8[{record.choice('unit', _UNITS)}]")


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _read_timestamp(record: Record) -> Any:
    stamp, zone = _pandas().Timestamp(_read_ticks(record, "M")), read_zone(record)
    return stamp if zone is None else stamp.tz_localize("UTC").tz_convert(zone)


_TYPES = {
    "tuple": _Type(
        "builtins.tuple",
        lambda label: {"items": write_labels(label)},
        lambda record: read_labels(record, "items"),
    ),
    "bytes": _by_text("builtins.bytes", bytes.hex, bytes.fromhex),
    "complex": _by_text("builtins.complex", str, complex),
    "decimal": _by_text("decimal.Decimal", str, decimal.Decimal),
    "fraction": _Type(
        "fractions.Fraction",
        lambda label: {"items": label.as_integer_ratio()},
        lambda record: fractions.Fraction(*record.values("items", 2)),
    ),
    "uuid": _by_text("uuid.UUID", str, uuid.UUID),
    "date": _by_text("datetime.date", datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": _of_clock(datetime.datetime),
    "time": _of_clock(datetime.time),
    "timedelta": _Type(
        "datetime.timedelta",
        lambda label: {"items": (label.days, label.seconds, label.microseconds)},
        lambda record: datetime.timedelta(*record.values("items", 3)),
    ),
    "datetime64": _Type("numpy.datetime64", _write_ticks, lambda r: _read_ticks(r, "M")),
    "timedelta64": _Type("numpy.timedelta64", _write_ticks, lambda r: _read_ticks(r, "m")),
    "pandas_timestamp": _Type(
        "pandas.Timestamp",
        lambda label: _write_ticks(label.asm8) | {"zone": write_zone(label.tzinfo)},
        _read_timestamp,
    ),
    "pandas_timedelta": _Type(
        "pandas.Timedelta",
        lambda label: _write_ticks(label.asm8),
        lambda record: _pandas().Timedelta(_read_ticks(record, "m")),
    ),
    "pandas_period": _Type(
        "pandas.Period",
        lambda label: {"ticks": label.ordinal, "unit": label.freqstr},
        lambda r: _pandas().Period(ordinal=_signed(r, "ticks"), freq=r.text("unit")),
    ),
    "pandas_interval": _Type(
        "pandas.Interval",
        lambda label: {"items": write_labels((label.left, label.right)), "closed": label.closed},
        lambda r: _pandas().Interval(*read_labels(r, "items", 2), r.text("closed")),
    ),
}
_NAMES = {each.python: name for name, each in _TYPES.items()}
