"""Tells a team's own questions apart without their text, while the questions and logs change.

A question's id will not do: it holds its row's number, which shifts when a row is inserted.
"""

from collections import Counter
from typing import NamedTuple

from .._benchmarks.base import Dataset
from .._model import marking
from .._text import digest


class Fingerprint(NamedTuple):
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
