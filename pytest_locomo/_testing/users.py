"""What the fixture ``locomo_user`` gives a test: people who talk to a backend, and search it.

Messages are collected, and the backend gets them just before anything that could depend on them.
"""

import re
import secrets
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import pytest

from .._benchmarks import assistant
from .._errors import SetupError, StepFailed
from .._grading.answerers import context
from .._grading.forbidden import holds
from .._grading.periods import find_periods
from .._inputs.dates import parse_time
from .._model import Conversation, Memory, Session
from .._text import counted, hide_keys
from .driver import Driver, OwnDriver

__tracebackhide__ = True
_GREETING = "Hello."


class Memories(tuple[Any, ...]):
    """Best first. ``in`` looks inside them: for whole words in any letter case, or for a day."""

    def __contains__(self, wanted: object) -> bool:
        if isinstance(wanted, Memory):
            return super().__contains__(wanted)
        if type(wanted) is date:
            return wanted in days_in(self)
        # Anything else would be in no memory, so that "7100 not in found" could never fail.
        if not (isinstance(wanted, str) and wanted.strip()):
            raise TypeError(f"Look for some text, a date or a Memory, and not for {wanted!r}.")
        return any(holds(memory.text, wanted) for memory in self)

    def __getitem__(self, place: Any) -> Any:
        found = super().__getitem__(place)
        return Memories(found) if isinstance(place, slice) else found

    def __repr__(self) -> str:
        # Masked here, since pytest cuts a long value short, and half of a key would be missed.
        return repr([hide_keys(memory.text) for memory in self])


def days_in(memories: Memories) -> set[date]:
    """Each day that they name, in their time or their text."""
    periods = find_periods(context(memories))[0]
    return {period.first for period in periods if period.days == 1 and period.has_year}


class User:
    def __init__(self, name: str, users: "Users") -> None:
        self._name = name
        self._users = users
        self._driver = users._driver
        self._has_called = False
        """Whether the backend has had any call for this user."""
        self._begin()

    def __repr__(self) -> str:
        return f"locomo_user({self._name!r})"

    def says(self, text: str, on: str | date | None = None) -> None:
        """Without ``on``, it is said at the time of the message before, or else now."""
        self._add("user", text, on)

    def hears(self, text: str, on: str | date | None = None) -> None:
        """A message from the assistant."""
        self._add("assistant", text, on)

    def search(self, query: str, *, limit: int | None = None) -> Memories:
        """First the backend gets all that any user has said, so that a leak can show."""
        self._users._ingest()
        self._has_called = True
        if not self._sessions:
            # A backend may refuse to search an unknown namespace, or to ingest an empty
            # conversation. It must still be searched for a leak.
            with suppress(StepFailed):
                return self._search(query, limit)
            with suppress(StepFailed):
                self._driver.ingest(*self._take_news())
                return self._search(query, limit)
            self.says(_GREETING)
            self._users._ingest()
        return self._search(query, limit)

    def erase(self) -> None:
        """Have the backend forget this user, who can then go on under the same id."""
        if not self._driver.profile.forgets:
            raise StepFailed("The backend cannot erase a user. Give it the method forget.")
        self._users._ingest()
        for namespace in self._namespaces:
            self._driver.forget(namespace)
        self._begin()

    def _begin(self) -> None:
        self._sessions: list[Session] = []
        self._ingested = 0
        """How many of the sessions the backend has."""
        self._namespaces = [self._users._namespace(self._name)]
        """The last is in use. There are more only if the backend is not incremental."""
        self._is_new = True
        """Whether nothing has been ingested yet, not even an empty conversation."""

    def _add(self, role: str, text: str, on: str | date | None) -> None:
        if not (isinstance(text, str) and text.strip()):
            raise TypeError(f"Give the text of one message, and not {text!r}.")
        self._users._speakers[self] = None
        sessions = self._sessions
        time = sessions[-1].time if sessions else datetime.now().replace(microsecond=0)
        time = time if on is None else parse_time(on)
        if len(sessions) == self._ingested or sessions[-1].time != time or self._users._at_once:
            sessions.append(assistant.session(len(sessions) + 1, time, ()))
        turns = sessions[-1].turns
        turn = assistant.turn(len(sessions), len(turns) + 1, role, text)
        sessions[-1] = replace(sessions[-1], turns=(*turns, turn))

    def _take_news(self) -> tuple[str, Conversation]:
        """What to ingest. A backend that is not incremental gets it all, in a new namespace."""
        self._users._speakers.pop(self, None)
        start = self._ingested
        if not (self._is_new or self._driver.profile.incremental):
            self._namespaces.append(self._users._namespace(self._name, len(self._namespaces)))
            start = 0
        self._ingested, self._is_new, self._has_called = len(self._sessions), False, True
        conversation = assistant.conversation(self._name, self._sessions[start:], index=-1)
        return self._namespaces[-1], conversation

    def _search(self, query: str, limit: int | None) -> Memories:
        got = self._driver.ask(self._namespaces[-1], query, limit)
        if got.answer is None:
            found = Memories(got.memories[: limit or self._driver.top_k])
        else:
            found = Memories((Memory(got.answer), *got.memories))
        size = counted(len(found), "memory", "memories")
        lines = (f"{number}. {memory.text}" for number, memory in enumerate(found, 1))
        self._users._show([f"{self._name} searched {query!r} and got {size}.", *lines])
        return found


