"""What a whole grid would cost. Nothing is run, and no folder is made."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from .._estimate.bill import ESTIMATE_FILE, Estimate, Spending
from .._registry import declares_ingest_options
from .grid import Cell, Grid
from .process import Ending, run_pytest
from .runner import earlier_reuse

_SHARES = "It shares the ingestion of an earlier run, which is counted there."


@dataclass
class Price:
    """What one system would cost, over all its repeats."""

    phases: list[Spending] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failure: Ending | None = None
    """How pytest ended, if it gave no estimate."""


def price(grid: Grid) -> dict[str, Price]:
    prices: dict[str, Price] = defaultdict(Price)
    fresh: dict[str, Estimate | Ending] = {}
    for place, cell in enumerate(grid.cells):
        own, has_begun = prices[cell.system], grid.run_folder(cell).exists()
        if has_begun:
            found = _estimate(grid, cell)
        else:  # Repeats that have not begun all cost the same.
            found = fresh[cell.system] = fresh.get(cell.system) or _estimate(grid, cell)
        if isinstance(found, Ending):
            own.failure = found
            own.phases.append(Spending())
            continue
        uses_model = found.ingests_with_answering_model is not False
        shares = not has_begun and _will_share(grid, cell, grid.cells[:place], uses_model)
        own.phases += [p for name, p in found.phases.items() if not (shares and name == "ingest")]
        own.notes += map(str, found.notes)
        if shares:
            own.notes.append(_SHARES)
    return prices


def _estimate(grid: Grid, cell: Cell) -> Estimate | Ending:
    with TemporaryDirectory() as folder:
        path = Path(folder, "estimate.json")
        arguments = [*earlier_reuse(grid, cell), *grid.arguments(cell, caches=Path(folder))]
        ending = run_pytest(arguments, grid.variables(cell) | {ESTIMATE_FILE: str(path)})
        is_priced = path.is_file() and not ending.status
        return Estimate.model_validate_json(path.read_bytes()) if is_priced else ending


def _will_share(grid: Grid, cell: Cell, earlier: list[Cell], uses_model: bool) -> bool:
    """Whether the cell will reuse an earlier ingestion. When in doubt, its own is counted."""
    backend = grid.backends[cell.backend]
    if not backend or backend.persistent is not True or backend.read_only_search is not True:
        return False
    declared = backend.ingest_options if declares_ingest_options(backend, cell.options) else None
    options = declared if isinstance(declared, Collection) else None
    return any(cell.ingests_as(other, options, uses_model) for other in earlier)
