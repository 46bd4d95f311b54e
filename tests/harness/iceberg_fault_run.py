"""Fault after fault against two shards that feed one Iceberg table, with another engine at work on it."""

import contextlib
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from harness.base import SEED, wait_for
from harness.catalog_front import TABLE, CatalogFront
from harness.daemon import Daemon
from harness.http_proxy import Request, Send, pass_on
from harness.iceberg_engines import Engine
from harness.payments import Payments

SHARDS = 2
PAYMENTS_PER_SECOND = 100
COUNTERS = ("commits", "conflicts", "compacted_files", "expired_snapshots", "upkeep_failures")

#: By name, how often a fault is drawn, and what brings it about.
type Faults = Mapping[str, tuple[int, Callable[[], None]]]


def adds_a_snapshot(request: Request) -> bool:
    return request.method == "POST" and bool(TABLE.fullmatch(request.target)) and b'"add-snapshot"' in request.body


class HeldCommit:
    """The next commit through the front that adds a snapshot waits for `release`, even if its client has gone."""

    def __init__(self, front: CatalogFront) -> None:
        self.has_come = front.once(adds_a_snapshot, self._hold)
        self._released = threading.Event()
        self._status: int | None = None

    def release(self) -> int:
        """Gives the status that it earns."""
        self._released.set()
        return wait_for("the held commit to be answered", lambda: self._status)

    def _hold(self, _: Request, send: Send) -> bytes:
        self._released.wait()
        answer = send()
        self._status = int(answer.split()[1])
        return answer


