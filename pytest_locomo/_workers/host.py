"""The one place where a backend's methods are called, in the process that holds the backend.

Each call runs on a background thread and gives a future. So a call can be timed out, a blocking
backend and an async one look alike, and what comes back is checked before anything else sees it.
"""

import concurrent.futures
import inspect
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Sized
from concurrent.futures import Future
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, cast

from .. import _registry
from .._backend import Agent, Backend
from .._errors import ConnectionFailed, RunStopped, SetupError, StepFailed, WorkerLost
from .._model import Answer, Conversation, Memory
from .._reasoning import without_reasoning
from .._text import brief, redact, well_formed
from .code import CodeWatcher
from .messages import STARTING, Code, Completed, Found, Profile, Query
from .threads import EventLoop, Threads, cancel_others, settled, wait_for
from .workspace import BackendCall, RunWorkspace

T = TypeVar("T")
OWN_ERRORS = (SetupError, RunStopped, WorkerLost, StepFailed)
_HARNESS_FOLDERS = (Path(__file__).parents[1], Path(traceback.__file__).parent)
_CLOSING_SECONDS = 30
_MOST_CHARACTERS = 10_000_000  # More than a model reads, and scoring takes 35 bytes for each.
_MOST_MEMORIES_OF_AN_ANSWER = 10_000


class BackendHost:
    _backend: Backend

    def __init__(self, workspace: RunWorkspace, *, records_code: bool = True) -> None:
        """Only a run needs a record of the backend's code, which is slow to make."""
        self._records_code = records_code
        self.traces: dict[str, BackendCall] = {}
        """Calls that logged, raised or are under way, by their question or conversation."""
        self._workspace = workspace
        self._threads = Threads()
        self._loop = EventLoop()
        self._options: dict[str, Any] = {}
        self._arguments: dict[str, Any] = {}
        self._code: CodeWatcher | None = None
        self._extras: dict[str, set[str]] = {}
        self._under_way: set[Future[Any]] = set()
        self._closed = self._was_busy = False

    @property
    def is_stuck(self) -> bool:
        """Whether a call is still under way, or was when the host was closed."""
        return self._was_busy or bool(self._under_way)

    def build(
        self, name: str, options: Mapping[str, str], folders: Sequence[Path], seconds: float
    ) -> Backend:
        """Build it on the thread that will call it, since a SQLite connection insists on that."""
        kind = _registry.find(name, folders)
        arguments = _registry.resolve_options(kind, options)
        self._options = _registry.reportable_options(kind, options)
        self._code = CodeWatcher(kind, _registry.users_modules(name, kind, options))
        building = self._submit("check", STARTING, lambda: kind(**arguments), watch=False)
        try:
            return wait_for(building, seconds).value
        except TimeoutError:
            problem = f"it took over {seconds:g} s; see --locomo-timeout"
        except StepFailed as error:
            problem = str(error)
        raise SetupError(f"Cannot create the backend {name!r}: {problem}")

    def adopt(
        self, backend: Backend, made_in: Collection[str] = (), plugins: Collection[str] = ()
    ) -> None:
        """Take this backend as the one to call.

        ``made_in`` has the modules of the fixtures that built it, and ``plugins`` those of pytest's
        plugins. Either may be part of its code.
        """
        self._backend = backend
        if not self._code:
            self._code = CodeWatcher(type(backend), made_in)
            self._arguments = _registry.visible_arguments(backend)
        self._code.plugins = plugins
        # A frozen dataclass refuses plain assignment, and a backend may have its own use for it.
        vars(backend).setdefault("workspace", self._workspace)

    def start(self, stored: Code | None = None) -> Future[Completed[Profile]]:
        def start() -> Profile:
            assert self._code
            backend, kind = self._backend, type(self._backend)
            details = self._awaited(backend.start()) or {}
            if backend.concurrency is not None and backend.concurrency < 1:
                raise SetupError("A backend's concurrency must be 1 or more, or None.")
            by_class = _registry.declares_ingest_options(kind, self._options)
            declares = by_class or "ingest_options" in vars(backend)
            return Profile(
                persistent=bool(backend.persistent),
                incremental=bool(backend.incremental),
                read_only_search=bool(backend.read_only_search),
                concurrency=backend.concurrency,
                top_k=int(backend.top_k),
                selective=bool(backend.selective),
                forgets=_overrides(backend, "forget", Backend),
                searches=_overrides(backend, "search", Agent),
                answers_itself=backend._answers_itself,
                has_unused_answer=hasattr(kind, "answer") and not isinstance(backend, Agent),
                continues_ingestion=backend._continues_ingestion,
                is_control=backend._is_control,
                is_built_in=_registry.is_built_in(kind),
                ingest_options=tuple(backend.ingest_options) if declares else None,
                options=self._options,
                defaults=_registry.default_options(kind) if self._options else {},
                arguments=self._arguments,
                details={str(key): redact(str(value)) for key, value in details.items()},
                code=self._code.fingerprint(stored) if self._records_code else Code(),
            )

        return self._submit("check", STARTING, start, watch=False)

    def ingest(self, namespace: str, conversation: Conversation) -> Future[Completed[None]]:
        def ingest() -> None:
            self._awaited(self._backend.ingest(namespace, conversation))

        return self._submit("ingest", conversation.id, ingest)

    def search(self, query: Query) -> Future[Completed[Found]]:
        def search() -> Found:
            method = self._backend.search
            extras = self._named_extras(method, query)
            found = self._awaited(method(query.namespace, query.text, query.limit, **extras))
            return Found(_checked(found, query.limit, "search must return"))

        return self._submit("search", query.key, search)

    def answer(self, query: Query) -> Future[Completed[Found]]:
        def answer() -> Found:
            method = cast("Agent", self._backend).answer
            extras = self._named_extras(method, query)
            said = self._awaited(method(query.namespace, query.text, **extras))
            said = said if isinstance(said, Answer) else Answer(said)
            if not isinstance(said.text, str):
                gave = type(said.text).__name__
                raise StepFailed(f"answer must return text or an Answer, and gave {gave}")
            _require_readable(len(said.text))
            rule = "an Answer's memories must be"
            memories = _checked(said.memories, _MOST_MEMORIES_OF_AN_ANSWER, rule)
            return Found(memories, well_formed(without_reasoning(said.text)))

        return self._submit("answer", query.key, answer)

    def forget(self, namespace: str) -> Future[Completed[None]]:
        def forget() -> None:
            self._awaited(self._backend.forget(namespace))

        return self._submit("ingest", namespace, forget)

    def seconds_in(self, key: str) -> Future[float | None]:
        """How long the call for this key has been at work. None if it is not under way."""
        calls = (call for call in self._workspace.calls.copy() if call.key == key)
        return settled(max((call.seconds() for call in calls), default=None))

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._was_busy = bool(concurrent.futures.wait(self._under_way.copy(), timeout=1).not_done)
        try:
            # A backend is never closed under a call. The process is about to end anyway.
            if hasattr(self, "_backend") and not self._was_busy:
                self._track(lambda: self._awaited(self._backend.close())).result(_CLOSING_SECONDS)
        finally:
            self._threads.close()
            concurrent.futures.wait([self._loop.submit(cancel_others())], timeout=1)
            self._loop.close()

    def _named_extras(self, method: Callable[..., object], query: Query) -> dict[str, Any]:
        """The optional arguments that this method has parameters for."""
        offered: dict[str, Any] = {"time": query.time, "_options": query.options}
        if self._backend._is_control:
            offered["evidence"] = query.evidence
        name = getattr(method, "__name__", "")
        if name not in self._extras:
            self._extras[name] = offered.keys() & inspect.signature(method).parameters.keys()
        return {key: offered[key] for key in self._extras[name]}

    def _awaited(self, returned: Any) -> Any:
        return self._loop.submit(returned).result() if inspect.isawaitable(returned) else returned

    def _submit(
        self, phase: str, key: str, work: Callable[[], T], *, watch: bool = True
    ) -> Future[Completed[T]]:
        """Do the work on a thread. Its model calls are billed to ``phase``.

        With ``watch``, the result tells of any code of the user's that was loaded meanwhile.
        """
        if self._closed:
            return settled(WorkerLost())
        watch = watch and self._records_code

        def guarded() -> Completed[T]:
            call, workspace = BackendCall(phase, key), self._workspace
            self.traces[key] = call
            try:
                with workspace.during(call):
                    value = work()
            except BaseException as error:
                call.error = error
                if isinstance(error, StepFailed):  # Its frames may hold a huge reply.
                    traceback.clear_frames(error.__traceback__)
                raise translate(error) from None
            if not call.logs:
                self.traces.pop(key, None)
            return Completed(
                value,
                phase=phase,
                seconds=call.seconds(),
                used_cache=call.used_cache,
                used_directory=workspace.used_directory,
                warnings=workspace.warnings,
                refusals=tuple(call.refusals),
                new_code=self._code.new_code() if self._code and watch else None,
            )

        return self._track(guarded)

    def _track(self, work: Callable[[], T]) -> Future[T]:
        future = self._threads.submit(work)
        self._under_way.add(future)
        future.add_done_callback(self._under_way.discard)
        return future