class Users(AbstractContextManager["Users", None]):
    """The users of one test, who are forgotten at its end. Call it for the user of a name."""

    def __init__(self, driver: Driver, show: Callable[[list[str]], None] = lambda _: None) -> None:
        """``show`` takes lines to print if the test fails."""
        self._driver = driver
        self._show = show
        self._users: dict[str, User] = {}
        self._prefix = f"locomo-user-{secrets.token_hex(4)}"
        self._speakers: dict[User, None] = {}
        """Those with messages that the backend has not had yet, in the order of speaking."""
        self._at_once = False

    def __call__(self, name: str) -> User:
        if name not in self._users:
            self._users[name] = User(str(name), self)
        return self._users[name]

    def __exit__(self, *_: object) -> None:
        made = [namespace for user in self._users.values() for namespace in user._namespaces]
        for failure in self._driver.tidy_up(made):
            warnings.warn(f"locomo_user did not forget the namespace {failure}", stacklevel=1)

    def restart(self) -> None:
        """Close the backend, and start another on the same folder."""
        if not (isinstance(self._driver, OwnDriver) and self._driver.can_restart):
            pytest.skip("a restart needs --locomo-backend=module:Class, and no run beside it")
        self._ingest()
        try:
            self._driver.restart()
        except SetupError as error:
            raise StepFailed(str(error)) from None

    @contextmanager
    def together(self) -> Iterator[None]:
        """What is said inside is ingested at the same time, a call for each message."""
        self._ingest()
        self._at_once = True
        try:
            yield
        finally:
            self._at_once = False
        profile, speakers = self._driver.profile, list(self._speakers)
        newcomers = [user for user in speakers if not user._has_called]
        if newcomers and len(speakers) > 1 and (profile.concurrency or 1) > 1:
            # As under -n, where each user's calls all come from one of the processes.
            self._driver.move_to_second_process(newcomers[-1]._namespaces[-1])
        parts = [user._take_news() for user in speakers]
        if profile.incremental:
            parts = [(n, replace(all_, sessions=(s,))) for n, all_ in parts for s in all_.sessions]
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)  # Or a short call would end before another thread had a turn.
        try:
            self._driver.ingest_at_once(parts)
        finally:
            sys.setswitchinterval(interval)

    def _namespace(self, name: str, version: int = 0) -> str:
        """It ends in the name, so that ids can begin alike or differ by case, as real ones do."""
        plain = re.sub(r"[^\w-]", lambda match: f"_{ord(match[0]):x}_", name, flags=re.ASCII)
        return f"{self._prefix}{version or ''}-{plain}"

    def _ingest(self) -> None:
        for user in list(self._speakers):
            self._driver.ingest(*user._take_news())
