"""Signet, through its daemon's routes."""

import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Annotated

from pydantic import Field

from pytest_locomo import Conversation, Memory, Question, SetupError
from pytest_locomo._workload import MEMORY_TOKENS, Calls, EmbeddingWorkload, Shape

from .._common.base import BuiltIn, one_at_a_time, setting
from .._common.extraction import require_some
from .._common.models import EmbeddingModel, append_memories, choose_embedding_model, read_memories
from .._common.service import ByNamespace, Wait, wait_until
from .._common.turns import utc
from .client import MOST_RECALLED, SignetClient
from .drafts import make_drafts
from .shared import SharedDaemon
from .throwaway import ThrowawayDaemons


class _SignetWorkload(EmbeddingWorkload):
    """For throwaway daemons, whose embeddings go through the run."""

    _PROMPT_TOKENS = 130

    @property
    def applies(self) -> bool:
        return bool(self.options["command"])

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        stored, tokens = shape.turns, shape.tokens
        if self.options["model"]:
            stored, tokens = len(shape.sessions), shape.turns * MEMORY_TOKENS
            # The reply gives each fact as a sentence, a relation, an attribute and a question.
            yield self._chat(stored, stored * self._PROMPT_TOKENS + shape.tokens, 4 * tokens)
        if self.options["embeddings"]:
            yield self._embed(stored, tokens)

    def search(self, question: Question) -> Iterable[Calls]:
        return super().search(question) if self.options["embeddings"] else ()

    def context(self, shape: Shape) -> float:
        if not self.options["model"]:
            return self._turns(shape)
        return shape.turns * MEMORY_TOKENS * min(self.top_k / max(len(shape.sessions), 1), 1)


@dataclass
class Signet(BuiltIn):
    """Signet, on throwaway daemons. Needs the option command, or SIGNET_BASE_URL."""

    model: Annotated[
        str | None, Field(description="Extracts structured memories. Default: store raw turns")
    ] = None
    embeddings: Annotated[bool, Field(description="Search by embedding as well as by word")] = True
    wait: Wait = 600
    command: Annotated[
        str | None, Field(description="Runs a daemon in the foreground: bun PATH/daemon.ts")
    ] = None
    embedding_model: EmbeddingModel = None

    persistent = True
    read_only_search = True
    concurrency = 8
    ingest_options = ("model", "embeddings", "embedding_model")
    _workload = _SignetWorkload

    def start(self) -> dict[str, str]:
        self._origins = ByNamespace(self.workspace, self._read_origins)
        self._daemons: SharedDaemon | ThrowawayDaemons
        if self.command:
            embedder = choose_embedding_model(self.embedding_model) if self.embeddings else None
            self._daemons = ThrowawayDaemons(self.workspace, self.command, embedder, self.wait)
        elif not (url := setting("SIGNET_BASE_URL")):
            raise SetupError(
                "Signet needs a daemon. Give --locomo-option 'command=bun PATH/daemon.ts' to have "
                "throwaway ones started, or set SIGNET_BASE_URL to an empty one, never your own."
            )
        elif self.embedding_model:
            raise SetupError(
                "The daemon at SIGNET_BASE_URL has its own embedding model. "
                "Leave out the option embedding_model, or give the option command."
            )
        else:
            self.read_only_search = False  # By default, a daemon rehearses what it recalls.
            self._daemons = SharedDaemon(self.workspace, url, self.embeddings)
        self._opened.callback(self._daemons.close)
        return self._daemons.start()

    @one_at_a_time
    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._path(namespace).touch()
        known = self._origins[namespace]
        with self._daemons.writing(namespace) as client:
            changed, pending = self._store(client, namespace, conversation)
            require_some(len(known) + len(changed), "Signet")

            def embedded() -> bool:
                while pending and client.is_embedded(pending[-1]):
                    pending.pop()
                return not pending

            if self.embeddings:
                wait_until(embedded, self.wait, "Signet's embedding (embeddings=false skips it)")
                client.require_vector_search(namespace, next(iter(known or changed)))
        append_memories(self._path(namespace), changed.values())
        known |= changed

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        if limit > MOST_RECALLED:
            raise SetupError(f"Signet recalls {MOST_RECALLED} at most. Lower --locomo-top-k.")
        origins, memories = self._origins[namespace], []
        with self._daemons.reading(namespace, limit) as client:
            for found in client.search(namespace, query, limit, known=next(iter(origins))):
                origin = origins.get(found.id) or origins.get(found.source_id or "") or Memory("")
                memories.append(Memory(found.content, origin.time, origin.sources))
        return memories

    def forget(self, namespace: str) -> None:
        self._origins.pop(namespace, None)
        self._daemons.forget(namespace)

    def _read_origins(self, namespace: str) -> dict[str, Memory]:
        """Recall does not say where a memory came from, so that is kept here by memory id."""
        saved = read_memories(self._path(namespace))
        return {origin.text: origin for line in saved for origin in line}

    def _store(
        self, client: SignetClient, namespace: str, conversation: Conversation
    ) -> tuple[dict[str, Memory], list[str]]:
        """Return the origins that are new or changed, and the ids that may not be embedded yet."""
        known = self._origins[namespace]
        changed: dict[str, Memory] = {}
        pending = []
        call = secrets.token_hex(4)  # Or a later call would repeat this one's keys.
        keys = (f"{namespace}:{call}:{number}" for number in count())
        for session in conversation.sessions:
            drafts = list(make_drafts(session, self.workspace, self.model))
            client.prepare([draft.content for draft in drafts])
            for draft, key in zip(drafts, keys, strict=False):
                body = {"content": draft.content, "createdAt": utc(session.time).isoformat()}
                ids, is_embedded = client.remember(namespace, key, body | draft.structure)
                pending += [] if is_embedded else ids
                # Later versions recall a transcript under an id of its own, and name it by its key.
                for name in (*ids, key) if draft.structure else ids:
                    # Signet keeps one memory for equal texts, so it may have several sources.
                    first = changed.get(name) or known.get(name) or Memory(name, session.time)
                    sources = dict.fromkeys((*first.sources, draft.source))
                    changed[name] = Memory(name, first.time, list(sources))
        return changed, pending
