"""Each reader gets back the values of every type and input, from files as they land and from compacted ones."""

import itertools
import json
import math
import random
import struct
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pyarrow.parquet
import pytest

from harness.avro import container, container_of_bytes, datum, logical, record_schema
from harness.base import SEED, sized
from harness.checker import same
from harness.iceberg_job import IcebergOutput
from harness.iceberg_mapping import IcebergMapping, with_json_parsed
from harness.iceberg_python import open_table
from harness.iceberg_setup import (
    FILES_TO_COMPACT,
    READERS_AND_VERSIONS,
    bare_output,
    column_types,
    create,
    data_files,
    dead_letters,
    fan_out,
    send,
)
from harness.iceberg_values import comparable, float32
from harness.kafka import Message
from harness.protobuf import Protos
from harness.random_avro import RandomAvro

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
KEYS = [UUID(int=0), UUID("12345678-9abc-4ef0-9234-56789abcdef0"), UUID(int=2**128 - 1)]
NANOS = logical("long", "timestamp-nanos")
# Year 1, the last instant before 1970, a day that the Gregorian reform skipped, and the end of year 9999.
MILLIS = [-62_135_596_800_000, -1, 0, -12_219_724_800_000, 253_402_300_799_999]
MICROS = [-62_135_596_800_000_000, -1, 0, -12_219_724_800_000_000, 253_402_300_799_999_999]
NANO_COUNTS = [-(2**63), -1, 0, 1_001, 2**63 - 1]
SPECIAL_FLOATS = [math.nan, -0.0, 0.0, math.inf, -math.inf]


class Column(NamedTuple):
    avro: Any
    #: The Iceberg type of a value, or those of the values inside it by their paths.
    iceberg: str | dict[str, str]
    sent: list[Any]
    #: Where it is not what was sent.
    read: list[Any] | None = None


def instant(micros, zone=UTC):
    return (EPOCH + timedelta(microseconds=micros)).replace(tzinfo=zone)


