"""The readers of Iceberg tables agree on tables that pyiceberg wrote, so that they can judge Hogshead's."""

import json
import math
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from harness.iceberg_catalog import Catalog
from harness.iceberg_child import ReaderError
from harness.iceberg_python import open_table
from harness.iceberg_readers import READERS
from harness.iceberg_tables import InFolder
from harness.iceberg_values import comparable, float32
from harness.kafka import unique

NOON = datetime(2024, 2, 29, 12, 0, 0, 123456)
KEY = UUID("12345678-9abc-4ef0-9234-56789abcdef0")
POINT = {"type": "struct", "fields": [{"id": 101, "name": "x", "type": "double", "required": False}]}
LIST = {"type": "list", "element-id": 102, "element": "long", "element-required": False}
MAP = {"type": "map", "key-id": 103, "key": "int", "value-id": 104, "value": "date", "value-required": False}
# A column's type, and its value in each row. Every row has a file of its own.
COLUMNS = {
    "id": ("int", [0, 1, 2, 3]),
    "flag": ("boolean", [False, True, False, None]),
    "big": ("long", [-(2**63), 1, 2**63 - 1, None]),
    "single": ("float", [-0.0, float32(0.1), math.nan, None]),
    "wide": ("double", [-0.0, math.inf, math.nan, None]),
    "cents": ("decimal(9,2)", [Decimal("-9999999.99"), Decimal("0.00"), Decimal("1.50"), None]),
    "huge": ("decimal(38,10)", [Decimal(f"-{'9' * 28}.{'9' * 10}"), Decimal("1E-10"), Decimal("1.0000000000"), None]),
    "day": ("date", [date.min, NOON.date(), date.max, None]),
    "local": ("timestamp", [datetime.min, NOON, datetime.max, None]),
    "at": ("timestamptz", [*(at.replace(tzinfo=UTC) for at in (datetime.min, NOON, datetime.max)), None]),
    "text": ("string", ["", "it's \\ 100%\n", "ž🍺", None]),
    "key": ("uuid", [UUID(int=0), KEY, UUID(int=2**128 - 1), None]),
    "pair": ("fixed[2]", [b"\0\0", b"ab", b"\xff\xfe", None]),
    "blob": ("binary", [b"", b"\0a", b"\xff", None]),
    "point": (POINT, [{"x": -1.5}, {"x": 2.5}, {"x": None}, None]),
    "items": (LIST, [[], [1, None], [2], None]),
    "days": (MAP, [{}, {1: date.min, 2: None}, {-1: date.max}, None]),
}
# Conditions, and the rows that meet them.
FILTERS = [
    ([("id", ">=", 1), ("id", "<", 3)], [1, 2]),
    ([("flag", "=", True)], [1]),
    ([("big", "<=", -(2**63))], [0]),
    ([("single", "=", float32(0.1))], [1]),
    ([("single", "is nan", None)], [2]),
    ([("wide", "is nan", None)], [2]),
    ([("wide", "<", 1.0)], [0]),
    ([("cents", ">", Decimal("0.00"))], [2]),
    ([("huge", "=", Decimal("1E-10"))], [1]),
    ([("day", "<", date(1, 1, 2))], [0]),
    ([("local", "=", NOON)], [1]),
    ([("at", ">", NOON.replace(tzinfo=UTC))], [2]),
    ([("text", "starts with", "it's \\")], [1]),
    ([("text", "is null", None)], [3]),
    ([("text", "is not null", None)], [0, 1, 2]),
    ([("key", "=", KEY)], [1]),
    ([("pair", "=", b"ab")], [1]),
    ([("blob", ">=", b"\xff")], [2]),
    ([("point.x", ">", 0.0)], [1]),
]
REFUSALS = {
    # Arrow cannot compare UUIDs.
    ("pyiceberg", "key"): "no kernel",
    # With no nested column to read, Spark uses vectors, and then refuses the booleans in Parquet's version 2 pages.
    ("spark", "flag"): "with encoding RLE",
}


def rows_of(columns):
    return [
        dict(zip(columns, row, strict=True)) for row in zip(*(values for _, values in columns.values()), strict=True)
    ]


def write(catalog, columns):
    """A table partitioned by pairs of ids, both in the catalog and as a folder."""
    name = f"db.{unique('table')}"
    fields = [
        {"id": number, "name": column, "type": kind, "required": False}
        for number, (column, (kind, _)) in enumerate(columns.items(), 1)
    ]
    spec = {"fields": [{"source-id": 1, "field-id": 1000, "name": "half", "transform": "truncate[2]"}]}
    catalog.create(name, {"type": "struct", "fields": fields}, spec)
    table = open_table(catalog.table(name))
    for row in rows_of(columns):
        stored = {column: value.bytes if isinstance(value, UUID) else value for column, value in row.items()}
        table.append(pa.Table.from_pylist([stored], table.schema().as_arrow()))
    for file, text in ("v1.metadata.json", json.dumps(catalog.load(name))), ("version-hint.text", "1"):
        with table.io.new_output(f"{table.location()}/metadata/{file}").create() as output:
            output.write(text.encode())
    return catalog.table(name), InFolder(table.location(), catalog.s3_endpoint)


