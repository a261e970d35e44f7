"""A worker as the run sees it: a process that runs tests and holds a backend.

Every call of the run to a backend starts here, within the backend's concurrency and a time limit.
See ``Worker._call``. The call itself is made by the worker's ``BackendHost``.
"""

import asyncio
from asyncio import FIRST_COMPLETED
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from .._errors import ConnectionFailed, StepFailed, StopSignal, WorkerLost
from .._llm.faults import backoff
from .._model import Conversation
from .host import BackendHost
from .messages import STARTING, Code, Completed, Found, Profile, Query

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


class Workers:
    """All workers of a run, the limits that they share, and which one holds each conversation."""

    def __init__(
        self,
        limits: CallLimits,
        stop: StopSignal,
        on_end: Callable[[str, Completed[object] | None], None],
    ) -> None:
        """``on_end`` hears what each call was for, and how it ended. None is a failure."""
        self.limits = limits
        self.stop = stop
        self.on_end = on_end
        self.queries = asyncio.Semaphore(limits.concurrency)
        self.capacity: Capacity | None = None
        """Set if the backend declares a concurrency, which holds over all workers."""
        self._by_name: dict[str, Worker] = {}
        self._owners: dict[str, Worker] = {}
        self._assigned = asyncio.Event()

    def add(self, name: str, host: BackendHost, *, shares_folder: bool) -> None:
        self._by_name[name] = Worker(self, host, shares_folder)

    def __getitem__(self, name: str) -> "Worker":
        return self._by_name[name]

    def assign(self, worker: "Worker", conversations: Iterable[str]) -> None:
        self._owners.update(dict.fromkeys(conversations, worker))
        self._assigned.set()
        self._assigned = asyncio.Event()

    def owner(self, conversation: str) -> "Worker | None":
        return self._owners.get(conversation)

    async def wait_for_owner(self, conversation: str) -> "Worker":
        while (worker := self._owners.get(conversation)) is None or worker.lost:
            await self._assigned.wait()
        return worker


class Worker:
    profile: Profile
    """Set once the backend has started."""

    def __init__(self, workers: Workers, host: BackendHost, shares_folder: bool) -> None:
        self.host = host
        self.shares_folder = shares_folder
        self.lost = False
        self.capacity = Capacity(1, 1)
        self._all = workers
        self._limits = workers.limits
        self._watchers: set[asyncio.Task[None]] = set()  # asyncio itself keeps no task alive.

    async def start(self, stored: Code) -> Profile:
        done = await self._call(
            STARTING, partial(self.host.start, stored), self._limits.start_seconds
        )
        self.profile = done.value
        if size := self.profile.concurrency:
            own = Capacity(size, min(size, self._limits.concurrency))
            self.capacity = self._all.capacity = self._all.capacity or own
        return self.profile

    async def ingest(self, namespace: str, conversation: Conversation) -> Completed[None]:
        call = partial(self.host.ingest, namespace, conversation)
        seconds = self._limits.ingest_seconds
        return await self._call(conversation.id, call, seconds, "ingest-timeout")

    async def search(self, query: Query) -> Completed[Found]:
        return await self._query(self.host.search, query)

    async def answer(self, query: Query) -> Completed[Found]:
        return await self._query(self.host.answer, query)

    async def forget(self, namespace: str) -> None:
        await self._call(namespace, partial(self.host.forget, namespace))

    async def _query(
        self, method: Callable[[Query], Future[Completed[Found]]], query: Query
    ) -> Completed[Found]:
        async def attempt() -> Completed[Found]:
            async with self._all.queries:
                return await self._call(query.key, partial(method, query))

        return await retried(attempt, _QUERY_TRIES)

    async def _call(
        self,
        key: str,
        begin: Callable[[], Future[Completed[T]]],
        seconds: float | None = None,
        flag: str = "timeout",
    ) -> Completed[T]:
        """``key`` is the id of what the call is for. ``flag`` is the one that sets its limit."""
        capacity, seconds = self.capacity, seconds or self._limits.call_seconds
        await capacity.calls.acquire()
        if self._all.stop.reason:
            capacity.calls.release()
            self._all.stop.check()
        call = asyncio.wrap_future(begin())
        call.add_done_callback(capacity.release)
        if not await self._ends_in_time(call, key, seconds):
            capacity.overdue.add(call)
            if len(capacity.overdue) == capacity.size:
                watcher = asyncio.create_task(self._stop_unless_one_ends(set(capacity.overdue)))
                self._watchers.add(watcher)
            raise StepFailed(f"the backend took over {seconds:g} s; see --locomo-{flag}")
        try:
            done = call.result()
        except WorkerLost:
            self.lost = True
            raise
        except StepFailed:
            self._all.on_end(key, None)
            raise
        self._all.on_end(key, done)
        return done

    async def _ends_in_time(self, call: asyncio.Future[Any], key: str, limit: float) -> bool:
        left = limit
        while left > 0 and not (await asyncio.wait([call], timeout=left))[0]:
            # Only the host knows how much of that time was spent waiting for a rate limit.
            try:
                async with asyncio.timeout(_WORKER_REPLY_SECONDS):
                    worked = await asyncio.wrap_future(self.host.seconds_in(key))
            except (TimeoutError, WorkerLost):
                break
            left = limit - (worked or 0.0)
        return call.done()

    async def _stop_unless_one_ends(self, calls: set[asyncio.Future[Any]]) -> None:
        """A thread cannot be killed, so overdue calls can fill the backend for good."""
        patience = max(self._limits.call_seconds, _LEAST_WAIT_FOR_OVERDUE)
        ended, _ = await asyncio.wait(calls, timeout=patience, return_when=FIRST_COMPLETED)
        if not ended:
            self._all.stop.set(
                "Stopped, since the backend is still in a call that timed out, "
                "and takes no other beside it."
            )


async def retried(attempt: Callable[[], Awaitable[T]], tries: int) -> T:
    for failures in range(1, tries):
        with suppress(ConnectionFailed):
            return await attempt()
        await asyncio.sleep(backoff(failures))
    return await attempt()
