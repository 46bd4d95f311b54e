"""A job whose one output is an Iceberg table, in a catalog or in the output's folder."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from harness.avro import datum, logical, record_schema
from harness.base import Record
from harness.daemon import Daemon
from harness.iceberg_catalog import Catalog
from harness.iceberg_python import open_table
from harness.iceberg_tables import NO_S3, InCatalog, InFolder
from harness.job import Job
from harness.kafka import Message, unique

EVENT = record_schema("Event", id="long", ts=logical("long", "timestamp-millis"), kind="string")
NOON_MS = 1_772_366_400_000  # 2026-03-01
DAY_MS = 86_400_000


class IcebergOutput:
    """Turns the job's output `all` into a table. With no `send` of your own, it lands numbered events."""

    def __init__(self, job: Job, catalog: Catalog | None, s3_endpoint: str = NO_S3) -> None:
        self.job, self.catalog, self.s3_endpoint = job, catalog, s3_endpoint
        self.namespace = unique("lake").replace("-", "_").replace(".", "_").lower()
        self.name = f"{self.namespace}.events" if catalog else "all"
        self.sent: list[int] = []
        job.output.clear()
        job.output["format"] = "iceberg"
        if catalog:
            job.topology["catalog"] = {"url": catalog.url}
            job.output["table"] = self.name
        if "schema" not in job.pipeline:
            job.read_datums(EVENT)
        job.pipeline.setdefault("event_time", "ts")

    def table(self, name: str | None = None) -> InCatalog | InFolder:
        """For readers. `name` is one of many tables, with its namespace if there is a catalog."""
        if self.catalog:
            return InCatalog(self.catalog.url, name or self.name, self.s3_endpoint)
        return InFolder(f"{self.job.store.destination}/all{f'/{name}' if name else ''}", self.s3_endpoint)

    def send(self, schema: Any, records: Iterable[Record]) -> None:
        """As datums, spread over the topic's partitions."""
        partitions = self.job.partitions
        self.job.send(Message(datum(schema, record), partition=n % partitions) for n, record in enumerate(records))

    def send_events(self, count: int, days: int = 2, kinds: Sequence[str] = ("click",)) -> None:
        ids = range(len(self.sent), len(self.sent) + count)
        self.send(EVENT, ({"id": n, "ts": NOON_MS + n % days * DAY_MS, "kind": kinds[n % len(kinds)]} for n in ids))
        self.sent += ids

    def ids(self, name: str | None = None) -> list[int]:
        """As pyiceberg reads them."""
        return sorted(open_table(self.table(name)).scan(selected_fields=("id",)).to_arrow()["id"].to_pylist())

    def assert_exact(self) -> None:
        found, sent = Counter(self.ids()), Counter(self.sent)
        assert found == sent, f"lost {sorted(sent - found)[:10]}; extra {sorted(found - sent)[:10]}"

    def run_exact(self) -> Daemon:
        daemon = self.job.run()
        self.assert_exact()
        return daemon

    def wait_exact(self, daemon: Daemon) -> None:
        def is_complete() -> bool:
            return daemon.metric("hogshead_iceberg_commits_total") > 0 and len(self.ids()) >= len(self.sent)

        daemon.wait_for("all events to be in the table", is_complete)
        self.assert_exact()
