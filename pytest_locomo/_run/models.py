"""Which models a run uses: those that the user names, else the default that the server serves."""

import json
import os
from collections.abc import Iterable
from typing import Any

from .._errors import SetupError
from .._llm.budget import dollars
from .._llm.catalogue import Catalogue
from .._llm.model import DEFAULT_MODEL, NEXT_DEFAULT_MODEL, Model
from .._llm.protocol import Call, Endpoint
from .._notes import Note
from .._provenance import Provenance
from .._text import brief, guard_secrets, redact
from .settings import Settings

_DEFAULT_MODELS = (DEFAULT_MODEL, NEXT_DEFAULT_MODEL)
_RESERVED_PARAMS = ("model", "messages", "stream")


class ModelChoice:
    """Each model is looked up when it is first wanted, so an offline run asks no server."""

    def __init__(self, settings: Settings) -> None:
        self.catalogue = Catalogue()
        self.notes: dict[Note, None] = {}
        self.params = _parse_params(settings.param, "param")
        self._judge_params = _parse_params(settings.judge_param, "judge-param")
        self._named = {
            "answer": settings.model or os.environ.get("MODEL"),
            "judge": settings.judge_model,
        }
        self._kept: dict[str, str | None] = {}
        self._chosen: dict[str, str] = {}
        self._may_look_up = False
        self._has_cost_budget = bool(settings.cost_budget)

    def allow_looking_up(self, stored: Provenance | None = None) -> None:
        """From now on, ask the server which default it serves. A resumed run keeps its own."""
        self._may_look_up = True
        if stored:
            used = stored.model or (stored.backend_calls or {}).get("model")
            self._kept = {"answer": used, "judge": stored.judge_model or stored.relevance_model}

    def answering(self) -> Model:
        return self._choose("answer", Endpoint.of(), self.params)

    def judging(self) -> Model:
        return self._choose("judge", Endpoint.of("JUDGE"), self._judge_params)

    def judge_is_gone(self, name: str) -> bool:
        return self.catalogue.is_gone(Endpoint.of("JUDGE"), name)

    @property
    def answering_name(self) -> str:
        """The answering model's name as far as it is known, without asking the server."""
        return self._chosen.get("answer") or self._named["answer"] or DEFAULT_MODEL

    def _choose(self, role: str, endpoint: Endpoint, params: dict[str, Any]) -> Model:
        named = self._named[role]
        if self._may_look_up and role not in self._chosen:
            if named and self._has_cost_budget:
                dollars(Call(role, named, cached=False))  # Refuses a model with no price.
            kept = self._kept.get(role) if self._kept.get(role) in _DEFAULT_MODELS else None
            name = self._chosen[role] = named or kept or self.catalogue.default_model(endpoint)
            self.notes |= dict.fromkeys(self.catalogue.notes(endpoint, name, named=bool(named)))
        return Model(endpoint, self._chosen.get(role) or named or DEFAULT_MODEL, params)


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
