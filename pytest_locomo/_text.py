"""Keeping other people's text harmless, and keys out of it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress

HIDDEN = "***"
_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:api)?key|token|secret|password|auth|authorization)$", re.I
)
_SECRET_SHAPE = re.compile(
    r"\bsk-[\w*-]{8,}|(?<=://)[^/\s@]+(?=@)"
    r"|(?:(?<=key=)|(?<=[?&_]token=)|(?<=[?&_]secret=)|(?<=[?&]code=)|(?<=[?&]sig=))[^&\s]+"
)
_WORD_OR_NUMBER = re.compile(r"[a-z]{,12}|[\d.]{,16}", re.I)
_SHORTEST_SECRET = 8  # Local servers get keys like "ollama", which also occur in plain prose.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_secrets: set[str] = set()


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def guard_secrets(options: Mapping[str, object]) -> None:
    """Have ``redact`` hide every key that is in these options or in the environment."""
    for name, value in (*os.environ.items(), *options.items()):
        _guard(name, value)


def _guard(name: str, value: object) -> None:
    """A value may be JSON, with keys of its own inside."""
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            _guard(inner_name, inner)
    elif isinstance(value, list):
        for inner in value:
            _guard(name, inner)
    else:
        text = str(value).strip()
        if is_secret(name) and len(text) >= _SHORTEST_SECRET:
            _secrets.add(text)
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                _guard(name, json.loads(text))


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return _SECRET_SHAPE.sub(HIDDEN, text)


def hide_keys(text: str) -> str:
    """For a model's text, which is scored. Only this run's own keys are hidden, and not one
    like "anything", which an honest answer may hold.
    """
    for secret in sorted(_secrets, key=len, reverse=True):
        if secret in text and not _WORD_OR_NUMBER.fullmatch(secret):
            text = text.replace(secret, HIDDEN)
    return text


def well_formed(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no file or terminal can."""
    return text.encode("utf-8", "replace").decode()


def printable(text: str) -> str:
    """One line, with control characters spelt out so that a terminal cannot obey them."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def brief(text: str, limit: int = 400) -> str:
    """An outside message, made fit for one of ours."""
    line = printable(" ".join(redact(text).split()))
    return line if len(line) <= limit else f"{line[:limit]}..."


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
