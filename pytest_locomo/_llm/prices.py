"""List prices, from the genai-prices package."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from .protocol import Call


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
