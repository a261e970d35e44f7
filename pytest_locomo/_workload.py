"""How a built-in backend declares the model calls that it will make, for an estimate.

The sizes of the libraries' own prompts are means over a conversation, which
``benchmarks/estimate.py`` checks. What a model will write can only be assumed.
"""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ._llm.protocol import LOCAL_MODEL
from ._llm.tokens import in_text
from ._model import Conversation, Question, Turn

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
    shared: float = 0
    """The part of ``read`` that repeats the start of an earlier prompt, so can be cached."""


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
        return cls([list(map(size, turns)) for turns in sessions], is_chat)

    def part(self, start: int, end: int) -> "Shape":
        return Shape(self.sessions[start:end], self.is_chat)

    @property
    def turns(self) -> int:
        return sum(map(len, self.sessions))

    @property
    def tokens(self) -> int:
        return sum(map(sum, self.sessions))

    @property
    def stores(self) -> int:
        """A chat has one store. In a conversation between two people, each has their own."""
        return 1 if self.is_chat else 2

    @property
    def turn_tokens(self) -> float:
        return self.tokens / max(self.turns, 1)

    def passage_tokens(self, turns: float) -> float:
        """The size of a passage of this many turns, which states its date once."""
        return turns * (self.turn_tokens - _DATE_TOKENS) + _DATE_TOKENS

    def batches(self, size: int) -> int:
        return sum(math.ceil(len(turns) / size) for turns in self.sessions)


class Workload:
    """A backend names a subclass as its ``_workload``. Each method gives None for "unknown"."""

    names_sources = True
    """Whether its memories name their turns, so that no model has to rate them."""
    by_agent = False
    """Whether the backend writes the answers itself."""

    def __init__(self, options: Mapping[str, Any], top_k: int | None, default_top_k: int) -> None:
        self.options = options
        self.top_k = top_k or options.get("num_chunks") or default_top_k

    @property
    def applies(self) -> bool:
        """False where the options hand the calls to models that the run cannot see."""
        return True

    def ingest(self, shape: Shape) -> Iterable[Calls] | None:
        return None

    def search(self, question: Question) -> Iterable[Calls] | None:
        return None

    def context(self, shape: Shape) -> float | None:
        """The tokens of the memories that one search returns."""
        return None

    def found(self, shape: Shape, question: Question) -> float | None:
        """As ``context``, for the rare backend where that depends on the question."""
        return self.context(shape)

    def _chat(self, count: float, read: float, written: float, shared: float = 0) -> Calls:
        return Calls(self.options.get("model"), count, read, written, shared)

    def _embed(self, count: float, read: float) -> Calls:
        model = self.options.get("embedding_model") or os.environ.get("EMBEDDING_MODEL")
        if model == "local":
            model = LOCAL_MODEL
        return Calls(model or "text-embedding-3-small", count, read)


class LocalWorkload(Workload):
    """For a backend that calls no model."""

    def ingest(self, shape: Shape) -> Iterable[Calls]:
        return ()

    def search(self, question: Question) -> Iterable[Calls]:
        return ()


class EmbeddingWorkload(Workload):
    """For a backend that embeds each query."""

    def search(self, question: Question) -> Iterable[Calls]:
        # A second store embeds the same query, which then comes from the cache.
        return [self._embed(1, in_text(question.text))]

    def _turns(self, shape: Shape) -> float:
        """The tokens that a search returns where each memory is a turn."""
        return min(self.top_k, shape.turns) * (shape.turn_tokens + _DATE_TOKENS)


class ExtractingWorkload(EmbeddingWorkload):
    """For a backend whose model writes the memories."""

    def context(self, shape: Shape) -> float:
        return min(self.top_k, shape.turns) * (MEMORY_TOKENS + _DATE_TOKENS)

    def _written(self, shape: Shape) -> int:
        return shape.turns * (MEMORY_TOKENS + _WRAPPING_TOKENS)
