"""``locomo list``: a line for each run and sweep in the report folder."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from .._analysis.history import Scorecard
from .._analysis.report import FILE_NAME as REPORT
from .._errors import SetupError
from .._render.figures import percent, short_commit
from .._render.folder import read_scorecard
from .._render.outline import Block
from .._render.terms import label
from .._run.store import FILE_NAME as STORE
from .._run.store import is_live
from .._sweep.record import FILE_NAME as SWEEP
from .._sweep.record import CellRecord, SweepRecord
from .._text import brief, counted
from .output import print_result


class _Listing(BaseModel):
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
    score_label: str = Field(default="", exclude=True)

    def describe(self, card: Scorecard) -> None:
        self.date, self.dataset = card.date.astimezone(), card.settings.dataset
        self.commit, self.headline = card.commit, card.headline
        self.judge, self.recall = card.overall.judge, card.overall.recall
        self.score = getattr(card.overall, card.headline)
        self.score_label = card.judge_label if card.headline == "judge" else label(card.headline)
        self.longest_option = card.overall.longest_option


def run(arguments: Namespace) -> None:
    folder: Path = arguments.report_dir
    found = {
        path.parent: path for name in (STORE, REPORT, SWEEP) for path in folder.glob(f"*/{name}")
    }
    rows = sorted(map(_listing, found.values()), key=lambda row: row.date)
    lines = list(_lines(rows)) if rows else [f"There are no runs in {folder}."]
    print_result(arguments, {"format": 1, "runs": rows}, Block(lines=lines))


def _lines(rows: Sequence[_Listing]) -> Iterator[str]:
    table = [["date", "commit", "dataset", "score", "name"]]
    for row in rows:
        score = f"{percent(row.score):>5}% {row.score_label}"
        floor = row.longest_option and f"{label('longest_option')} {percent(row.longest_option)}%"
        remark = ", ".join(filter(None, [row.remark, floor or ""]))
        name = f"{row.name} ({remark})" if remark else row.name
        origin = f"{row.date:%Y-%m-%d %H:%M}", short_commit(row.commit), row.dataset or "-"
        table.append([*origin, "-" if row.score is None else score, name])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table)


def _listing(path: Path) -> _Listing:
    folder, modified = path.parent, datetime.fromtimestamp(path.stat().st_mtime)
    row = _Listing(name=folder.name, date=modified.astimezone())
    try:
        if sweep := SweepRecord.read(folder):
            _describe_sweep(row, sweep, folder.parent)
        elif path.name == REPORT:
            row.describe(card := read_scorecard(folder))
            row.remark = "running" if not card.complete and is_live(folder) else card.remark
        else:
            row.remark = "running" if is_live(folder) else "no report yet"
    except SetupError as error:
        row.remark = f"unreadable: {brief(str(error))}"
    return row


def _describe_sweep(row: _Listing, sweep: SweepRecord, report_dir: Path) -> None:
    """It has no score of its own. Each of its runs has a row too."""
    row.kind, row.date = "sweep", sweep.date.astimezone()
    row.remark = f"a sweep of {counted(len(sweep.cells), 'run')}"
    if not all(_is_finished(cell, report_dir / cell.run) for cell in sweep.cells):
        is_running = any(is_live(report_dir / cell.run) for cell in sweep.cells)
        row.remark += f"; {'running' if is_running else 'FAILED or unfinished'}"


def _is_finished(cell: CellRecord, folder: Path) -> bool:
    if cell.outcome.problem and cell.outcome.still_holds(folder):
        return False
    with suppress(SetupError):
        return read_scorecard(folder).complete
    return False
