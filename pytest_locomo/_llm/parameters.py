"""Fitting a request to what its model accepts."""

import re

from . import faults
from .protocol import Document, Request, Response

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


class Parameters:
    """What one model has refused so far."""

    def __init__(self) -> None:
        self._refused: set[tuple[str, str]] = set()
        self._tools_exclude_reasoning = self._refuses_marks = False

    def fit(self, request: Request, marks: Document) -> tuple[Document, tuple[str, ...]]:
        """The body to send, with the fields for the provider's cache, and what it goes without."""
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
        """Make one change that the refusal asks for. False if there is none to make."""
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
