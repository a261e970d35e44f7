"""How pytest reports a question. A wrong answer fails, so that --lf works, with no traceback."""

import json
from collections.abc import Generator

import pytest

from .._errors import StepFailed
from .._model import Record, marking
from .._render.figures import answer_lines
from .._text import printable, redact
from .private_apis import json_report_stages

STOPPED = "the LoCoMo run was stopped"
RECEIVED = pytest.StashKey[str]()
"""The id of the question whose result a test was given."""

# Attributes of a report, which is all that xdist carries to the main process.
_KIND = "locomo_outcome"
RECEIVED_QUESTION = "locomo_received"
SKIPPED_QUESTION = "locomo_skipped"
_Status = tuple[str, str, str | tuple[str, dict[str, bool]]]
_STATUSES: dict[str, _Status] = {
    "wrong": ("wrong", "w", ("WRONG", {"red": True})),
    "ungraded": ("ungraded", "E", ("ERROR", {"red": True})),
}
_STATUSES_UNDER_A_GATE: dict[str, _Status] = {
    "forgiven": ("wrong", "w", ("WRONG", {"yellow": True})),
    "uncounted": ("", "", ""),
}


class WrongAnswer(AssertionError):
    def __init__(self, result: Record) -> None:
        question = result.question
        lines = answer_lines(question.text, question.gold, result.answer, result.reason)
        if result.lacking:
            lines[2:] = result.lacking  # The answer and its verdict did not decide.
        elif marking(question).story and result.reason:
            lines = result.reason.split("\n")
        super().__init__("\n".join(map(printable, lines)))


def usage_error(error: Exception) -> pytest.UsageError:
    return pytest.UsageError(printable(redact(str(error))))


def parameter(item: pytest.Item, name: str) -> str:
    """The id that a test is parametrised with, if any."""
    value = item.callspec.params.get(name) if hasattr(item, "callspec") else None
    return value if isinstance(value, str) else ""


def is_wrong_answer(report: pytest.TestReport) -> bool:
    return getattr(report, _KIND, None) == "wrong"


def forgive(report: pytest.TestReport) -> None:
    """Make a wrong answer an expected failure, which every reporter shows with its message."""
    report.outcome, report.wasxfail = "skipped", report.longreprtext
    setattr(report, _KIND, "forgiven")


def leave_uncounted(report: pytest.TestReport) -> None:
    setattr(report, _KIND, "uncounted")


def is_shown_by_pytest(report: pytest.TestReport) -> bool:
    return report.failed and not hasattr(report, _KIND)


class Outcomes:
    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_makereport")
    def pytest_plain_report(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> pytest.TestReport | None:
        """Made here, because pytest's own would spend milliseconds on each unwanted traceback."""
        if not (call.excinfo and isinstance(call.excinfo.value, WrongAnswer | StepFailed)):
            return None
        error = call.excinfo.value
        report = pytest.TestReport.from_item_and_call(
            item, pytest.CallInfo.from_call(lambda: None, call.when)
        )
        report.outcome, report.longrepr = "failed", str(error)
        report.start, report.stop, report.duration = call.start, call.stop, call.duration
        # Only what the summary tells of is kept out of pytest's own list of failures.
        if "locomo_result" in getattr(item, "fixturenames", ()):
            setattr(report, _KIND, "wrong" if isinstance(error, WrongAnswer) else "ungraded")
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "setup" and RECEIVED in item.stash:
            setattr(report, RECEIVED_QUESTION, item.stash[RECEIVED])
        elif call.when == "setup" and report.skipped and not item.session.shouldstop:
            setattr(report, SKIPPED_QUESTION, parameter(item, "locomo_question"))
        # An SDK's log lines may hold a key, or an object that xdist cannot send.
        report.sections = [(title, redact(text)) for title, text in report.sections]
        for stage in filter(None, json_report_stages(report)):
            stage.update(json.loads(json.dumps(stage, default=repr), object_hook=_redacted))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> _Status | None:
        # If an xfail mark or a rerun changed a wrong answer's outcome, pytest's own status stands.
        statuses = _STATUSES if report.failed else _STATUSES_UNDER_A_GATE
        return statuses.get(getattr(report, _KIND, ""))


def _redacted(record: dict[str, object]) -> dict[str, object]:
    return {key: redact(v) if isinstance(v, str) else v for key, v in record.items()}
