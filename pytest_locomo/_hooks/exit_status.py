"""The exit status follows from the facts: what pytest counts as failed, and what the gates say."""

from collections.abc import Generator

import pytest

from .._text import printable
from .collection import NAME
from .outcomes import RECEIVED_QUESTION, SKIPPED_QUESTION, is_wrong_answer

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class ExitStatus:
    def __init__(self, session: pytest.Session, *, forgives: bool) -> None:
        """``forgives`` is for a run in which a wrong answer is no failure, as under a gate."""
        self.received: set[str] = set()
        """The questions whose result some test was given."""
        self._skipped: set[str] = set()
        self._session = session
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
        elif question := getattr(report, SKIPPED_QUESTION, None):
            self._skipped.add(question)
        session, failures = self._session, self._session.testsfailed
        yield
        if self._forgives and is_wrong_answer(report) and report.failed:
            # It is never counted, but it still brings --maxfail nearer.
            session.testsfailed = failures
            self._wrong += 1
            if 0 < (session.config.getoption("maxfail") or 0) <= failures + self._wrong:
                session.shouldfail = f"stopping after {failures + self._wrong} failures"

    def fail(self, name: str, why: str) -> None:
        """Report a failed test, so that pytest's last line, JUnit and other reporters show it."""
        self._has_failed = True
        session, plugins = self._session, self._session.config.pluginmanager
        # --lf and --stepwise would look for this test in the next run.
        forgetful = filter(None, map(plugins.get_plugin, ("lfplugin", "stepwiseplugin")))
        log = plugins.subset_hook_caller("pytest_runtest_logreport", list(forgetful))
        name, why = printable(name), printable(why)
        test, place = f"{NAME}::{name}", (NAME, None, name)
        session.testscollected += 1
        log(report=pytest.TestReport(test, place, {}, "passed", None, "setup"))
        log(report=pytest.TestReport(test, place, {}, "failed", why, "call"))
        log(report=pytest.TestReport(test, place, {}, "passed", None, "teardown"))

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Even ``pytest.exit(returncode=0)`` does not make a failed run green."""
        if self._has_failed and session.exitstatus in _GREEN:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
