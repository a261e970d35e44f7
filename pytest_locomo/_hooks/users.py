"""What the fixture ``locomo_user`` gives a test: people who talk to a backend, and search it."""

import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import TypeVar

from .._backend import Agent, Backend
from .._benchmarks import assistant
from .._errors import StepFailed
from .._grading.forbidden import holds
from .._inputs.dates import parse_time
from .._model import Memory, Session
from .._run.settings import Settings
from .._run.standalone import bounded
from .._text import counted
from .._workers.host import BackendHost
from .._workers.link import Peer
from .._workers.messages import Completed, Query

T = TypeVar("T")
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
        return repr([memory.text for memory in self])


@dataclass(eq=False, repr=False)
class User:
    _name: str
    _users: "Users"
    _sessions: list[Session] = field(default_factory=list)
    _namespace: str | None = None
    _ingested: int = 0
    """How many of the sessions the namespace holds."""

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
        __tracebackhide__ = True
        try:
            return self._users.search(self, query)
        except StepFailed as error:
            self._users.blame()
            raise error.with_traceback(None) from None  # The plugin's own frames are of no help.


@dataclass(repr=False)
class Users:
    """The users of one test. Calling it gives the user of that name."""

    _backend: Backend
    _host: Peer[BackendHost]
    _settings: Settings
    _show: Callable[[list[str]], None]
    """Takes lines to print if the test fails."""
    blame: Callable[[], None]
    """Has pytest show the traceback of the backend's last failure."""
    _users: dict[str, User] = field(default_factory=dict)
    _namespaces: list[str] = field(default_factory=list)

    def __call__(self, name: str) -> User:
        return self._users.setdefault(name, User(str(name), self))

    def search(self, user: User, query: str) -> Memories:
        for other in self._users.values():
            if other._ingested < len(other._sessions):
                self._ingest(other)
        if not user._sessions:
            with suppress(StepFailed):
                self._ingest(user)
                return self._search(user, query)
            # Some backends take no empty conversation, but must still be searched for a leak.
            user._namespace = None
            user.says(_GREETING)
            self._ingest(user)
        return self._search(user, query)

    def forget(self) -> Iterator[StepFailed]:
        """Remove every namespace, and give the failures."""
        for namespace in self._namespaces:
            try:
                self._wait(self._host.call(BackendHost.forget, namespace))
            except StepFailed as error:
                yield error

    def _ingest(self, user: User) -> None:
        namespace, start = user._namespace, user._ingested
        if not (namespace and self._backend.incremental):
            namespace, start = f"locomo-user-{secrets.token_hex(6)}", 0
            self._namespaces.append(namespace)
        user._namespace = None  # If this fails, the namespace may hold a part of it.
        conversation = assistant.conversation(user._name, user._sessions[start:], index=-1)
        call = self._host.call(BackendHost.ingest, namespace, conversation)
        self._wait(call, self._settings.ingest_timeout)
        user._namespace, user._ingested = namespace, len(user._sessions)

    def _search(self, user: User, text: str) -> Memories:
        assert user._namespace
        limit = self._settings.top_k or self._backend.top_k
        query = Query(user._namespace, text, limit, key=user._name)
        if type(self._backend).search is Agent.search:  # An agent that can only answer.
            said = self._wait(self._host.call(BackendHost.answer, query))
            found = Memories((Memory(said.answer or ""), *said.memories))
        else:
            returned = self._wait(self._host.call(BackendHost.search, query))
            found = Memories(returned.memories[:limit])
        size = counted(len(found), "memory", "memories")
        lines = (f"{number}. {memory.text}" for number, memory in enumerate(found, 1))
        self._show([f"{user._name} searched {text!r} and got {size}.", *lines])
        return found

    def _wait(self, call: Future[Completed[T]], seconds: float | None = None) -> T:
        return bounded(call, seconds or self._settings.call_limits.call_seconds)