def split(nanos):
    return {"time": instant(nanos // 1000), "time__nanos": nanos % 1000}


def decimals(precision, scale, fixed_bytes=None):
    more = {"name": f"Decimal{precision}", "size": fixed_bytes} if fixed_bytes else {}
    avro = logical("fixed" if fixed_bytes else "bytes", "decimal", precision=precision, scale=scale, **more)
    values = [Decimal(f"{it}e-{scale}") for it in (1 - 10**precision, -1, 0, 1, 10**precision - 1)]
    if precision > 38:
        return Column(avro, "string", values, [f"{value:f}" for value in values])
    return Column(avro, f"decimal({precision}, {scale})", values)


def fixed(name, size, **more):
    return {"type": "fixed", "name": name, "size": size, **more}


def array(items):
    return {"type": "array", "items": items}


def map_of(values):
    return {"type": "map", "values": values}


COLUMNS = {
    "flag": Column("boolean", "boolean", [False, True]),
    "small": Column("int", "int", [-(2**31), -1, 0, 2**31 - 1]),
    "big": Column("long", "long", [-(2**63), -1, 0, 2**63 - 1]),
    "single": Column("float", "float", [*SPECIAL_FLOATS, *map(float32, [0.1, 1e-45, -3.4028234e38])]),
    "wide": Column("double", "double", [*SPECIAL_FLOATS, 0.1, 5e-324, sys.float_info.max]),
    "text": Column("string", "string", ["", "\0", "it's \\ \"\n", "ž日本🍺", "\U0010ffff" * 40, "long " * 2_000]),
    "blob": Column("bytes", "binary", [b"", b"\0", b"\xff" * 100, bytes(range(256))]),
    "pair": Column(fixed("Pair", 2), "binary", [b"\0\0", b"\xff\xfe"]),
    "suit": Column({"type": "enum", "name": "Suit", "symbols": ["CLUBS", "HEARTS"]}, "string", ["HEARTS", "CLUBS"]),
    "digit": decimals(1, 0),
    "cents": decimals(9, 2),
    "ten_digits": decimals(10, 10, fixed_bytes=5),
    "long_cents": decimals(18, 2),
    "past_long": decimals(19, 0, fixed_bytes=12),
    "huge": decimals(38, 10),
    "too_huge": decimals(50, 5),
    "key": Column(logical("string", "uuid"), "uuid", [*KEYS, str(KEYS[1]).upper()], [*KEYS, KEYS[1]]),
    "fixed_key": Column(fixed("Key", 16, logicalType="uuid"), "uuid", [key.bytes for key in KEYS], KEYS),
    "day": Column(logical("int", "date"), "date", [date.min, date(1582, 10, 10), date(1969, 12, 31), date.max]),
    "clock_ms": Column(logical("int", "time-millis"), "string", [0, 86_399_999], ["00:00:00.000", "23:59:59.999"]),
    "clock_us": Column(
        logical("long", "time-micros"), "string", [time.min, time.max], ["00:00:00.000000", "23:59:59.999999"]
    ),
    "at_ms": Column(logical("long", "timestamp-millis"), "timestamptz", MILLIS, [instant(1000 * it) for it in MILLIS]),
    "at_us": Column(logical("long", "timestamp-micros"), "timestamptz", MICROS, [instant(it) for it in MICROS]),
    "at_ns": Column(NANOS, "timestamptz", NANO_COUNTS, [instant(it // 1000) for it in NANO_COUNTS]),
    "local_ms": Column(
        logical("long", "local-timestamp-millis"), "timestamp", MILLIS, [instant(1000 * it, None) for it in MILLIS]
    ),
    "local_us": Column(
        logical("long", "local-timestamp-micros"), "timestamp", MICROS, [instant(it, None) for it in MICROS]
    ),
    "local_ns": Column(
        logical("long", "local-timestamp-nanos"),
        "timestamp",
        NANO_COUNTS,
        [instant(it // 1000, None) for it in NANO_COUNTS],
    ),
    "span": Column(
        fixed("Span", 12, logicalType="duration"),
        {"months": "long", "days": "long", "milliseconds": "long"},
        [struct.pack("<3I", 0, 1, 2**32 - 1)],
        [{"months": 0, "days": 1, "milliseconds": 2**32 - 1}],
    ),
    "point": Column(
        record_schema("Point", x=["null", "double"], key=["null", logical("string", "uuid")]),
        {"x": "double", "key": "uuid"},
        [{"x": math.nan, "key": KEYS[2]}, {"x": None, "key": None}],
    ),
    "nothing": Column(record_schema("Nothing"), {"_empty": "boolean"}, [{}], [{"_empty": None}]),
    "items": Column(array(["null", "long"]), {"element": "long"}, [[], [None], [1, None, -1], list(range(300))]),
    "grid": Column(array(array("string")), {"element.element": "string"}, [[], [[]], [["a"], [], ["", "b"]]]),
    "prices": Column(
        map_of(["null", logical("bytes", "decimal", precision=4, scale=1)]),
        {"key": "string", "value": "decimal(4, 1)"},
        [{}, {"": None, "🍺": Decimal("-999.9")}],
    ),
    "instants": Column(
        array(["null", NANOS]),
        {"element.time": "timestamptz", "element.time__nanos": "int"},
        [[], [None, *NANO_COUNTS]],
        [[], [None, *map(split, NANO_COUNTS)]],
    ),
    "named_instants": Column(
        map_of(NANOS),
        {"key": "string", "value.time": "timestamptz", "value.time__nanos": "int"},
        [{"a": -1}],
        [{"a": split(-1)}],
    ),
    "either": Column(
        ["string", NANOS, record_schema("Card", number="int")],
        {"string": "string", "long.time": "timestamptz", "long.time__nanos": "int", "Card.number": "int"},
        ["", -1, {"number": 7}],
        [
            {"string": "", "long": None, "Card": None},
            {"string": None, "long": split(-1), "Card": None},
            {"string": None, "long": None, "Card": {"number": 7}},
        ],
    ),
    "chain": Column(
        record_schema("Link", n="int", next=["null", "Link"]),
        {"n": "int", "next": "string"},
        [{"n": 1, "next": None}, {"n": 1, "next": {"n": 2, "next": None}}],
        [{"n": 1, "next": None}, {"n": 1, "next": '{"n":2,"next":null}'}],
    ),
}
NANO_COLUMNS = ["at_ns", "local_ns"]
EVERYTHING = record_schema(
    "Everything",
    id="int",
    **{name: ["null", *(it.avro if isinstance(it.avro, list) else [it.avro])] for name, it in COLUMNS.items()},
)
IDS = range(3 * FILES_TO_COMPACT)


def in_turn(values, id_):
    return [*values, None][id_ % (len(values) + 1)]


def sent_row(id_):
    return {"id": id_} | {name: in_turn(column.sent, id_) for name, column in COLUMNS.items()}


def read_row(id_):
    nanos = in_turn([count % 1000 for count in NANO_COUNTS], id_)
    row = {name: in_turn(column.read or column.sent, id_) for name, column in COLUMNS.items()}
    return {"id": id_} | row | {f"{name}__nanos": nanos for name in NANO_COLUMNS}


def empty_as_null(value):
    """pyiceberg reads a null list or map of structs as an empty one."""
    if isinstance(value, dict):
        return {name: empty_as_null(inner) for name, inner in value.items()} or None
    return (list(map(empty_as_null, value)) or None) if isinstance(value, list) else value


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def land_four_tables(output):
    """By version, and by whether their files were compacted."""
    kinds = {f"v{it[0]}_{it[1]}".lower(): it for it in itertools.product((2, 3), (False, True))}
    settings = {name: {"format_version": version, "upkeep": upkeep} for name, (version, upkeep) in kinds.items()}
    tables = {kinds[name]: table for name, table in fan_out(output, settings).items()}
    output.job.run()
    assert dead_letters(output) == []
    for (_, is_compacted), table in tables.items():
        assert (len(data_files(table)) < FILES_TO_COMPACT) == is_compacted
    return tables


@pytest.fixture(scope="module")
def everything(kafka, catalog, tmp_path_factory):
    with bare_output(kafka, catalog, tmp_path_factory.mktemp("everything"), FILES_TO_COMPACT) as output:
        send(output, EVERYTHING, map(sent_row, IDS))
        yield land_four_tables(output)


def test_each_avro_type_has_its_iceberg_type_and_is_optional(everything):
    expected = {"id": "int"} | {f"{name}__nanos": "int" for name in NANO_COLUMNS}
    for name, column in COLUMNS.items():
        if isinstance(column.iceberg, str):
            expected[name] = column.iceberg
        else:
            expected |= {f"{name}.{path}": of for path, of in column.iceberg.items()}
    for (version, _), table in everything.items():
        assert column_types(table) == expected
        opened = open_table(table)
        assert opened.format_version == version
        required = {name for name in opened.schema().column_names if opened.schema().find_field(name).required}
        assert required == {"prices.key", "named_instants.key"}


@pytest.mark.parametrize("is_compacted", [False, True], ids=["landed", "compacted"])
@pytest.mark.parametrize(("iceberg_reader", "version"), READERS_AND_VERSIONS, indirect=["iceberg_reader"])
def test_every_value_is_read_back(everything, iceberg_reader, version, is_compacted):
    expected = [read_row(id_) for id_ in IDS]
    if iceberg_reader.name == "pyiceberg":  # See the next test.
        for row in expected:
            row.update(instants=row["instants"] or [], named_instants=row["named_instants"] or {})
    # With no nested column, Spark reads by another way.
    flat = [name for name in expected[0] if name not in COLUMNS or isinstance(COLUMNS[name].iceberg, str)]
    for columns in None, flat:
        rows = by_id(iceberg_reader.read(everything[version, is_compacted], columns=columns))
        assert rows[0].keys() == set(columns or expected[0])
        for name in rows[0]:
            found, wanted = ([{"id": row["id"], name: row[name]} for row in side] for side in (rows, expected))
            assert comparable(found) == comparable(wanted), name


def test_pyiceberg_reads_null_collections_of_structs_as_empty_whoever_wrote_them(
    kafka, catalog, tmp_path, pyiceberg_reader, java_reader
):
    def struct_of(id_):
        return {"type": "struct", "fields": [{"id": id_, "name": "n", "type": "int", "required": False}]}

    items = {"type": "list", "element-id": 3, "element": struct_of(4), "element-required": False}
    named = {"type": "map", "key-id": 5, "key": "string", "value-id": 6, "value": struct_of(7), "value-required": False}
    with bare_output(kafka, catalog, tmp_path) as output:
        create(output, {"items": items, "named": named})
        table, path = open_table(output.table()), tmp_path / "arrow.parquet"
        pyarrow.parquet.write_table(pyarrow.table({"items": [None], "named": [None]}, table.schema().as_arrow()), path)
        table.add_files([f"file://{path}"])
        assert java_reader.read(output.table()) == [{"items": None, "named": None}]
        assert pyiceberg_reader.read(output.table()) == [{"items": [], "named": {}}]


@pytest.fixture(scope="module", params=range(sized(2, 8)))
def random_tables(request, kafka, catalog, tmp_path_factory):
    """With their rows. Each top-level field has a random type."""
    source = RandomAvro(random.Random(f"{SEED} {request.param}"))
    schema = source.record_schema(id="int")
    datums = [source.record_datum(schema, {"id": id_}) for id_ in range(4 * FILES_TO_COMPACT)]
    with bare_output(kafka, catalog, tmp_path_factory.mktemp("random"), FILES_TO_COMPACT) as output:
        values = [container_of_bytes(schema, 1, it) for it in datums]
        output.job.send(Message(value, partition=n % FILES_TO_COMPACT) for n, value in enumerate(values))
        yield land_four_tables(output), list(map(IcebergMapping(schema).parquet, datums))


def test_random_schemas_are_read_back(random_tables, iceberg_reader):
    tables, expected = random_tables
    for (version, _), table in tables.items():
        if (iceberg_reader.name, version) != ("trino", 3):
            for found, wanted in zip(by_id(iceberg_reader.read(table)), expected, strict=True):
                found = with_json_parsed(found)
                if iceberg_reader.name == "pyiceberg":
                    found, wanted = empty_as_null(found), empty_as_null(wanted)
                assert same(found, wanted), f"{table.name}\nread {found}\nsent {wanted}"


@pytest.fixture
def output(kafka, tmp_path):
    with bare_output(kafka, None, tmp_path) as made:
        yield made


def test_what_a_column_cannot_hold_is_a_dead_letter(output):
    uuid = logical("string", "uuid")
    cents, at = logical("bytes", "decimal", precision=9, scale=2), logical("long", "timestamp-millis")
    schema = record_schema("Row", id="int", key=uuid, keys=map_of(array(uuid)), cents=cents, at=at)
    # fastavro would refuse these values, if it knew the logical types.
    plain = record_schema("Row", id="int", key="string", keys=map_of(array("string")), cents="bytes", at="long")
    good = {"key": str(KEYS[1]), "keys": {"a": [str(KEYS[0])]}, "cents": (10**9 - 1).to_bytes(4), "at": 0}
    bad = [("key", "none"), ("key", ""), ("keys", {"a": ["1"]}), ("cents", (10**9).to_bytes(4)), ("at", 2**62)]
    records = [good | {"id": 0, name: value} for name, value in bad] + [good | {"id": 1}]
    output.job.send(container_of_bytes(schema, 1, datum(plain, record)) for record in records)
    output.job.run()
    assert output.ids() == [1]
    for (name, _), error in zip(bad, dead_letters(output), strict=True):
        assert f"`{name}" in error


def test_a_joins_columns(payments, iceberg_reader):
    output = IcebergOutput(payments, None)
    payments.output["partition"] = ["day(ts)", "truncate(2, account.region)"]
    payments.put_accounts(range(15))
    sent = payments.pay(60) + payments.pay(1, account_id=None)
    payments.run()
    rows = by_id(iceberg_reader.read(output.table()))
    assert {row.pop("_kafka")["topic"] for row in rows} == {payments.topic}
    assert rows == [payment | {"account": payments.row(payment["account_id"])} for payment in sent]
    in_r1 = iceberg_reader.read(output.table(), [("account.region", "=", "r1")], ["id"])
    assert by_id(in_r1) == [{"id": row["id"]} for row in rows if row["account"] and row["account"]["region"] == "r1"]


def test_learnt_json(output, iceberg_reader):
    output.job.pipeline["format"] = "json"
    first = {"id": 1, "@kind": "a", "user": {"name": "🍺"}, "tags": ["x"]}
    second = {"id": 2, "@kind": 7, "user": {"age": 3}, "price": 1.5, "items": [{"n": 1}]}
    for event in first, second:
        output.job.send([json.dumps(event).encode()])
        output.job.run()
    absent = dict.fromkeys(["kind", "tags", "price", "items", "_rest"])
    assert with_json_parsed(by_id(iceberg_reader.read(output.table()))) == [
        absent | {"id": 1, "kind": "a", "user": {"name": "🍺", "age": None}, "tags": ["x"]},
        absent | {"id": 2, "user": {"name": None, "age": 3}, "price": 1.5, "items": [{"n": 1}], "_rest": {"@kind": 7}},
    ]


def test_protobuf(output, iceberg_reader):
    text = """syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    message Trip { int64 id = 1; google.protobuf.Timestamp at = 2; uint64 metres = 3; map<int32, string> stops = 4; }
    """
    trip = Protos(output.job.folder, {"trip.proto": text})["Trip"]
    output.job.pipeline.update(format="protobuf", schema="trip.proto", message="Trip", protobuf_timestamps="ns")
    full = trip(id=1, at={"seconds": -1, "nanos": 999_999_999}, metres=2**64 - 1, stops={-1: "home"})
    output.job.send([full.SerializeToString(), trip(id=2).SerializeToString()])
    output.job.run()
    assert by_id(iceberg_reader.read(output.table())) == [
        {"id": 1, "at": instant(-1), "at__nanos": 999, "metres": 2**64 - 1, "stops": {"-1": "home"}, "_unknown": None},
        {"id": 2, "at": None, "at__nanos": None, "metres": 0, "stops": {}, "_unknown": None},
    ]


def test_raw(output, iceberg_reader):
    output.job.pipeline["format"] = "raw"
    del output.job.output["partition"]
    messages = [Message(container("int", [1]), b"\xff", [("a", b"1"), ("a", None)]), Message(None), Message(b"")]
    output.job.send(messages)
    output.job.run()
    rows = sorted(iceberg_reader.read(output.table()), key=lambda row: row["offset"])
    for row, message in zip(rows, messages, strict=True):
        assert (row["topic"], row["key"], row["value"]) == (message.topic, message.key, message.value)
        assert row["headers"] == [{"key": key.encode(), "value": value} for key, value in message.headers]
        assert row["_event_time"] == instant(1000 * message.timestamp)
