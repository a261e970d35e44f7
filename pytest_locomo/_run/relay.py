"""A backend's own model calls, made by the run's pool."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from .._llm.pool import ModelPool
from .._llm.protocol import CHAT, Endpoint
from .._workers.messages import ModelCall, ModelReply
from .models import ModelChoice, without_secrets

_SUSPECTS = 4  # The last reply of each of a backend's threads.


@dataclass
class ModelRelay:
    pool: ModelPool
    models: ModelChoice
    _last_replies: dict[str, deque[str]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=_SUSPECTS))
    )

    async def send(self, call: ModelCall) -> ModelReply:
        body = call.body | (self.models.params if self._is_on_runs_model(call) else {})
        reply = await self.pool.relay(call.phase, call.path, body, call.cached)
        if reply.key and call.path == CHAT:
            self._last_replies[call.key].append(reply.key)
        return ModelReply(reply.value, reply.seconds)

    def settle(self, key: str, *, failed: bool) -> None:
        """If the backend then failed, its last replies may be why, and must not fail a new run."""
        for reply in self._last_replies.pop(key, ()):
            if failed:
                self.pool.discard(reply)

    def facts_used_by(self, call: ModelCall) -> list[str]:
        server = "embedding server" if call.path == "/embeddings" else "model server"
        return [server, *(("model", "params") if self._is_on_runs_model(call) else ())]

    def fact(self, name: str) -> Any:
        """What the run gives such calls, for its provenance."""
        match name:
            case "embedding server":
                return str(Endpoint.of("EMBEDDING"))
            case "model server":
                return str(Endpoint.of())
            case "model":
                return self.models.answering().name
        return without_secrets(self.models.params)

    def _is_on_runs_model(self, call: ModelCall) -> bool:
        return call.path == CHAT and call.body.get("model") == self.models.answering_name
