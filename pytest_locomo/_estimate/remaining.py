"""The work that a run has left, and the size of what its searches will find."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from more_itertools import map_reduce

from .._analysis.costs import PHASES
from .._benchmarks.base import sessions_until
from .._grading.answerers import context
from .._llm.tokens import in_text
from .._model import Memory, Question
from .._run.plan import Plan
from .._run.provenance import TAKEN_OVER
from .._run.selection import Selection, asked_in, rounds_by_group
from .._run.store import BACKEND_FOLDER, FILE_NAME, Store
from .._workload import Shape


@dataclass(frozen=True)
class SearchSize:
    """How much a search returns."""

    tokens: float | None = None
    has_sources: bool = False
    same_as: tuple[str, int] | None = None
    """The conversation and its number of sessions, if every search of that history is alike."""

    @classmethod
    def of(cls, memories: Sequence[Memory]) -> "SearchSize":
        # With no memories there is nothing to rate, just as when they all name their sources.
        return cls(in_text(context(memories)), not memories or any(m.sources for m in memories))


@dataclass
class Remaining:
    to_ingest: list[Shape] = field(default_factory=list)
    """One for each conversation."""
    shorter: list[Shape] = field(default_factory=list)
    """The shorter histories that a backend which is not incremental must ingest as well."""
    unsearched: set[str] = field(default_factory=set)
    found: dict[str, SearchSize] = field(default_factory=dict)
    rated: set[str] = field(default_factory=set)
    answers: dict[str, str] = field(default_factory=dict)
    votes: dict[str, int] = field(default_factory=dict)
    ingested: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))
    """For a conversation, the ``after`` of each history of it that a backend still holds."""
    stored_in: str | None = None
    """The run that holds some of the work."""


def find_remaining(plan: Plan, selection: Selection) -> Remaining:
    questions, expected = selection.questions, plan.workload
    remaining = _stored(plan, questions)
    if plan.answer_file:
        remaining.answers = {key: answer.text for key, answer in plan.answer_file.answers.items()}
    unsearched = [question for question in questions if question.id not in remaining.found]
    if not plan.settings.needs_backend:
        # A file or an agent gave the answers, so there are no memories to rate.
        remaining.rated.update(question.id for question in unsearched)
        return remaining
    remaining.unsearched = {question.id for question in unsearched}
    by_conversation = map_reduce(unsearched, lambda question: question.conversation)
    kind = plan.backend_class
    is_incremental = bool(kind and kind.incremental)
    for key, afters in _cuts(plan, selection, remaining.unsearched, is_incremental).items():
        conversation = plan.dataset.conversations[key]
        shape = Shape.of(conversation)
        wanted = {sessions_until(conversation, after) for after in afters}
        held = {sessions_until(conversation, after) for after in remaining.ingested[key]}
        if histories := _histories(shape, wanted, held, is_incremental):
            remaining.to_ingest.append(histories.pop())
            remaining.shorter += histories
        for question in by_conversation.get(key, ()):
            end = sessions_until(conversation, question.after)
            tokens = expected.found(shape.part(0, end), question)
            has_sources = tokens is not None and expected.names_sources
            same_as = (key, end) if kind and not kind.selective else None
            remaining.found[question.id] = SearchSize(tokens, has_sources, same_as)
    return remaining


def _cuts(
    plan: Plan, selection: Selection, unsearched: set[str], is_incremental: bool
) -> dict[str, set[str | None]]:
    """For each conversation, the ``after`` of every history of it that the run will search."""
    cuts = defaultdict(set)
    # A run that only ingests stops at the first cut, since questions must search that one first.
    most = 1 if plan.settings.ingest_only and is_incremental else None
    for own in rounds_by_group(plan.dataset, selection).values():
        for each in own[:most]:
            if any(question.id in unsearched for question in asked_in(each)):
                for cut in each:
                    cuts[cut.conversation].add(cut.after)
    return cuts


def _histories(shape: Shape, wanted: set[int], held: set[int], is_incremental: bool) -> list[Shape]:
    """What is left to ingest, shortest first. The sets hold numbers of sessions."""
    if not is_incremental:
        return [shape.part(0, end) for end in sorted(wanted - held)]
    start = max((end for end in held if end <= min(wanted)), default=0)
    return [shape.part(start, max(wanted))] if start < max(wanted) else []


def _stored(plan: Plan, questions: Sequence[Question]) -> Remaining:
    """A run goes on from its own work if it has any, and else from the run that it reuses."""
    settings = plan.settings
    sources: list[tuple[Path, Sequence[str]]] = [(plan.folder, PHASES)]
    if settings.reuse and settings.start:
        sources.append((settings.report_dir / settings.reuse, TAKEN_OVER[settings.start]))
    for folder, phases in sources:
        if (folder / FILE_NAME).exists():
            with Store(folder) as store:
                if store.phases():
                    return _read(store, phases, questions)
    return Remaining()


def _read(store: Store, phases: Sequence[str], questions: Sequence[Question]) -> Remaining:
    remaining = Remaining(stored_in=store.folder.name)
    states = ("lasting", "in folder") if (store.folder / BACKEND_FOLDER).is_dir() else ("lasting",)
    for ingestion in store.ingestions():
        if ingestion.state in states:
            remaining.ingested[ingestion.conversation].add(ingestion.after)
    for key in (question.id for question in questions):
        if "search" in phases and (searched := store.searched(key)):
            remaining.found[key] = SearchSize.of(searched.memories)
        if "relevance" in phases and store.has(key, "relevance"):
            remaining.rated.add(key)
        if "answer" in phases and (answered := store.answered(key)):
            remaining.answers[key] = answered.text
        if "judge" in phases:
            remaining.votes[key] = len(store.votes(key))
    return remaining
