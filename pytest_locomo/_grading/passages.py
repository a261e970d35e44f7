"""Retrieved text, cut into passages short enough that words in one belong together."""

import re
from datetime import datetime
from functools import cached_property, lru_cache

from .._model import Memory
from . import unspaced
from .language import keywords, stems
from .periods import Period, find_periods

Words = frozenset[str]
_LENGTH = 60  # In words. Each passage overlaps half of the one before it.
_LONGEST_DATE = 64  # In characters.
_PIECE = re.compile(rf"(?:{unspaced.WORD}|\d+(?:\.\d+)?|(?:(?!{unspaced.WORD})[^\W\d_])+)[\W_]*")


def share(found: Words, wanted: Words) -> float:
    return len(found & wanted) / len(wanted) if wanted else 0.0


def size_of(text: str, time: datetime | str | None) -> int:
    """A memory's size in characters. The answerer is sent its time too, so a long one counts."""
    return len(text) + (len(time) if isinstance(time, str) and len(time) > _LONGEST_DATE else 0)


def without_question(text: str, question: str) -> str:
    """The text, less each stretch of all the question's words and no others, in any order."""
    wanted = Words().union(*map(_stems, _pieces(question)))
    kept: list[str] = []
    start, missing, is_quoted = 0, wanted, False
    for piece in _pieces(text):
        kept.append(piece)
        if not _stems(piece) <= wanted:
            start, missing = len(kept), wanted
        elif not (missing := missing - _stems(piece)):
            kept[start:], missing, is_quoted = [" "], wanted, True
    return "".join(kept) if is_quoted else text


class Passage:
    def __init__(self, text: str, memory: Memory) -> None:
        self.text = text
        self.words = keywords(text)
        self.memory = memory

    @cached_property
    def periods(self) -> list[Period]:
        """The dates that it names, or else those of its heading, and its memory's own."""
        named = find_periods(self.text)[0] or _periods(self.memory.text.partition("\n")[0][:200])
        time = self.memory.time
        if isinstance(time, datetime):
            return [*named, Period(time.date(), time.date())]
        return [*named, *_periods((time or "")[:_LONGEST_DATE])]


def passages_of(text: str, time: datetime | str | None) -> list[Passage]:
    """The passages of a memory with this text and time."""
    memory = Memory(text, time)
    passages = _cut(text.split(), " ", memory)
    if any(len(passage.words) > _LENGTH for passage in passages):
        # Something other than spaces parts its words: commas, say, or nothing in Chinese.
        return _cut(_pieces(text), "", memory)
    return passages


def _cut(words: list[str], separator: str, memory: Memory) -> list[Passage]:
    step = _LENGTH // 2
    starts = range(0, max(len(words) - step, 1), step)
    return [Passage(separator.join(words[start : start + _LENGTH]), memory) for start in starts]


def _pieces(text: str) -> list[str]:
    """Each word, with whatever parts it from the next."""
    return _PIECE.findall(unspaced.composed(text))


@lru_cache(maxsize=50_000)
def _stems(piece: str) -> Words:
    return Words(stems(piece))


@lru_cache(maxsize=256)
def _periods(text: str) -> list[Period]:
    return find_periods(text)[0]
