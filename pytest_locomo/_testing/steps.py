"""A history is a list of steps. Each can be played on ``locomo_user``, and printed as that call.

So whatever a history shows of a backend, the printed test shows too.
"""

import json
import keyword
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from textwrap import indent
from typing import Literal

from .._text import hide_keys, printable
from .users import Memories, Users

TALK = "The rain had stopped by noon, and then the bus came late again. "
"""Repeated to make a message long. It shares no word with any question."""
DATE_IMPORT = "from datetime import date\n\n\n"
_Names = Mapping[str, str]
"""The variable that stands for each user."""


@dataclass(frozen=True)
class Say:
    user: str
    text: str
    on: datetime | None = None
    role: str = "user"
    before: int = 0
    after: int = 0
    """How many characters of idle talk stand before the text, and after it."""

    def play(self, users: Users) -> None:
        user, talk = users(self.user), TALK * self._repeats
        text = talk[: self.before] + self._spaced + talk[: self.after]
        (user.says if self.role == "user" else user.hears)(text, on=self.on)

    def code(self, names: _Names) -> str:
        call = f"{names[self.user]}.{'says' if self.role == 'user' else 'hears'}"
        talk = f"talk = {_quoted(TALK)} * {self._repeats}\n" if self._repeats else ""
        before = f"talk[:{self.before}] + " if self.before else ""
        after = f" + talk[:{self.after}]" if self.after else ""
        return f"{talk}{call}({before}{_quoted(self._spaced)}{after}{_on(self.on)})"

    @property
    def _spaced(self) -> str:
        return f"{' ' if self.before else ''}{self.text}{' ' if self.after else ''}"

    @property
    def _repeats(self) -> int:
        return math.ceil(max(self.before, self.after) / len(TALK))


@dataclass(frozen=True)
class SayMany:
    """``count`` messages, each with its own number in place of ``{n}``."""

    user: str
    template: str
    count: int
    start: int = 0
    on: datetime | None = None

    def play(self, users: Users) -> None:
        for n in range(self.start, self.start + self.count):
            users(self.user).says(self.template.format(n=n), on=self.on)

    def code(self, names: _Names) -> str:
        numbers = f"{self.start}, {self.start + self.count}" if self.start else self.count
        call = f"{names[self.user]}.says(f{_quoted(self.template)}{_on(self.on)})"
        return f"for n in range({numbers}):\n    {call}"


@dataclass(frozen=True)
class Together:
    says: tuple[Say, ...]

    def play(self, users: Users) -> None:
        with users.together():
            for say in self.says:
                say.play(users)

    def code(self, names: _Names) -> str:
        calls = "\n".join(say.code(names) for say in self.says)
        return f"with locomo_user.together():\n{indent(calls, '    ')}"


@dataclass(frozen=True)
class Erase:
    user: str

    def play(self, users: Users) -> None:
        users(self.user).erase()

    def code(self, names: _Names) -> str:
        return f"{names[self.user]}.erase()"


@dataclass(frozen=True)
class Restart:
    def play(self, users: Users) -> None:
        users.restart()

    def code(self, names: _Names) -> str:
        return "locomo_user.restart()"


@dataclass(frozen=True)
class Check:
    """What a search must show of a value. With "dated", that is the day on which it was said."""

    kind: Literal["found", "absent", "first", "dated"]
    value: str
    day: date | None = None

    def holds(self, found: Memories) -> bool:
        match self.kind:
            case "absent":
                return self.value not in found
            case "first":
                return self.value in found[:1]
        return (self.day or self.value) in found

    def code(self, search: str) -> str:
        wanted = literal(self.day or self.value)
        operator = "not in" if self.kind == "absent" else "in"
        return f"assert {wanted} {operator} {search}{'[:1]' if self.kind == 'first' else ''}"


@dataclass(frozen=True)
class Search:
    user: str
    query: str
    check: Check | None = None
    limit: int | None = None

    def play(self, users: Users) -> Memories:
        return users(self.user).search(self.query, limit=self.limit)

    def code(self, names: _Names) -> str:
        limit = f", limit={self.limit}" if self.limit else ""
        search = f"{names[self.user]}.search({_quoted(self.query)}{limit})"
        return self.check.code(search) if self.check else search


Step = Say | SayMany | Together | Erase | Restart | Search
History = tuple[Step, ...]


def one_by_one(steps: Sequence[Step]) -> Iterator[Step]:
    """The steps, with the messages of each ``Together`` in its place."""
    for step in steps:
        yield from step.says if isinstance(step, Together) else [step]


def users_in(steps: Sequence[Step]) -> list[str]:
    named = (step for step in one_by_one(steps) if not isinstance(step, Restart | Together))
    return list(dict.fromkeys(step.user for step in named))


def passes(steps: Sequence[Step], users: Users) -> bool:
    """Play the steps as their printed test would. An error of the backend is raised."""
    for step in steps:
        if not (isinstance(step, Search) and step.check):
            step.play(users)
        elif not step.check.holds(step.play(users)):
            return False
    return True


def as_test(name: str, sentence: str, steps: Sequence[Step]) -> str:
    """The source of a test, with any import that it needs."""
    names = {user: _variable(user, n) for n, user in enumerate(users_in(steps), 1)}
    lines = [f'""{_quoted(sentence)}""']
    lines += (f"{variable} = locomo_user({_quoted(user)})" for user, variable in names.items())
    lines += (step.code(names) for step in steps)
    body = indent("\n".join(lines), "    ")
    needs_date = any(isinstance(step, Search) and step.check and step.check.day for step in steps)
    return f"{DATE_IMPORT if needs_date else ''}def test_{name}(locomo_user):\n{body}\n"


def _variable(user: str, number: int) -> str:
    is_taken = keyword.iskeyword(user) or user in ("date", "n", "range", "talk")
    return user if re.fullmatch("[a-z][a-z0-9]*", user) and not is_taken else f"user_{number}"


def literal(value: str | date | None) -> str:
    return _quoted(value) if isinstance(value, str) else repr(value).removeprefix("datetime.")


def _quoted(text: str) -> str:
    return printable(json.dumps(hide_keys(text), ensure_ascii=False))


def _on(time: datetime | None) -> str:
    return f', on="{time:%Y-%m-%d %H:%M}"' if time else ""
