"""Requests and replies of the OpenAI API, as plain data."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol
from urllib.parse import urlsplit

from .._errors import SetupError
from .._text import header_lines, redact

CHAT = "/chat/completions"
EMBEDDINGS = "/embeddings"
MODELS = "/models"
LOCAL_MODEL = "all-MiniLM-L6-v2 (local)"
"""The name on the bill for ``EMBEDDING_MODEL=local``. A server's model may be called "local"."""
Role = Literal["answer", "judge"]
Document = dict[str, Any]
"""The JSON object of a request or a reply."""


class UnusableReply(Exception):
    """The model replied, but not with what was asked for. It is asked again."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    key_name: str
    key: str = field(repr=False)

    @classmethod
    def of(cls, role: Literal["JUDGE", "EMBEDDING"] | None = None) -> "Endpoint":
        """The default server, unless the environment gives the role an address or a key."""
        if role == "EMBEDDING" and os.environ.get("EMBEDDING_MODEL") == "local":
            return IN_PROCESS
        url_name, key_name = f"LOCOMO_{role}_BASE_URL", f"LOCOMO_{role}_API_KEY"
        if not (role and os.environ.get(url_name)):  # Another server never gets the default key.
            url_name = "OPENAI_BASE_URL"
            key_name = key_name if role and os.environ.get(key_name) else "OPENAI_API_KEY"
        if not _is_web_address(url := _base_url(url_name)):
            raise SetupError(f"{url_name} must read like http://127.0.0.1:8080/v1. Mend it.")
        return cls(url, key_name, os.environ.get(key_name, "").strip())

    def address(self, path: str) -> str:
        """A query in the base URL, such as Azure's ``api-version``, goes after the path."""
        base, mark, query = self.url.partition("?")
        return f"{base.rstrip('/')}{path}{mark}{query}"

    @property
    def headers(self) -> dict[str, str]:
        """The client would send the environment's headers to any server. They belong to
        ``OPENAI_BASE_URL``, so for another server each is empty here, which means "leave out".
        """
        given = {
            "OpenAI-Organization": os.environ.get("OPENAI_ORG_ID", "").strip(),
            "OpenAI-Project": os.environ.get("OPENAI_PROJECT_ID", "").strip(),
            **header_lines(os.environ.get("OPENAI_CUSTOM_HEADERS", "")),
        }
        if self.url != _base_url("OPENAI_BASE_URL"):
            given = dict.fromkeys(given, "")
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


IN_PROCESS = Endpoint(LOCAL_MODEL, "", "none")


def _base_url(variable: str) -> str:
    return os.environ.get(variable, "").strip().rstrip("/") or "https://api.openai.com/v1"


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
    body: Document
    path: str = CHAT
    sample: int = 0
    """Tells apart identical requests that are meant to be answered separately."""
    chosen: Collection[str] = ()
    """The fields that the user asked for, which are never dropped."""
    role: Role = field(default="answer", compare=False)
    """Decides whether an error names --locomo-param or --locomo-judge-param."""
    shared: int = 0
    """The length of the prompt's beginning that other prompts may share, in characters."""

    @property
    def params_flag(self) -> str:
        return "--locomo-judge-param" if self.role == "judge" else "--locomo-param"

    @property
    def model(self) -> str:
        return str(self.body.get("model"))


@dataclass(frozen=True)
class Response:
    """An HTTP response. Status 0 means that none came, and ``text`` says why."""

    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)
    timed_out: bool = False
    seconds: float = 0.0
    without: tuple[str, ...] = ()
    """The parameters that the request went without, since its model refuses them."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @cached_property
    def document(self) -> Document:
        """Empty unless the body is a JSON object. Gemini wraps its errors in a list."""
        try:
            found = json.loads(self.text)
        except (ValueError, RecursionError):
            return {}
        match found:
            case dict(document) | [dict(document)]:
                return document
        return {}


class Connection(Protocol):
    async def send(self, path: str, body: Document | None = None) -> Response: ...

    async def close(self) -> None: ...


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
    """Only in stored runs: the tokens sent and read, where the server cut the prompt."""
    cache_read: int = 0
    """The part of ``input_tokens`` that came from the provider's cache."""
    cache_written: int = 0
    tier: str | None = None
    """The provider's service tier, such as "flex"."""


def chat(model: str, prompt: str, **extras: Any) -> Document:
    messages = [{"role": "user", "content": prompt}]
    return {"model": model, "messages": messages, "temperature": 0, **extras}


def message_text(message: object) -> str:
    match message:
        case {"content": str(content)}:
            return content
        case {"content": list(parts)}:
            texts = (part for part in parts if isinstance(part, dict))
            return "".join(str(part.get("text")) for part in texts if part.get("type") == "text")
    return ""
