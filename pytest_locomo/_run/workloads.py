"""The model calls that each built-in backend makes, as far as can be told without making them.

The sizes of the libraries' own prompts are means over a conversation, which
``benchmarks/estimate.py`` checks. What a model will write can only be assumed.
"""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .. import _registry
from .._backend import Backend
from .._llm.tokens import in_text
from .._model import Conversation, Question, Turn
from .plan import Plan

MEMORY_TOKENS = 25
"""An extracted memory: a sentence of about 100 characters."""
_DATE_TOKENS = 10
_WRAPPING_TOKENS = 15
"""The JSON around each memory in an extractor's reply."""


@dataclass(frozen=True)
class Calls:
    """Some calls to one model, and their tokens in all."""

    model: str | None
    """None stands for the run's answering model."""
    count: float
    read: float
    written: float = 0
    embeds: bool = False


@dataclass(frozen=True)
class Shape:
    """All of a conversation that its cost depends on."""

    sessions: list[list[int]]
    """The tokens of each turn, with its date and speaker."""
    is_chat: bool

    @classmethod
    def of(cls, conversation: Conversation) -> "Shape":
        def size(turn: Turn) -> int:
            return in_text(str(turn)) + _DATE_TOKENS

        sessions = [session.turns for session in conversation.sessions]
        is_chat = any(turn.role for turns in sessions for turn in turns)
        return cls([list(map(size, turns)) for turns in sessions if turns], is_chat)

    @property
    def turns(self) -> int:
        return sum(map(len, self.sessions))

    @property
    def tokens(self) -> int:
        return sum(map(sum, self.sessions))

    @property
    def stores(self) -> int:
        """Between people, each speaker has a store."""
        return 1 if self.is_chat else 2

    def batches(self, size: int) -> int:
        return sum(math.ceil(len(turns) / size) for turns in self.sessions)


class Workload:
    """Of a backend about which nothing is known. Each method gives None for "unknown"."""

    tried_on: float = 0
    """How many conversations to really search. Only for a backend that calls no model."""
    by_agent = False
    assumption = ""

    def __init__(self, options: Mapping[str, Any], top_k: int | None, default_top_k: int) -> None:
        self.options = options
        self.top_k = top_k or options.get("num_chunks") or default_top_k

    def ingest(self, shape: Shape) -> Iterable[Calls] | None:
        return None

    def search(self, question: Question) -> Iterable[Calls] | None:
        return None

    def context(self, shape: Shape) -> float | None:
        """The tokens of the memories that one search returns."""
        return None

    def _chat(self, count: float, read: float, written: float) -> Calls:
        return Calls(self.options.get("model"), count, read, written)

    def _embed(self, count: float, read: float) -> Calls:
        model = self.options.get("embedding_model") or os.environ.get("EMBEDDING_MODEL")
        return Calls(model or "text-embedding-3-small", count, read, embeds=True)


class _OfAgent(Workload):
    by_agent = True


class _Local(Workload):
    tried_on = math.inf

    def ingest(self, shape: Shape) -> Iterable[Calls]:
        return ()

    def search(self, question: Question) -> Iterable[Calls]:
        return ()


class _Bm25(_Local):
    tried_on = 20  # Indexing takes time, and what a search returns is much the same size in all.


class _Embedding(Workload):
    def search(self, question: Question) -> Iterable[Calls]:
        # A second store embeds the same query, which then comes from the cache.
        return [self._embed(1, in_text(question.text))]

    def _turns(self, shape: Shape) -> float:
        return min(self.top_k, shape.turns) * (shape.tokens / max(shape.turns, 1) + _DATE_TOKENS)


class _Rag(_Embedding):
    def ingest(self, shape: Shape) -> Iterable[Calls]:
        requests = math.ceil(self._chunks(shape) / self.options["batch_size"])
        return [self._embed(requests, shape.tokens)]

    def context(self, shape: Shape) -> float:
        return shape.tokens * min(self.top_k / self._chunks(shape), 1)

    def _chunks(self, shape: Shape) -> int:
        """A chunk holds whole turns, so it lacks half a turn on average."""
        size = int(self.options["chunk_size"])
        filled = max(size - shape.tokens / max(shape.turns, 1) / 2, size / 2)
        return max(math.ceil(shape.tokens / filled), 1)


class _Extracting(_Embedding):
    assumption = f"Each message is taken to leave one memory of {MEMORY_TOKENS} tokens."

    def context(self, shape: Shape) -> float:
        return min(self.top_k, shape.turns) * (MEMORY_TOKENS + _DATE_TOKENS)

    def _written(self, shape: Shape) -> int:
        return shape.turns * (MEMORY_TOKENS + _WRAPPING_TOKENS)


