from argparse import Namespace
from collections.abc import Iterable

from .._analysis.ranking import rank
from .._errors import SetupError
from .._files import write_text
from .._render import table, terminal
from .._render.comparison_page import comparison_page
from .._render.folder import add_to_job_summary
from .._render.outline import Block
from .._sweep.grid import Grid
from .._sweep.process import USAGE_ERROR
from .._sweep.record import SweepRecord, load_systems
from .._sweep.runner import SweepRunner
from .._text import counted
from .output import print_lines

_PAGE = "comparison.html"
_TABLES = {"table.md": "markdown", "table.tex": "latex", "table.csv": "csv"}


def run(arguments: Namespace) -> int:
    grid = Grid.parse(arguments.name, arguments.flags, arguments.repeats, arguments.report_dir)
    runner = SweepRunner(grid)
    for name in (_PAGE, *_TABLES):
        (grid.folder / name).unlink(missing_ok=True)  # They tell of the sweep as it was.
    record, endings = runner.record, []
    try:
        for place, cell in enumerate(record.cells):
            _print([Block(f"Run {place + 1} of {len(record.cells)}: {cell.run}")])
            endings.append(runner.run(place))
            print()
    except KeyboardInterrupt:
        stopped = "INCOMPLETE: the sweep was interrupted. To resume it, run:"
        _print([Block(lines=[stopped], tone="bad", command=record.command)])
        raise
    failed = [cell for cell in record.cells if cell.outcome.problem]
    blocks = [Block(f"FAILED: {c.run}", [str(c.outcome.problem)], tone="bad") for c in failed]
    blocks += _publish(grid, record)
    if failed:
        line = f"FAILED: {len(failed)} of {counted(len(record.cells), 'run')}. To resume, run:"
        blocks.append(Block(lines=[line], tone="bad", command=record.command))
    _print(blocks)
    if all(ending.is_refusal for ending in endings):
        return USAGE_ERROR
    return 1 if failed else 0


def _publish(grid: Grid, record: SweepRecord) -> list[Block]:
    systems, absent = load_systems(record, grid.report_dir)
    if not systems:
        return [Block(lines=["No system has a score, so there is no ranking."], tone="bad")]
    try:
        ranking = rank(systems, absent=absent)
    except SetupError as error:
        return [Block(lines=[f"There is no ranking. {error}"], tone="bad")]
    write_text(grid.folder / _PAGE, comparison_page(ranking))
    for name, form in _TABLES.items():
        write_text(grid.folder / name, table.FORMATS[form](ranking))
    add_to_job_summary(table.to_markdown(ranking))
    where = Block(lines=[f"Written: {', '.join(_TABLES)} and"], command=str(grid.folder / _PAGE))
    return [*table.to_terminal(ranking), where]


def _print(blocks: Iterable[Block]) -> None:
    print_lines(terminal.render(blocks))
