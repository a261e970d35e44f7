"""Telling a team's own questions apart without their text, while the set of them changes.

A question's id holds its row's number, which shifts when a row is inserted above it.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .._benchmarks.base import Dataset
from .._model import Conversation, Question, marking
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
    asked: dict[str, list[Question]] = defaultdict(list)
    for question in dataset.questions.values():
        asked[question.conversation].append(question)
    found, seen = {}, Counter[str]()
    for conversation, questions in asked.items():
        histories = _histories(dataset.conversations[conversation])
        for q in questions:
            content = digest([q.text, q.gold, sorted(q.forbidden), histories[q.after]])
            seen[content] += 1  # The same question may stand twice.
            labels = digest([q.category, sorted(q.evidence), sorted(marking(q).sessions), q.time])
            found[q.id] = Fingerprint(digest([content, seen[content]])[:16], labels[:8])
    return found


def same_questions(
    before: Mapping[str, Fingerprint], now: Mapping[str, Fingerprint]
) -> dict[str, str]:
    """For each earlier id whose question is unchanged, the id that it has now."""
    ids = {fingerprint.content: key for key, fingerprint in now.items()}
    return {key: ids[old.content] for key, old in before.items() if old.content in ids}


def _histories(conversation: Conversation) -> dict[str | None, str]:
    """A hash of ``Dataset.history`` for each value of ``after``, reading each session once."""
    hashes: dict[str | None, str] = {}
    so_far = conversation.id
    for session in conversation.sessions:
        turns = [(turn.role, str(turn)) for turn in session.turns]
        so_far = hashes[session.id] = digest([so_far, session.time, turns])
    hashes[None] = so_far
    return hashes
