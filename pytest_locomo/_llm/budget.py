"""What calls cost at the list prices of the genai-prices package, and what a run may spend."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache

from .._errors import SetupError, StopSignal
from .protocol import LOCAL_MODEL, Call

POLL_SECONDS = 0.02


@dataclass
class Tally:
    """Some calls to one model, and their tokens in all."""

    calls: float = 0
    read: float = 0
    written: float = 0
    cache_read: float = 0
    """The part of ``read`` that came from the provider's cache."""
    cache_written: float = 0
    """The part of ``read`` that went into the provider's cache."""

    def add(self, call: Call) -> "Tally":
        self.calls += 1
        self.read += call.input_tokens or 0
        self.written += call.output_tokens or 0
        self.cache_read += call.cache_read
        self.cache_written += call.cache_written
        return self

    def price(self, model: str, tier: str | None = None) -> float | None:
        """In dollars. None for a model with no known price."""
        if model == LOCAL_MODEL:
            return 0.0
        import genai_prices

        # Rates rise with the size of one request, so it is the mean call that is priced.
        calls = self.calls or 1
        cache_read, cache_written = self.cache_read / calls, self.cache_written / calls
        usage = genai_prices.Usage(
            # The parts must not exceed the whole, even by a rounding error.
            input_tokens=max(self.read / calls, (cache_read + cache_written) * (1 + 1e-12)),
            output_tokens=self.written / calls,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_written,
        )
        context = {"service_tier": tier} if tier else None
        for name, maker in _spellings(model):
            with suppress(LookupError, ValueError):
                one = genai_prices.calc_price(usage, name, provider_id=maker, price_context=context)
                return round(float(one.total_price) * calls, 12)
        return None


@cache
def has_price(model: str) -> bool:
    return Tally().price(model) is not None


def _spellings(model: str) -> Iterator[tuple[str, str | None]]:
    """Gateways put the maker before the name, as in ``openai/gpt-4o-mini``."""
    bare = model.rpartition("/")[2]
    if bare != model:
        yield model, "openrouter"
    # genai-prices tells a provider by a model's name, but not by these.
    yield bare, "openai" if bare.startswith(("text-embedding-3", "text-embedding-ada")) else None


@dataclass
class _Cap:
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
            _Cap(tokens or 0, _tokens, "The token budget of {:,} is used up ({:,} spent)."),
            _Cap(cost, _dollars, "The cost budget of ${:,g} is used up (${:,.4f} spent)."),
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
