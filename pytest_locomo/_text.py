"""Keeping other people's text harmless, and keys out of it."""

import hashlib
import json
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date
from urllib.parse import unquote, unquote_plus

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:api)?key|token|secret|password|auth|authorization)$", re.I
)
_SECRET_SHAPE = re.compile(
    r"\bsk-[\w*-]{8,}|(?<=://)[^/\s@]+(?=@)"
    r"|(?:(?<=key=)|(?<=[?&_]token=)|(?<=[?&_]secret=)|(?<=[?&]code=)|(?<=[?&]sig=))[^&\s]+"
)
_CREDENTIAL_NAME = re.compile("key|token|secret|pass|auth|sig|code|cookie|credential", re.I)
_WORD_OR_NUMBER = re.compile(r"[a-z]{,12}|[\d.]{,16}", re.I)
_SHORTEST_SECRET = 8  # Local servers get keys like "ollama", which also occur in plain prose.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_secrets: set[str] = set()
_header_values: set[str] = set()  # Most are no secret, so they are hidden only in errors.


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def guard_secrets(options: Mapping[str, object]) -> None:
    """Have ``redact`` hide every key that is in these options or in the environment."""
    # The run's thread calls this too, while pytest's may be removing a variable of its own.
    environment = [(name, os.environ.get(name, "")) for name in os.environ]
    for name, value in (*environment, *options.items()):
        _guard(name, value)


def _guard(name: str, value: object) -> None:
    """A value may be JSON, a URL or lines of headers, with keys of its own inside."""
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            _guard(inner_name, inner)
    elif isinstance(value, list):
        for inner in value:
            _guard(name, inner)
    else:
        text = str(value).strip()
        if is_secret(name):
            _remember(_secrets, text)
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                _guard(name, json.loads(text))
        elif text.startswith(("http://", "https://")):
            _guard_url(text, of_model_server=name.endswith("BASE_URL"))
        elif name.endswith("_HEADERS"):
            for header, content in header_lines(text).items():
                hidden = _secrets if _CREDENTIAL_NAME.search(header) else _header_values
                _remember(hidden, content, *re.split(r"[\s;=]", content))


def _guard_url(url: str, *, of_model_server: bool) -> None:
    """Gateways give their keys any name, and a model server's query holds little else."""
    if login := re.match(r"\w+://([^/:]*:([^/]*))@", url):
        as_sent = b64encode(unquote(login[1]).encode(errors="replace")).decode()
        _remember(_secrets, unquote(login[2]), as_sent)
    for name, value in re.findall(r"[?&]([^=&]*)=([^&]*)", url):
        if _CREDENTIAL_NAME.search(name) or (of_model_server and name != "api-version"):
            _remember(_secrets, value, unquote(value), unquote_plus(value))


def _remember(hidden: set[str], *texts: str) -> None:
    hidden.update(text for text in texts if len(text) >= _SHORTEST_SECRET)


def header_lines(text: str) -> dict[str, str]:
    """The headers in text that has a "Name: value" on each line."""
    lines = (line.partition(":") for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in lines if name.strip()}


def redact(text: str) -> str:
    return _SECRET_SHAPE.sub(HIDDEN, _without(_secrets, text))


def _without(hidden: Iterable[str], text: str) -> str:
    for secret in sorted(hidden, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return text


def hide_keys(text: str, except_in: str = "") -> str:
    """Hide this run's own keys in a model's reply. The reply is scored, so this leaves what only
    looks like a key, and a placeholder key such as "anything", which an honest answer may hold.
    """
    found = [key for key in tuple(_secrets) if key in text and not _WORD_OR_NUMBER.fullmatch(key)]
    return _without((key for key in found if key not in except_in), text) if found else text


def well_formed(text: str) -> str:
    """Replace half of a surrogate pair, which JSON can carry but no file or terminal can."""
    return text.encode("utf-8", "replace").decode()


def printable(text: str) -> str:
    """One line, with control characters spelt out so that a terminal cannot obey them."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def brief(text: str, limit: int = 400) -> str:
    """Another program's message as one short, printable line with no secrets."""
    line = printable(" ".join(_without(_header_values, redact(text)).split()))
    return line if len(line) <= limit else f"{line[:limit]}..."


def excerpt(text: str, around: str = "", limit: int = 300) -> str:
    """Like ``brief``, but it keeps the part of a long text where ``around`` begins."""
    text = redact(text)  # First, since a cut could leave half of a key.
    start = text.lower().find(around[:40].lower()) - limit // 2
    return brief(f"...{text[start:]}" if start > 0 and len(text) > limit else text, limit)


def spelt(day: date) -> str:
    return f"{day.day} {day:%B %Y}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
