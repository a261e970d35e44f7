"""Tokens and list prices by phase."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from .._llm.protocol import Call
from .report import Usage

N = TypeVar("N", int, float)
_PHASES = ("check", "ingest", "search", "relevance", "answer", "judge")


def usage_by_phase(calls: Sequence[Call]) -> dict[str, Usage]:
    by_phase = _group(calls, lambda call: call.phase)
    return {phase: _usage(by_phase[phase]) for phase in _PHASES if phase in by_phase}


def refusal_notes(calls: Sequence[Call]) -> list[str]:
    refusals = sorted({(call.model, name) for call in calls for name in call.without})
    return [f"{model} rejects {name}, and was used without it." for model, name in refusals]


def _group(calls: Iterable[Call], key: Callable[[Call], str]) -> dict[str, list[Call]]:
    groups = defaultdict(list)
    for call in calls:
        groups[key(call)].append(call)
    return groups


def _usage(calls: Sequence[Call]) -> Usage:
    paid = [call for call in calls if not call.cached]
    return Usage(
        calls=len(paid),
        cached_calls=len(calls) - len(paid),
        input_tokens=_total([call.input_tokens for call in paid]),
        output_tokens=_total([call.output_tokens for call in paid]),
        cost=_total([_price(group) for group in _group(paid, lambda call: call.model).values()]),
    )


def _total(values: Sequence[N | None]) -> N | None:
    """Unknown if any part is."""
    known = [value for value in values if value is not None]
    return sum(known) if len(known) == len(values) else None


def _price(calls: Sequence[Call]) -> float | None:
    import genai_prices

    read = _total([call.input_tokens for call in calls])
    written = _total([call.output_tokens for call in calls])
    if read is None or written is None:
        return None

    model = calls[0].model
    # genai-prices tells a provider by a model's name, but not by these.
    provider = "openai" if model.startswith(("text-embedding-3", "text-embedding-ada")) else None

    def price(input_tokens: int, output_tokens: int) -> float:
        usage = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)

    # Rates rise with the size of one request, so they are read off the mean call, not the sum.
    typical = max(read // len(calls), 1)
    try:
        input_cost = price(typical, 0)
        return read * input_cost / typical + written * (price(typical, 1) - input_cost)
    except (LookupError, ValueError):
        return None
