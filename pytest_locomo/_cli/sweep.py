"""``locomo sweep`` runs a grid of systems and settings, and ranks them."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress

from .._analysis.ranking import rank
from .._errors import RunStopped, SetupError
from .._estimate.bill import Spending
from .._files import write_text
from .._privacy import holds_real_chats, ignore_in_git
from .._render import gates, markdown, outline, ranking_writers
from .._render.comparison_page import comparison_page
from .._render.estimate import table as cost_table
from .._render.folder import add_to_job_summary, read_report
from .._render.outline import Block
from .._run.store import Store
from .._sweep.grid import Grid
from .._sweep.pricing import Price, price
from .._sweep.process import USAGE_ERROR, Ending
from .._sweep.record import CellRecord, SweepRecord, load_systems
from .._sweep.runner import SweepRunner
from .._text import counted
from .output import print_blocks

_PAGE = "comparison.html"
_TABLES = {
    "table.md": ranking_writers.to_markdown,
    "table.tex": ranking_writers.to_latex,
    "table.csv": ranking_writers.to_csv,
}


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
        (grid.folder / name).unlink(missing_ok=True)  # They would be out of date.
    record, endings = runner.record, []
    faults: dict[str, int] = {}
    try:
        for place, cell in enumerate(record.cells):
            endings.append(runner.run(place))
            if holds_real_chats(grid.report_dir / cell.run):
                ignore_in_git(grid.folder)
            _tell(grid, place, cell, endings[-1], faults)
    except KeyboardInterrupt:
        stopped = "INCOMPLETE: the sweep was interrupted. To resume it, run:"
        print_blocks(Block(lines=[stopped], tone="bad", command=record.command))
        print_blocks(_chats_left_behind(grid))
        raise
    blocks = _publish(grid, record)
    if failed := [cell for cell in record.cells if cell.outcome.problem]:
        for cell in failed:
            if cell.outcome.reported:
                add_to_job_summary(markdown.summary(read_report(grid.report_dir / cell.run)))
        line = f"FAILED: {len(failed)} of {counted(len(record.cells), 'run')}. To resume, run:"
        blocks.append(Block(lines=[line], tone="bad", command=record.command))
    print()
    print_blocks(*blocks, _chats_left_behind(grid))
    if all(ending.is_refusal for ending in endings):
        return USAGE_ERROR
    return 1 if failed else 0


def _tell(grid: Grid, place: int, cell: CellRecord, ending: Ending, faults: dict[str, int]) -> None:
    """A line for a run that has ended, and why it failed. ``faults`` holds those told so far."""
    report = read_report(grid.report_dir / cell.run) if cell.outcome.reported else None
    name = f"{place + 1}/{len(grid.cells)} {cell.system}"
    if grid.repeats > 1:
        name += f", repeat {cell.repeat}"
    if not (problem := cell.outcome.problem):
        return print_blocks(Block(lines=[f"{name}: {outline.headline(report) if report else ''}"]))
    why = [ending.error] if ending.error else []
    if report and not why:
        failed = [gates.line(check, report) for check in report.gates if not check.passed]
        why = failed if report.complete else [*outline.faults(report)]
    if not why and problem not in faults:
        sys.stdout.write(ending.hidden)  # Only pytest can tell, as when a user's own test failed.
    lines = [f"{name}: FAILED" if ending.error else f"{name}: FAILED, {problem}"]
    if (first := faults.setdefault("\n".join(why) or problem, place)) != place:
        why = [f"As in run {first + 1}."]
    return print_blocks(Block(lines=[*lines, *(f"  {line}" for line in why)], tone="bad"))


def _chats_left_behind(grid: Grid) -> Block:
    for folder in filter(holds_real_chats, map(grid.run_folder, grid.cells)):
        with suppress(SetupError), Store(folder) as store:
            if any(each.state not in ("in process", "forgotten") for each in store.ingestions()):
                command = shlex.join(["locomo", "clean", str(grid.folder)])
                line = "Real chats stay in a backend. To remove them:"
                return Block(lines=[line], command=command)
    return Block()


def _publish(grid: Grid, record: SweepRecord) -> list[Block]:
    systems, absent = load_systems(record, grid.report_dir)
    if not systems:
        return [Block(lines=["No system has a score, so there is no ranking."], tone="bad")]
    try:
        ranking = rank(systems, absent=absent)
    except SetupError as error:
        return [Block(lines=[f"There is no ranking. {error}"], tone="bad")]
    write_text(grid.folder / _PAGE, comparison_page(ranking))
    for name, render in _TABLES.items():
        write_text(grid.folder / name, render(ranking))
    is_private = any(run.has_real_chats for system in systems for run in system.runs)
    add_to_job_summary(ranking_writers.to_markdown(ranking, remarks=not is_private))
    return [*ranking_writers.to_terminal(ranking), Block(command=str(grid.folder / _PAGE))]


def _estimate(grid: Grid) -> int:
    prices = price(grid)
    rows = {name: Spending.sum(own.phases) for name, own in prices.items()}
    total = Spending.sum(rows.values())
    lines = [f"{counted(len(grid.cells), 'run')}. Nothing was run, and no model was called."]
    if grid.repeats > 1:
        lines.append(f"A row is the sum of {grid.repeats} repeats, and a note is about one.")
    if total.cost is None:
        known = sum(phase.cost or 0 for own in prices.values() for phase in own.phases)
        lines.append(f"What can be priced comes to ${known:,.4f}.")
    failures = [f"FAILED: {name}: {own.failure}" for name, own in prices.items() if own.failure]
    print_blocks(
        cost_table("system", rows | {"total": total}),
        Block(lines=[*lines, *_notes(prices)]),
        Block(lines=failures, tone="bad"),
    )
    return USAGE_ERROR if failures else 0


def _notes(prices: Mapping[str, Price]) -> Iterator[str]:
    """Each note once, after the names of its systems unless it holds for all."""
    for note in dict.fromkeys(note for own in prices.values() for note in own.notes):
        names = [name for name, own in prices.items() if note in own.notes]
        yield note if len(names) == len(prices) else f"{', '.join(names)}: {note}"
