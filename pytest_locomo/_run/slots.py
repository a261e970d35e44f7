"""A semaphore that serves the lowest rank first."""

import asyncio
import heapq
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count


class RankedSlots:
    """Questions finish in about the order that tests ask for them, which is what -x needs."""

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