class _Mem0(_Extracting):
    """Each add embeds its messages, asks the model once, and embeds what that extracted."""

    _PROMPT_TOKENS = 8_800

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        if not self.options["infer"]:
            yield self._embed(shape.turns, shape.tokens)
            return
        adds = shape.stores * shape.batches(self.options["batch_size"])
        heard = shape.stores * shape.tokens
        yield self._chat(adds, adds * self._PROMPT_TOKENS + heard, self._written(shape))
        yield self._embed(2 * adds, heard + shape.turns * MEMORY_TOKENS)

    def context(self, shape: Shape) -> float:
        return super().context(shape) if self.options["infer"] else self._turns(shape)


class _Mem0Graph(_Mem0):
    """Each add asks the model twice about facts, and three times about the graph."""

    _PROMPT_TOKENS = 3_200
    _QUERY_TOKENS = 230

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        adds = shape.stores * shape.batches(self.options["batch_size"])
        heard = shape.stores * shape.tokens
        yield self._chat(5 * adds, adds * self._PROMPT_TOKENS + 4 * heard, 5 * self._written(shape))
        yield self._embed(adds, shape.turns * MEMORY_TOKENS)

    def search(self, question: Question) -> Iterator[Calls]:
        """Each speaker's graph has the model name the question's entities."""
        yield from super().search(question)
        yield self._chat(2, 2 * self._QUERY_TOKENS, 2 * MEMORY_TOKENS)


class _LangMem(_Extracting):
    """Each call follows a search of the store, and what it extracts is embedded."""

    _PROMPT_TOKENS = 2_100

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        calls = shape.batches(self.options["batch_size"] * (2 if shape.is_chat else 1))
        yield self._chat(calls, calls * self._PROMPT_TOKENS + shape.tokens, self._written(shape))
        yield self._embed(2 * calls, shape.tokens + shape.turns * MEMORY_TOKENS)


class _Graphiti(_Extracting):
    """Each turn is read several times, beside the ten before it."""

    _CALLS_A_TURN = 5
    _PROMPT_TOKENS = 1_500
    _RANKING_TOKENS = 110

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        calls = self._CALLS_A_TURN * shape.turns
        read = calls * self._PROMPT_TOKENS + 30 * shape.tokens
        yield self._chat(calls, read, 3 * self._written(shape))
        yield self._embed(3 * shape.turns, shape.turns * MEMORY_TOKENS)

    def search(self, question: Question) -> Iterator[Calls]:
        yield from super().search(question)
        if self.options["edge_reranker"] != "rrf":
            facts = self.top_k if self.options["nodes"] else 2 * self.top_k
            yield self._chat(facts, facts * self._RANKING_TOKENS, facts)


class _Signet(_Embedding):
    """For throwaway daemons, whose embeddings go through the run."""

    _PROMPT_TOKENS = 130

    def ingest(self, shape: Shape) -> Iterator[Calls]:
        stored, tokens = shape.turns, shape.tokens
        if self.options["model"]:
            stored, tokens = len(shape.sessions), shape.turns * MEMORY_TOKENS
            # The reply gives each fact as a sentence, a relation, an attribute and a question.
            yield self._chat(stored, stored * self._PROMPT_TOKENS + shape.tokens, 4 * tokens)
        if self.options["embeddings"]:
            yield self._embed(stored, tokens)

    def search(self, question: Question) -> Iterable[Calls]:
        return super().search(question) if self.options["embeddings"] else ()

    def context(self, shape: Shape) -> float:
        if not self.options["model"]:
            return self._turns(shape)
        return shape.turns * MEMORY_TOKENS * min(self.top_k / max(len(shape.sessions), 1), 1)


_BUILT_IN: dict[str, type[Workload]] = {
    **dict.fromkeys(("FullContext", "ChatGPT", "Nothing", "Oracle"), _Local),
    "BM25": _Bm25,
    "Rag": _Rag,
    "Mem0": _Mem0,
    "Mem0Graph": _Mem0Graph,
    "LangMem": _LangMem,
    "Graphiti": _Graphiti,
    "Signet": _Signet,
}


def _backend_class(plan: Plan) -> type[Backend] | None:
    """None where a fixture builds the backend."""
    name, invocation = plan.backend, plan.invocation
    if not name or invocation.overridden or not (":" in name or name in _registry.installed()):
        return None
    return _registry.find(name, invocation.folders)


def workload(plan: Plan) -> Workload:
    kind = _backend_class(plan) if plan.settings.needs_backend else None
    if not (kind and _registry.is_built_in(kind)):
        unknown = _OfAgent if kind and kind._answers_itself else Workload
        return unknown({}, plan.settings.top_k, Backend.top_k)
    options = _registry.default_options(kind) | _registry.resolve_options(kind, plan.options)
    known = _BUILT_IN.get(kind.__name__, Workload)
    # These call models that the run neither chooses nor sees.
    if (
        plan.headline == "mode=platform"
        or options.get("config")
        or (known is _Signet and not options.get("command"))
    ):
        known = Workload
    return known(options, plan.settings.top_k, kind.top_k)
