"""Tokens and list prices by phase, and what a report must say about its calls."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import mean

from .._llm.parameters import NO_REASONING
from .._llm.prices import Tally
from .._llm.protocol import Call
from .._notes import Note
from .._text import counted
from .report import Usage

PHASES = ("check", "ingest", "search", "relevance", "answer", "judge")


class _Total:
    """Calls added up by model and service tier. A figure is unknown if any part of it is."""

    def __init__(self) -> None:
        self._models: dict[tuple[str, str | None], Tally] = defaultdict(Tally)
        self._all_counted = True

    def add(self, call: Call) -> None:
        self._models[call.model, call.tier].add(call)
        self._all_counted &= None not in (call.input_tokens, call.output_tokens)

    @property
    def calls(self) -> int:
        return round(sum(tally.calls for tally in self._models.values()))

    @property
    def tokens(self) -> tuple[int, int] | tuple[None, None]:
        tallies = self._models.values()
        read, written = sum(t.read for t in tallies), sum(t.written for t in tallies)
        return (round(read), round(written)) if self._all_counted else (None, None)

    @property
    def dollars(self) -> float | None:
        if not self._all_counted:
            return None
        prices = [tally.price(*kind) for kind, tally in list(self._models.items())]
        return None if None in prices else sum(filter(None, prices))


class Meter:
    """A running total. Adding a call is cheap, since prices are looked up only on request."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._paid, self._all = _Total(), _Total()
        self.ingested: Counter[str] = Counter()
        """The tokens of ingestion's prompts, under "paid" or, if our cache replied, "cached"."""
        for call in calls:
            self.add(call)

    def add(self, call: Call) -> None:
        self._all.add(call)
        if not call.cached:
            self._paid.add(call)
        if call.phase == "ingest":
            self.ingested["cached" if call.cached else "paid"] += call.input_tokens or 0

    @property
    def dollars(self) -> float | None:
        return self._paid.dollars

    @property
    def usage(self) -> Usage:
        read, written = self._paid.tokens
        return Usage(
            calls=self._paid.calls,
            cached_calls=self._all.calls - self._paid.calls,
            input_tokens=read,
            output_tokens=written,
            cost=self._paid.dollars,
            uncached_cost=self._all.dollars,
        )


def usage_by_phase(calls: Iterable[Call]) -> dict[str, Usage]:
    meters: dict[str, Meter] = defaultdict(Meter)
    for call in calls:
        meters[call.phase].add(call)
    phases = dict.fromkeys([*PHASES, *meters])
    return {phase: meters[phase].usage for phase in phases if phase in meters}


def notes(calls: Sequence[Call]) -> list[Note]:
    found = [*_cut_prompts(calls)]
    for model, name in sorted({(call.model, name) for call in calls for name in call.without}):
        found.append(
            Note.remark(
                f'{model} takes tools only with reasoning_effort="none", and was given them so.'
                if name == NO_REASONING
                else f"{model} rejects {name}, and was used without it."
            )
        )
    if lost := sum(call.estimated for call in calls):
        found.append(
            Note.remark(
                f"{counted(lost, 'call')} timed out or gave no reply. The bill counts their "
                "prompts by size, and the server may have charged for output too."
            )
        )
    return found


def _cut_prompts(calls: Sequence[Call]) -> Iterator[Note]:
    cuts = defaultdict(list)
    for call in calls:
        if call.cut:
            cuts[call.model].append(call.cut)
    for model, pairs in sorted(cuts.items()):
        sent, read = (mean(column) for column in zip(*pairs, strict=True))
        yield Note.warning(
            "prompts cut",
            f"the server read only a fraction of {counted(len(pairs), 'prompt')} to "
            f"{model}: {read:,.0f} tokens of about {sent:,.0f} on average. The score is not that "
            "of the whole prompts. Raise the server's context length (OLLAMA_CONTEXT_LENGTH for "
            "Ollama), then make a new run with --cache-clear.",
        )
