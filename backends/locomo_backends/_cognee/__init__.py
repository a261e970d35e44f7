"""Cognee, which builds a graph from short files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from more_itertools import sliced
from pydantic import Field

from pytest_locomo import Conversation, Memory

from .._common.base import interleave, share
from .._common.documents import DocumentBackend, spoken_sessions
from .._common.service import ByNamespace, Wait, ignoring
from .client import CogneeClient, SharedDatasets
from .passages import Document, Origin, passages

_FILES_A_CALL = 500  # The server takes 1,000 at most.
_KINDS = 3  # Passages, entities and facts.
_HYBRID_DEPTH = 10  # Of each kind. The search route gives no more, whatever it is asked for.


@dataclass
class Cognee(DocumentBackend):
    """Cognee, one dataset a conversation. Needs COGNEE_SERVICE_URL, and a key or a password."""

    window: Annotated[int, Field(gt=0, description="Turns in one passage")] = 6
    hybrid: Annotated[bool, Field(description="Search entities and facts beside passages")] = True
    wait: Wait = 7200

    read_only_search = True
    concurrency = 4
    top_k = 60
    ingest_options = ("window",)
    _system = "Cognee"

    def start(self) -> dict[str, str]:
        self._client = CogneeClient(self.workspace)
        self._origins = ByNamespace(self.workspace, self._read_origins)
        self._opened.callback(self._client.http.close)
        return {"address": self._client.url, "server": self._client.connect()}

    def _ingest(self, namespace: str, conversation: Conversation) -> None:
        earlier = self._count_earlier(namespace, conversation)
        sessions = spoken_sessions(conversation, earlier)
        if earlier and not sessions:
            return
        files = list(passages(conversation.speakers, sessions, self.window, earlier))
        if not earlier:
            dataset_id = self._remember(namespace, files[:1])
            self._refuse_leaks(namespace, files[0])
        for batch in sliced(files if earlier else files[1:], _FILES_A_CALL):
            dataset_id = self._remember(namespace, batch)
        progress = self._client.request("GET", f"/datasets/{dataset_id}/processing-status")
        if missing := max(progress["total"], len(files)) - progress["completed"]:
            raise RuntimeError(f"Cognee left {missing} passages of {conversation.id} unprocessed")
        self._origins[namespace] = origins = self._client.origins(dataset_id)
        graph = self._client.request("GET", f"/datasets/{dataset_id}/graph", timeout=self.wait)
        entities = _entities_by_session(graph, origins)
        self._check_extraction(conversation.id, sessions, entities, earlier > 0)

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        if not self.hybrid:
            return self._nearest_passages(namespace, query, limit)[:limit]
        count = share(limit, _KINDS)
        result = self._client.search(namespace, query, "HYBRID_COMPLETION", count)
        found = result["objects_result"]
        chunks = self._passages(namespace, found["chunks"])
        if len(chunks) == _HYBRID_DEPTH < count:
            further = self._nearest_passages(namespace, query, count)
            chunks = list(dict.fromkeys(chunks + further))[:count]
        carriers = [chunk["payload"] for chunk in found["chunks"]] + found["entities"]
        conflicts = [text for carrier in carriers for text in carrier.get("conflicts") or ()]
        facts = [Memory(text) for text in (*conflicts, *(fact["text"] for fact in found["facts"]))]
        return interleave([chunks, list(map(_entity, found["entities"])), facts], limit)

    def forget(self, namespace: str) -> None:
        self._origins.pop(namespace, None)
        with ignoring(404):
            self._client.request("POST", "/forget", {"dataset": namespace})

    def _read_origins(self, namespace: str) -> dict[str, Origin]:
        for dataset in self._client.request("GET", "/datasets"):
            if dataset["name"] == namespace:
                return self._client.origins(dataset["id"])
        return {}

    def _count_earlier(self, namespace: str, conversation: Conversation) -> int:
        """The last session's number, leaving out any of these that an interrupted call sent."""
        new = {turn.id for session in conversation.sessions for turn in session.turns}
        origins = self._origins[namespace].values()
        return max((o.session or 0 for o in origins if new.isdisjoint(o.turns)), default=0)

    def _refuse_leaks(self, namespace: str, stored: Document) -> None:
        """A server that leaks may still ask for a login. Refuse it before paying for the rest."""
        try:
            self._client.search(namespace, stored.text[:200], "CHUNKS", 1)
        except SharedDatasets:
            self.forget(namespace)
            raise

    def _remember(self, namespace: str, batch: Sequence[Document]) -> str:
        """Return the dataset's id."""
        reply = self._client.remember(namespace, batch, self.wait)
        if reply["status"] != "completed":
            raise RuntimeError(f"Cognee's processing ended as {reply['status']}")
        # Cognee improves a graph after building it, and calls that complete even if it fails.
        for stage in (reply.get("improve") or {}).get("stages", ()):
            if stage["status"] == "errored" or stage["counts"].get("entities_failed"):
                self.workspace.warn(
                    f"Cognee's step {stage['stage']} failed on some of its graph. See its log."
                )
        return str(reply["dataset_id"])

    def _nearest_passages(self, namespace: str, query: str, count: int) -> list[Memory]:
        result = self._client.search(namespace, query, "CHUNKS", count)
        return self._passages(namespace, result["objects_result"])

    def _passages(self, namespace: str, chunks: list[Any]) -> list[Memory]:
        # Chunks are ranked with no threshold, so a sound dataset always gives some.
        if not chunks:
            raise RuntimeError(f"Cognee found no passage in {namespace}")
        memories = []
        for chunk in chunks:
            if (origin := self._origins[namespace].get(chunk["payload"]["document_id"])) is None:
                raise SharedDatasets(self._client.url)
            memories.append(Memory(chunk["payload"]["text"], origin.time, origin.turns))
        return memories


def _entities_by_session(graph: Any, origins: dict[str, Origin]) -> Counter[int]:
    """In the graph a chunk is part of its file, and contains the entities extracted from it."""
    edges = graph["edges"]
    files = {edge["source"]: edge["target"] for edge in edges if edge["label"] == "is_part_of"}
    mentions = (files.get(edge["source"]) for edge in edges if edge["label"] == "contains")
    return Counter(origins[file].session or 0 for file in mentions if file in origins)


def _entity(entity: Any) -> Memory:
    kind = f" ({entity['type']})" if entity.get("type") else ""
    edges = (f"- {edge['text']}" for edge in entity["edges"] if edge.get("text"))
    return Memory("\n".join([f"{entity['name']}{kind}", *edges]))
