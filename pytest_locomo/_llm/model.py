"""A model as answerers and judges see it: a prompt goes in, and text comes out."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

from .._errors import StepFailed
from .._text import brief
from .pool import ModelPool, Reply
from .protocol import Document, Endpoint, Request, Role, UnusableReply, chat
from .replies import final_text

T = TypeVar("T")
DEFAULT_MODEL = "gpt-6-luna"


def default_params(model: str, given: Collection[str]) -> Document:
    """The fields that a request to this model gets, beside those that are ``given``.

    The default model reasons unless it is told not to. It then refuses a temperature, so every
    verdict would be sampled, and billed for the reasoning.
    """
    is_default = model.rpartition("/")[2].startswith(DEFAULT_MODEL)
    is_told = any(name.startswith("reasoning") for name in given)
    return {"reasoning_effort": "none"} if is_default and not is_told else {}


def json_schema(name: str, properties: Document) -> Document:
    """The ``response_format`` that asks for an object with all of these properties."""
    shape = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    return {"type": "json_schema", "json_schema": {"name": name, "strict": True, "schema": shape}}


@dataclass(frozen=True)
class Form(Generic[T]):
    """The form that a reply must have for a program to read it."""

    name: str
    """What the reply gives, such as "verdict"."""
    read: Callable[[str], T]
    """Raises ``UnusableReply`` for a text that is not in the form."""
    reminder: str
    """What the model is told after such a text."""
    schema: Document | None = None


@dataclass(frozen=True)
class Model:
    endpoint: Endpoint
    name: str
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Further fields for each request."""

    async def ask(self, pool: ModelPool, phase: str, prompt: str, shared: int = 0) -> Reply[str]:
        request = self._request(phase, chat(self.name, prompt), 0, shared)
        return await pool.ask(request, partial(final_text, filter_is_final=True))

    async def ask_for(
        self,
        form: Form[T],
        pool: ModelPool,
        phase: str,
        prompt: str,
        sample: int = 0,
        shared: int = 0,
    ) -> Reply[tuple[T, str]]:
        """The value that ``form`` reads from the reply, and the text of the first reply.

        A reply that is not in the form gets one more message in the same conversation, since at
        temperature 0 the same request would only bring the same reply.
        """
        extras = {"response_format": form.schema} if form.schema else {}
        request = self._request(phase, chat(self.name, prompt, **extras), sample, shared)
        first = await pool.ask(request, partial(final_text, filter_is_final=not form.schema))
        with suppress(UnusableReply):
            return Reply((form.read(first.value), first.value), first.seconds)

        def read(reply: Document) -> T:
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
        seconds = first.seconds + second.seconds if first.seconds and second.seconds else None
        return Reply((second.value, first.value), seconds)

    async def check(self, pool: ModelPool, role: Role) -> None:
        """Raise ``SetupError`` unless a tiny call proves the key, the model and its parameters."""
        body = chat(self.name, "Reply with the one word OK.") | dict(self.params)
        await pool.check(Request(self.endpoint, "check", body, chosen=self.params, role=role))

    def _request(self, phase: str, body: Document, sample: int, shared: int) -> Request:
        role: Role = "answer" if phase == "answer" else "judge"
        body = body | dict(self.params)
        return Request(
            self.endpoint, phase, body, sample=sample, chosen=self.params, role=role, shared=shared
        )
