"""The one way in which a test calls a backend.

A driver waits for each call within the time limits, and remembers the namespaces that it made, so
that all of them can be forgotten however the test ends.
"""

import concurrent.futures
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from more_itertools import chunked

from .._backend import Backend
from .._errors import RunStopped, SetupError, StepFailed, WorkerLost
from .._model import Conversation
from .._run.settings import Settings
from .._run.standalone import Standalone, bounded
from .._workers.host import BackendHost
from .._workers.messages import Completed, Found, Profile, Query
from .second_process import SecondProcess

__tracebackhide__ = True
T = TypeVar("T")
_SECONDS_TO_END = 30


class Driver:
    """Calls a backend that is already started, such as a run's."""

    profile: Profile
    can_restart = False

    def __init__(self, host: BackendHost, calls: BackendHost, settings: Settings) -> None:
        self.host = host
        self.settings = settings
        self.namespaces: set[str] = set()
        """Those that may hold something."""
        self._calls = calls
        self._under_way: set[Future[Any]] = set()

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self.ingest_at_once([(namespace, conversation)])

    def ingest_at_once(self, parts: Iterable[tuple[str, Conversation]]) -> None:
        """As many at a time as the backend says that it takes."""
        for batch in chunked(parts, self.profile.concurrency or 1):
            self.namespaces.update(namespace for namespace, _ in batch)
            calls = [self._holder(n).ingest(n, part) for n, part in batch]
            self._wait(calls, self.settings.ingest_timeout)

    def ask(self, namespace: str, text: str, limit: int | None = None) -> Found:
        """An agent's answer, or any other backend's search."""
        return self.ask_at_once([namespace], text, limit)[0]

    def ask_at_once(
        self, namespaces: Sequence[str], text: str, limit: int | None = None
    ) -> list[Found]:
        method = attrgetter("answer" if self.profile.answers_itself else "search")
        limit = limit or self.top_k
        return self._wait(
            [method(self._holder(n))(Query(n, text, limit, key=n)) for n in namespaces]
        )

    @property
    def top_k(self) -> int:
        return self.settings.top_k or self.profile.top_k

    def forget(self, namespace: str) -> None:
        self._wait([self._holder(namespace).forget(namespace)])
        self.namespaces.discard(namespace)

    def tidy_up(self, namespaces: Iterable[str]) -> list[str]:
        """Forget these if the backend can, and return why any of them stays."""
        # After Ctrl-C an ingestion may still be under way, and would undo the forgetting.
        if concurrent.futures.wait(self._under_way.copy(), _SECONDS_TO_END).not_done:
            self._under_way.clear()
            return [f"{namespace}: the backend is still in a call" for namespace in namespaces]
        failures = []
        for namespace in sorted(namespaces) if self.profile.forgets else ():
            try:
                self.forget(namespace)
            except (StepFailed, SetupError, RunStopped, WorkerLost) as error:
                failures.append(f"{namespace}: {error}")
        return failures

    def move_to_second_process(self, namespace: str) -> bool:
        """Have another process make this namespace's calls, if there can be one."""
        return False

    def _holder(self, namespace: str) -> BackendHost:
        return self._calls

    def _wait(self, calls: list[Future[Completed[T]]], seconds: float | None = None) -> list[T]:
        for call in calls:
            self._under_way.add(call)
            call.add_done_callback(self._under_way.discard)
        seconds = seconds or self.settings.call_limits.call_seconds
        try:
            return [bounded(call, seconds) for call in calls]
        except StepFailed as error:
            raise error.with_traceback(None) from None  # The frames of waiting are of no help.


class OwnDriver(Driver):
    """Starts and closes the backend itself."""

    backend: Backend

    def __init__(self, settings: Settings, directory: Path, folders: Sequence[Path]) -> None:
        """``directory`` is for the backend's files, and ``folders`` may hold its code."""
        self._system = Standalone(directory, settings)
        super().__init__(self._system.host, self._system.host, settings)
        self.directory = directory
        self._folders = folders
        self._second: SecondProcess | None = None
        self._moved: set[str] = set()
        self.refuses_second_process = False

    def start(self, given: Backend | None = None) -> None:
        """Start the given backend, or else the one that the settings name."""
        settings, self.can_restart = self.settings, given is None
        name, seconds = str(settings.backend), settings.call_limits.start_seconds
        if given is None:
            given = self.host.build(name, settings.backend_options(), self._folders, seconds)
        self.backend = given
        try:
            self.profile = self._system.start(given)
        except StepFailed as error:
            raise SetupError(f"The backend did not start: {error}") from None

    def restart(self, directory: Path | None = None) -> None:
        """Close the backend, and start another on the same folder or on the given one."""
        self.end_second_process()
        self.host.close()
        self.directory = directory or self.directory
        self._system.new_host(self.directory)
        self.host = self._system.host
        self.start()

    @contextmanager
    def handed_over(self) -> Iterator[None]:
        """Inside, the backend is closed, and one in a new process takes all calls."""
        self.host.close()
        try:
            self._second = self._new_process()
            self._moved = set(self.namespaces)
            yield
        finally:
            self.restart()

    def move_to_second_process(self, namespace: str) -> bool:
        if self.refuses_second_process or not (self.can_restart and self.profile.persistent):
            return False
        try:
            self._second = self._second or self._new_process()
        except SetupError:  # Some stores lock their whole folder.
            self.refuses_second_process = True
            return False
        self._moved.add(namespace)
        return True

    def end_second_process(self) -> None:
        second, self._second, self._moved = self._second, None, set()
        if second:
            second.close()

    def close(self) -> None:
        try:
            self.end_second_process()
            if self.namespaces:
                self.tidy_up(self.namespaces)
        finally:
            self._system.close()
            # A fixture may give the same object to the next test, which needs an open workspace.
            attributes = vars(self.backend) if hasattr(self, "backend") else {}
            if attributes.get("workspace") is self._system.workspace:
                del attributes["workspace"]

    def _new_process(self) -> SecondProcess:
        return SecondProcess(self._system, self.settings, self.directory, self._folders)

    def _holder(self, namespace: str) -> BackendHost:
        return self._second.calls if self._second and namespace in self._moved else self.host
