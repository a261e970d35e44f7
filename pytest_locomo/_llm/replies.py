"""The replies to a backend's own calls: which are whole, and which are worth keeping."""

import json
from collections.abc import Sequence
from typing import Any

from . import tokens
from .objects import split_objects
from .protocol import (
    BROKEN_OFF,
    CHAT,
    EMBEDDINGS,
    EmptyReply,
    Request,
    UnusableReply,
    final_text,
    finish_reason,
    first_choice,
    refusal,
    require_finished,
)


def read(request: Request, reply: dict[str, Any]) -> dict[str, Any]:
    """Raises for a reply that no backend can use, so that it is asked for again."""
    if request.path == EMBEDDINGS:
        data, wanted = reply.get("data"), len(batch(request)) or 1
        items = data if isinstance(data, list) else []
        given = sum(isinstance(item, dict) and bool(item.get("embedding")) for item in items)
        if not given == len(items) == wanted:
            raise UnusableReply(f"it gave {given} embeddings for {wanted} texts")
    elif request.path == CHAT:
        choice = first_choice(reply)
        if finish_reason(choice) in BROKEN_OFF:
            require_finished(choice)
        if refusal(choice) or not (_tool_calls(choice) or request.body.get("tools")):
            _require_some_text(reply)
    return reply


def is_worth_keeping(request: Request, reply: dict[str, Any]) -> bool:
    """A cut-off or garbled reply goes to the backend, which may cope, but never into the cache."""
    if request.path != CHAT:
        return True
    try:
        choice = first_choice(reply)
        require_finished(choice)
        for call in _tool_calls(choice):
            json.loads(call["function"]["arguments"] or "{}")
        if _tool_calls(choice):
            return True
        if request.body.get("response_format", {}).get("type") in ("json_object", "json_schema"):
            return bool(split_objects(final_text(reply))[0])
    except (UnusableReply, ValueError, LookupError, TypeError, AttributeError):
        return False
    forced = request.body.get("tool_choice")
    return not (forced == "required" or isinstance(forced, dict))


def batch(request: Request) -> list[Any]:
    """The inputs of an embedding request. A list of numbers is one input, given as tokens."""
    inputs = request.body.get("input") if request.path == EMBEDDINGS else None
    return inputs if isinstance(inputs, list) and inputs and not isinstance(inputs[0], int) else []


def joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The reply to a whole batch, from the replies to its parts."""
    items = [
        item for part in parts for item in sorted(part["data"], key=lambda i: i.get("index") or 0)
    ]
    total = sum(tokens.counted(part).read or 0 for part in parts)
    return parts[0] | {
        "data": [item | {"index": index} for index, item in enumerate(items)],
        "usage": {"prompt_tokens": total, "total_tokens": total},
    }


def _require_some_text(reply: dict[str, Any]) -> None:
    try:
        final_text(reply)
    except EmptyReply:
        raise
    except UnusableReply:
        return  # A backend that sets max_tokens may expect its reply to be cut off.


def _tool_calls(choice: dict[str, Any]) -> list[Any]:
    match choice.get("message"):
        case {"tool_calls": [*calls]} if calls:
            return calls
        case {"function_call": dict(function)}:
            return [{"function": function}]
    return []
