"""The exact rules that mark a scenario, and the story that explains a failure."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import product

from ..._grading.answerers import dated
from ..._grading.forbidden import holds
from ..._grading.inspector import FORBIDDEN
from ..._grading.judges import Attempt, RuleJudge
from ..._grading.periods import Period, find_periods
from ..._model import Marking, Memory, Question, marking
from ..._text import excerpt, spelt
from .text import text

CAUSES = MISSING, STALE, MISDATED = "value missing", "old value first", "wrong date"


@dataclass(frozen=True, slots=True, kw_only=True)
class Planted(Marking):
    """What the rules know about a question, beyond its ``forbidden`` texts."""

    values: tuple[str, ...]
    background: tuple[str, ...]
    """The ids of the turns beside the evidence that make the case, such as an earlier value."""
    outdated: str | None
    """The value that a change replaced."""
    day: date | None
    """What "yesterday" meant."""


def mark(attempt: Attempt) -> tuple[float, str]:
    question = attempt.question
    rule = text().rules.get(question.category, text().rules["stated"])
    if not (faults := _faults(attempt)):
        return 1.0, f"It keeps the rule: {rule}."
    assert question.time
    asked = f'On {spelt(question.time)} the user asked: "{question.text}"'
    story = *_planted(question).story, asked, next(iter(faults.values())), f"The rule: {rule}."
    return 0.0, "\n".join(story)


def cause(attempt: Attempt) -> str | None:
    return next(iter(_faults(attempt)), None)


def _faults(attempt: Attempt) -> dict[str, str]:
    """For each rule that the attempt breaks, its cause and a sentence. The gravest is first."""
    planted = _planted(attempt.question)
    if attempt.by_system:
        found = _Found({"The answer": Memory(attempt.answer)}, is_answer=True)
    else:
        found = _Found({f"Memory {n}": m for n, m in enumerate(attempt.memories or (), 1)})
    faults = {
        FORBIDDEN: found.unwanted(attempt.question.forbidden),
        MISSING: found.missing(planted.values),
    }
    if planted.outdated and not faults[MISSING]:
        faults[STALE] = found.stale(planted.values[0], planted.outdated)
    if planted.day and not faults[MISSING]:
        faults[MISDATED] = found.misdated(planted.values[0], planted.day)
    return {name: sentence for name, sentence in faults.items() if sentence}


def _planted(question: Question) -> Planted:
    planted = marking(question)
    assert isinstance(planted, Planted)
    return planted


JUDGE = RuleJudge("exact", 1, mark)


@dataclass(frozen=True)
class _Found:
    """What came back. Each check returns a sentence on what is wrong with it, or None."""

    memories: dict[str, Memory]
    """Best first, under names such as "Memory 1". An answer is checked as one memory."""
    is_answer: bool = False

    def unwanted(self, values: Sequence[str]) -> str | None:
        for (name, memory), value in product(self.memories.items(), values):
            if holds(memory.text, value):
                return f"{name} gave away {value}: {self._quote(name, value)}"
        return None

    def missing(self, values: Sequence[str]) -> str | None:
        if not (absent := " or ".join(value for value in values if not self._holders(value))):
            return None
        if not self.memories:
            return "The search returned nothing."
        first = self._quote(next(iter(self.memories)))
        if self.is_answer:
            return f"The answer did not have {absent}: {first}"
        return f"No memory had {absent}. The first of {len(self.memories)} was: {first}"

    def stale(self, new: str, old: str) -> str | None:
        current = self._holders(new)
        times = [time for name in current if (time := _time(self.memories[name]))]
        for name, memory in self.memories.items():
            if name in current:
                return None
            if not holds(memory.text, old):
                continue
            own_time = _time(memory)
            if not (own_time and times and own_time < max(times)):
                return (
                    f"{name} had the old value, {old}, above {new} in {current[0].lower()}, and no "
                    f"times showed which is newer: {self._quote(name, old)}"
                )
        return None

    def misdated(self, value: str, day: date) -> str | None:
        # A memory may leave it to its reader to work out "yesterday", but an answer may not.
        right = Period(day, day if self.is_answer else day + timedelta(days=1))
        holders = self._holders(value)
        if any(named.overlaps(right) for name in holders for named in _days(self.memories[name])):
            return None
        quote = self._quote(holders[0], value)
        return f"{holders[0]} had {value}, but did not date it to {spelt(day)}: {quote}"

    def _holders(self, value: str) -> list[str]:
        return [name for name, memory in self.memories.items() if holds(memory.text, value)]

    def _quote(self, name: str, value: str = "") -> str:
        """The memory in quotes, with its time. A long one is cut to the part around the value."""
        memory = self.memories[name]
        return f'"{dated(replace(memory, text=excerpt(memory.text, value)))}"'


def _days(memory: Memory) -> list[Period]:
    """The single days that its time and its text name, in that order."""
    periods, _ = find_periods(dated(memory))
    return [period for period in periods if period.days == 1]


def _time(memory: Memory) -> datetime | None:
    """Its time, or else the first date in its text. Zones are dropped, as sessions have none."""
    with suppress(ValueError):
        return datetime.fromisoformat(str(memory.time)).replace(tzinfo=None)
    days = (period.first for period in _days(memory) if period.has_year)
    return next((datetime(day.year, day.month, day.day) for day in days), None)
