"""Marking where a prompt's shared beginning ends, for providers that cache only up to a mark."""

import re

from .._text import digest
from .protocol import CHAT, Document, Request
from .tokens import in_text

SHORTEST_CACHED = 1024
"""In tokens. Providers cache no shorter prefix."""
_GPT = re.compile(r"(?:^|[/:])gpt-(\d+)(?:\.(\d+))?(?:o|-|$)")
_OWN_MARKS = re.compile(r"'(?:prompt_cache_\w+|cache_control)':")


def is_cached(model: str) -> bool:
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
    """What to send in place of the request's own fields. Our cache's key never sees them.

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
    # By default OpenAI also writes each whole prompt, which only a longer chat reads again.
    if is_openais and len(rest) <= 1:
        fields["prompt_cache_options"] = {"mode": "explicit"}
    if end and in_text(prefix) >= SHORTEST_CACHED:
        if (key := digest(prefix)[:32]) in seen:
            parts = [{"type": "text", "text": text[:end], **mark}]
            parts += [{"type": "text", "text": text[end:]}] if text[end:] else []
            fields["messages"] = [first | {"content": parts}, *rest]
            fields |= {"prompt_cache_key": key} if is_openais else {}
        seen.add(key)
    return fields
