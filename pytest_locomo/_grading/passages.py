"""Retrieved text, cut into passages short enough that words in one belong together."""

import re
from datetime import datetime
from functools import cached_property, lru_cache

from . import unspaced
from .language import keywords, stems
from .periods import Period, periods_of

Words = frozenset[str]
_LENGTH = 60  # In words. Each passage overlaps half of the one before it.
_PIECE = rf"(?:{unspaced.OTHER_LETTER}+|{unspaced.WORD}|\d+(?:\.\d+)?)[\W_]*"


def share(found: Words, wanted: Words) -> float:
    return len(found & wanted) / len(wanted) if wanted else 0.0


def without_question(text: str, question: str) -> str:
    """The text without its repetitions of the question, even with the words in another order."""
    wanted = _all_stems(question)
    if not wanted <= _all_stems(text):  # The usual case, and a quick one.
        return text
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
    """A part of the memory whose text is ``whole``."""

    def __init__(self, text: str, whole: str, time: datetime | str | None) -> None:
        self.text = text
        self.words = keywords(text)
        self._whole = whole
        self._time = time

    @cached_property
    def periods(self) -> list[Period]:
        """Its memory's time, and the dates in its text or else in the memory's first line."""
        heading = self._whole.partition("\n")[0][:200]
        named = periods_of(self.text) or periods_of(heading)
        return [*named, *periods_of(self._time or "")]


def passages_of(text: str, time: datetime | str | None) -> list[Passage]:
    """The passages of a memory with this text and time."""
    passages = [Passage(" ".join(part), text, time) for part in _cut(text.split())]
    if any(len(passage.words) > _LENGTH for passage in passages):
        # Its words are not separated by spaces, as in a list with commas or in Chinese.
        return [Passage("".join(part), text, time) for part in _cut(_pieces(text))]
    return passages


def _cut(words: list[str]) -> list[list[str]]:
    if len(words) <= _LENGTH:
        return [words]
    step = _LENGTH // 2
    return [words[start : start + _LENGTH] for start in range(0, len(words) - step, step)]


def _pieces(text: str) -> list[str]:
    """Each word, with the spaces and punctuation that follow it."""
    return re.findall(_PIECE, unspaced.composed(text))


@lru_cache(maxsize=256)
def _all_stems(text: str) -> Words:
    return Words().union(*map(_stems, _pieces(text)))


@lru_cache(maxsize=50_000)
def _stems(piece: str) -> Words:
    return Words(stems(piece))
