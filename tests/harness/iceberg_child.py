"""A reader of servers/iceberg-reader.sh as a child process.

A request is a line of JSON. A reply is one too, with `result` or `error`. The first comes unasked, once it has started.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import Any

from harness.base import PATIENCE_SECONDS, TESTS, Record
from harness.iceberg_values import decode
from harness.servers import START_SECONDS


class ReaderError(Exception):
    """A reader refused a table or a statement."""


class Child:
    def __init__(self, reader: str, state: Path) -> None:
        self.log = state / "reader.log"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                ["bash", TESTS / "servers" / "iceberg-reader.sh", state],
                env={**os.environ, "ICEBERG_READER": reader},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        self._reply(START_SECONDS)

    def ask(self, request: Record) -> Any:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        reply = self._reply(PATIENCE_SECONDS)
        if "error" in reply:
            raise ReaderError(reply["error"])
        return decode(reply["result"])

    def close(self) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()

    def _reply(self, timeout: float) -> Any:
        assert self.process.stdout
        try:
            readable, _, _ = select.select([self.process.stdout], [], [], timeout)
            line = self.process.stdout.readline() if readable else b""
            if not line:
                raise RuntimeError(f"the reader gave no reply:\n{self.log.read_text(errors='replace')[-4000:]}")
            return json.loads(line)
        except BaseException:
            # A late reply would be taken for that of the next request.
            self.close()
            raise
