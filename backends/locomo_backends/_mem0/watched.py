"""Stand-ins for mem0's model and embedder that note the failures which mem0 would swallow."""

import copy
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from pytest_locomo import Workspace

from .._extraction import Garbled, insist, json_object


class WatchedEmbedder:
    def __init__(self, embedder: Any, relay: Workspace | None, failures: list[Exception]) -> None:
        if relay:
            embedder.client = relay.openai()
        self.config = embedder.config
        self.embed = partial(_noting, failures, embedder.embed)
        if hasattr(embedder, "embed_batch"):
            self.embed_batch = partial(_noting, failures, embedder.embed_batch)


class WatchedModel:
    def __init__(self, model: Any, relay: Workspace | None, failures: list[Exception]) -> None:
        self._models = {True: model, False: copy.copy(model)}
        self._failures = failures
        if relay:
            for cached, each in self._models.items():
                each.client = relay.openai(cached=cached)

    def generate_response(self, **request: Any) -> Any:
        return _noting(self._failures, insist, partial(self._ask, request))

    def _ask(self, request: dict[str, Any], cached: bool) -> Any:
        try:
            response = self._models[cached].generate_response(**request)
        except json.JSONDecodeError:
            raise Garbled("the extracting model gave a malformed tool call") from None
        if not request.get("response_format"):
            return response
        found = json_object(response)
        match found:
            case {"facts": list()}:
                return json.dumps(found)
            case {"memory": list(items)} if all(isinstance(i, dict) and "text" in i for i in items):
                return json.dumps(found)
        raise Garbled(f"the extracting model gave no list of memories: {str(response)[:120]!r}")


def _noting(failures: list[Exception], call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return call(*args, **kwargs)
    except Exception as error:
        failures.append(error)
        raise