def _overrides(backend: Backend, name: str, base: type) -> bool:
    owners = (backend, *type(backend).__mro__)
    definer = next(owner for owner in owners if name in vars(owner))
    return definer is not base and name not in backend._lacks


def _checked(returned: object, limit: int, rule: str) -> tuple[Memory, ...]:
    """A generator is read only up to the limit. A list stays whole, to be checked for leaks."""
    if isinstance(returned, Iterable) and not isinstance(returned, Sized):
        returned = islice(returned, limit)
    items: list[Any] = list(returned) if isinstance(returned, Iterable) else [returned]
    for item in items:
        if not (isinstance(item, Memory) and isinstance(item.text, str)):
            found = type(item.text if isinstance(item, Memory) else item).__name__
            raise StepFailed(f"{rule} a list of Memory(text), and gave {found}")
    _require_readable(sum(len(item.text) for item in items))
    return tuple(Memory(well_formed(item.text), _time(item.time), item.sources) for item in items)


def _require_readable(characters: int) -> None:
    if characters > _MOST_CHARACTERS:
        raise StepFailed(
            f"it gave {characters:,} characters, and the most is {_MOST_CHARACTERS:,}. "
            "Return smaller memories, or fewer"
        )


def _time(value: object) -> datetime | str | None:
    return value if isinstance(value, datetime | None) else well_formed(str(value))


def translate(error: BaseException) -> Exception:
    """One of our own exceptions, which can travel between processes and names the user's line."""
    for kind in OWN_ERRORS:
        if isinstance(error, kind):
            return kind(brief(str(error), 1000))
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if "site-packages" not in f.filename and not is_harness(f.filename)]
    trail = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in own[-4:])
    place = f" ({trail})" if trail else ""
    failure = ConnectionFailed if isinstance(error, ConnectionError | TimeoutError) else StepFailed
    return failure(f"{type(error).__name__}: {brief(str(error))}{place}")


def is_harness(filename: str) -> bool:
    """Whether a frame is this plugin's, or the standard library's."""
    path = Path(filename)
    plugin, standard = map(path.is_relative_to, _HARNESS_FOLDERS)
    return plugin or (standard and "site-packages" not in path.parts)
