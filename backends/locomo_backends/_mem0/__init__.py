"""Mem0, on its hosted platform or through its library."""

import atexit
import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any, ClassVar

from pytest_locomo import Conversation, Memory, Question, SetupError
from pytest_locomo._workload import MEMORY_TOKENS, Calls, ExtractingWorkload, Shape

from .._common.base import sdk
from .._common.extraction import Kept, KeptCheck
from .._common.sides import SIDES, StorePerSpeaker
from .._common.turns import parse_time
from .library import Library
from .options import Additions, Options, choose_mode
from .platform import Platform


class _Mem0Workload(ExtractingWorkload):
    """Each add embeds its messages, asks the model once, and embeds what that extracted."""

    _PROMPT_TOKENS = 8_800
    _SYSTEM_TOKENS = 7_600  # The part of the prompt that is the same in every call.

    @property
    def applies(self) -> bool:
        return choose_mode(self.options["mode"]) == "oss" and not self.options["config"]

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        if not self.options["infer"]:
            yield self._embed(shape.turns, shape.tokens)
            return
        adds = shape.stores * shape.batches(self.options["batch_size"])
        heard = shape.stores * shape.tokens
        read, shared = adds * self._PROMPT_TOKENS + heard, adds * self._SYSTEM_TOKENS
        yield self._chat(adds, read, self._written(shape), shared)
        yield self._embed(2 * adds, heard + shape.turns * MEMORY_TOKENS)

    def context(self, shape: Shape) -> float:
        return super().context(shape) if self.options["infer"] else self._turns(shape)


class _GraphWorkload(_Mem0Workload):
    """Each add asks the model twice about facts, and three times about the graph."""

    _PROMPT_TOKENS = 3_200
    _QUERY_TOKENS = 230

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        adds = shape.stores * shape.batches(self.options["batch_size"])
        heard = shape.stores * shape.tokens
        yield self._chat(5 * adds, adds * self._PROMPT_TOKENS + 4 * heard, 5 * self._written(shape))
        yield self._embed(adds, shape.turns * MEMORY_TOKENS)

    def search(self, question: Question) -> Iterator[Calls]:
        """Each speaker's graph has the model name the question's entities."""
        yield from super().search(question)
        yield self._chat(2, 2 * self._QUERY_TOKENS, 2 * MEMORY_TOKENS)


@dataclass
class Mem0(Options, StorePerSpeaker):
    """Mem0: the platform if MEM0_API_KEY is set, else the library. Needs the mem0 extra."""

    read_only_search = True
    concurrency = 16
    top_k = 60
    ingest_options = ("infer", "batch_size", "instructions", "model", "embedding_model", "config")
    _workload = _Mem0Workload
    _graph: ClassVar[bool] = False

    @classmethod
    def headline(cls, options: Mapping[str, str]) -> str:
        return f"mode={choose_mode(options.get('mode'))}"

    def start(self) -> dict[str, str]:
        mode = choose_mode(self.mode)
        if mode == "platform":
            self.read_only_search = False  # A project may have searches strengthen its memories.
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
        return self._driver.add(name, Additions(conversation, side, self))

    def _forget_store(self, name: str) -> None:
        self._driver.forget(name)

    def _sides(self, namespace: str) -> Sequence[str]:
        """Verbatim turns are the same for both speakers, so they go into one store."""
        return super()._sides(namespace) if self.infer else SIDES[:1]


@dataclass
class Mem0Graph(Mem0):
    """Mem0 with a graph: the platform's own, else Kuzu. Locally needs the mem0-graph extra."""

    top_k = 62  # For each speaker, 30 facts and one list of relations.
    _workload = _GraphWorkload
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
