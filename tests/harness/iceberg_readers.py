"""Five readers of Iceberg tables that we did not write, behind one interface. iceberg_values.py describes the values.

Each loads the table anew for every call, and gives the conditions to its own planner.
"""

import base64
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness.base import Record, sized
from harness.iceberg_child import Child, ReaderError
from harness.iceberg_python import open_table, plain, row_filter
from harness.iceberg_sql import identifier, literal, select
from harness.iceberg_tables import S3_KEY, InCatalog, InFolder, Table, Where, s3_properties
from harness.iceberg_values import encode, float32, parse_timestamp
from harness.servers import Server
from harness.trino import TrinoError, query

#: The fixtures of the readers that this run has time for. `iceberg_reader` gives each in turn.
READERS = ["pyiceberg_reader", "java_reader", *sized([], ["spark_iceberg", "duckdb_iceberg", "trino_iceberg"])]
#: The one table of servers/iceberg/FolderCatalog.java.
FOLDER_TABLE = "db.folder"


class Reader(ABC):
    name: str

    @abstractmethod
    def read(self, table: Table, where: Where = None, columns: Sequence[str] | None = None) -> list[Record]:
        """The rows, in any order, with all of the top-level columns or those named. Raises ReaderError."""


class PyIcebergReader(Reader):
    """Refuses equality deletes, Avro data files, and to compare a UUID."""

    name = "pyiceberg"

    def read(self, table: Table, where: Where = None, columns: Sequence[str] | None = None) -> list[Record]:
        try:
            found = open_table(table).scan(row_filter(where), tuple(columns or ["*"])).to_arrow()
        except Exception as error:  # Its errors have no common class.
            raise ReaderError(repr(error)) from error
        names = found.column_names
        return [dict(zip(names, map(plain, row), strict=True)) for row in zip(*found.columns, strict=True)]

    def planned_files(self, table: Table, where: Where = None) -> int:
        """How many data files are left after pruning by partitions and bounds."""
        return len(list(open_table(table).scan(row_filter(where)).plan_files()))


class JavaReader(Reader):
    """Iceberg's generic reader. In a condition, -0.0 is less than 0.0, NaN is greatest, and UUIDs are signed."""

    name = "java"

    def __init__(self, state: Path) -> None:
        self.child = Child(self.name, state)

    def read(self, table: Table, where: Where = None, columns: Sequence[str] | None = None) -> list[Record]:
        return list(self._ask("read", table, where, columns))

    def planned_files(self, table: Table, where: Where = None) -> int:
        """How many data files are left after pruning by partitions and bounds."""
        return int(self._ask("plan", table, where, None))

    def close(self) -> None:
        self.child.close()

    def _ask(self, action: str, table: Table, where: Where, columns: Sequence[str] | None) -> Any:
        return self.child.ask(
            {
                "action": action,
                "catalog": _java_catalog(table),
                "table": _java_name(table),
                "where": [[column, operator, encode(value)] for column, operator, value in where or []],
                "columns": columns or [],
            }
        )


class SparkReader(Reader):
    """Refuses `time`, nanoseconds and booleans encoded with RLE. It can change any table but a folder on S3."""

    name = "spark"

    def __init__(self, state: Path) -> None:
        self.child = Child(self.name, state)
        self._catalogs: list[dict[str, str]] = []

    def read(self, table: Table, where: Where = None, columns: Sequence[str] | None = None) -> list[Record]:
        return self.sql(select("spark", self.name_of(table), where, columns))

    def sql(self, text: str) -> list[Record]:
        """Name tables with `name_of`."""
        return list(self.child.ask({"sql": text}))

    def name_of(self, table: Table) -> str:
        return identifier("spark", self._catalog(table), *_java_name(table).split("."))

    def call(self, procedure: str, table: Table, *arguments: str) -> list[Record]:
        """As in `call("expire_snapshots", table, "retain_last => 1")`."""
        listed = ", ".join([f"table => {literal('spark', self.name_of(table))}", *arguments])
        return self.sql(f"CALL {self._catalog(table)}.system.{procedure}({listed})")

    def close(self) -> None:
        self.child.close()

    def _catalog(self, table: Table) -> str:
        properties = {**_java_catalog(table), "cache-enabled": "false"}
        if properties in self._catalogs:
            return f"catalog{self._catalogs.index(properties)}"
        name = f"catalog{len(self._catalogs)}"
        self.sql(f"SET spark.sql.catalog.{name} = org.apache.iceberg.spark.SparkCatalog")
        for key, value in properties.items():
            self.sql(f"SET `spark.sql.catalog.{name}.{key}` = `{value}`")
        self._catalogs.append(properties)
        return name


