"""The fault run for Iceberg tables. `-s` shows its figures, and HOGSHEAD_TEST_FAULTS sets the number of faults."""

import json
import os
from datetime import timedelta

import pytest

from harness.base import FULL_SIZE, sized
from harness.catalog_front import CatalogFront
from harness.iceberg_checker import into_a_table, missing_files
from harness.iceberg_engines import PyIceberg, Spark
from harness.iceberg_fault_run import CatalogFaultRun, TableFaultRun

pytestmark = pytest.mark.timeout(sized(600, 7_200))

FAULTS = int(os.environ.get("HOGSHEAD_TEST_FAULTS") or sized(7, 300))
#: How long snapshots are kept. Hogshead expires them only now and then, so the other engine leaves it some.
KEPT_BY_HOGSHEAD = timedelta(seconds=sized(2, 20))
KEPT_BY_THE_OTHER = sized(2, 1.25) * KEPT_BY_HOGSHEAD
PROPERTIES = {
    "history.expire.max-snapshot-age-ms": str(KEPT_BY_HOGSHEAD // timedelta(milliseconds=1)),
    "commit.retry.num-retries": sized("1", "10"),
    "commit.retry.min-wait-ms": "10",
    "commit.retry.max-wait-ms": "200",
}


def make_table(job, catalog, version=2):
    output, checker = into_a_table(job, catalog)
    job.pipeline.update(lanes=4, commit={"interval": "300ms"})
    job.topology["runtime"] = {"back_off": {"longest": "1s"}}
    job.output.update(partition=["account.region"], format_version=version)
    job.put_accounts()
    job.pay(100)
    job.run_exact()
    return output, checker


def assert_sound(job, checker, readers):
    for checker.reader in readers:
        checker.assert_exact()
    assert not missing_files(checker.table)
    assert not [daemon.log for daemon in job.daemons if "stopped:" in daemon.log]
    print(job.command("verify", "--deep").stdout)


# pyiceberg cannot write to a table of version 3.
@pytest.mark.parametrize("version", sized([2], [2, 3]), ids="v{}".format)
def test_in_a_catalog_beside_another_engine(request, payments, catalog, java_reader, pyiceberg_reader, version):
    def restart():
        catalog.stop()
        catalog.start()

    output, checker = make_table(payments, catalog, version)
    catalog.commit(output.name, [], [{"action": "set-properties", "updates": PROPERTIES}])
    if FULL_SIZE:
        engine = Spark(checker, KEPT_BY_THE_OTHER, request.getfixturevalue("spark_iceberg"))
    else:
        engine = PyIceberg(checker, KEPT_BY_THE_OTHER)
    with CatalogFront(catalog.url) as front:
        payments.topology["catalog"]["url"] = front.url
        run = CatalogFaultRun(payments, front, restart, engine)
        run.run(FAULTS)
        engine.finish_deletes()
        print(f"{run.report()}; {checker.expected_count()} records")
        assert_sound(payments, checker, [java_reader, pyiceberg_reader])
    assert run.counted("conflicts") > 0
    assert run.held[409] > 0


def test_with_no_catalog(payments, store, java_reader, pyiceberg_reader):
    _, checker = make_table(payments, None)
    folder = store.root / "all" / "metadata"
    current = folder / f"v{(folder / 'version-hint.text').read_text()}.metadata.json"
    metadata = json.loads(current.read_text())
    metadata["properties"].update(PROPERTIES)
    current.write_text(json.dumps(metadata))

    run = TableFaultRun(payments)
    run.run(FAULTS)
    print(f"{run.report()}; {checker.expected_count()} records")
    assert_sound(payments, checker, [java_reader, pyiceberg_reader])
