"""Finds the questions that two runs share, and how one score differs between them there."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple, Self

from more_itertools import map_reduce
from pydantic import BaseModel

from .._benchmarks.base import Dataset
from .._model import marking
from .._text import digest
from .statistics import difference_p_value, resampled_interval

DECIMALS = 4
"""The decimals that a baseline file keeps. A smaller difference is only rounding."""


class Paired(NamedTuple):
    id: str
    conversation: str
    own: float
    other: float

    @property
    def difference(self) -> float:
        difference = self.own - self.other
        return difference if abs(difference) >= 10**-DECIMALS else 0.0


class Change(BaseModel):
    """How one run differs from another. It won the questions on which it scored more."""

    count: int
    own: float | None = None
    other: float | None = None
    difference: float
    won: list[str]
    lost: list[str]

    @classmethod
    def of(cls, pairs: Sequence[Paired]) -> Self:
        return cls(
            count=len(pairs),
            own=fmean(pair.own for pair in pairs),
            other=fmean(pair.other for pair in pairs),
            difference=fmean(pair.difference for pair in pairs),
            won=[pair.id for pair in pairs if pair.difference > 0],
            lost=[pair.id for pair in pairs if pair.difference < 0],
        )


class Pairing(Change):
    metric: str = "judge"
    interval: tuple[float, float] | None
    wins: int
    losses: int
    p_value: float
    """Two-sided."""


def pair(metric: str, pairs: Sequence[Paired]) -> Pairing:
    """``pairs`` must not be empty."""
    by_conversation = map_reduce(pairs, lambda p: p.conversation, lambda p: p.difference)
    change = Change.of(pairs)
    return Pairing(
        **dict(change),
        metric=metric,
        interval=resampled_interval([(sum(own), len(own)) for own in by_conversation.values()]),
        wins=len(change.won),
        losses=len(change.lost),
        p_value=difference_p_value([paired.difference for paired in pairs]),
    )


class BaselineChange(Pairing):
    """A run against its baseline. The inherited fields describe the judge's score."""

    run: str | None = None
    metrics: dict[str, Pairing] = {}
    """The overall change in each metric that the gate tested."""
    categories: dict[str, dict[str, Change]] = {}
    """By category and metric, including categories that the overall score leaves out."""
    answers: dict[str, str] = {}
    """The baseline's answer to each question that changed. A baseline file has none."""
    earlier: dict[str, dict[str, float]] = {}
    """By metric, the baseline's score on each question that changed."""
    lost_evidence: dict[str, list[str]] = {}
    """By question, the evidence turns that the baseline found and this run missed."""

    def flips(self, metric: str | None = None) -> dict[str, str]:
        """Whether each question that changed was "won" or "lost". Any loss makes it lost."""
        changes = [
            change
            for by_metric in self.categories.values()
            for name, change in by_metric.items()
            if metric in (None, name)
        ]
        won = {key: "won" for change in changes for key in change.won}
        return won | {key: "lost" for change in changes for key in change.lost}


class Fingerprint(NamedTuple):
    """Tells a team's own questions apart without their text. An id will not do, since it holds
    its row's number, which shifts when a row is inserted.
    """

    content: str
    """A hash of the question's owner, text and answer. A baseline pairs questions by it."""
    labels: str
    """A hash of its category, evidence, dates and forbidden texts."""
    messages: int | None = None
    """How many messages its history has."""


def fingerprints(dataset: Dataset) -> dict[str, Fingerprint]:
    """By question. A published benchmark's questions never change, so they have none."""
    if not dataset.benchmark.grows:
        return {}
    found, seen = {}, Counter[object]()
    for q in dataset.questions.values():
        seen[content := (q.conversation, q.text, q.gold)] += 1  # A question may stand twice.
        evidence = sorted([*q.evidence, *marking(q).sessions])
        found[q.id] = Fingerprint(
            content=digest([content, seen[content]])[:16],
            labels=digest([q.category, evidence, q.time, q.after, sorted(q.forbidden)])[:8],
            messages=sum(len(session.turns) for session in dataset.history(q).sessions),
        )
    return found
