from argparse import Namespace
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from .._analysis.ranking import System
from .._analysis.report import FILE_NAME as REPORT
from .._errors import SetupError
from .._render.figures import percent, short_commit
from .._render.outline import Block, caveat
from .._render.terms import label
from .._run.store import FILE_NAME as STORE
from .._run.store import is_live
from .._sweep.record import FILE_NAME as SWEEP
from .._sweep.record import SweepRecord, load_systems, read_report
from .._text import brief, counted
from .output import print_result

_RUNNING = "running"


class _Row(BaseModel):
    name: str
    kind: Literal["run", "sweep"] = "run"
    date: datetime
    dataset: str | None = None
    commit: str | None = None
    judge: float | None = None
    recall: float | None = None
    headline: str | None = None
    score: float | None = None
    """The headline metric's."""
    longest_option: float | None = None
    remark: str = ""

    def describe(self, system: System) -> None:
        report = system.runs[0]
        self.dataset, self.commit = report.settings.dataset, report.commit
        self.judge, self.recall = _mean(system, "judge"), _mean(system, "recall")
        self.headline, self.score = report.headline, _mean(system, report.headline)
        self.longest_option = _mean(system, "longest_option")


def _mean(system: System, metric: str) -> float | None:
    return figure.mean if (figure := system.score(metric)) else None


def run(arguments: Namespace) -> None:
    folder: Path = arguments.report_dir
    found = {
        path.parent: path for name in (STORE, REPORT, SWEEP) for path in folder.glob(f"*/{name}")
    }
    rows = sorted(map(_row, found.values()), key=lambda row: row.date)
    lines = list(_lines(rows)) if rows else [f"There are no runs in {folder}."]
    print_result(arguments, {"format": 1, "runs": rows}, Block(lines=lines))


def _lines(rows: Sequence[_Row]) -> Iterator[str]:
    table = [["date", "commit", "dataset", "score", "name"]]
    for row in rows:
        score = f"{percent(row.score):>5}% {label(row.headline or 'judge')}"
        floor = row.longest_option and f"{label('longest_option')} {percent(row.longest_option)}%"
        remark = ", ".join(filter(None, [row.remark, floor or ""]))
        name = f"{row.name} ({remark})" if remark else row.name
        origin = f"{row.date:%Y-%m-%d %H:%M}", short_commit(row.commit), row.dataset or "-"
        table.append([*origin, "-" if row.score is None else score, name])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)


def _row(path: Path) -> _Row:
    # The first release did not record a date, so the file's own stands in.
    folder, modified = path.parent, datetime.fromtimestamp(path.stat().st_mtime)
    row = _Row(name=folder.name, date=modified.astimezone())
    try:
        if sweep := SweepRecord.read(folder):
            _describe_sweep(row, sweep, folder.parent)
        elif path.name == REPORT:
            _describe_run(row, folder)
        else:
            row.remark = _RUNNING if is_live(folder) else "no report yet"
    except SetupError as error:
        row.remark = f"unreadable: {brief(str(error))}"
    return row


def _describe_run(row: _Row, folder: Path) -> None:
    report = read_report(folder)
    row.describe(System(report.run, [report]))
    row.date = report.date.astimezone() if report.date else row.date
    if not report.complete and is_live(folder):
        row.remark = _RUNNING
        return
    remarks = {
        caveat(report): True,
        "lexical judge": report.settings.judge == "lexical",
        # An incomplete run passes no gate, which says nothing of its scores.
        "gate FAILED": report.complete and not all(check.passed for check in report.gates),
        counted(len(report.warnings), "warning"): report.warnings,
    }
    row.remark = ", ".join(remark for remark, applies in remarks.items() if remark and applies)


def _describe_sweep(row: _Row, sweep: SweepRecord, folder: Path) -> None:
    """A sweep's row shows the scores of its best system."""
    systems, absent = load_systems(sweep, folder)
    row.kind, row.date = "sweep", sweep.date.astimezone()
    row.remark = f"a sweep of {counted(len(sweep.cells), 'run')}"
    if contenders := [s for s in systems if s.complete and not s.averaged.settings.control]:
        lead = contenders[0].averaged.headline
        best = max(contenders, key=lambda own: (not own.is_hollow(lead), _mean(own, lead) or 0))
        row.describe(best)
        row.remark += f", highest: {best.name}"
    if absent or any(system.problems for system in systems):
        is_running = any(is_live(folder / cell.run) for cell in sweep.cells)
        row.remark += f"; {_RUNNING if is_running else 'FAILED or unfinished'}"
