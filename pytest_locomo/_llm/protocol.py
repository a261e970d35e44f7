"""Requests and replies of the OpenAI API, as plain data."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from .._errors import SetupError
from .._text import redact, well_formed

CHAT = "/chat/completions"
_REASONING = re.compile(
    # Some chat templates open the tag in the prompt, so the reply only closes it.
    r"\A.*</(?:think|thinking|reasoning)>|<(?:think|thinking|reasoning)>.*\Z",
    re.I | re.S,
)


class UnusableReply(Exception):
    """The model replied, but not with what was asked for. It is asked again."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_name: str
    key: str = field(repr=False)

    @classmethod
    def default(cls) -> "Endpoint":
        return cls._named("OPENAI_BASE_URL", "OPENAI_API_KEY")

    @classmethod
    def of(cls, role: Literal["JUDGE", "EMBEDDING"]) -> "Endpoint":
        url_name, key_name = f"LOCOMO_{role}_BASE_URL", f"LOCOMO_{role}_API_KEY"
        if os.environ.get(url_name):
            return cls._named(url_name, key_name)  # Another server never gets the default key.
        own_key = os.environ.get(key_name)
        return cls._named("OPENAI_BASE_URL", key_name if own_key else "OPENAI_API_KEY")

    @classmethod
    def _named(cls, url_name: str, key_name: str) -> "Endpoint":
        url = os.environ.get(url_name, "").strip().rstrip("/") or "https://api.openai.com/v1"
        if not _is_web_address(url):
            raise SetupError(f"{url_name} must read like http://127.0.0.1:8080/v1. Mend it.")
        return cls(url, key_name, os.environ.get(key_name, "").strip())

    def require_key(self, alternative: str = "") -> None:
        if not self.key:
            raise SetupError(
                f"{self.key_name} is not set. Put it in the environment or in .env "
                f"(any value does for a server that takes no key){alternative}."
            )
        if not (self.key.isascii() and self.key.isprintable()):
            raise SetupError(f"{self.key_name} holds a character that no key has. Copy it again.")

    def __str__(self) -> str:
        return redact(self.url)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@dataclass(frozen=True, slots=True)
class Request:
    endpoint: Endpoint
    phase: str
    body: dict[str, Any]
    path: str = CHAT
    sample: int = 0
    """Tells apart identical requests that are meant to be answered separately."""

    @property
    def model(self) -> str:
        return str(self.body.get("model"))


@dataclass(frozen=True, slots=True)
class Response:
    """An HTTP response. Status 0 means that none came, and ``text`` says why."""

    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    """One line of the run's bill."""

    phase: str
    model: str
    cached: bool
    input_tokens: int | None = None
    output_tokens: int | None = None
    without: Sequence[str] = ()
    """The parameters that the model refused."""


def chat(model: str, prompt: str, **extras: Any) -> dict[str, Any]:
    messages = [{"role": "user", "content": prompt}]
    return {"model": model, "messages": messages, "temperature": 0, **extras}


def tokens(reply: dict[str, Any]) -> tuple[int | None, int | None]:
    usage = reply.get("usage")
    if not isinstance(usage, dict):
        return None, None
    read = usage.get("prompt_tokens", usage.get("input_tokens"))
    written = usage.get("completion_tokens", usage.get("output_tokens")) or 0
    return (read, written) if isinstance(read, int) and isinstance(written, int) else (None, None)


def first_choice(reply: dict[str, Any]) -> dict[str, Any]:
    match reply:
        case {"choices": [dict(choice), *_]}:
            return choice
    raise UnusableReply("the reply was no chat completion")


def final_text(reply: dict[str, Any]) -> str:
    """What the model said once it had finished reasoning."""
    choice = first_choice(reply)
    faults = {"length": "cut off", "content_filter": "filtered"}
    if fault := faults.get(str(choice.get("finish_reason"))):
        raise UnusableReply(f"the reply was {fault}")
    match choice.get("message"):
        case {"content": str(content)}:
            pass
        case {"content": list(parts)}:
            texts = (part for part in parts if isinstance(part, dict))
            content = "".join(str(part.get("text")) for part in texts if part.get("type") == "text")
        case _:
            content = ""
    if text := without_reasoning(content):
        return well_formed(text)
    raise UnusableReply("the reply was empty")


def without_reasoning(text: str) -> str:
    return _REASONING.sub("", text).strip()
