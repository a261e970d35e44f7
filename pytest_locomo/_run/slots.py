"""Two semaphores that do not serve in order of arrival."""

import asyncio
import heapq
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from itertools import count


class RankedSlots:
    """A free slot goes to the lowest rank, so that questions end in the order of their tests."""

    def __init__(self, size: int) -> None:
        self._free = size
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []
        self._arrivals = count()

    @asynccontextmanager
    async def take(self, rank: int) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            turn = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiting, (rank, next(self._arrivals), turn))
            await turn
        try:
            yield
        finally:
            self._release()

    def _release(self) -> None:
        while self._waiting:
            if not (turn := heapq.heappop(self._waiting)[2]).cancelled():
                turn.set_result(None)
                return
        self._free += 1


class Residents:
    """Room for a few groups of conversations. One that cannot wait may be let in past the limit."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._inside: set[Hashable] = set()
        self._waiting: dict[Hashable, asyncio.Event] = {}

    async def enter(self, name: Hashable) -> None:
        if name not in self._inside and len(self._inside) >= self._size:
            await self._waiting.setdefault(name, asyncio.Event()).wait()
        self._inside.add(name)

    def admit_now(self, name: Hashable) -> None:
        self._inside.add(name)
        if turn := self._waiting.pop(name, None):
            turn.set()

    def admit_all(self) -> None:
        for name in list(self._waiting):
            self.admit_now(name)

    def leave(self, name: Hashable) -> None:
        self._inside.discard(name)
        if self._waiting and len(self._inside) < self._size:
            self.admit_now(next(iter(self._waiting)))
