"""What a process that runs tests may ask of the run. Each method hops to the run's own thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

from .._errors import SetupError
from .._model import Record
from .._workers.messages import Completed, ModelCall, ModelReply
from .selection import Selection

if TYPE_CHECKING:  # Workers import this module to name its methods, and need none of the rest.
    from .._workers.host import BackendHost
    from .._workers.scheduler import Worker
    from .engine import Engine
    from .thread import RunThread

T = TypeVar("T")


class RunService:
    def __init__(self, run: "RunThread", worker: "Worker") -> None:
        self._submit = run.submit
        self._worker = worker

    def select(self, selection: Selection) -> Future[None]:
        return self._submit(lambda engine: engine.select(selection))

    def attach(self) -> Future[None]:
        """Start this worker's backend."""
        return self._submit(lambda engine: engine.attach(self._worker))

    def results(self, question: str) -> Future[dict[str, Record]]:
        """This question's, and any others that are ready for this worker."""
        return self._submit(lambda engine: engine.results(self._worker, question))

    def ingest(self, conversation: str) -> Future[None]:
        return self._submit(lambda engine: engine.ingested(self._worker, conversation))

    def tests_done(self, conversation: str) -> Future[None]:
        return self._submit(lambda engine: engine.tests_done(conversation))

    def detach(self) -> Future[None]:
        """Returns once the run has no more use for this worker's backend."""
        return self._submit(lambda engine: engine.detach(self._worker))

    def model(self) -> Future[str]:
        return self._submit(lambda engine: engine.model())

    def relay(self, call: ModelCall) -> Future[ModelReply]:
        return self._submit(lambda engine: engine.relay(call))

    def lend(self, call: "Callable[[BackendHost], Future[Completed[T]]]") -> Future[Completed[T]]:
        """Make a test's own call to this worker's backend, in turn with the run's."""

        async def in_turn(engine: "Engine") -> Completed[T]:
            async with self._worker.capacity.calls:
                done = await asyncio.wrap_future(self._worker.host.call(call))
            engine.completed("", done)
            return done

        return self._submit(in_turn)

    def abort(self, message: str) -> Future[None]:
        async def fail(_: "Engine") -> None:
            raise SetupError(message)

        return self._submit(fail)
