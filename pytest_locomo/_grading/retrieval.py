"""How well a search found the evidence, apart from what the answerer made of it."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from .._model import Conversation, Memory

Level = Literal["turn", "session", "model"]
METRICS = ("hit", "recall", "precision", "mrr", "ndcg")


@dataclass(frozen=True, slots=True)
class Retrieval:
    scores: dict[str, float]
    relevant: list[int]
    """The places of the memories that hold evidence."""
    missed: list[str]
    """The evidence turns that no memory came from."""


class SourceMap:
    """The ids that a conversation's memories may name."""

    def __init__(self, conversation: Conversation) -> None:
        self._sessions = {session.id for session in conversation.sessions}
        self._session_of = {t.id: s.id for s in conversation.sessions for t in s.turns}

    def levels(self, memory: Memory) -> set[Level]:
        if any(source in self._session_of for source in memory.sources):
            return {"turn"}
        return set() if self._sessions.isdisjoint(memory.sources) else {"session"}

    def measure(
        self, memories: Sequence[Memory], evidence: Sequence[str], level: Level, k: int
    ) -> Retrieval:
        def unit(source: str) -> str:
            return self._session_of.get(source, source) if level == "session" else source

        wanted = set(map(unit, evidence))
        holds = [
            wanted.intersection(map(unit, m.sources) if level == "session" else m.sources)
            for m in memories
        ]
        first_ranks: dict[str, int] = {}
        for rank, held in enumerate(holds, 1):
            for item in held:
                first_ranks.setdefault(item, rank)
        relevant = [place for place, held in enumerate(holds) if held]
        scores = _ranking(relevant, first_ranks.values(), len(wanted), k)
        return Retrieval(
            scores | {"recall": len(first_ranks) / len(wanted)},
            relevant,
            [turn for turn in evidence if unit(turn) not in first_ranks],
        )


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
    """Evidence that shares a memory takes the places after it, so a chunk gains no extra."""
    total, place = 0.0, 0
    for rank in sorted(ranks):
        place = max(rank, place + 1)
        total += 1 / math.log2(place + 1)
    return total
