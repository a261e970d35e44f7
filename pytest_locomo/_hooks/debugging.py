"""Gives a failing test the traceback and the logs of the backend's call behind it.

The call ran earlier and on another thread, so pytest would show neither, and --pdb would stop here.
"""

import logging
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from .._errors import StepFailed
from .._privacy import mask_known_keys
from .._text import hide_keys, printable, redact
from .._workers.host import OWN_ERRORS, is_harness
from .._workers.workspace import BackendCall, current_call
from .outcomes import is_shown_by_pytest

if TYPE_CHECKING:
    from .._testing.driver import Driver

TRACES = pytest.StashKey[list[BackendCall]]()
DRIVER: "pytest.StashKey[Driver]" = pytest.StashKey()
_FAULT = "locomo_fault"
_LOG_TITLE = "Captured log backend"
_LONGEST_IN_FULL = 3


class _CallLogs(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if call := current_call.get(None):
            call.logs.append(record)


class Debugging:
    """In each process that runs tests."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._shown: set[str] = set()
        root, handler = logging.getLogger(), _CallLogs()
        root.addHandler(handler)
        config.add_cleanup(lambda: root.removeHandler(handler))
        self._formatter = logging.Formatter("%(levelname)-8s %(name)s:%(lineno)d %(message)s")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not call.excinfo:
            return report
        # A test sees the backend's raw text, so its assertion may show a key.
        if report.failed and (masked := hide_keys(text := str(report.longrepr))) != text:
            report.longrepr = masked
        traces = item.stash.get(TRACES, [])
        if DRIVER in item.stash and call.excinfo.errisinstance(StepFailed):
            failed = [t for t in item.stash[DRIVER].host.traces.copy().values() if t.error]
            traces = sorted(failed, key=lambda trace: trace.began)[-1:]
        if lines := [self._formatter.format(record) for t in traces for record in t.logs.copy()]:
            report.sections.append((_LOG_TITLE, _harmless("\n".join(lines))))
        errors = (t.error for t in traces if t.error and not isinstance(t.error, OWN_ERRORS))
        if error := next(errors, None):
            call.excinfo = excinfo = pytest.ExceptionInfo.from_exception(error)  # For --pdb.
            self._add_traceback(report, excinfo)
        return report

    def _add_traceback(
        self, report: pytest.TestReport, excinfo: pytest.ExceptionInfo[BaseException]
    ) -> None:
        """Once for each place, since rendering 2,000 of the same would take a minute."""
        config = self._config
        if not config.getoption("fulltrace"):
            own = excinfo.traceback.filter(lambda entry: not is_harness(str(entry.path)))
            excinfo.traceback = own or excinfo.traceback
        last = excinfo.traceback[-1]
        place = f"{excinfo.typename} in {last.name}, {last.path}:{last.lineno + 1}"
        style: Any = config.getoption("tbstyle")
        if place in self._shown or style in ("no", "line"):
            return
        self._shown.add(place)
        if style == "auto":
            style = "long" if len(excinfo.traceback) <= _LONGEST_IN_FULL else "short"
        # Without the frames' arguments: a key among them could be cut short, and escape redaction.
        shown = excinfo.getrepr(config.getoption("showlocals"), style, tbfilter=False)
        setattr(report, _FAULT, (place, text := _harmless(str(shown))))
        if report.failed:
            report.longrepr = f"{report.longrepr}\n\n{text}"


class Tracebacks:
    """In the main process: each distinct fault, whichever workers met it."""

    def __init__(self) -> None:
        self._reports: dict[str, pytest.TestReport] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # pytest itself shows a failure that the LoCoMo summary does not tell of.
        if (fault := getattr(report, _FAULT, None)) and not is_shown_by_pytest(report):
            self._reports.setdefault(fault[0], report)

    def write(self, terminal: "pytest.TerminalReporter") -> None:
        if self._reports:
            terminal.write_sep("=", "backend errors")
        for report in self._reports.values():
            terminal.write_sep("_", report.nodeid, red=True, bold=True)
            terminal.write_line(getattr(report, _FAULT)[1])
            logs = dict(report.sections).get(_LOG_TITLE)
            if logs and terminal.config.getoption("showcapture") in ("all", "log"):
                terminal.write_sep("-", _LOG_TITLE)
                terminal.write_line(logs)
        self._reports.clear()


def _harmless(text: str) -> str:
    return "\n".join(map(printable, mask_known_keys(redact(text)).split("\n")))
