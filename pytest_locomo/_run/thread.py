"""The thread that owns a run's state. All others reach that state through this class."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from .._errors import RunStopped
from .._workers.link import Peer
from .._workers.scheduler import Worker
from .._workers.threads import EventLoop, settled, wait_for
from .conclusion import Outcome
from .engine import Engine
from .service import RunService

T = TypeVar("T")


class RunThread:
    def __init__(self, engine: Engine, *, uses_models: bool) -> None:
        self._engine = engine
        self._loop = EventLoop()
        self._is_open = True
        self._lock = threading.Lock()
        threading.Thread(target=_preload, args=[uses_models], name="locomo", daemon=True).start()

    def service(self, worker: Worker) -> Peer[RunService]:
        service = RunService(self._engine, worker)
        return Peer(lambda call: self._submit(lambda: call(service)))

    def submit(self, work: Callable[[Engine], T]) -> Future[T]:
        async def run() -> T:
            return work(self._engine)

        return self._submit(run)

    def finish(self, *, interrupted: bool) -> Outcome:
        """End all work. Call it once."""
        with self._lock:
            self._is_open = False
        try:
            return wait_for(self._loop.submit(self._engine.finish(interrupted=interrupted)))
        finally:
            self._loop.close()

    def close(self) -> None:
        if self._is_open:
            self.finish(interrupted=True)

    def _submit(self, work: Callable[[], Awaitable[T]]) -> Future[T]:
        async def run() -> T:
            with self._engine.stopping_on_problems():
                return await work()

        with self._lock:
            return self._loop.submit(run()) if self._is_open else settled(RunStopped())


def _preload(uses_models: bool) -> None:
    """Slow imports, while pytest collects or xdist's workers start."""
    with suppress(ImportError):  # It is raised again where the module is needed.
        if uses_models:
            from .._llm import sdk  # noqa: F401
        from .._grading import overlap  # noqa: F401
