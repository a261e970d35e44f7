"""Tokens and list prices by phase, and what a report must say about its calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from more_itertools import map_reduce

from .._llm.budget import Tally
from .._llm.parameters import NO_REASONING
from .._llm.protocol import Call
from .._notes import Note
from .._text import counted
from .report import Usage

PHASES = ("check", "ingest", "search", "relevance", "answer", "judge")


class Meter:
    """A running total. Adding a call is cheap, since prices are looked up only on request."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._tallies: dict[tuple[str, str | None, bool], Tally] = defaultdict(Tally)
        """By model, service tier, and whether our cache replied."""
        self._uncounted: set[bool] = set()
        """Holds False if a paid call came with no token count, and True if a cached one did."""
        self.ingested: Counter[str] = Counter()
        """The tokens of ingestion's prompts, under "paid" or, if our cache replied, "cached"."""
        for call in calls:
            self.add(call)

    def add(self, call: Call) -> None:
        self._tallies[call.model, call.tier, call.cached].add(call)
        if None in (call.input_tokens, call.output_tokens):
            self._uncounted.add(call.cached)
        if call.phase == "ingest":
            self.ingested["cached" if call.cached else "paid"] += call.input_tokens or 0

    @property
    def dollars(self) -> float | None:
        return self._price({False})

    @property
    def usage(self) -> Usage:
        paid = [tally for (*_, cached), tally in self._tallies.items() if not cached]
        is_counted = False not in self._uncounted
        return Usage(
            calls=round(sum(tally.calls for tally in paid)),
            cached_calls=round(sum(t.calls for (*_, cached), t in self._tallies.items() if cached)),
            input_tokens=round(sum(tally.read for tally in paid)) if is_counted else None,
            output_tokens=round(sum(tally.written for tally in paid)) if is_counted else None,
            cost=self.dollars,
            uncached_cost=self._price({False, True}),
        )

    def _price(self, cached: set[bool]) -> float | None:
        """The price of paid calls (False), cached ones (True) or both. None if any is unknown."""
        tallies = list(self._tallies.items())
        prices = [tally.price(model, tier) for (model, tier, c), tally in tallies if c in cached]
        return None if None in prices or cached & self._uncounted else sum(filter(None, prices))


def usage_by_phase(calls: Iterable[Call]) -> dict[str, Usage]:
    meters = map_reduce(calls, lambda call: call.phase, reducefunc=Meter)
    return {phase: meters[phase].usage for phase in (*PHASES, *meters) if phase in meters}


def notes(calls: Sequence[Call]) -> Iterator[Note]:
    if cut := sum(bool(call.cut) for call in calls):
        yield Note.flaw(
            "prompts cut",
            f"the server read only a fraction of {counted(cut, 'prompt')}. Make a new run.",
        )
    replies = [call for call in calls if call.phase != "check"]
    if cached := sum(call.cached for call in replies):
        yield Note.remark(f"{cached:,} of {len(replies):,} model replies came from the cache.")
    for model, name in sorted({(call.model, name) for call in calls for name in call.without}):
        yield Note.remark(
            f'{model} takes tools only with reasoning_effort="none", and was given them so.'
            if name == NO_REASONING
            else f"{model} rejects {name}, and was used without it."
        )
    if lost := sum(call.estimated for call in calls):
        yield Note.remark(
            f"{counted(lost, 'call')} timed out or gave no reply. The bill counts their "
            "prompts by size, and the server may have charged for output too."
        )
