"""The files of a run's folder."""

import os
from pathlib import Path

from pydantic_core import to_json

from .._analysis.report import FILE_NAME, Report
from .._files import unwritable, write_text
from . import markdown, page


def write_reports(report: Report, folder: Path, *, job_summary: bool = True) -> None:
    """A CI job's summary can only be added to, so a report that will be replaced skips it."""
    write_text(folder / FILE_NAME, to_json(report) + b"\n")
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
