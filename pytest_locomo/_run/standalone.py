"""A backend outside a run: for the conformance suite, a project's own tests, and cleaning up."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from .._backend import Backend
from .._errors import StepFailed
from .._llm.budget import Budget
from .._llm.pool import ModelPool
from .._workers.host import BackendHost
from .._workers.messages import Completed, Profile
from .._workers.threads import EventLoop, wait_for
from .._workers.workspace import RunWorkspace
from .models import ModelChoice
from .relay import ModelRelay
from .settings import Settings

T = TypeVar("T")
_CALL_SECONDS = 1800


class Standalone(AbstractContextManager["Standalone", None]):
    def __init__(self, directory: Path, settings: Settings) -> None:
        self._loop = EventLoop()
        self._pool = ModelPool(settings.limits, Budget(settings.token_budget, settings.cost_budget))
        self._start_seconds = settings.call_limits.start_seconds
        models = ModelChoice(settings)
        models.allow_looking_up()
        relay = ModelRelay(self._pool, models)
        self.workspace = RunWorkspace(
            directory,
            lambda: models.answering().name,
            lambda call: self._loop.submit(relay.send(call)),
        )
        self.host = BackendHost(self.workspace)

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
