"""A backend outside a run: for the conformance suite, and for cleaning up."""

from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self

from .._backend import Backend
from .._errors import StepFailed
from .._llm.brake import Brake
from .._llm.pool import Limits, ModelPool
from .._workers.host import BackendHost, Profile, RunWorkspace
from .._workers.link import SameProcess
from .._workers.threads import EventLoop
from .relay import relay

_CALL_SECONDS = 1800


class Standalone:
    def __init__(self, directory: Path, model: str, limits: Limits) -> None:
        self._loop = EventLoop()
        self._pool = ModelPool(limits, Brake())
        peer = SameProcess()
        peer.target = self
        self.host = BackendHost(RunWorkspace(directory, model, peer))

    def __enter__(self) -> Self:
        return self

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
        profile: Profile = bounded(self.host.start())
        return profile

    def start_named(self, name: str, options: Mapping[str, str], folders: list[Path]) -> Profile:
        return self.start(self.host.build(name, options, folders))

    def relay(self, *request: Any) -> Future[tuple[dict[str, Any], bool]]:
        return self._loop.submit(relay(self._pool, *request))


def bounded(call: Future[Any]) -> Any:
    try:
        return call.result(_CALL_SECONDS)
    except TimeoutError:
        raise StepFailed(f"the backend took over {_CALL_SECONDS} s") from None
