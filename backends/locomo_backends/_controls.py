"""The floor and the ceiling of a score. Neither is a memory system, and reports say so."""

from collections.abc import Sequence

from pytest_locomo import Backend, Conversation, Memory


class Nothing(Backend):
    """A control that remembers nothing: what the answerer scores by guessing. Needs nothing."""

    _is_control = True

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        pass

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        return []


class Oracle(Backend):
    """A control that gives exactly the evidence: what perfect retrieval scores. Needs nothing."""

    top_k = 100  # More turns than any question cites.
    _is_control = True

    def __init__(self) -> None:
        self._turns: dict[str, dict[str, Memory]] = {}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        self._turns[namespace] = {
            turn.id: Memory(str(turn), session.time, [turn.id])
            for session in conversation.sessions
            for turn in session.turns
        }

    def search(
        self, namespace: str, query: str, limit: int, evidence: Sequence[str] = ()
    ) -> list[Memory]:
        return [memory for key, memory in self._turns[namespace].items() if key in evidence][:limit]

    def forget(self, namespace: str) -> None:
        self._turns.pop(namespace, None)
