"""Holds a backend in the process that runs tests, and makes its calls on request."""

import concurrent.futures
import inspect
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _registry
from .._backend import Backend, can_forget
from .._errors import RunStopped, SetupError, StepFailed, WorkerLost
from .._model import Conversation, Memory
from .._text import brief, digest, redact, well_formed
from .link import Peer
from .threads import EventLoop, Threads, cancel_others, settled, wait_for

if TYPE_CHECKING:
    from openai import OpenAI

T = TypeVar("T")
_CLOSING_SECONDS = 30


class ConnectionFailed(StepFailed):
    """The backend raised ConnectionError or TimeoutError, so another try may work."""


@dataclass(frozen=True)
class Profile:
    """What a started backend says of itself."""

    persistent: bool
    concurrency: int | None
    top_k: int
    selective: bool
    forgets: bool
    ingest_options: tuple[str, ...]
    options: dict[str, Any]
    details: dict[str, str]
    source: str | None


@dataclass(frozen=True, slots=True)
class Found:
    memories: tuple[Memory, ...]
    seconds: float | None
    """None if the reply cache served part of it."""


@dataclass(eq=False)
class _Call:
    phase: str
    paid: set[str] = field(default_factory=set)
    cached: set[str] = field(default_factory=set)

    @property
    def used_cache(self) -> bool:
        """Not for a request that it also paid for, as when both speakers' stores embed a query."""
        return bool(self.cached - self.paid)


_current: ContextVar[_Call] = ContextVar("call")


class RunWorkspace:
    def __init__(self, directory: Path, model: str, run: Peer) -> None:
        self.model = model
        self.used_directory = False
        self.calls: list[_Call] = []
        self._directory = directory
        self._run = run
        self._clients: dict[bool, OpenAI] = {}

    @property
    def directory(self) -> Path:
        self.used_directory = True
        self._directory.mkdir(parents=True, exist_ok=True)
        return self._directory

    def openai(self, *, cached: bool = True) -> "OpenAI":
        if cached not in self._clients:
            from .._llm.sdk import relay_client

            self._clients[cached] = relay_client(partial(self._forward, cached))
        return self._clients[cached]

    def _forward(self, cached: bool, path: str, body: dict[str, Any]) -> Any:
        # An SDK's own threads lose the context. Their calls go to the oldest that is under way.
        call = _current.get(None) or next(iter(self.calls), _Call("search"))
        reply, was_cached = self._run.call("relay", call.phase, path, body, cached).result()
        (call.cached if was_cached else call.paid).add(digest(body))
        return reply


class BackendHost:
    _backend: Backend

    def __init__(self, workspace: RunWorkspace) -> None:
        self._workspace = workspace
        self._threads = Threads()
        self._loop = EventLoop()
        self._options: dict[str, Any] = {}
        self._under_way: set[Future[Any]] = set()
        self._closed = False

    def build(self, name: str, options: Mapping[str, str], folders: list[Path]) -> Backend:
        """On the thread that will call it, which SQLite connections insist on."""
        kind = _registry.find(name, folders)
        arguments = _registry.resolve_options(kind, options)
        self._options = _registry.reportable_options(kind, options)
        try:
            return wait_for(self._submit("check", lambda _: kind(**arguments)))
        except StepFailed as error:
            raise SetupError(f"Cannot create the backend {name!r}: {error}") from None

    def adopt(self, backend: Backend) -> None:
        self._backend = backend
        # A frozen dataclass refuses plain assignment, and a backend may have its own use for it.
        vars(backend).setdefault("workspace", self._workspace)

    def start(self) -> Future[Profile]:
        def start(_: _Call) -> Profile:
            backend = self._backend
            details = self._finish(backend.start()) or {}
            if backend.concurrency is not None and backend.concurrency < 1:
                raise SetupError("A backend's concurrency must be 1 or more, or None.")
            return Profile(
                persistent=bool(backend.persistent),
                concurrency=backend.concurrency,
                top_k=int(backend.top_k),
                selective=bool(backend.selective),
                forgets=can_forget(backend),
                ingest_options=tuple(backend.ingest_options),
                options=self._options,
                source=_registry.source_hash(type(backend)),
                details={str(key): redact(str(value)) for key, value in details.items()},
            )

        return self._submit("check", start)

    def ingest(self, namespace: str, conversation: Conversation) -> Future[tuple[float, bool]]:
        """The seconds it took, and whether the backend keeps files in the run's folder."""

        def ingest(_: _Call) -> tuple[float, bool]:
            started = time.perf_counter()
            self._finish(self._backend.ingest(namespace, conversation))
            return time.perf_counter() - started, self._workspace.used_directory

        return self._submit("ingest", ingest)

    def search(self, namespace: str, query: str, limit: int) -> Future[Found]:
        def search(call: _Call) -> Found:
            started = time.perf_counter()
            memories = _checked(self._finish(self._backend.search(namespace, query, limit)))
            return Found(memories, None if call.used_cache else time.perf_counter() - started)

        return self._submit("search", search)

    def forget(self, namespace: str) -> Future[None]:
        return self._submit("ingest", lambda _: self._finish(self._backend.forget(namespace)))

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        busy = concurrent.futures.wait(self._under_way.copy(), timeout=1).not_done
        try:
            # A backend is never closed under a call. The process is about to end anyway.
            if hasattr(self, "_backend") and not busy:
                closing = self._threads.submit(lambda: self._finish(self._backend.close()))
                closing.result(_CLOSING_SECONDS)
        finally:
            self._threads.close()
            concurrent.futures.wait([self._loop.submit(cancel_others())], timeout=1)
            self._loop.close()

    def _finish(self, returned: Any) -> Any:
        return self._loop.submit(returned).result() if inspect.isawaitable(returned) else returned

    def _submit(self, phase: str, work: Callable[[_Call], T]) -> Future[T]:
        if self._closed:
            return settled(WorkerLost())

        def guarded() -> T:
            _current.set(call := _Call(phase))
            self._workspace.calls.append(call)
            try:
                return work(call)
            except BaseException as error:
                raise translate(error) from None
            finally:
                self._workspace.calls.remove(call)

        future = self._threads.submit(guarded)
        self._under_way.add(future)
        future.add_done_callback(self._under_way.discard)
        return future


def translate(error: BaseException) -> Exception:
    """One line that can travel between processes, and names the place in the user's code."""
    for kind in (SetupError, RunStopped, WorkerLost, StepFailed):
        if isinstance(error, kind):
            return kind(brief(str(error), 1000))
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if "site-packages" not in f.filename and not _is_ours(f.filename)]
    trail = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in own[-4:])
    place = f" ({trail})" if trail else ""
    failure = ConnectionFailed if isinstance(error, ConnectionError | TimeoutError) else StepFailed
    return failure(f"{type(error).__name__}: {brief(str(error))}{place}")


def _is_ours(filename: str) -> bool:
    libraries = (Path(__file__).parents[1], Path(inspect.__file__).parent)
    return any(Path(filename).is_relative_to(folder) for folder in libraries)


def _checked(returned: object) -> tuple[Memory, ...]:
    items: list[Any] = list(returned) if isinstance(returned, Iterable) else [returned]
    for item in items:
        if not (isinstance(item, Memory) and isinstance(item.text, str)):
            found = type(item.text if isinstance(item, Memory) else item).__name__
            raise StepFailed(f"search must return a list of Memory(text), and gave {found}")
    return tuple(Memory(well_formed(item.text), _time(item.time), item.sources) for item in items)


def _time(value: object) -> datetime | str | None:
    return value if isinstance(value, datetime | None) else well_formed(str(value))
