"""pytest's side of ``--locomo-conformance`` and ``--locomo-explore``, which writes ``found.py``.

A test leaves what it found in its properties, which xdist carries to the main process.
"""

import math
import sys
import time
from collections.abc import Generator, Mapping
from contextlib import nullcontext
from os.path import relpath
from types import ModuleType
from typing import Any, NoReturn

import pytest

from .. import _registry
from .._errors import RunStopped, SetupError
from .._estimate.bill import Spending
from .._estimate.exploring import estimate
from .._files import write_text
from .._render import terminal
from .._render.estimate import table
from .._render.outline import Block
from .._run.settings import Settings
from .._testing import conformance, explore
from .._testing.driver import Driver, OwnDriver
from .._testing.explorer import Explorer, Inconclusive, Untested
from .._testing.rules import RULES, Rule
from .._testing.steps import DATE_IMPORT, as_test
from .._text import counted, printable, redact
from .collection import NAME, PackagedTests, search_folders
from .own_tests import OwnTests

_FOUND, _UNTESTED, _STOPPED = "locomo_found", "locomo_untested", "locomo_stopped"
_INCONCLUSIVE = "locomo_inconclusive"
_FLAGS_OF_A_SCORE = ("fail-under", "fail-over", "baseline", "reuse", "ingest-only")
_SECONDS_OF_SILENCE = 10
_HEADER = '"""Written by --locomo-explore, which replaces it. Copy the tests that you keep."""\n\n'


def checker(
    config: pytest.Config, settings: Settings, flags: Mapping[str, Any], *, named: bool
) -> "Conformance":
    """The plugin for ``--locomo-explore`` or ``--locomo-conformance``."""
    for name in _FLAGS_OF_A_SCORE:
        if f"locomo_{name.replace('-', '_')}" in flags:
            raise SetupError(f"--locomo-{name} needs a run that scores. Give it its own command.")
    if not settings.explore:
        return Conformance(config, settings, named=named)
    workers = getattr(config, "workerinput", {}).get("workercount", 1)
    own = {
        # A limit in the ini file is meant for a benchmark's questions.
        "limit": settings.limit if "locomo_limit" in flags else None,
        "token_budget": math.ceil(settings.token_budget / workers),
        "cost_budget": settings.cost_budget / workers,
    }
    kind = _Estimate if settings.estimate else Explore
    return kind(config, settings.model_copy(update=own), named=named)


class Conformance(OwnTests):
    """Collects the conformance suite in place of the benchmark."""

    module: ModuleType = conformance

    def __init__(self, config: pytest.Config, settings: Settings, *, named: bool) -> None:
        super().__init__(config, settings)
        self._leaves_memories = False
        self._kind = None
        if named:  # A misspelt name or option is refused once, before any test or worker starts.
            self._kind = _registry.find(str(settings.backend), search_folders(config))
            _registry.resolve_options(self._kind, settings.backend_options())
        packaged = PackagedTests(config, self.module, always=True)
        config.pluginmanager.register(packaged, "locomo-collection")

    def pytest_report_header(self) -> list[str]:
        """A fixture wins over ``--locomo-backend``, which then only names it."""
        return [] if self._kind else [f"locomo: {self._settings.backend} (from conftest.py)"]

    def lend(self, request: pytest.FixtureRequest) -> Driver:
        driver = super().lend(request)
        self._leaves_memories = driver.profile.persistent and not driver.profile.forgets
        return driver

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._leaves_memories:
            terminalreporter.line(
                "This backend cannot forget, so its namespaces locomo-conformance-* and "
                "locomo-user-* stay in it."
            )

    def _refuse(self, why: str) -> NoReturn:
        pytest.exit(why, pytest.ExitCode.USAGE_ERROR)


