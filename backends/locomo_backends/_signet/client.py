"""One daemon's routes, with checks for the ways in which it fails without saying so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from pytest_locomo import Workspace

from .._service import ignoring

MOST_RECALLED = 50
_MOST_FORGOTTEN = 200


class Stored(BaseModel):
    id: str | None = None
    ids: list[str] = []
    """A long text is stored in chunks."""
    embedded: bool = False
    deduped: bool = False

    @property
    def all_ids(self) -> list[str]:
        return self.ids or ([self.id] if self.id else [])

    @property
    def unconfirmed(self) -> list[str]:
        # For a text that it already holds, Signet says "embedded" without looking.
        return [] if self.embedded and not self.deduped else self.all_ids


class Found(BaseModel):
    id: str
    content: str
    truncated: bool = False
    source_id: str | None = None


class Recalled(BaseModel):
    results: list[Found]
    method: str | None = None

    @property
    def used_vectors(self) -> bool:
        return bool(self.results) and self.method != "keyword"


@dataclass(frozen=True)
class Client:
    workspace: Workspace
    send: Callable[[str, str, object], Any]
    """Takes a method, a path and a body."""
    embeds: bool
    prepare: Callable[[Sequence[str]], None] = lambda texts: None
    """Told of texts before the daemon has to embed them."""

    def remember(self, scope: str, key: str, body: dict[str, Any]) -> Stored:
        labels = {"who": scope, "scope": scope, "sourceType": "locomo", "sourceId": key}
        # With its key, a repeated call returns the first one's memory.
        body = body | labels | {"idempotencyKey": key}
        stored = Stored.model_validate(self.send("POST", "/api/memory/remember", body))
        if not stored.model_fields_set & {"id", "ids"}:
            raise RuntimeError("Signet gave no id for a memory")
        return stored

    def is_embedded(self, memory: str) -> bool:
        return bool(self._get(memory).get("embedding_model"))

    def recall(self, scope: str, query: str, limit: int) -> Recalled:
        self.prepare([query])
        body = {"query": query, "limit": limit, "scope": scope, "expand": True}
        return Recalled.model_validate(self.send("POST", "/api/memory/recall", body))

    def search(self, scope: str, query: str, limit: int, known: str) -> list[Found]:
        """``known`` is the id of any memory in the scope, to test a suspect result with."""
        recalled = self.recall(scope, query, limit)
        if self.embeds and not recalled.used_vectors:
            self.require_vector_search(scope, known)
            recalled = self.recall(scope, query, limit)  # The fault may only just have ended.
            if recalled.method == "keyword":
                self.workspace.warn(
                    "Signet answered some searches by keyword alone. On a shared daemon, other "
                    "conversations crowd its vector search: give the option command."
                )
        elif not recalled.results:
            self._get(known)  # It raises if the memories are gone.
            self.workspace.warn(
                "Signet found nothing for some questions. Without embeddings, it may find only "
                "memories that hold every word of a question: leave out embeddings=false."
            )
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

    def forget(self, scope: str) -> None:
        def send(**order: object) -> Any:
            own = {"who": scope, "scope": scope, "limit": _MOST_FORGOTTEN}
            return self.send("POST", "/api/memory/forget", own | order)

        while (preview := send(mode="preview"))["count"]:
            token = preview.get("confirmToken")
            if not send(mode="execute", reason="locomo", confirm_token=token)["deleted"]:
                raise RuntimeError(f"Signet would not forget {preview['count']} memories")

    def _uncut(self, found: Found) -> Found:
        """Recall cuts a text at 500 characters by default, and a memory's own route does not."""
        if not found.truncated:
            return found
        try:
            return found.model_copy(update={"content": self._get(found.id)["content"]})
        except LookupError:
            self.workspace.warn(
                "Signet cut some search results short. Raise recallTruncateChars under "
                "memory.pipelineV2.guardrails in its agent.yaml."
            )
            return found

    def _get(self, memory: str) -> Any:
        with ignoring(404):
            return self.send("GET", f"/api/memory/{quote(memory, safe='')}", None)
        raise LookupError(f"Signet no longer has the memory {memory}")
