import re

import bm25s
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from pytest_locomo import Backend, Conversation, Memory

from ._support import day, versions

_STOP_WORDS = frozenset(STOPWORDS_EN)


class BM25(Backend):
    """Keyword search over single turns. Needs nothing."""

    def __init__(self) -> None:
        self._stemmer = Stemmer.Stemmer("english")
        self._indexes: dict[str, tuple[bm25s.BM25, list[Memory]]] = {}

    def start(self) -> dict[str, str]:
        return versions("bm25s")

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        turns = [
            (session.time, turn) for session in conversation.sessions for turn in session.turns
        ]
        index = bm25s.BM25()
        texts = [f"{t.speaker} {t.text} {t.caption or ''} {day(time)}" for time, t in turns]
        index.index(list(map(self._terms, texts)), show_progress=False)
        self._indexes[namespace] = index, [Memory(str(t), time, [t.id]) for time, t in turns]

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        if namespace not in self._indexes or not (terms := self._terms(query)):
            return []
        index, memories = self._indexes[namespace]
        scores = index.get_scores(terms)
        # A stable sort, so that ties fall the same way on every machine.
        best = (-scores).argsort(kind="stable")[:limit]
        return [memories[place] for place in best if scores[place] > 0]

    def forget(self, namespace: str) -> None:
        self._indexes.pop(namespace, None)

    def _terms(self, text: str) -> list[str]:
        words = [word for word in re.findall(r"\w\w+", text.lower()) if word not in _STOP_WORDS]
        return list(self._stemmer.stemWords(words))
