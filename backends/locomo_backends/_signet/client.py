"""One daemon's routes, with checks for the ways in which it fails without saying so."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from pytest_locomo import Workspace

from .._common.service import JsonClient, Service, ignoring

MOST_RECALLED = 50


class Stored(BaseModel):
    id: str | None = None
    ids: list[str] = []
    """A long text is stored in chunks."""
    embedded: bool = False
    deduped: bool = False


class Recollection(BaseModel):
    id: str
    content: str
    truncated: bool = False
    source_id: str | None = None


class Recalled(BaseModel):
    results: list[Recollection]
    method: str | None = None

    @property
    def used_vectors(self) -> bool:
        return bool(self.results) and self.method != "keyword"


class SignetClient:
    def __init__(
        self, workspace: Workspace, http: JsonClient, service: Service, embeds: bool
    ) -> None:
        self._workspace = workspace
        self._http = http
        self._service = service
        self._embeds = embeds

    def prepare(self, texts: Sequence[str]) -> None:
        """Called before the daemon is sent these texts, so that a subclass can embed them first."""

    def remember(self, scope: str, key: str, body: dict[str, Any]) -> tuple[list[str], bool]:
        """Return the ids that it was stored under, and whether those are surely embedded."""
        labels = {"who": scope, "scope": scope, "sourceType": "locomo", "sourceId": key}
        # With its key, a repeated call returns the first one's memory.
        body = body | labels | {"idempotencyKey": key}
        stored = Stored.model_validate(self._send("POST", "/api/memory/remember", body))
        if not stored.model_fields_set & {"id", "ids"}:
            raise RuntimeError("Signet gave no id for a memory")
        ids = stored.ids or ([stored.id] if stored.id else [])
        # For a text that it already holds, Signet says "embedded" without looking.
        return ids, stored.embedded and not stored.deduped

    def is_embedded(self, memory: str) -> bool:
        return bool(self._get(memory).get("embedding_model"))

    def recall(self, scope: str, query: str, limit: int) -> Recalled:
        self.prepare([query])
        body = {"query": query, "limit": limit, "scope": scope, "expand": True}
        return Recalled.model_validate(self._send("POST", "/api/memory/recall", body))

    def search(self, scope: str, query: str, limit: int, known: str) -> list[Recollection]:
        """``known`` is the id of any memory in the scope, to test a suspect result with."""
        recalled = self.recall(scope, query, limit)
        if self._embeds and not recalled.used_vectors:
            self.require_vector_search(scope, known)
            recalled = self.recall(scope, query, limit)  # The fault may only just have ended.
            if recalled.method == "keyword":
                self._workspace.warn(
                    "Signet answered some searches by keyword alone. On a shared daemon, other "
                    "conversations crowd its vector search: give the option command."
                )
        elif not recalled.results:
            self._get(known)  # It raises if the memories are gone.
        return [self._uncut(found) for found in recalled.results[:limit]]

    def require_vector_search(self, scope: str, known: str) -> None:
        """Without its embedder or its vector index, Signet falls back on keywords in silence."""
        if not self.recall(scope, self._get(known)["content"], 1).used_vectors:
            # On ConnectionError the run tries again.
            raise ConnectionError(
                "Signet's search by embedding does not find a memory from its own text. "
                "Check that its embedder is up and gives 768 dimensions, and that the daemon "
                "finds sqlite-vec (SIGNET_VEC_PATH)"
            )

    def _uncut(self, found: Recollection) -> Recollection:
        """Recall cuts a text at 500 characters by default, and a memory's own route does not."""
        if not found.truncated:
            return found
        try:
            return found.model_copy(update={"content": self._get(found.id)["content"]})
        except LookupError:
            self._workspace.warn(
                "Signet cut some search results short. Raise recallTruncateChars under "
                "memory.pipelineV2.guardrails in its agent.yaml."
            )
            return found

    def _get(self, memory: str) -> Any:
        with ignoring(404):
            return self._send("GET", f"/api/memory/{quote(memory, safe='')}")
        raise LookupError(f"Signet no longer has the memory {memory}")

    def _send(self, method: str, path: str, body: object = None) -> Any:
        return self._service.read(self._http.send, method, path, body)
