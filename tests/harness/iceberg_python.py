"""What pyiceberg needs to be a reader: a way to a table, its form of a filter, and plain values from Arrow's."""

from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
from hdfs_native.fsspec import HdfsFileSystem
from pyarrow.fs import FSSpecHandler, PyFileSystem
from pyiceberg import expressions
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import StaticTable
from pyiceberg.table import Table as OpenTable

from harness.iceberg_tables import InFolder, Table, Where, s3_properties
from harness.iceberg_values import WithNanos

PREDICATES: dict[str, Any] = {
    "=": expressions.EqualTo,
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
    "is null": expressions.IsNull,
    "is not null": expressions.NotNull,
    "is nan": expressions.IsNaN,
    "starts with": expressions.StartsWith,
}


class FileIO(PyArrowFileIO):
    """Arrow's own HDFS client needs an installed Hadoop."""

    def _initialize_hdfs_fs(self, scheme: str, netloc: str | None) -> Any:
        host, _, port = (netloc or "").partition(":")
        return PyFileSystem(FSSpecHandler(HdfsFileSystem(host, int(port))))


def open_table(table: Table) -> OpenTable:
    properties = {**s3_properties(table.s3_endpoint), "py-io-impl": f"{__name__}.FileIO"}
    if isinstance(table, InFolder):
        return StaticTable.from_metadata(table.location, properties)
    with RestCatalog("test", uri=table.url, **properties) as catalog:
        return catalog.load_table(table.name)


def row_filter(where: Where) -> expressions.BooleanExpression:
    result: expressions.BooleanExpression = expressions.AlwaysTrue()
    for column, operator, value in where or []:
        operands = [column] if value is None else [column, value]
        result &= PREDICATES[operator](*operands)
    return result


def plain(scalar: Any) -> Any:
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(kind):
        return {name: plain(item) for name, item in scalar.items()}
    if pa.types.is_map(kind):
        return {plain(entry[0]): plain(entry[1]) for entry in scalar.values}
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return [plain(item) for item in scalar.values]
    if pa.types.is_timestamp(kind):
        count, nanos = divmod(scalar.value * {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}[kind.unit], 1000)
        micros = datetime(1970, 1, 1, tzinfo=UTC if kind.tz else None) + timedelta(microseconds=count)
        return WithNanos(micros, nanos) if nanos else micros
    return str(scalar.as_py()) if kind == pa.uuid() else scalar.as_py()
