"""A local Spark that also reads Avro."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from pyspark.sql import SparkSession

from harness.base import ROOT


def _start_without_forking(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """pyspark's `preexec_fn` runs Python in a forked child, which can hang on a lock that another thread held."""
    del options["preexec_fn"]
    return subprocess.Popen(command, **options)


@contextlib.contextmanager
def local_spark(warehouse: Path) -> Iterator[SparkSession]:
    """A process can have only one, ever."""
    script = ". tests/cache.sh && classpath tests/bench/java/spark/pom.xml"
    jars = subprocess.run(["bash", "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    options: dict[str, Any] = {
        "spark.driver.extraClassPath": next(jar for jar in jars.split(":") if "spark-avro" in jar),  # not in pyspark
        "spark.sql.shuffle.partitions": "1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(warehouse),
        # Spark 3's defaults, which refuse an old date in a file that does not name its calendar.
        "spark.sql.avro.datetimeRebaseModeInRead": "EXCEPTION",
        "spark.sql.parquet.datetimeRebaseModeInRead": "EXCEPTION",
        "spark.sql.parquet.int96RebaseModeInRead": "EXCEPTION",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setattr("pyspark.java_gateway.Popen", _start_without_forking)
        session = SparkSession.builder.master("local[1]").config(map=options).getOrCreate()
    gateway: Any = session.sparkContext._gateway
    try:
        yield session
    finally:
        session.stop()
        gateway.shutdown()
        gateway.proc.stdin.close()  # The JVM ends when its input does.
        gateway.proc.wait()
