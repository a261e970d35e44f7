"""For backends that call models and keep their memories in the run's folder."""

import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from pytest_locomo import Memory, Workspace

from ._support import parse_time

ExtractingModel = Annotated[
    str | None, Field(description="Extracts the memories. Default: the answering model")
]
EmbeddingModel = Annotated[
    str | None, Field(description="Default: $EMBEDDING_MODEL, else text-embedding-3-small")
]
_FORMAT = 1


def choose_embedding_model(option: str | None) -> str:
    return option or os.environ.get("EMBEDDING_MODEL") or "text-embedding-3-small"


def embed(workspace: Workspace, model: str, texts: Sequence[str]) -> list[list[float]]:
    data = workspace.openai().embeddings.create(model=model, input=list(texts)).data
    if len(data) != len(texts):
        raise RuntimeError(f"{model} gave {len(data)} embeddings for {len(texts)} texts")
    return [item.embedding for item in sorted(data, key=lambda item: item.index or 0)]


def save_memories(path: Path, memories: Iterable[Memory]) -> None:
    rows = [(memory.text, memory.time and str(memory.time), memory.sources) for memory in memories]
    path.write_text(json.dumps({"format": _FORMAT, "memories": rows}), encoding="utf-8")


def load_memories(path: Path) -> list[Memory]:
    rows = json.loads(path.read_bytes())["memories"]
    return [Memory(text, parse_time(time), sources) for text, time, sources in rows]
