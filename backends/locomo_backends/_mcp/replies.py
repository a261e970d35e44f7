"""Reading a tool's reply: whether it tells of an error, and which memories it holds."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .mapping import Mapping

# A heading's marks or an emoji may stand before it, but not the opening of JSON.
_ERROR = re.compile(r"""[^\w"'{\[]*(error\b|failed\b|\w+ (error|failed):)""", re.IGNORECASE)
_FAILED = {"success": (False,), "ok": (False,), "status": ("error", "failed", "failure")}


@dataclass
class ToolReply:
    texts: list[str]
    structured: Any = None
    is_error: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.texts) or ("" if self.structured is None else _text(self.structured))

    @cached_property
    def value(self) -> Any:
        """Its structured content, or else the JSON in its text, or else that text."""
        if self.structured is not None:
            return self.structured
        parts = [_json_or_text(text) for text in self.texts]
        return parts[0] if len(parts) == 1 else parts

    def has_failed(self, pattern: re.Pattern[str] | None) -> bool:
        """Many servers tell of a failure in the text of a reply that is marked as a success."""
        fields = _unwrapped(self.value)
        fields = fields if isinstance(fields, dict) else {}
        if fields.get("error") or any(fields.get(key) in _FAILED[key] for key in _FAILED):
            return True
        text = self.text
        return bool(self.is_error or _ERROR.match(text) or (pattern and pattern.search(text)))


def found_texts(reply: ToolReply, mapping: Mapping) -> list[str]:
    """A search's memories, in the server's own order."""
    search = mapping.search
    assert search
    items = _follow(reply.value, search.items, mapping, "items") if search.items else reply.value
    items = _unwrapped(items)
    if isinstance(items, dict) and not search.text and not search.pattern:
        raise RuntimeError(
            f"{mapping.file.place('search', 'items')}: say where the memories are, with items or "
            f"text. The reply has {', '.join(items)}"
        )
    listed = items if isinstance(items, list) else [items]
    texts = [_text(_follow(each, search.text, mapping, "text")) for each in listed if each]
    if search.pattern:
        pattern = re.compile(search.pattern.pattern, re.DOTALL)
        texts = [found for text in texts for found in pattern.findall(text)]
    return [text for text in texts if text.strip()]


def _follow(value: Any, path: str, mapping: Mapping, key: str) -> Any:
    for name in filter(None, path.split(".")):
        if not (isinstance(value, dict) and name in value):
            value = _unwrapped(value)
        if not (isinstance(value, dict) and name in value):
            holds = ", ".join(value) if isinstance(value, dict) else repr(value)
            raise RuntimeError(
                f"{mapping.file.place('search', key)}: the reply has no {name}. It has {holds}"
            )
        value = value[name]
    return value


def _unwrapped(value: Any) -> Any:
    """Python's server SDKs put whatever a tool returns under the one key "result"."""
    if isinstance(value, dict) and value.keys() == {"result"}:
        inner = value["result"]
        return _json_or_text(inner) if isinstance(inner, str) else inner
    return value


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _text(value: object) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
