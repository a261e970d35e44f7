"""Which cell can search the memories that another has ingested."""

from collections.abc import Iterable
from contextlib import suppress

from .._errors import SetupError
from .._run.store import Store
from .grid import Cell, Grid


def find_source(grid: Grid, cell: Cell, candidates: Iterable[Cell]) -> str | None:
    """The name of the run with the most conversations that suit this cell."""
    kept = {
        other.run_name(grid.name): _conversations_for(grid, cell, other)
        for other in candidates
        if (other.backend, other.repeat) == (cell.backend, cell.repeat)
    }
    return max(filter(kept.get, kept), key=kept.__getitem__, default=None)


def source_so_far(grid: Grid, cell: Cell) -> str | None:
    """The run that this cell began by reusing. It resumes only with the same flags."""
    with suppress(SetupError), Store(grid.run_folder(cell)) as store:
        return (store.facts.provenance.reuses or "").partition(",")[0]
    return None


def reuse_flags(source: str | None) -> list[str]:
    return [f"--locomo-reuse={source}", "--locomo-from=search"] if source else []


def _conversations_for(grid: Grid, cell: Cell, source: Cell) -> int:
    with suppress(SetupError), Store(grid.run_folder(source)) as store:
        facts = store.facts
        uses_model = "model" in (facts.provenance.backend_calls or ())
        if not facts.mixed and cell.ingests_as(source, facts.ingest_options, uses_model):
            return sum(ingestion.outlives_process for ingestion in store.ingestions())
    return 0
