"""Stand-ins for mem0's model and embedder that note the failures which mem0 would swallow."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

from pytest_locomo import Workspace

from .._extraction import Failures, Garbled, insist, json_object
from .._models import embeddable
from .instructions import backdate


@dataclass
class Watch:
    """What one store shares with its models. A store takes one add at a time."""

    failures: Failures = field(default_factory=Failures)
    session_time: datetime | None = None
    cached: bool = True


class WatchedEmbedder:
    def __init__(self, embedder: Any, relay: Workspace | None, watch: Watch) -> None:
        if relay:
            embedder.client = relay.openai()
        self.config = embedder.config
        self._embedder = embedder
        self._watch = watch

    def embed(self, text: str, *arguments: Any, **keywords: Any) -> Any:
        with self._watch.failures.noted():
            return self._embedder.embed(embeddable(text), *arguments, **keywords)

    def embed_batch(self, texts: Sequence[str], *arguments: Any, **keywords: Any) -> Any:
        with self._watch.failures.noted():
            return self._embedder.embed_batch(list(map(embeddable, texts)), *arguments, **keywords)


class WatchedModel:
    def __init__(self, model: Any, relay: Workspace | None, watch: Watch) -> None:
        self._models = {True: model, False: copy.copy(model)}
        self._watch = watch
        if relay:
            for cached, each in self._models.items():
                each.client = relay.openai(cached=cached)

    def generate_response(self, *, messages: list[dict[str, Any]], **request: Any) -> Any:
        if time := self._watch.session_time:
            *earlier, last = messages
            messages = [*earlier, last | {"content": backdate(last["content"], time)}]
        with self._watch.failures.noted():
            return insist(partial(self._ask, request | {"messages": messages}), self._watch.cached)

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
