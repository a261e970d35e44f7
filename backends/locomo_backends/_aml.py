"""Any server with the routes of the Agent Memory Leaderboard (AML)."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, Literal

from more_itertools import constrained_batches, sliced
from pydantic import BaseModel, Field

from pytest_locomo import Conversation, Memory, Session, SetupError, Turn

from ._common.base import BuiltIn, setting
from ._common.service import JsonClient, Service
from ._common.sides import role
from ._common.turns import parse_time, utc

_PART_MESSAGES = 20
_PART_WORDS = 2000
_ADD_SECONDS = 31 * 60  # As long as the platform waits.
_KEY_HEADERS = {
    "bearer": ("Authorization", "Bearer "),
    "token": ("Authorization", "Token "),
    "x-api-key": ("X-Api-Key", ""),
}
_Messages = tuple[dict[str, Any], ...]
Route = Annotated[str, Field(pattern="^/", description="The route's path")]


class _Result(BaseModel):
    content: str
    created_at: str | float | None = None

    def memory(self) -> Memory:
        if isinstance(time := self.created_at, float):
            utc_time = datetime.fromtimestamp(time / 1000, UTC)
            return Memory(self.content, utc_time.replace(tzinfo=None))
        return Memory(self.content, parse_time(time) or time)


class _Results(BaseModel):
    data: list[_Result]


@dataclass
class Aml(BuiltIn):
    """An entrant of the Agent Memory Leaderboard. Needs the option url; sends LOCOMO_AML_TOKEN."""

    url: Annotated[str | None, Field(description="The server's address")] = None
    auth: Annotated[
        Literal["bearer", "token", "x-api-key"], Field(description="How the key is sent")
    ] = "bearer"
    add_path: Route = "/add"
    search_path: Route = "/search"
    health_path: Route = "/health"

    persistent = True
    concurrency = 4
    top_k = 100
    ingest_options = ("url", "add_path")
    _continues_ingestion = True

    def start(self) -> dict[str, str]:
        if not self.url:
            raise SetupError("aml needs a server. Give --locomo-option url=http://127.0.0.1:8000.")
        key = setting("LOCOMO_AML_TOKEN")
        header, scheme = _KEY_HEADERS[self.auth]
        self._client = JsonClient(self.url, None, headers={header: scheme + key} if key else {})
        self._opened.callback(self._client.close)
        self._service = Service(self.url, f"LOCOMO_AML_TOKEN with auth={self.auth}", self.workspace)
        self._service.reach(
            partial(self._client.request, "GET", self.health_path),
            "Start the server, or check the options url and health_path.",
        )
        return {"address": self.url}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        for session in conversation.sessions:
            for number, messages in enumerate(_parts(conversation, session)):
                self._add(namespace, f"{namespace}:{session.id}", number, messages)
        turns = (turn for session in conversation.sessions for turn in session.turns)
        if longest := max(map(str, turns), key=len, default=None):
            self._path(namespace).write_text(json.dumps(longest[:200]), encoding="utf-8")

    def search(
        self, namespace: str, query: str, limit: int, _options: Sequence[str] = ()
    ) -> list[Memory]:
        # The platform sends a multiple-choice question's options too.
        extra = {"options": list(_options)} if _options else {}
        found = self._search(namespace, query=query, top_k=limit, **extra)
        if not found and (known := self._path(namespace)).exists():
            with self.workspace._untimed():
                if not self._search(namespace, query=json.loads(known.read_bytes()), top_k=1):
                    raise LookupError(
                        "the server does not find a message from its own text. If it has lost "
                        "its memories, as in a restart, start a new run"
                    )
        return [result.memory() for result in found[:limit]]

    def _search(self, user: str, **body: object) -> list[_Result]:
        # The run's own time-out bounds it.
        reply = self._post(self.search_path, body | {"user_id": user}, None)
        return _Results.model_validate(reply).data

    def _add(self, user: str, session: str, number: int, messages: _Messages) -> None:
        # A retry or a resume repeats this id, by which the server knows not to store it again.
        request = hashlib.sha256(json.dumps([session, number, messages]).encode()).hexdigest()[:32]
        ids = {"request_id": request, "user_id": user, "session_id": session}
        reply = self._post(self.add_path, ids | {"messages": messages}, _ADD_SECONDS)
        if not (isinstance(reply, dict) and reply.items() >= (ids | {"success": True}).items()):
            raise RuntimeError(
                f"POST {self.add_path} must reply with success: true and the three ids that it "
                f"was sent, and gave {reply!s:.200}"
            )

    def _post(self, path: str, body: object, timeout: float | None) -> Any:
        send = partial(self._client.send, "POST", path, body, timeout=timeout)
        return self._service.read(send, also_retry=[409, 425])  # As the platform does.


def _parts(conversation: Conversation, session: Session) -> Iterator[_Messages]:
    start = round(utc(session.time).timestamp() * 1000)
    contents = ((turn, content) for turn in session.turns for content in _contents(turn))
    messages: Iterator[dict[str, Any]] = (
        # A millisecond apart, so that a server that sorts by time keeps their order.
        {"role": role(conversation, turn, "a"), "content": content, "timestamp": time}
        for time, (turn, content) in enumerate(contents, start)
    )
    return constrained_batches(
        messages, _PART_WORDS, _PART_MESSAGES, lambda m: len(m["content"].split()), strict=False
    )


def _contents(turn: Turn) -> Iterator[str]:
    """No message for a blank turn, and several for one that is too long for a part."""
    label = f"{turn.speaker}: "
    words = re.findall(r"\S+\s*", str(turn).removeprefix(label))
    if turn.speaker.lower() == turn.role:
        label = ""
    for piece in sliced(words, _PART_WORDS - len(label.split())):
        yield label + "".join(piece).rstrip()
