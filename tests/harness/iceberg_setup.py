"""What the tests of tables' values, bounds, schemas and upkeep share: jobs, tables made by others, and looks inside."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyiceberg.manifest import DataFile

from harness.avro import container
from harness.base import Record
from harness.checker import DEAD_LETTERS
from harness.iceberg_catalog import Catalog
from harness.iceberg_job import IcebergOutput
from harness.iceberg_python import open_table
from harness.iceberg_readers import READERS, Reader
from harness.iceberg_tables import InCatalog, Table, Where
from harness.iceberg_values import comparable
from harness.job import Job
from harness.kafka import Kafka, Message
from harness.stores import Disk

#: So many small files in one partition are compacted. Each lane of a run writes one.
FILES_TO_COMPACT = 16
#: For `iceberg_reader`, as an indirect parameter. Trino refuses version 3, whoever wrote it.
READERS_AND_VERSIONS = [it for it in itertools.product(READERS, (2, 3)) if it != ("trino_iceberg", 3)]


class AllReaders(Reader):
    """Reads with each, and gives the rows on which they must agree. A test then builds its table only once."""

    name = "all"

    def __init__(self, readers: Iterable[Reader]) -> None:
        self.readers = list(readers)

    def read(self, table: Table, where: Where = None, columns: Sequence[str] | None = None) -> list[Record]:
        first, *others = self.readers
        rows = first.read(table, where, columns)
        for other in others:
            found, expected = comparable(other.read(table, where, columns)), comparable(rows)
            assert found == expected, f"{other.name} read {found}, and {first.name} {expected}"
        return rows

    def without(self, name: str) -> AllReaders:
        return AllReaders(reader for reader in self.readers if reader.name != name)


@contextlib.contextmanager
def bare_output(kafka: Kafka, catalog: Catalog | None, folder: Path, lanes: int = 1) -> Iterator[IcebergOutput]:
    """Reads Avro containers, from a partition for each lane, into a table with no partitions and no `_kafka`."""
    with contextlib.closing(Job(kafka, Disk(folder / "lake"), folder / "job", lanes)) as job:
        output = IcebergOutput(job, catalog)
        del job.pipeline["schema"], job.pipeline["event_time"]
        job.pipeline.update(format="avro-container", kafka_metadata=False, lanes=lanes, commit={"interval": "100ms"})
        job.output["partition"] = []
        yield output


def fan_out(output: IcebergOutput, settings: Mapping[str, Record]) -> dict[str, InCatalog]:
    """Makes a pipeline of the topic for each name, whose output has these further settings. Gives their tables."""
    assert output.catalog
    job, tables = output.job, {}
    job.topology["pipelines"] = {}
    for name, own in settings.items():
        tables[name] = output.catalog.table(f"{output.namespace}.{name}")
        outputs = {name: job.output | own | {"table": tables[name].name}}
        job.topology["pipelines"][f"{job.name}-{name}"] = job.pipeline | {"outputs": outputs}
    return tables


def send(output: IcebergOutput, schema: Record, records: Iterable[Record]) -> list[Message]:
    """A container for each, to the partitions in turn."""
    job = output.job
    return job.send(Message(container(schema, [it]), partition=n % job.partitions) for n, it in enumerate(records))


def dead_letters(output: IcebergOutput) -> list[str]:
    """Their errors, by partition and offset."""
    job = output.job
    paths = [path for path in job.store.files() if path.startswith(f"{DEAD_LETTERS}/")]
    letters = [letter for path in paths for letter in job.checker.readers[".avro"](job.store.read(path))]
    return [letter["error"] for letter in sorted(letters, key=lambda it: (it["partition"], it["offset"]))]


def create(
    output: IcebergOutput,
    columns: Mapping[str, Any],
    required: Sequence[str] = (),
    partition: Sequence[tuple[str, str]] = (),
    properties: Mapping[str, str] | None = None,
) -> None:
    """The output's table, as another engine would make it. `partition` has transforms and their columns."""
    assert output.catalog
    ids = {name: number for number, name in enumerate(columns, 1)}
    fields = [{"id": ids[name], "name": name, "type": of, "required": name in required} for name, of in columns.items()]
    spec = [
        {"source-id": ids[name], "field-id": number, "name": f"part_{number}", "transform": transform}
        for number, (transform, name) in enumerate(partition, 1000)
    ]
    output.catalog.create(output.name, {"type": "struct", "fields": fields}, {"fields": spec}, properties)


def set_properties(catalog: Catalog, name: str, properties: Mapping[str, str]) -> None:
    catalog.commit(name, [], [{"action": "set-properties", "updates": properties}])


def append(table: Table, rows: list[Record]) -> None:
    """As another engine."""
    opened = open_table(table)
    opened.append(pa.Table.from_pylist(rows, opened.schema().as_arrow()))


def column_types(table: Table) -> dict[str, str]:
    """By the path of each value, in which a list has an `element`, and a map a `key` and a `value`."""
    schema = open_table(table).schema()
    types = {name: schema.find_type(name) for name in schema.column_names}
    return {name: str(of) for name, of in types.items() if of.is_primitive}


def partitioning(table: Table) -> list[tuple[str, str | None]]:
    """Transforms and their columns."""
    opened = open_table(table)
    return [(str(it.transform), opened.schema().find_column_name(it.source_id)) for it in opened.spec().fields]


def data_files(table: Table) -> list[DataFile]:
    return [task.file for task in open_table(table).scan().plan_files()]


def manifest_count(table: Table) -> int:
    opened = open_table(table)
    snapshot = opened.current_snapshot()
    assert snapshot
    return len(snapshot.manifests(opened.io))


def local_path(address: str) -> Path:
    return Path(address.removeprefix("file:"))
