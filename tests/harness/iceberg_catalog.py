"""Iceberg's own REST catalog, and the troubles that it can put into a commit."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from harness.base import Record
from harness.hadoop import exchange
from harness.iceberg_tables import NO_S3, InCatalog
from harness.servers import Server


class CatalogError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status} {text}")
        self.status = status


class Commit(NamedTuple):
    #: What the commit earned, even if its reply was lost.
    status: int
    path: str


class Catalog:
    """Runs inside a `with`. A table's name is NAMESPACE.TABLE, and dots also part the levels of a namespace.

    `warehouse` is the `destination` of a store, by default a folder in `state`. Tables on MinIO need `s3_endpoint`.
    """

    def __init__(self, state: Path, warehouse: str | None = None, s3_endpoint: str = NO_S3) -> None:
        self.state, self.s3_endpoint = state, s3_endpoint
        self.warehouse = warehouse or f"file://{state}/warehouse"
        self.server = Server.script("iceberg", state, ICEBERG_WAREHOUSE=self.warehouse, ICEBERG_S3_ENDPOINT=s3_endpoint)
        self.url = f"http://127.0.0.1:{self.server.env['ICEBERG_PORT']}"

    def start(self) -> None:
        """After `stop`, it has the same URL and tables."""
        self.server.start()

    def stop(self) -> None:
        self.server.stop()
        self.calm()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def lose_next_reply(self) -> None:
        """The next commit, to any table, is carried out and answered with 504."""
        (self.state / "lose-reply").touch()

    def hold_next_commit(self) -> None:
        """The next commit, to any table, waits for `release`. It lands even if its client has gone by then."""
        (self.state / "hold").touch()

    def is_held(self) -> bool:
        return (self.state / "held").exists()

    def release(self) -> None:
        (self.state / "held").unlink()

    def calm(self) -> None:
        """Takes back the troubles that no commit has met, and lets a held commit go on."""
        for name in "lose-reply", "hold", "held":
            (self.state / name).unlink(missing_ok=True)

    def commits(self, name: str | None = None) -> list[Commit]:
        """Those that have ended, in that order: all, or those of one table."""
        log = self.state / "commits"
        lines = log.read_text().splitlines() if log.exists() else []
        commits = [Commit(int(status), path) for status, path in map(str.split, lines)]
        return [commit for commit in commits if name is None or commit.path == table_path(name)]

    def table(self, name: str) -> InCatalog:
        """For a reader."""
        return InCatalog(self.url, name, self.s3_endpoint)

    def load(self, name: str) -> Record:
        """The table's metadata."""
        return dict(self.call("GET", table_path(name))["metadata"])

    def tables(self, namespace: str) -> list[str]:
        """Their full names, sorted."""
        found = self.call("GET", f"{namespace_path(namespace)}/tables")["identifiers"]
        return sorted(".".join([*table["namespace"], table["name"]]) for table in found)

    def commit(self, name: str, requirements: Sequence[Record], updates: Sequence[Record]) -> Record:
        """Returns the new metadata."""
        return dict(self.call("POST", table_path(name), {"requirements": requirements, "updates": updates})["metadata"])

    def create(
        self,
        name: str,
        schema: Record,
        spec: Record | None = None,
        properties: Mapping[str, str] | None = None,
        location: str | None = None,
    ) -> Record:
        """Also makes the namespace. Returns the metadata, in which the catalog has numbered the fields anew."""
        namespace, _, table = name.rpartition(".")
        self.create_namespace(namespace)
        spec = spec and {"spec-id": 0, **spec}  # The catalog requires one.
        body = {"name": table, "schema": schema, "partition-spec": spec, "properties": properties, "location": location}
        given = {key: value for key, value in body.items() if value is not None}
        return dict(self.call("POST", f"{namespace_path(namespace)}/tables", given)["metadata"])

    def create_namespace(self, namespace: str) -> None:
        """Unless it is there."""
        try:
            self.call("POST", "/v1/namespaces", {"namespace": namespace.split(".")})
        except CatalogError as error:
            if error.status != 409:
                raise

    def drop(self, name: str) -> None:
        """Its files stay."""
        self.call("DELETE", table_path(name))

    def call(self, method: str, path: str, body: Record | None = None) -> Any:
        status, reply = exchange(self.url, method, path, None if body is None else json.dumps(body).encode())
        if status >= 300:
            raise CatalogError(status, reply.decode()[:1000])
        return json.loads(reply) if reply else None


def namespace_path(namespace: str) -> str:
    return "/v1/namespaces/" + quote(namespace.replace(".", "\x1f"), safe="")


def table_path(name: str) -> str:
    namespace, _, table = name.rpartition(".")
    return f"{namespace_path(namespace)}/tables/{quote(table, safe='')}"
