"""Upkeep compacts files, merges manifests and expires snapshots, and no reader sees a row change by it."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import fastavro
import pyarrow.parquet
import pytest
from pyiceberg.transforms import IdentityTransform

from harness.avro import logical, record_schema
from harness.iceberg_python import open_table
from harness.iceberg_readers import READERS
from harness.iceberg_setup import (
    FILES_TO_COMPACT,
    AllReaders,
    append,
    bare_output,
    create,
    data_files,
    local_path,
    manifest_count,
    send,
    set_properties,
)
from harness.iceberg_values import comparable

ROW = record_schema("Row", id="long", kind="string")
COLUMNS = {"id": "long", "kind": "string"}
EXPIRE_AT_ONCE = {"history.expire.max-snapshot-age-ms": "1"}
DELETED = 2  # The status of a manifest's entry.


@pytest.fixture
def readers(request):
    return AllReaders(map(request.getfixturevalue, READERS))


@pytest.fixture
def output(kafka, catalog, tmp_path):
    """Each record of a run goes to a lane of its own, and so makes a file."""
    with bare_output(kafka, catalog, tmp_path, FILES_TO_COMPACT) as made:
        yield made


def land(output, count=1, kind="a", schema=ROW, **more):
    """In a run of its own. Gives the rows."""
    rows = [{"id": len(output.sent) + n, "kind": kind, **more} for n in range(count)]
    output.sent += [row["id"] for row in rows]
    send(output, schema, rows)
    output.job.run()
    return rows


def operations(output):
    return [snapshot.summary.operation.value for snapshot in open_table(output.table()).snapshots()]


def paths(table):
    return {file.file_path for file in data_files(table)}


def files_needed(table):
    """By all its snapshots."""
    opened, needed = open_table(table), set()
    for snapshot in opened.snapshots():
        needed.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(opened.io):
            needed.add(manifest.manifest_path)
            needed.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(opened.io))
    return set(map(local_path, needed))


def files_stored(table):
    folder = local_path(open_table(table).location())
    return {path for path in folder.rglob("*") if path.suffix in (".avro", ".parquet")}


def ids_at(table, reference):
    opened = open_table(table)
    return sorted(opened.scan(snapshot_id=opened.refs()[reference].snapshot_id).to_arrow()["id"].to_pylist())


def lineage(table):
    """By id: `_row_id` and `_last_updated_sequence_number`, inherited as the specification says."""
    opened, rows = open_table(table), {}
    snapshot = opened.current_snapshot()
    for listed in read_avro(snapshot.manifest_list):
        next_id = listed["first_row_id"]
        for entry in read_avro(listed["manifest_path"]):
            file = entry["data_file"]
            if entry["status"] == DELETED:
                continue
            first = file["first_row_id"]
            if first is None:
                first, next_id = next_id, next_id + file["record_count"]
            inherited = entry["sequence_number"] or listed["sequence_number"]
            for place, row in enumerate(pyarrow.parquet.ParquetFile(local_path(file["file_path"])).read().to_pylist()):
                row_id = first + place if row.get("_row_id") is None else row["_row_id"]
                rows[row["id"]] = row_id, row.get("_last_updated_sequence_number") or inherited
    return rows


def read_avro(address):
    with local_path(address).open("rb") as file:
        return list(fastavro.reader(file))


def test_a_run_ends_by_compacting_the_partitions_with_enough_small_files(output, readers):
    output.job.output["partition"] = ["kind"]
    rows = land(output, FILES_TO_COMPACT - 1, "few") + land(output, FILES_TO_COMPACT - 1, "many")
    assert set(operations(output)) == {"append"}
    rows += land(output, 1, "many")
    assert sorted(file.partition[0] for file in data_files(output.table())) == ["few"] * 15 + ["many"]
    assert comparable(readers.read(output.table())) == comparable(rows)
    summary = open_table(output.table()).current_snapshot().summary
    assert summary.operation.value == "replace"
    assert (summary["total-records"], summary["total-data-files"]) == (str(len(rows)), "16")
    output.job.command("verify", "--deep")


def test_a_running_daemon_compacts(output):
    output.job.pipeline["lanes"] = 4
    daemon = output.job.start()

    def has_compacted():
        ids = range(len(output.sent), len(output.sent) + 4)
        output.sent += ids
        send(output, ROW, ({"id": id_, "kind": "a"} for id_ in ids))
        daemon.wait_for("a commit", lambda: daemon.metric("hogshead_iceberg_records_total") == len(output.sent))
        return daemon.metric("hogshead_iceberg_compacted_files_total") >= FILES_TO_COMPACT

    daemon.wait_for("a compaction", has_compacted)
    assert daemon.metric("hogshead_iceberg_upkeep_failures_total") == 0
    assert len(data_files(output.table())) < len(output.sent)
    output.assert_exact()


def test_another_engines_files_are_compacted(output, readers):
    inner = {"type": "struct", "fields": [{"id": 10, "name": "n", "type": "int", "required": False}]}
    items = {"type": "list", "element-id": 11, "element": "string", "element-required": False}
    types = {"flag": "boolean", "cents": "decimal(9, 2)", "at": "timestamptz", "inner": inner, "items": items}
    create(output, COLUMNS | types)
    theirs = [
        {
            "id": -n,
            "kind": "theirs",
            "flag": n % 2 == 0,
            "cents": Decimal(f"{-n}.01"),
            "at": datetime(1970, 1, 1, tzinfo=UTC) - timedelta(microseconds=n),
            "inner": {"n": n} if n % 2 else None,
            "items": [None, "x"][: n % 3],
        }
        for n in range(1, FILES_TO_COMPACT)
    ]
    with open_table(output.table()).transaction() as transaction:
        for row in theirs:
            transaction.append(pyarrow.Table.from_pylist([row], transaction.table_metadata.schema().as_arrow()))
    (ours,) = land(output)
    assert len(data_files(output.table())) <= 2
    assert comparable(readers.read(output.table())) == comparable([*theirs, ours | dict.fromkeys(types)])
    assert readers.read(output.table(), [("cents", "=", Decimal("-15.01"))], ["id"]) == [{"id": -15}]


def test_files_with_different_columns_are_compacted(output, readers):
    inner = record_schema("Inner", items={"type": "array", "items": "int"})
    rows = land(output, 6, schema=record_schema("Row", id="long", kind="string", old="int", gone="int"), old=1, gone=2)
    with open_table(output.table()).update_schema() as update:
        update.delete_column("gone")
    rows += land(output, 5)
    rows += land(output, 5, schema=record_schema("Row", new=inner, id="long", kind="string"), new={"items": [1]})
    (file,) = data_files(output.table())
    expected = [{name: row.get(name) for name in ("id", "kind", "old", "new")} for row in rows]
    assert comparable(readers.read(output.table())) == comparable(expected)
    assert len(readers.read(output.table(), [("old", "is null", None)], ["id"])) == 10
    assert "gone" not in pyarrow.parquet.read_schema(local_path(file.file_path)).names


def test_files_from_before_a_widening_or_a_rename_are_compacted_and_keep_true_bounds(output, readers):
    def schema(whole, real, digits):
        cents = logical("bytes", "decimal", precision=digits, scale=2)
        return record_schema("Row", id="long", kind="string", n=whole, x=real, cents=cents)

    output.job.output["partition"] = ["truncate(10, n)"]
    narrow, wide = {"n": -1, "x": -0.5, "cents": Decimal("-1.00")}, {"n": -2, "x": 0.1, "cents": Decimal("1.00")}
    rows = land(output, 8, schema=schema("int", "float", 5), **narrow)
    rows += land(output, 4, schema=schema("long", "double", 30), **wide)
    with open_table(output.table()).update_schema() as update:
        update.rename_column("kind", "sort")
    rows += land(output, 4, schema=schema("long", "double", 30), **wide)
    assert len(data_files(output.table())) <= 3
    expected = [{"sort" if name == "kind" else name: value for name, value in row.items()} for row in rows]
    assert comparable(readers.read(output.table())) == comparable(expected)
    for name, value in [*narrow.items(), *wide.items()]:
        # Trino casts a file's statistics to the widened type, which fails for a `float` and for a short decimal.
        able = readers if name == "n" else readers.without("trino")
        assert len(able.read(output.table(), [(name, "=", value)], ["id"])) == 8, name


def test_files_of_an_earlier_spec_stay_in_it(output, readers):
    output.job.output["upkeep"] = False
    rows = land(output, 8, "a") + land(output, 8, "b")
    with open_table(output.table()).update_spec() as update:
        update.add_field("kind", IdentityTransform())
    rows += land(output, FILES_TO_COMPACT, "a")
    output.job.output["upkeep"] = True
    output.job.run()
    assert sorted((file.spec_id, file.record_count) for file in data_files(output.table())) == [(0, 16), (1, 16)]
    for kind in "ab":
        found = readers.read(output.table(), [("kind", "=", kind)])
        assert comparable(found) == comparable(row for row in rows if row["kind"] == kind)


def test_rows_keep_their_lineage_in_version_3(output, catalog):
    output.job.output["format_version"] = 3
    land(output, 5)
    set_properties(catalog, output.name, {"commit.manifest.min-count-to-merge": "2"})
    known = lineage(output.table())
    # The second compaction copies the first one's file.
    for count in 5, 6, 15, 1:
        land(output, count)
        now = lineage(output.table())
        assert known.items() <= now.items()
        assert len({row_id for row_id, _ in now.values()}) == len(output.sent)
        known = now
    assert operations(output).count("replace") == 2
    assert max(row_id for row_id, _ in known.values()) < catalog.load(output.name)["next-row-id"]


def test_manifests_are_merged_at_the_tables_count(output, java_reader):
    create(output, COLUMNS, properties={"commit.manifest.min-count-to-merge": "3"})
    counts = []
    for _ in range(6):
        land(output)
        counts.append(manifest_count(output.table()))
    assert counts == [1, 2, 3, 2, 3, 2]
    opened = open_table(output.table())
    manifests = opened.current_snapshot().manifests(opened.io)
    entries = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(opened.io)]
    added = {(snapshot.snapshot_id, snapshot.sequence_number) for snapshot in opened.snapshots()}
    assert {(entry.snapshot_id, entry.sequence_number) for entry in entries} == added
    assert sorted(row["id"] for row in java_reader.read(output.table())) == output.sent


def test_expiry_removes_what_only_expired_snapshots_needed(output, catalog, readers):
    create(output, COLUMNS, properties={"commit.manifest.min-count-to-merge": "2"})
    rows = land(output, FILES_TO_COMPACT - 1)
    small = paths(output.table())
    rows += land(output) + land(output) + land(output)
    assert all(local_path(path).exists() for path in small)

    set_properties(catalog, output.name, EXPIRE_AT_ONCE | {"history.expire.min-snapshots-to-keep": "2"})
    output.job.run()
    assert operations(output) == ["append", "append"]
    assert not any(local_path(path).exists() for path in small)
    assert files_stored(output.table()) == files_needed(output.table())
    rows += land(output)
    assert comparable(readers.read(output.table())) == comparable(rows)
    output.job.command("verify", "--deep")


def test_expiry_keeps_tags_and_branches_readable(output, catalog):
    def mark(name, kind):
        snapshot_id = catalog.load(output.name)["current-snapshot-id"]
        update = {"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": snapshot_id}
        catalog.commit(output.name, [], [update])

    table = output.table()
    land(output, 2)
    land(output, 2)
    mark("audit", "tag")
    land(output, 2)
    mark("side", "branch")
    opened = open_table(table)
    opened.append(pyarrow.Table.from_pylist([{"id": -1, "kind": "side"}], opened.schema().as_arrow()), branch="side")
    land(output, FILES_TO_COMPACT)
    set_properties(catalog, output.name, EXPIRE_AT_ONCE)
    output.job.run()
    assert len(operations(output)) == 3
    assert (ids_at(table, "audit"), ids_at(table, "side")) == ([0, 1, 2, 3], [-1, 0, 1, 2, 3, 4, 5])
    assert files_stored(table) == files_needed(table)

    catalog.commit(output.name, [], [{"action": "remove-snapshot-ref", "ref-name": it} for it in ("audit", "side")])
    output.job.run()
    assert len(operations(output)) == 1
    assert files_stored(table) == files_needed(table)
    output.assert_exact()


def test_expiry_after_another_engine_has_deleted_and_rolled_back(output, catalog):
    table = output.table()
    land(output, 3)
    good = open_table(table).current_snapshot().snapshot_id
    open_table(table).delete("id = 0")
    append(table, [{"id": -1, "kind": "theirs"}])
    open_table(table).manage_snapshots().rollback_to_snapshot(good).commit()
    land(output)
    set_properties(catalog, output.name, EXPIRE_AT_ONCE)
    output.job.run()
    assert operations(output) == ["append"]
    assert files_stored(table) == files_needed(table)
    output.assert_exact()


def test_gc_enabled_false_keeps_every_snapshot_and_file(output):
    create(output, COLUMNS, properties=EXPIRE_AT_ONCE | {"gc.enabled": "false"})
    land(output, FILES_TO_COMPACT - 1)
    small = paths(output.table())
    land(output)
    output.job.run()
    assert operations(output)[-3:] == ["append", "append", "replace"]
    assert set(map(local_path, small)) <= files_needed(output.table()) <= files_stored(output.table())


def test_upkeep_false_leaves_the_table_alone(output):
    create(output, COLUMNS, properties=EXPIRE_AT_ONCE | {"commit.manifest.min-count-to-merge": "2"})
    output.job.output["upkeep"] = False
    for _ in range(3):
        land(output, 6)
    snapshots = operations(output)
    assert len(snapshots) == manifest_count(output.table()) >= 3
    assert set(snapshots) == {"append"}
    assert len(data_files(output.table())) == 18


if "spark_iceberg" in READERS:

    @pytest.mark.parametrize(("version", "granularity"), [(2, "file"), (2, "partition"), (3, "file")])
    def test_rows_that_spark_deleted_stay_deleted(output, spark_iceberg, readers, version, granularity):
        properties = {"write.delete.mode": "merge-on-read", "write.delete.granularity": granularity}
        properties |= {"format-version": str(version), "commit.manifest.min-count-to-merge": "2"} | EXPIRE_AT_ONCE
        create(output, COLUMNS, partition=[("identity", "kind")], properties=properties)
        output.job.output["upkeep"] = False
        rows = land(output, 2 * FILES_TO_COMPACT)
        spark_iceberg.sql(f"DELETE FROM {spark_iceberg.name_of(output.table())} WHERE id % 30 = 0")
        output.job.output["upkeep"] = True
        rows += land(output, FILES_TO_COMPACT)
        output.job.run()
        assert operations(output) == ["replace"]
        expected = [row for row in rows if row["id"] not in (0, 30)]
        readers = readers.without("trino") if version == 3 else readers
        assert comparable(readers.read(output.table())) == comparable(expected)

    def test_spark_reads_the_same_lineage_after_an_update_and_a_compaction(output, spark_iceberg):
        output.job.output["format_version"] = 3
        land(output, FILES_TO_COMPACT - 1)
        name = spark_iceberg.name_of(output.table())
        spark_iceberg.sql(f"UPDATE {name} SET kind = 'b' WHERE id = 3")
        query = f"SELECT *, _row_id, _last_updated_sequence_number FROM {name} WHERE id < {FILES_TO_COMPACT - 1}"
        before = spark_iceberg.sql(query)
        land(output)
        assert len(data_files(output.table())) <= 2
        assert comparable(spark_iceberg.sql(query)) == comparable(before)
