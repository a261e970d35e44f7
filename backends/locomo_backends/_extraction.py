"""Asking a model to extract memories, without taking garbled output for an empty result."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_ASKS = 3


class Garbled(Exception):
    pass


def insist(ask: Callable[[bool], T]) -> T:
    """``ask`` is told whether it may use the cache, where a garbled reply may lie."""
    for attempt in range(_ASKS - 1):
        try:
            return ask(attempt == 0)
        except Garbled:
            continue
    return ask(False)


def json_object(text: object) -> dict[str, Any]:
    """The object in a reply, after any reasoning and inside any fence."""
    said = str(text or "").rpartition("</think>")[2]
    try:
        return dict(json.loads(said[said.index("{") : said.rindex("}") + 1], strict=False))
    except ValueError:
        raise Garbled(f"the extracting model gave no JSON object: {said[:120]!r}") from None


def require_some(stored: int, system: str) -> None:
    if not stored:
        raise RuntimeError(f"{system} kept nothing of the whole conversation; check its model")
