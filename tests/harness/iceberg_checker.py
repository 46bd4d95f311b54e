"""The checker, for a job whose output `all` is an Iceberg table. Its other outputs are folders, as ever."""

from collections.abc import Iterable

from harness.checker import Checker, File
from harness.iceberg_catalog import Catalog
from harness.iceberg_job import IcebergOutput
from harness.iceberg_python import open_table
from harness.iceberg_readers import PyIcebergReader, Reader
from harness.iceberg_tables import Table
from harness.payments import Payments
from harness.stores import Store

#: All of the table's rows count as this one file.
ROWS = "all/rows"


class _BesideTheTable(Store):
    def __init__(self, store: Store) -> None:
        self.store, self.destination = store, store.destination

    def files(self) -> list[str]:
        return [path for path in self.store.files() if not path.startswith("all/")]

    def read(self, path: str) -> bytes:
        return self.store.read(path)

    def staged(self) -> list[str]:
        return self.store.staged()


class TableChecker(Checker):
    def __init__(self, store: Store, table: Table) -> None:
        super().__init__(_BesideTheTable(store))
        self.table = table
        self.reader: Reader = PyIcebergReader()

    def expected_count(self) -> int:
        return len(self._expected)

    def expect_deleted(self, ids: Iterable[int]) -> None:
        """If one of them comes back, it is an unexpected record."""
        for id_ in ids:
            del self._expected["all", id_]

    def observe(self) -> list[File]:
        self.files.pop(ROWS, None)
        super().observe()
        self.files[ROWS] = File(ROWS, b"", self.reader.read(self.table))
        return list(self.files.values())


def into_a_table(job: Payments, catalog: Catalog | None) -> tuple[IcebergOutput, TableChecker]:
    """Call it before the first payment."""
    output = IcebergOutput(job, catalog)
    job.checker = checker = TableChecker(job.store, output.table())
    job.folder_of = lambda _: ""
    return output, checker


def missing_files(table: Table) -> list[str]:
    """The data and delete files that any kept snapshot needs, and that are gone. A lost manifest raises an error."""
    opened = open_table(table)
    manifests = {it.manifest_path: it for snapshot in opened.snapshots() for it in snapshot.manifests(opened.io)}
    paths = {entry.data_file.file_path for it in manifests.values() for entry in it.fetch_manifest_entry(opened.io)}
    return sorted(path for path in paths if not opened.io.new_input(path).exists())
