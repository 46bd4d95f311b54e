"""Fills a topic, runs one program to its end under GNU time, and checks what it wrote."""

import argparse
import contextlib
import functools
import math
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from bench.workloads import ACCOUNTS, EXPRESSIONS, HERE, ICEBERG_TABLE, OURS, OUTPUT, STATE, Workload
from harness.base import Record
from harness.checker import is_visible
from harness.daemon import BINARY, environment
from harness.kafka import Kafka
from harness.servers import Server
from harness.stores import Disk, Store

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1"}
RECORDS_PER_CONTAINER = 720  # about 150 kB
CONTROL_TOPIC = "control-iceberg"
OPENED = ("lang", "lang.invoke", "nio", "util", "util.concurrent")
JVM = [
    *("java", "-Xmx2g", "-XX:+UseParallelGC", "-Duser.timezone=UTC"),
    *(f"--add-opens=java.base/java.{package}=ALL-UNNAMED" for package in OPENED),
    *(f"--add-opens=java.base/sun.{package}=ALL-UNNAMED" for package in ("nio.ch", "util.calendar")),
]


@dataclass
class Run:
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int
    file_bytes: int


def add_brokers_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--brokers", help="use this broker, such as the one of --serve, and start none")


@contextlib.contextmanager
def broker(running: str | None) -> Iterator[Kafka]:
    """The one at that address, or else one that keeps its topics from run to run."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the broker is stopped
    STATE.mkdir(parents=True, exist_ok=True)
    if running:
        yield Kafka(running)
        return
    with Server.script("kafka", STATE / "kafka", KAFKA_FAST="1") as server:
        try:
            yield Kafka(server.address)
        finally:
            server.stop(signal.SIGTERM)  # After a kill, its next start would check gigabytes of log.


@functools.cache
def classpath(peer: str) -> str:
    return subprocess.check_output([HERE / "java" / "build.sh", peer], text=True).strip()


def java(peer: str, workload: Workload, *arguments: object) -> list[str]:
    shape = workload.shape and workload.schema_file()
    properties = {"accounts": workload.accounts, "table": workload.table, "shape": shape}
    defined = [f"-D{name}={value}" for name, value in properties.items() if value]
    return [*JVM, *defined, "-cp", classpath(peer), *map(str, arguments)]


def call(what: str, command: list[str], env: dict[str, str] | None = None) -> str:
    """Returns what it printed, which is shown only if it fails."""
    done = subprocess.run(command, env=environment(env), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    printed = done.stdout.decode(errors="replace")
    if done.returncode:
        raise RuntimeError(f"{what} ended with {done.returncode}:\n{printed[-4000:]}")
    return printed


def fill(kafka: Kafka, workload: Workload, topic: str, kind: str, records: int, partitions: int) -> str:
    """The topic with that many records, filled now unless an earlier run did it."""
    per_message = RECORDS_PER_CONTAINER if kind in ("containers", "deflated") and not workload.shape else 1
    messages = math.ceil(records / per_message)
    if topic in kafka.topics():
        kafka.await_leaders(topic, partitions)
        if sum(kafka.end_offsets(topic)) == messages:
            return topic
        kafka.delete_topic(topic)
    print(f"filling {topic}", flush=True)
    kafka.create_topic(topic, partitions)
    call("filling", java("workers", workload, "Fill", kafka.brokers, topic, kind, records, per_message))
    assert sum(kafka.end_offsets(topic)) == messages, f"some messages did not reach {topic}"
    return topic


def fill_for(kafka: Kafka, workload: Workload, records: int) -> str:
    if workload.table:
        fill(kafka, workload, workload.table, "accounts", workload.accounts, 1)
    is_usual = workload.partitions == Workload.partitions and workload.accounts == ACCOUNTS
    topic = f"{workload.shape or workload.topic_kind}{'' if is_usual else '-' + workload.name}-{records}"
    return fill(kafka, workload, topic, workload.topic_kind, records, workload.partitions)


def check(workload: Workload, records: int, store: Store, scratch: Path) -> int:
    """The size of the output, once Java's readers have found it exact."""
    paths = list(filter(is_visible, store.files()))
    root = store.root if isinstance(store, Disk) else scratch / "copy"
    if not isinstance(store, Disk):
        for path in paths:
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(store.read(path))
    holds = "joined" if workload.table else "copied" if workload.shape else "raw"
    if set(EXPRESSIONS) <= set(workload.select):
        holds = "computed"
    for output in workload.output_names:
        files = [root / path for path in paths if path.startswith(f"{output}/")]
        call("the check", java("workers", workload, "Check", workload.format, holds, records, *files))
    return sum((root / path).stat().st_size for path in paths)


def check_iceberg(workload: Workload, records: int, catalog: str) -> int:
    """The size of the table's data files, once Iceberg's Java reader has found it exact."""
    printed = call("the check", java("iceberg", workload, "CheckTable", catalog, ICEBERG_TABLE, records))
    return int(printed.splitlines()[-1])


def ours(topology: Record, scratch: Path) -> list[str]:
    """The command that runs this topology without end."""
    file = scratch / "topology.toml"
    file.write_text(tomli_w.dumps(topology))
    return [str(BINARY), "run", str(file), "--listen", "127.0.0.1:0"]


def peer(program: str, workload: Workload, brokers: str, topic: str, destination: str, *options: str) -> list[str]:
    arguments = [brokers, topic, workload.input, workload.format, f"{destination}/{OUTPUT}", workload.compression]
    return java(program, workload, *options, "Job", *arguments)


def iceberg_peer(program: str, workload: Workload, kafka: Kafka, topic: str, catalog: str, scratch: Path) -> list[str]:
    """Makes the table, and Connect's control topic, and returns the peer's command."""
    call("creating the table", java("iceberg", workload, "CreateTable", catalog, ICEBERG_TABLE))
    command = java(program, workload, "Job", kafka.brokers, topic, catalog, ICEBERG_TABLE)
    if program == "connect":
        if CONTROL_TOPIC not in kafka.topics():
            kafka.create_topic(CONTROL_TOPIC, 1)
        command += [CONTROL_TOPIC, str(scratch)]
    return command


def timed(what: str, command: list[str], scratch: Path, env: dict[str, str] | None = None) -> Run:
    usage = scratch / "usage"
    call(what, ["time", "--format=%U %S %e %M", f"--output={usage}", *command], {**LOOPBACK, **(env or {})})
    user, system, wall, peak_kib = map(float, usage.read_text().split())
    return Run(user + system, wall, int(peak_kib) << 10, 0)


def measure(kafka: Kafka, workload: Workload, program: str, records: int) -> Run:
    topic = fill_for(kafka, workload, records)
    with tempfile.TemporaryDirectory(dir=STATE) as folder, workload.target(scratch := Path(folder)) as target:
        destination = target.store.destination
        if program == OURS:
            command = [*ours(workload.topology(kafka.brokers, topic, destination), scratch), "--until-end"]
        elif workload.format == "iceberg":
            command = iceberg_peer(program, workload, kafka, topic, target.env["CATALOG"], scratch)
        else:
            command = peer(program, workload, kafka.brokers, topic, destination)
        run = timed(program, [*workload.wrapper, *command], scratch, target.env)
        if workload.format == "iceberg":
            run.file_bytes = check_iceberg(workload, records, target.env["CATALOG"])
        else:
            run.file_bytes = check(workload, records, target.store, scratch)
        return run
