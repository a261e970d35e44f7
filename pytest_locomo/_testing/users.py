"""What the fixture ``locomo_user`` gives a test: people who talk to a backend, and search it.

Messages are collected, and the backend gets them just before anything that could depend on them.
"""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime

from .._benchmarks import assistant
from .._errors import StepFailed
from .._grading.forbidden import holds
from .._inputs.dates import parse_time
from .._model import Conversation, Memory, Session
from .._text import counted, hide_keys
from .driver import Driver

__tracebackhide__ = True
_GREETING = "Hello."


class Memories(tuple[Memory, ...]):
    """Best first. ``in`` with text looks inside them, for whole words in any letter case."""

    def __contains__(self, wanted: object) -> bool:
        if isinstance(wanted, Memory):
            return super().__contains__(wanted)
        # Anything else would be in no memory, so that "7100 not in found" could never fail.
        if not (isinstance(wanted, str) and wanted.strip()):
            raise TypeError(f"Look for some text or a Memory, and not for {wanted!r}.")
        return any(holds(memory.text, wanted) for memory in self)

    def __repr__(self) -> str:
        # Masked here, since pytest cuts a long value short, and half of a key would be missed.
        return repr([hide_keys(memory.text) for memory in self])


class User:
    def __init__(self, name: str, users: "Users") -> None:
        self._name = name
        self._users = users
        self._driver = users._driver
        self._sessions: list[Session] = []
        self._ingested = 0
        """How many of the sessions the backend has."""
        self._namespaces = [users._namespace(name)]
        """The last is in use. There are more only if that one could not be added to."""
        self._is_new = True
        """Whether the namespace in use has never been ingested into."""

    def __repr__(self) -> str:
        return f"locomo_user({self._name!r})"

    def says(self, text: str, on: str | date | None = None) -> None:
        """Without ``on``, it is said at the time of the message before, or else now."""
        if not (isinstance(text, str) and text.strip()):
            raise TypeError(f"says takes the text of one message, and not {text!r}.")
        sessions = self._sessions
        time = sessions[-1].time if sessions else datetime.now().replace(microsecond=0)
        time = time if on is None else parse_time(on)
        if len(sessions) == self._ingested or sessions[-1].time != time:
            sessions.append(assistant.session(len(sessions) + 1, time, ()))
        turns = sessions[-1].turns
        turn = assistant.turn(len(sessions), len(turns) + 1, "user", text)
        sessions[-1] = replace(sessions[-1], turns=(*turns, turn))

    def search(self, query: str) -> Memories:
        """First the backend gets all that any user has said, so that a leak can show."""
        self._users._ingest()
        if not self._sessions:
            # A backend may refuse to search an unknown namespace, or to ingest an empty
            # conversation. It must still be searched for a leak.
            with suppress(StepFailed):
                return self._search(query)
            with suppress(StepFailed):
                self._ingest()
                return self._search(query)
            self.says(_GREETING)
            self._ingest()
        return self._search(query)

    def _ingest(self) -> None:
        self._driver.ingest(*self._take_news())

    def _take_news(self) -> tuple[str, Conversation]:
        """What to ingest. A backend that is not incremental gets it all, in a new namespace."""
        start = self._ingested
        if not (self._is_new or self._driver.profile.incremental):
            self._namespaces.append(self._users._namespace(self._name, len(self._namespaces)))
            start = 0
        self._ingested, self._is_new = len(self._sessions), False
        conversation = assistant.conversation(self._name, self._sessions[start:], index=-1)
        return self._namespaces[-1], conversation

    def _search(self, query: str) -> Memories:
        got = self._driver.ask(self._namespaces[-1], query)
        if got.answer is None:
            found = Memories(got.memories[: self._driver.top_k])
        else:
            found = Memories((Memory(got.answer), *got.memories))
        size = counted(len(found), "memory", "memories")
        lines = (f"{number}. {memory.text}" for number, memory in enumerate(found, 1))
        self._users._show([f"{self._name} searched {query!r} and got {size}.", *lines])
        return found


class Users:
    """The users of one test. Calling it gives the user of that name."""

    def __init__(self, driver: Driver, show: Callable[[list[str]], None] = lambda _: None) -> None:
        """``show`` takes lines to print if the test fails."""
        self._driver = driver
        self._show = show
        self._users: dict[str, User] = {}
        self._prefix = f"locomo-user-{secrets.token_hex(4)}"

    def __call__(self, name: str) -> User:
        if name not in self._users:
            self._users[name] = User(str(name), self)
        return self._users[name]

    def tidy_up(self) -> list[str]:
        """Forget every namespace, and return why any of them stays."""
        made = {namespace for user in self._users.values() for namespace in user._namespaces}
        return self._driver.tidy_up(made)

    def _namespace(self, name: str, version: int = 0) -> str:
        """It ends in the name, so that ids can begin alike or differ by case, as real ones do."""
        plain = re.sub(r"[^\w-]", lambda match: f"_{ord(match[0]):x}_", name, flags=re.ASCII)
        return f"{self._prefix}{version or ''}-{plain}"

    def _with_news(self) -> Iterator[User]:
        return (user for user in self._users.values() if user._ingested < len(user._sessions))

    def _ingest(self) -> None:
        for user in self._with_news():
            user._ingest()
