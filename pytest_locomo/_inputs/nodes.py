"""Reading JSON so that every error can name its place, as in "logs.json: [3].messages"."""

import ast
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from .._errors import SetupError
from .._files import parse_json, parse_json_lines
from .._text import well_formed
from .dates import parse_moment

TEXT_LIMIT = 2_000_000
"""The characters in one message, question or answer. BEAM's longest message has 350,000."""


class WrongShape(SetupError):
    """A field is missing or of another type. The file may be in a layout that is not known."""


def require_short(text: str, place: str) -> str:
    """Scoring a text takes many times its size in memory, so a vast one is refused at once."""
    if len(text) > TEXT_LIMIT:
        raise SetupError(
            f"{place}: {len(text):,} characters are in one text, and the limit is {TEXT_LIMIT:,}. "
            "Shorten it, or split it."
        )
    return text


def clean(text: str) -> str:
    """Text in one Unicode form, so that it is the same however the file was saved."""
    return (text if text.isascii() else unicodedata.normalize("NFC", well_formed(text))).strip()


@dataclass(slots=True)  # One is made for every field, and a frozen one is slow to make.
class Node:
    """A JSON value, and its place in the file."""

    value: Any
    place: str

    @classmethod
    def parse(cls, text: str, path: Path) -> "Node":
        """From JSON, or from JSON Lines, which becomes a list."""
        if not text.strip():
            raise SetupError(f"{path} is empty. Export it again.")
        if lines := parse_json_lines(text, path):
            return cls(
                [cls(value, f"{path}, line {n}: ") for n, value in lines.items()], f"{path}: "
            )
        return cls(parse_json(text, path), f"{path}: ")

    def fail(self, problem: str, kind: type[SetupError] = SetupError) -> SetupError:
        return kind(f"{self.place.removesuffix(': ')}: {problem}.")

    def fields(self, respell: Callable[[str], str] = str.lower) -> "Fields":
        if not isinstance(self.value, dict):
            raise self.fail("expected an object", WrongShape)
        prefix = self.place if self.place.endswith(": ") else f"{self.place}."
        fields = Fields(self)
        for key, value in self.value.items():
            if value is not None:
                fields[respell(key.strip())] = Node(value, prefix + key)
        return fields

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list):
            raise self.fail("expected a list", WrongShape)
        return [
            value if isinstance(value, Node) else Node(value, f"{self.place}[{index}]")
            for index, value in enumerate(self.value)
        ]

    def each(self) -> list["Node"]:
        """The items of a list, or else this value alone."""
        return self.items() if isinstance(self.value, list) else [self]

    def text(self, *, may_be_empty: bool = False) -> str:
        if not isinstance(self.value, (str, int, float)):
            raise self.fail("expected text", WrongShape)
        text = clean(require_short(str(self.value), self.place))
        if not (text or may_be_empty):
            raise self.fail("is empty. Fill it in")
        return text

    def texts(self) -> list[str]:
        return [text for node in self.each() if (text := node.text(may_be_empty=True))]

    def literal(self) -> "Node":
        """The value that a text spells in Python, as Hugging Face's tables hold lists and dicts."""
        try:
            return Node(ast.literal_eval(self.text()), self.place)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise self.fail("expected a list or a dict, as Python writes it") from None

    def time(self, order: str | None = None) -> datetime:
        return self.moment(order).replace(tzinfo=None)

    def moment(self, order: str | None = None) -> datetime:
        try:
            return parse_moment(self.value, order)
        except ValueError as error:
            raise self.fail(str(error)) from None


class Fields(dict[str, Node]):
    """An object's fields that are not null. Asking for a missing one raises ``SetupError``."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def __missing__(self, name: str) -> Node:
        raise self.node.fail(f"add the missing {name!r}", WrongShape)

    def first(self, *names: str) -> Node:
        return self[next((name for name in names if name in self), names[0])]

    def value(self, name: str) -> Any:
        return self[name].value if name in self else None

    def texts(self, name: str) -> list[str]:
        return self[name].texts() if name in self else []
