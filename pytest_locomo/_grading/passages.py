"""Retrieved text, cut into passages short enough that words in one belong together."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property, lru_cache

from .._model import Memory
from .language import keywords
from .periods import Period, find_periods

Words = frozenset[str]
_LENGTH = 60  # In words. Each passage overlaps half of the one before it.
_keywords_of_word = lru_cache(maxsize=50_000)(keywords)


def words_of(text: str) -> Words:
    return Words().union(*map(_keywords_of_word, text.split()))


def share(found: Words, wanted: Words) -> float:
    return len(found & wanted) / len(wanted) if wanted else 0.0


class Passage:
    def __init__(self, words: list[str], memory: Memory) -> None:
        self.words = Words().union(*map(_keywords_of_word, words))
        self.memory = memory
        self._text = " ".join(words)

    @cached_property
    def periods(self) -> list[Period]:
        """The dates that it names, or else those of its heading, and its memory's own."""
        named = find_periods(self._text)[0] or _periods(self.memory.text.partition("\n")[0][:200])
        time = self.memory.time
        if isinstance(time, datetime):
            return [*named, Period(time.date(), time.date())]
        return [*named, *_periods(time or "")]


class Passages:
    """Cuts each memory once, since one conversation's searches return the same ones often."""

    def __init__(self) -> None:
        self._cut: dict[Memory, list[Passage]] = {}

    def of(self, memories: Iterable[Memory]) -> Iterator[Passage]:
        for memory in memories:
            if (passages := self._cut.get(memory)) is None:
                words, step = memory.text.split(), _LENGTH // 2
                starts = range(0, max(len(words) - step, 1), step)
                passages = [Passage(words[start : start + _LENGTH], memory) for start in starts]
                self._cut[memory] = passages
            yield from passages


@lru_cache(maxsize=256)
def _periods(text: str) -> list[Period]:
    return find_periods(text)[0]
