"""Supermemory, through its SDK."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Annotated, Any, Literal

from pydantic import Field

from pytest_locomo import Conversation, Memory, Session, SetupError, Workspace

from ._common.base import required, sdk, setting
from ._common.documents import DocumentBackend, as_json, spoken_sessions
from ._common.service import Service, Wait, ignoring, wait_until
from ._common.turns import parse_time, short_turns, utc, when

_HOSTED = "api.supermemory.ai"
_HOSTED_RATE = 30  # Requests a minute: half of what the free plan gives a whole organisation.
_POLL_PAUSES = (0.1, 2, 15, 30)  # Extraction takes minutes, and each poll counts as a request.


class _Pace:
    """Spaces out requests, since an organisation's limit is shared with its production keys."""

    def __init__(self, url: str, workspace: Workspace) -> None:
        default = _HOSTED_RATE if _HOSTED in (url or _HOSTED) else 0
        rate = setting("SUPERMEMORY_REQUESTS_PER_MINUTE") or str(default)
        if not rate.isdecimal():
            raise SetupError("Make SUPERMEMORY_REQUESTS_PER_MINUTE a number, or 0 for no limit.")
        workers = int(setting("PYTEST_XDIST_WORKER_COUNT") or 1)
        self._gap = 60 * workers / int(rate) if int(rate) else 0
        self._workspace = workspace
        self._next = 0.0
        self._lock = Lock()

    def wait(self, _request: object) -> None:
        with self._workspace._untimed(), self._lock:
            time.sleep(max(self._next - time.monotonic(), 0))
            self._next = time.monotonic() + self._gap


@dataclass
class Supermemory(DocumentBackend):
    """Supermemory, one document a session. Needs the supermemory extra and SUPERMEMORY_API_KEY."""

    search_mode: Annotated[
        Literal["hybrid", "memories", "chunks"], Field(description="Hybrid searches both")
    ] = "hybrid"
    threshold: Annotated[float, Field(ge=0, le=1, description="The least similarity")] = 0.3
    wait: Wait = 7200

    read_only_search = True
    concurrency = 10
    top_k = 10
    _system = "Supermemory"

    def start(self) -> dict[str, str]:
        connect = sdk("supermemory", "supermemory").Supermemory
        key = required("SUPERMEMORY_API_KEY", "your Supermemory key")
        url = setting("SUPERMEMORY_BASE_URL").rstrip("/")
        service = Service("Supermemory", "SUPERMEMORY_API_KEY", self.workspace)
        # The SDK's own retries, which are off, include a 409.
        self._request: Callable[..., Any] = partial(service.read, also_retry=[409])
        hooks = {"request": [_Pace(url, self.workspace).wait]}
        http = sdk("httpx", "supermemory").Client(event_hooks=hooks, follow_redirects=True)
        self._opened.callback(http.close)
        self._client = connect(
            api_key=key, base_url=url, max_retries=0, timeout=60, http_client=http
        )
        service.reach(
            partial(self._client.namespaces.list, limit=1),
            "Check the network, and SUPERMEMORY_BASE_URL if it is set.",
        )
        return {"address": url} if url else {}

    def _ingest(self, namespace: str, conversation: Conversation) -> None:
        sessions = spoken_sessions(conversation)
        keys = {n: self._request(self._add_if_absent, namespace, n, s) for n, s in sessions.items()}
        documents: dict[int, Any] = {}

        def processed(number: int) -> bool:
            document = documents[number] = self._request(self._find, namespace, keys[number])
            return _has_failed(document) or _is_done(document)

        for number in reversed(sessions):  # Once the last is done, the others need one poll each.
            wait_until(
                partial(processed, number), self.wait, "Supermemory's processing", _POLL_PAUSES
            )
        if failed := [number for number, document in documents.items() if _has_failed(document)]:
            # Removed now, so that a resume adds them again.
            if ids := [documents[number].id for number in failed if documents[number]]:
                self._request(self._client.documents.delete, namespace, ids=ids)
            raise RuntimeError(
                f"Supermemory failed to process {len(failed)} sessions of {conversation.id}"
            )
        extracted = {number: len(d.memories or ()) for number, d in documents.items()}
        later = any(key != f"{namespace}-{number}" for number, key in keys.items())
        self._check_extraction(conversation.id, sessions, extracted, later)

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        found = self._request(
            self._client.search,
            namespace,
            query=query,
            limit=limit,
            search_mode=self.search_mode,
            threshold=self.threshold,
            include={"documents": True},
        )
        if not found.results:
            # Nothing may pass the threshold. But if the namespace is gone, this raises.
            with self.workspace._untimed():
                self._request(self._client.namespaces.get, namespace)
        return [_memory(result) for result in found.results[:limit]]

    def forget(self, namespace: str) -> None:
        with ignoring(404):
            self._request(self._client.namespaces.delete, namespace)

    def _add_if_absent(self, namespace: str, number: int, session: Session) -> str:
        """Return its id. Adding under a known id appends, so every try looks for it first."""
        found = self._find(namespace, key := f"{namespace}-{number}")
        if found and found.metadata["session"] != session.id:  # An earlier call took this number.
            key += f"-{hashlib.sha256(session.id.encode()).hexdigest()[:12]}"
            found = self._find(namespace, key)
        if found:
            return key
        date = utc(session.time).isoformat()
        self._client.add(
            namespace,
            id=key,
            content=f"A conversation{when(session.time)}:\n{as_json(short_turns(session))}",
            date=date,
            metadata={"session": session.id, "date": date},
            dreaming="instant",  # The default holds a document back until related ones arrive.
        )
        return key

    def _find(self, namespace: str, key: str) -> Any:
        with ignoring(404):
            return self._client.documents.get(namespace, key, include="memories")
        return None


def _has_failed(document: Any) -> bool:
    """Supermemory deletes a failed document after two minutes."""
    return document is None or document.system.status == "failed"


def _is_done(document: Any) -> bool:
    """Chunks are searchable first. Memories come of a later step, called dreaming."""
    return (document.system.status, document.system.dreaming_status) == ("done", "done")


def _memory(result: Any) -> Memory:
    document = result.included and result.included.document
    metadata = (result.metadata or {}) | ((document and document.metadata) or {})
    text = "\n".join(filter(None, [result.memory, result.chunk]))
    if dates := (metadata.get("temporalContext") or {}).get("eventDate"):
        text += f" (happened {dates if isinstance(dates, str) else ', '.join(dates)})"
    return Memory(text, parse_time(metadata.get("date")), metadata.get("session", ()))
