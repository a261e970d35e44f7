"""Brings what an earlier release stored into today's form. No other code knows of old releases."""

from collections import Counter
from collections.abc import Iterator, Mapping

from more_itertools import map_reduce

from .._benchmarks.base import Dataset
from .._model import Conversation, marking
from .._text import digest
from .fingerprints import Fingerprint, fingerprints


def upgrade_fingerprints(
    stored: Mapping[str, Fingerprint], dataset: Dataset
) -> dict[str, Fingerprint]:
    """Up to 0.2, a question's hash covered its whole history, which may since have grown.

    So the old hash is tried on ever shorter starts of today's history, until one fits.
    """
    upgraded = dict(stored)
    waiting = {old.content: key for key, old in stored.items() if old.messages is None}
    today = fingerprints(dataset) if waiting else {}
    by_owner = map_reduce(map(dataset.questions.__getitem__, today), lambda q: q.conversation)
    for owner, questions in by_owner.items():
        for history, messages in _history_hashes(dataset.conversations[owner]):
            if not (questions and waiting):
                break
            seen = Counter[str]()
            for q in list(questions):
                content = digest([q.text, q.gold, sorted(q.forbidden), history])
                if messages > (today[q.id].messages or 0):
                    continue
                seen[content] += 1
                if key := waiting.pop(digest([content, seen[content]])[:16], None):
                    labels = [q.category, sorted(q.evidence), sorted(marking(q).sessions), q.time]
                    upgraded[key] = today[q.id]._replace(messages=messages)
                    if digest(labels)[:8] != stored[key].labels:
                        upgraded[key] = upgraded[key]._replace(labels=stored[key].labels)
                    questions.remove(q)
    return upgraded


def _history_hashes(conversation: Conversation) -> Iterator[tuple[str, int]]:
    """The old hash of each start of the conversation, and its messages. The longest is first."""
    sessions, so_far, messages = [], conversation.id, 0
    for session in conversation.sessions:
        turns = [(turn.role, str(turn)) for turn in session.turns]
        sessions.append((so_far, messages, session.time, turns))
        so_far, messages = digest([so_far, session.time, turns]), messages + len(turns)
    for before, messages, time, turns in reversed(sessions):
        for count in range(len(turns), 0, -1):
            yield digest([before, time, turns[:count]]), messages + count
