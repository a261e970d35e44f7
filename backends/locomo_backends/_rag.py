from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pytest_locomo import Backend, Conversation, Memory

from ._models import EmbeddingModel, choose_embedding_model, embed, load_memories, save_memories
from ._stores import OpenStores
from ._support import batches, dated

_CHARACTERS_A_TOKEN = 4  # No tokenizer fits every server, and tiktoken's needs a download.
_REQUEST_TOKENS = 100_000  # OpenAI takes 300,000 in one request.
Vectors = NDArray[np.float32]


@dataclass
class Rag(Backend):
    """The transcript's nearest chunks by cosine. Needs OPENAI_API_KEY, for embeddings."""

    chunk_size: Annotated[int, Field(gt=0, le=8000, description="Tokens, of 4 characters")] = 500
    num_chunks: Annotated[int, Field(gt=0, description="The default of --locomo-top-k")] = 1
    batch_size: Annotated[int, Field(gt=0, le=2048, description="Chunks in one request")] = 64
    embedding_model: EmbeddingModel = None

    persistent = True
    concurrency = 64
    top_k = 1
    ingest_options = ("chunk_size", "embedding_model")

    def start(self) -> dict[str, str]:
        self.top_k = self.num_chunks
        self._indexes = OpenStores(self._load)
        self._model = choose_embedding_model(self.embedding_model)
        self._embed(["probe"])
        return {"embedding_model": self._model}

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        chunks = list(_chunks(conversation, self.chunk_size * _CHARACTERS_A_TOKEN))
        size = min(self.batch_size, _REQUEST_TOKENS // self.chunk_size)
        vectors = [self._embed(batch) for batch in batches([c.text for c in chunks], size)]
        np.save(self._path(namespace, "npy"), np.concatenate(vectors))
        save_memories(self._path(namespace, "json"), chunks)

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        with self._indexes.use(namespace) as (vectors, chunks):
            nearest = np.argsort(-(vectors @ self._embed([query])[0]), kind="stable")
        return [chunks[place] for place in nearest[:limit]]

    def forget(self, namespace: str) -> None:
        self._indexes.close(namespace)
        for suffix in ("npy", "json"):
            self._path(namespace, suffix).unlink(missing_ok=True)

    def _load(self, namespace: str) -> tuple[Vectors, list[Memory]]:
        return np.load(self._path(namespace, "npy")), load_memories(self._path(namespace, "json"))

    def _path(self, namespace: str, suffix: str) -> Path:
        return self.workspace.directory / f"{namespace}.{suffix}"

    def _embed(self, texts: Sequence[str]) -> Vectors:
        vectors = np.array(embed(self.workspace, self._model, texts), dtype=np.float32)
        unit: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return unit


def _chunks(conversation: Conversation, characters: int) -> Iterator[Memory]:
    """Whole turns where they fit, so that a chunk's sources are exact."""
    lines: list[str] = []
    sources: dict[str, None] = {}
    for session in conversation.sessions:
        for turn in session.turns:
            text = dated(session, turn)
            for start in range(0, len(text), characters):
                line = text[start : start + characters]
                if lines and sum(map(len, lines)) + len(lines) + len(line) > characters:
                    yield Memory("\n".join(lines), sources=list(sources))
                    lines, sources = [], {}
                lines.append(line)
                sources[turn.id] = None
    yield Memory("\n".join(lines), sources=list(sources))
