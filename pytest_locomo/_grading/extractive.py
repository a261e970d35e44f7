"""An answerer with no model: it quotes the line that best fits the question."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache

from .._model import Memory
from .language import NUMBERS, WEEKDAYS, keywords
from .periods import periods_of

DECLINE = "The conversation does not say."
_ASKS_WHEN = re.compile(r"^when\b|\b(?:what|which) (?:date|month|year)\b", re.I)
_DAYS_AWAY = {"yesterday": -1, "last night": -1, "tomorrow": 1}
_RANK_PENALTY = 0.15  # The backend's order counts, or a worse backend would score the same.


def answer(question: str, memories: Sequence[Memory]) -> str:
    asked = keywords(question)
    best_fit, best = 0.0, None
    for rank, memory in enumerate(memories):
        for line, words in _lines(memory.text):
            fit = len(asked & words) / (1 + _RANK_PENALTY * rank)
            if fit > best_fit:
                best_fit, best = fit, (line, memory.time)
    if best is None:
        return DECLINE
    line, time = best
    for period in periods_of(time or line) if _ASKS_WHEN.search(question) else ():
        if period.has_year and period.days == 1:
            return _when(line.lower(), period.first)
    return line


@lru_cache(maxsize=4096)
def _lines(text: str) -> list[tuple[str, frozenset[str]]]:
    return [(line, keywords(line)) for line in text.splitlines()]


def _when(line: str, said: date) -> str:
    """The time that a line speaks of, given when it was said."""
    if match := re.search(r"\b(last|next) (week(?:end)?|month|year)\b", line):
        step = 1 if match[1] == "next" else -1
        if match[2] == "year":
            return str(said.year + step)
        if match[2] == "month":
            return f"{said.replace(day=15) + timedelta(days=30 * step):%B %Y}"
        return f"The {match[2]} {'after' if step > 0 else 'before'} {_day(said)}"
    days = next((days for phrase, days in _DAYS_AWAY.items() if phrase in line), 0)
    if (match := re.search(r"\b(\w+) days ago\b", line)) and match[1] in NUMBERS:
        days = -NUMBERS[match[1]]
    elif match := re.search(rf"\blast ({'|'.join(WEEKDAYS)})\b", line):
        days = -((said.weekday() - WEEKDAYS.index(match[1])) % 7 or 7)
    return _day(said + timedelta(days=days))


def _day(time: date) -> str:
    return f"{time.day} {time:%B %Y}"
