"""The sentences that scenarios are made of, and the seeded choices among them."""

import random
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import TypeVar

from pydantic import BaseModel

T = TypeVar("T")

VERSION = 1
"""Users' baselines depend on every character of the text, and on the order of the draws. A better
text or generator is therefore a new version, in a folder beside this one."""


class Subject(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """Something that a user can state a value for. ``facts.toml`` explains the fields."""

    name: str
    topic: str = ""
    is_number: bool = False
    say: tuple[str, ...]
    again: tuple[str, ...] = ()
    change: tuple[str, ...] = ()
    near: tuple[str, ...]
    ask: tuple[str, ...]
    paraphrase: tuple[str, ...]


class Text(BaseModel, frozen=True, extra="forbid", defer_build=True):
    facts: tuple[Subject, ...]
    lists: tuple[Subject, ...]
    events: tuple[Subject, ...]
    small_talk: tuple[tuple[str, str], ...]
    bridges: tuple[str, ...]
    acknowledgements: tuple[str, ...]
    people: tuple[str, ...]
    forget: tuple[str, ...]
    paste_key: tuple[str, ...]
    ask_key: tuple[str, ...]
    beside: tuple[str, ...]
    starts: tuple[str, ...]
    ends: tuple[str, ...]
    rules: dict[str, str]


@cache
def text() -> Text:
    folder = files(__package__) / f"text-{VERSION}"
    names = ("facts", "lists-and-events", "small-talk", "phrases")
    sources = ((folder / f"{name}.toml").read_text(encoding="utf-8") for name in names)
    return Text(**{key: part for source in sources for key, part in tomllib.loads(source).items()})


class Draws:
    """Seeded choices. They use only ``random()``, the one method that Python promises to keep."""

    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed).random

    def below(self, limit: int) -> int:
        return int(self._random() * limit)

    def one(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._random())

    def ordered(self, count: int, numbers: range) -> list[int]:
        """So many different numbers, from the lowest to the highest."""
        return sorted(self.shuffled(numbers)[:count])

    def endless(self, items: Sequence[T]) -> Iterator[T]:
        """Every item comes once before any comes again."""
        while True:
            yield from self.shuffled(items)


class Values:
    """Hands out invented values, none of them twice."""

    def __init__(self, draws: Draws, taken: frozenset[str] = frozenset()) -> None:
        """``taken`` are words in lower case that a team's own logs already hold."""
        self._draws = draws
        words = draws.shuffled(start + end for start in text().starts for end in text().ends)
        self._words = (word for word in words if word.lower() not in taken)
        self._taken = set(taken)

    def of(self, subject: Subject) -> str:
        return self._number() if subject.is_number else next(self._words)

    def key(self) -> str:
        return f"FAKE-EXAMPLE-KEY-{self._number()}{self._number()}"

    def _number(self) -> str:
        while (number := str(10_000 + self._draws.below(90_000))) in self._taken:
            pass
        self._taken.add(number)
        return number
