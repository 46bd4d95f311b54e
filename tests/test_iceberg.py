"""Commits to Iceberg tables: what a table gets, what stops an output, and what the commands and repairs make of it."""

import contextlib
import json
import re
import shutil
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import tomli_w

from harness.base import sized
from harness.catalog_front import CatalogFront
from harness.http_proxy import pass_on, reply
from harness.iceberg_checker import into_a_table
from harness.iceberg_fault_run import HeldCommit, adds_a_snapshot
from harness.iceberg_faults import ONLY_AN_ID, hasten, leave_waiting, refuse_appends, send_and_await_lanes
from harness.iceberg_job import IcebergOutput
from harness.iceberg_python import open_table
from harness.job import Job
from harness.kafka import unique
from harness.released import data_of, substitute
from harness.remote import WEB_PAGE, lose_reply


@pytest.fixture
def job(kafka, store, tmp_path):
    with contextlib.closing(Job(kafka, store, tmp_path / "job", partitions=4)) as made:
        hasten(made)
        yield made


@pytest.fixture(scope="module")
def shared_front(catalog):
    with CatalogFront(catalog.url) as started:
        yield started


@pytest.fixture
def front(shared_front):
    shared_front.rule, shared_front.down, shared_front.atomic = pass_on, False, True
    shared_front.forward()
    return shared_front


@pytest.fixture
def events(job, catalog, front):
    output = IcebergOutput(job, catalog)
    job.topology["catalog"]["url"] = front.url
    return output


@pytest.fixture(params=["catalog", "folder"])
def either(request, job):
    return request.getfixturevalue("events") if request.param == "catalog" else IcebergOutput(job, None)


in_a_catalog_as_a_rule = pytest.mark.parametrize("either", sized(["catalog"], ["catalog", "folder"]), indirect=True)


def land(events, count=20):
    events.send_events(count)
    return events.run_exact()


def appends(events):
    return [it for it in open_table(events.table()).snapshots() if it.summary.operation.value == "append"]


def stamp(events):
    """Its key and its value."""
    (found,) = (item for item in open_table(events.table()).properties.items() if item[0].endswith(".batch"))
    return found


def data_files(events):
    tasks = open_table(events.table()).scan().plan_files()
    return sorted(Path(task.file.file_path.removeprefix("file://")) for task in tasks)


def inbox(job):
    return job.store.root / "_inbox" / job.name / "all"


def notes(job):
    return sorted((inbox(job) / "notes").glob("*.json"))


def status(job, code=0):
    (pipeline,) = json.loads(job.command("status", "--json", code=code).stdout)["pipelines"]
    return pipeline


def set_property(events, key, value):
    removal = {"action": "remove-properties", "removals": [key]}
    events.catalog.commit(
        events.name, [], [{"action": "set-properties", "updates": {key: value}} if value else removal]
    )


def remedy(events):
    return f"hogshead offsets accept FILE --pipeline {events.job.name} --output all --table {events.name}"


def accept(events, *args, code=0):
    where = "--pipeline", events.job.name, "--output", "all", "--table", events.name
    return events.job.command("offsets accept", *where, *args, code=code).stdout


def migrate(job, **changes):
    new = {key: value for key, value in (job.pipeline | changes).items() if value is not None}
    file = job.folder / "new.toml"
    file.write_text(tomli_w.dumps(job.topology | {"pipelines": {job.name: new}}))
    job.command("migrate", str(file), "--pipeline", job.name)
    job.pipeline = job.topology["pipelines"][job.name] = new


# Commits


@pytest.mark.parametrize("version", [2, 3])
def test_a_run_is_one_append_whatever_its_lanes(either, job, java_reader, version):
    job.pipeline.update(lanes=4, commit={"interval": "1h"})
    job.output["format_version"] = version
    for batch in 1, 2:
        land(either)
        key, value = stamp(either)
        assert key == f"hogshead.{status(job)['id']}.all.batch"
        assert value.startswith(f"{batch}-")
        assert len(appends(either)) == batch
    either.run_exact()
    assert len(appends(either)) == 2, "a run with no records has changed the table"
    assert open_table(either.table()).format_version == version
    assert sorted(row["id"] for row in java_reader.read(either.table())) == either.sent
    assert not notes(job)
    assert not job.store.staged()


