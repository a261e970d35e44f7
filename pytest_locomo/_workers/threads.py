"""Background threads. All are daemons, so that a call that hangs cannot keep the process alive."""

import asyncio
import concurrent.futures
import math
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Inbox = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]


class EventLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, name="locomo", daemon=True)
        self._thread.start()

    def submit(self, awaitable: Awaitable[T]) -> Future[T]:
        async def wait() -> T:
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(timeout=2)
        if not self._thread.is_alive():
            self._loop.close()

    def _run(self) -> None:
        # asyncio lets sys.exit in a task end the whole loop. The task has that exception by then,
        # so running on hands it to whoever waits for the task.
        while True:
            with suppress(SystemExit, KeyboardInterrupt):
                return self._loop.run_forever()


class Threads:
    """Starts a thread only when none is idle, so calls made one at a time share one thread."""

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        self._all: list[_Inbox] = []

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = SimpleQueue()
            self._all.append(inbox)
            threading.Thread(target=self._serve, args=[inbox], name="locomo", daemon=True).start()
        inbox.put((future, work))
        return future

    def close(self) -> None:
        for inbox in self._all:
            inbox.put(None)

    def _serve(self, inbox: _Inbox) -> None:
        while job := inbox.get():
            future, work = job
            try:
                value = work()
            except BaseException as error:
                self._idle.append(inbox)
                future.set_exception(error)
            else:
                self._idle.append(inbox)
                future.set_result(value)


def settled(outcome: object) -> Future[Any]:
    """A future that already has this result, or this exception."""
    future: Future[Any] = Future()
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
    return future


def wait_for(future: Future[T], seconds: float = math.inf) -> T:
    """In short waits, because Windows cannot interrupt a long one with Ctrl-C."""
    deadline = time.monotonic() + seconds
    while not future.done() and time.monotonic() < deadline:
        concurrent.futures.wait([future], timeout=0.25)
    return future.result(0)


async def cancel_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
