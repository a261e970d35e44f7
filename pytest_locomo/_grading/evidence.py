"""Which evidence a search found, and whether the rest was lost in storing or in searching.

The shares of words below were chosen on LoCoMo's turns and on its model-written observations,
whose true sources are known. benchmarks/evidence.py measures them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from .._model import Conversation, Memory, Question, Turn
from .coverage import Coverage, Evidence, Need
from .language import SENTENCE_END, keywords
from .passages import Passage, share
from .retrieval import SourceMap

_LONGEST_QUERY = 2000  # In characters. Embedding models refuse a whole pasted document.
_NEARLY_AS_LIKELY = 0.8
_SHORT_REMARK = 40  # In characters.


class EvidenceFinder:
    """For one conversation. A memory is traced by its sources if it has any, else by its text."""

    def __init__(self, conversation: Conversation) -> None:
        self.sources = SourceMap(conversation)
        self.coverage = Coverage(conversation)
        self.turns = {t.id: t for session in conversation.sessions for t in session.turns}

    def holders(self, need: Need, memories: Sequence[Memory]) -> dict[str, list[int]]:
        """For each evidence turn, the places of the memories whose text has what is needed of it.

        Where a memory cites the turn, a few of its words are enough, and one place is given at
        most, since the sources say which memories are relevant. Otherwise it takes more words.
        """
        citations = list(map(self.sources.citation, memories))
        found = {}
        for evidence in need.evidence:
            cited = self.sources.cites(citations, evidence.turn.id)
            rule = _survives if cited else _shows
            places = (
                place
                for place, memory in enumerate(memories)
                if cited or not citations[place].level
                if _quotes_all(memory, evidence.turn)
                or any(rule(need, evidence, p) for p in self.coverage.passages(need, [memory]))
            )
            found[evidence.turn.id] = list(islice(places, 1 if cited else None))
        return found

    def missed(self, question: Question, memories: Sequence[Memory]) -> list[Turn]:
        """The evidence turns that the question's own search did not find."""
        held = self.holders(self.coverage.need(question), memories)
        citations = list(map(self.sources.citation, memories))
        lacking = (key for key, places in held.items() if not places)
        return [self.turns[key] for key in lacking if not self.sources.cites(citations, key)]

    def query(self, turn: Turn) -> str:
        """What to search for, to see whether the turn was stored."""
        return str(turn)[:_LONGEST_QUERY]

    def holds(self, turn: Turn, memories: Sequence[Memory]) -> bool:
        """Whether any of the memories, found by searching for ``query(turn)``, came from it."""
        citations = map(self.sources.citation, memories)
        if self.sources.cites(citations, turn.id) or any(_quotes(m, turn) for m in memories):
            return True
        texts = (memory.text for memory in memories if not self.sources.citation(memory).level)
        return any(self._came_from(turn, s) for text in texts for s in SENTENCE_END.split(text))

    def _came_from(self, turn: Turn, sentence: str) -> bool:
        """Whether the turn explains the sentence's rarer words about as well as any turn does."""
        index = self._turns_with_word
        words = [word for word in keywords(sentence) if word in index]
        if sum(turn.id in index[word] for word in words) < 2:
            return False
        explained: dict[str, float] = defaultdict(float)
        shared: Counter[str] = Counter()
        for word in sorted(words):
            rarity = math.log(1 + len(self.turns) / len(index[word]))
            shared.update(index[word])
            for key in index[word]:
                explained[key] += rarity
        own = explained.pop(turn.id)
        if any(shared[key] == len(words) for key in explained):
            return False  # It may as well be a quotation of that other turn.
        return own >= _NEARLY_AS_LIKELY * max(explained.values(), default=0)

    @cached_property
    def _turns_with_word(self) -> dict[str, set[str]]:
        index = defaultdict(set)
        for turn in self.turns.values():
            for word in keywords(str(turn)):
                index[word].add(turn.id)
        return dict(index)


def _quotes(memory: Memory, turn: Turn) -> bool:
    """Whether it has the turn word for word. A short remark could be anyone's."""
    return (turn.text if len(turn.text) > _SHORT_REMARK else str(turn)) in memory.text


def _quotes_all(memory: Memory, turn: Turn) -> bool:
    """A memory that left out the image's caption may have left out the fact."""
    return _quotes(memory, turn) and (not turn.caption or turn.caption in memory.text)


def _survives(need: Need, evidence: Evidence, passage: Passage) -> bool:
    """Whether a passage keeps half of the turn's gold words, or else some of its other words."""
    words, turn = passage.words, evidence.words
    if fact := need.fact(evidence):
        return share(words, fact) >= 0.5
    clue = turn & need.words
    return len(words & turn) > 2 or (len(words & clue) > 1 and share(words, clue) >= 0.5)


def _shows(need: Need, evidence: Evidence, passage: Passage) -> bool:
    """Whether a passage that cites nothing has enough words to have come from the turn."""
    words, turn = passage.words, evidence.words
    clue = share(words, turn & need.words)
    if fact := need.fact(evidence):
        return share(words, fact) >= 0.6 and clue >= 0.7
    if share(words, turn) >= 0.8:
        return True
    # Any search returns the question's words, so only the date or the turn's others are proof.
    others = words - need.words
    from_turn = len(others & turn) > 2 and share(turn, others) >= 0.3
    return clue >= 0.6 and (from_turn or (bool(need.dates) and need.date_credit(passage) > 0))
