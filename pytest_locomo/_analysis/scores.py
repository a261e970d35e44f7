"""A report's rows, and the totals that follow from them. Whatever was not measured is None."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from pydantic import BaseModel

from .._errors import unknown
from .statistics import mean, percentile, score_interval


class Metrics(BaseModel):
    """A question's figures, or their means over some questions."""

    f1: float | None = None
    bleu: float | None = None
    paper_f1: float | None = None
    hit: float | None = None
    recall: float | None = None
    precision: float | None = None
    mrr: float | None = None
    ndcg: float | None = None
    recall_all: float | None = None
    session_hit: float | None = None
    session_recall: float | None = None
    session_recall_all: float | None = None
    coverage: float | None = None
    random_coverage: float | None = None
    """The coverage of as much text, taken at random from the conversation."""


METRICS = ("judge", *(name for name in Metrics.model_fields if name != "random_coverage"))
"""The scores that gates and comparisons can test."""
FREE_METRICS = ("recall", "coverage")
"""What an offline run is judged by first, since its answers barely follow its retrieval."""
LEVELLED_METRICS = ("hit", "recall", "precision", "mrr", "ndcg", "recall_all")
"""Those whose meaning depends on the report's ``retrieval_level``."""
SOURCED_METRICS = (*LEVELLED_METRICS, "session_hit", "session_recall", "session_recall_all")
"""Those that take a memory's sources on trust."""
ABSTENTION = "abstention"
"""The name of the row of ``abstentions``."""
SIZES = ("memories_returned", "context_characters")
MEASURES = ("search_seconds", "answer_seconds", *SIZES, "answer_words")
_SYNONYMS = {"score": "judge"}


def metric_name(text: str) -> str:
    name = text.strip().lower().replace("-", "_")
    if (name := _SYNONYMS.get(name, name)) not in METRICS:
        raise unknown("metric", name, METRICS)
    return name


Identity = tuple[str, str, str | None]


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
    abstention: bool = False
    answer: str | None = None
    correct: bool | None = None
    score: float | None = None
    reason: str | None = None
    error: str | None = None
    votes: list[bool] = []
    cause: str | None = None
    disputed: bool = False
    evidence: list[str] = []
    missed: list[str] | None = None
    fact_lost: list[str] = []
    """The evidence turns that a memory cites, though its text lacks their fact."""
    not_stored: list[str] | None = None
    memories: list[int] | None = None
    """Places in the report's ``memories``, best first."""
    relevant: list[int] = []
    """Places in this entry's ``memories``."""
    search_seconds: float | None = None
    answer_seconds: float | None = None
    judge_seconds: float | None = None

    @property
    def identity(self) -> Identity:
        """Two datasets may give one id to different questions."""
        return self.id, self.question, self.gold

    @property
    def outcome(self) -> str:
        if self.correct is None:
            return "error" if self.error else "ungraded"
        return "correct" if self.correct else "wrong"

    @property
    def failed(self) -> bool:
        return self.outcome in ("wrong", "error")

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
            name: mean(getattr(entry, name) for entry in scored) for name in Metrics.model_fields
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
