"""Appends to Iceberg tables, with a catalog and without."""

import pytest

from harness.iceberg_job import IcebergOutput
from harness.iceberg_python import open_table


@pytest.fixture(params=["catalog", "folder"])
def events(request, job):
    return IcebergOutput(job, request.getfixturevalue("catalog") if request.param == "catalog" else None)


@pytest.mark.parametrize("version", [2, 3])
def test_runs_append_and_small_files_are_compacted(events, iceberg_reader, version):
    events.job.output["format_version"] = version
    for _ in range(17):
        events.send_events(10)
        events.job.run()
    assert sorted(row["id"] for row in iceberg_reader.read(events.table())) == events.sent
    assert len(list(open_table(events.table()).scan().plan_files())) == 4
    events.job.command("verify", "--deep")
    print(events.job.command("status").stdout)
    print(events.job.command("check").stdout)
