"""One store of mem0's, whose models are wrapped to note the failures that mem0 would swallow."""

import copy
import json
import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any

from pytest_locomo import Workspace

from .._common.base import sdk, setting
from .._common.extraction import Failures, Garbled, insist, json_object
from .._common.models import embeddable
from .instructions import backdate


class LibraryStore:
    """Takes one add at a time. ``relays`` names the models whose calls use the run's client."""

    def __init__(self, memory: Any, user_id: str, relays: Mapping[str, Workspace]) -> None:
        self.memory = memory
        self.graph = getattr(memory, "graph", None)
        self.user_id = user_id
        self.failures = Failures()
        self.session_time: datetime | None = None
        self.cached = True
        for owner in filter(None, [memory, self.graph]):
            owner.llm = _Model(owner.llm, relays.get("llm"), self)
            owner.embedding_model = _Embedder(owner.embedding_model, relays.get("embedder"), self)
        if hasattr(memory.reranker, "llm"):
            memory.reranker.llm = _Model(memory.reranker.llm, None, self)

    def close(self) -> None:
        parts = [self.graph.graph, self.graph.db] if self.graph else []
        for part in (*parts, getattr(self.memory.vector_store, "client", None), self.memory):
            if close := getattr(part, "close", None):
                close()


def connect(model: Any, relay: Workspace | None, *, cached: bool = True) -> None:
    """Give one of mem0's models the run's client, or else make its own client safe.

    openai's client sends the environment's key and headers to any server, but they are meant for
    ``OPENAI_BASE_URL`` alone.
    """
    openai, client = sdk("openai", "mem0"), getattr(model, "client", None)
    own_server = setting("OPENAI_BASE_URL").rstrip("/") or "https://api.openai.com/v1"
    if relay:
        model.client = relay.openai(cached=cached)
    elif isinstance(client, openai.OpenAI) and str(client.base_url).rstrip("/") != own_server:
        has_own_key = model.config.api_key or isinstance(client, openai.AzureOpenAI)
        if not has_own_key and client.api_key == os.environ.get("OPENAI_API_KEY"):
            client = client.with_options(api_key="unused")
        lines = setting("OPENAI_CUSTOM_HEADERS").splitlines()
        names = [line.partition(":")[0].strip() for line in lines if ":" in line]
        headers = dict.fromkeys([*names, "OpenAI-Organization", "OpenAI-Project"], openai.Omit())
        model.client = client.with_options(default_headers=headers | client.auth_headers)


class _Embedder:
    def __init__(self, embedder: Any, relay: Workspace | None, store: LibraryStore) -> None:
        connect(embedder, relay)
        self.config = embedder.config
        self._embedder = embedder
        self._store = store

    def embed(self, text: str, *arguments: Any, **keywords: Any) -> Any:
        with self._store.failures.noted():
            return self._embedder.embed(embeddable(text), *arguments, **keywords)

    def embed_batch(self, texts: Sequence[str], *arguments: Any, **keywords: Any) -> Any:
        with self._store.failures.noted():
            return self._embedder.embed_batch(list(map(embeddable, texts)), *arguments, **keywords)


class _Model:
    def __init__(self, model: Any, relay: Workspace | None, store: LibraryStore) -> None:
        self._models = {True: model, False: copy.copy(model)}
        self._store = store
        for cached, each in self._models.items():
            connect(each, relay, cached=cached)

    def generate_response(self, *, messages: list[dict[str, Any]], **request: Any) -> Any:
        if time := self._store.session_time:
            *earlier, last = messages
            messages = [*earlier, last | {"content": backdate(last["content"], time)}]
        with self._store.failures.noted():
            return insist(partial(self._ask, request | {"messages": messages}), self._store.cached)

    def _ask(self, request: dict[str, Any], cached: bool) -> Any:
        try:
            response = self._models[cached].generate_response(**request)
        except json.JSONDecodeError:
            raise Garbled("the extracting model gave a malformed tool call") from None
        if tools := request.get("tools"):
            _check_tool_calls(response, tools)
        if not request.get("response_format"):
            return response
        # mem0ai 1 first asks for facts, and then what to do with them.
        wants_facts = request["messages"][-1]["content"].startswith("Input:\n")
        found = json_object(response)
        match found:
            case {"facts": list()} if wants_facts:
                return json.dumps(found)
            case {"memory": list(items)} if not wants_facts and all(map(_has_text, items)):
                return json.dumps(found)
        raise Garbled(f"the extracting model gave no list of memories: {str(response)[:120]!r}")


def _has_text(item: object) -> bool:
    return isinstance(item, dict) and isinstance(item.get("text"), str)


def _check_tool_calls(response: Any, tools: Sequence[dict[str, Any]]) -> None:
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    for call in response.get("tool_calls", ()) if isinstance(response, dict) else ():
        if call["name"] not in schemas or not _fits(call["arguments"], schemas[call["name"]]):
            raise Garbled(f"the extracting model gave a malformed tool call: {str(call)[:120]}")


def _fits(value: object, schema: dict[str, Any]) -> bool:
    """The graph's tools take only objects, lists and text."""
    match schema["type"], value:
        case "object", dict(fields):
            return all(
                _fits(fields.get(key), schema["properties"][key]) for key in schema["required"]
            )
        case "array", list(items):
            return all(_fits(item, schema["items"]) for item in items)
    return schema["type"] == "string" and isinstance(value, str)
