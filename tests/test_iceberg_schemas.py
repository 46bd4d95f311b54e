"""A table's schema follows its topic with no restart, and what other engines have made of the table is respected."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import StringType

from harness.avro import container, logical, record_schema
from harness.iceberg_python import open_table
from harness.iceberg_readers import READERS
from harness.iceberg_setup import (
    AllReaders,
    append,
    bare_output,
    column_types,
    create,
    data_files,
    dead_letters,
    local_path,
    partitioning,
    send,
    set_properties,
)
from harness.iceberg_values import WithNanos, comparable
from harness.kafka import Message

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
NOON_MS = 1_772_366_400_000
MILLIS, NANOS = logical("long", "timestamp-millis"), logical("long", "timestamp-nanos")


def decimal(precision, scale=2):
    return logical("bytes", "decimal", precision=precision, scale=scale)


def array(items):
    return {"type": "array", "items": items}


def row_schema(**fields):
    return record_schema("Row", id="long", **fields)


@pytest.fixture
def readers(request):
    return AllReaders(map(request.getfixturevalue, READERS))


@pytest.fixture
def output(kafka, catalog, tmp_path):
    with bare_output(kafka, catalog, tmp_path) as made:
        yield made


@pytest.fixture(params=["catalog", "folder"])
def anywhere(request, kafka, catalog, tmp_path):
    with bare_output(kafka, catalog if request.param == "catalog" else None, tmp_path) as made:
        yield made


class Live:
    """A running daemon, which is given records with the ids 0, 1 and so on."""

    def __init__(self, output):
        self.output, self.daemon, self.count = output, output.job.start(), 0

    def land(self, schema, **values):
        """Returns once the record is in the table."""
        send(self.output, schema, [{"id": self.count, **values}])
        self.count += 1
        records = "hogshead_iceberg_records_total"
        self.daemon.wait_for("the record", lambda: self.daemon.metric(records) >= self.count or self._refuse_letters())

    def land_until(self, is_done, schema, **values):
        """For what the daemon learns only at its next look at the table."""
        self.daemon.wait_for("the table to be followed", lambda: self.land(schema, **values) or is_done())

    def _refuse_letters(self):
        assert dead_letters(self.output) == []


def assert_columns(reader, table, **columns):
    """Each has its values in the order of the ids, and there is no other."""
    rows = sorted(reader.read(table), key=lambda row: row["id"])
    found = {name: [row[name] for row in rows] for name in rows[0] if name != "id"}
    assert comparable([found]) == comparable([columns])


def test_columns_are_added_and_widened(anywhere, readers):
    def schema(whole, real, digits, **more):
        inner = record_schema("Inner", n=whole, **more)
        return row_schema(n=whole, x=real, cents=decimal(digits), inner=inner, items=array(whole), **more)

    narrow = {"n": -1, "x": 0.5, "cents": Decimal("-1.50"), "inner": {"n": -1}, "items": [-1]}
    wide = {"n": 2**40, "x": 0.1, "cents": Decimal(f"{10**20}.00"), "inner": {"n": 2**40, "s": "b"}, "items": [2**40]}
    anywhere.job.output["partition"] = ["truncate(10, n)", "bucket(8, inner.n)", "cents"]
    live, table = Live(anywhere), anywhere.table()
    live.land(schema("int", "float", 5), **narrow)
    live.land(schema("long", "double", 30, s="string"), **wide, s="a")
    live.land(schema("int", "float", 5), **narrow)
    live.land(schema("int", "float", 12), **narrow)
    assert live.daemon.metric("hogshead_iceberg_sibling_columns") == 0
    old, new = narrow | {"inner": {"n": -1, "s": None}, "s": None}, wide | {"s": "a"}
    assert_columns(readers, table, **{name: [old[name], new[name], old[name], old[name]] for name in old})
    for name, value in {"n": -1, "inner.n": -1, "x": 0.5, "cents": Decimal("-1.50")}.items():
        # Trino cannot filter a file by a `float` that has since been widened, also one of pyiceberg's.
        able = readers.without("trino") if name == "x" else readers
        assert sorted(row["id"] for row in able.read(table, [(name, "=", value)], ["id"])) == [0, 2, 3]
    types = column_types(table)
    assert [types[name] for name in ("n", "x", "cents", "items.element")] == [
        "long",
        "double",
        "decimal(30, 2)",
        "long",
    ]


def test_a_forbidden_change_goes_to_a_sibling(output, readers):
    live = Live(output)
    changes = [
        ("long", 1),
        ("string", "two"),
        ("double", 3.0),
        (decimal(5), Decimal("4.00")),
        (array("int"), [5]),
        (["long", "string"], "six"),
        ("int", 7),
        (["null", "string"], "eight"),
    ]
    for of, value in changes:
        live.land(row_schema(amount=of), amount=value)
    assert live.daemon.metric("hogshead_iceberg_sibling_columns") == 5
    rows = sorted(readers.read(output.table()), key=lambda row: row.pop("id"))
    assert [{name: value for name, value in row.items() if value is not None} for row in rows] == [
        {"amount": 1},
        {"amount__string": "two"},
        {"amount__double": 3.0},
        {"amount__decimal_2": Decimal("4.00")},
        {"amount__list_int": [5]},
        {"amount__struct": {"long": None, "string": "six"}},
        {"amount": 7},
        {"amount__string": "eight"},
    ]


def test_changes_inside_structs_lists_and_unions(output, readers):
    def schema(either, **fields):
        items, values = array(record_schema("Item", **fields)), record_schema("Value", **fields)
        return row_schema(items=items, named={"type": "map", "values": values}, either=either)

    live = Live(output)
    live.land(schema(["long", "string"], a="int"), items=[{"a": 1}], named={"k": {"a": 1}}, either=1)
    changed = {"b": True, "a": "x"}
    live.land(schema(["boolean", "long"], b="boolean", a="string"), items=[changed], named={"k": changed}, either=True)
    first, second = {"a": 1, "b": None, "a__string": None}, {"a": None, "b": True, "a__string": "x"}
    assert_columns(
        readers,
        output.table(),
        items=[[first], [second]],
        named=[{"k": first}, {"k": second}],
        either=[{"long": 1, "string": None, "boolean": None}, {"long": None, "string": None, "boolean": True}],
    )


def test_a_timestamp_may_change_its_unit(output, java_reader):
    live = Live(output)
    for of in MILLIS, NANOS, logical("long", "timestamp-micros"):
        live.land(row_schema(at=of), at=1_001)
    times = [datetime.fromtimestamp(0, UTC) + timedelta(microseconds=count) for count in (1_001_000, 1, 1_001)]
    assert_columns(java_reader, output.table(), at=times, at__nanos=[None, 1, None])


def test_aliases_and_letter_case_are_followed(output, java_reader):
    renamed = row_schema(total="long")
    renamed["fields"][1]["aliases"] = ["amount"]
    live = Live(output)
    live.land(row_schema(amount="long"), amount=1)
    live.land(renamed, total=2)
    live.land(row_schema(AMOUNT="long"), AMOUNT=3)
    assert_columns(java_reader, output.table(), amount=[1, 2, 3])


def test_names_that_differ_only_in_case_are_dead_letters(output):
    send(output, row_schema(name="int", Name="int"), [{"id": 0, "name": 1, "Name": 2}])
    send(output, row_schema(inner=record_schema("Inner", a="int", A="int")), [{"id": 1, "inner": {"a": 1, "A": 2}}])
    send(output, row_schema(name="int"), [{"id": 2, "name": 1}])
    output.job.run()
    assert column_types(output.table()) == {"id": "long", "name": "int"}
    assert output.ids() == [2]
    assert ["letter case" in error for error in dead_letters(output)] == [True, True]


def test_another_engines_renames_are_followed(output, readers):
    inner = record_schema("Inner", a="int")
    live = Live(output)
    live.land(row_schema(amount="long", inner=inner), amount=1, inner={"a": 1})
    with open_table(output.table()).update_schema() as update:
        update.rename_column("amount", "total").rename_column("inner.a", "b")
    live.land(row_schema(amount="long", inner=inner), amount=2, inner={"a": 2})
    live.land(row_schema(inner=inner, amount="long", more="int"), amount=3, inner={"a": 3}, more=3)
    assert_columns(readers, output.table(), total=[1, 2, 3], inner=[{"b": 1}, {"b": 2}, {"b": 3}], more=[None, None, 3])


def test_a_dropped_column_stays_dropped_until_it_is_added_again(output, java_reader):
    schema, live = row_schema(secret="string", more="int"), Live(output)
    live.land(row_schema(secret="string"), secret="old")
    with open_table(output.table()).update_schema() as update:
        update.delete_column("secret")
    live.land(schema, secret="left out", more=1)
    assert_columns(java_reader, output.table(), more=[None, 1])
    assert not any(b"left out" in local_path(it.file_path).read_bytes() for it in data_files(output.table()))

    with open_table(output.table()).update_schema() as update:
        update.add_column("secret", StringType())
    live.land_until(lambda: java_reader.read(output.table(), [("secret", "=", "new")]), schema, secret="new", more=2)
    assert {row["secret"] for row in java_reader.read(output.table())} == {None, "new"}
    assert output.ids() == list(range(live.count))


def test_another_engines_partition_spec_is_taken_up(output, readers):
    def unpartitioned():
        return sum(len(file.partition) == 0 for file in data_files(table))

    schema, live, table = row_schema(kind="string"), Live(output), output.table()
    live.land(schema, kind="a")
    with open_table(table).update_spec() as update:
        update.add_field("kind", IdentityTransform())
    live.land_until(lambda: any(file.spec_id == 1 for file in data_files(table)), schema, kind="a")
    assert {file.partition[0] for file in data_files(table) if file.spec_id == 1} == {"a"}

    with open_table(table).update_spec() as update:
        update.remove_field("kind")
    with open_table(table).update_schema() as update:
        update.rename_column("kind", "sort")
    before = unpartitioned()
    live.land_until(lambda: unpartitioned() > before, schema, kind="a")
    assert len(readers.read(table, [("sort", "=", "a")])) == live.count


def test_another_engines_metrics_properties_are_followed(output, catalog):
    def measured(file):
        return set(file.value_counts), set(file.lower_bounds)

    properties = {"write.metadata.metrics.default": "counts", "write.metadata.metrics.column.id": "full"}
    create(output, {"id": "long", "a": "string", "b": "string"}, properties=properties)
    schema, live, table = row_schema(a="string", b="string"), Live(output), output.table()
    live.land(schema, a="x", b="y")
    assert [measured(file) for file in data_files(table)] == [({1, 2, 3}, {1})]
    set_properties(catalog, output.name, {"write.metadata.metrics.column.b": "none"})
    live.land_until(lambda: ({1, 2}, {1}) in map(measured, data_files(table)), schema, a="x", b="y")


def test_a_tables_limit_on_the_length_of_bounds_is_followed(output):
    """People set it to keep whole values out of the metadata."""
    create(output, {"id": "long", "a": "string"}, properties={"write.metadata.metrics.column.a": "truncate(2)"})
    send(output, row_schema(a="string"), [{"id": 0, "a": "abcdef"}])
    output.job.run()
    (file,) = data_files(output.table())
    assert (file.lower_bounds[2], file.upper_bounds[2]) == (b"ab", b"ac")


def test_an_existing_tables_types_and_partitions_are_honoured(output, pyiceberg_reader, java_reader):
    """Spark and DuckDB refuse `timestamptz_ns`, and Trino its version."""
    key = UUID(int=7)
    # The table's type, the topic's, what is sent, and what is read.
    columns = {
        "clock_ms": ("time", logical("int", "time-millis"), 1_001, time(0, 0, 1, 1_000)),
        "clock_us": ("time", logical("long", "time-micros"), time.max, time.max),
        "pair": ("fixed[2]", {"type": "fixed", "name": "Pair", "size": 2}, b"\xff\0", b"\xff\0"),
        "key": ("string", logical("string", "uuid"), key, str(key)),
        "at": ("timestamptz_ns", NANOS, NOON_MS * 10**6 + 7, WithNanos(NOON, 7)),
        "big": ("long", "int", -1, -1),
        "wide": ("double", "float", 0.5, 0.5),
        "cents": ("decimal(30, 2)", decimal(4), Decimal("-0.01"), Decimal("-0.01")),
    }
    types = {"theirs": "string", "id": "long"} | {name: column[0] for name, column in columns.items()}
    # Java cannot read an identity partition of `fixed`, also where pyiceberg wrote it.
    spec = [("identity", "clock_ms"), ("bucket[99]", "pair"), ("bucket[99]", "key"), ("bucket[99]", "big")]
    spec += [("identity", "wide"), ("truncate[10]", "cents"), ("hour", "at"), ("void", "id")]
    create(output, types, ["id", "pair"], spec, {"format-version": "3"})
    output.job.output["partition"] = ["id"]
    schema = row_schema(**{name: column[1] for name, column in reversed(columns.items())})
    send(output, schema, [{"id": 0} | {name: column[2] for name, column in columns.items()}])
    output.job.run()
    assert (column_types(output.table()), partitioning(output.table())) == (types, spec)
    expected = [{"id": 0, "theirs": None} | {name: column[3] for name, column in columns.items()}]
    for reader in pyiceberg_reader, java_reader:
        assert reader.read(output.table()) == expected
    for name in columns:
        assert java_reader.read(output.table(), [(name, "=", expected[0][name])]) == expected, name


def test_required_columns(output, readers):
    inner = {"type": "struct", "fields": [{"id": 10, "name": "n", "type": "int", "required": True}]}
    items = {"type": "list", "element-id": 11, "element": "int", "element-required": True}
    create(output, {"id": "long", "name": "string", "inner": inner, "items": items}, ["id", "name", "items"])
    theirs = {"id": 0, "name": "theirs", "inner": None, "items": []}
    append(output.table(), [theirs])
    schema = row_schema(
        name=["null", "string"],
        inner=["null", record_schema("Inner", n=["null", "int"])],
        items=["null", array(["null", "int"])],
    )
    good = [
        {"id": 1, "name": "", "inner": {"n": 1}, "items": [1, 2]},
        {"id": 2, "name": "b", "inner": None, "items": []},
    ]
    bad = [("name", None), ("inner", {"n": None}), ("items", None), ("items", [1, None])]
    send(output, schema, [good[0], *(good[0] | {name: value} for name, value in bad), good[1]])
    send(output, row_schema(items=array("int")), [{"id": 3, "items": []}])
    output.job.run()
    assert comparable(readers.read(output.table())) == comparable([theirs, *good])
    for name, error in zip([*(name for name, _ in bad), "name"], dead_letters(output), strict=True):
        assert f"`{name}" in error
        assert "requires" in error


def test_check_fails_if_the_topic_lacks_a_required_column(output):
    create(output, {"id": "long", "name": "string"}, ["name"])
    output.job.pipeline.update(format="avro-datum", schema=output.job.schema_file(row_schema()))
    check = output.job.command("check", code=1)
    assert "requires `name`" in check.stdout + check.log
    output.job.read_datums(row_schema(name="string"))
    output.job.command("check")


@pytest.mark.parametrize(
    ("event_time", "column"), [("at", "at"), ("inner.at", "inner.at"), ("ms", "_event_time"), (None, "_event_time")]
)
def test_the_default_partition_is_the_event_times_day(output, java_reader, event_time, column):
    del output.job.output["partition"]
    output.job.pipeline.update({"event_time": event_time} if event_time else {})
    schema = row_schema(at=MILLIS, inner=record_schema("Inner", at=NANOS), ms="long")
    record = {"id": 0, "at": NOON_MS, "inner": {"at": NOON_MS * 10**6 + 1}, "ms": NOON_MS}
    output.job.send([Message(container(schema, [record]), timestamp=0 if event_time else NOON_MS)])
    output.job.run()
    assert partitioning(output.table()) == [("day", column)]
    assert [file.partition[0] for file in data_files(output.table())] == [(NOON.date() - date(1970, 1, 1)).days]
    (row,) = java_reader.read(output.table(), [(column, "=", NOON)])
    assert ("_event_time" in row) == (column == "_event_time")


def test_a_field_names_the_table(anywhere, readers):
    prefix = f"{anywhere.namespace}." if anywhere.catalog else ""
    anywhere.job.output["table"] = prefix + "{kind}"
    kinds = ["orders", "Orders", "order-items", "../up", "Дом", None, ""]
    send(anywhere, row_schema(kind=["null", "string"]), ({"id": id_, "kind": it} for id_, it in enumerate(kinds)))
    anywhere.job.run()
    send(anywhere, row_schema(kind="string", more="int"), [{"id": 7, "kind": "ORDERS", "more": 1}])
    anywhere.job.run()
    expected = {"orders": [0, 1, 7], "order_items": [2], "___up": [3], "_x434_x43e_x43c": [4]}
    if anywhere.catalog:
        assert anywhere.catalog.tables(anywhere.namespace) == sorted(prefix + name for name in expected)
    else:
        assert {path.name for path in (anywhere.job.store.root / "all").iterdir()} == set(expected)
    for name, ids in expected.items():
        rows = readers.read(anywhere.table(prefix + name))
        assert sorted(row["id"] for row in rows) == ids
        assert ("more" in rows[0]) == (name == "orders")
    assert len(dead_letters(anywhere)) == 2


def test_a_pipeline_feeds_two_outputs_tables(output):
    names = {name: f"{output.namespace}.{name}" for name in ("one", "two")}
    output.job.pipeline["outputs"] = {name: output.job.output | {"table": table} for name, table in names.items()}
    send(output, row_schema(), [{"id": 0}])
    output.job.run()
    assert [output.ids(table) for table in names.values()] == [[0], [0]]
