"""Leads the run from pytest's main process, and turns its end into reports and an exit status."""

from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from .._analysis.report import Report
from .._errors import SetupError
from .._render import terminal
from .._render.folder import write_reports
from .._render.outline import Block
from .._run.conclusion import conclude
from .._run.engine import Engine
from .._run.lookahead import Lookahead
from .._run.plan import Plan, answering_model
from .._run.store import BACKEND_FOLDER
from .._text import counted, printable
from .._workers.config import WorkerConfig
from .._workers.link import SameProcess
from .arguments import finish_command
from .collection import Collection
from .outcomes import is_wrong_answer, usage_error
from .progress import Progress
from .runner import Runner

_MARKUP = {"title": "bold", "good": "green", "bad": "red", "warn": "yellow"}


class Controller:
    def __init__(self, config: pytest.Config, setup: Plan) -> None:
        self._config = config
        self._setup = setup
        self._briefing = _briefing(setup)
        self._run: Engine | None = None
        self._report: Report | None = None
        self._closing: list[Block] = []
        self._wrong = 0
        if not _only_lists(config):
            for endpoint, _ in setup.models:
                endpoint.require_key(", or use --locomo-offline")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        config, register = self._config, self._config.pluginmanager.register
        self._session = session
        if _only_lists(config):
            register(Collection(config, self._briefing, lambda _: None), "locomo-collection")
            return
        distributed = config.pluginmanager.has_plugin("dsession")
        workers = _worker_count(config) if distributed else None
        try:
            run = self._run = Engine(
                self._setup,
                Lookahead.of(self._setup, workers, stops_early=bool(config.getoption("maxfail"))),
                cache_folder=self._cache_folder(),
                command=finish_command(config, self._setup.run_id),
            )
        except SetupError as error:
            raise usage_error(error) from None
        config.add_cleanup(run.close)
        config.add_cleanup(lambda: run.finish(grace=0))
        if config.pluginmanager.has_plugin("terminalreporter"):
            register(Progress(config, run), "locomo-progress")
        if distributed:
            from .distribution import Distribution

            register(Distribution(run, self._briefing), "locomo-distribution")
        else:
            host, desk = SameProcess(), SameProcess()
            runner = Runner(config, self._briefing, desk)
            host.target, desk.target = runner.host, run.desk(host, shares_folder=True)
            register(runner, "locomo-runner")
            register(Collection(config, self._briefing, runner.plan), "locomo-collection")

    def pytest_report_header(self) -> str:
        setup = self._setup
        system = setup.backend or setup.ruler.get("answers") or setup.ruler["reuses"]
        system = f"{system} ({setup.headline})" if setup.headline else system
        return printable(f"locomo: run {setup.run_id}, {system} on {setup.dataset.name}")

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._wrong += is_wrong_answer(report)
        if self._run and self._session.shouldfail:
            self._run.stop("pytest stopped at a failure, as -x or --maxfail asks.")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        if not (run := self._run):
            return (yield)
        grace = self._setup.settings.timeout
        try:
            return (yield)
        except KeyboardInterrupt:
            # pytest's own Interrupted is one too, but by then the run has its reason.
            grace = grace if run.brake.reason else 0
            run.stop("Interrupted.")
            raise
        finally:
            self._end(run, session, grace)

    def _end(self, run: Engine, session: pytest.Session, grace: float) -> None:
        stopped = run.brake.reason
        run.finish(grace)
        if run.problem and not (run.pipeline and run.store.phases()):
            raise usage_error(run.problem) from None
        if run.pipeline is None:
            if stopped:
                self._closing.append(Block(lines=[f"INCOMPLETE: {stopped}"], tone="bad"))
            if self._setup.gated:
                self._closing.append(Block(lines=["Gate FAILED: no question was run."], tone="bad"))
                session.testsfailed += 1
        elif self._setup.settings.ingest_only:
            self._closing = _ingestion_summary(run)
        else:
            self._grade(run, session)

    def _grade(self, run: Engine, session: pytest.Session) -> None:
        try:
            report = self._report = conclude(run, only_delivered=bool(session.shouldfail))
            # Adjust rather than reset: other plugins count their failures here too.
            session.testsfailed += sum(not check.passed for check in report.gates)
            session.testsfailed += (not report.complete) - (self._wrong if report.gates else 0)
            _mark_junit(self._config, report)
            write_reports(report, self._setup.folder)
            page = str(_shortest(self._setup.folder / "report.html"))
            self._closing = [Block(lines=["Reports: report.json, summary.md and"], command=page)]
        except SetupError as error:
            self._closing = [Block(lines=[str(error)], tone="bad")]
            session.testsfailed += 1

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        def write(title: str, lines: Iterable[terminal.Line]) -> None:
            terminalreporter.write_sep("=", title)
            for text, tone in lines:
                terminalreporter.write_line(text, **({_MARKUP[tone]: True} if tone else {}))

        report, closing = self._report, list(terminal.render(self._closing))
        if report and any(entry.correct is False for entry in report.questions):
            if self._setup.settings.show_wrong or self._config.get_verbosity() > 0:
                write("wrong answers", terminal.failures(report))
            else:
                closing.append(("--locomo-show-wrong prints the wrong answers.", ""))
        if report or closing:
            write("LoCoMo", [*(terminal.summary(report) if report else ()), *closing])

    @pytest.hookimpl(optionalhook=True)
    def pytest_json_modifyreport(self, json_report: dict[str, Any]) -> None:
        if self._report:
            json_report["locomo"] = self._report.model_dump(mode="json")

    def _cache_folder(self) -> Path | None:
        cache = getattr(self._config, "cache", None)
        try:
            return cache.mkdir("locomo") if cache and not self._setup.settings.no_cache else None
        except OSError:
            return None  # pytest warns about its unwritable cache itself.