@pytest.fixture(scope="module")
def on_disk(catalog):
    return write(catalog, COLUMNS)


@pytest.fixture(scope="module")
def on_minio(minio, tmp_path_factory):
    with Catalog(tmp_path_factory.mktemp("catalog"), minio.folder().destination, minio.endpoint) as catalog:
        yield write(catalog, COLUMNS)


@pytest.fixture(scope="module")
def on_hdfs(hdfs, tmp_path_factory):
    with (
        Catalog(tmp_path_factory.mktemp("catalog"), hdfs.folder().destination) as catalog,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HADOOP_USER_NAME", hdfs.env["HADOOP_USER_NAME"])
        yield write(catalog, COLUMNS)


@pytest.mark.parametrize("place", ["on_disk", "on_minio", "on_hdfs"])
def test_every_type_is_read_without_loss(iceberg_reader, place, request):
    for table in request.getfixturevalue(place):
        if (iceberg_reader.name, place) == ("duckdb", "on_hdfs"):
            with pytest.raises(ReaderError):
                iceberg_reader.read(table)
        else:
            assert comparable(iceberg_reader.read(table)) == comparable(rows_of(COLUMNS))


def test_times_of_day(iceberg_reader, catalog):
    columns = {"id": ("int", [0, 1]), "clock": ("time", [time.min, time.max])}
    table, _ = write(catalog, columns)
    if iceberg_reader.name == "spark":
        with pytest.raises(ReaderError, match="time"):
            iceberg_reader.read(table)
    else:
        assert iceberg_reader.read(table, [("clock", ">", time(12))]) == rows_of(columns)[1:]


@pytest.mark.parametrize(("where", "ids"), FILTERS, ids=[f"{where[0][0]} {where[0][1]}" for where, _ in FILTERS])
def test_filters(iceberg_reader, on_disk, where, ids):
    table, _ = on_disk
    if refusal := REFUSALS.get((iceberg_reader.name, where[0][0])):
        with pytest.raises(ReaderError, match=refusal):
            iceberg_reader.read(table, where, ["id"])
    else:
        assert comparable(iceberg_reader.read(table, where, ["id"])) == comparable({"id": id_} for id_ in ids)


def test_filters_reach_the_planner(iceberg_reader, catalog):
    """A file that the bounds rule out is not missed."""
    columns = {name: COLUMNS[name] for name in ("id", "at")}
    table, _ = write(catalog, columns)
    opened = open_table(table)
    (task,) = opened.scan("id = 3").plan_files()
    opened.io.delete(task.file.file_path)
    assert iceberg_reader.read(table, [("at", "=", NOON.replace(tzinfo=UTC))]) == [rows_of(columns)[1]]
    with pytest.raises(ReaderError):
        iceberg_reader.read(table)


def test_planned_files(pyiceberg_reader, java_reader, on_disk):
    for reader in pyiceberg_reader, java_reader:
        for table in on_disk:
            assert reader.planned_files(table) == 4
            assert reader.planned_files(table, [("id", ">=", 2)]) == 2
            assert reader.planned_files(table, [("local", "=", NOON)]) == 1


def test_comparable_tells_apart_what_python_does_not():
    values = [0, False, 0.0, -0.0, Decimal("0"), Decimal("0.0"), NOON, NOON.replace(tzinfo=UTC)]
    assert len(set(comparable({"value": value} for value in values))) == len(values)


if "spark_iceberg" in READERS:

    def test_readers_follow_sparks_upkeep(iceberg_reader, spark_iceberg, catalog):
        columns = {name: COLUMNS[name] for name in ("id", "text")}
        for table in write(catalog, columns)[0], write(catalog, columns)[1]:
            assert len(iceberg_reader.read(table)) == 4
            name = spark_iceberg.name_of(table)
            spark_iceberg.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')")
            (compacted,) = spark_iceberg.call("rewrite_data_files", table, "options => map('rewrite-all', 'true')")
            assert compacted["added_data_files_count"] == 2
            spark_iceberg.sql(f"DELETE FROM {name} WHERE id = 0")
            (expired,) = spark_iceberg.call("expire_snapshots", table, "older_than => TIMESTAMP '2999-01-01'")
            assert expired["deleted_data_files_count"] == 4
            assert comparable(iceberg_reader.read(table)) == comparable(rows_of(columns)[1:])
