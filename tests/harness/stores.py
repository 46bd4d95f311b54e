"""A destination as its readers see it."""

import fnmatch
import os
from abc import ABC, abstractmethod
from pathlib import Path


class Store(ABC):
    """Paths are relative to the destination, with slashes."""

    #: As the topology names it.
    destination: str

    @abstractmethod
    def files(self) -> list[str]:
        """Every file, hidden ones too. Hogshead may be at work meanwhile."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """Raises FileNotFoundError if it is gone."""

    def staged(self) -> list[str]:
        """What was written and is neither published nor discarded."""
        staging = fnmatch.filter(self.files(), "_hogshead/*/staging/*")
        return [path for path in staging if "/intact" not in path]  # those only seal their folder


class Disk(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.destination = str(root)

    def files(self) -> list[str]:
        start = len(self.destination) + 1
        return [f"{folder}/{name}"[start:] for folder, _, names in os.walk(self.root) for name in names]

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()
