import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from pytest_locomo import Backend, Conversation, Memory, Session, SetupError

from .._extraction import Garbled, insist, json_object, require_some
from .._models import load_memories, save_memories
from .._service import JsonClient, Service, Wait, wait_until
from .._support import dated, day, required, utc

_MOST_RECALLED = 50
_MOST_FORGOTTEN = 200
_PAGE = 500
_THROWAWAY = (
    "Start a current Signet on an empty folder (SIGNET_PATH=<new folder> SIGNET_PORT=3851 "
    "SIGNET_TELEMETRY_OPTOUT=1 signet daemon start) and set SIGNET_BASE_URL=http://127.0.0.1:3851."
)
_PROMPT = """\
Write down what is worth remembering from this session of a conversation. Keep names, numbers and
places, say whose each fact is, and turn relative times into dates. Reply in JSON with:
- "content": the facts, one sentence a line;
- "entities": a list of {{"source", "relationship", "target"}};
- "aspects": a list of {{"entityName", "aspect", "attributes": a list of {{"content"}}}};
- "hints": a list of questions that the facts answer.

<session>
{transcript}
</session>"""


class _Relation(BaseModel):
    source: str
    relationship: str
    target: str
    confidence: float = 1.0


class _Attribute(BaseModel):
    content: str


class _Aspect(BaseModel):
    entityName: str
    aspect: str
    attributes: list[_Attribute]


class _Extracted(BaseModel):
    content: str | list[str]
    entities: list[_Relation] = []
    aspects: list[_Aspect] = []
    hints: list[str] = []


