"""Writing the files of a run's folder, and reading them back."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path

from pydantic_core import from_json, to_json

from .._analysis.history import Scorecard
from .._analysis.report import FILE_NAME, Report, open_report
from .._errors import SetupError
from .._files import opened, read_bytes, unwritable, write_text
from .._privacy import ignore_in_git
from .._text import counted
from . import markdown, outline, page
from .terms import label

_SCORECARD = ".scorecard.json"
_TOTALS_BYTES = 1 << 16  # A report's date, settings and totals lie within its start.
_version = cache(version)


def write_reports(report: Report, folder: Path, *, job_summary: bool = True) -> None:
    """A CI job's summary can only be added to, so a report that will be replaced skips it."""
    write_text(folder / FILE_NAME, to_json(report) + b"\n")
    _store_scorecard(report, folder, _stamp(folder))
    write_text(folder / "report.html", page.run_page(report))
    summary = markdown.summary(report)
    write_text(folder / "summary.md", summary)
    if job_summary:
        add_to_job_summary(summary)


def add_to_job_summary(summary: str) -> None:
    if job_page := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(job_page).open("a", encoding="utf-8") as stream:
                stream.write(f"\n{summary}")
        except OSError as error:
            raise unwritable(Path(job_page), error) from None


def folder_for_page(report_dir: Path, reports: Iterable[Report]) -> Path:
    """Where a page on several runs goes. One that quotes real chats is kept out of git."""
    if not any(report.has_real_chats for report in reports):
        return report_dir
    ignore_in_git(folder := report_dir / "private-pages")
    return folder


def read_report(folder: Path) -> Report:
    path = folder / FILE_NAME
    try:
        document = from_json(read_bytes(path))  # Unlike json's, its equal strings share memory.
    except ValueError as error:
        raise SetupError(f"{path} is not valid JSON ({error}). Make it again.") from None
    return open_report(document, path)


def read_scorecard(folder: Path) -> Scorecard:
    """The stored one is only a cache. If it is missing or stale, the report is read instead."""
    stamp = _stamp(folder)
    with suppress(OSError, ValueError):
        card = Scorecard.model_validate_json((folder / _SCORECARD).read_bytes())
        if card.stamp == stamp:
            return card
    return _store_scorecard(read_report(folder), folder, stamp)


def scorecard(report: Report, source: Path) -> Scorecard:
    """The date of the ``source`` file stands in for a report that has none."""
    card = Scorecard.of(report, datetime.fromtimestamp(source.stat().st_mtime))
    card.judge_label = label("judge", report)
    card.labels = [*outline.labels(report), *(flaw.label for flaw in report.flaws)]
    subset = report.subset or ""  # In full, where a label has only its first word.
    remarks = {
        **{subset if subset.startswith(word) else word: True for word in outline.labels(report)},
        "lexical judge": report.settings.judge == "lexical",
        # An incomplete run passes no gate, which says nothing of its scores.
        "gate FAILED": report.complete and not all(check.passed for check in report.gates),
        counted(len(report.warnings), "warning"): report.warnings,
    }
    card.remark = ", ".join(remark for remark, applies in remarks.items() if remark and applies)
    return card


def _store_scorecard(report: Report, folder: Path, stamp: str) -> Scorecard:
    card = scorecard(report, folder / FILE_NAME)
    card.stamp = stamp
    with suppress(SetupError):  # Others' reports may lie in a folder that cannot be written.
        write_text(folder / _SCORECARD, card.model_dump_json())
    return card


def _stamp(folder: Path) -> str:
    """It goes by content and not by time, so that it outlasts a copy of the folder."""
    with opened(path := folder / FILE_NAME, None) as file:
        start = zlib.crc32(file.read(_TOTALS_BYTES))
    return f"{_version('pytest-locomo')} {path.stat().st_size} {start}"
