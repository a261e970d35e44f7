from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from .._analysis.ranking import rank
from .._errors import RunStopped, SetupError
from .._estimate.bill import Phase
from .._files import write_text
from .._render import table, terminal
from .._render.comparison_page import comparison_page
from .._render.estimate import table as cost_table
from .._render.folder import add_to_job_summary
from .._render.outline import Block
from .._sweep.grid import Grid
from .._sweep.pricing import Price, price
from .._sweep.process import USAGE_ERROR, Ending
from .._sweep.record import SweepRecord, load_systems
from .._sweep.runner import SweepRunner
from .._text import counted
from .output import print_lines

_PAGE = "comparison.html"
_TABLES = {"table.md": "markdown", "table.tex": "latex", "table.csv": "csv"}


def run(arguments: Namespace) -> int:
    grid = Grid.parse(arguments.name, arguments.flags, arguments.repeats, arguments.report_dir)
    try:
        return _estimate(grid) if grid.has("--locomo-estimate") else _sweep(grid)
    except BrokenPipeError:
        # Other commands have done their work by the time that they print.
        raise RunStopped("The sweep stopped, since nothing reads its output any more.") from None


def _sweep(grid: Grid) -> int:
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


def _estimate(grid: Grid) -> int:
    prices = list(price(grid))
    phases: dict[str, list[Phase]] = defaultdict(list)
    for priced in prices:
        phases[priced.cell.system] += priced.phases
    rows = {name: Phase.sum(own) for name, own in phases.items()}
    total = Phase.sum(rows.values())
    lines = [f"{counted(len(prices), 'run')}. Nothing was run, and no model was called."]
    if grid.repeats > 1:
        lines.append(f"A row is the sum of {grid.repeats} repeats, and a note is about one.")
    if total.cost is None:
        known = sum(phase.cost or 0 for priced in prices for phase in priced.phases)
        lines.append(f"What can be priced comes to ${known:,.4f}.")
    failures = {p.cell.system: p.estimate for p in prices if isinstance(p.estimate, Ending)}
    _print(
        [
            cost_table("system", rows | {"total": total}),
            Block(lines=[*lines, *_notes(prices)]),
            Block(lines=[f"FAILED: {name}: {why}" for name, why in failures.items()], tone="bad"),
        ]
    )
    return USAGE_ERROR if failures else 0


def _notes(prices: Sequence[Price]) -> Iterator[str]:
    """Each once, after the names of its systems unless it holds for all."""
    holders: dict[str, dict[str, None]] = defaultdict(dict)
    for priced in prices:
        for note in priced.notes:
            holders[note][priced.cell.system] = None
    everyone = {priced.cell.system for priced in prices}
    for note, names in holders.items():
        yield note if names.keys() == everyone else f"{', '.join(names)}: {note}"


def _print(blocks: Iterable[Block]) -> None:
    print_lines(terminal.render(blocks))
