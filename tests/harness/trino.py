"""SQL on a real Trino, through its REST API."""

import base64
import json
import re
import time
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from harness.base import PATIENCE_SECONDS, Record, http

SET_SESSION = re.compile(r"^SET SESSION (\S+) = '(\w+)'$", re.MULTILINE)


class TrinoError(Exception):
    pass


class Trino:
    """One session in the schema `hive.default`. It keeps what `SET SESSION` sets, as Trino's own clients do."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.settings: dict[str, str] = {}
        self.sql('CREATE SCHEMA IF NOT EXISTS "default"')

    def sql(self, statement: str) -> list[Record]:
        session = {
            "X-Trino-Catalog": "hive",
            "X-Trino-Schema": "default",
            "X-Trino-Session": ",".join(f"{name}={value}" for name, value in self.settings.items()),
        }
        rows = query(self.url, statement, _value, session)
        # The server's own answer is in a header, which `http` does not return.
        if setting := SET_SESSION.search(statement):
            self.settings[setting[1]] = setting[2]
        return rows


def query(
    server: str, statement: str, convert: Callable[[Record, Any], Any], session: Mapping[str, str] | None = None
) -> list[Record]:
    """`convert` takes a column's type signature and its value in JSON. `session` holds further headers."""
    headers = {
        "X-Trino-User": "test",
        "X-Trino-Time-Zone": "UTC",
        # Without this, timestamps are rounded to milliseconds on their way here.
        "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
        **(session or {}),
    }
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return _rows(server, statement, convert, headers)
        except TrinoError as error:
            # For some seconds after its start, Trino has not yet found its own node.
            if "No nodes available" not in str(error) or time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def _rows(server: str, statement: str, convert: Callable[[Record, Any], Any], headers: dict[str, str]) -> list[Record]:
    url, body, rows = f"{server}/v1/statement", statement.encode(), []
    while url:
        status, text = http(url, body or None, headers)
        assert status == 200, text
        reply = json.loads(text)
        if "error" in reply:
            raise TrinoError(f"{reply['error']['message']}: {_root_cause(reply['error']['failureInfo'])}")
        for row in reply.get("data", []):
            columns = zip(reply["columns"], row, strict=True)
            rows.append({column["name"]: convert(column["typeSignature"], value) for column, value in columns})
        url, body = reply.get("nextUri"), b""
    return rows


def _root_cause(failure: Record) -> Any:
    return _root_cause(failure["cause"]) if "cause" in failure else failure.get("message")


def _value(signature: Record, value: Any) -> Any:
    """As Python has it. Timestamps stay text, which holds their nanoseconds."""
    inner = [argument["value"] for argument in signature["arguments"]]
    match signature["rawType"]:
        case _ if value is None:
            return None
        case "array":
            return [_value(inner[0], item) for item in value]
        case "map":
            return {key: _value(inner[1], item) for key, item in value.items()}
        case "row":
            fields = zip(inner, value, strict=True)
            return {field["fieldName"]["name"]: _value(field["typeSignature"], item) for field, item in fields}
        case "decimal":
            return Decimal(value)
        case "real" | "double":
            return float(value)
        case "date":
            return date.fromisoformat(value)
        case "varbinary":
            return base64.b64decode(value)
        case _:
            return value
