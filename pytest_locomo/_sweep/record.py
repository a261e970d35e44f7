"""The document that ``sweep.json`` holds, and the systems that it names."""

import hashlib
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from .._analysis.ranking import System
from .._analysis.report import FILE_NAME as REPORT
from .._analysis.report import Report, damaged
from .._errors import SetupError
from .._files import check_format, read_json, write_text
from .._render.folder import read_report
from .._render.ranking_text import incompleteness

FORMAT = 1
FILE_NAME = "sweep.json"


class CellOutcome(BaseModel):
    """What came of the sweep's last try at a cell."""

    problem: str | None = None
    reported: bool
    """Whether that try wrote the report. If not, one that lies in the folder is out of date."""
    report_sha256: str | None
    """If the report's hash has changed since, the run was resumed by hand and this is stale."""

    @classmethod
    def of(cls, folder: Path, problem: str | None, *, reported: bool = False) -> Self:
        return cls(problem=problem, reported=reported, report_sha256=_report_sha256(folder))

    def still_holds(self, folder: Path) -> bool:
        return self.report_sha256 == _report_sha256(folder)


class CellRecord(BaseModel):
    run: str
    system: str
    repeat: int
    command: str
    outcome: CellOutcome


class SweepRecord(BaseModel):
    format: int = FORMAT
    kind: Literal["sweep"] = "sweep"
    name: str
    date: datetime
    command: str
    cells: list[CellRecord] = Field(min_length=1)

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        if not (path := folder / FILE_NAME).is_file():
            return None
        document = read_json(path)
        check_format(document.get("format") if isinstance(document, dict) else None, FORMAT, path)
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise damaged(path, error) from None

    def write(self, folder: Path) -> None:
        write_text(folder / FILE_NAME, self.model_dump_json(indent=1) + "\n")


def load_systems(record: SweepRecord, report_dir: Path) -> tuple[list[System], dict[str, str]]:
    """The systems that have a score, and for each of the others what went wrong."""
    runs: dict[str, list[Report]] = defaultdict(list)
    problems: dict[str, list[str]] = defaultdict(list)
    repeats = max(cell.repeat for cell in record.cells)
    for cell in record.cells:
        report, problem = _current_state(cell, report_dir / cell.run)
        if report:
            runs[cell.system].append(report)
        if problem:
            which = f"in repeat {cell.repeat}, " if repeats > 1 else ""
            problems[cell.system].append(which + problem)
    # A repeat that was cut short would add other questions to the mean than the rest.
    usable = {name: [run for run in own if run.complete] or own[:1] for name, own in runs.items()}
    systems = [System(name, own, problems.pop(name, [])) for name, own in usable.items()]
    return systems, {name: own[0] for name, own in problems.items()}


def _current_state(cell: CellRecord, folder: Path) -> tuple[Report | None, str | None]:
    outcome, sha256 = cell.outcome, _report_sha256(folder)
    is_current = sha256 == outcome.report_sha256
    if sha256 is None or (is_current and not outcome.reported):
        return None, outcome.problem or "its report is gone"
    try:
        report = read_report(folder)
    except SetupError as error:
        return None, str(error)
    problem = report_problem(report) or (outcome.problem if is_current else None)
    if report.overall.judge is None:
        return None, problem or "none of its questions count in the overall score"
    # With half or fewer graded, two runs may share no graded question to be ranked on.
    if 2 * report.overall.count <= sum(report.counts(e.category) for e in report.questions):
        return None, problem
    return report, problem


def report_problem(report: Report) -> str | None:
    if not report.complete:
        return incompleteness(report)
    failed = (f"the gate {check.gate} failed" for check in report.gates if not check.passed)
    return next(failed, None)


def _report_sha256(folder: Path) -> str | None:
    try:
        return hashlib.sha256((folder / REPORT).read_bytes()).hexdigest()
    except OSError:
        return None
