"""A backend's own model calls, made by the run's pool."""

from collections import defaultdict, deque
from typing import Any

from .._llm.model import default_params
from .._llm.pool import ModelPool, Reply
from .._llm.protocol import CHAT, EMBEDDINGS, Document, Endpoint
from .._workers.messages import ModelCall
from .models import ModelChoice, without_secrets

_SUSPECTS = 4  # The last reply of each of a backend's threads.


class ModelRelay:
    def __init__(self, pool: ModelPool, models: ModelChoice) -> None:
        self._pool, self._models = pool, models
        self._last_replies: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=_SUSPECTS))

    async def send(self, call: ModelCall) -> Reply[Document]:
        body = call.body | (self._models.params if self._is_on_runs_model(call) else {})
        if call.path == CHAT:
            body |= default_params(str(body.get("model")), body)
        reply = await self._pool.relay(call.phase, call.path, body, call.cached)
        if reply.key and call.path == CHAT:
            self._last_replies[call.key].append(reply.key)
        return reply

    def settle(self, key: str, *, failed: bool) -> None:
        """If the backend then failed, its last replies may be why, and must not fail a new run."""
        for reply in self._last_replies.pop(key, ()):
            if failed:
                self._pool.discard(reply)

    def facts_used_by(self, call: ModelCall) -> dict[str, Any]:
        server = "embedding server" if call.path == EMBEDDINGS else "model server"
        names = [server, "model", "params"] if self._is_on_runs_model(call) else [server]
        return {name: self.fact(name) for name in names}

    def fact(self, name: str) -> Any:
        """What the run gives such calls, for its provenance."""
        match name:
            case "embedding server":
                return str(Endpoint.of("EMBEDDING"))
            case "model server":
                return str(Endpoint.of())
            case "model":
                return self._models.answering_name
        return without_secrets(self._models.params)

    def _is_on_runs_model(self, call: ModelCall) -> bool:
        return call.path == CHAT and call.body.get("model") == self._models.answering_name
