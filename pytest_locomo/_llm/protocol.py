"""Requests and replies of the OpenAI API, as plain data."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from .._errors import SetupError, StepFailed
from .._reasoning import without_reasoning
from .._text import brief, header_lines, redact, well_formed

CHAT = "/chat/completions"
EMBEDDINGS = "/embeddings"
MODELS = "/models"
Role = Literal["answer", "judge"]

# The values of finish_reason for text that the server, and not the model, brought to an end.
BROKEN_OFF = ("error", "network_error", "abort", "aborted", "insufficient_system_resource")
_UNFINISHED = {
    **dict.fromkeys(BROKEN_OFF, "broken off"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "cut off"),
    "content_filter": "filtered",
}


class UnusableReply(Exception):
    """The model replied, but not with what was asked for. It is asked again."""


class EmptyReply(UnusableReply):
    """It held no text, or nothing but reasoning."""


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

    def address(self, path: str) -> str:
        """A query in the base URL, such as Azure's ``api-version``, goes after the path."""
        base, mark, query = self.url.partition("?")
        return f"{base.rstrip('/')}{path}{mark}{query}"

    @property
    def headers(self) -> dict[str, str]:
        """An empty one is not sent. Older versions of openai do not read the custom ones."""
        given = {
            "OpenAI-Organization": os.environ.get("OPENAI_ORG_ID", "").strip(),
            "OpenAI-Project": os.environ.get("OPENAI_PROJECT_ID", "").strip(),
            **header_lines(os.environ.get("OPENAI_CUSTOM_HEADERS", "")),
        }
        if not all(map(_fits_a_header, [*given, *given.values()])):
            raise SetupError("OPENAI_CUSTOM_HEADERS holds a character that no header can. Mend it.")
        # Azure's classic URLs take the key in a header of their own.
        azure = {"api-key": self.key} if "api-version=" in self.url else {}
        return {**given, "Authorization": f"Bearer {self.key}", **azure}

    def require_key(self, alternative: str = "") -> None:
        if not self.key:
            raise SetupError(
                f"{self.key_name} is not set. Put it in the environment or in .env "
                f"(any value does for a server that takes no key){alternative}."
            )
        if not _fits_a_header(self.key):
            raise SetupError(f"{self.key_name} holds a character that no key has. Copy it again.")

    def __str__(self) -> str:
        return redact(self.url)


def _fits_a_header(text: str) -> bool:
    return text.isascii() and text.isprintable()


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
    chosen: Collection[str] = ()
    """The fields that the user asked for, which are never dropped."""
    role: Role = "answer"
    shared: int = 0
    """How many of the prompt's first characters other requests may begin with too."""

    @property
    def params_flag(self) -> str:
        return "--locomo-judge-param" if self.role == "judge" else "--locomo-param"

    @property
    def model(self) -> str:
        return str(self.body.get("model"))


@dataclass(frozen=True, slots=True)
class Response:
    """An HTTP response. Status 0 means that none came, and ``text`` says why."""

    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> dict[str, Any]:
        """Empty unless the body is a JSON object. Gemini wraps its errors in a list."""
        try:
            found = json.loads(self.text)
        except (ValueError, RecursionError):
            return {}
        match found:
            case dict(document) | [dict(document)]:
                return document
        return {}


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
    estimated: bool = False
    """Whether no reply came, so that ``input_tokens`` is judged from the prompt's size."""
    cut: Sequence[int] = ()
    """The tokens sent and the tokens read, where the server read far fewer."""
    cache_read: int = 0
    """The part of ``input_tokens`` that came from the provider's cache."""
    cache_written: int = 0
    tier: str | None = None
    """The provider's service tier, such as "flex"."""


def chat(model: str, prompt: str, **extras: Any) -> dict[str, Any]:
    messages = [{"role": "user", "content": prompt}]
    return {"model": model, "messages": messages, "temperature": 0, **extras}


def check_request(endpoint: Endpoint, model: str, params: Mapping[str, Any], role: Role) -> Request:
    """The smallest call that proves a key, a model and its parameters."""
    body = chat(model, "Reply with the one word OK.") | dict(params)
    return Request(endpoint, "check", body, chosen=params, role=role)


def first_choice(reply: dict[str, Any]) -> dict[str, Any]:
    match reply:
        case {"choices": [dict(choice), *_]}:
            return choice
    raise UnusableReply("the reply was no chat completion")


def finish_reason(choice: dict[str, Any]) -> str:
    return str(choice.get("finish_reason")).lower()


def message_text(message: object) -> str:
    match message:
        case {"content": str(content)}:
            return content
        case {"content": list(parts)}:
            texts = (part for part in parts if isinstance(part, dict))
            return "".join(str(part.get("text")) for part in texts if part.get("type") == "text")
    return ""


def refusal(choice: dict[str, Any]) -> str | None:
    match choice.get("message"):
        case {"refusal": str(said)} | {"content": [{"refusal": str(said)}, *_]} if said.strip():
            return said
    return "it gave no reason" if finish_reason(choice) == "refusal" else None


def require_finished(choice: dict[str, Any]) -> None:
    if fault := _UNFINISHED.get(finish_reason(choice)):
        raise UnusableReply(f"the reply was {fault}")


def final_text(reply: dict[str, Any]) -> str:
    """What the model said once it had finished reasoning."""
    choice = first_choice(reply)
    if said := refusal(choice):
        raise StepFailed(f"the model refused to reply: {brief(said, 200)}")
    text = without_reasoning(message_text(choice.get("message")))
    fault = _UNFINISHED.get(finish_reason(choice))
    if not text and fault in (None, "cut off"):
        raise EmptyReply(f"the reply was {'cut off while still ' if fault else ''}empty")
    require_finished(choice)
    return well_formed(text)
