"""The one switch that stops a run from spending."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .._errors import RunStopped

POLL_SECONDS = 0.02


class Brake:
    def __init__(self, token_budget: int | None = None) -> None:
        self.reason: str | None = None
        self.pulled = asyncio.Event()
        self._budget = token_budget
        self._spent = 0
        self._reserved = 0
        self._in_flight = 0

    def pull(self, reason: str) -> RunStopped:
        """The first reason stands. Call it on the event loop."""
        self.reason = self.reason or reason
        self.pulled.set()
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
                self.pull(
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
