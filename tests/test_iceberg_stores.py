"""Iceberg tables on each store, apart from their destination or in it, and the memory limit. `-s` shows the peaks."""

import contextlib
import random

import pytest

from harness.avro import datum, record_schema
from harness.base import sized
from harness.catalog_front import CatalogFront
from harness.http_proxy import HttpProxy, pass_on
from harness.iceberg_catalog import Catalog
from harness.iceberg_checker import missing_files
from harness.iceberg_faults import ONLY_AN_ID, hasten, leave_waiting
from harness.iceberg_job import IcebergOutput
from harness.iceberg_python import open_table
from harness.job import Job
from harness.kafka import Message, Sender, unique
from harness.remote import s3_error, s3_operation
from harness.s3_quirks import QUIRKS
from harness.stores import Disk

pytestmark = pytest.mark.timeout(sized(600, 3_600))

BLOB = record_schema("Blob", id="long", shelf="long", body="bytes")
MEBIBYTES = 256


@pytest.fixture(scope="module")
def catalog(tmp_path_factory, minio):
    """Its own warehouse is on disk."""
    with Catalog(tmp_path_factory.mktemp("catalog"), s3_endpoint=minio.endpoint) as started:
        yield started


@pytest.fixture
def folder_on(request, tmp_path):
    return lambda kind: Disk(tmp_path / unique("lake")) if kind == "disk" else request.getfixturevalue(kind).folder()


@pytest.fixture
def job_on(request, kafka, minio, tmp_path):
    with contextlib.ExitStack() as jobs:

        def make(store, partitions=8):
            job = jobs.enter_context(contextlib.closing(Job(kafka, store, tmp_path / "job", partitions)))
            hasten(job)
            job.env.update(minio.env)
            if "hdfs" in request.node.name:
                job.env.update(request.getfixturevalue("hdfs").env)
            return job

        yield make


def table_in(place, events):
    """Another engine has made the table there, with one column and no partitions."""
    if hdfs := getattr(place, "hdfs", None):
        hdfs.command("mkdir", f"{place.path}/metadata", "hog")
    events.catalog.create(events.name, ONLY_AN_ID, location=place.destination)


def land_and_compact(events):
    """Two runs make sixteen files in one partition, and the third compacts them."""
    events.job.pipeline.update(lanes=8, commit={"interval": "1h"})
    for _ in range(2):
        events.send_events(8, days=1)
        events.job.run()
    events.run_exact()
    assert open_table(events.table()).current_snapshot().summary.operation.value == "replace"
    assert not missing_files(events.table())
    events.job.command("verify", "--deep")
    events.job.command("check")
    assert not events.job.store.staged()


@pytest.mark.parametrize("kind", ["disk", "minio", "hdfs"])
def test_a_table_lies_in_the_outputs_folder(job_on, folder_on, minio, java_reader, kind):
    events = IcebergOutput(job_on(folder_on(kind)), None, minio.endpoint)
    land_and_compact(events)
    assert sorted(row["id"] for row in java_reader.read(events.table())) == events.sent


@pytest.mark.parametrize(
    ("destination", "table"),
    [
        ("disk", "minio"),
        ("disk", "hdfs"),
        ("minio", "disk"),
        *sized([], [("hdfs", "disk"), ("minio", "minio"), ("minio", "hdfs"), ("hdfs", "minio"), ("hdfs", "hdfs")]),
    ],
)
def test_a_table_lies_on_another_store(job_on, folder_on, catalog, java_reader, destination, table):
    job, place = job_on(folder_on(destination)), folder_on(table)
    events = IcebergOutput(job, catalog, catalog.s3_endpoint)
    table_in(place, events)
    land_and_compact(events)
    assert sorted(row["id"] for row in java_reader.read(events.table())) == events.sent
    assert not [path for path in job.store.files() if path.endswith(".parquet")]
    assert not place.staged()


@pytest.mark.parametrize(
    ("destination", "table"), [("disk", "minio"), *sized([], [("disk", "hdfs"), ("minio", "disk")])]
)
def test_what_a_killed_process_staged_in_a_table_is_discarded(job_on, folder_on, catalog, destination, table):
    job, place = job_on(folder_on(destination), partitions=1), folder_on(table)
    events = IcebergOutput(job, catalog, catalog.s3_endpoint)
    table_in(place, events)
    job.pipeline.update(lanes=1, commit={"interval": "1h", "file_size": "1MiB"})
    noise = random.Random(1)
    events.send_events(40, kinds=[noise.randbytes(100_000).hex() for _ in range(40)])
    daemon = job.start()
    daemon.wait_for("a staged file", lambda: place.staged() or [it for it in place.files() if it.endswith(".staged")])
    daemon.kill()
    events.run_exact()
    assert not place.staged()
    assert not [path for path in place.files() if path.endswith(".staged")]
    job.command("verify", "--deep")


