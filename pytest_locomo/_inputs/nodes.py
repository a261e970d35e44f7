"""JSON values that know their place in a file."""

import unicodedata
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from .._errors import SetupError
from .._text import well_formed
from .dates import parse_time


@dataclass(frozen=True, slots=True)
class Node:
    """A JSON value that knows its place, so that every complaint can name it."""

    value: Any
    place: str

    def fail(self, problem: str) -> SetupError:
        return SetupError(f"{self.place.removesuffix(': ')}: {problem}.")

    def fields(self) -> dict[str, "Node"]:
        if not isinstance(self.value, dict):
            raise self.fail("expected an object")
        return {
            key.strip().lower(): Node(value, f"{self.place}.{key}")
            for key, value in self.value.items()
            if value is not None
        }

    def field(self, fields: dict[str, "Node"], *names: str) -> "Node":
        for name in names:
            if name in fields:
                return fields[name]
        raise self.fail(f"add the missing {names[0]!r}")

    def items(self) -> list["Node"]:
        if not isinstance(self.value, list):
            raise self.fail("expected a list")
        return [Node(value, f"{self.place}[{index}]") for index, value in enumerate(self.value)]

    def text(self, *, may_be_empty: bool = False) -> str:
        if not isinstance(self.value, str | int | float):
            raise self.fail("expected text")
        text = unicodedata.normalize("NFC", well_formed(str(self.value))).strip()
        if not (text or may_be_empty):
            raise self.fail("is empty. Fill it in")
        return text

    def texts(self) -> list[str]:
        nodes = self.items() if isinstance(self.value, list) else [self]
        return [text for node in nodes if (text := node.text(may_be_empty=True))]

    def time(self) -> datetime:
        try:
            return parse_time(self.value)
        except ValueError as error:
            raise self.fail(str(error)) from None
