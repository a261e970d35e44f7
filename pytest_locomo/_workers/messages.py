"""What passes between the run and a process that holds a backend."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from .._model import Memory, Question
from .._notes import Note

T = TypeVar("T", covariant=True)
STARTING = ""
"""The key of the calls that build and start a backend, which are for no question."""


@dataclass(frozen=True)
class Code:
    """The code that a backend has loaded."""

    modules: dict[str, str] = field(default_factory=dict)
    """A hash of each of the user's own modules."""
    packages: dict[str, str] = field(default_factory=dict)
    """The version of each package that those import."""
    files: dict[str, str] = field(default_factory=dict)
    """Where each module is."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What a started backend says of itself."""

    persistent: bool
    incremental: bool
    read_only_search: bool
    concurrency: int | None
    top_k: int
    selective: bool
    forgets: bool
    searches: bool
    answers_itself: bool
    has_unused_answer: bool
    continues_ingestion: bool
    is_control: bool
    is_built_in: bool
    ingest_options: tuple[str, ...] | None
    """None if the backend does not say."""
    options: dict[str, Any]
    defaults: dict[str, Any]
    arguments: dict[str, Any]
    """What a fixture built it with, as far as its attributes show."""
    details: dict[str, str]
    code: Code


@dataclass(frozen=True, slots=True)
class Query:
    namespace: str
    text: str
    limit: int
    time: datetime | None = None
    key: str = ""
    """The question's id, under which the call's logs are kept. The backend never sees it."""
    evidence: tuple[str, ...] = ()
    """The turns that hold the answer. Only the control ``oracle`` is told them."""
    options: tuple[str, ...] = ()
    """A multiple-choice question's. Only ``aml`` asks for them, as its contract says."""

    @classmethod
    def of(cls, question: Question, namespace: str, limit: int) -> Self:
        hints = question.evidence, question.options
        return cls(namespace, question.text, limit, question.time, question.id, *hints)


@dataclass(frozen=True, slots=True)
class Found:
    memories: tuple[Memory, ...]
    answer: str | None = None
    """Set only if the backend is an agent."""


@dataclass(frozen=True, slots=True)
class Completed(Generic[T]):
    """A call's value, and what the worker noticed meanwhile."""

    value: T
    phase: str
    seconds: float
    """How long the call took, without its waits for a rate limit."""
    used_cache: bool
    used_directory: bool
    warnings: tuple[Note, ...]
    refusals: tuple[str, ...]
    """Why each model call failed that the backend carried on without."""
    new_code: Code | None


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A backend's own request to a model, which the run makes for it."""

    phase: str
    key: str
    """The question or conversation that the backend is working on."""
    path: str
    body: dict[str, Any]
    cached: bool


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    """What a process that runs tests must know. A remote worker has no other source."""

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
