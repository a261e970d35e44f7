"""Runs a grid's cells one after another, and keeps the sweep's record true."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from .._analysis.report import FILE_NAME as REPORT
from .._errors import SetupError
from .._run.command import spell
from .._run.store import FILE_NAME as STORE
from .grid import Cell, Grid
from .process import Ending, run_pytest
from .record import Attempt, CellRecord, SweepRecord, read_report, report_problem, report_sha256
from .sharing import find_source, reuse_flags, source_so_far


class SweepRunner:
    def __init__(self, grid: Grid) -> None:
        if any((grid.folder / name).exists() for name in (STORE, REPORT)):
            raise SetupError(f"{grid.name} is a run already. Give the sweep another name.")
        self._grid = grid
        self._reported: list[Cell] = []
        earlier = SweepRecord.read(grid.folder)
        known = {cell.command: cell.outcome for cell in earlier.cells} if earlier else {}
        self.record = SweepRecord(
            name=grid.name,
            date=datetime.now(UTC),
            command=spell(grid.words),
            cells=[self._cell_record(cell, known) for cell in grid.cells],
        )
        self.record.write(grid.folder)

    def run(self, place: int) -> Ending:
        """A finished cell is run again: that costs nothing, and rechecks its code and gates."""
        cell, record = self._grid.cells[place], self.record.cells[place]
        folder = self._grid.run_folder(cell)
        written = _written(folder)
        self._note(record, _unreported(folder, "it was interrupted"))
        ending = self._run_sharing(cell)
        self._note(record, self._outcome(cell, ending, _written(folder) not in (None, written)))
        return ending

    def _outcome(self, cell: Cell, ending: Ending, wrote_report: bool) -> Attempt:
        folder, failure = self._grid.run_folder(cell), str(ending) if ending.status else None
        if not wrote_report:
            return _unreported(folder, failure or "pytest ran no question")
        try:
            report = read_report(folder)
        except SetupError as error:
            return _unreported(folder, str(error))
        self._reported.append(cell)
        problem = ending.error or report_problem(report) or failure
        return Attempt(problem=problem, reported=True, report_sha256=report_sha256(folder))

    def _cell_record(self, cell: Cell, known: dict[str, Attempt]) -> CellRecord:
        folder = self._grid.run_folder(cell)
        command = spell(["pytest", *self._grid.arguments(cell)])
        return CellRecord(
            run=folder.name,
            system=cell.system,
            repeat=cell.repeat,
            command=command,
            outcome=known.get(command) or _unreported(folder, "it has not been run yet"),
        )

    def _note(self, record: CellRecord, outcome: Attempt) -> None:
        record.outcome, self.record.date = outcome, datetime.now(UTC)
        self.record.write(self._grid.folder)

    def _run_sharing(self, cell: Cell) -> Ending:
        grid = self._grid
        arguments, folder = grid.arguments(cell), grid.run_folder(cell)
        run = partial(run_pytest, variables=grid.variables(cell))
        if grid.has("--locomo-reuse"):
            return run(arguments)
        if folder.exists():
            return run([*reuse_flags(source_so_far(grid, cell)), *arguments])
        if source := find_source(grid, cell, self._reported):
            ending = run([*reuse_flags(source), *arguments])
            # pytest has the last word on what can be reused, and leaves no folder if it refuses.
            if not ending.is_refusal or folder.exists():
                return ending
        return run(arguments)


def _written(folder: Path) -> tuple[int, int] | None:
    """Changes whenever the report is written, even with the same content."""
    with suppress(OSError):
        status = (folder / REPORT).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _unreported(folder: Path, problem: str) -> Attempt:
    return Attempt(problem=problem, reported=False, report_sha256=report_sha256(folder))
