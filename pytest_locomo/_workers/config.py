"""What a process that runs tests must know. A remote worker has no other source."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._model import Question


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    name: str = "main"
    """By which the engine knows this worker."""
    backend: str | None
    options: dict[str, str]
    start_seconds: float
    directory: Path | None
    """For the backend's files. None on a worker that shares no folder with the run."""
    questions: dict[str, Question]
    available: set[str] | None
    markers: dict[str, str]
    """The description of each marker, for pytest's --markers."""
    halves: dict[str, str]
    """The marker of each conversation."""
    partners: dict[str, Sequence[str]]
    owners: list[str]
    """The conversations that must not show in each other's searches."""
    needs_backend: bool
    ingest_only: bool
    limit: int | None
    seed: int
