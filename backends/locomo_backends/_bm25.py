import re
import unicodedata
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import bm25s
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from pytest_locomo import Backend, Conversation, Memory, SetupError, Turn

from ._support import day, versions

_STOP_WORDS = frozenset(STOPWORDS_EN)
_CACHED_STEMS = 50_000
_WORD = re.compile(r"\w\w+")
_GAPS = {code: chr(code) if re.match(r"\w", chr(code)) else " " for code in range(128)}
# Thai, Lao, Myanmar, Khmer, kana, Chinese characters and Hangul. Spaces do not mark their words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]+"
)


class _Passage(NamedTuple):
    time: datetime
    turns: tuple[Turn, ...]

    def memory(self) -> Memory:
        return Memory("\n".join(map(str, self.turns)), self.time, [t.id for t in self.turns])


class BM25(Backend):
    """Keyword search over single turns. Needs nothing.

    With ``window``, a turn is returned with that many neighbours on each side.
    """

    ingest_options = ("window",)

    def __init__(self, window: int = 0) -> None:
        if window < 0:
            raise SetupError(f"bm25's window is {window}. Make it 0 or more.")
        self._window = window
        stem = Stemmer.Stemmer("english", 0).stemWord
        # The stemmer's own cache is too small for a long history, and slow to make room.
        self._term = lru_cache(_CACHED_STEMS)(
            lambda word: "" if len(word) < 2 or word in _STOP_WORDS else stem(word)
        )
        self._indexes: dict[str, tuple[bm25s.BM25, list[_Passage]]] = {}

    def start(self) -> dict[str, str]:
        return versions("bm25s")

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        documents, passages = [], []
        for session in conversation.sessions:
            turns, date = tuple(session.turns), day(session.time)
            for place, turn in enumerate(turns):
                documents.append(
                    self._terms(f"{turn.speaker} {turn.text} {turn.caption or ''} {date}")
                )
                around = turns[max(place - self._window, 0) : place + self._window + 1]
                passages.append(_Passage(session.time, around))
        index = bm25s.BM25()
        index.index(documents, show_progress=False)
        self._indexes[namespace] = index, passages

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        if namespace not in self._indexes or not (terms := self._terms(query)):
            return []
        index, passages = self._indexes[namespace]
        scores = index.get_scores(terms)
        # A stable sort, so that ties fall the same way on every machine.
        best = (-scores).argsort(kind="stable")[:limit]
        return [passages[place].memory() for place in best if scores[place] > 0]

    def forget(self, namespace: str) -> None:
        self._indexes.pop(namespace, None)

    def _terms(self, text: str) -> list[str]:
        pieces: list[str] = []
        if not text.isascii() and _UNSPACED.search(text):
            # With no dictionary to find the words, each character and each pair stands for one.
            text = unicodedata.normalize("NFKC", text)
            for run in _UNSPACED.findall(text):
                pieces += (*run, *(run[start : start + 2] for start in range(len(run) - 1)))
            text = _UNSPACED.sub(" ", text)
        text = text.lower()
        # The same words either way, once single letters are dropped, but a table is much faster.
        words = text.translate(_GAPS).split() if text.isascii() else _WORD.findall(text)
        return [*filter(None, map(self._term, words)), *pieces]
