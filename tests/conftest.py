"""Fixtures for all tests. A server starts when a test first needs it, once for each pytest worker."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from harness.avro import Registry
from harness.hadoop import Hbase, Hdfs
from harness.iceberg_catalog import Catalog
from harness.iceberg_readers import READERS, DuckDbReader, JavaReader, PyIcebergReader, Reader, SparkReader, TrinoReader
from harness.job import Job
from harness.kafka import Kafka
from harness.payments import Payments
from harness.proxy import KafkaProxy
from harness.s3 import S3
from harness.servers import Server
from harness.spark import local_spark
from harness.stores import Disk, Store


@contextlib.contextmanager
def address_of(name: str, folders: pytest.TempPathFactory) -> Iterator[str]:
    """Starts a server, unless HOGSHEAD_TEST_<NAME> gives the address of one that runs."""
    if running := os.environ.get(f"HOGSHEAD_TEST_{name.upper()}"):
        yield running
    else:
        with Server.script(name, folders.mktemp(name)) as server:
            yield server.address


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Kafka]:
    with address_of("kafka", tmp_path_factory) as brokers:
        client = Kafka(brokers)
        yield client
        client.delete_made_topics()


@pytest.fixture(scope="session")
def registry(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Registry]:
    with address_of("registry", tmp_path_factory) as url:
        yield Registry(url)


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[S3]:
    with address_of("minio", tmp_path_factory) as endpoint:
        yield S3(endpoint)


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[S3]:
    with address_of("seaweedfs", tmp_path_factory) as endpoint:
        yield S3(endpoint)


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Hdfs]:
    """One NameNode and three DataNodes. A test that harms a cluster starts its own."""
    with Server.script("hdfs", tmp_path_factory.mktemp("hdfs")) as server:
        yield Hdfs(server)


@pytest.fixture(scope="session")
def hbase(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Hbase]:
    with address_of("hbase", tmp_path_factory) as url:
        yield Hbase(url)


@pytest.fixture(scope="module")
def trino_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with address_of("trino", tmp_path_factory) as url:
        yield url


@pytest.fixture(scope="session")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    with local_spark(tmp_path_factory.mktemp("warehouse")) as session:
        yield session


@pytest.fixture(scope="session")
def catalog(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Catalog]:
    """Iceberg's REST catalog, with its warehouse on disk."""
    with Catalog(tmp_path_factory.mktemp("catalog")) as started:
        yield started


@pytest.fixture(scope="session")
def pyiceberg_reader() -> PyIcebergReader:
    return PyIcebergReader()


@pytest.fixture(scope="session")
def java_reader(tmp_path_factory: pytest.TempPathFactory) -> Iterator[JavaReader]:
    with contextlib.closing(JavaReader(tmp_path_factory.mktemp("java"))) as reader:
        yield reader


@pytest.fixture(scope="session")
def spark_iceberg(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkReader]:
    with contextlib.closing(SparkReader(tmp_path_factory.mktemp("spark"))) as reader:
        yield reader


@pytest.fixture(scope="session")
def duckdb_iceberg(tmp_path_factory: pytest.TempPathFactory) -> Iterator[DuckDbReader]:
    with contextlib.closing(DuckDbReader(tmp_path_factory.mktemp("duckdb"))) as reader:
        yield reader


@pytest.fixture(scope="session")
def trino_iceberg(tmp_path_factory: pytest.TempPathFactory) -> Iterator[TrinoReader]:
    with contextlib.closing(TrinoReader(tmp_path_factory.mktemp("trino"))) as reader:
        yield reader


@pytest.fixture(params=READERS)
def iceberg_reader(request: pytest.FixtureRequest) -> Reader:
    """Each reader of Iceberg tables in turn: two as a rule, and five in the full run."""
    reader: Reader = request.getfixturevalue(request.param)
    return reader


@pytest.fixture
def kafka_proxy(kafka: Kafka) -> Iterator[KafkaProxy]:
    with KafkaProxy(kafka.brokers) as proxy:
        yield proxy


@pytest.fixture
def store(tmp_path: Path) -> Store:
    """A module that tests another store overrides this."""
    return Disk(tmp_path / "lake")


@pytest.fixture
def job(kafka: Kafka, store: Store, tmp_path: Path) -> Iterator[Job]:
    with contextlib.closing(Job(kafka, store, tmp_path / "job")) as made:
        yield made


@pytest.fixture
def payments(kafka: Kafka, store: Store, tmp_path: Path) -> Iterator[Payments]:
    with contextlib.closing(Payments(kafka, store, tmp_path / "payments")) as made:
        yield made
