"""Calls between the process that runs the run and those that run its tests."""

import pickle
import threading
from concurrent.futures import Future
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any, Protocol

from .._errors import WorkerLost


class Peer(Protocol):
    def call(self, method: str, *arguments: Any) -> Future[Any]: ...


class SameProcess:
    """Like a link, for a target that is right here. Its methods return futures."""

    target: object = None

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        future: Future[Any] = getattr(self.target, method)(*arguments)
        return future


class Link:
    """One end of an execnet channel. Both ends call, and both serve."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._target: object = None
        self._numbers = count()
        self._pending: dict[int, Future[Any]] | None = {}
        self._lock = threading.Lock()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()

    def serve(self, target: object) -> None:
        self._target = target
        _take_turns_sending(self._channel.gateway)
        # Sending from execnet's receiving thread could block both ends on full pipes.
        threading.Thread(target=self._send_all, name="locomo", daemon=True).start()
        self._channel.setcallback(self._receive, endmarker=None)

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._pending is None:
                future.set_exception(WorkerLost())
            else:
                self._pending[number := next(self._numbers)] = future
                self._outbox.put(pickle.dumps(("call", number, (method, arguments))))
        return future

    def _receive(self, data: bytes | None) -> None:
        if data is None:
            self._hang_up()
            return
        match pickle.loads(data):
            case "call", number, (method, arguments):
                future = getattr(self._target, method)(*arguments)
                future.add_done_callback(partial(self._reply, number))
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


def _take_turns_sending(gateway: Any) -> None:
    """execnet has no lock of its own, and two threads' writes to a socket can interleave."""
    lock, send = threading.RLock(), gateway._send

    def send_in_turn(*arguments: Any, **keywords: Any) -> None:
        with lock:
            send(*arguments, **keywords)

    gateway._send = send_in_turn
