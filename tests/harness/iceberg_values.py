"""Iceberg's values in plain Python, and the JSON that carries them from a child process without loss.

A UUID is its text, since Spark knows nothing else. A `float` is widened exactly, so 0.1 is read as `float32(0.1)`.
A `timestamptz` is in UTC. Structs and maps are both dicts.
"""

import json
import re
import struct
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID


class WithNanos(NamedTuple):
    """A timestamp that is 1 to 999 nanoseconds after `micros`. Any other is a plain datetime."""

    micros: datetime
    nanos: int


def float32(value: float) -> float:
    return float(struct.unpack("f", struct.pack("f", value))[0])


def parse_timestamp(text: str) -> datetime | WithNanos:
    micros = datetime.fromisoformat(text)
    if micros.tzinfo:
        micros = micros.astimezone(UTC)
    fraction = re.search(r"\.\d{6}(\d{3})", text)
    nanos = int(fraction[1]) if fraction else 0
    return WithNanos(micros, nanos) if nanos else micros


def encode(value: Any) -> Any:
    """What JSON lacks becomes an object, whose one key names the type."""
    match value:
        case None | bool() | int() | str():
            return value
        case UUID():
            return str(value)
        case float():
            return {"float": json.dumps(value)}  # Java reads this spelling of infinity.
        case Decimal():
            return {"decimal": f"{value:f}"}
        case bytes():
            return {"bytes": value.hex()}
        case WithNanos(micros, nanos):
            text = micros.isoformat(timespec="microseconds")
            return {"timestamp": re.sub(r"\.\d{6}", rf"\g<0>{nanos:03}", text)}
        case datetime():
            return {"timestamp": (value.astimezone(UTC) if value.tzinfo else value).isoformat()}
        case date():
            return {"date": value.isoformat()}
        case time():
            return {"time": value.isoformat()}
        case list():
            return [encode(item) for item in value]
        case dict():
            return {"map": [[encode(key), encode(item)] for key, item in value.items()]}
        case _:
            raise TypeError(f"a value of {type(value)}")


def decode(value: Any) -> Any:
    match value:
        case list():
            return [decode(item) for item in value]
        case {"float": text}:
            return float(text)
        case {"decimal": text}:
            return Decimal(text)
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"timestamp": text}:
            return parse_timestamp(text)
        case {"date": text}:
            return date.fromisoformat(text)
        case {"time": text}:
            return time.fromisoformat(text)
        case {"struct": fields}:
            return {name: decode(item) for name, item in fields.items()}
        case {"map": entries}:
            return {decode(key): decode(item) for key, item in entries}
        case _:
            return value


def comparable(rows: Iterable[dict[str, Any]]) -> list[str]:
    """For `==`, in any order of rows and keys. NaN equals itself, and -0.0, 0.0, 0 and False all differ."""
    return sorted(_text(row) for row in rows)


def _text(value: Any) -> str:
    match value:
        case dict():
            return "{" + ", ".join(sorted(f"{_text(key)}: {_text(item)}" for key, item in value.items())) + "}"
        case list():
            return "[" + ", ".join(map(_text, value)) + "]"
        case _:
            return repr(decode(encode(value)))
