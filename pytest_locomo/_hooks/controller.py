"""Leads the run from pytest's main process, and turns its end into reports and a verdict."""

import os
import shlex
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from .._analysis.report import Report
from .._benchmarks.base import HALVES
from .._errors import SetupError
from .._privacy import mask_known_keys
from .._render import failures, gates, terminal
from .._render.folder import write_reports
from .._render.outline import Block
from .._run.command import IN_SWEEP
from .._run.conclusion import Outcome, conclude, unfinished
from .._run.engine import Engine
from .._run.plan import Plan
from .._run.store import BACKEND_FOLDER
from .._text import counted, printable
from .._workers.messages import WorkerConfig
from .collection import NAME, Collection
from .debugging import Tracebacks
from .exit_status import ExitStatus
from .outcomes import is_shown_by_pytest, usage_error
from .private_apis import add_junit_property
from .progress import Progress
from .runner import serve_tests

BOTH_SUITES = (
    "The benchmark was not run, since paths were given. "
    f"To run it beside these tests, add {NAME}::test_locomo to the paths."
)
_MARKUP = {"title": "bold", "good": "green", "bad": "red", "warn": "yellow"}


class Controller:
    def __init__(self, config: pytest.Config, plan: Plan) -> None:
        self._config = config
        self._plan = plan
        self._engine: Engine | None = None
        self._report: Report | None = None
        self._closing: list[Block] = []
        self._wrong: set[str] = set()
        self._tracebacks = Tracebacks()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config, plan, plugins = self._config, self._plan, self._config.pluginmanager
        self._session, worker_config = session, configure_workers(plan)
        if plan.invocation.only_lists:
            plugins.register(Collection(config, worker_config, lambda _: None), "locomo-collection")
            return
        distributed = plugins.has_plugin("dsession")
        stops_early = any(
            config.getoption(name, False) for name in ("maxfail", "stepwise", "usepdb")
        )
        try:
            engine = Engine(
                plan, self._cache_folder(), self._write_unfinished, stops_early=stops_early
            )
        except SetupError as error:
            raise usage_error(error) from None
        self._engine = engine
        config.add_cleanup(engine.close)
        self._exit = ExitStatus(
            session, plan.backend and self._name, forgives=plan.gated or IN_SWEEP in os.environ
        )
        plugins.register(self._exit, "locomo-exit-status")
        plugins.register(self._tracebacks, "locomo-tracebacks")
        if plugins.has_plugin("terminalreporter"):
            plugins.register(Progress(config, engine), "locomo-progress")
        if distributed:
            from .distribution import Distribution

            plugins.register(Distribution(engine, worker_config), "locomo-distribution")
        else:
            host = serve_tests(config, worker_config, engine)
            engine.add_worker(worker_config.name, host, shares_folder=True)

    def pytest_report_header(self) -> list[str]:
        plan, known = self._plan, self._plan.provenance
        system = plan.backend or known.answers or known.reuses
        system = f"{system} ({plan.headline})" if plan.headline else system
        lines = [f"run {plan.run_id}, {system} on {plan.dataset.name}"]
        if models := plan.graders.models:
            lines.append(", ".join(f"{role}: {model.name}" for role, model in models.items()))
        return [printable(f"locomo: {line}") for line in lines]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        if self._plan.has_real_chats and report.failed:  # Before JUnit and other reporters see it.
            if not is_shown_by_pytest(report):
                report.longrepr = "These are real chats, so only the run's own page quotes them."
            elif (masked := mask_known_keys(report.longreprtext)) != report.longreprtext:
                report.longrepr = masked
        yield
        if self._engine and self._session.shouldfail:
            self._engine.stop("pytest stopped at a failure, as -x or --maxfail asks.")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        if not (engine := self._engine):
            return (yield)
        interrupted = False
        try:
            return (yield)
        except KeyboardInterrupt:
            interrupted = True
            raise
        finally:
            self._end(engine.finish(interrupted=interrupted))

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        def write(title: str, blocks: Iterable[Block]) -> None:
            terminalreporter.write_sep("=", title)
            for text, tone in terminal.render(blocks):
                terminalreporter.write_line(text, **({_MARKUP[tone]: True} if tone else {}))

        self._tracebacks.write(terminalreporter)
        report, closing = self._report, self._closing
        is_verbose, title = self._config.get_verbosity() > 0, self._plan.dataset.benchmark.title
        if not report:
            if closing:
                write(title, closing)
            return
        report = report.model_copy(update={"run": self._name})
        wrong = [entry for entry in report.scored if entry.id in self._wrong]
        if wrong and (is_verbose or self._plan.settings.show_wrong):
            write("wrong answers", failures.listed(report, wrong, report.headline, whole=True))
        write(title, terminal.summary(report, *closing, detailed=is_verbose))

    @pytest.hookimpl(optionalhook=True)
    def pytest_json_modifyreport(self, json_report: dict[str, Any]) -> None:
        if self._report:
            json_report["locomo"] = self._report.model_dump(mode="json")

    def _write_unfinished(self, outcome: Outcome) -> None:
        if not self._plan.settings.ingest_only:
            write_reports(unfinished(self._plan, outcome), self._plan.folder, job_summary=False)

    def _end(self, outcome: Outcome) -> None:
        if outcome.problem and not (outcome.began and outcome.has_stored_work):
            self._exit.fail("setup", "The run was refused with a usage error.")
            if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
                self._tracebacks.write(reporter)
            raise usage_error(outcome.problem) from None
        if not outcome.began:
            if outcome.stopped:
                self._fail("complete", f"INCOMPLETE: {outcome.stopped}")
            if self._plan.gated:
                self._fail("gate", "Gate failed: no question was run.")
            elif outcome.selection.questions and not (outcome.stopped or self._session.testsfailed):
                self._fail("complete", "INCOMPLETE: every question was skipped as it was set up.")
            elif self._plan.invocation.own_tests and not outcome.selection.questions:
                self._closing.append(Block(lines=[BOTH_SUITES], tone="warn"))
        elif self._plan.settings.ingest_only:
            self._end_ingestion(outcome)
        else:
            try:
                self._grade(outcome)
            except SetupError as error:
                self._fail("report", str(error))
        if self._plan.has_real_chats:
            self._closing += _chats_left_behind(self._plan, outcome)

    def _end_ingestion(self, outcome: Outcome) -> None:
        wanted = outcome.selection.shares.keys()
        kept = {i.conversation for i in outcome.ingestions if i.outlives_process} & wanted
        lines = [f"{len(kept)} of {counted(len(wanted), 'conversation')} are ingested and kept."]
        if wanted - kept - outcome.ingested:
            self._fail("complete", f"INCOMPLETE: {outcome.stopped or 'an ingestion failed.'}")
        elif not kept:
            lines.append("The backend is not persistent, so a later run ingests them again.")
        lines += [
            *map(str, [*outcome.notes, *outcome.facts.notes]),
            "To go on to the questions, run:",
        ]
        self._closing.append(Block(lines=lines, command=outcome.facts.command))

    def _grade(self, outcome: Outcome) -> None:
        session, status = self._session, self._exit
        # After -x, what was finished ahead of a test that then never ran is left out.
        received = status.received if session.shouldfail else None
        skipped = status.skipped & {question.id for question in outcome.selection.questions}
        report = self._report = conclude(self._plan, outcome, skipped, received)
        self._wrong = {key for key, record in outcome.records.items() if record.falls_short}
        failed = [check for check in report.gates if not check.passed]
        for check in report.gates:
            if check.passed:
                status.succeed(f"gate[{check.gate}]")
            else:
                status.fail(f"gate[{check.gate}]", gates.line(check, report))
        if not (report.complete or session.testsfailed):
            status.fail("complete", f"{report.graded:,} of {report.selected:,} questions graded")
        add_junit_property(self._config, "locomo_run", report.run)
        add_junit_property(self._config, "locomo_complete", str(report.complete).lower())
        add_junit_property(self._config, "locomo_gates_failed", len(failed))
        write_reports(report, self._plan.folder)
        page = str(_shortest(self._plan.folder / "report.html"))
        self._closing.append(Block(command=page))

    def _fail(self, name: str, why: str) -> None:
        self._closing.append(Block(lines=[why], tone="bad"))
        self._exit.fail(name, "See the summary below.")

    @property
    def _name(self) -> str:
        """The run, as a command must name it. Outside the usual folder, only its path finds it."""
        folder = _shortest(self._plan.folder)
        return folder.name if folder.parent == Path("reports") else str(folder)

    def _cache_folder(self) -> Path | None:
        cache = getattr(self._config, "cache", None)
        try:
            return cache.mkdir("locomo") if cache and not self._plan.settings.no_cache else None
        except OSError:
            return None  # pytest warns about its unwritable cache itself.