@in_a_catalog_as_a_rule
def test_shards_share_one_append_an_interval(either, job):
    job.pipeline.update(lanes=4, commit={"interval": "300ms"})
    land(either)
    daemons = [job.start("--shard", f"{shard}/4") for shard in range(4)]
    for daemon in daemons:
        daemon.wait_ready()
    began, before = time.monotonic(), len(appends(either))

    def is_fed():
        either.send_events(8)
        return len(appends(either)) >= before + 4

    daemons[0].wait_for("four appends", is_fed)
    # A slow machine only makes this easier to meet.
    assert len(appends(either)) - before <= (time.monotonic() - began) / 0.3 + 2
    daemons[0].wait_for("every event", lambda: len(either.ids()) >= len(either.sent))
    either.assert_exact()


def test_shards_that_reach_the_end_at_once(either, job):
    job.pipeline.update(lanes=4, commit={"interval": "1h"})
    for _ in range(sized(2, 20)):
        either.send_events(40)
        daemons = [job.start("--until-end", "--shard", f"{shard}/4") for shard in range(4)]
        assert [daemon.wait() for daemon in daemons] == [0] * 4
        either.assert_exact()


def start_and_read(events, *shards):
    """Starts a process for each shard, and has them read new events, which they will not commit for an hour."""
    events.job.pipeline["commit"] = {"interval": "1h"}
    daemons = [events.job.start("--shard", shard) for shard in shards]
    for daemon in daemons:
        daemon.wait_ready()
    events.send_events(40)
    daemons[0].wait_for(
        "the events to be read", lambda: sum(it.metric("hogshead_messages_read_total") for it in daemons) == 40
    )
    return daemons


@in_a_catalog_as_a_rule
def test_shards_that_get_sigterm_at_once(either, job):
    job.pipeline["lanes"] = 4
    land(either)
    daemons = start_and_read(either, "0/2", "1/2")
    for daemon in daemons:
        daemon.process.terminate()
    assert [daemon.wait() for daemon in daemons] == [0, 0]
    either.assert_exact()


def test_a_shard_that_stops_does_not_wait_for_the_owners_interval(events, job):
    job.pipeline["lanes"] = 4
    land(events)
    daemons = start_and_read(events, "0/2", "1/2")
    owner = status(job)["iceberg"][0]["owner"]
    daemons.sort(key=lambda daemon: f"/{daemon.process.pid}/" in owner)
    daemons[0].stop()
    assert len(events.ids()) == 20 + 20
    daemons[1].stop()
    events.assert_exact()


def test_a_standby_takes_the_table_from_a_dead_shard(events, job):
    land(events)
    daemons = [job.start("--shard", f"{shard}/2") for shard in range(2)]
    for daemon in daemons:
        daemon.wait_ready()
    owner = status(job)["iceberg"][0]["owner"]
    survivor, dead = sorted(daemons, key=lambda daemon: f"/{daemon.process.pid}/" in owner)
    dead.kill()
    events.send_events(20)
    survivor.wait_for("its own half in the table", lambda: len(events.ids()) == 30)
    survivor.stop()
    events.run_exact()


def test_a_lost_reply_and_a_commit_that_lands_late(events, job, front):
    land(events)
    has_struck = front.once(adds_a_snapshot, lose_reply)
    land(events)
    assert has_struck()

    held, daemon = HeldCommit(front), job.start()
    events.send_events(20)
    daemon.wait_for("a commit to hold", held.has_come)
    daemon.kill()
    land(events)
    assert held.release() == 409
    land(events)


def test_a_dead_owners_commit_lands_just_before_its_successors(events, job, front):
    def start_and_hold():
        held, daemon = HeldCommit(front), job.start("--until-end")
        daemon.wait_for("a commit to hold", held.has_come)
        return held, daemon

    events.send_events(20)
    earlier, dead = start_and_hold()
    dead.kill()
    later, daemon = start_and_hold()
    assert (earlier.release(), later.release()) == (200, 409)
    assert daemon.wait() == 0
    events.assert_exact()


