"""Fitting a request to its model.

A field that the model refuses is dropped. A prompt's shared beginning is marked, for providers
that cache a prompt only up to such a mark.
"""

import re

from .._text import digest
from . import faults
from .protocol import CHAT, Document, Request, Response
from .tokens import in_text

NO_REASONING = "reasoning"
"""Stands among a call's refused parameters when it was sent with ``reasoning_effort="none"``."""

# Fields that may be dropped, with how an error names each. Some servers refuse two together and
# take either alone, so the one that matters least comes first.
_OPTIONAL = {
    "top_p": r"top.?p\b",
    "frequency_penalty": r"frequency.penalty",
    "presence_penalty": r"presence.penalty",
    "seed": r"\bseed\b",
    "verbosity": r"verbosity",
    "encoding_format": r"encoding.format",
    "parallel_tool_calls": r"parallel.tool.calls",
    "max_tokens": r"max_tokens",
    "temperature": r"temperature",
    "response_format": r"response.?format|json.?schema|structured output|json mode",
}
_ABOUT_MARKS = re.compile(r"prompt.cache|cache.control|breakpoint|messages\W+0\W+content", re.I)
SHORTEST_CACHED = 1024
"""In tokens. Providers cache no shorter prefix."""
_GPT = re.compile(r"(?:^|[/:])gpt-(\d+)(?:\.(\d+))?(?:o|-|$)")
_OWN_MARKS = re.compile(r"'(?:prompt_cache_\w+|cache_control)':")


class Parameters:
    """What one model has refused so far."""

    def __init__(self) -> None:
        self._refused: set[tuple[str, str]] = set()
        self._tools_exclude_reasoning = self._refuses_marks = False

    def fit(self, request: Request, marks: Document) -> tuple[Document, tuple[str, ...]]:
        """The body to send, with the ``marks`` added, and the names of the fields left out."""
        body = {
            name: value
            for name, value in request.body.items()
            if name in request.chosen or _identity(name, value) not in self._refused
        }
        without = request.body.keys() - body.keys()
        if self._tools_exclude_reasoning and _reasons_with_tools(body):
            body["reasoning_effort"] = "none"
            without.add(NO_REASONING)
        if marks and self._refuses_marks:
            without.add("prompt caching")
        else:
            body |= marks
        return body, tuple(sorted(without))

    def learn(self, response: Response, request: Request, sent: Document) -> bool:
        """Note one field that the refusal blames, to send no more. False if it blames none."""
        if response.status not in (400, 422):
            return False
        said = faults.complaint(response)
        if faults.OVERLONG.search(said):
            return False
        is_marked = any(
            sent.get(name) != request.body.get(name)
            for name in ("messages", "prompt_cache_options")
        )
        if is_marked and _ABOUT_MARKS.search(said):
            self._refuses_marks = True
            return True
        if _reasons_with_tools(sent) and re.search(r"reasoning.effort", said, re.I):
            self._tools_exclude_reasoning = True
            return True
        named = [
            name
            for name, mention in _OPTIONAL.items()
            if name in sent and name not in request.chosen and re.search(mention, said, re.I)
        ]
        if named:
            blamed = faults.error_in(response).get("param")
            name = str(blamed) if blamed in named else named[0]
            self._refused.add(_identity(name, sent[name]))
        return bool(named)


def _identity(name: str, value: object) -> tuple[str, str]:
    """A server that refuses the response format ``json_schema`` may take ``json_object``."""
    return name, str(value.get("type")) if isinstance(value, dict) else ""


def _reasons_with_tools(body: Document) -> bool:
    return bool(body.get("tools")) and body.get("reasoning_effort") != "none"


def has_prompt_cache(model: str) -> bool:
    """Whether its provider is known to charge less for a prefix that it has read before."""
    return bool(_GPT.search(model) or _mark(model))


def _mark(model: str) -> Document:
    # Anthropic's own OpenAI-compatible route has no cache, but gateways such as OpenRouter do.
    if model.startswith("anthropic/claude"):
        return {"cache_control": {"type": "ephemeral"}}
    version = _GPT.search(model)
    # Azure spells version 3.5 as 35.
    if version and (5, 6) <= (int(version[1]), int(version[2] or 0)) < (35, 0):
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {}


def cache_marks(request: Request, seen: set[str]) -> Document:
    """The fields that have the provider cache this prompt's shared beginning.

    Writing to the provider's cache costs more than a plain call, so a prefix is marked only if
    it is among those ``seen`` before.
    """
    mark = _mark(request.model)
    if not mark or request.path != CHAT or _OWN_MARKS.search(str(request.body)):
        return {}
    match request.body.get("messages"):
        case [{"role": role, "content": str(text)} as first, *rest]:
            end = len(text) if role in ("system", "developer") else request.shared
        case _:
            return {}
    prefix = f"{request.body.get('tools') or ''}{text[:end]}"
    fields: Document = {}
    is_openais = "prompt_cache_breakpoint" in mark
    # By default OpenAI also caches each whole prompt, and charges for that. It pays off only in
    # a chat of several turns, so a single question switches it off.
    if is_openais and len(rest) <= 1:
        fields["prompt_cache_options"] = {"mode": "explicit"}
    if end and in_text(prefix) >= SHORTEST_CACHED:
        if (key := digest(prefix)[:32]) in seen:
            parts = [{"type": "text", "text": text[:end], **mark}]
            if text[end:]:
                parts.append({"type": "text", "text": text[end:]})
            fields["messages"] = [first | {"content": parts}, *rest]
            if is_openais:
                fields["prompt_cache_key"] = key
        seen.add(key)
    return fields
