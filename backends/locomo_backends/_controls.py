"""The floor and the ceiling of a score. Neither is a memory system, and reports say so."""

from collections.abc import Sequence

from pytest_locomo import Conversation, Memory, Question
from pytest_locomo._workload import LocalWorkload, Shape

from ._common.base import BuiltIn


class _NothingWorkload(LocalWorkload):
    def context(self, shape: Shape) -> float:
        return 0


class _OracleWorkload(LocalWorkload):
    def found(self, shape: Shape, question: Question) -> float:
        return min(len(question.evidence), self.top_k) * shape.turn_tokens


class Nothing(BuiltIn):
    """A control that remembers nothing: what the answerer scores by guessing. Needs nothing."""

    read_only_search = True
    _is_control = True
    _workload = _NothingWorkload

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        pass

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        return []


class Oracle(BuiltIn):
    """A control that gives exactly the evidence: what perfect retrieval scores. Needs nothing."""

    top_k = 100  # More turns than any question cites.
    read_only_search = True
    _is_control = True
    _workload = _OracleWorkload

    def __init__(self) -> None:
        self._turns: dict[str, dict[str, tuple[int, Memory]]] = {}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        turns = self._turns.setdefault(namespace, {})
        for session in conversation.sessions:
            for turn in session.turns:
                turns[turn.id] = len(turns), Memory(str(turn), session.time, [turn.id])

    def search(
        self, namespace: str, query: str, limit: int, evidence: Sequence[str] = ()
    ) -> list[Memory]:
        turns = self._turns[namespace]
        found = dict(turns[key] for key in evidence if key in turns)
        return [found[place] for place in sorted(found)[:limit]]

    def forget(self, namespace: str) -> None:
        self._turns.pop(namespace, None)