def configure_workers(plan: Plan) -> WorkerConfig:
    dataset, settings = plan.dataset, plan.settings
    questions = dataset.questions
    if plan.expected is not None:
        questions = {key: question for key, question in questions.items() if key in plan.expected}
    title = dataset.benchmark.title
    return WorkerConfig(
        backend=plan.backend,
        options=plan.options,
        start_seconds=settings.call_limits.start_seconds,
        directory=plan.folder / BACKEND_FOLDER,
        questions=questions,
        available=plan.available,
        markers=dict.fromkeys(dataset.benchmark.categories, f"a {title} question of this category")
        | dict.fromkeys(HALVES, "a question about one fixed half of the conversations"),
        halves={key: dataset.half(key) for key in dataset.conversations},
        partners=dict(dataset.partners),
        owners=list(dataset.conversations) if dataset.private else [],
        needs_backend=settings.needs_backend,
        ingest_only=settings.ingest_only,
        limit=settings.limit,
        seed=settings.seed,
    )


def _chats_left_behind(plan: Plan, outcome: Outcome) -> Iterator[Block]:
    """Say where real chats stay, with the command that removes them."""
    flags = ["--backend=module:Class"] if plan.invocation.overridden else []
    flags += [f"--option={key}=VALUE" for key in plan.options if key not in plan.arguments.options]
    reused = plan.settings.report_dir / (plan.settings.reuse or "")
    folders = Counter(
        plan.folder if ingestion.owner == outcome.facts.id else reused
        for ingestion in outcome.remaining
    )
    for folder, count in folders.items():
        line = f"Real chats stay in the backend, in {counted(count, 'namespace')}. To remove them:"
        path = _shortest(folder)
        name = path.name if path.parent == Path("reports") else str(path)
        yield Block(lines=[line], command=shlex.join(["locomo", "clean", name, *flags]))


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
