"""Typed calls between the process that leads the run and those that run its tests.

A call names the other side's method itself, as in ``host.call(BackendHost.search, query)``. So mypy
checks its arguments, and go-to-definition follows it.
"""

import pickle
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from itertools import count
from operator import methodcaller
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from .._errors import WorkerLost
from .._private_apis import lock_sending

Target = TypeVar("Target")
P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Peer(Generic[Target]):
    """An object that works on another thread or in another process."""

    deliver: Callable[[Callable[[Target], Any]], Future[Any]]
    """Has a function called with the object, and gives what comes of it."""

    @classmethod
    def of(cls, target: Target) -> Self:
        """For an object in this process, whose methods return futures."""
        return cls(lambda call: call(target))

    def call(
        self,
        method: Callable[Concatenate[Target, P], Future[R] | Awaitable[R]],
        /,
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> Future[R]:
        return self.deliver(methodcaller(method.__name__, *arguments, **keywords))


class Link:
    """One end of an execnet channel. Both ends call, and both serve."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._numbers = count()
        self._pending: dict[int, Future[Any]] | None = {}
        self._lock = threading.Lock()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()

    def serve(self, target: Peer[Any]) -> None:
        lock_sending(self._channel.gateway)
        # Sending from execnet's receiving thread could block both ends on full pipes.
        threading.Thread(target=self._send_all, name="locomo", daemon=True).start()
        self._channel.setcallback(partial(self._receive, target), endmarker=None)

    def deliver(self, call: Callable[[Any], Future[R]]) -> Future[R]:
        """Have the other end make this call on the object that it serves."""
        future: Future[R] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._pending is None:
                future.set_exception(WorkerLost())
            else:
                self._pending[number := next(self._numbers)] = future
                self._outbox.put(pickle.dumps(("call", number, call)))
        return future

    def _receive(self, target: Peer[Any], data: bytes | None) -> None:
        if data is None:
            self._hang_up()
            return
        match pickle.loads(data):
            case "call", number, call:
                target.deliver(call).add_done_callback(partial(self._reply, number))
            case "value", number, value if self._pending:
                self._pending.pop(number).set_result(value)
            case "error", number, error if self._pending:
                self._pending.pop(number).set_exception(error)

    def _reply(self, number: int, future: Future[Any]) -> None:
        try:
            data = pickle.dumps(("value", number, future.result()))
        except Exception as error:
            data = pickle.dumps(("error", number, WorkerLost() if future.cancelled() else error))
        self._outbox.put(data)

    def _send_all(self) -> None:
        while data := self._outbox.get():
            try:
                self._channel.send(data)
            except OSError:
                return  # The receiving thread sees the same, and hangs up.

    def _hang_up(self) -> None:
        with self._lock:
            pending, self._pending = self._pending or {}, None
        self._outbox.put(None)
        for future in pending.values():
            future.set_exception(WorkerLost())