class Explore(Conformance):
    """In each process that runs tests."""

    module = explore

    def __init__(self, config: pytest.Config, settings: Settings, *, named: bool) -> None:
        super().__init__(config, settings, named=named)
        self._last_told = time.monotonic()
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(_Summary(settings), "locomo-explore-summary")

    def explore(self, item: pytest.Item, driver: OwnDriver, rule: Rule) -> None:
        title = rule.name.replace("_", " ")
        explorer = Explorer(driver, rule, lambda doing: self._tell(f"{title}: {doing}"))
        try:
            finding = explorer.run()
        except Untested as reason:
            item.user_properties.append((_UNTESTED, f"{title}: {reason}"))
            if isinstance(reason, Inconclusive):
                item.user_properties.append((_INCONCLUSIVE, title))
            pytest.skip(f"not tested: {reason}")
        except SetupError as error:
            self._refuse(printable(redact(str(error))))
        if finding:
            test = as_test(rule.name, finding.sentence, finding.steps)
            item.user_properties.append((_FOUND, test))
            raise pytest.fail.Exception(f"{printable(finding.sentence)}\n\n{test}", pytrace=False)
        item.user_properties += ((_UNTESTED, gap) for gap in explorer.gaps)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo and call.excinfo.errisinstance(RunStopped):
            why = str(call.excinfo.value)
            report.outcome, report.longrepr = "skipped", (NAME, 0, f"not tested: {why}")
            report.user_properties.append((_STOPPED, why))
        elif _FOUND in dict(report.user_properties):
            report.sections = []  # What hundreds of other calls printed would bury the test.
        return report

    def _tell(self, progress: str) -> None:
        """On stderr, which is all that xdist shows of a worker."""
        if time.monotonic() - self._last_told < _SECONDS_OF_SILENCE:
            return
        self._last_told = time.monotonic()
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            print(f"\nlocomo: {progress} ", end="", file=sys.stderr, flush=True)


class _Estimate(Conformance):
    """Collects the same tests, and prints their cost in place of running them."""

    module = explore

    def __init__(self, config: pytest.Config, settings: Settings, *, named: bool) -> None:
        super().__init__(config, settings, named=named)
        config.option.dist = "no"
        self._phases: dict[str, Spending] | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        selected = {item.name for item in session.items}
        rules = [rule for rule in RULES if f"test_{rule.name}" in selected]
        self._phases = estimate(self._settings, self._kind, rules, len(selected) - len(rules))
        return True

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._phases is None:
            return
        blocks = [Block(lines=["Exploring would call no model."])]
        if self._phases:
            note = "This is for a backend that passes. To replay and shrink a failure costs more."
            rows = self._phases | {"total": Spending.sum(self._phases.values())}
            if rows["total"].calls is None:
                note = "Only the backend can tell what it spends. Try --locomo-limit=1 first."
            blocks = [table("phase", rows), Block(lines=[f"Nothing was run. {note}"])]
        terminalreporter.write_sep("=", "explore estimate")
        for text, _ in terminal.render(blocks):
            terminalreporter.write_line(text)


class _Summary:
    """In the main process."""

    def __init__(self, settings: Settings) -> None:
        self._file = settings.report_dir / (settings.run or "") / "found.py"
        self._has_run = self._has_passed = self._is_inconclusive = False
        self._tests: dict[str, str] = {}
        self._untested: dict[str, None] = {}
        self._stop = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_run = True
        self._has_passed |= report.when == "call" and report.passed
        self._is_inconclusive |= _INCONCLUSIVE in dict(report.user_properties)
        for name, value in report.user_properties:
            if name == _FOUND and report.failed:
                self._tests[report.nodeid] = str(value)
            elif name == _UNTESTED:
                self._untested[str(value)] = None
            elif name == _STOPPED:
                self._stop = str(value)
                title = report.nodeid.removeprefix(f"{NAME}::test_").replace("_", " ")
                self._untested[f"{title}: it was stopped"] = None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and not self._stop:
            if self._is_inconclusive:
                self._stop = "Too little was found to test every rule. Mend that, or deselect them."
            elif self._untested and not self._has_passed:
                self._stop = "None of the selected rules applies to this backend."
        if self._stop:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        tests = self._tests.values()
        if tests:
            imports = DATE_IMPORT if any(test.startswith(DATE_IMPORT) for test in tests) else "\n"
            body = "\n\n".join(test.removeprefix(DATE_IMPORT) for test in tests)
            write_text(self._file, _HEADER + imports + body)
        elif self._has_run:
            self._file.unlink(missing_ok=True)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._tests or self._untested:
            terminalreporter.write_sep("=", "explore")
        if self._stop:
            terminalreporter.line(printable(f"INCOMPLETE: {self._stop}"), red=True)
        if self._tests:
            count = counted(len(self._tests), "rule is", "rules are")
            where = printable(relpath(self._file))
            terminalreporter.line(f"{count} broken. {where} has a test for each.", red=True)
        for gap in self._untested:
            terminalreporter.line(f"Not tested: {gap}.", yellow=True)
