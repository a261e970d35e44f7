"""The baseline that gives the model the whole transcript."""

from pytest_locomo import Conversation, Memory
from pytest_locomo._workload import LocalWorkload, Shape

from ._common.base import BuiltIn
from ._common.turns import dated


class _FullContextWorkload(LocalWorkload):
    def context(self, shape: Shape) -> float:
        return shape.tokens


class FullContext(BuiltIn):
    """No retrieval: the whole transcript for every question. Needs nothing."""

    read_only_search = True
    top_k = 1
    selective = False
    ingest_options = ()
    _workload = _FullContextWorkload

    def __init__(self) -> None:
        self._transcripts: dict[str, list[Memory]] = {}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        lines = (dated(s, turn) for s in conversation.sessions for turn in s.turns)
        sources = [turn.id for session in conversation.sessions for turn in session.turns]
        self._transcripts.setdefault(namespace, []).append(Memory("\n".join(lines), None, sources))

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        parts = self._transcripts.get(namespace, [])
        if len(parts) > 1:  # Joined here, or each later session would copy all that came before.
            text = "\n".join(part.text for part in parts if part.text)
            parts[:] = [Memory(text, None, [source for part in parts for source in part.sources])]
        return parts.copy()

    def forget(self, namespace: str) -> None:
        self._transcripts.pop(namespace, None)