def test_joins_and_a_table_beside_folders_and_another_table(payments, catalog):
    hasten(payments)
    output, checker = into_a_table(payments, catalog)
    refunds = f"{output.namespace}.refunds"
    payments.pipeline["outputs"] |= {
        "files": {"format": "parquet"},
        "refunds": {"format": "iceberg", "table": refunds, "where": "kind = 'refund'"},
    }
    payments.folder_of = None
    payments.put_accounts(range(15))
    paid = []
    for _ in range(2):
        paid += payments.pay(100)
        payments.expect(paid[-100:], "files")
        payments.run_exact()
    assert output.ids(refunds) == [it["id"] for it in paid if it["kind"] == "refund"]
    assert checker.records("files")
    payments.command("verify", "--deep")


def test_a_table_is_added_to_a_pipeline_that_has_run(events, job):
    job.pipeline["outputs"] = {"files": {}}
    events.send_events(20)
    job.run()
    job.pipeline["outputs"]["all"] = job.output
    events.send_events(20)
    job.run()
    assert events.ids() == events.sent[20:]
    job.command("verify", "--deep")


def test_two_pipelines_feed_one_table(events, job, kafka):
    topic = kafka.topic("other", job.partitions)
    job.topology["pipelines"]["other"] = job.pipeline | {"topic": topic, "destination": f"{job.store.destination}-2"}
    for _ in range(3):
        events.send_events(20)
        job.topic, topic = topic, job.topic
        land(events)
    job.command("verify", "--deep")


# Outages


@pytest.mark.parametrize("outage", ["refusing", "page 404", *sized([], ["page 503", "page 200"])])
def test_an_outage_is_shown_and_waited_out(events, job, front, outage):
    events.send_events(20)
    daemon = job.start()
    events.wait_exact(daemon)
    if outage == "refusing":
        front.refuse()
    else:
        front.rule = lambda *_: reply(int(outage[-3:]), WEB_PAGE)
    send_and_await_lanes(events, daemon, 20)
    assert front.url in daemon.wait_unready(f"iceberg {job.name}/all")
    daemon.wait_for("the wait to show", lambda: daemon.metric("hogshead_iceberg_waiting_seconds") > 0)
    send_and_await_lanes(events, daemon, 20)
    assert daemon.get("/healthz")[0] == 200
    assert "offsets accept" not in daemon.log

    front.rule = pass_on
    front.forward()
    events.wait_exact(daemon)
    daemon.wait_ready()
    daemon.wait_for("the wait to end", lambda: daemon.metric("hogshead_iceberg_waiting_seconds") == 0)
    daemon.wait_for("every record to be counted", lambda: daemon.metric("hogshead_iceberg_records_total") == 60)
    daemon.stop()


def test_a_first_start_waits_for_the_catalog(events, job, front):
    front.down = True
    events.send_events(20)
    daemon = job.start("--until-end")
    daemon.wait_unready("the catalog is down")
    front.down = False
    assert daemon.wait() == 0
    events.assert_exact()


@pytest.mark.parametrize("outage", ["refuse", "hang"])
def test_sigterm_fails_while_files_wait_and_the_next_start_lands_them(events, job, front, outage):
    job.topology["runtime"]["stop_timeout"] = "1s"
    events.send_events(20)
    daemon = job.start()
    events.wait_exact(daemon)
    getattr(front, outage)()
    send_and_await_lanes(events, daemon, 20)
    daemon.process.terminate()
    assert daemon.wait() == 1
    assert len(events.ids()) == 20
    front.forward()
    events.run_exact()


def test_sigterm_succeeds_in_an_outage_if_nothing_waits(events, job, front):
    events.send_events(20)
    daemon = job.start()
    events.wait_exact(daemon)
    daemon.wait_for("the notes to be taken", lambda: not notes(job))
    front.refuse()
    daemon.stop()


def test_lanes_pause_once_a_batch_has_waited_for_a_day(events, job, front):
    leave_waiting(events, front)
    long_ago = f"{datetime.now(UTC) - timedelta(hours=25):%Y-%m-%dT%H:%M:%SZ}"
    for file in (inbox(job) / "row").rglob("*"):
        if file.is_file() and b"decided_at" in (row := file.read_bytes()):
            file.write_bytes(substitute(row, {data_of(row)["pending"]["decided_at"]: long_ago}))
    assert "has waited for its tables" in job.command("status", code=1).stdout

    front.rule = refuse_appends
    daemon = job.start()
    daemon.wait_unready("paused")
    assert daemon.metric("hogshead_iceberg_waiting_seconds") > 24 * 3600
    events.send_events(20)
    daemon.wait_for_log("attempt=6")
    assert daemon.metric("hogshead_records_written_total") == 0
    front.rule = pass_on
    events.wait_exact(daemon)
    daemon.wait_ready()
    daemon.stop()


