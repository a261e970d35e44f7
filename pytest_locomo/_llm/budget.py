"""What a run may still spend, and the one switch that stops it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .._errors import RunStopped

POLL_SECONDS = 0.02


class TokenBudget:
    def __init__(self, tokens: int | None = None) -> None:
        self.reason: str | None = None
        self.stopped = asyncio.Event()
        self._budget = tokens
        self._spent = 0
        self._reserved = 0
        self._in_flight = 0

    def stop(self, reason: str) -> RunStopped:
        """The first reason stands. Call it on the event loop."""
        self.reason = self.reason or reason
        self.stopped.set()
        return RunStopped(self.reason)

    def check(self) -> None:
        if self.reason:
            raise RunStopped(self.reason)

    def spend(self, tokens: int) -> None:
        self._spent += tokens

    @asynccontextmanager
    async def paying(self, estimate: int) -> AsyncIterator[None]:
        """Admit a call. Those in flight count, so that a wide pool cannot overshoot the budget."""
        while self._budget and self._spent + self._reserved >= self._budget and not self.reason:
            if not self._in_flight:
                self.stop(
                    f"The token budget of {self._budget:,} is used up ({self._spent:,} spent)."
                )
            await asyncio.sleep(POLL_SECONDS)
        self.check()
        self._reserved += estimate
        self._in_flight += 1
        try:
            yield
        finally:
            self._reserved -= estimate
            self._in_flight -= 1

    async def settle(self, seconds: float) -> None:
        """Give calls that are already being paid for the time to be stored."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self._in_flight and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(POLL_SECONDS)