class TableFaultRun:
    """Kills and frozen twins, which need no catalog."""

    def __init__(self, job: Payments) -> None:
        self.job = job
        self.random = random.Random(SEED)
        self.counts: Counter[str] = Counter()
        #: What the processes that have ended had counted.
        self._counted: Counter[str] = Counter()
        self.daemons: list[Daemon] = []

    def faults(self) -> Faults:
        return {"kill": (30, self._kill), "twin": (20, self._twin)}

    def run(self, count: int) -> None:
        """Every kind comes once; the rest are drawn. After each, the table must take a batch unaided."""
        faults = self.faults()
        kinds, weights = [*faults], [weight for weight, _ in faults.values()]
        self.daemons = [self._start(shard) for shard in range(SHARDS)]
        with self.job.live_feed(PAYMENTS_PER_SECOND), self._beside():
            while self.counts.total() < count or kinds:
                self._await_batch()
                time.sleep(self.random.uniform(0, 0.6))
                kind = kinds.pop() if kinds else self.random.choices([*faults], weights)[0]
                faults[kind][1]()
                self.counts[kind] += 1
            self._await_batch()
            self._await_upkeep()
        for daemon in self.daemons:
            self._end(daemon, daemon.stop)
        self.daemons = []
        self.job.run()

    def counted(self, name: str) -> int:
        """By all processes so far."""
        return self._counted[name] + sum(_counter(daemon, name) for daemon in self.daemons)

    def report(self) -> str:
        counters = {name: self.counted(name) for name in COUNTERS}
        return f"{self.counts.total()} faults {dict(self.counts)}; Hogshead counted {counters}"

    def _beside(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def _wait(self, what: str, probe: Callable[[], object]) -> None:
        def while_all_run() -> object:
            assert all(daemon.running for daemon in self.daemons), f"hogshead ended by itself before {what}"
            return probe()

        wait_for(what, while_all_run)

    def _await_batch(self) -> None:
        before = self.counted("commits")
        self._wait("a commit to the table", lambda: self.counted("commits") > before)

    def _await_upkeep(self) -> None:
        """A short run may need a little longer for this."""
        self._wait("a compaction", lambda: self.counted("compacted_files"))
        self._wait("an expiry", lambda: self.counted("expired_snapshots"))

    def _start(self, shard: int) -> Daemon:
        return self.job.start("--shard", f"{shard}/{SHARDS}")

    def _end(self, daemon: Daemon, how: Callable[[], None]) -> None:
        self._counted.update({name: _counter(daemon, name) for name in COUNTERS})
        how()

    def _restart(self, shard: int) -> None:
        self._end(self.daemons[shard], self.daemons[shard].kill)
        self.daemons[shard] = self._start(shard)

    def _kill(self) -> None:
        self._restart(self.random.randrange(SHARDS))

    @contextlib.contextmanager
    def _frozen(self) -> Iterator[None]:
        """A twin takes one shard's place, and with it the table. The frozen process wakes after the `with`."""
        shard = self.random.randrange(SHARDS)
        frozen = self.daemons[shard]
        frozen.freeze()
        self.daemons[shard] = self._start(shard)
        self._await_batch()
        yield
        frozen.thaw()
        time.sleep(self.random.uniform(0.1, 0.8))
        # Now and then it is the woken one that must take its lanes back.
        if self.random.random() < 0.15:
            frozen, self.daemons[shard] = self.daemons[shard], frozen
        self._end(frozen, frozen.kill)

    def _twin(self) -> None:
        with self._frozen():
            pass


class CatalogFaultRun(TableFaultRun):
    """Hogshead reaches the catalog through `front`, so that the faults meet its commits and not the engine's."""

    def __init__(self, job: Payments, front: CatalogFront, restart_catalog: Callable[[], None], engine: Engine) -> None:
        super().__init__(job)
        self.front, self.restart_catalog, self.engine = front, restart_catalog, engine
        #: The statuses that held commits earned.
        self.held: Counter[int] = Counter()
        self._check_engine: Callable[[], bool] = bool

    def faults(self) -> Faults:
        return {
            **super().faults(),
            "lost reply": (20, self._lose_reply),
            "held commit": (10, self._hold_until_overtaken),
            "held commit and kill": (10, self._hold_and_kill),
            "held commit and twin": (10, self._hold_and_freeze),
            "catalog restart": (3, self._restart_catalog),
        }

    def report(self) -> str:
        engine = f"the other engine made {dict(self.engine.done)}, and lost {dict(self.engine.lost)}"
        return f"{super().report()}; held commits earned {dict(self.held)}; {engine}"

    @contextlib.contextmanager
    def _beside(self) -> Iterator[None]:
        with self.engine.at_work() as self._check_engine:
            yield

    def _wait(self, what: str, probe: Callable[[], object]) -> None:
        super()._wait(what, lambda: self._check_engine() or probe())

    def _await_upkeep(self) -> None:
        super()._await_upkeep()
        for name in self.engine.steps():
            self._await_step(name)

    def _await_step(self, name: str) -> None:
        self._wait(f"the other engine's {name}", lambda: self.engine.done[name])

    def _lose_reply(self) -> None:
        def lose(_: Request, send: Send) -> None:
            send()

        self._wait("a reply to lose", self.front.once(adds_a_snapshot, lose))
        if self.random.random() < 0.3:
            self._kill()

    def _hold(self) -> HeldCommit:
        held = HeldCommit(self.front)
        self._wait("a commit to hold", held.has_come)
        self.front.rule = pass_on
        return held

    def _hold_until_overtaken(self) -> None:
        def snapshots_made() -> int:
            return sum(count for name, count in [*self.engine.done.items()] if name != "expiry")

        held = self._hold()
        before = snapshots_made()
        self._wait("the other engine to commit", lambda: snapshots_made() > before)
        self.held[held.release()] += 1

    def _hold_and_kill(self) -> None:
        """A process that starts takes the row. The last owner's commit lands while the new one's is on its way."""
        earlier = self._hold()
        self._kill()
        later = self._hold()
        for held in earlier, later:
            self.held[held.release()] += 1

    def _hold_and_freeze(self) -> None:
        """The last owner's commit lands after that of its successor."""
        held = self._hold()
        with self._frozen():
            self.held[held.release()] += 1

    def _restart_catalog(self) -> None:
        with self.engine.turn:
            self.restart_catalog()


def _counter(daemon: Daemon, name: str) -> int:
    return int(daemon.metric(f"hogshead_iceberg_{name}_total"))
