"""A ranking for the terminal, and to publish as Markdown, LaTeX or CSV."""

from collections.abc import Iterator, Sequence

from more_itertools import constrained_batches

from .._analysis.ranking import Figure, Ranking
from .._text import printable
from . import caveats, claim, columns, comparison, latex, markdown, terminal
from .columns import TABLE_METRICS, Column
from .exports import spreadsheet
from .names import short_names
from .outline import Block, Rows

_LEAST_NAME_WIDTH = 20
_LATEX_WIDTH = 82  # About the characters that fit across an article's page in a small font.
_PUBLISHED_DIGITS = 2


def to_terminal(ranking: Ranking, *, detailed: bool = False) -> list[Block]:
    lead = ranking.metrics[0]
    shown = [columns.ranks(ranking), columns.overall(ranking, lead), columns.lead_interval(ranking)]
    shown += [*columns.lead_floors(ranking), columns.questions(ranking)]
    shown += comparison.essentials(ranking)
    blocks = [
        Block(_title(ranking), [claim.claim(ranking)]),
        *_fitted(ranking, comparison.table("", ranking, shown)),
        Block(lines=comparison.reservations(ranking), tone="warn"),
    ]
    if detailed:
        blocks += _fitted(ranking, comparison.category_table(ranking, lead))
        blocks.append(Block(lines=[*claim.evidence(ranking), *comparison.differences(ranking)]))
    return blocks


def to_markdown(ranking: Ranking) -> str:
    first, *others = comparison.tables(ranking, _PUBLISHED_DIGITS)
    blocks = [Block(lines=comparison.reservations(ranking), table=first.table), *others]
    blocks.append(Block("Notes", [*claim.evidence(ranking), *comparison.notes(ranking)]))
    opening = [f"## {markdown.escape(_title(ranking))}", markdown.escape(claim.claim(ranking))]
    return "\n\n".join([*opening, *markdown.parts(blocks)]) + "\n"


def to_latex(ranking: Ranking) -> str:
    notes = [claim.claim(ranking), *comparison.reservations(ranking), *comparison.notes(ranking)]
    first, *others = comparison.tables(ranking, _PUBLISHED_DIGITS)
    caption = f"{_title(ranking)}. {first.title}"
    floats = [latex.table(caption, _split(first.table, _LATEX_WIDTH), notes)]
    floats += [latex.table(block.title, _split(block.table, _LATEX_WIDTH)) for block in others]
    return "\n\n".join(floats) + "\n"


def to_csv(ranking: Ranking) -> str:
    """A row for each system, with numbers unrounded and what was not measured empty."""
    named = dict(_csv_columns(ranking))
    return spreadsheet([named, *zip(*named.values(), strict=True)])


FORMATS = {"markdown": to_markdown, "latex": to_latex, "csv": to_csv}


def _title(ranking: Ranking) -> str:
    return comparison.labelled(comparison.title(ranking), caveats.labels(ranking)[0])


def _fitted(ranking: Ranking, block: Block) -> list[Block]:
    """Names are cut to the room that the figures leave. Many categories go down the side."""
    header, *body = block.table
    used = sum(map(_needed, list(zip(*block.table, strict=True))[1:]))
    room = max(terminal.WIDTH - used, _LEAST_NAME_WIDTH)
    names = short_names([printable(system.name) for system in ranking.systems], room)
    rows: Rows = [header, *([name, *row[1:]] for name, row in zip(names, body, strict=False))]
    rows = [*rows, *body[len(names) :]]  # A floor's row follows those of the systems.
    if block.title:
        rows = comparison.turned(Block(table=rows)).table
    first, *rest = _split(rows, terminal.WIDTH)
    asides = dict(zip(names, map(", ".join, caveats.labels(ranking)[1]), strict=True))
    return [Block(block.title, table=first, asides=asides), *(Block(table=part) for part in rest)]


def _split(rows: Rows, width: int) -> Iterator[Rows]:
    """Several tables that are no wider than this, each with the first column."""
    names, *rest = zip(*rows, strict=True)
    room = max(width - max(map(len, names)), 1)
    for group in constrained_batches(rest, room, get_len=_needed, strict=False):
        yield list(zip(names, *group, strict=True))


def _needed(column: Sequence[str]) -> int:
    """The column's width, with the gap before it."""
    return 2 + max(map(len, column))


def _csv_columns(ranking: Ranking) -> Iterator[tuple[str, Sequence[object]]]:
    systems, lead = ranking.systems, ranking.metrics[0]
    yield "system", [system.name for system in systems]
    yield "rank", [standing.rank for standing in ranking.standings]
    yield "ties", [standing.groups for standing in ranking.standings]
    intervals = [system.interval(lead) for system in systems]
    for end, name in enumerate(("low", "high")):
        yield f"{lead}_{name}", [ends and ends[end] for ends in intervals]
    for metric in dict.fromkeys([*columns.ranked_metrics(ranking), *TABLE_METRICS]):
        for column in [columns.overall(ranking, metric), *columns.by_category(ranking, metric)]:
            yield from _figures(ranking, column)
    for column in columns.expenses(ranking):
        yield from _figures(ranking, column)
    for column in columns.origins(ranking):
        yield column.header.replace(" ", "_"), column.cells
    common = list(caveats.common_caveats(ranking))
    each = ([*common, *caveats.own_caveats(system)] for system in systems)
    yield "caveats", ["; ".join(caveat.clause for caveat in own) for own in each]


def _figures(ranking: Ranking, column: Column) -> Iterator[tuple[str, Sequence[object]]]:
    figures = [cell if isinstance(cell, Figure) else None for cell in column.cells]
    yield column.key, [figure and figure.mean for figure in figures]
    if any(len(system.runs) > 1 for system in ranking.systems):
        yield f"{column.key}_sd", [figure and figure.spread for figure in figures]
