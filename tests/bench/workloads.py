"""The jobs that the benchmark times. A new one is a row of WORKLOADS."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from bench.shapes import SHAPES
from harness.base import CACHE, Record
from harness.hadoop import Hdfs
from harness.http_proxy import HttpProxy
from harness.mock_registry import MockRegistry
from harness.s3 import S3
from harness.servers import Server
from harness.stores import Disk, Store

HERE = Path(__file__).resolve().parent
STATE = CACHE / "bench"
OURS = "hogshead"
PEERS = ("workers", "flink", "spark")
WORKERS = ("workers",)
ICEBERG_PEERS = ("connect", "flink-iceberg")
PROGRAMS = (OURS, *PEERS, *ICEBERG_PEERS)
OUTPUT = "payments"
ICEBERG_TABLE = "bench.payments"
ACCOUNTS = 100_000
EXPRESSIONS = ("sha256(trace) as trace_hash", "amount * mcc as product")
INPUT_FORMATS = {
    "datums": "avro-datum",
    "containers": "avro-container",
    "deflated": "avro-container",
    "registry": "avro-confluent",
    "json": "json",
    "learnt": "json",
    "protobuf": "protobuf",
    "raw": "raw",
}


@dataclass
class Target:
    """An empty destination, with what Hogshead needs to reach it."""

    store: Store
    env: dict[str, str] = field(default_factory=dict)


@contextlib.contextmanager
def disk(scratch: Path) -> Iterator[Target]:
    yield Target(Disk(scratch / "lake"))


@contextlib.contextmanager
def hdfs(scratch: Path) -> Iterator[Target]:
    with Server.script("hdfs", scratch / "hdfs") as server:
        cluster = Hdfs(server)
        yield Target(cluster.folder(), cluster.env)


@contextlib.contextmanager
def s3(scratch: Path) -> Iterator[Target]:
    with Server.script("minio", scratch / "minio") as server:
        minio = S3(server.address)
        yield Target(minio.folder(), minio.env)


@contextlib.contextmanager
def s3_behind_proxy(delay_seconds: float, scratch: Path) -> Iterator[Target]:
    with s3(scratch) as direct, HttpProxy(direct.env["AWS_ENDPOINT_URL"].removeprefix("http://")) as proxy:
        proxy.delay_seconds = delay_seconds
        yield Target(direct.store, {"AWS_ENDPOINT_URL": proxy.url})


@contextlib.contextmanager
def disk_and_registry(shape: str, scratch: Path) -> Iterator[Target]:
    with MockRegistry() as registry:
        registry.put("schemas", "ids", 1, schema=SHAPES[shape])
        yield Target(Disk(scratch / "lake"), {"REGISTRY": registry.url})


@contextlib.contextmanager
def disk_and_catalog(scratch: Path) -> Iterator[Target]:
    with Server.script("iceberg", scratch / "catalog") as server:
        yield Target(Disk(scratch / "lake"), {"CATALOG": server.address})


@dataclass(frozen=True)
class Workload:
    name: str
    #: A key of INPUT_FORMATS. `raw` archives the `datums` topic, with no join. `learnt` is `json` with no schema.
    input: str = "datums"
    #: `iceberg` appends the payments to ICEBERG_TABLE, with no join.
    format: str = "avro"
    compression: str = "snappy"
    peers: tuple[str, ...] = ()
    #: The name of the workload that it is compared with, if no peer runs it.
    against: str = "datums-avro"
    #: A key of SHAPES, whose records are copied with no join. Otherwise they are payments.
    shape: str | None = None
    #: Multiplies the numbers of records.
    scale: float = 1
    partitions: int = 8
    accounts: int = ACCOUNTS
    outputs: int = 1
    select: tuple[str, ...] = ()
    kafka_metadata: bool = False
    memory: str = "256MiB"
    #: Goes before the program's command.
    wrapper: tuple[str, ...] = ()
    #: Is given a scratch folder, and starts any server that it needs.
    target: Callable[[Path], contextlib.AbstractContextManager[Target]] = disk

    @property
    def topic_kind(self) -> str:
        return {"raw": "datums", "learnt": "json"}.get(self.input, self.input)

    @property
    def table(self) -> str | None:
        """The topic that it joins."""
        if self.shape or self.input == "raw" or self.format == "iceberg":
            return None
        return "accounts" if self.accounts == ACCOUNTS else f"accounts-{self.accounts}"

    @property
    def output_names(self) -> list[str]:
        return [OUTPUT, *(f"copy{number}" for number in range(1, self.outputs))]

    def records(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def schema_file(self) -> Path:
        if not self.shape:
            return HERE / "payment.avsc"
        file = STATE / f"{self.shape}.avsc"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(SHAPES[self.shape]))
        return file

    def topology(self, brokers: str, topic: str, destination: str) -> Record:
        output: Record = {"format": self.format, "compression": self.compression}
        if self.select:
            output["select"] = list(self.select)
        pipeline: Record = {
            "topic": topic,
            "format": INPUT_FORMATS[self.input],
            "destination": destination,
            "lanes": 2,  # as the peers have two workers
            "outputs": dict.fromkeys(self.output_names, output),
        }
        topology: Record = {
            "kafka": {"brokers": brokers},
            "runtime": {"memory": self.memory},
            "pipelines": {"payments": pipeline},
        }
        if self.input != "raw":
            pipeline["kafka_metadata"] = self.kafka_metadata
        if self.input in ("datums", "json"):
            pipeline["schema"] = str(self.schema_file())
        if self.input == "protobuf":
            # As the workers write them. Java's reader, which checks the output, takes no INT96.
            pipeline.update(schema=str(HERE / "payment.proto"), protobuf_timestamps="us")
        if self.input == "registry":
            topology["registry"] = {"url": "${REGISTRY}"}
        if self.format == "iceberg":
            output.update(table=ICEBERG_TABLE, partition=["day(ts)"])
            topology["catalog"] = {"url": "${CATALOG}"}
        if self.table:
            output["path"] = "region={account.region}/day={event_time:%Y-%m-%d}"
            pipeline.update(event_time="ts", joins={"account": {"table": "accounts", "on": "account_id"}})
            schema = str(HERE / "account.avsc")
            topology["tables"] = {
                "accounts": {"topic": self.table, "format": "avro-datum", "schema": schema, "key": "id"}
            }
        return topology


MAIN = Workload("datums-avro", peers=PEERS)
RAW = Workload("raw-avro", "raw", compression="zstd", peers=("workers", "spark"))
MANY_PARTITIONS = Workload("partitions", partitions=1_000, scale=1 / 2)

WORKLOADS = [
    MAIN,
    Workload("containers-avro", "containers", peers=("workers", "flink")),
    Workload("datums-parquet", format="parquet", peers=PEERS),
    Workload("json-parquet", "json", "parquet", peers=PEERS, scale=1 / 2),
    Workload("learnt-parquet", "learnt", "parquet", against="json-parquet", scale=1 / 2),
    Workload("protobuf-parquet", "protobuf", "parquet", peers=WORKERS, scale=1 / 2),
    Workload("select-parquet", format="parquet", select=("*", "account"), against="datums-parquet", scale=1 / 2),
    Workload(
        "expressions-parquet",
        format="parquet",
        select=("*", *EXPRESSIONS, "account"),
        against="select-parquet",
        scale=1 / 2,
    ),
    Workload("datums-jsonl", format="jsonl", compression="none", peers=PEERS, scale=1 / 2),
    RAW,
    Workload("iceberg", format="iceberg", compression="zstd", peers=ICEBERG_PEERS, target=disk_and_catalog),
    Workload("deflated-avro", "deflated", peers=WORKERS, scale=1 / 2),
    Workload("statement-avro", "containers", shape="statement", peers=WORKERS, scale=1 / 1_000),
    Workload(
        "registry-parquet",
        *("registry", "parquet", "zstd", WORKERS),
        shape="event",
        scale=1 / 10,
        target=functools.partial(disk_and_registry, "event"),
    ),
    *(
        Workload(f"{shape}-parquet", format="parquet", peers=WORKERS, shape=shape, scale=scale)
        for shape, scale in (("wide", 1 / 40), ("deep", 1 / 10), ("prose", 1 / 40), ("numbers", 1 / 5))
    ),
    *(
        Workload(f"{format_}-{codec}", format=format_, compression=codec, scale=1 / 4)
        for format_ in ("avro", "parquet")
        for codec in ("zstd", "gzip")
    ),
    Workload("kafka-metadata", kafka_metadata=True),
    Workload("one-core", wrapper=("taskset", "--cpu-list", "0")),
    Workload("one-partition", partitions=1, scale=1 / 2),
    MANY_PARTITIONS,
    Workload("outputs", outputs=10, scale=1 / 8),
    Workload("large-table", accounts=10_000_000, memory="2GiB", scale=1 / 2),
    Workload("long", scale=10),
    Workload("hdfs", target=hdfs),
    Workload("s3", target=s3),
    *(
        Workload(name, memory="2GiB", target=functools.partial(s3_behind_proxy, delay))
        for name, delay in (("s3-proxied", 0.0), ("s3-slow", 1.0))
    ),
]
BY_NAME = {workload.name: workload for workload in WORKLOADS}
