from argparse import Namespace
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from .._analysis.ranking import System
from .._analysis.report import FILE_NAME as REPORT
from .._analysis.report import Report
from .._errors import SetupError
from .._render import terminal
from .._render.outline import Block, caveat, number
from .._run.store import FILE_NAME as STORE
from .._sweep.record import FILE_NAME as SWEEP
from .._sweep.record import SweepRecord, load_systems, read_report
from .._text import brief, counted
from .output import print_json, print_lines


class _Row(BaseModel):
    name: str
    kind: Literal["run", "sweep"] = "run"
    date: datetime
    judge: float | None = None
    recall: float | None = None
    remark: str = ""


def run(arguments: Namespace) -> int:
    folder: Path = arguments.report_dir
    found = {
        path.parent: path for name in (STORE, REPORT, SWEEP) for path in folder.glob(f"*/{name}")
    }
    rows = sorted(map(_row, found.values()), key=lambda row: row.date)
    if arguments.json:
        print_json({"format": 1, "runs": [row.model_dump(mode="json") for row in rows]})
    elif not rows:
        print_lines(terminal.render([Block(lines=[f"There are no runs in {folder}."])]))
    else:
        lines = [f"{'date':16}  {'judge':>6}  {'recall':>6}  name", *map(_line, rows)]
        print_lines(terminal.render([Block(lines=lines)]))
    return 0


def _line(row: _Row) -> str:
    figures = f"{number(row.judge):>6}  {number(row.recall):>6}"
    remark = f" ({row.remark})" if row.remark else ""
    return f"{row.date.astimezone():%Y-%m-%d %H:%M}  {figures}  {row.name}{remark}"


def _row(path: Path) -> _Row:
    """The first release did not record a date, so the file's own stands in."""
    row = _Row(
        name=path.parent.name, date=datetime.fromtimestamp(path.stat().st_mtime).astimezone()
    )
    try:
        if sweep := SweepRecord.read(path.parent):
            return _sweep_row(row, sweep, path.parent.parent)
        if path.name == REPORT:
            return _run_row(row, read_report(path.parent))
        row.remark = "no report yet"
    except SetupError as error:
        row.remark = f"unreadable: {brief(str(error))}"
    return row


def _run_row(row: _Row, report: Report) -> _Row:
    row.date = report.date.astimezone() if report.date else row.date
    row.judge, row.recall = report.overall.judge, report.overall.recall
    remarks = {
        caveat(report): True,
        "lexical judge": report.settings.judge == "lexical",
        "gate FAILED": not all(check.passed for check in report.gates),
        counted(len(report.warnings), "warning"): report.warnings,
    }
    row.remark = ", ".join(remark for remark, applies in remarks.items() if remark and applies)
    return row


def _sweep_row(row: _Row, sweep: SweepRecord, folder: Path) -> _Row:
    """With the scores of its highest system."""
    systems, absent = load_systems(sweep, folder)
    row.kind, row.date = "sweep", sweep.date
    row.remark = f"a sweep of {counted(len(sweep.cells), 'run')}"
    if contenders := [s for s in systems if s.complete and not s.averaged.settings.control]:
        lead = contenders[0].averaged.leading_metrics[0]
        best = max(contenders, key=lambda s: (not s.is_hollow(lead), _mean(s, lead) or 0))
        row.judge, row.recall = _mean(best, "judge"), _mean(best, "recall")
        row.remark += f", highest: {best.name}"
    if absent or any(system.problems for system in systems):
        row.remark += "; FAILED or unfinished"
    return row


def _mean(system: System, metric: str) -> float | None:
    return figure.mean if (figure := system.score(metric)) else None