class DuckDbReader(Reader):
    """Refuses HDFS and Avro data files. Its Python client cuts nanoseconds to microseconds."""

    name = "duckdb"

    def __init__(self, state: Path) -> None:
        self.child = Child(self.name, state)

    def read(self, table: Table, where: Where = None, columns: Sequence[str] | None = None) -> list[Record]:
        self.sql(
            f"CREATE OR REPLACE SECRET minio (TYPE s3, KEY_ID '{S3_KEY}', SECRET '{S3_KEY}', REGION 'us-east-1', "
            f"ENDPOINT '{table.s3_endpoint.removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
        )
        if isinstance(table, InFolder):
            return self.sql(select("duckdb", f"iceberg_scan({literal('duckdb', table.location)})", where, columns))
        self.sql("DETACH DATABASE IF EXISTS lake")
        self.sql(
            f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{table.url}', AUTHORIZATION_TYPE 'none', "
            "ACCESS_DELEGATION_MODE 'none')"
        )
        return self.sql(select("duckdb", identifier("duckdb", "lake", *table.name.rsplit(".", 1)), where, columns))

    def sql(self, text: str) -> list[Record]:
        return list(self.child.ask({"sql": text}))

    def close(self) -> None:
        self.child.close()


class TrinoReader(Reader):
    """Refuses format version 3, and has columns' names in lower case."""

    name = "trino"

    def __init__(self, state: Path) -> None:
        self.server = Server.script("trino", state, TRINO_CONNECTOR="iceberg")
        self.server.start()
        self._catalogs: list[dict[str, str]] = []
        self._registered = 0

    def read(self, table: Table, where: Where = None, columns: Sequence[str] | None = None) -> list[Record]:
        source = self._register(table) if isinstance(table, InFolder) else self._name_of(table)
        return self.sql(select("trino", source, where, columns))

    def sql(self, text: str) -> list[Record]:
        try:
            return query(self.server.address, text, _trino_value)
        except TrinoError as error:
            raise ReaderError(str(error)) from None

    def close(self) -> None:
        self.server.stop()

    def _name_of(self, table: InCatalog) -> str:
        catalog = self._catalog(table, {"iceberg.catalog.type": "rest", "iceberg.rest-catalog.uri": table.url})
        return identifier("trino", catalog, *table.name.rsplit(".", 1))

    def _register(self, table: InFolder) -> str:
        """Trino cannot follow a hint. pyiceberg does, and the file that it finds goes into a metastore."""
        found = open_table(table)
        properties = {
            "iceberg.catalog.type": "testing_file_metastore",
            "hive.metastore.catalog.dir": f"file://{self.server.state}/metastore",
            "iceberg.register-table-procedure.enabled": "true",
        }
        catalog = self._catalog(table, properties)
        self._registered += 1
        name = f"folder{self._registered}"
        self.sql(f"CREATE SCHEMA IF NOT EXISTS {catalog}.db")
        arguments = "db", name, found.location(), found.metadata_location.rpartition("/")[2]
        self.sql(f"CALL {catalog}.system.register_table({', '.join(literal('trino', text) for text in arguments)})")
        return f"{catalog}.db.{name}"

    def _catalog(self, table: Table, properties: dict[str, str]) -> str:
        properties = {
            **properties,
            "hive.s3.endpoint": table.s3_endpoint,
            "hive.s3.path-style-access": "true",
            "hive.s3.aws-access-key": S3_KEY,
            "hive.s3.aws-secret-key": S3_KEY,
        }
        if properties not in self._catalogs:
            listed = ", ".join(f'"{key}" = {literal("trino", value)}' for key, value in properties.items())
            self.sql(f"CREATE CATALOG catalog{len(self._catalogs)} USING iceberg WITH ({listed})")
            self._catalogs.append(properties)
        return f"catalog{self._catalogs.index(properties)}"


def _java_catalog(table: Table) -> dict[str, str]:
    s3 = s3_properties(table.s3_endpoint)
    if isinstance(table, InFolder):
        return {"catalog-impl": "FolderCatalog", "folder": table.location, **s3}
    return {"type": "rest", "uri": table.url, "rest-metrics-reporting-enabled": "false", **s3}


def _java_name(table: Table) -> str:
    return FOLDER_TABLE if isinstance(table, InFolder) else table.name


def _trino_value(signature: Record, value: Any) -> Any:
    """The key of a map comes as text, whatever its type."""
    inner = [argument["value"] for argument in signature["arguments"]]
    match signature["rawType"]:
        case _ if value is None:
            return None
        case "array":
            return [_trino_value(inner[0], item) for item in value]
        case "map":
            return {_trino_value(inner[0], key): _trino_value(inner[1], item) for key, item in value.items()}
        case "row":
            fields = zip(inner, value, strict=True)
            return {field["fieldName"]["name"]: _trino_value(field["typeSignature"], item) for field, item in fields}
        case "boolean":
            return value in (True, "true")
        case "integer" | "bigint":
            return int(value)
        case "real":
            return float32(float(value))
        case "double":
            return float(value)
        case "decimal":
            return Decimal(value)
        case "varbinary":
            return base64.b64decode(value)
        case "date":
            return date.fromisoformat(value)
        case "time":
            return time.fromisoformat(value)
        case "timestamp" | "timestamp with time zone":
            return parse_timestamp(value.replace(" UTC", "Z"))
        case _:
            return value
