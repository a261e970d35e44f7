"""A backend for a system in any language, behind a few JSON routes."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field

from pytest_locomo import Agent, Answer, Conversation, Memory

from ._common.base import required, setting
from ._common.service import JsonClient, Service, ignoring
from ._common.turns import parse_time


class _Info(BaseModel):
    name: str
    version: str
    persistent: bool = False
    concurrency: int = Field(default=1, gt=0)
    top_k: int = Field(default=10, gt=0)
    selective: bool = True
    agent: bool = False
    incremental: bool = False
    read_only_search: bool = False


class _Memory(BaseModel):
    text: str
    time: str | None = None
    sources: list[str] | None = None

    def parsed(self) -> Memory:
        return Memory(self.text, parse_time(self.time) or self.time, self.sources or ())


class _SearchReply(BaseModel):
    memories: list[_Memory]


class _Answer(BaseModel):
    text: str
    memories: list[_Memory] | None = None


@dataclass
class Http(Agent):
    """Any system, through a few JSON routes. Needs LOCOMO_HTTP_URL; sends LOCOMO_HTTP_TOKEN."""

    url: Annotated[str | None, Field(description="In place of LOCOMO_HTTP_URL")] = None

    def start(self) -> dict[str, str]:
        url = self.url or required("LOCOMO_HTTP_URL", "your server's address (or give url=)")
        self._client = JsonClient(url, setting("LOCOMO_HTTP_TOKEN"))
        self._service = Service(url, "LOCOMO_HTTP_TOKEN", self.workspace)
        info = self._service.reach(
            lambda: _Info.model_validate(self._client.send("GET", "/info")),
            "Start the server, and have GET /info give its name and version.",
        )
        self.persistent, self.concurrency = info.persistent, info.concurrency
        self.top_k, self.selective = info.top_k, info.selective
        self._answers_itself, self.read_only_search = info.agent, info.read_only_search
        # A subclass's own ingest may count on getting the whole conversation.
        self.incremental = info.incremental and (
            self.incremental or type(self).ingest is Http.ingest
        )
        return {"address": url, "system": info.name, "version": info.version}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        body = json.loads(json.dumps(asdict(conversation), default=datetime.isoformat))
        # No time-out here, since the run has --locomo-ingest-timeout.
        send = partial(self._client.send, body=body, timeout=None)
        if self.incremental:
            self._service.write(send, "POST", f"/namespaces/{namespace}/sessions")
        else:  # A PUT replaces the namespace, so it can be repeated.
            self._service.read(send, "PUT", f"/namespaces/{namespace}")

    def search(
        self, namespace: str, query: str, limit: int, time: datetime | None = None
    ) -> list[Memory]:
        found = self._ask(f"{namespace}/search", {"query": query, "limit": limit}, time)
        return [memory.parsed() for memory in _SearchReply.model_validate(found).memories]

    def answer(self, namespace: str, query: str, time: datetime | None = None) -> Answer:
        said = _Answer.model_validate(self._ask(f"{namespace}/answer", {"query": query}, time))
        return Answer(said.text, [memory.parsed() for memory in said.memories or ()])

    def forget(self, namespace: str) -> None:
        with ignoring(404):
            self._service.read(self._client.send, "DELETE", f"/namespaces/{namespace}")

    def close(self) -> None:
        if hasattr(self, "_client"):
            self._client.close()

    def _ask(self, route: str, body: dict[str, object], time: datetime | None) -> object:
        dated = body | ({"time": time.isoformat()} if time else {})
        # No time-out here, since the run has its own, and an agent may need all of that.
        send = partial(self._client.send, "POST", f"/namespaces/{route}", dated, timeout=None)
        return self._service.read(send)
