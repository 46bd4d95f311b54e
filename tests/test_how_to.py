"""Runs the how-to pages as they are written.

A block with a `title=` is saved under that name, an `sh` block is run, and a `text` block after it is in its output.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.base import PATIENCE_SECONDS, ROOT
from harness.daemon import BINARY, environment
from harness.kafka import Kafka
from harness.servers import Server

PAGES = ["json-events.md", "protobuf.md", "personal-data.md", "iceberg.md"]

# DuckDB's and Protobuf's Python packages stand in for their programs.
TOOLS = {
    "duckdb": """
import csv, sys, duckdb
result = duckdb.sql(f"select columns(*)::varchar from ({sys.argv[-1].strip().rstrip(';')})")
rows = [["NULL" if value is None else value for value in row] for row in result.fetchall()]
csv.writer(sys.stdout, lineterminator="\\n").writerows([result.columns, *rows])
""",
    "protoc": """
import runpy, sys
sys.argv.insert(1, "-I.")
runpy.run_module("grpc_tools.protoc", run_name="__main__")
""",
}


@pytest.fixture(scope="module")
def own_kafka(tmp_path_factory):
    """The pages name their own topics, and leave it to the broker to make them."""
    with Server.script("kafka", tmp_path_factory.mktemp("kafka"), KAFKA_AUTO_CREATE="true") as server:
        yield Kafka(server.address)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_works_as_written(page, own_kafka, catalog, tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    (tools / "hogshead").symlink_to(BINARY)
    for name, source in TOOLS.items():
        (tools / name).write_text(f"#!{sys.executable}\n{source}")
        (tools / name).chmod(0o755)
    env = environment({"PATH": f"{tools}:{Path(sys.executable).parent}:{os.environ['PATH']}"})
    text = (ROOT / "docs" / page).read_text().replace("localhost:9092", own_kafka.brokers)
    text = text.replace("http://localhost:8181", catalog.url)
    output, answers = None, 0
    for kind, title, body in re.findall(r"^```(\w*)(?: title=(\S+))?\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if title:
            (tmp_path / title).parent.mkdir(exist_ok=True)
            (tmp_path / title).write_text(body)
        elif kind == "sh":
            command = ["bash", "-euo", "pipefail", "-c", body]
            done = subprocess.run(
                command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS
            )
            assert done.returncode == 0, f"{body}\n{done.stdout}\n{done.stderr}"
            output = done.stdout
            continue
        elif kind == "text" and output is not None:
            answers += 1
            for line in body.splitlines():
                assert line in output
        output = None
    assert answers
