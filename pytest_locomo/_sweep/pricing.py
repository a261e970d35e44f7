"""What a whole grid would cost. Nothing is run, and no folder is made."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .._estimate.bill import ESTIMATE_FILE, Estimate, Phase
from .._registry import declares_ingest_options
from .grid import Cell, Grid
from .process import Ending, run_pytest
from .sharing import reuse_flags, source_so_far

_SHARES = "It shares the ingestion of an earlier run, which is counted there."


@dataclass(frozen=True)
class Price:
    cell: Cell
    estimate: Estimate | Ending
    """An ``Ending`` if pytest failed to give an estimate."""
    shares_ingestion: bool = False

    @property
    def phases(self) -> list[Phase]:
        if isinstance(self.estimate, Ending):
            return [Phase()]
        own = self.estimate.phases.items()
        return [phase for name, phase in own if not (self.shares_ingestion and name == "ingest")]

    @property
    def notes(self) -> list[str]:
        own = [] if isinstance(self.estimate, Ending) else list(map(str, self.estimate.notes))
        return [*own, _SHARES] if self.shares_ingestion else own


def price(grid: Grid) -> Iterator[Price]:
    fresh: dict[str, Estimate | Ending] = {}
    for place, cell in enumerate(grid.cells):
        if grid.run_folder(cell).exists():
            yield Price(cell, _estimate(grid, cell))
            continue
        # Repeats that have not begun all cost the same.
        found = fresh[cell.system] = fresh.get(cell.system) or _estimate(grid, cell)
        uses_model = isinstance(found, Ending) or found.ingests_with_answering_model is not False
        yield Price(cell, found, _will_share(grid, cell, grid.cells[:place], uses_model))


def _estimate(grid: Grid, cell: Cell) -> Estimate | Ending:
    reuse = reuse_flags(source_so_far(grid, cell))
    with TemporaryDirectory() as folder:
        path = Path(folder, "estimate.json")
        arguments = [*reuse, *grid.arguments(cell, caches=Path(folder))]
        ending = run_pytest(arguments, grid.variables(cell) | {ESTIMATE_FILE: str(path)})
        is_priced = path.is_file() and not ending.status
        return Estimate.model_validate_json(path.read_bytes()) if is_priced else ending


def _will_share(grid: Grid, cell: Cell, earlier: list[Cell], uses_model: bool) -> bool:
    """Whether the backend's class shows that it will. When in doubt, ingestion is counted."""
    backend = grid.backends[cell.backend]
    if not backend or backend.persistent is not True:
        return False
    declared = backend.ingest_options if declares_ingest_options(backend, cell.options) else None
    options = declared if isinstance(declared, Collection) else None
    return any(cell.ingests_as(other, options, uses_model) for other in earlier)
