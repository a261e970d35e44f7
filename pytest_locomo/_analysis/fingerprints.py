"""Telling a team's own questions apart without their text, while the set of them changes.

A question's id holds its row's number, which shifts when a row is inserted above it.
"""

from collections import Counter
from typing import NamedTuple

from more_itertools import map_reduce

from .._benchmarks.base import Dataset
from .._model import Conversation, marking
from .._text import digest


class Fingerprint(NamedTuple):
    content: str
    """A hash of the question's text, its answer and the history that it sees."""
    labels: str
    """A hash of its category, evidence and date."""


def fingerprints(dataset: Dataset) -> dict[str, Fingerprint]:
    """By question. A published benchmark's questions never change, so they have none."""
    if not dataset.benchmark.grows:
        return {}
    asked = map_reduce(dataset.questions.values(), lambda question: question.conversation)
    found, seen = {}, Counter[str]()
    for conversation, questions in asked.items():
        histories = _histories(dataset.conversations[conversation])
        for q in questions:
            content = digest([q.text, q.gold, sorted(q.forbidden), histories[q.after]])
            seen[content] += 1  # The same question may stand twice.
            labels = digest([q.category, sorted(q.evidence), sorted(marking(q).sessions), q.time])
            found[q.id] = Fingerprint(digest([content, seen[content]])[:16], labels[:8])
    return found


def _histories(conversation: Conversation) -> dict[str | None, str]:
    """A hash of ``Dataset.history`` for each value of ``after``, reading each session once."""
    hashes: dict[str | None, str] = {}
    so_far = conversation.id
    for session in conversation.sessions:
        turns = [(turn.role, str(turn)) for turn in session.turns]
        so_far = hashes[session.id] = digest([so_far, session.time, turns])
    hashes[None] = so_far
    return hashes
