"""A wrong bound or partition hides rows in silence, so filtered reads are compared with a filter in Python."""

import itertools
import math
import operator
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow.parquet
import pytest
from pyiceberg.conversions import from_bytes

from harness.avro import logical, record_schema
from harness.base import SEED, Record, sized
from harness.iceberg_python import open_table
from harness.iceberg_readers import READERS
from harness.iceberg_setup import (
    FILES_TO_COMPACT,
    bare_output,
    create,
    data_files,
    dead_letters,
    fan_out,
    local_path,
    manifest_count,
    send,
    set_properties,
)
from harness.iceberg_tables import Table
from harness.iceberg_values import comparable, float32

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICK = timedelta(microseconds=1)
MERGE_AT_ONCE = {"commit.manifest.min-count-to-merge": "2"}
COMPARISONS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# Bounds are cut, and must then be rounded up: past a last byte or letter, and over the gap of the surrogates.
PREFIXES = ["", "a" * 15, "a" * 63, "a" * 200, "é" * 31, "a" + "🍺" * 15, "\U0010ffff" * 20, "\ud7ff" * 30, "\x7f" * 70]
LETTERS = "\0az\x7fé\ud7ff\ue000\uffff🍺\U0010ffff"
BYTE_PREFIXES = [b"", b"\0" * 70, b"\x7f" * 63, b"\x80", b"a" + b"\xff" * 70, b"\xff" * 70]


def integer(source, least, most):
    some = source.getrandbits(source.randint(1, most.bit_length()))
    return max(least, min(most, source.choice([least, most, 0, -1, *[some, -some] * 4])))


def decimal(source, precision):
    # The least is one that `truncate` does not take out of range.
    return Decimal(f"{integer(source, 10 - 10**precision, 10**precision - 1)}e-2")


def real(source):
    some = float32(source.uniform(-1, 1) * 10 ** source.randint(-40, 38))
    return source.choice([-math.inf, -0.0, 0.0, math.inf, *[some] * 8])


