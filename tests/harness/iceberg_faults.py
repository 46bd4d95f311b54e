"""Scenarios that the tests of Iceberg's commits, logins and stores have in common."""

from harness.catalog_front import CatalogFront
from harness.daemon import Daemon
from harness.http_proxy import Request, Send, pass_on, reply
from harness.iceberg_fault_run import adds_a_snapshot
from harness.iceberg_job import IcebergOutput
from harness.job import Job

#: For a table that another engine makes.
ONLY_AN_ID = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}


def hasten(job: Job) -> None:
    job.pipeline["commit"] = {"interval": "200ms"}
    job.topology["runtime"] = {"back_off": {"longest": "300ms"}}


def refuse_appends(request: Request, send: Send) -> bytes:
    return reply(503) if adds_a_snapshot(request) else send()


def send_and_await_lanes(events: IcebergOutput, daemon: Daemon, count: int) -> None:
    """Until the lanes have published the events, whatever the table does."""

    def written() -> float:
        return daemon.metric("hogshead_records_written_total", output="all")

    before = written()
    events.send_events(count)
    daemon.wait_for("the lanes to commit", lambda: written() >= before + count)


def leave_waiting(events: IcebergOutput, front: CatalogFront) -> None:
    """Ends with no daemon, a batch pending, and later notes behind it. Those are of 20 events in all."""
    front.rule = refuse_appends
    daemon = events.job.start()
    send_and_await_lanes(events, daemon, 10)
    daemon.wait_unready("would not commit")
    send_and_await_lanes(events, daemon, 10)
    daemon.kill()
    # A request of the dead process must not get through.
    front.refuse()
    front.rule = pass_on
    front.forward()
