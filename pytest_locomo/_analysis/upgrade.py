"""Brings what an earlier release stored into today's form. No other code knows of old releases."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from more_itertools import map_reduce

from .._benchmarks.base import Dataset
from .._model import Conversation, marking
from .._text import digest, redact
from .pairing import Fingerprint, fingerprints

_NO_CODE = "Warning: this run was begun by 0.1, so a change to the backend's code is not noticed."


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    """The JSON of a report, a baseline or a run's facts, changed in place."""
    # What is damaged is left as it is, for validation to name the place.
    with suppress(AttributeError, KeyError, TypeError):
        if "questions" in document:
            _upgrade_report(document)
        if "ruler" in document:
            _upgrade_facts(document)
        else:
            document["settings"].setdefault("max_context", None)  # 0.2 limited no context.
        settings = document.get("settings") or document["ruler"]
        if settings.get("backend_source"):  # A hash of one file, which backend_code replaced.
            del settings["backend_source"]
        _mask_addresses(settings)
    return document


def _upgrade_report(report: dict[str, Any]) -> None:
    settings = report["settings"]
    if settings.get("benchmark") == "chats" or " with scenarios " in settings.get("dataset", ""):
        report["has_real_chats"] = True
    for usage in report["usage"].values():
        if not usage["cached_calls"]:  # 0.1 priced only the calls that were paid for.
            usage.setdefault("uncached_cost", usage["cost"])
    for gate in report["gates"]:
        for test in gate.get("tests", ()):
            test.setdefault("gated_lost", test["lost"])


def _upgrade_facts(facts: dict[str, Any]) -> None:
    settings = facts["ruler"]
    if len(servers := settings.get("servers", ())) == 1:  # 0.1 did not say which had what role.
        for role, model in (("model_server", "model"), ("judge_server", "judge_model")):
            if settings.get(model):
                settings.setdefault(role, servers[0])
    if settings.get("backend_source") and not settings.get("backend_code"):
        facts["warnings"] = [*facts.get("warnings", ()), _NO_CODE]


def _mask_addresses(settings: dict[str, Any]) -> None:
    """A secret in an address was once stored. Today's run masks it, and must not seem to differ."""
    for name, value in settings.items():
        if isinstance(value, dict):
            _mask_addresses(value)
        elif isinstance(value, str) and "?" in value:
            settings[name] = redact(value)


def upgrade_fingerprints(
    stored: Mapping[str, Fingerprint], dataset: Dataset
) -> dict[str, Fingerprint]:
    """In 0.2 a question's hash covered its whole history, which may since have grown.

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
