import math
import re
import unicodedata
from array import array
from collections import defaultdict
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import Stemmer
from bm25s.stopwords import STOPWORDS_EN

from pytest_locomo import Conversation, Memory, SetupError, Turn
from pytest_locomo._workload import LocalWorkload

from ._support import BuiltIn, day, versions

_STOP_WORDS = frozenset(STOPWORDS_EN)
_K1, _B = 1.5, 0.75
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


class _Index:
    """Gives the scores of bm25s, whose own index would have to be rebuilt for each new session."""

    def __init__(self) -> None:
        self._passages: list[_Passage] = []
        self._lengths = array("i")
        self._occurrences: dict[str, array[int]] = defaultdict(lambda: array("i"))

    def add(self, terms: list[str], passage: _Passage) -> None:
        place = len(self._passages)
        self._passages.append(passage)
        self._lengths.append(len(terms))
        for term in terms:
            self._occurrences[term].append(place)

    def best(self, terms: list[str], limit: int) -> list[_Passage]:
        if not (known := [self._occurrences[t] for t in terms if t in self._occurrences]):
            return []
        total, lengths = len(self._passages), np.array(self._lengths)
        damping = _K1 * (1 - _B + _B * lengths / lengths.mean())
        # Rounded to 32 bits where bm25s rounds, and sorted stably, so that ties always fall alike.
        scores = np.zeros(total, np.float32)
        for places in known:
            counts = np.bincount(places, minlength=total)
            holders = np.count_nonzero(counts)
            rarity = np.float32(math.log(1 + (total - holders + 0.5) / (holders + 0.5)))
            scores += (rarity * (counts / (damping + counts))).astype(np.float32)
        (found,) = scores.nonzero()
        ranked = found[(-scores[found]).argsort(kind="stable")[:limit]]
        return [self._passages[place] for place in ranked.tolist()]


class _Workload(LocalWorkload):
    tried_on = 20  # Indexing takes time, and what a search returns is much the same size in all.


class BM25(BuiltIn):
    """Keyword search over single turns. Needs nothing.

    With ``window``, a turn is returned with that many neighbours on each side.
    """

    ingest_options = ("window",)
    _workload = _Workload

    def __init__(self, window: int = 0) -> None:
        if window < 0:
            raise SetupError(f"bm25's window is {window}. Make it 0 or more.")
        self._window = window
        stem = Stemmer.Stemmer("english", 0).stemWord
        # The stemmer's own cache is too small for a long history, and slow to make room.
        self._term = lru_cache(_CACHED_STEMS)(
            lambda word: "" if len(word) < 2 or word in _STOP_WORDS else stem(word)
        )
        self._indexes: dict[str, _Index] = {}

    def start(self) -> dict[str, str]:
        return versions("bm25s")

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        index = self._indexes.setdefault(namespace, _Index())
        for session in conversation.sessions:
            turns, date = tuple(session.turns), day(session.time)
            for place, turn in enumerate(turns):
                terms = self._terms(f"{turn.speaker} {turn.text} {turn.caption or ''} {date}")
                around = turns[max(place - self._window, 0) : place + self._window + 1]
                index.add(terms, _Passage(session.time, around))

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        index = self._indexes.get(namespace)
        return [found.memory() for found in index.best(self._terms(query), limit)] if index else []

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
        # For ASCII, a table finds the same words as the pattern does, and much faster.
        words = text.translate(_GAPS).split() if text.isascii() else _WORD.findall(text)
        return [*filter(None, map(self._term, words)), *pieces]
