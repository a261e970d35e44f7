"""Signet, through its daemon's routes."""

import os
import secrets
from collections import ChainMap
from collections.abc import Iterable, Iterator, MutableMapping
from dataclasses import dataclass, field
from itertools import count
from typing import Annotated

from pydantic import Field

from pytest_locomo import Conversation, Memory, Session, SetupError

from .._extraction import require_some
from .._models import EmbeddingModel, append_memories, choose_embedding_model, read_memories
from .._service import Wait, wait_until
from .._support import BuiltIn, utc
from .client import MOST_RECALLED, Client
from .drafts import Draft, extracted, raw_turns
from .shared import SharedDaemon
from .throwaway import ThrowawayDaemons
from .workload import SignetWorkload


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
    _origins: dict[str, dict[str, Memory]] = field(default_factory=dict, init=False)

    persistent = True
    concurrency = 8
    ingest_options = ("model", "embeddings", "embedding_model")
    _workload = SignetWorkload

    def start(self) -> dict[str, str]:
        self._daemons: SharedDaemon | ThrowawayDaemons
        if self.command:
            embedder = choose_embedding_model(self.embedding_model) if self.embeddings else None
            self._daemons = ThrowawayDaemons(self.workspace, self.command, embedder, self.wait)
        elif not (url := os.environ.get("SIGNET_BASE_URL", "").strip()):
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
            self._daemons = SharedDaemon(self.workspace, url, self.embeddings)
        self._opened.callback(self._daemons.close)
        return self._daemons.start()

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._path(namespace).touch()
        changed: dict[str, Memory] = {}
        origins = ChainMap(changed, known := self._known(namespace))
        with self._daemons.writing(namespace) as client:
            pending: list[str] = []
            call = secrets.token_hex(4)  # Or a later call would repeat this one's keys.
            keys = (f"{namespace}:{call}:{number}" for number in count())
            for session in conversation.sessions:
                pending += self._store(client, namespace, session, keys, origins)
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
        origins, memories = self._known(namespace), []
        with self._daemons.reading(namespace, limit) as client:
            for found in client.search(namespace, query, limit, known=next(iter(origins))):
                origin = origins.get(found.id) or origins.get(found.source_id or "") or Memory("")
                memories.append(Memory(found.content, origin.time, origin.sources))
        return memories

    def forget(self, namespace: str) -> None:
        self._origins.pop(namespace, None)
        self._daemons.forget(namespace)

    def _known(self, namespace: str) -> dict[str, Memory]:
        """Recall does not say where a memory came from, so that is kept here by memory id."""
        if namespace not in self._origins:
            saved = read_memories(self._path(namespace))
            self._origins[namespace] = {origin.text: origin for line in saved for origin in line}
        return self._origins[namespace]

    def _store(
        self,
        client: Client,
        namespace: str,
        session: Session,
        keys: Iterator[str],
        origins: MutableMapping[str, Memory],
    ) -> list[str]:
        """Add the session and its origins. Returns the ids that may not be embedded yet."""
        drafts = list(self._drafts(session))
        client.prepare([draft.content for draft in drafts])
        pending = []
        for draft, key in zip(drafts, keys, strict=False):
            body = {"content": draft.content, "createdAt": utc(session.time).isoformat()}
            stored = client.remember(namespace, key, body | draft.structure)
            pending += stored.unconfirmed
            # Later versions recall a transcript under an id of its own, and name it by this key.
            for name in (*stored.all_ids, *([key] if draft.structure else ())):
                # Signet keeps one memory for equal texts, so it may have several sources.
                first = origins.get(name, Memory(name, session.time))
                sources = dict.fromkeys((*first.sources, draft.source))
                origins[name] = Memory(name, first.time, list(sources))
        return pending

    def _drafts(self, session: Session) -> Iterable[Draft]:
        return extracted(session, self.workspace, self.model) if self.model else raw_turns(session)
