"""Which models a run and its backend use, and with which fields: the user's, else the default."""

import json
import os
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from .._errors import SetupError
from .._llm.model import DEFAULT_MODEL, Model, default_params
from .._llm.pool import ModelPool, Reply
from .._llm.protocol import CHAT, EMBEDDINGS, Document, Endpoint
from .._provenance import Provenance
from .._text import brief, guard_secrets, redact
from .._workers.messages import ModelCall
from .settings import Settings

_EARLIER_DEFAULT = "gpt-4o-mini"
_RESERVED_PARAMS = ("model", "messages", "stream")
_SUSPECTS = 4  # How many replies to discard. A backend may ask on several threads at once.


class ModelChoice:
    def __init__(self, settings: Settings) -> None:
        self.named = {
            "model": settings.model or os.environ.get("MODEL"),
            "judge-model": settings.judge_model,
        }
        """What the user gave for each flag."""
        self.params = _parse_params(settings.param, "param")
        self._judge_params = _parse_params(settings.judge_param, "judge-param")
        self.earlier = Provenance()
        """The stored run that this one resumes, or else its baseline. If that used an earlier
        default model, so does this run, since the scores of two models are not on one scale."""

    @property
    def answering_name(self) -> str:
        return self.named["model"] or _default_after(self._earlier_answerer)

    @property
    def judging_name(self) -> str:
        return self.named["judge-model"] or _default_after(self._earlier_judge)

    def answering(self) -> Model:
        name, earlier = self.answering_name, self.earlier
        used = (earlier.model_params or {}) if name == earlier.model else None
        return Model(Endpoint.of(), name, _with_defaults(name, self.params, used))

    def judging(self) -> Model:
        name, earlier = self.judging_name, self.earlier
        used = (earlier.judge_params or {}) if name == earlier.judge_model else None
        return Model(Endpoint.of("JUDGE"), name, _with_defaults(name, self._judge_params, used))

    def was_used(self, model: str) -> bool:
        return model in (self._earlier_answerer, self._earlier_judge)

    @property
    def _earlier_answerer(self) -> str | None:
        return self.earlier.model or (self.earlier.backend_calls or {}).get("model")

    @property
    def _earlier_judge(self) -> str | None:
        return self.earlier.judge_model or self.earlier.relevance_model


def _default_after(earlier: str | None) -> str:
    return _EARLIER_DEFAULT if earlier == _EARLIER_DEFAULT else DEFAULT_MODEL


def _with_defaults(
    model: str, given: dict[str, Any], used: dict[str, Any] | None
) -> dict[str, Any]:
    """Add the default fields, unless the earlier run ``used`` just the given ones."""
    return given if given == used else default_params(model, given) | given


def _parse_params(pairs: Iterable[str], flag: str) -> dict[str, Any]:
    params = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (equals and key):
            raise SetupError(f"--locomo-{flag} reads KEY=VALUE, not {brief(pair)!r}.")
        if key in _RESERVED_PARAMS:
            raise SetupError(f"--locomo-{flag} cannot set {key}, which the run sets. Drop it.")
        try:
            params[key] = json.loads(value, parse_constant=str)
        except ValueError:
            params[key] = value
    guard_secrets(params)
    return params


def without_secrets(value: Any) -> Any:
    """Parameters as a report may show them."""
    if isinstance(value, dict):
        return {key: without_secrets(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_secrets(inner) for inner in value]
    return redact(value) if isinstance(value, str) else value


class ModelRelay:
    """Makes a backend's own model calls, with the run's pool and parameters."""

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
        """A backend's call has ended. If it failed, drop its last replies from the cache.

        One of them may be the cause, and would then fail every later run too.
        """
        for reply in self._last_replies.pop(key, ()):
            if failed:
                self._pool.discard(reply)

    def facts_used_by(self, call: ModelCall) -> dict[str, Any]:
        if call.path == EMBEDDINGS and call.body.get("model") == "local":
            return {}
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
