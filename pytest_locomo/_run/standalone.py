"""A backend outside a run: for the conformance suite, a project's own tests, and cleaning up."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from .._backend import Backend
from .._errors import StepFailed
from .._llm.budget import Budget
from .._llm.pool import ModelPool, Reply
from .._workers.host import BackendHost
from .._workers.messages import Completed, ModelCall, Profile
from .._workers.threads import EventLoop, settled, wait_for
from .._workers.workspace import RunWorkspace
from .models import ModelChoice, ModelRelay
from .settings import Settings

T = TypeVar("T")
_CALL_SECONDS = 1800


class Standalone(AbstractContextManager["Standalone", None]):
    """A host for the backend, and what a run would lend it: a folder, models and a budget."""

    def __init__(self, directory: Path, settings: Settings) -> None:
        self._loop = EventLoop()
        self._pool = ModelPool(settings.limits, Budget(settings.token_budget, settings.cost_budget))
        self._start_seconds = settings.call_limits.start_seconds
        self._models = ModelChoice(settings)
        self._relay = ModelRelay(self._pool, self._models)
        self.new_host(directory)

    def new_host(self, directory: Path) -> None:
        """Make room for another backend, on the same budget."""
        self.workspace = RunWorkspace(directory, lambda: self._models.answering_name, self.relay)
        self.host = BackendHost(self.workspace, records_code=False)

    def model(self) -> Future[str]:
        return settled(self._models.answering_name)

    def relay(self, call: ModelCall) -> Future[Reply[Any]]:
        return self._loop.submit(self._relay.send(call))

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            self.host.close()
        finally:
            self._loop.submit(self._pool.close()).result()
            self._loop.close()

    def start(self, backend: Backend) -> Profile:
        self.host.adopt(backend)
        return bounded(self.host.start(), self._start_seconds)

    def start_named(
        self, name: str, options: Mapping[str, str], folders: Sequence[Path]
    ) -> Profile:
        return self.start(self.host.build(name, options, folders, self._start_seconds))


def bounded(call: Future[Completed[T]], seconds: float = _CALL_SECONDS) -> T:
    try:
        return wait_for(call, seconds).value
    except TimeoutError:
        raise StepFailed(f"the backend took over {seconds:g} s") from None
