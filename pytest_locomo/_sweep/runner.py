"""Runs a grid's cells one after another, and records how each ended.

Ingestion is the costly part, so a cell searches an earlier cell's memories where they suit it.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from .._analysis.report import FILE_NAME as REPORT
from .._errors import SetupError
from .._render.folder import read_report
from .._run.command import spell
from .._run.store import FILE_NAME as STORE
from .._run.store import Store
from .grid import Cell, Grid
from .process import Ending, run_pytest
from .record import CellOutcome, CellRecord, SweepRecord, report_problem


class SweepRunner:
    def __init__(self, grid: Grid) -> None:
        if any((grid.folder / name).exists() for name in (STORE, REPORT)):
            raise SetupError(f"{grid.name} is a run already. Give the sweep another name.")
        self._grid = grid
        earlier = SweepRecord.read(grid.folder)
        known = {cell.command: cell.outcome for cell in earlier.cells} if earlier else {}
        cells = []
        for cell in grid.cells:
            folder, command = grid.run_folder(cell), spell(["pytest", *grid.arguments(cell)])
            outcome = known.get(command) or CellOutcome.of(folder, "it has not been run yet")
            run, system, repeat = folder.name, cell.system, cell.repeat
            cells.append(
                CellRecord(run=run, system=system, repeat=repeat, command=command, outcome=outcome)
            )
        now = datetime.now(UTC)
        self.record = SweepRecord(name=grid.name, date=now, command=grid.command, cells=cells)
        self.record.write(grid.folder)

    def run(self, place: int) -> Ending:
        """A finished cell is run again: that costs nothing, and rechecks its code and gates."""
        folder = self._grid.run_folder(self._grid.cells[place])
        before = _written(folder)
        self._note(place, CellOutcome.of(folder, "it was interrupted"))
        ending = self._run_sharing(place)
        self._note(place, _outcome(folder, ending, _written(folder) not in (None, before)))
        return ending

    def _note(self, place: int, outcome: CellOutcome) -> None:
        self.record.cells[place].outcome, self.record.date = outcome, datetime.now(UTC)
        self.record.write(self._grid.folder)

    def _run_sharing(self, place: int) -> Ending:
        grid, cell = self._grid, self._grid.cells[place]
        arguments, variables = grid.arguments(cell), grid.variables(cell)
        if grid.has("--locomo-reuse"):
            return run_pytest(arguments, variables)
        if grid.run_folder(cell).exists():
            return run_pytest([*earlier_reuse(grid, cell), *arguments], variables)
        reported = [grid.cells[n] for n in range(place) if self.record.cells[n].outcome.reported]
        if reuse := _best_reuse(grid, cell, reported):
            ending = run_pytest([*reuse, *arguments], variables)
            # pytest has the last word on what can be reused, and leaves no folder if it refuses.
            if not ending.is_refusal or grid.run_folder(cell).exists():
                return ending
        return run_pytest(arguments, variables)


def _outcome(folder: Path, ending: Ending, wrote_report: bool) -> CellOutcome:
    failure = str(ending) if ending.status else None
    if not wrote_report:
        return CellOutcome.of(folder, failure or "pytest ran no question")
    try:
        report = read_report(folder)
    except SetupError as error:
        return CellOutcome.of(folder, str(error))
    return CellOutcome.of(folder, ending.error or report_problem(report) or failure, reported=True)


def _written(folder: Path) -> tuple[int, int] | None:
    """Changes whenever the report is written, even with the same content."""
    with suppress(OSError):
        status = (folder / REPORT).stat()
        return status.st_ino, status.st_mtime_ns
    return None


def _best_reuse(grid: Grid, cell: Cell, candidates: Iterable[Cell]) -> list[str]:
    """The flags that reuse the run with the most conversations that suit this cell, if any."""
    kept = {
        other.run_name(grid.name): _conversations_for(grid, cell, other)
        for other in candidates
        if (other.backend, other.repeat) == (cell.backend, cell.repeat)
    }
    return _reuse_flags(max(filter(kept.get, kept), key=kept.__getitem__, default=None))


def earlier_reuse(grid: Grid, cell: Cell) -> list[str]:
    """The flags that reuse the run that this cell began with, since a resume needs the same."""
    with suppress(SetupError), Store(grid.run_folder(cell)) as store:
        return _reuse_flags((store.facts.provenance.reuses or "").partition(",")[0])
    return []


def _reuse_flags(source: str | None) -> list[str]:
    return [f"--locomo-reuse={source}", "--locomo-from=search"] if source else []


def _conversations_for(grid: Grid, cell: Cell, source: Cell) -> int:
    with suppress(SetupError), Store(grid.run_folder(source)) as store:
        facts = store.facts
        uses_model = "model" in (facts.provenance.backend_calls or ())
        is_unchanged = facts.read_only_search and not facts.mixed
        if is_unchanged and cell.ingests_as(source, facts.ingest_options, uses_model):
            return sum(ingestion.outlives_process for ingestion in store.ingestions())
    return 0
