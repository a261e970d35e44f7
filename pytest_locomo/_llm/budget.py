"""What a run may still spend. Using it up stops the run."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from .._errors import SetupError, StopSignal
from .prices import Tally, has_price
from .protocol import Call

POLL_SECONDS = 0.02


@dataclass
class _Limit:
    amount: float
    measure: Callable[[Call], float]
    used_up: str
    """A message, with places for the amount and for what was spent."""
    spent: float = 0
    reserved: float = 0


def _tokens(call: Call) -> float:
    return (call.input_tokens or 0) + (call.output_tokens or 0)


def _dollars(call: Call) -> float:
    require_price(call.model)
    return Tally().add(call).price(call.model, call.tier) or 0


def require_price(model: str) -> None:
    if not has_price(model):
        raise SetupError(
            f"No price is known for {model}, so --locomo-cost-budget cannot hold. "
            "Use --locomo-token-budget in its place."
        )


class Budget:
    def __init__(
        self, tokens: int | None = None, cost: float = 0, stop: StopSignal | None = None
    ) -> None:
        self.stop = stop or StopSignal()
        limits = (
            _Limit(tokens or 0, _tokens, "The token budget of {:,} is used up ({:,} spent)."),
            _Limit(cost, _dollars, "The cost budget of ${:,g} is used up (${:,.4f} spent)."),
        )
        self._limits = [limit for limit in limits if limit.amount]
        self._longest_replies: dict[str, int] = {}
        self._in_flight = 0

    def spend(self, call: Call) -> None:
        longest = self._longest_replies.get(call.model, 0)
        self._longest_replies[call.model] = max(longest, call.output_tokens or 0)
        for limit in self._limits:
            limit.spent += limit.measure(call)

    @asynccontextmanager
    async def paying(self, prompt: Call) -> AsyncIterator[None]:
        """Admit a call. So that a wide pool cannot overshoot the budget, each call in flight
        counts in advance, with a reply as long as its model's longest so far.
        """
        while not self.stop.reason and (
            full := next((x for x in self._limits if x.spent + x.reserved >= x.amount), None)
        ):
            if not self._in_flight:
                self.stop.set(full.used_up.format(full.amount, full.spent))
            await asyncio.sleep(POLL_SECONDS)
        self.stop.check()
        expected = replace(prompt, output_tokens=self._longest_replies.get(prompt.model, 0))
        shares = [(limit, limit.measure(expected)) for limit in self._limits]
        for limit, share in shares:
            limit.reserved += share
        self._in_flight += 1
        try:
            yield
        finally:
            for limit, share in shares:
                limit.reserved -= share
            self._in_flight -= 1

    async def settle(self, seconds: float) -> None:
        """Give calls that are already being paid for the time to be stored."""
        deadline = asyncio.get_running_loop().time() + seconds
        while self._in_flight and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(POLL_SECONDS)
