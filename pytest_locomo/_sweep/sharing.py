"""Which cell can search the memories that another has ingested, as pytest's flags for it."""

from collections.abc import Iterable
from contextlib import suppress

from .._errors import SetupError
from .._run.store import Store
from .grid import Cell, Grid


def best_reuse(grid: Grid, cell: Cell, candidates: Iterable[Cell]) -> list[str]:
    """To reuse the run with the most conversations that suit this cell, if there is one."""
    kept = {
        other.run_name(grid.name): _conversations_for(grid, cell, other)
        for other in candidates
        if (other.backend, other.repeat) == (cell.backend, cell.repeat)
    }
    return _flags(max(filter(kept.get, kept), key=kept.__getitem__, default=None))


def earlier_reuse(grid: Grid, cell: Cell) -> list[str]:
    """To reuse the run that this cell began with. It resumes only with the same flags."""
    with suppress(SetupError), Store(grid.run_folder(cell)) as store:
        return _flags((store.facts.provenance.reuses or "").partition(",")[0])
    return []


def _flags(source: str | None) -> list[str]:
    return [f"--locomo-reuse={source}", "--locomo-from=search"] if source else []


def _conversations_for(grid: Grid, cell: Cell, source: Cell) -> int:
    with suppress(SetupError), Store(grid.run_folder(source)) as store:
        facts = store.facts
        uses_model = "model" in (facts.provenance.backend_calls or ())
        if not facts.mixed and cell.ingests_as(source, facts.ingest_options, uses_model):
            return sum(ingestion.outlives_process for ingestion in store.ingestions())
    return 0
