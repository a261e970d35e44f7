"""The exit status follows from the facts: what pytest counts as failed, and what the gates say."""

import copy
from collections.abc import Generator
from typing import Any

import pytest

from .._render.failures import shrink_command
from .._text import printable
from .collection import NAME
from .outcomes import RECEIVED_QUESTION, SKIPPED_QUESTION, forgive, is_wrong_answer, leave_uncounted

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class ExitStatus:
    def __init__(self, session: pytest.Session, run: str | None, *, forgives: bool) -> None:
        """``forgives`` is for a run in which a wrong answer is no failure, as under a gate.

        ``run`` is its name for ``locomo shrink``, or None if it has no backend.
        """
        self.received: set[str] = set()
        """The questions whose result some test was given."""
        self._skipped: set[str] = set()
        self._session = session
        self._run = run
        self._question_of: dict[str, str] = {}
        self._forgives = forgives
        self._wrong = 0
        self._has_failed = False

    @property
    def skipped(self) -> set[str]:
        """The questions to leave out. A test that saw its result and then skipped still counts."""
        return self._skipped - self.received

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> Generator[None, None, None]:
        if question := getattr(report, RECEIVED_QUESTION, None):
            self.received.add(question)
            self._question_of[report.nodeid] = question
        elif question := getattr(report, SKIPPED_QUESTION, None):
            self._skipped.add(question)
        if self._run and is_wrong_answer(report) and report.failed:
            command = shrink_command(self._run, self._question_of[report.nodeid])
            report.longrepr = f"{report.longrepr}\n{printable(command)}"
        if not (self._forgives and is_wrong_answer(report) and report.failed):
            return (yield)
        failure = copy.copy(report)
        forgive(report)
        yield
        # To --lf, --stepwise and --maxfail it is still a failure.
        for plugin in self._rerunners():
            plugin.pytest_runtest_logreport(failure)
        self._wrong += 1
        session, failures = self._session, self._session.testsfailed + self._wrong
        if 0 < (session.config.getoption("maxfail") or 0) <= failures:
            session.shouldfail = f"stopping after {failures} failures"

    def fail(self, name: str, why: str) -> None:
        """Report a failed test, so that pytest's last line, JUnit and other reporters show it."""
        self._has_failed = True
        self._session.testscollected += 1
        self._report(name, printable(why))

    def succeed(self, name: str) -> None:
        """Report a passed test to JUnit and its like. pytest's last line does not count it."""
        self._report(name, None)

    def _report(self, name: str, failure: str | None) -> None:
        plugins, name = self._session.config.pluginmanager, printable(name)
        # --lf and --stepwise would look for this test in the next run.
        log = plugins.subset_hook_caller("pytest_runtest_logreport", self._rerunners())
        test, place = f"{NAME}::{name}", (NAME, None, name)
        call = pytest.TestReport(
            test, place, {}, "failed" if failure else "passed", failure, "call"
        )
        if not failure:
            leave_uncounted(call)
        log(report=pytest.TestReport(test, place, {}, "passed", None, "setup"))
        log(report=call)
        log(report=pytest.TestReport(test, place, {}, "passed", None, "teardown"))

    def _rerunners(self) -> list[Any]:
        plugins = self._session.config.pluginmanager
        return list(filter(None, map(plugins.get_plugin, ("lfplugin", "stepwiseplugin"))))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Even ``pytest.exit(returncode=0)`` does not make a failed run green."""
        if self._has_failed and session.exitstatus in _GREEN:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
