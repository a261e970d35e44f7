"""Reading a model's reply: its text, the JSON in it, and whether it is fit to be cached."""

import ast
import json
import re
from typing import Any

from .._errors import StepFailed
from .._reasoning import without_reasoning
from .._text import brief, well_formed
from .protocol import CHAT, EMBEDDINGS, Document, Request, UnusableReply, message_text

# The values of finish_reason for text that the server, and not the model, brought to an end.
_BROKEN_OFF = ("error", "network_error", "abort", "aborted", "insufficient_system_resource")
_CUT_OFF = ("length", "max_tokens", "model_length")
_OPENING = re.compile(r"""\{\s*(?:\\?["'\u201c]|\w+\s*:|\}|\Z)""")
_CLOSINGS_TRIED = 8


class EmptyReply(UnusableReply):
    """It held no text, or nothing but reasoning."""


class Completion:
    """A chat completion. One that was refused or broken off is of no use to anyone, and raises."""

    def __init__(self, reply: Document) -> None:
        match reply:
            case {"choices": [dict(choice), *_]}:
                message, ending = choice.get("message"), str(choice.get("finish_reason")).lower()
            case _:
                raise UnusableReply("the reply was no chat completion")
        self.tool_calls: list[Any] = []
        match message:
            case {"refusal": str(said)} | {"content": [{"refusal": str(said)}, *_]} if said.strip():
                raise StepFailed(f"the model refused to reply: {brief(said, 200)}")
            case {"tool_calls": [*calls]} if calls:
                self.tool_calls = calls
            case {"function_call": dict(function)}:
                self.tool_calls = [{"function": function}]
        if ending == "refusal":
            raise StepFailed("the model refused to reply: it gave no reason")
        if ending in _BROKEN_OFF:
            raise UnusableReply("the reply was broken off")
        self.text = well_formed(without_reasoning(message_text(message)))
        self.is_cut_off, self.is_filtered = ending in _CUT_OFF, ending == "content_filter"

    def require_text(self) -> None:
        if not (self.text or self.is_filtered):
            state = "cut off while still empty" if self.is_cut_off else "empty"
            raise EmptyReply(f"the reply was {state}")


def final_text(reply: Document, *, filter_is_final: bool = False) -> str:
    """What the model said once it had finished reasoning."""
    said = Completion(reply)
    said.require_text()
    if said.is_filtered and filter_is_final:
        raise StepFailed("a content filter withheld the answer")
    if said.is_cut_off or said.is_filtered:
        raise UnusableReply(f"the reply was {'cut off' if said.is_cut_off else 'filtered'}")
    return said.text


def for_backend(request: Request, reply: Document) -> Document:
    """Raise if no backend could use the reply. A backend that set max_tokens expects a cut."""
    if request.path == EMBEDDINGS:
        data, wanted = reply.get("data"), len(batch(request)) or 1
        items = data if isinstance(data, list) else []
        given = sum(isinstance(item, dict) and bool(item.get("embedding")) for item in items)
        if not given == len(items) == wanted:
            raise UnusableReply(f"it gave {given} embeddings for {wanted} texts")
    elif request.path == CHAT:
        said = Completion(reply)
        if not (said.tool_calls or request.body.get("tools")):
            said.require_text()
    return reply


def is_worth_keeping(request: Request, reply: Document) -> bool:
    """A cut-off or garbled reply goes to the backend, which may cope, but never into the cache."""
    if request.path != CHAT:
        return True
    said = Completion(reply)
    if said.is_cut_off or said.is_filtered:
        return False
    try:
        for call in said.tool_calls:
            json.loads(call["function"]["arguments"] or "{}")
        if said.tool_calls:
            return True
        if request.body.get("response_format", {}).get("type") in ("json_object", "json_schema"):
            return bool(split_objects(said.text)[0])
    except (UnusableReply, ValueError, LookupError, TypeError, AttributeError):
        return False
    forced = request.body.get("tool_choice")
    return not (forced == "required" or isinstance(forced, dict))


def batch(request: Request) -> list[Any]:
    """The inputs of an embedding request. A list of numbers is one input, given as tokens."""
    inputs = request.body.get("input") if request.path == EMBEDDINGS else None
    return inputs if isinstance(inputs, list) and inputs and not isinstance(inputs[0], int) else []


class Pairs(list[tuple[str, Any]]):
    """An object's fields. A dict would hide a field that is given twice."""


_DECODER = json.JSONDecoder(object_pairs_hook=Pairs, strict=False)


def split_objects(text: str) -> tuple[list[Pairs], str]:
    """The JSON objects, and the text around them. One broken object makes a reply unusable."""
    objects, around, end = [], [], 0
    while opening := _OPENING.search(text, end):
        around.append(text[end : opening.start()])
        try:
            found, end = _DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            found, end = _python_dict(text, opening.start())
        objects.append(found)
    return objects, "\n".join([*around, text[end:]])


def _python_dict(text: str, start: int) -> tuple[Pairs, int]:
    """Small models often write ``{'label': 'CORRECT'}``."""
    end = start
    for _ in range(_CLOSINGS_TRIED):
        end = text.find("}", end) + 1
        try:
            node = ast.parse(text[start:end], mode="eval").body
            if isinstance(node, ast.Dict):
                return _literal(node), end
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            continue
    raise UnusableReply(f"the reply was broken JSON: {brief(text, 120)}")


def _literal(node: Any) -> Any:
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return Pairs((str(_literal(key)), _literal(value)) for key, value in pairs)
    return ast.literal_eval(node)
