"""What the platform and the library have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol


@dataclass(frozen=True)
class Batch:
    time: datetime
    messages: list[dict[str, str]]
    metadata: dict[str, str]


class Driver(Protocol):
    details: dict[str, str]

    def add(self, user: str, speaker: str, added: Sequence[Batch], infer: bool) -> int:
        """Store it all, and return above 0 if the user then has any memory."""

    def search(self, user: str, query: str, limit: int, options: dict[str, float]) -> Any: ...

    def forget(self, user: str) -> None: ...

    def close(self) -> None: ...
