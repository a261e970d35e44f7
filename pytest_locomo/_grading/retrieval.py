"""How well a search found the evidence, going by the sources that its memories name."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .._model import Conversation, Memory

Level = Literal["turn", "session", "model"]
_LEAST_TEXT = 0.25  # Of the text that it cites, for a memory that cites most of a conversation.
_FEWEST_TURNS = 10  # One sentence can well sum up fewer.


@dataclass(frozen=True, slots=True)
class Retrieval:
    scores: dict[str, float]
    relevant: list[int]
    """The places of the memories that hold evidence."""
    missed: list[str]
    """The evidence turns that no memory came from."""


@dataclass(frozen=True, slots=True)
class Citation:
    """The known turns and sessions that a memory names. A turn names its session too."""

    turns: frozenset[str] = frozenset()
    sessions: frozenset[str] = frozenset()
    inflated: bool = False
    """It named far more than its text can hold, so nothing that it named counts."""

    @property
    def level(self) -> Level | None:
        return "turn" if self.turns else "session" if self.sessions else None


class SourceMap:
    """The ids that a conversation's memories may name."""

    def __init__(self, conversation: Conversation) -> None:
        self._turns_of = {s.id: [turn.id for turn in s.turns] for s in conversation.sessions}
        self._session_of = {t.id: s.id for s in conversation.sessions for t in s.turns}
        self._sizes = {t.id: len(t.text) for s in conversation.sessions for t in s.turns}
        self.characters = sum(self._sizes.values())
        self._citations: dict[tuple[Sequence[str], int], Citation] = {}

    def citation(self, memory: Memory) -> Citation:
        key = memory.sources, len(memory.text)  # All that a citation depends on.
        if (found := self._citations.get(key)) is None:
            found = self._citations[key] = self._read(memory)
        return found

    def session_of(self, turn: str) -> str:
        return self._session_of.get(turn, turn)

    def cites(self, citations: Iterable[Citation], turn: str) -> bool:
        session = self.session_of(turn)
        return any(turn in c.turns if c.turns else session in c.sessions for c in citations)

    def _overstates(self, turns: Collection[str], characters: int) -> bool:
        """Whether so little text cannot stand for these turns, which are most of them all."""
        return (
            len(turns) > max(len(self._sizes) / 2, _FEWEST_TURNS)
            and len(set(map(self.session_of, turns))) > 1
            and characters < _LEAST_TEXT * sum(self._sizes[turn] for turn in turns)
        )

    def measure(
        self,
        citations: Sequence[Citation],
        evidence: Sequence[str],
        level: Level,
        k: int,
        sessions: Collection[str] = (),
    ) -> Retrieval | None:
        """Score one search. ``sessions`` are evidence that the dataset names without a turn."""
        by_turn = level == "turn"
        units = {turn: turn if by_turn else self.session_of(turn) for turn in evidence}
        if not (wanted := {*units.values(), *(() if by_turn else sessions)}):
            return None
        first_ranks: dict[str, int] = {}
        relevant = []
        for place, citation in enumerate(citations):
            named = citation.turns if by_turn else citation.sessions
            if not wanted.isdisjoint(named):
                relevant.append(place)
                first_ranks = dict.fromkeys(wanted & named, place + 1) | first_ranks
        recall = len(first_ranks) / len(wanted)
        scores = _ranking(relevant, first_ranks.values(), len(wanted), k)
        return Retrieval(
            scores | {"recall": recall, "recall_all": float(recall == 1)},
            relevant,
            [turn for turn in evidence if units[turn] not in first_ranks],
        )

    def _read(self, memory: Memory) -> Citation:
        turns = frozenset(source for source in memory.sources if source in self._session_of)
        # A memory of one turn may name its session too, which claims no more than that turn.
        named = () if turns else self._turns_of.keys() & memory.sources
        claimed = turns or [turn for session in named for turn in self._turns_of[session]]
        if self._overstates(claimed, len(memory.text)):
            return Citation(inflated=True)
        return Citation(turns, frozenset(named or map(self.session_of, turns)))


def judged(relevant: Sequence[int], k: int) -> Retrieval:
    """From a model's opinion. Recall needs to know what was not found, so there is none."""
    ranks = [place + 1 for place in relevant]
    return Retrieval(_ranking(relevant, ranks, max(len(ranks), 1), k), list(relevant), [])


def _ranking(
    relevant: Sequence[int], ranks: Collection[int], wanted: int, k: int
) -> dict[str, float]:
    ideal = _gain(range(1, min(wanted, k) + 1))
    return {
        "hit": float(bool(relevant)),
        "precision": len(relevant) / k,
        "mrr": 1 / min(ranks) if ranks else 0.0,
        "ndcg": min(_gain(ranks) / ideal, 1.0),
    }


def _gain(ranks: Iterable[int]) -> float:
    """Discounted gain. Several turns in one memory count as if they stood one after another."""
    total, place = 0.0, 0
    for rank in sorted(ranks):
        place = max(rank, place + 1)
        total += 1 / math.log2(place + 1)
    return total
