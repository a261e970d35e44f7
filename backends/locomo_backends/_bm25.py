"""BM25, the keyword baseline that needs no model and no server."""

import math
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache

import numpy as np
import Stemmer

from pytest_locomo import Conversation, Memory, SetupError, Turn
from pytest_locomo._workload import LocalWorkload, Shape

from ._common.base import BuiltIn
from ._common.turns import day

_STOP_WORDS = frozenset(  # Lucene's English list, which bm25s uses too.
    re.findall(
        r"\w+",
        "a an and are as at be but by for if in into is it no not of on or such that the their "
        "then there these they this to was will with",
    )
)
_K1, _B = 1.5, 0.75
_CACHED_STEMS = 50_000
_WORD = re.compile(r"\w\w+")
_GAPS = {code: chr(code) if re.match(r"\w", chr(code)) else " " for code in range(128)}
# Thai, Lao, Myanmar, Khmer, kana, Chinese characters and Hangul. Spaces do not mark their words.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]+"
)
_Weights = tuple[np.ndarray, np.ndarray]
"""The places of the passages that hold a term, and what it adds to the score of each."""


class _TermIndex:
    """Gives the scores of bm25s, whose own index would have to be rebuilt for each new session.

    It rounds to 32 bits where bm25s does, and sorts stably, so that ties always fall alike.
    """

    def __init__(self) -> None:
        self._passages: list[tuple[datetime, Sequence[Turn]]] = []
        self._lengths = array("i")
        self._occurrences: dict[str, array[int]] = defaultdict(lambda: array("i"))
        self._weights: dict[str, _Weights] = {}
        self._memories: dict[int, Memory] = {}

    def add(self, terms: list[str], time: datetime, turns: Sequence[Turn]) -> None:
        place = len(self._passages)
        self._passages.append((time, turns))
        self._lengths.append(len(terms))
        self._weights.clear()
        for term in terms:
            self._occurrences[term].append(place)

    def best(self, terms: list[str], limit: int) -> list[Memory]:
        known = [term for term in terms if term in self._occurrences]
        if new := set(known).difference(self._weights):
            self._weigh(new)
        scores = np.zeros(len(self._passages), np.float32)
        for places, weights in map(self._weights.__getitem__, known):
            scores[places] += weights
        (found,) = scores.nonzero()
        ranked = found[(-scores[found]).argsort(kind="stable")[:limit]]
        return list(map(self._memory, ranked.tolist()))

    def _weigh(self, terms: Iterable[str]) -> None:
        total, lengths = len(self._passages), np.array(self._lengths)
        damping = _K1 * (1 - _B + _B * lengths / (lengths.sum() / total))
        for term in terms:
            everywhere = np.bincount(self._occurrences[term])
            (places,) = everywhere.nonzero()
            counts, holders = everywhere[places], len(places)
            rarity = np.float32(math.log(1 + (total - holders + 0.5) / (holders + 0.5)))
            weights = rarity * (counts / (damping[places] + counts))
            self._weights[term] = places, weights.astype(np.float32)

    def _memory(self, place: int) -> Memory:
        if place not in self._memories:
            time, turns = self._passages[place]
            text = "\n".join(map(str, turns))
            self._memories[place] = Memory(text, time, [turn.id for turn in turns])
        return self._memories[place]


class _BM25Workload(LocalWorkload):
    def context(self, shape: Shape) -> float:
        session = shape.turns / max(len(shape.sessions), 1)
        turns_a_memory: float = min(2 * self.options["window"] + 1, session)
        return min(self.top_k, shape.turns) * shape.passage_tokens(turns_a_memory)


class BM25(BuiltIn):
    """Keyword search over single turns. Needs nothing.

    With ``window``, a turn is returned with that many neighbours on each side.
    """

    read_only_search = True
    ingest_options = ("window",)
    _workload = _BM25Workload

    def __init__(self, window: int = 0) -> None:
        if window < 0:
            raise SetupError(f"bm25's window is {window}. Make it 0 or more.")
        self._window = window
        stem = Stemmer.Stemmer("english", 0).stemWord
        # The stemmer's own cache is too small for a long history, and slow to make room.
        self._term = lru_cache(_CACHED_STEMS)(
            lambda word: "" if len(word) < 2 or word in _STOP_WORDS else stem(word)
        )
        self._indexes: dict[str, _TermIndex] = {}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        index = self._indexes.setdefault(namespace, _TermIndex())
        for session in conversation.sessions:
            turns, date = tuple(session.turns), day(session.time)
            for place, turn in enumerate(turns):
                terms = self._terms(f"{turn.speaker} {turn.text} {turn.caption or ''} {date}")
                around = turns[max(place - self._window, 0) : place + self._window + 1]
                index.add(terms, session.time, around)

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        index = self._indexes.get(namespace)
        return index.best(self._terms(query), limit) if index else []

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
