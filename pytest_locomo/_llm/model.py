"""A model as answerers and judges see it: a prompt goes in, and text comes out."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from .._errors import StepFailed
from .._text import brief
from .pool import ModelPool, Reply
from .protocol import (
    Endpoint,
    Request,
    Role,
    UnusableReply,
    chat,
    check_request,
    final_text,
    first_choice,
)

T = TypeVar("T")
DEFAULT_MODEL = "gpt-4o-mini"
NEXT_DEFAULT_MODEL = "gpt-6-luna"
"""For servers that no longer serve the default."""


@dataclass(frozen=True)
class Schema:
    """The JSON object that a reply should be. Every property is required."""

    name: str
    properties: dict[str, Any]


@dataclass(frozen=True)
class Form(Generic[T]):
    """The form that a reply must have for a program to read it."""

    name: str
    """What the reply gives, such as "verdict"."""
    read: Callable[[str], T]
    """Raises ``UnusableReply`` for a text that is not in the form."""
    reminder: str
    """What the model is told after such a text."""
    schema: Schema | None = None


@dataclass(frozen=True)
class Model:
    endpoint: Endpoint
    name: str
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Further fields for each request."""

    async def ask(self, pool: ModelPool, phase: str, prompt: str, shared: int = 0) -> Reply[str]:
        request = self._request(phase, chat(self.name, prompt), 0, shared)
        return await pool.ask(request, _unfiltered_text)

    async def ask_for(
        self,
        form: Form[T],
        pool: ModelPool,
        phase: str,
        prompt: str,
        sample: int = 0,
        shared: int = 0,
    ) -> Reply[tuple[T, str]]:
        """What the reply says, and its text.

        A reply that is not in the form gets one more message in the same conversation, since at
        temperature 0 the same request would only bring the same reply.
        """
        extras = {"response_format": _response_format(form.schema)} if form.schema else {}
        request = self._request(phase, chat(self.name, prompt, **extras), sample, shared)
        first = await pool.ask(request, final_text if form.schema else _unfiltered_text)
        with suppress(UnusableReply):
            return Reply((form.read(first.value), first.value), first.seconds)

        def read(reply: dict[str, Any]) -> T:
            text = final_text(reply)
            try:
                return form.read(text)
            except UnusableReply:
                pool.discard(first.key)  # So that a resumed run begins the conversation anew.
                raise StepFailed(
                    f"{self.name} gave no clear {form.name}, though asked twice. It said "
                    f"{brief(first.value, 120)!r}, and then {brief(text, 120)!r}"
                ) from None

        body = chat(self.name, prompt)
        body["messages"] += [
            {"role": "assistant", "content": first.value},
            {"role": "user", "content": form.reminder},
        ]
        second = await pool.ask(self._request(phase, body, sample, shared), read)
        seconds = first.seconds and second.seconds and first.seconds + second.seconds
        return Reply((second.value, first.value), seconds)

    async def check(self, pool: ModelPool, role: Role) -> None:
        """Prove the key, the model and its parameters, or raise ``SetupError``."""
        await pool.check(check_request(self.endpoint, self.name, self.params, role))

    def _request(self, phase: str, body: dict[str, Any], sample: int, shared: int) -> Request:
        role: Role = "answer" if phase == "answer" else "judge"
        body = body | dict(self.params)
        return Request(
            self.endpoint, phase, body, sample=sample, chosen=self.params, role=role, shared=shared
        )


def _unfiltered_text(reply: dict[str, Any]) -> str:
    if first_choice(reply).get("finish_reason") == "content_filter":
        raise StepFailed("a content filter withheld the answer")
    return final_text(reply)


def _response_format(schema: Schema) -> dict[str, Any]:
    shape = {
        "type": "object",
        "properties": schema.properties,
        "required": list(schema.properties),
        "additionalProperties": False,
    }
    named = {"name": schema.name, "strict": True, "schema": shape}
    return {"type": "json_schema", "json_schema": named}
