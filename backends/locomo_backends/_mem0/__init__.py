"""Mem0, on its hosted platform or through its library."""

import atexit
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from pytest_locomo import Conversation, Memory, SetupError

from .._extraction import KeptCheck
from .._models import EmbeddingModel, ExtractingModel, choose_embedding_model
from .._service import Wait
from .._support import (
    SIDES,
    BuiltIn,
    batches,
    choose_sides,
    dated,
    each_side,
    forget_sides,
    interleave,
    is_chat,
    parse_time,
    role,
    sdk,
    share,
    short_turns,
    stored_sides,
)
from .driver import Batch, Driver, Ingestion, Query, choose_mode
from .library import Library
from .platform import Platform
from .workload import Mem0GraphWorkload, Mem0Workload


@dataclass
class Mem0(BuiltIn):
    """Mem0: the platform if MEM0_API_KEY is set, else the library. Needs the mem0 extra."""

    mode: Annotated[Literal["platform", "oss"] | None, Field(description="Pins which")] = None
    infer: Annotated[bool, Field(description="False stores each turn as it is")] = True
    batch_size: Annotated[int, Field(gt=0, description="Messages in one add")] = 2
    threshold: Annotated[
        float | None, Field(ge=0, le=1, description="The least similarity. Default: Mem0's")
    ] = None
    instructions: Annotated[
        str | None,
        Field(description="For extraction, or none. Default: ours, after the published ones"),
    ] = None
    model: ExtractingModel = None
    embedding_model: EmbeddingModel = None
    config: Annotated[Path | None, Field(description="Your mem0 configuration, JSON or YAML")] = (
        None
    )
    wait: Wait = 600

    persistent = True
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
        self._driver: Driver
        if mode == "platform":
            if self.config or self.model or self.embedding_model:
                raise SetupError(
                    "config and the models are the library's. Add the option mode=oss."
                )
            self._driver = Platform(self.workspace, self.instructions, self.wait)
        else:
            embedder = choose_embedding_model(self.embedding_model)
            self._driver = Library(
                self.workspace, self.config, self.model, embedder, self.instructions, local_graph
            )
        self._opened.callback(self._driver.close)
        details = {"mode": mode, "mem0ai": version("mem0ai")} | self._driver.details
        return details | ({"graph": "kuzu" if local_graph else "built in"} if self._graph else {})

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        def ingest_side(side: str) -> list[bool]:
            turns = (turn for session in conversation.sessions for turn in session.turns)
            own = (turn.speaker for turn in turns if role(conversation, turn, side) == "user")
            added = list(self._batches(conversation, side))
            # Someone who speaks only in later sessions already has their store.
            listed = iter(conversation.speakers[SIDES.index(side) :])
            speaker = next(own, None) or next(listed, "user")
            ingestion = Ingestion(speaker, added, self.infer, is_chat(conversation))
            return self._driver.add(f"{namespace}-{side}", ingestion)

        sides = choose_sides(self.workspace, namespace, conversation) if self.infer else SIDES[:1]
        later = self._driver.has_store(f"{namespace}-{sides[0]}")
        self._kept.verify(namespace, each_side(ingest_side, sides), later=later)

    def search(
        self, namespace: str, query: str, limit: int, time: datetime | None = None
    ) -> list[Memory]:
        sides = stored_sides(self.workspace, namespace) if self.infer else SIDES[:1]
        count = share(limit, sides)

        def search_side(side: str) -> list[Memory]:
            found = self._driver.search(
                f"{namespace}-{side}", Query(query, count, self.threshold, time)
            )
            memories = list(map(_memory, found["results"]))
            if relations := found.get("relations"):
                lines = (f"{r['source']} {r['relationship']} {r['destination']}" for r in relations)
                memories.insert(1, Memory("Relations: " + "; ".join(lines)))
            return memories[:count]

        return interleave(each_side(search_side, sides), limit)

    def forget(self, namespace: str) -> None:
        for side in SIDES:
            self._driver.forget(f"{namespace}-{side}")
        forget_sides(self.workspace, namespace)

    def _batches(self, conversation: Conversation, side: str) -> Iterator[Batch]:
        for session in conversation.sessions:
            # Verbatim turns go one by one into one store, so that each is its own source.
            for turns in batches(short_turns(session), self.batch_size if self.infer else 1):
                messages = [
                    {"role": role(conversation, turn, side), "content": dated(session, turn)}
                    for turn in turns
                ]
                metadata = {
                    "session_time": session.time.isoformat(),
                    "sources": json.dumps(list(dict.fromkeys(turn.id for turn in turns))),
                }
                yield Batch(session.id, session.time, messages, metadata)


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