def test_a_commit_that_was_cut_off_between_two_stores_is_finished(job_on, folder_on, catalog, minio):
    """The note can be published on disk while the table's store refuses the files."""
    job, place = job_on(folder_on("disk")), folder_on("minio")
    events = IcebergOutput(job, catalog, catalog.s3_endpoint)
    table_in(place, events)
    with HttpProxy(minio.address) as proxy:
        job.env["AWS_ENDPOINT_URL"] = proxy.url
        is_completion, refuse = s3_operation("complete_upload"), s3_error(403, "AccessDenied")
        proxy.rule = lambda request, send: (refuse if is_completion(request) else pass_on)(request, send)
        events.send_events(20)
        daemon = job.start()
        daemon.wait_unready("AccessDenied")
        daemon.kill()
        assert events.ids() == []
        assert "offsets accept" not in daemon.log
        proxy.rule = pass_on
        events.run_exact()
    assert not place.staged()


@pytest.mark.parametrize("kind", ["minio", *sized([], ["hdfs"])])
def test_notes_wait_on_each_store(job_on, folder_on, catalog, kind):
    events = IcebergOutput(job_on(folder_on(kind)), catalog)
    with CatalogFront(catalog.url) as front:
        events.job.topology["catalog"]["url"] = front.url
        leave_waiting(events, front)
        events.run_exact()
    assert not [path for path in events.job.store.files() if "/notes/" in path]


def test_a_store_that_ignores_conditions_needs_a_catalog(job_on, folder_on, catalog, minio, hbase):
    """With its offsets in HBase, such a store serves for all else."""
    job = job_on(folder_on("minio"))
    job.pipeline["offset_store"] = hbase.offset_store(unique("offsets").replace("-", "_"))
    with HttpProxy(minio.address) as proxy:
        job.env["AWS_ENDPOINT_URL"], proxy.rule = proxy.url, QUIRKS["ignores conditions"]
        refused = IcebergOutput(job, None, minio.endpoint)
        refused.send_events(20)
        assert "Add a [catalog]" in job.command("check", code=1).stdout
        assert "Add a [catalog]" in job.run(code=1).log
        assert not [path for path in job.store.files() if path.startswith("all/")]

        events = IcebergOutput(job, catalog, catalog.s3_endpoint)
        events.sent = refused.sent
        events.run_exact()


def blobs_on(job_on, store, catalog, minio):
    job = job_on(store)
    job.topology["runtime"]["memory"] = f"{MEBIBYTES}MiB"
    job.read_datums(BLOB)
    events = IcebergOutput(job, catalog, minio.endpoint)
    del job.pipeline["event_time"]
    job.pipeline.update(lanes=8, commit={"interval": "5s"})
    job.output["partition"] = ["shelf"]
    return events


def send_blobs(events, count, body_bytes, shelves):
    noise, ids = random.Random(len(events.sent)), range(len(events.sent), len(events.sent) + count)
    blobs = ({"id": n, "shelf": noise.choice(shelves), "body": noise.randbytes(body_bytes)} for n in ids)
    messages = (Message(datum(BLOB, blob), partition=blob["id"] % 8) for blob in blobs)
    Sender(events.job.kafka.brokers, {"linger.ms": 100}).send(events.job.topic, messages)
    events.sent += ids


def stop_within_the_limit(events, daemon):
    peak = daemon.usage()["peak"]
    print(f"peak: {peak} MiB of {MEBIBYTES}")
    assert peak <= MEBIBYTES
    assert daemon.metric("hogshead_iceberg_upkeep_failures_total") == 0
    daemon.stop()
    assert int(open_table(events.table()).current_snapshot().summary["total-records"]) == len(events.sent)


def test_memory_with_many_partitions(job_on, folder_on, catalog, minio):
    events = blobs_on(job_on, folder_on("disk"), catalog, minio)
    send_blobs(events, sized(3_000, 40_000), 3_000, range(sized(500, 5_000)))
    daemon = events.job.start()
    daemon.wait_for("every record", lambda: daemon.metric("hogshead_iceberg_records_total") == len(events.sent), 900)
    stop_within_the_limit(events, daemon)


@pytest.mark.parametrize("kind", sized(["disk"], ["disk", "minio"]))
def test_memory_while_large_files_are_compacted_beside_a_backlog(job_on, folder_on, minio, kind):
    events = blobs_on(job_on, folder_on(kind), None, minio)
    job, file_mebibytes = events.job, sized(12, 48)
    job.pipeline["commit"] = {"interval": "1h", "file_size": f"{file_mebibytes}MiB"}
    job.output["upkeep"] = False
    send_blobs(events, 24 * file_mebibytes * 100, 10_000, [0])
    job.run(timeout=900)
    files, before = len(open_table(events.table()).scan().plan_files()), len(events.sent)

    job.pipeline["commit"] = {"interval": "2s", "file_size": "1GiB"}
    job.output["upkeep"] = True
    send_blobs(events, sized(10_000, 100_000), 3_000, range(1, 100))
    daemon = job.start()

    def is_done():
        has_all = daemon.metric("hogshead_iceberg_records_total") == len(events.sent) - before
        return has_all and len(open_table(events.table()).scan("shelf = 0").plan_files()) <= files - 15

    daemon.wait_for("every record, and the compaction", is_done, 900)
    stop_within_the_limit(events, daemon)
    job.command("verify", "--deep", timeout=900)
