"""The work that a run has left, and the size of what its searches will find."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from .._analysis.costs import PHASES
from .._errors import SetupError, StepFailed
from .._grading.answerers import context
from .._llm.tokens import in_text
from .._model import Conversation, Memory, Question
from .._run.plan import Plan
from .._run.provenance import TAKEN_OVER
from .._run.standalone import Standalone, bounded
from .._run.store import BACKEND_FOLDER, FILE_NAME, Store
from .._workers.messages import Profile, Query
from .._workload import Shape, Workload


@dataclass(frozen=True)
class SearchSize:
    """How much a search returns."""

    tokens: float | None = None
    has_sources: bool = False

    @classmethod
    def of(cls, memories: Sequence[Memory]) -> "SearchSize":
        # With no memories there is nothing to rate, just as when they all name their sources.
        return cls(in_text(context(memories)), not memories or any(m.sources for m in memories))


@dataclass
class Remaining:
    to_ingest: list[Shape] = field(default_factory=list)
    unsearched: set[str] = field(default_factory=set)
    found: dict[str, SearchSize] = field(default_factory=dict)
    rated: set[str] = field(default_factory=set)
    answers: dict[str, str] = field(default_factory=dict)
    votes: dict[str, int] = field(default_factory=dict)
    ingested: set[str] = field(default_factory=set)
    stored_in: str | None = None
    """The run that holds some of the work."""


def find_remaining(plan: Plan, expected: Workload, questions: Sequence[Question]) -> Remaining:
    remaining = _stored(plan, questions)
    if plan.answer_file:
        remaining.answers = {key: answer.text for key, answer in plan.answer_file.answers.items()}
    if not plan.settings.needs_backend:
        # A file or an agent gave the answers, so there are no memories to rate.
        remaining.rated.update(q.id for q in questions if q.id not in remaining.found)
        return remaining
    by_conversation = defaultdict(list)
    for question in questions:
        if question.id not in remaining.found:
            remaining.unsearched.add(question.id)
            by_conversation[question.conversation].append(question)
    if expected.tried_on:
        if plan.graders.models:
            remaining.found |= dict(_try_searches(plan, expected, by_conversation))
        return remaining
    for key, own in by_conversation.items():
        shape = Shape.of(plan.dataset.conversations[key])
        if key not in remaining.ingested:
            remaining.to_ingest.append(shape)
        tokens = expected.context(shape)  # The built-in backends that can tell it name sources.
        remaining.found |= {question.id: SearchSize(tokens, tokens is not None) for question in own}
    return remaining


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
    remaining.ingested = {i.conversation for i in store.ingestions() if i.state in states}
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


def _try_searches(
    plan: Plan, expected: Workload, questions: dict[str, list[Question]]
) -> Iterator[tuple[str, SearchSize]]:
    """On conversations from all over the selection. The others are given the mean size."""
    keys, sizes = list(questions), []
    tried = keys[:: max(int(len(keys) // expected.tried_on), 1)]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        system = stack.enter_context(Standalone(folder, plan.settings))
        try:
            profile = system.start_named(str(plan.backend), plan.options, plan.invocation.folders)
            for key in tried:
                conversation = plan.dataset.conversations[key]
                for pair in _search(system, profile, conversation, questions[key], expected.top_k):
                    sizes.append(pair[1].tokens or 0)
                    yield pair
        except StepFailed as error:
            raise SetupError(f"The backend failed, so nothing can be estimated: {error}") from None
    for key in set(keys) - set(tried):
        yield from ((question.id, SearchSize(fmean(sizes), True)) for question in questions[key])


def _search(
    system: Standalone,
    profile: Profile,
    conversation: Conversation,
    questions: Sequence[Question],
    top_k: int,
) -> Iterator[tuple[str, SearchSize]]:
    bounded(system.host.ingest("estimate", conversation))
    for question in questions:
        evidence = question.evidence if profile.is_control else ()
        query = Query("estimate", question.text, top_k, question.time, question.id, evidence)
        yield question.id, SearchSize.of(bounded(system.host.search(query)).memories)
    bounded(system.host.forget("estimate"))