# Stops and their remedies


def waiting_file(job):
    """One data file that a note names, and its number of records."""
    file = next(entry["file"] for note in notes(job) for entry in data_of(note.read_bytes())["files"])
    return Path(file["path"].removeprefix("file://")), file["records"]


def test_a_waiting_file_that_is_gone_is_put_back(events, job, front, tmp_path):
    land(events)
    leave_waiting(events, front)
    file, _ = waiting_file(job)
    kept = file.rename(tmp_path / "kept")
    stopped = job.run(code=1)
    assert remedy(events) in stopped.log
    assert file.name in stopped.log
    assert file not in data_files(events)
    daemon = job.start()
    daemon.wait_unready(re.escape(remedy(events)))
    kept.rename(file)
    events.wait_exact(daemon)
    daemon.wait_ready()


def test_a_waiting_file_that_is_gone_is_given_up(events, job, front):
    land(events)
    leave_waiting(events, front)
    file, records = waiting_file(job)
    file.unlink()
    assert "Nothing was changed" in accept(events)
    assert remedy(events) in job.run(code=1).log
    assert re.findall(r"given up: \S+/(\S+), with (\d+)", accept(events, "--apply")) == [(file.name, str(records))]
    ids = events.ids()
    assert len(ids) == len(set(ids)) == 40 - records
    events.send_events(20)
    job.run()
    assert events.ids() == ids + events.sent[40:]


def test_verify_finds_a_waiting_file_that_is_gone(events, job, front):
    land(events)
    leave_waiting(events, front)
    job.command("verify", "--deep")
    file, _ = waiting_file(job)
    file.unlink()
    assert file.name in job.command("verify", code=1).stdout


def test_a_missing_note_stops_the_output(events, job, front, tmp_path):
    leave_waiting(events, front)
    note = notes(job)[0]
    kept = note.rename(tmp_path / "kept")
    assert re.search("note 1 of lane .* is missing", job.run(code=1).log)
    kept.rename(note)
    events.run_exact()


@pytest.mark.parametrize("is_made_anew", [False, True], ids=["dropped", "made anew"])
def test_a_table_is_dropped_under_a_running_daemon(events, job, front, catalog, is_made_anew):
    events.send_events(20)
    daemon = job.start()
    events.wait_exact(daemon)
    front.rule = refuse_appends
    send_and_await_lanes(events, daemon, 20)
    catalog.drop(events.name)
    if is_made_anew:
        catalog.create(events.name, ONLY_AN_ID)
    front.rule = pass_on
    assert "has been dropped" in daemon.wait_unready(re.escape(remedy(events)))
    assert "has been dropped" in job.command("status", code=1).stdout
    assert "has been dropped" in job.command("verify", code=1).stdout

    assert "20 records given up" in accept(events, "--apply")
    daemon.wait_ready()
    send_and_await_lanes(events, daemon, 20)
    daemon.stop()
    assert events.ids() == events.sent[40:]
    job.command("status")


def test_a_table_is_dropped_between_runs(either, job, catalog):
    land(either)
    if either.catalog:
        catalog.drop(either.name)
    else:
        shutil.rmtree(job.store.root / "all")
    either.send_events(20)
    assert remedy(either) in job.run(code=1).log
    assert " 0 records given up" in accept(either, "--apply")
    either.send_events(20)
    job.run()
    assert either.ids() == either.sent[20:]
    job.command("verify", "--deep")


@pytest.mark.parametrize("wrong", [None, "99-other", *sized([], ["1-other"])])
def test_a_stamp_that_is_removed_or_wrong(events, job, wrong):
    land(events)
    set_property(events, stamp(events)[0], wrong)
    for command in "status", "verify":
        assert "offsets accept" in job.command(command, code=1).stdout
    events.send_events(20)
    assert remedy(events) in job.run(code=1).log
    assert len(events.ids()) == 20
    assert " 0 records given up" in accept(events, "--apply")
    events.assert_exact()
    land(events)
    job.command("verify", "--deep")