@dataclass
class Signet(Backend):
    """A throwaway Signet daemon. Needs SIGNET_BASE_URL; sends SIGNET_API_KEY."""

    model: Annotated[
        str | None, Field(description="Extracts structured memories. Default: store raw turns")
    ] = None
    embeddings: Annotated[bool, Field(description="Wait until each memory is embedded")] = True
    wait: Wait = 600
    _origins: dict[str, dict[str, Memory]] = field(default_factory=dict, init=False)

    persistent = True
    concurrency = 8
    ingest_options = ("model",)

    def start(self) -> dict[str, str]:
        url = required("SIGNET_BASE_URL", "a throwaway daemon's address, never your own daemon's,")
        self._client = JsonClient(url, os.environ.get("SIGNET_API_KEY"))
        self._service = Service(f"Signet at {url}", "SIGNET_API_KEY")
        self._vetting, self._vetted = Lock(), False
        health = self._service.reach(partial(self._client.send, "GET", "/health"), _THROWAWAY)
        if health.get("status") != "healthy":
            raise SetupError(f"Signet at {url} is not healthy. {_THROWAWAY}")
        return {"address": url, "version": str(health.get("version"))}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._vet()
        origins: list[Memory] = []
        pending: list[str] = []
        for session in conversation.sessions:
            for sources, body in self._memories(session):
                created = {"createdAt": utc(session.time).isoformat()}
                stored = self._remember(namespace, sources[0], body | created)
                ids = stored.get("ids") or [stored["id"]]  # A long text is stored in chunks.
                origins += [Memory(key, session.time, sources) for key in ids]
                pending += [] if stored.get("embedded") or not self.embeddings else ids
        require_some(len(origins), "Signet")

        def embedded() -> bool:
            while pending and self._send("GET", f"/api/memory/{pending[-1]}").get(
                "embedding_model"
            ):
                pending.pop()
            return not pending

        wait_until(embedded, self.wait, "Signet's embedding (embeddings=false skips it)")
        save_memories(self._path(namespace), origins)

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        if limit > _MOST_RECALLED:
            raise SetupError(f"Signet recalls {_MOST_RECALLED} at most. Lower --locomo-top-k.")
        if namespace not in self._origins:
            # Recall does not say where a memory came from, so that is kept here by memory id.
            self._origins[namespace] = {m.text: m for m in load_memories(self._path(namespace))}
        origins, unknown = self._origins[namespace], Memory("")
        found = [
            (r["content"], origins.get(r["id"], unknown))
            for r in self._recall(namespace, query, limit)
        ]
        return [Memory(text, origin.time, origin.sources) for text, origin in found[:limit]]

    def forget(self, namespace: str) -> None:
        self._origins.pop(namespace, None)
        own = {"who": namespace, "scope": namespace, "limit": _MOST_FORGOTTEN}
        while (preview := self._send("POST", "/api/memory/forget", own | {"mode": "preview"}))[
            "count"
        ]:
            order = {
                "mode": "execute",
                "reason": "locomo",
                "confirm_token": preview.get("confirmToken"),
            }
            if not self._send("POST", "/api/memory/forget", own | order)["deleted"]:
                raise RuntimeError(f"Signet would not forget {preview['count']} memories")

    def close(self) -> None:
        if hasattr(self, "_client"):
            self._client.close()

    def _vet(self) -> None:
        """Before the first write, and not in ``start``: cleaning up must work on any daemon."""
        with self._vetting:
            if not self._vetted:
                self._require_no_other_memories()
                self._require_isolation()
                self._vetted = True

    def _require_no_other_memories(self) -> None:
        for offset in count(0, _PAGE):
            page = self._send("GET", f"/api/memories?limit={_PAGE}&offset={offset}")["memories"]
            if any(not str(memory.get("who")).startswith("locomo-") for memory in page):
                raise SetupError(f"This Signet daemon holds other memories. {_THROWAWAY}")
            if len(page) < _PAGE:
                return

    def _require_isolation(self) -> None:
        word = secrets.token_hex(6)
        inside, outside = f"locomo-probe-{word}-a", f"locomo-probe-{word}-b"
        try:
            self._remember(inside, "probe", {"content": f"The isolation probe is {word}."})
            found, leaked = (
                any(word in result["content"] for result in self._recall(scope, word, 10))
                for scope in (inside, outside)
            )
        finally:
            self.forget(inside)
        if leaked or not found:
            raise SetupError(f"This Signet daemon does not isolate scopes. {_THROWAWAY}")

    def _memories(self, session: Session) -> Iterator[tuple[list[str], dict[str, Any]]]:
        if self.model is None:
            yield from (([turn.id], {"content": dated(session, turn)}) for turn in session.turns)
            return
        transcript = "\n".join(dated(session, turn) for turn in session.turns)
        extracted = insist(partial(self._extract, self.model, transcript))
        facts = extracted.content
        if content := (facts if isinstance(facts, str) else "\n".join(facts)).strip():
            yield (
                [session.id],
                {
                    "content": f"({day(session.time)}) {content}",
                    "structured": extracted.model_dump(exclude={"content"}),
                    "hints": extracted.hints,
                    "transcript": transcript,
                },
            )

    def _extract(self, model: str, transcript: str, cached: bool) -> _Extracted:
        reply = self.workspace.openai(cached=cached).chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": _PROMPT.format(transcript=transcript)}],
            response_format={"type": "json_object"},
            temperature=0,
        )
        try:
            return _Extracted.model_validate(json_object(reply.choices[0].message.content))
        except ValidationError as error:
            raise Garbled(f"{model} extracted another shape: {error.errors()[0]['loc']}") from None

    def _remember(self, namespace: str, source: str, body: dict[str, Any]) -> Any:
        key = f"{namespace}:{source}"  # With it, a repeated call returns the first one's memory.
        labels = {"who": namespace, "scope": namespace, "sourceType": "locomo", "sourceId": key}
        return self._send("POST", "/api/memory/remember", body | labels | {"idempotencyKey": key})

    def _recall(self, scope: str, query: str, limit: int) -> Any:
        body = {"query": query, "limit": limit, "scope": scope, "expand": True}
        return self._send("POST", "/api/memory/recall", body)["results"]

    def _send(self, method: str, path: str, body: object = None) -> Any:
        return self._service.read(partial(self._client.send, method, path, body))

    def _path(self, namespace: str) -> Path:
        return self.workspace.directory / f"{namespace}.json"