def instant(source, step=TICK):
    least, most = ((it.replace(tzinfo=UTC) - EPOCH) // step for it in (datetime.min, datetime.max))
    return EPOCH + step * integer(source, least, most)


def text(source):
    return source.choice(PREFIXES) + "".join(source.choices(LETTERS, k=source.randint(0, 3)))


def blob(source):
    return source.choice(BYTE_PREFIXES) + bytes(source.choices(b"\0\x7f\x80\xff", k=source.randint(0, 3)))


# A column's Avro type, and how to draw a value. `inner.n` is in a struct.
COLUMNS = {
    "flag": ("boolean", lambda source: source.random() < 0.5),
    "small": ("int", lambda source: integer(source, -(2**31), 2**31 - 1)),
    "big": ("long", lambda source: integer(source, -(2**63), 2**63 - 1)),
    "single": ("float", real),
    "wide": ("double", real),
    "cents": (logical("bytes", "decimal", precision=9, scale=2), lambda source: decimal(source, 9)),
    "long_cents": (logical("bytes", "decimal", precision=18, scale=2), lambda source: decimal(source, 18)),
    "huge": (logical("bytes", "decimal", precision=38, scale=2), lambda source: decimal(source, 38)),
    "day": (logical("int", "date"), lambda source: instant(source, timedelta(days=1)).date()),
    "at_ms": (logical("long", "timestamp-millis"), lambda source: instant(source, 1000 * TICK)),
    "at_us": (logical("long", "timestamp-micros"), instant),
    "local": (logical("long", "local-timestamp-micros"), lambda source: instant(source).replace(tzinfo=None)),
    "text": ("string", text),
    "blob": ("bytes", blob),
    "key": (logical("string", "uuid"), lambda source: UUID(int=source.getrandbits(128))),
    "inner.n": ("long", lambda source: integer(source, -1000, 1000)),
}
FLAT = [name for name in COLUMNS if name != "inner.n"]
FLOATS = ["single", "wide"]
TIMESTAMPS = ["at_ms", "at_us", "local"]
SCHEMA = record_schema(
    "Row",
    id="int",
    part="int",
    **{name: ["null", COLUMNS[name][0]] for name in FLAT},
    inner=["null", record_schema("Inner", before="string", n=["null", "long"])],
)
WIDTHS = {"small": 16, "big": 16, "cents": 10, "long_cents": 10, "huge": 10, "text": 17, "blob": 2, "inner.n": 7}
SPECS = {
    "identity": [name for name in FLAT if name not in ("key", *FLOATS)],
    "floats": FLOATS,
    "nested": ["inner.n"],
    "uuid": ["key"],
    "bucket": [f"bucket(1000, {name})" for name in COLUMNS if name not in ("flag", *FLOATS)],
    "truncate": [f"truncate({width}, {name})" for name, width in WIDTHS.items()],
    **{unit: [f"{unit}({name})" for name in ["day", *TIMESTAMPS]] for unit in ("year", "month", "day")},
    "hour": [f"hour({name})" for name in TIMESTAMPS],
}


class Landed(NamedTuple):
    table: Table
    #: With `inner.n` as a key.
    rows: list[Record]
    #: Those that are worth a filter.
    columns: list[str]


def stored(value):
    """As Iceberg counts it."""
    match value:
        case datetime():
            return (value.replace(tzinfo=UTC) - EPOCH) // TICK
        case date():
            return (value - EPOCH.date()).days
        case _:
            return value


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def can_be_rounded_up(value):
    """A long value is cut. If what is left is the greatest there is, a file may go without bounds."""
    if isinstance(value, str):
        return not value.startswith("\U0010ffff" * 16)
    return not (isinstance(value, bytes) and value.startswith(b"\xff" * 16))


def random_rows(source, count, parts):
    """Each part has a narrow range of each column. Nulls and NaNs are rare in some parts, and the rule in others."""
    rows: list[Record] = [{"id": id_, "part": id_ * parts // count} for id_ in range(count)]
    for name, (_, draw) in COLUMNS.items():
        values = sorted(draw(source) for _ in rows)
        for part in source.sample(range(parts), parts):
            nulls, nans = source.choice([0, 0, 0.2, 0.2, 0.9]), source.choice([0, 0, 0.1, 0.9])
            for row in source.sample([row for row in rows if row["part"] == part], count // parts):
                row[name] = values.pop()
                if name in FLOATS and source.random() < nans:
                    row[name] = math.nan
                if source.random() < nulls:
                    row[name] = None
    return rows


def send_rows(output, rows):
    def record(row):
        is_absent = row["inner.n"] is None and row["id"] % 2
        inner = None if is_absent else {"before": "x" * row["id"], "n": row["inner.n"]}
        return row | {name: stored(row[name]) for name in ("at_us", "local")} | {"inner": inner}

    send(output, SCHEMA, (record(row) | {"at_ms": row["at_ms"] and stored(row["at_ms"]) // 1000} for row in rows))


@pytest.fixture(scope="module")
def landed(kafka, catalog, tmp_path_factory):
    """By name: a table for each transform, and the same rows as they land and after upkeep."""
    source, tables = random.Random(SEED), {}
    with bare_output(kafka, catalog, tmp_path_factory.mktemp("transforms")) as output:
        rows, job = random_rows(source, sized(18, 60), parts=3), output.job
        made = fan_out(output, {name: {"partition": spec} for name, spec in SPECS.items()})
        for part in range(3):
            send_rows(output, [row for row in rows if row["part"] == part])
            job.run()
            for table in made.values():
                set_properties(catalog, table.name, MERGE_AT_ONCE)
        assert dead_letters(output) == []
        for name, spec in SPECS.items():
            columns = [field.rstrip(")").replace("(", " ").split()[-1] for field in spec]
            tables[name] = Landed(made[name], rows, columns)
            assert manifest_count(tables[name].table) == 2

    with bare_output(kafka, catalog, tmp_path_factory.mktemp("bounds"), FILES_TO_COMPACT) as output:
        parts, job = sized(3, 6), output.job
        rows = random_rows(source, 3 * FILES_TO_COMPACT * parts, parts)
        job.output["partition"] = ["part"]
        made = fan_out(output, {"landed": {"upkeep": False}, "compacted": {}})
        for part in range(parts):
            send_rows(output, [row for row in rows if row["part"] == part])
            job.run()
            set_properties(catalog, made["compacted"].name, MERGE_AT_ONCE)
        tables |= {name: Landed(table, rows, list(COLUMNS)) for name, table in made.items()}
        assert len(data_files(tables["landed"].table)) >= parts * FILES_TO_COMPACT
        assert len(data_files(tables["compacted"].table)) < parts * FILES_TO_COMPACT
        yield tables


TABLES = [*SPECS, "landed", "compacted"]
# Whoever wrote the table, Trino refuses an identity partition of a nested field, and reads one of infinity as 0.0.
UNREADABLE = {("trino_iceberg", "nested"), ("trino_iceberg", "floats")}
READERS_AND_TABLES = [it for it in itertools.product(READERS, TABLES) if it not in UNREADABLE]


def rows_in(file, landed):
    ids = pyarrow.parquet.ParquetFile(local_path(file.file_path)).read(["id"])["id"].to_pylist()
    return [landed.rows[id_] for id_ in ids]


def random_condition(source, landed, name):
    """Most have a value that some row has, since a wrong bound shows at a file's extremes."""
    values = [row[name] for row in landed.rows if row[name] is not None and not is_nan(row[name])]
    value = source.choice(values) if values and source.random() < 0.8 else COLUMNS[name][1](source)
    if name == "single" and math.isinf(value):
        value = math.copysign(float32(3.4028234e38), value)  # A literal is a double, and Java finds no float for this.
    # Readers do not agree on the order of UUIDs.
    operators = ["="] * 4 if name in ("flag", "key") else [*COMPARISONS, "=", "=", "="]
    special = ["is nan"] * 2 if name in FLOATS else ["starts with"] * 3 if name == "text" else []
    chosen = source.choice([*operators, *special, "is null", "is not null"])
    if chosen == "starts with":
        value = value[: source.randint(1, len(value) + 1)]
    return name, chosen, None if chosen.startswith("is ") else value


def meets(row, condition) -> bool | None:
    """None where readers differ: whether NaN is greatest, and whether -0.0 is 0.0."""
    name, chosen, wanted = condition
    value: Any = row[name]
    match chosen:
        case "is null" | "is not null":
            return (value is None) == (chosen == "is null")
        case _ if value is None:
            return False
        case "is nan":
            return is_nan(value)
        case "starts with":
            return value.startswith(wanted)
        case ">" | ">=" if is_nan(value):
            return None
        case _ if name in FLOATS and value == wanted and math.copysign(1, value) != math.copysign(1, wanted):
            return None
        case _:
            return COMPARISONS[chosen](value, wanted)


@pytest.mark.parametrize(("iceberg_reader", "name"), READERS_AND_TABLES, indirect=["iceberg_reader"])
def test_a_full_read_has_every_value(landed, iceberg_reader, name):
    rows = iceberg_reader.read(landed[name].table)
    for row in rows:
        row["inner.n"] = (row.pop("inner") or {}).get("n")
    for column in COLUMNS:
        found, sent = ([{row["id"]: row[column]} for row in side] for side in (rows, landed[name].rows))
        assert comparable(found) == comparable(sent), column


@pytest.mark.parametrize(("iceberg_reader", "name"), READERS_AND_TABLES, indirect=["iceberg_reader"])
def test_a_filtered_read_is_the_full_read_filtered(landed, iceberg_reader, name):
    source, table = random.Random(f"{SEED} {name} {iceberg_reader.name}"), landed[name]
    # pyiceberg cannot compare UUIDs, as test_iceberg_readers.py shows.
    columns = [it for it in table.columns if (iceberg_reader.name, it) != ("pyiceberg", "key")]
    if (iceberg_reader.name, name) == ("duckdb", "truncate"):
        # In pyiceberg's tables too, it fails to truncate a decimal of 9 digits, and loses rows by one of 38.
        columns = [it for it in columns if it not in ("cents", "huge")]
    wrong = []
    for column in columns * sized(1, 2):
        condition = random_condition(source, table, column)
        where = [condition]
        if iceberg_reader.name == "java" and condition[1] in ("<", "<="):
            where.append((column, "is not null", None))  # Its filter of rows takes null for the least value.
        found = [row["id"] for row in iceberg_reader.read(table.table, where, ["id"])]
        free = {row["id"] for row in table.rows if meets(row, condition) is None}
        expected = [row["id"] for row in table.rows if meets(row, condition)]
        if sorted(id_ for id_ in found if id_ not in free) != expected:
            wrong.append(f"{condition}: lacks {set(expected) - set(found)}, adds {set(found) - set(expected) - free}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", TABLES)
def test_each_files_counts_and_bounds_hold_for_its_rows(landed, name):
    schema = open_table(landed[name].table).schema()
    for file in data_files(landed[name].table):
        rows = rows_in(file, landed[name])
        assert (file.record_count, file.file_size_in_bytes) == (len(rows), local_path(file.file_path).stat().st_size)
        for column in COLUMNS:
            field, values = schema.find_field(column), [stored(row[column]) for row in rows]
            id_, nans = field.field_id, sum(map(is_nan, values))
            assert (file.value_counts[id_], file.null_value_counts[id_]) == (len(rows), values.count(None)), column
            assert file.nan_value_counts.get(id_, nans) == nans, column
            ordered = [value for value in values if value is not None and not is_nan(value)]
            if ordered and not nans and column != "key":
                if id_ in file.lower_bounds or can_be_rounded_up(max(ordered)):
                    assert from_bytes(field.field_type, file.lower_bounds[id_]) <= min(ordered), column
                if id_ in file.upper_bounds or can_be_rounded_up(max(ordered)):
                    assert from_bytes(field.field_type, file.upper_bounds[id_]) >= max(ordered), column
            else:
                assert id_ not in file.lower_bounds.keys() | file.upper_bounds.keys(), column


@pytest.mark.parametrize("name", SPECS)
def test_each_files_partition_is_pyicebergs_transform_of_its_rows(landed, name):
    opened = open_table(landed[name].table)
    for file in data_files(landed[name].table):
        for index, (field, column) in enumerate(zip(opened.spec().fields, landed[name].columns, strict=True)):
            transform = field.transform.transform(opened.schema().find_type(field.source_id))
            for row in rows_in(file, landed[name]):
                expected = transform(stored(row[column]))
                assert comparable([{column: file.partition[index]}]) == comparable([{column: expected}])


@pytest.mark.parametrize("name", [name for name in TABLES if name != "uuid"])
def test_no_manifests_summary_hides_a_file(landed, name):
    """A manifest of partitions by UUID has no summary."""
    opened = open_table(landed[name].table)
    fields = opened.spec().partition_type(opened.schema()).fields
    for manifest in opened.current_snapshot().manifests(opened.io):
        partitions = [entry.data_file.partition for entry in manifest.fetch_manifest_entry(opened.io)]
        for index, (field, summary) in enumerate(zip(fields, manifest.partitions, strict=True)):
            values = [partition[index] for partition in partitions]
            assert summary.contains_null or None not in values, field
            assert summary.contains_nan is not False or not any(map(is_nan, values)), field
            for value in values:
                if value is not None and not is_nan(value):
                    bounds = summary.lower_bound, summary.upper_bound
                    lower, upper = (from_bytes(field.field_type, bound) for bound in bounds)
                    assert lower <= value <= upper, field


@pytest.mark.parametrize("name", ["landed", "compacted"])
def test_bounds_let_readers_skip_files(landed, pyiceberg_reader, java_reader, name):
    table, rows, _ = landed[name]
    count = len(data_files(table))
    for column in COLUMNS.keys() - {"flag", "key", *FLOATS}:
        least = min(row[column] for row in rows if row[column] is not None)
        for reader in pyiceberg_reader, java_reader:
            assert 0 < reader.planned_files(table, [(column, "<=", least)]) < count, column


@pytest.fixture
def output(kafka, catalog, tmp_path):
    with bare_output(kafka, catalog, tmp_path) as made:
        yield made


def test_buckets_let_readers_skip_files_that_have_no_bounds(output, pyiceberg_reader, java_reader):
    create(output, {"id": "long"}, [], [("bucket[4]", "id")], {"write.metadata.metrics.default": "none"})
    send(output, record_schema("Row", id="long"), ({"id": id_} for id_ in range(40)))
    output.job.run()
    for reader in pyiceberg_reader, java_reader:
        assert reader.planned_files(output.table(), [("id", "=", 7)]) < reader.planned_files(output.table())
        assert reader.read(output.table(), [("id", "=", 7)]) == [{"id": 7}]


def test_a_partition_out_of_range_is_a_dead_letter(output):
    output.job.output["partition"] = ["truncate(10, small)", "truncate(10, cents)", "hour(at_us)", "text"]
    good = {"small": 0, "cents": Decimal(0), "at_us": 0, "text": "x" * 1024}
    bad = {"small": -(2**31), "cents": Decimal("-9999999.99"), "at_us": 2**63 - 1, "text": "x" * 1025}
    schema = record_schema("Row", id="int", **{name: COLUMNS[name][0] for name in good})
    send(output, schema, [good | {"id": 0, name: value} for name, value in bad.items()] + [good | {"id": 1}])
    output.job.run()
    assert output.ids() == [1]
    for name, error in zip(bad, dead_letters(output), strict=True):
        assert f"its partition `{name}" in error