def _briefing(setup: Plan) -> WorkerConfig:
    questions = setup.dataset.questions
    if setup.expected is not None:
        questions = {key: question for key, question in questions.items() if key in setup.expected}
    return WorkerConfig(
        backend=setup.backend,
        options=setup.options,
        model=answering_model(setup.settings),
        directory=setup.folder / BACKEND_FOLDER,
        questions=questions,
        available=setup.available,
        needs_backend=setup.needs_backend,
        ingest_only=setup.settings.ingest_only,
        limit=setup.settings.limit,
        seed=setup.settings.seed,
    )


def _only_lists(config: pytest.Config) -> bool:
    listings = ("collectonly", "setupplan", "showfixtures", "show_fixtures_per_test")
    return any(config.getoption(name, False) for name in listings)


def _worker_count(config: pytest.Config) -> int:
    from xdist.workermanage import parse_tx_spec_config

    return len(parse_tx_spec_config(config))


def _ingestion_summary(run: Engine) -> list[Block]:
    kept = {i.conversation for i in run.store.ingestions() if i.outlives_process} & {*run.shares}
    lines = [f"{len(kept)} of {counted(len(run.shares), 'conversation')} are ingested and kept."]
    if run.problem or run.delivered != {*run.shares}:
        lines.append(f"INCOMPLETE: {run.brake.reason}")
    elif not kept:
        lines.append("The backend is not persistent, so a later run ingests them again.")
    return [
        Block(lines=[*lines, "To go on to the questions, run:"], command=run.store.fact("command"))
    ]


def _mark_junit(config: pytest.Config, report: Report) -> None:
    # record_testsuite_property would be the way, but it does nothing under xdist.
    for plugin in config.pluginmanager.get_plugins():
        if add := getattr(plugin, "add_global_property", None):
            add("locomo_run", report.run)
            add("locomo_complete", str(report.complete).lower())
            add("locomo_gates_failed", sum(not check.passed for check in report.gates))


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
