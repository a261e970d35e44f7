"""Hindsight, which takes each session as a document and extracts facts from it."""

import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from typing import Annotated, Any, Literal

from more_itertools import sliced
from pydantic import Field

from pytest_locomo import Conversation, Memory, Session, Turn

from .._common.documents import DocumentBackend, ExtractionFailed, as_json, spoken_sessions
from .._common.service import ByNamespace, Wait, wait_until
from .._common.turns import day, has_date, parse_time, short_turns, utc
from .client import HindsightClient

_SESSIONS_A_CALL = 20
# The server cuts a turn whose JSON is longer than this, and only the first piece keeps its speaker.
_TURN_JSON_CHARACTERS = 3000
_TURN_BYTES = 2500
_FEWEST_TURN_BYTES = 400
_Times = dict[int, datetime | None]
"""The time of each session in a bank, by its number."""


@dataclass
class Hindsight(DocumentBackend):
    """Hindsight, one bank a conversation. Needs the hindsight extra and HINDSIGHT_API_URL."""

    budget: Annotated[Literal["low", "mid", "high"], Field(description="Of a search")] = "high"
    max_tokens: Annotated[int, Field(gt=0, description="Of the facts that a search gives")] = 32768
    chunk_tokens: Annotated[
        int, Field(ge=0, description="Of the transcript that comes with them")
    ] = 32768
    observations: Annotated[bool, Field(description="Consolidate facts after ingestion")] = False
    wait: Wait = 7200

    read_only_search = True
    concurrency = 4
    top_k = 300  # The most that a server ranks by default, so that only the tokens limit a search.
    ingest_options = ("observations",)
    _system = "Hindsight"

    def start(self) -> dict[str, str]:
        self._client = client = HindsightClient(self.workspace, self._opened)
        self._api, self._request = client.api, client.request
        self._times = ByNamespace(self.workspace, self._read_times)
        return {"address": client.url, "server": client.connect()}

    def _ingest(self, namespace: str, conversation: Conversation) -> None:
        self._request(self._api.acreate_bank, namespace, enable_observations=self.observations)
        if (times := self._times.get(namespace)) is None:
            times = self._read_times(namespace, conversation.sessions)
        earlier = max(times, default=0)
        sessions = spoken_sessions(conversation, earlier)
        operations = []
        for place, items in enumerate(sliced(_items(conversation, sessions), _SESSIONS_A_CALL)):
            # The server does an operation once, however often a retry or a resume sends its id.
            operation = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{earlier + place}"))
            self._request(
                self._api.aretain_batch, namespace, items, retain_async=True, operation_id=operation
            )
            operations.append(operation)
        self._client.await_extraction(namespace, operations, self.wait)
        documents = []
        for page in self._client.documents(namespace):
            documents += page
            facts = {_number(document): document.memory_unit_count for document in documents}
            if not (lost := sessions.keys() - facts.keys()):
                break
        if lost:
            raise ExtractionFailed(f"Hindsight lost {len(lost)} sessions of {conversation.id}")
        self._check_extraction(conversation.id, sessions, facts, earlier > 0)
        if self.observations:
            wait_until(
                lambda: self._consolidated(namespace), self.wait, "Hindsight's consolidation"
            )
        self._times[namespace] = times | _times(documents)

    def search(
        self, namespace: str, query: str, limit: int, time: datetime | None = None
    ) -> list[Memory]:
        if not any(map(str.isalnum, query)):
            return []  # The server refuses a query without a word.
        # Without a time, "last week" and the boost for recent facts would count from today.
        asked = time or max(filter(None, self._times[namespace].values()), default=None)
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
        self._times.pop(namespace, None)
        self._request(self._api.adelete_bank, namespace)

    def _read_times(self, namespace: str, new: Sequence[Session] = ()) -> _Times:
        """Leaves out the ``new`` sessions, since an interrupted call may have stored some."""
        ids = {session.id for session in new}
        documents = chain.from_iterable(self._client.documents(namespace))
        return _times(d for d in documents if d.id.partition("-")[2] not in ids)

    def _consolidated(self, namespace: str) -> bool:
        stats = self._request(self._api.banks.get_agent_stats, namespace, refresh=True)
        if stats.failed_consolidation:
            raise ExtractionFailed(
                f"Hindsight failed to consolidate {stats.failed_consolidation} facts"
            )
        return not (stats.pending_consolidation or stats.pending_operations)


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


def _times(documents: Iterable[Any]) -> _Times:
    return {_number(d): parse_time((d.retain_params or {}).get("event_date")) for d in documents}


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
