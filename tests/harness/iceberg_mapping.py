"""What an Iceberg table must hold for an Avro datum, where that differs from a plain Parquet file."""

from datetime import UTC, date, datetime, timedelta
from typing import Any

from harness.base import Record
from harness.mapping import UNITS, Mapping
from harness.readers import read_json


class SplitTimestamp(dict[str, Any]):
    """`time` and `time__nanos`. In a record they are two columns, named after the field."""


class IcebergMapping(Mapping):
    """`parquet` gives a row as `with_json_parsed` does. It does not know nanoseconds that may be null."""

    def _parquet(self, schema: Any, inside: tuple[str, ...]) -> Any:
        kind, resolved = self._resolve(schema)
        value = super()._parquet(schema, inside)
        if kind == "date":
            return date(1970, 1, 1) + timedelta(days=value)
        if "timestamp" in kind:
            digits = UNITS[kind.rpartition("-")[2]][1]
            micros, nanos = divmod(value * 10 ** (9 - digits), 1000)
            time = datetime(1970, 1, 1, tzinfo=None if "local" in kind else UTC) + timedelta(microseconds=micros)
            return SplitTimestamp(time=time, time__nanos=nanos) if digits == 9 else time
        if kind == "record" and resolved["name"] not in inside:
            return _with_nanos_beside(value)
        return value


def _with_nanos_beside(record: Record) -> Record:
    columns: Record = {}
    for name, value in record.items():
        if isinstance(value, SplitTimestamp):
            columns |= {name: value["time"], f"{name}__nanos": value["time__nanos"]}
        else:
            columns[name] = value
    return columns


def with_json_parsed(value: Any) -> Any:
    """Of text that holds a JSON object, whose spelling is free."""
    match value:
        case dict():
            return {name: with_json_parsed(inner) for name, inner in value.items()}
        case list():
            return [with_json_parsed(inner) for inner in value]
        case str() if value.startswith("{"):
            return read_json(value)
        case _:
            return value
