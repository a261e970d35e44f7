"""From a finished run to its report, gates included."""

from collections.abc import Iterator

from .. import _registry
from .._analysis import costs
from .._analysis.comparison import pair
from .._analysis.gate import void
from .._analysis.report import Ingestion, Report, Rows
from .._analysis.statistics import mean
from .._analysis.summary import summarise
from .._model import Record
from .._provenance import Provenance
from .._text import counted
from .engine import Engine


def conclude(run: Engine, *, only_delivered: bool) -> Report:
    """``only_delivered`` leaves out what was finished ahead of a test that then never ran."""
    setup, chosen = run.setup, {question.id for question in run.selection.questions}
    usable = run.delivered if only_delivered else run.finished
    records = [
        run.finished[key] if key in usable and key in run.finished else Record(question=question)
        for key, question in setup.dataset.questions.items()
        if key in chosen
    ]
    report = summarise(
        setup.run_id, setup.dataset, records, Provenance(**run.ruler), setup.disputed
    )
    calls = run.store.calls()
    report.usage = costs.usage_by_phase(calls)
    report.subset = _subset(run)
    report.notes += [*costs.refusal_notes(calls), *_notes(run, report)]
    seconds = {i.conversation: i.seconds for i in run.store.ingestions() if i.seconds is not None}
    if seconds:
        report.ingestion = Ingestion(conversations=len(seconds), seconds=sum(seconds.values()))
    if setup.answer_file:
        report.rows = Rows.of(setup.answer_file)
    if report.graded + report.errors < report.selected:
        report.stopped = run.brake.reason
    if not report.complete:
        report.finish_command = run.store.fact("command")
    _apply_gates(run, report)
    return report


def _subset(run: Engine) -> str | None:
    setup, selection = run.setup, run.selection
    size = len(selection.questions)
    whole = len(setup.answer_file.expected if setup.answer_file else setup.dataset.questions)
    if size == whole:
        return None
    if selection.last_failed:
        return f"last failed: {size:,} of {whole:,} questions"
    if selection.sampled:
        return f"sample: {size:,} of {whole:,} questions, seed {setup.settings.seed}"
    return f"slice: {size:,} of {whole:,} questions"


def _notes(run: Engine, report: Report) -> Iterator[str]:
    setup = run.setup
    if (
        run.pipeline
        and (resumed := len(run.finished.keys() - run.pipeline.worked_on) - report.errors) > 0
    ):
        yield f"{counted(resumed, 'result')} came from what this run had stored."
    if setup.settings.start == "search" and run.sites.ingested:
        yield (
            f"{counted(len(run.sites.ingested), 'conversation')} had to be ingested again: "
            f"{setup.settings.reuse} kept no memories of them."
        )
    if run.code_changed:
        yield "Warning: the backend's code changed during this run, so its results are a mix."
    if setup.overridden and setup.needs_backend and setup.backend in _registry.installed():
        yield f"Warning: this is conftest.py's backend, and not the built-in {setup.backend}."
    if run.cache and run.cache.problem:
        yield run.cache.problem
    if file := setup.answer_file:
        pairs = ((entry.correct, file.answers[entry.id].correct) for entry in report.questions)
        agreement = mean(ours == theirs for ours, theirs in pairs if None not in (ours, theirs))
        if agreement is not None:
            yield f"The judge agrees with {agreement:.1%} of the file's own verdicts."


def _apply_gates(run: Engine, report: Report) -> None:
    setup = run.setup
    checks = [threshold.check(report) for threshold in setup.thresholds]
    if setup.baseline:
        changes = setup.baseline.settings.differences(report.settings)
        report.notes += [f"The baseline and this run differ in {change}." for change in changes]
        report.baseline = pair(report, setup.baseline.verdicts())
        checks.append(setup.baseline.check(report.baseline, setup.max_drop))
    obstacles = {
        "the run is incomplete": not report.complete,
        "last failures are no fair sample": run.selection.last_failed,
        f"the file lacks {counted(run.selection.unavailable, 'answer')}": run.selection.unavailable,
    }
    obstacle = next((reason for reason, stands in obstacles.items() if stands), None)
    report.gates = [void(check, obstacle) if obstacle else check for check in checks]
