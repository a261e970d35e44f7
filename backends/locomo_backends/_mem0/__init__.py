"""Mem0, on its hosted platform or through its library."""

import atexit
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any, ClassVar

from pytest_locomo import Conversation, Memory, SetupError

from .._extraction import Kept, KeptCheck
from .._sides import SIDES, StorePerSpeaker
from .._support import parse_time, sdk
from .library import Library
from .options import Ingestion, Options, choose_mode
from .platform import Platform
from .workload import Mem0GraphWorkload, Mem0Workload


@dataclass
class Mem0(Options, StorePerSpeaker):
    """Mem0: the platform if MEM0_API_KEY is set, else the library. Needs the mem0 extra."""

    concurrency = 16
    top_k = 60
    ingest_options = ("infer", "batch_size", "instructions", "model", "embedding_model", "config")
    _workload = Mem0Workload
    _graph: ClassVar[bool] = False

    @classmethod
    def headline(cls, options: Mapping[str, str]) -> str:
        return f"mode={choose_mode(options.get('mode'))}"

    def start(self) -> dict[str, str]:
        mode = choose_mode(self.mode)
        local_graph = self._graph and mode == "oss"
        _import_mem0(local_graph)
        self._kept = KeptCheck("Mem0", self.workspace)
        self._driver = (
            Platform(self, self.workspace)
            if mode == "platform"
            else Library(self, self.workspace, local_graph)
        )
        self._opened.callback(self._driver.close)
        details = {"mode": mode, "mem0ai": version("mem0ai")} | self._driver.details
        return details | ({"graph": "kuzu" if local_graph else "built in"} if self._graph else {})

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._kept.verify(namespace, self._ingest_stores(namespace, conversation, self._add))

    def search(
        self, namespace: str, query: str, limit: int, time: datetime | None = None
    ) -> list[Memory]:
        def search_store(name: str, count: int) -> list[Memory]:
            threshold = {} if self.threshold is None else {"threshold": self.threshold}
            found = self._driver.search(name, query, count, time, **threshold)
            memories = list(map(_memory, found["results"]))
            if relations := found.get("relations"):
                lines = (f"{r['source']} {r['relationship']} {r['destination']}" for r in relations)
                memories.insert(1, Memory("Relations: " + "; ".join(lines)))
            return memories[:count]

        return self._search_stores(namespace, limit, search_store)

    def _add(self, conversation: Conversation, name: str, side: str) -> Kept:
        return self._driver.add(name, Ingestion(conversation, side, self))

    def _forget_store(self, name: str) -> None:
        self._driver.forget(name)

    def _sides(self, namespace: str) -> Sequence[str]:
        """Verbatim turns are the same for both speakers, so they go into one store."""
        return super()._sides(namespace) if self.infer else SIDES[:1]


@dataclass
class Mem0Graph(Mem0):
    """Mem0 with a graph: the platform's own, else Kuzu. Locally needs the mem0-graph extra."""

    top_k = 62  # For each speaker, 30 facts and one list of relations.
    _workload = Mem0GraphWorkload
    _graph = True


@cache
def _scratch_home() -> str:
    home = tempfile.TemporaryDirectory(prefix="locomo-mem0-", ignore_cleanup_errors=True)
    atexit.register(home.cleanup)
    return home.name


def _import_mem0(local_graph: bool) -> None:
    # Both are read on import. Left alone, mem0 reports home and writes to ~/.mem0.
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=_scratch_home())
    extra, major = ("mem0-graph", "1") if local_graph else ("mem0", "2")
    sdk("mem0", extra)
    sdk("mem0.memory.telemetry", extra).MEM0_TELEMETRY = False  # If it was imported before.
    sdk("mem0.memory.main", extra).MEM0_TELEMETRY = False
    if (found := version("mem0ai")).partition(".")[0] != major:
        raise SetupError(
            f"This needs mem0ai {major}.x, and {found} is installed. In an environment of its own, "
            f'run: pip install "pytest-locomo[{extra}]"'
        )
    if local_graph:
        sdk("mem0.memory.kuzu_memory", extra)


def _memory(result: dict[str, Any]) -> Memory:
    metadata = result.get("metadata") or {}
    sources = json.loads(metadata.get("sources", "[]"))
    return Memory(result["memory"], parse_time(metadata.get("session_time")), sources)
