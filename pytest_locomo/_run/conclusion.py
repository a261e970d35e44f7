"""From a run's outcome to its report, gates included."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .. import _registry
from .._analysis import costs
from .._analysis.report import IngestionTotals, Report, Rows
from .._analysis.statistics import mean
from .._analysis.summary import summarise
from .._benchmarks.base import HALVES
from .._errors import SetupError
from .._llm.protocol import Call
from .._model import Record
from .._notes import Note
from .._privacy import mask_known_keys
from .._provenance import Provenance
from .._text import counted
from .plan import Plan
from .selection import Selection
from .stored import Facts, Ingestion

_UNFINISHED = "This was written as the run began. The run is still going, or it was killed."


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """All that a report is made from."""

    began: bool
    stopped: str | None
    """Why it stopped early, if it did."""
    problem: SetupError | None
    """What the user must put right."""
    has_stored_work: bool
    selection: Selection
    facts: Facts
    records: Mapping[str, Record]
    calls: Sequence[Call]
    ingestions: Sequence[Ingestion]
    remaining: Sequence[Ingestion]
    """The ingestions that a backend may still hold."""
    ingested: frozenset[str]
    """The conversations that this invocation ingested."""
    worked_on: frozenset[str]
    """The questions for which this invocation stored a step."""
    notes: Sequence[Note]


def unfinished(plan: Plan, outcome: Outcome) -> Report:
    """It replaces an earlier report, which a kill would otherwise leave standing."""
    return conclude(plan, replace(outcome, stopped=_UNFINISHED, calls=()))


def conclude(
    plan: Plan,
    outcome: Outcome,
    skipped: Collection[str] = (),
    received: Collection[str] | None = None,
) -> Report:
    """``skipped`` questions are left out. If ``received`` is given, only those count as graded."""
    chosen = {question.id for question in outcome.selection.questions}.difference(skipped)
    usable = outcome.records.keys() if received is None else outcome.records.keys() & {*received}
    records = [
        outcome.records[key] if key in usable else Record(question=question)
        for key, question in plan.dataset.questions.items()
        if key in chosen
    ]
    facts, provenance = outcome.facts, outcome.facts.provenance
    if provenance.answerer == "agent":
        records, provenance = _as_an_agents(records, provenance)
    report = summarise(plan.run_id, plan.dataset, records, provenance, plan.disputed)
    report.date, report.commit, report.command = facts.date, facts.commit, plan.commands.typed
    report.prompts = plan.graders.prompts
    report.mixed = facts.mixed
    report.usage = costs.usage_by_phase(outcome.calls)
    report.subset = _subset(plan, outcome, len(records), len(skipped))
    if report.subset and not _spares_holdout(plan, outcome):
        report.whole_command = plan.commands.whole
    report.notes += [*costs.notes(outcome.calls), *facts.notes, *_notes(plan, outcome, report)]
    seconds = {
        (i.conversation, i.after): i.seconds for i in outcome.ingestions if i.seconds is not None
    }
    if conversations := {conversation for conversation, _ in seconds}:
        report.ingestion = IngestionTotals(
            conversations=len(conversations), seconds=sum(seconds.values())
        )
    if plan.answer_file:
        report.rows = Rows.model_validate(plan.answer_file, from_attributes=True)
    if report.graded + report.errors < report.selected:
        report.stopped = outcome.stopped or "The tests ended before these questions were graded."
    if not report.complete:
        report.finish_command = facts.command
    plan.gates.apply(report, _obstacle(outcome))
    if plan.has_real_chats:
        report.has_real_chats = True
        return Report.model_validate_json(mask_known_keys(report.model_dump_json()))
    return report


def _as_an_agents(
    records: Sequence[Record], provenance: Provenance
) -> tuple[list[Record], Provenance]:
    """Once an agent shows any memories, an answer without them counts as having found nothing."""
    if most := max((len(record.memories or ()) for record in records), default=0):
        return list(records), provenance | Provenance(top_k=most)
    return [replace(record, memories=None) for record in records], provenance


def _spares_holdout(plan: Plan, outcome: Outcome) -> bool:
    """Whoever chose the tuning half must not be urged to spend the other."""
    halves = {plan.dataset.half(question.conversation) for question in outcome.selection.questions}
    return halves == {HALVES[0]} and any(half in plan.invocation.expressions for half in HALVES)


def _subset(plan: Plan, outcome: Outcome, size: int, skipped_late: int) -> str | None:
    selection = outcome.selection
    whole = len(plan.answer_file.expected if plan.answer_file else plan.dataset.questions)
    if size == whole:
        return None
    kind = "last failed" if selection.last_failed else "sample" if selection.sampled else "slice"
    label = f"{kind}: {size:,} of {whole:,} questions"
    if kind == "sample":
        label += f", seed {plan.settings.seed}"
    return (
        f"{label}, {skipped:,} skipped" if (skipped := selection.skipped + skipped_late) else label
    )


def _notes(plan: Plan, outcome: Outcome, report: Report) -> Iterator[Note]:
    settings = plan.settings
    yield from outcome.notes
    yield from _idle_flags(plan, outcome.facts.provenance)
    if (resumed := len(outcome.records.keys() - outcome.worked_on) - report.errors) > 0:
        yield Note.remark(f"{counted(resumed, 'result')} came from what this run had stored.")
    if settings.reuse and not settings.needs_backend:
        yield Note.remark(
            f"The backend was not run. Its results are those of {settings.reuse}, so they do not "
            "show any change to it since then."
        )
    if settings.start == "search" and outcome.ingested:
        yield Note.remark(
            f"{counted(len(outcome.ingested), 'conversation')} had to be ingested again: "
            f"{settings.reuse} kept no memories of them."
        )
    is_replaced = plan.invocation.overridden and settings.needs_backend
    if is_replaced and plan.backend in _registry.installed():
        yield Note.warning(
            "own backend", f"this is conftest.py's backend, and not the built-in {plan.backend}."
        )
    if file := plan.answer_file:
        pairs = ((entry.correct, file.answers[entry.id].correct) for entry in report.questions)
        agreement = mean(ours == theirs for ours, theirs in pairs if None not in (ours, theirs))
        if agreement is not None:
            yield Note.remark(f"The judge agrees with {agreement:.1%} of the file's own verdicts.")


def _idle_flags(plan: Plan, known: Provenance) -> Iterator[Note]:
    """Someone who varies one of these would take the unchanged score for a finding."""
    settings, flags = plan.settings, {}
    if known.answerer in ("agent", "file"):
        unused_limit = None if known.max_context else settings.max_context
        sizes = {"top-k": settings.top_k, "max-context": unused_limit}
        flags = {name: f"the {known.answerer} gives the answers" for name in sizes if sizes[name]}
    answerer = plan.graders.answerer
    backend_uses_it = settings.needs_backend and "model" in (known.backend_calls or {})
    if not (backend_uses_it or (answerer and answerer.model)):
        why = "nothing here asks the run's model" if answerer else "the answers are reused"
        flags |= {name: why for name in ("model", "param") if getattr(settings, name)}
    for flag, why in flags.items():
        yield Note.warning("idle flag", f"--locomo-{flag} has no effect, since {why}.")


def _obstacle(outcome: Outcome) -> str | None:
    """Why no gate can pass, beyond what the report itself shows."""
    if outcome.selection.last_failed:
        return "last failures are no fair sample"
    if missing := outcome.selection.unavailable:
        return f"the file lacks {counted(missing, 'answer')}"
    return None
