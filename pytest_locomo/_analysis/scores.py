"""A report's rows, and the totals that follow from them. Whatever was not measured is None."""

# ruff: noqa: RUF012  (It cannot see that the imported base class is pydantic's.)

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from typing import Any, Self

from pydantic import BaseModel, field_serializer

from .._model import Exposure
from .metrics import Metrics
from .pairing import Fingerprint
from .statistics import mean, percentile, score_interval

OVERALL, ABSTENTION = "overall", "abstention"
"""The names of the two rows that stand beside the categories."""
Identity = tuple[str, str, str | None]


class RubricItem(BaseModel):
    text: str
    mark: float
    reason: str


class Entry(Metrics):
    """One question. With neither ``correct`` nor ``error``, the run never got to it."""

    id: str
    source_id: str | None = None
    """Its id in its own dataset, if that is another."""
    conversation: str
    conversation_index: int = 0
    category: str
    question: str
    gold: str | None
    options: list[str] = []
    asked_at: datetime | None = None
    fingerprint: Fingerprint | None = None
    abstention: bool = False
    answer: str | None = None
    correct: bool | None = None
    score: float | None = None
    reason: str | None = None
    rubric: list[RubricItem] = []
    error: str | None = None
    votes: list[bool] = []
    cause: str | None = None
    leaks: list[Exposure] | None = None
    """What came back of other users'. None if that was not checked."""
    disputed: bool = False
    evidence: list[str] = []
    missed: list[str] | None = None
    fact_lost: list[str] = []
    """The evidence turns that a memory cites, though its text lacks their fact."""
    not_stored: list[str] | None = None
    ranks: dict[str, int | None] | None = None
    memories: list[int] | None = None
    """Places in the report's ``memories``, best first."""
    relevant: list[int] = []
    """Places in this entry's ``memories``."""
    ingest_seconds: float | None = None
    """How long it took to ingest the history that the question saw."""
    search_seconds: float | None = None
    answer_seconds: float | None = None
    judge_seconds: float | None = None

    def model_post_init(self, _: object) -> None:
        # pydantic's set of the given fields takes more memory than the row, and nothing reads it.
        self.model_fields_set.clear()

    @field_serializer("fingerprint", when_used="json-unless-none")
    def _known_parts(self, fingerprint: Fingerprint) -> list[str | int]:
        return [part for part in fingerprint if part is not None]

    @property
    def identity(self) -> Identity:
        """What makes two questions the same. An id alone may recur in another dataset."""
        return self.id, self.question, self.gold

    @property
    def outcome(self) -> str:
        if self.correct is None:
            return "error" if self.error else "ungraded"
        return "correct" if self.correct else "wrong"

    @property
    def kind_of_cause(self) -> str | None:
        """``cause`` without the forbidden text that it may quote after a colon."""
        return self.cause and self.cause.partition(":")[0]

    @property
    def named_cause(self) -> str | None:
        """If something came back that must not, the cause, which quotes it."""
        return self.cause if self.leaks or self.clean == 0 else None

    @property
    def judge(self) -> float | None:
        """Its part marks if it has any, and otherwise 1 or 0."""
        if self.correct is None:
            return None
        return self.score if self.score and self.score < 1 else float(self.correct)

    def value(self, metric: str) -> float | None:
        found: float | None = getattr(self, metric)
        return None if self.error else found


class Scores(Metrics):
    id: int | None = None
    count: int
    judge: float | None = None
    judge_interval: tuple[float, float] | None = None
    task_averaged: float | None = None
    """The mean of the categories' judge scores. Only overall has it."""
    retrieval_count: int = 0

    @classmethod
    def of(cls, scored: Sequence[Entry], number: int | None = None) -> Self:
        marks = [mark for entry in scored if (mark := entry.judge) is not None]
        means: dict[str, Any] = {
            name: mean(map(attrgetter(name), scored)) for name in Metrics.model_fields
        }
        return cls(
            id=number,
            count=len(scored),
            judge=mean(marks),
            judge_interval=score_interval(marks) if marks else None,
            retrieval_count=sum(entry.hit is not None for entry in scored),
            **means,
        )


class Spread(BaseModel):
    count: int
    mean: float
    p50: float
    p95: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self | None:
        known = sorted(value for value in values if value is not None)
        if not known:
            return None
        p50, p95 = percentile(known, 0.5), percentile(known, 0.95)
        return cls(count=len(known), mean=sum(known) / len(known), p50=p50, p95=p95)


@dataclass(frozen=True)
class Measure:
    """A size or a time, where less is better."""

    label: str
    meaning: str
    read: Callable[[Entry, Sequence[int]], float | None]
    """Gives one question's figure, from its entry and the sizes of the report's memories."""


MEASURES = {
    "search_seconds": Measure(
        "search", "How long the backend took over a search.", lambda e, _: e.search_seconds
    ),
    "answer_seconds": Measure(
        "answer", "How long an answer took to write.", lambda e, _: e.answer_seconds
    ),
    "memories_returned": Measure(
        "memories",
        "How many memories a search returned.",
        lambda e, _: None if e.memories is None else len(e.memories),
    ),
    "context_characters": Measure(
        "context",
        "How many characters a search returned for the answerer to read.",
        lambda e, sizes: None if e.memories is None else sum(sizes[i] for i in e.memories),
    ),
    "answer_words": Measure(
        "answer length",
        "How many words an answer has.",
        lambda e, _: None if e.answer is None else len(e.answer.split()),
    ),
}
LEAKS = "leaks"
"""The one measure that is a total, and has a ceiling without being asked for."""
SIZES = ("memories_returned", "context_characters")
"""The measures that are unknown if an agent does not show its memories."""
