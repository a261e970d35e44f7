"""Calls between two processes, as under -n, where the engine and a backend's host live apart.

Each side serves one object, whose methods return futures, and holds a proxy for the other side's.
So the code on both sides is the same with and without -n.
"""

import pickle
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from itertools import count
from operator import methodcaller
from queue import SimpleQueue
from typing import Any, TypeVar

from .._errors import WorkerLost
from .._private_apis import lock_sending

R = TypeVar("R")


class _Proxy:
    def __init__(self, deliver: Callable[[Callable[[Any], Any]], Future[Any]]) -> None:
        self._deliver = deliver

    def __getattr__(self, name: str) -> Callable[..., Future[Any]]:
        return lambda *args, **keywords: self._deliver(methodcaller(name, *args, **keywords))


def proxy(deliver: Callable[[Callable[[Any], Any]], Future[Any]]) -> Any:
    """An object that hands each call of a method to ``deliver``, to be made on the real one."""
    return _Proxy(deliver)


class Link:
    """One end of an execnet channel. Both ends call, and both serve."""

    def __init__(self, channel: Any) -> None:
        self.other_side = proxy(self._deliver)
        self._channel = channel
        self._numbers = count()
        self._pending: dict[int, Future[Any]] | None = {}
        self._lock = threading.Lock()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()

    def serve(self, target: object) -> None:
        lock_sending(self._channel.gateway)
        # Sending from execnet's receiving thread could block both ends on full pipes.
        threading.Thread(target=self._send_all, name="locomo", daemon=True).start()
        self._channel.setcallback(partial(self._receive, target), endmarker=None)

    def _deliver(self, call: Callable[[Any], Future[R]]) -> Future[R]:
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

    def _receive(self, target: object, data: bytes | None) -> None:
        if data is None:
            self._hang_up()
            return
        match pickle.loads(data):
            case "call", number, call:
                call(target).add_done_callback(partial(self._reply, number))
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
