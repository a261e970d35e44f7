"""Which worker's backend holds each conversation, and the limits on the calls to it."""

import asyncio
from asyncio import FIRST_COMPLETED
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from .._errors import ConnectionFailed, StepFailed, StopSignal, WorkerLost
from .._llm.faults import backoff
from .._model import Conversation
from .host import BackendHost
from .link import Peer
from .messages import Code, Completed, Found, Profile, Query

T = TypeVar("T")
_QUERY_TRIES = 5
_WORKER_REPLY_SECONDS = 5.0
_LEAST_WAIT_FOR_OVERDUE = 20.0


@dataclass(frozen=True)
class CallLimits:
    concurrency: int
    start_seconds: float
    call_seconds: float
    ingest_seconds: float


class Capacity:
    """The calls that a backend takes at once. One that timed out counts until it really ends."""

    def __init__(self, size: int, ingestions: int) -> None:
        self.size = size
        self.calls = asyncio.Semaphore(size)
        # Ingestions queue for the backend a few at a time, or searches would wait behind them all.
        self.ingestions = asyncio.Semaphore(ingestions)
        self.overdue: set[asyncio.Future[Any]] = set()

    def release(self, call: asyncio.Future[Any]) -> None:
        self.overdue.discard(call)
        self.calls.release()
        if not call.cancelled():
            call.exception()  # Nobody waits for an overdue call, and asyncio would log that.


@dataclass(eq=False)
class Worker:
    """A process that holds a backend."""

    host: Peer[BackendHost]
    shares_folder: bool
    lost: bool = False
    capacity: Capacity = field(default_factory=lambda: Capacity(1, 1))
    profile: Profile = field(init=False)


class BackendScheduler:
    def __init__(
        self,
        limits: CallLimits,
        stop: StopSignal,
        on_end: Callable[[str, Completed[object] | None], None],
    ) -> None:
        """``on_end`` hears what each call was for, and how it ended. None is a failure."""
        self._limits = limits
        self._stop = stop
        self._on_end = on_end
        self._owners: dict[str, Worker] = {}
        self._claimed = asyncio.Event()
        self._queries = asyncio.Semaphore(limits.concurrency)
        self._shared: Capacity | None = None
        self._watchers: set[asyncio.Task[None]] = set()

    async def start(self, worker: Worker, stored: Code) -> Profile:
        call = partial(worker.host.call, BackendHost.start, stored)
        done = await self._call(worker, "", call, self._limits.start_seconds)
        profile = worker.profile = done.value
        if size := profile.concurrency:
            self._shared = self._shared or Capacity(size, min(size, self._limits.concurrency))
            worker.capacity = self._shared
        return profile

    def claim(self, worker: Worker, conversations: Iterable[str]) -> None:
        self._owners.update(dict.fromkeys(conversations, worker))
        self._claimed.set()
        self._claimed = asyncio.Event()

    def owner(self, conversation: str) -> Worker | None:
        return self._owners.get(conversation)

    async def wait_for_owner(self, conversation: str) -> Worker:
        while (worker := self._owners.get(conversation)) is None or worker.lost:
            await self._claimed.wait()
        return worker

    async def ingest(
        self, worker: Worker, namespace: str, conversation: Conversation
    ) -> Completed[None]:
        call = partial(worker.host.call, BackendHost.ingest, namespace, conversation)
        seconds = self._limits.ingest_seconds
        return await self._call(worker, conversation.id, call, seconds, "ingest-timeout")

    async def search(self, worker: Worker, query: Query) -> Completed[Found]:
        return await self._query(worker, BackendHost.search, query)

    async def answer(self, worker: Worker, query: Query) -> Completed[Found]:
        return await self._query(worker, BackendHost.answer, query)

    async def forget(self, worker: Worker, namespace: str) -> None:
        await self._call(worker, namespace, lambda: worker.host.call(BackendHost.forget, namespace))

    async def _query(
        self,
        worker: Worker,
        method: Callable[[BackendHost, Query], Future[Completed[Found]]],
        query: Query,
    ) -> Completed[Found]:
        async def attempt() -> Completed[Found]:
            async with self._queries:
                return await self._call(worker, query.key, lambda: worker.host.call(method, query))

        return await retried(attempt, _QUERY_TRIES)

    async def _call(
        self,
        worker: Worker,
        key: str,
        begin: Callable[[], Future[Completed[T]]],
        seconds: float | None = None,
        flag: str = "timeout",
    ) -> Completed[T]:
        capacity, seconds = worker.capacity, seconds or self._limits.call_seconds
        await capacity.calls.acquire()
        if self._stop.reason:
            capacity.calls.release()
            self._stop.check()
        call = asyncio.wrap_future(begin())
        call.add_done_callback(capacity.release)
        if not await _ends_in_time(call, worker, key, seconds):
            self._note_overdue(capacity, call)
            raise StepFailed(f"the backend took over {seconds:g} s; see --locomo-{flag}")
        try:
            done = call.result()
        except WorkerLost:
            worker.lost = True
            raise
        except StepFailed:
            self._on_end(key, None)
            raise
        self._on_end(key, done)
        return done

    def _note_overdue(self, capacity: Capacity, call: asyncio.Future[Any]) -> None:
        async def stop_unless_one_ends(calls: set[asyncio.Future[Any]]) -> None:
            patience = max(self._limits.call_seconds, _LEAST_WAIT_FOR_OVERDUE)
            ended, _ = await asyncio.wait(calls, timeout=patience, return_when=FIRST_COMPLETED)
            if not ended:
                self._stop.set(
                    "Stopped, since the backend is still in a call that timed out, "
                    "and takes no other beside it."
                )

        capacity.overdue.add(call)
        if len(capacity.overdue) == capacity.size:
            self._watchers.add(asyncio.create_task(stop_unless_one_ends(set(capacity.overdue))))


async def _ends_in_time(call: asyncio.Future[Any], worker: Worker, key: str, limit: float) -> bool:
    left = limit
    while left > 0 and not (await asyncio.wait([call], timeout=left))[0]:
        # Only the worker knows how much of that time was spent waiting for a rate limit.
        try:
            async with asyncio.timeout(_WORKER_REPLY_SECONDS):
                worked = await asyncio.wrap_future(worker.host.call(BackendHost.seconds_in, key))
        except (TimeoutError, WorkerLost):
            break
        left = limit - (worked or 0.0)
    return call.done()


async def retried(attempt: Callable[[], Awaitable[T]], tries: int) -> T:
    for failures in range(1, tries):
        with suppress(ConnectionFailed):
            return await attempt()
        await asyncio.sleep(backoff(failures))
    return await attempt()
