from pytest_locomo import Backend, Conversation, Memory

from ._support import dated


class FullContext(Backend):
    """No retrieval: the whole transcript for every question. Needs nothing."""

    top_k = 1
    selective = False
    ingest_options = ()

    def __init__(self) -> None:
        self._transcripts: dict[str, list[Memory]] = {}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        lines = (dated(s, turn) for s in conversation.sessions for turn in s.turns)
        sources = [turn.id for session in conversation.sessions for turn in session.turns]
        self._transcripts[namespace] = [Memory("\n".join(lines), sources=sources)]

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        return self._transcripts.get(namespace, [])

    def forget(self, namespace: str) -> None:
        self._transcripts.pop(namespace, None)
