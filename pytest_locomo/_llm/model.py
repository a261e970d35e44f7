"""A model as answerers and judges see it: a prompt goes in, and text comes out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .._errors import StepFailed
from .pool import ModelPool, Reply
from .protocol import Endpoint, Request, Role, chat, final_text, first_choice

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
class Model:
    endpoint: Endpoint
    name: str
    params: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """Further fields for each request."""

    async def ask(
        self,
        pool: ModelPool,
        phase: str,
        prompt: str,
        read: Callable[[str], T],
        *,
        schema: Schema | None = None,
        sample: int = 0,
    ) -> Reply[T]:
        """What ``read`` makes of the text. If it raises ``UnusableReply``, this asks again."""

        def read_reply(reply: dict[str, Any]) -> T:
            if not schema and first_choice(reply).get("finish_reason") == "content_filter":
                raise StepFailed("a content filter withheld the answer")
            return read(final_text(reply))

        extras = {"response_format": _response_format(schema)} if schema else {}
        body = chat(self.name, prompt, **extras) | dict(self.params)
        role: Role = "answer" if phase == "answer" else "judge"
        request = Request(self.endpoint, phase, body, sample=sample, chosen=self.params, role=role)
        return await pool.ask(request, read_reply)

    async def check(self, pool: ModelPool, role: Role) -> None:
        """Prove the key, the model and its parameters, or raise ``SetupError``."""
        await pool.check(self.endpoint, self.name, self.params, role)


def _response_format(schema: Schema) -> dict[str, Any]:
    shape = {
        "type": "object",
        "properties": schema.properties,
        "required": list(schema.properties),
        "additionalProperties": False,
    }
    named = {"name": schema.name, "strict": True, "schema": shape}
    return {"type": "json_schema", "json_schema": named}
