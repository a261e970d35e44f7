"""One search, as soon as it is made: how much of it is used, and whether that was enough.

The report scores searches once the run is over. A test needs its own outcome before that.
"""

from collections.abc import Sequence
from functools import lru_cache

from .._benchmarks.base import Dataset
from .._grading.evidence import EvidenceFinder
from .._grading.retrieval import Level
from .._model import Memory, Question, marking
from .searches import amount_covered

_CONVERSATIONS_KEPT = 16  # Questions come mostly in order, and a conversation may be large.


class Contexts:
    def __init__(self, dataset: Dataset) -> None:
        self._finder = lru_cache(_CONVERSATIONS_KEPT)(
            lambda key: EvidenceFinder(dataset.conversations[key])
        )

    def within(self, room: int, question: Question, found: Sequence[Memory]) -> tuple[Memory, ...]:
        """The first ``room`` characters. A memory that is cut cites only the turns left in it."""
        kept = []
        for memory in found:
            if (room := room - len(memory.text)) >= 0:
                kept.append(memory)
                continue
            if text := memory.text[:room]:
                turns = self._finder(question.conversation).turns
                left = [key for key in memory.sources if key in turns and turns[key].text in text]
                kept.append(Memory(text, memory.time, left))
            break
        return tuple(kept)

    def lacking(self, question: Question, found: Sequence[Memory]) -> tuple[str, ...] | None:
        """What a failed test says of the search: its recall and missed turns, or its coverage.

        There are no lines if it found enough, and None if neither can be measured.
        """
        finder = self._finder(question.conversation)
        citations = list(map(finder.sources.citation, found))
        levels = {citation.level for citation in citations}
        if not found or any(levels):
            level: Level = "session" if "session" in levels and "turn" not in levels else "turn"
            sessions = marking(question).sessions
            if search := finder.sources.measure(citations, question.evidence, level, 1, sessions):
                recall = search.scores["recall"]
                missed = (f"missed:   {key} {finder.turns.get(key, '')}" for key in search.missed)
                return () if recall == 1 else (f"recall:   {recall:.0%}", *missed)
        coverage = finder.coverage.score(finder.coverage.need(question), found)
        if coverage is None:
            return None
        return () if amount_covered(coverage) == "all" else (f"coverage: {coverage:.0%}",)
