import json
import os
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field

from pytest_locomo import Backend, Conversation, Memory

from ._service import JsonClient, Service, is_not_found
from ._support import parse_time, required


class _Info(BaseModel):
    name: str
    version: str
    persistent: bool = False
    concurrency: int = Field(default=1, gt=0)
    top_k: int = Field(default=10, gt=0)
    selective: bool = True


class _Memory(BaseModel):
    text: str
    time: str | None = None
    sources: list[str] | None = None


class _Found(BaseModel):
    memories: list[_Memory]


@dataclass
class Http(Backend):
    """Any system, through four JSON routes. Needs LOCOMO_HTTP_URL; sends LOCOMO_HTTP_TOKEN."""

    url: Annotated[str | None, Field(description="In place of LOCOMO_HTTP_URL")] = None

    def start(self) -> dict[str, str]:
        url = self.url or required("LOCOMO_HTTP_URL", "your server's address (or give url=)")
        self._client = JsonClient(url, os.environ.get("LOCOMO_HTTP_TOKEN"))
        self._service = Service(url, "LOCOMO_HTTP_TOKEN")
        info = self._service.reach(
            lambda: _Info.model_validate(self._client.send("GET", "/info")),
            "Start the server, and have GET /info give its name and version.",
        )
        self.persistent, self.concurrency = info.persistent, info.concurrency
        self.top_k, self.selective = info.top_k, info.selective
        return {"address": url, "system": info.name, "version": info.version}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        body = json.loads(json.dumps(asdict(conversation), default=datetime.isoformat))
        # A PUT replaces the namespace, so it can be repeated. --locomo-ingest-timeout bounds it.
        path = f"/namespaces/{namespace}"
        self._service.read(lambda: self._client.send("PUT", path, body, timeout=None))

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        path, body = f"/namespaces/{namespace}/search", {"query": query, "limit": limit}
        found = _Found.model_validate(
            self._service.read(lambda: self._client.send("POST", path, body))
        )
        return [
            Memory(m.text, parse_time(m.time) or m.time, m.sources or ()) for m in found.memories
        ]

    def forget(self, namespace: str) -> None:
        try:
            self._service.read(lambda: self._client.send("DELETE", f"/namespaces/{namespace}"))
        except Exception as error:
            if not is_not_found(error):
                raise

    def close(self) -> None:
        if hasattr(self, "_client"):
            self._client.close()
