"""Other engines that change a table while Hogshead writes to it."""

import contextlib
import itertools
import random
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from pyiceberg.exceptions import CommitFailedException, ValidationException

from harness.base import SEED
from harness.iceberg_checker import TableChecker
from harness.iceberg_child import ReaderError
from harness.iceberg_python import open_table
from harness.iceberg_readers import SparkReader

#: So many of the last records are likely to be in files that Hogshead is about to compact.
RECENT = 500


class Engine(ABC):
    """Takes its steps in turn. A step may lose to Hogshead's commits or upkeep, and is then counted in `lost`."""

    def __init__(self, checker: TableChecker, keep: timedelta) -> None:
        self.checker, self.table, self.keep = checker, checker.table, keep
        self.random = random.Random(SEED)
        #: The steps that changed the table.
        self.done: Counter[str] = Counter()
        self.lost: Counter[str] = Counter()
        #: Held for each step.
        self.turn = threading.Lock()
        #: Seen in the table, and not yet known to be deleted.
        self._doomed: set[int] = set()

    @abstractmethod
    def steps(self) -> dict[str, Callable[[], bool]]:
        """By name. Each tells whether it changed the table."""

    @abstractmethod
    def _find(self, condition: str) -> list[int]: ...

    @abstractmethod
    def _delete(self, condition: str) -> None: ...

    @abstractmethod
    def _is_lost_race(self, error: Exception) -> bool: ...

    @contextlib.contextmanager
    def at_work(self) -> Iterator[Callable[[], bool]]:
        """Gives a probe that raises the engine's error, if it has met one."""
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(self._work, stop)
            try:
                yield lambda: work.done() and work.result() is None
            finally:
                stop.set()
            work.result()

    def delete_some(self) -> bool:
        sent = self.checker.expected_count()
        ids = [self.random.randrange(max(sent - span, 0), sent) for span in (RECENT, RECENT, RECENT, sent)]
        self._doomed.update(self._find(f"id IN ({', '.join(map(str, ids))})"))
        return self.finish_deletes()

    def finish_deletes(self) -> bool:
        """A delete that failed may yet have been made, so it is repeated until it succeeds."""
        if not self._doomed:
            return False
        self._delete(f"id IN ({', '.join(map(str, self._doomed))})")
        self.checker.expect_deleted(self._doomed)
        self._doomed.clear()
        return True

    def _work(self, stop: threading.Event) -> None:
        for name, step in itertools.cycle(self.steps().items()):
            if stop.wait(self.random.uniform(0.2, 1)):
                return
            with self.turn:
                try:
                    self.done[name] += step()
                except Exception as error:
                    if not self._is_lost_race(error):
                        raise
                    self.lost[name] += 1


class PyIceberg(Engine):
    """It deletes by copying files, and its expiry removes no file."""

    def steps(self) -> dict[str, Callable[[], bool]]:
        return {"delete": self.delete_some, "expiry": self._expire}

    def _expire(self) -> bool:
        table = open_table(self.table)
        before = {snapshot.snapshot_id for snapshot in table.snapshots()}
        table.maintenance.expire_snapshots().older_than(datetime.now(UTC) - self.keep).commit()
        return bool(before - {snapshot.snapshot_id for snapshot in open_table(self.table).snapshots()})

    def _find(self, condition: str) -> list[int]:
        return list(open_table(self.table).scan(condition, ("id",)).to_arrow()["id"].to_pylist())

    def _delete(self, condition: str) -> None:
        open_table(self.table).delete(condition)

    def _is_lost_race(self, error: Exception) -> bool:
        is_expired = isinstance(error, ValueError) and "does not exist" in str(error)
        return is_expired or isinstance(error, CommitFailedException | ValidationException | FileNotFoundError)


class Spark(Engine):
    LOST_RACES = (
        "CommitFailedException",
        "ValidationException",
        "NotFoundException",
        "Cannot commit",
        "does not exist",
    )

    def __init__(self, checker: TableChecker, keep: timedelta, spark: SparkReader) -> None:
        super().__init__(checker, keep)
        self.spark, self.name = spark, spark.name_of(self.table)

    def steps(self) -> dict[str, Callable[[], bool]]:
        return {
            "copy-on-write delete": lambda: self._delete_by("copy-on-write"),
            "manifest rewrite": self._rewrite_manifests,
            "merge-on-read delete": lambda: self._delete_by("merge-on-read"),
            "expiry": self._expire,
            "compaction": self._compact,
        }

    def _delete_by(self, mode: str) -> bool:
        self.spark.sql(f"ALTER TABLE {self.name} SET TBLPROPERTIES ('write.delete.mode' = '{mode}')")
        return self.delete_some()

    def _rewrite_manifests(self) -> bool:
        (result,) = self.spark.call("rewrite_manifests", self.table)
        return bool(result["rewritten_manifests_count"])

    def _compact(self) -> bool:
        """One region at a time, which leaves the others to Hogshead."""
        region = f"where => 'account.region = \"r{self.random.randrange(3)}\"'"
        options = "options => map('min-input-files', '2', 'delete-file-threshold', '1')"
        (result,) = self.spark.call("rewrite_data_files", self.table, region, options)
        return bool(result["rewritten_data_files_count"])

    def _expire(self) -> bool:
        older_than = f"older_than => TIMESTAMP '{(datetime.now(UTC) - self.keep).isoformat()}'"
        (result,) = self.spark.call("expire_snapshots", self.table, older_than)
        return bool(result["deleted_manifest_lists_count"])

    def _find(self, condition: str) -> list[int]:
        return [row["id"] for row in self.spark.sql(f"SELECT id FROM {self.name} WHERE {condition}")]

    def _delete(self, condition: str) -> None:
        self.spark.sql(f"DELETE FROM {self.name} WHERE {condition}")

    def _is_lost_race(self, error: Exception) -> bool:
        return isinstance(error, ReaderError) and any(words in str(error) for words in self.LOST_RACES)
