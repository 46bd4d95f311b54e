"""A query for some rows and columns of a table, in the SQL of Spark, DuckDB or Trino.

Each literal has its column's type, so that the engine can push the condition down.
"""

import json
from collections.abc import Sequence
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

from harness.iceberg_tables import Condition, Where

type Dialect = Literal["spark", "duckdb", "trino"]


def select(dialect: Dialect, source: str, where: Where, columns: Sequence[str] | None) -> str:
    wanted = ", ".join(identifier(dialect, column) for column in columns) if columns else "*"
    conditions = " AND ".join(_condition(dialect, condition) for condition in where or [])
    return f"SELECT {wanted} FROM {source}" + (f" WHERE {conditions}" if conditions else "")


def identifier(dialect: Dialect, *parts: str) -> str:
    quote = "`" if dialect == "spark" else '"'
    return ".".join(quote + part.replace(quote, quote * 2) + quote for part in parts)


def literal(dialect: Dialect, value: Any) -> str:
    match value:
        case bool() | int():
            return str(value)
        case str() if dialect == "spark":
            return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
        case str():
            return "'" + value.replace("'", "''") + "'"
        case float():
            return f"CAST('{json.dumps(value)}' AS DOUBLE)"
        case Decimal():
            scale = len(f"{value:f}".partition(".")[2])
            precision = max(len(f"{value:f}".replace(".", "").lstrip("-0")), scale, 1)
            return f"CAST('{value:f}' AS DECIMAL({precision}, {scale}))"
        case bytes():
            return f"from_hex('{value.hex()}')" if dialect == "duckdb" else f"X'{value.hex()}'"
        case UUID():
            return f"'{value}'" if dialect == "spark" else f"UUID '{value}'"
        case datetime(tzinfo=None):
            keyword = "TIMESTAMP_NTZ" if dialect == "spark" else "TIMESTAMP"
            return f"{keyword} '{value.isoformat(' ', 'microseconds')}'"
        case datetime():
            keyword = "TIMESTAMPTZ" if dialect == "duckdb" else "TIMESTAMP"
            return f"{keyword} '{value.astimezone(UTC).isoformat(' ', 'microseconds')}'"
        case date():
            return f"DATE '{value}'"
        case time():
            return f"TIME '{value.isoformat('microseconds')}'"
        case _:
            raise TypeError(f"a literal of {type(value)}")


def _condition(dialect: Dialect, condition: Condition) -> str:
    path, operator, value = condition
    column = identifier(dialect, *path.split("."))
    match operator:
        case "is null" | "is not null":
            return f"{column} {operator}"
        case "is nan" if dialect == "trino":
            return f"is_nan({column})"
        case "is nan":
            # NaN equals itself in these two, and they push this down, unlike isnan().
            return f"{column} = CAST('NaN' AS FLOAT)"
        case "starts with":
            function = "startswith" if dialect == "spark" else "starts_with"
            return f"{function}({column}, {literal(dialect, value)})"
        case _:
            return f"{column} {operator} {literal(dialect, value)}"
