"""What the platform and the library have in common."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol


@dataclass(frozen=True)
class Batch:
    session: str
    time: datetime
    messages: list[dict[str, str]]
    metadata: dict[str, str]


@dataclass(frozen=True)
class Ingestion:
    """What one call of ``ingest`` adds to one store."""

    speaker: str
    batches: Sequence[Batch]
    infer: bool
    chat: bool


@dataclass(frozen=True)
class Query:
    text: str
    limit: int
    threshold: float | None = None
    time: datetime | None = None

    def options(self) -> dict[str, float]:
        return {} if self.threshold is None else {"threshold": self.threshold}


class Driver(Protocol):
    details: dict[str, str]

    def has_store(self, user: str) -> bool:
        """Whether an earlier ``add`` made a store whose memories the next does not report on."""

    def add(self, user: str, ingestion: Ingestion) -> list[bool]:
        """Store it all, and say which sessions left a memory. One value may stand for them all."""

    def search(self, user: str, query: Query) -> Any: ...

    def forget(self, user: str) -> None: ...

    def close(self) -> None: ...


def choose_mode(pinned: str | None) -> str:
    return pinned or ("platform" if os.environ.get("MEM0_API_KEY") else "oss")
