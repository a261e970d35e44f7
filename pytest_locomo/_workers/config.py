"""What a process that runs tests must know. A remote worker has no other source."""

from dataclasses import dataclass
from pathlib import Path

from .._model import Question


@dataclass(frozen=True)
class WorkerConfig:
    backend: str | None
    options: dict[str, str]
    model: str
    directory: Path | None
    """For the backend's files. None on a worker that shares no folder with the run."""
    questions: dict[str, Question]
    available: set[str] | None
    needs_backend: bool
    ingest_only: bool
    limit: int | None
    seed: int