def test_an_older_inbox_that_is_put_back_lands_nothing_twice(events, job, front, tmp_path):
    leave_waiting(events, front)
    shutil.copytree(inbox(job), tmp_path / "backup")
    land(events)
    land(events)
    shutil.rmtree(inbox(job))
    shutil.copytree(tmp_path / "backup", inbox(job))
    assert "put back" in job.run(code=1).log
    events.assert_exact()


def test_accept_does_not_land_again_a_batch_that_the_table_has(events, job, front):
    """The stamp is removed after a commit of which Hogshead never heard. The batch's very files are in the table."""
    job.pipeline["lanes"] = 1
    land(events)

    def land_and_go_away(request, send):
        send()
        front.down = True

    front.once(adds_a_snapshot, land_and_go_away)
    events.send_events(20)
    daemon = job.start()
    daemon.wait_unready("the catalog is down")
    daemon.kill()
    front.down = False
    set_property(events, stamp(events)[0], None)
    assert remedy(events) in job.run(code=1).log
    accept(events, "--apply")
    events.run_exact()


def test_a_rollback_is_warned_of_and_respected(events, job, catalog):
    land(events)
    first = catalog.load(events.name)["current-snapshot-id"]
    assert "rolled back" not in land(events).log
    back = {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": first}
    catalog.commit(events.name, [], [back])
    events.send_events(20)
    assert "rolled back" in job.run().log
    events.send_events(20)
    assert "rolled back" not in job.run().log
    assert events.ids() == events.sent[:20] + events.sent[40:]
    job.command("verify", "--deep")


def test_a_table_of_version_1_is_refused(events, job, catalog):
    before = catalog.create(events.name, ONLY_AN_ID, properties={"format-version": "1"})
    events.send_events(20)
    assert "version 1" in job.run(code=1).log
    check = job.command("check", code=1)
    assert "version 1" in check.stdout + check.log
    assert catalog.load(events.name) == before
    catalog.commit(events.name, [], [{"action": "upgrade-format-version", "format-version": 2}])
    events.run_exact()


def test_accept_refuses_a_table_that_is_not_the_outputs(events, job):
    land(events)
    where = "--pipeline", job.name, "--apply", "--table"
    assert "no Iceberg output" in job.command("offsets accept", *where, events.name, "--output", "x", code=2).log
    misspelt = job.spawn("offsets accept", *where, f"{events.name}z", "--output", "all")
    assert misspelt.wait() != 0, misspelt.stdout


# Commands


def test_check_races_commits_and_leaves_no_table(events, job, catalog, front):
    events.send_events(20)
    assert "of commits that race, one wins" in job.command("check").stdout
    assert catalog.tables(events.namespace) == []
    front.atomic = False
    assert "built on one snapshot" in job.command("check", code=1).stdout
    assert catalog.tables(events.namespace) == []
    front.down = True
    assert front.url in job.command("check", code=1).stdout


def test_check_leaves_none_of_its_files(events, job, catalog):
    job.command("check")
    assert not [path.name for path in (catalog.state / "warehouse" / events.namespace).rglob("*.avro")]


def test_check_changes_no_table(either, job):
    either.send_events(20)
    job.command("check")
    assert not (job.store.root / "all").exists()
    either.run_exact()
    before = open_table(either.table()).metadata_location
    job.command("check")
    assert open_table(either.table()).metadata_location == before


def test_status_shows_the_tables(either, job):
    job.pipeline["commit"] = {"interval": "1h"}
    assert "has never run" in job.command("status").stdout
    land(either)
    (output,) = status(job)["iceberg"]
    (table,) = output.pop("tables")
    assert output == {"output": "all", "owner": None, "batches": 1, "waiting_commits": 0, "pending_since": None}
    location, files = open_table(either.table()).location(), len(data_files(either))
    assert table.pop("changed_at")
    assert table == {"name": either.name, "location": location, "snapshots": 1, "records": 20, "files": files}
    assert re.search(f"{either.name} +20 records, {files} files, 1 snapshot", job.command("status").stdout)


def test_status_shows_what_waits_while_the_catalog_is_away(events, job, front):
    leave_waiting(events, front)
    front.down = True
    pipeline = status(job, code=1)
    assert "the catalog is down" in pipeline["problems"][0]
    assert pipeline["iceberg"][0]["waiting_commits"] == len(notes(job))
    assert pipeline["iceberg"][0]["pending_since"]


@in_a_catalog_as_a_rule
def test_verify_finds_a_missing_and_a_damaged_file(either, job):
    land(either)
    assert "with 20 records" in job.command("verify", "--deep").stdout
    damaged, missing, *_ = data_files(either)
    damaged.write_bytes(bytes(damaged.stat().st_size))
    job.command("verify")
    assert damaged.name in job.command("verify", "--deep", code=1).stdout
    missing.unlink()
    assert missing.name in job.command("verify", code=1).stdout


def test_verify_finds_a_file_that_was_added_twice(events, job):
    land(events)
    table = open_table(events.table())
    task, *_ = table.scan().plan_files()
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        append.append_data_file(task.file)
    assert f"{task.file.file_path} is in the table `{events.name}` twice" in job.command("verify", code=1).stdout


# Repairs


def test_lanes_change_with_notes_waiting(events, job, front):
    land(events)
    for lanes in 4, 1, 3:
        leave_waiting(events, front)
        migrate(job, lanes=lanes)
        if lanes != 1:
            events.run_exact()
    land(events)
    assert not notes(job)
    job.command("verify", "--deep")


@in_a_catalog_as_a_rule
def test_lanes_change_under_a_running_daemon(either, job):
    either.send_events(20)
    daemon = job.start()
    either.wait_exact(daemon)
    either.send_events(20)
    migrate(job, lanes=1)
    land(either)
    daemon.wait_unready("hogshead migrate")
    land(either)
    job.command("verify", "--deep")


def test_offsets_move_to_hbase_and_back_with_notes_waiting(events, job, front, hbase):
    land(events)
    in_hbase = hbase.offset_store(unique("offsets").replace("-", "_"))
    for offset_store in in_hbase, None, *sized([], [in_hbase]):
        leave_waiting(events, front)
        migrate(job, offset_store=offset_store)
        land(events)
    job.command("verify", "--deep")


@pytest.mark.parametrize("harm", ["put back", *sized([], ["deleted"])])
def test_the_outputs_row_in_hbase_is_restored_from_its_witness(events, job, front, hbase, harm):
    table = unique("offsets").replace("-", "_")
    job.pipeline["offset_store"] = hbase.offset_store(table)
    leave_waiting(events, front)
    (key,) = (key for key in hbase.row_keys(table) if "inbox" in key)
    older = hbase.call("GET", f"{table}/{key}")
    for cell in older["Row"][0]["Cell"]:
        del cell["timestamp"]
    land(events)
    land(events)
    if harm == "deleted":
        hbase.call("DELETE", f"{table}/{key}")
    else:
        hbase.call("PUT", f"{table}/{key}", older)
    land(events)
    job.command("verify", "--deep")


def test_offsets_are_set_with_notes_waiting(events, job, front):
    def move_to(where):
        job.command("offsets set", "--pipeline", job.name, "--to", where, "--apply")

    job.topology["runtime"]["stop_timeout"] = "1s"
    front.rule = refuse_appends
    daemon = job.start()
    send_and_await_lanes(events, daemon, 20)
    daemon.process.terminate()
    assert daemon.wait() == 1
    front.rule = pass_on
    events.send_events(20)
    move_to("latest")
    events.send_events(20)
    job.run()
    landed = events.sent[:20] + events.sent[40:]
    assert events.ids() == landed
    move_to("earliest")
    job.run()
    assert events.ids() == sorted(landed + events.sent)
    job.command("verify", "--deep")


@pytest.mark.parametrize("harm", ["replaced", *sized([], ["copied over", "deleted"])])
def test_an_older_hogshead_folder_is_put_back(events, job, front, tmp_path, harm):
    state = job.store.root / "_hogshead"
    land(events)
    shutil.copytree(state, tmp_path / "backup")
    land(events)
    leave_waiting(events, front)
    if harm != "copied over":
        shutil.rmtree(state)
    if harm != "deleted":
        shutil.copytree(tmp_path / "backup", state, dirs_exist_ok=True)
    events.send_events(20)
    assert f"hogshead offsets forward FILE --pipeline {job.name}" in job.run(code=1).log
    job.command("offsets forward", "--pipeline", job.name, "--apply")
    events.run_exact()
    land(events)
