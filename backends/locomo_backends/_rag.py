"""The baseline that searches chunks of the transcript by embedding."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from more_itertools import constrained_batches, sliced
from numpy.typing import NDArray
from pydantic import Field

from pytest_locomo import Conversation, Memory
from pytest_locomo._workload import Calls, EmbeddingWorkload, Shape

from ._common.base import BuiltIn, one_at_a_time
from ._common.models import (
    EmbeddingModel,
    append_memories,
    choose_embedding_model,
    embed,
    read_memories,
)
from ._common.stores import OpenStores
from ._common.turns import dated

_CHARACTERS_A_TOKEN = 4  # No tokenizer fits every server, and tiktoken's needs a download.
_REQUEST_TOKENS = 100_000  # OpenAI takes 300,000 in one request.
Vectors = NDArray[np.float32]


class _VectorIndex:
    def __init__(self) -> None:
        self.chunks: list[Memory] = []
        self._parts: list[Vectors] = []

    def extend(self, chunks: Sequence[Memory], vectors: Vectors) -> None:
        """The first of these replaces the last chunk so far, which it continues."""
        self.chunks[-1:] = chunks
        self._parts[-1:] = [*(last[:-1] for last in self._parts[-1:]), vectors]

    def nearest(self, vector: Vectors, limit: int) -> list[Memory]:
        if len(parts := self._parts) > 1:
            self._parts = [np.concatenate(parts)]
        order = np.argsort(-(self._parts[0] @ vector), kind="stable")
        return [self.chunks[place] for place in order[:limit]]


class _RagWorkload(EmbeddingWorkload):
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


@dataclass
class Rag(BuiltIn):
    """The transcript's nearest chunks by cosine. Needs OPENAI_API_KEY, for embeddings."""

    chunk_size: Annotated[int, Field(gt=0, le=8000, description="Tokens, of 4 characters")] = 500
    num_chunks: Annotated[int, Field(gt=0, description="The default of --locomo-top-k")] = 1
    batch_size: Annotated[int, Field(gt=0, le=2048, description="Chunks in one request")] = 64
    embedding_model: EmbeddingModel = None

    persistent = True
    read_only_search = True
    concurrency = 64
    top_k = 1
    ingest_options = ("chunk_size", "embedding_model")
    _workload = _RagWorkload

    def start(self) -> dict[str, str]:
        self.top_k = self.num_chunks
        self._indexes = OpenStores(self._load)
        self._model = choose_embedding_model(self.embedding_model)
        self._embed(["probe"])
        return {"embedding_model": self._model}

    @one_at_a_time
    def ingest(self, namespace: str, conversation: Conversation) -> None:
        for suffix in ("npy", "json"):
            self._path(namespace, suffix).touch()
        with self._indexes.use(namespace) as index:
            characters = self.chunk_size * _CHARACTERS_A_TOKEN
            chunks = list(_chunks(index.chunks[-1:], conversation, characters))
            size = min(self.batch_size, _REQUEST_TOKENS // self.chunk_size)
            if not chunks:
                return
            texts = sliced([chunk.text for chunk in chunks], size)
            vectors = np.concatenate([self._embed(batch) for batch in texts])
            with self._path(namespace, "npy").open("ab") as file:
                np.save(file, vectors)
            append_memories(self._path(namespace, "json"), chunks)
            index.extend(chunks, vectors)

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        with self._indexes.use(namespace) as index:
            return index.nearest(self._embed([query])[0], limit) if index.chunks else []

    def forget(self, namespace: str) -> None:
        self._indexes.close(namespace)
        for suffix in ("npy", "json"):
            self._path(namespace, suffix).unlink(missing_ok=True)

    def _load(self, namespace: str) -> _VectorIndex:
        index = _VectorIndex()
        with self._path(namespace, "npy").open("rb") as file:
            for chunks in read_memories(self._path(namespace, "json")):
                index.extend(chunks, np.load(file))
        return index

    def _embed(self, texts: Sequence[str]) -> Vectors:
        vectors = np.array(embed(self.workspace, self._model, texts), dtype=np.float32)
        unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit


def _chunks(last: list[Memory], conversation: Conversation, size: int) -> Iterator[Memory]:
    """Whole turns where they fit, so that sources are exact. ``last`` is filled up first."""
    lines = last.copy()
    for session in conversation.sessions:
        for turn in session.turns:
            lines += (Memory(part, None, [turn.id]) for part in sliced(dated(session, turn), size))
    # Each line counts with a line break, which the last one of a chunk does not need.
    for chunk in constrained_batches(lines, size + 1, get_len=lambda line: len(line.text) + 1):
        sources = dict.fromkeys(source for line in chunk for source in line.sources)
        yield Memory("\n".join(line.text for line in chunk), None, list(sources))
