import os
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_locomo import Conversation, Memory, Session, SetupError, Turn

from .._documents import (
    ExtractionCheck,
    ExtractionFailed,
    as_json,
    exposing_model_limits,
    forgetting_failures,
    spoken_sessions,
)
from .._service import Service, Wait, wait_until
from .._support import (
    BuiltIn,
    batches,
    day,
    has_date,
    parse_time,
    required,
    sdk,
    short_turns,
    utc,
    versions,
)
from .client import Client
from .operations import Operation, await_operations

_SESSIONS_A_CALL = 20
_PAGE = 100
# The server cuts a turn whose JSON is longer than this, and only the first piece keeps its speaker.
_TURN_JSON_CHARACTERS = 3000
_TURN_BYTES = 2500
_FEWEST_TURN_BYTES = 400


@dataclass(frozen=True)
class _Extent:
    """The number and the time of a bank's last session."""

    number: int = 0
    time: datetime | None = None

    def including(self, documents: Sequence[Any]) -> "_Extent":
        times = (parse_time((d.retain_params or {}).get("event_date")) for d in documents)
        return _Extent(
            max([self.number, *map(_number, documents)]),
            max(filter(None, [self.time, *times]), default=None),
        )


@dataclass
class Hindsight(BuiltIn):
    """Hindsight, one bank a conversation. Needs the hindsight extra and HINDSIGHT_API_URL."""

    budget: Annotated[Literal["low", "mid", "high"], Field(description="Of a search")] = "high"
    max_tokens: Annotated[int, Field(gt=0, description="Of the facts that a search gives")] = 32768
    chunk_tokens: Annotated[
        int, Field(ge=0, description="Of the transcript that comes with them")
    ] = 32768
    observations: Annotated[bool, Field(description="Consolidate facts after ingestion")] = False
    wait: Wait = 7200
    _extents: dict[str, _Extent] = field(default_factory=dict, init=False)

    persistent = True
    concurrency = 4
    top_k = 300  # The most that a server ranks by default, so that only the tokens limit a search.
    ingest_options = ("observations",)
    _continues_ingestion = True

    def start(self) -> dict[str, str]:
        sdk("hindsight_client", "hindsight")
        url = required("HINDSIGHT_API_URL", "your server's address").rstrip("/")
        if not url.startswith(("http://", "https://")):
            raise SetupError(
                "HINDSIGHT_API_URL is no address. Write it like http://127.0.0.1:8888."
            )
        self._client = Client(url, os.environ.get("HINDSIGHT_API_KEY", "").strip() or None)
        self._opened.callback(self._client.close)
        self._api = self._client.api
        self._service = Service(f"Hindsight at {url}", "HINDSIGHT_API_KEY", self.workspace)
        self._extraction = ExtractionCheck("Hindsight", self.workspace)
        reach = partial(self._service.reach, remedy="Start it, or check HINDSIGHT_API_URL.")
        server = reach(partial(self._client.call, self._api.aget_version))
        # The version is given to anyone, so it proves nothing about the key.
        reach(partial(self._client.call, self._api.banks.list_banks, limit=1))
        return versions("hindsight-client") | {"address": url, "server": server.api_version}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._request(self._api.acreate_bank, namespace, enable_observations=self.observations)
        before = self._extent_before(namespace, conversation)
        sessions = spoken_sessions(conversation, before.number)
        operations = []
        for place, items in enumerate(batches(_items(conversation, sessions), _SESSIONS_A_CALL)):
            # The server does an operation once, however often a retry or a resume sends its id.
            operation = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{before.number + place}"))
            self._request(
                self._api.aretain_batch, namespace, items, retain_async=True, operation_id=operation
            )
            operations.append(Operation(self._request, self._api.operations, namespace, operation))
        with forgetting_failures(self, namespace):
            await_operations(operations, self.wait)
            documents = self._documents(namespace, sessions.keys())
            facts = {_number(document): document.memory_unit_count for document in documents}
            if lost := sessions.keys() - facts.keys():
                raise ExtractionFailed(f"Hindsight lost {len(lost)} sessions of {conversation.id}")
            self._extraction.verify(conversation.id, sessions, facts, before.number > 0)
            if self.observations:
                consolidated = partial(self._consolidated, namespace)
                wait_until(consolidated, self.wait, "Hindsight's consolidation")
        self._extents[namespace] = before.including(documents)

    def search(
        self, namespace: str, query: str, limit: int, time: datetime | None = None
    ) -> list[Memory]:
        # Without a time, "last week" and the boost for recent facts would count from today.
        asked = time or self._last_session(namespace)
        found = self._request(
            self._api.arecall,
            namespace,
            query,
            budget=self.budget,
            max_tokens=self.max_tokens,
            include_chunks=self.chunk_tokens > 0,
            max_chunk_tokens=self.chunk_tokens,
            query_timestamp=asked and utc(asked).isoformat(),
        )
        # Many facts come from one chunk, which is given with the first of them alone.
        chunks = dict(found.chunks or {})
        return [_memory(fact, chunks.pop(fact.chunk_id, None)) for fact in found.results[:limit]]

    def forget(self, namespace: str) -> None:
        self._extents.pop(namespace, None)
        self._request(self._api.adelete_bank, namespace)

    def _request(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        call = partial(self._client.call, method, *arguments, **keywords)
        return self._service.read(partial(exposing_model_limits, "Hindsight", call))

    def _last_session(self, namespace: str) -> datetime | None:
        if namespace not in self._extents:
            with self.workspace._untimed():
                self._extents[namespace] = _Extent().including(self._documents(namespace))
        return self._extents[namespace].time

    def _extent_before(self, namespace: str, conversation: Conversation) -> _Extent:
        """Without these sessions, some of which an interrupted call may have left."""
        if namespace in self._extents:
            return self._extents[namespace]
        new = {session.id for session in conversation.sessions}
        documents = self._documents(namespace)
        return _Extent().including([d for d in documents if d.id.partition("-")[2] not in new])

    def _consolidated(self, namespace: str) -> bool:
        stats = self._request(self._api.banks.get_agent_stats, namespace, refresh=True)
        if stats.failed_consolidation:
            raise ExtractionFailed(
                f"Hindsight failed to consolidate {stats.failed_consolidation} facts"
            )
        return not (stats.pending_consolidation or stats.pending_operations)

    def _documents(self, namespace: str, wanted: Collection[int] | None = None) -> list[Any]:
        """All of them, or enough pages to hold the ``wanted`` numbers. The newest come first."""
        documents: list[Any] = []
        while True:
            page = self._request(
                self._api.documents.list_documents, namespace, limit=_PAGE, offset=len(documents)
            )
            documents += page.items
            has_wanted = wanted is not None and {*wanted} <= {*map(_number, documents)}
            if has_wanted or len(page.items) < _PAGE:
                return documents


def _items(conversation: Conversation, sessions: Mapping[int, Session]) -> list[dict[str, Any]]:
    return [
        {
            "content": as_json(list(_parts(session, _TURN_BYTES))),
            "context": f"Session {number} between {' and '.join(conversation.speakers)}",
            "timestamp": utc(session.time),
            # Numbered, because a document replaces any other with the same id.
            "document_id": f"{number}-{session.id}",
        }
        for number, session in sessions.items()
    ]


def _parts(session: Session, size: int) -> Iterator[Turn]:
    """Quotes, backslashes and line breaks are longer in JSON, so such a part is cut smaller."""
    for turn in short_turns(session, size):
        if len(as_json([turn])) <= _TURN_JSON_CHARACTERS or size < _FEWEST_TURN_BYTES:
            yield turn
        else:
            yield from _parts(replace(session, turns=[turn]), size // 2)


def _number(document: Any) -> int:
    return int(document.id.partition("-")[0])


def _memory(fact: Any, chunk: Any) -> Memory:
    text = fact.text
    ends = filter(None, map(parse_time, (fact.occurred_start, fact.occurred_end)))
    said = parse_time(fact.mentioned_at)
    if (days := dict.fromkeys(map(day, ends))) and (said is None or has_date(said)):
        text += f" (happened {' to '.join(days)})"
    if chunk:
        text += f"\nFrom the transcript: {chunk.text}"
    # An observation is drawn from many facts, and names no document.
    sources = [fact.document_id.partition("-")[2]] if fact.document_id else []
    return Memory(text, said, sources)
