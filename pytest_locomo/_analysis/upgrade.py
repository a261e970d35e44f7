"""Brings what an earlier release stored into today's form. No other code knows of old releases."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from more_itertools import map_reduce

from .._benchmarks.base import Dataset
from .._model import Conversation, marking
from .._provenance import Provenance
from .._text import digest, redact
from .pairing import Fingerprint, fingerprints

_NO_CODE = "Warning: this run was begun by 0.1, so a change to the backend's code is not noticed."


def upgrade(document: dict[str, Any]) -> dict[str, Any]:
    """The JSON of a report, a baseline or a run's facts, changed in place."""
    # What is damaged is left as it is, for validation to name the place.
    with suppress(AttributeError, KeyError, TypeError):
        if "questions" in document:
            _upgrade_report(document)
        elif "conversations" in document:
            _upgrade_baseline(document)
        elif "ruler" in document and "provenance" not in document:
            _upgrade_facts(document)
    return document


def _upgrade_report(report: dict[str, Any]) -> None:
    settings = report["settings"]
    settings.setdefault("max_context", None)  # 0.2 limited no context.
    _upgrade_settings(settings)
    if settings.get("benchmark") == "chats" or " with scenarios " in settings.get("dataset", ""):
        report["has_real_chats"] = True
    for usage in report["usage"].values():
        if not usage["cached_calls"]:  # 0.1 priced only the calls that were paid for.
            usage.setdefault("uncached_cost", usage["cost"])
    for gate in report["gates"]:
        for test in gate.get("tests", ()):
            test.setdefault("gated_lost", test["lost"])


def _upgrade_baseline(baseline: dict[str, Any]) -> None:
    settings = baseline["settings"]
    settings.setdefault("max_context", None)
    _upgrade_settings(settings)
    _drop_idle_versions(settings)


def _upgrade_facts(facts: dict[str, Any]) -> None:
    settings = facts["provenance"] = facts["ruler"]  # The row's name until 0.2.
    if len(servers := settings.get("servers", ())) == 1:  # 0.1 did not say which had what role.
        for role, model in (("model_server", "model"), ("judge_server", "judge_model")):
            if settings.get(model):
                settings.setdefault(role, servers[0])
    if settings.get("backend_source") and not settings.get("backend_code"):
        facts["warnings"] = [*facts.get("warnings", ()), _NO_CODE]
    _upgrade_settings(settings)
    _drop_idle_versions(settings)


def _upgrade_settings(settings: dict[str, Any]) -> None:
    if settings.get("backend_source"):  # A hash of one file, which backend_code replaced.
        del settings["backend_source"]
    _mask_addresses(settings)


def _drop_idle_versions(settings: dict[str, Any]) -> None:
    """0.2 recorded libraries that only carried requests or gave stop words, and shape no score."""
    details = settings.get("backend_details") or {}
    for library in ("bm25s", "hindsight-client", "memobase", "supermemory", "zep-cloud"):
        details.pop(library, None)


def _mask_addresses(settings: dict[str, Any]) -> None:
    """A secret in an address was once stored. Today's run masks it, and must not seem to differ."""
    for name, value in settings.items():
        if isinstance(value, dict):
            _mask_addresses(value)
        elif isinstance(value, str) and "?" in value:
            settings[name] = redact(value)


def upgrade_built_in(
    stored: Provenance, defaults: dict[str, Any], details: Mapping[str, str]
) -> Provenance:
    """Give another release's run the options and details that its built-in backend has today."""
    known = stored.backend_details or {}
    return stored | Provenance(
        backend_options=defaults | (stored.backend_options or {}),
        backend_details={name: known.get(name, value) for name, value in details.items()},
    )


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
