"""For backends that call models and keep their memories in the run's folder."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from pytest_locomo import Memory, SetupError, Workspace

from .turns import parse_time, split_text

ExtractingModel = Annotated[
    str | None, Field(description="Extracts the memories. Default: the answering model")
]
EmbeddingModel = Annotated[
    str | None, Field(description="Default: $EMBEDDING_MODEL, else text-embedding-3-small")
]
_FORMAT = 1
_EMBEDDED_BYTES = 8000  # OpenAI embeds 8,192 tokens at most, and a token is a byte at least.


def choose_embedding_model(option: str | None) -> str:
    if option not in (None, "local") and os.environ.get("EMBEDDING_MODEL") == "local":
        raise SetupError(f"EMBEDDING_MODEL=local makes every embedding. Unset it to use {option}.")
    return option or os.environ.get("EMBEDDING_MODEL") or "text-embedding-3-small"


def embeddable(text: str) -> str:
    """As much of its beginning as an embedder takes."""
    return next(split_text(text, _EMBEDDED_BYTES), text)


def embed(workspace: Workspace, model: str, texts: Sequence[str]) -> list[list[float]]:
    """The run's client has checked that there is one for each text."""
    if not texts:
        return []
    data = workspace.openai().embeddings.create(model=model, input=list(texts)).data
    return [item.embedding for item in sorted(data, key=lambda item: item.index or 0)]


def append_memories(path: Path, memories: Iterable[Memory]) -> None:
    """Add a line to the file, which has one for each call of ``ingest``."""
    rows = [(memory.text, memory.time and str(memory.time), memory.sources) for memory in memories]
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps({"format": _FORMAT, "memories": rows}), file=file)


def read_memories(path: Path) -> Iterator[list[Memory]]:
    """The memories of each line."""
    for line in path.read_bytes().splitlines():
        rows = json.loads(line)["memories"]
        yield [Memory(text, parse_time(time), sources) for text, time, sources in rows]
