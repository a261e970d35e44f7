"""A ranking's table for the terminal, and to publish as Markdown, LaTeX or CSV."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from more_itertools import constrained_batches

from .._analysis.ranking import Figure, Ranking
from .._text import printable
from . import markdown, ranking_text, terminal
from .exports import spreadsheet
from .figures import short_names
from .outline import Block, Cells
from .ranking_table import RankingTable, turned

_LEAST_NAME_WIDTH = 20
_PUBLISHED_DIGITS = 2
_LATEX_WIDTH = 82  # About the characters that fit across an article's page in a small font.
_LATEX_SPELLINGS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    # After a row's end, LaTeX would read these as that command's arguments.
    "[": "{[}",
    "*": "{*}",
}
_LIGATURE = re.compile(r"([-',])(?=\1)")


def to_terminal(ranking: Ranking, *, detailed: bool = False) -> list[Block]:
    table = RankingTable(ranking)
    shown = [table.rank, table.score, table.interval, *table.floors, *table.questions]
    shown += [column for column in table.essentials() if column.key != "context_p95"]
    shown = [replace(c, header="max") if c.key == "context_max" else c for c in shown]
    needed = sum(_width([column.header, *column.texts()]) for column in shown)
    longest_name = max(len(system.name) for system in table.systems)
    if shown[-1].header == "search" and needed + longest_name > terminal.WIDTH:
        shown.pop()  # Whole names matter more, and the page has the times.
    blocks = [
        Block(table.full_title, [table.claim]),
        *_fitted(table, table.block("", shown)),
        Block(lines=table.reservations, tone="warn"),
    ]
    if detailed:
        blocks += _fitted(table, table.category_block(table.lead))
        lines = [*ranking_text.evidence(ranking), *ranking_text.differences(ranking)]
        blocks.append(Block(lines=lines))
    return blocks


def to_markdown(ranking: Ranking, *, remarks: bool = True) -> str:
    """The ``remarks`` may quote a backend's errors and warnings, and so a chat."""
    table = RankingTable(ranking)
    first, *others = table.blocks(_PUBLISHED_DIGITS)
    notes = Block("Notes", [*ranking_text.evidence(ranking), *ranking_text.notes(ranking)])
    blocks = [Block(lines=table.reservations, table=first.table), *others, notes]
    if not remarks:
        blocks = [Block(table=first.table), *others]
    opening = [f"## {markdown.escape(table.full_title)}", markdown.escape(table.claim)]
    return "\n\n".join([*opening, *markdown.parts(blocks)]) + "\n"


def to_latex(ranking: Ranking) -> str:
    """It needs no package."""
    table = RankingTable(ranking)
    first, *others = table.blocks(_PUBLISHED_DIGITS)
    notes = [table.claim, *table.reservations, *ranking_text.notes(ranking)]
    blocks = [Block(f"{table.full_title}. {first.title}", notes, first.table), *others]
    return "\n\n".join(map(_latex_float, blocks)) + "\n"


def to_csv(ranking: Ranking) -> str:
    """A row for each system, with numbers unrounded and what was not measured empty."""
    named = dict(_csv_columns(RankingTable(ranking)))
    return spreadsheet([named, *zip(*named.values(), strict=True)])


FORMATS = {"markdown": to_markdown, "latex": to_latex, "csv": to_csv}


def _fitted(table: RankingTable, block: Block) -> list[Block]:
    """Names are cut to the room that the figures leave. Many categories go down the side."""
    header, *body = block.table
    used = sum(map(_width, list(zip(*block.table, strict=True))[1:]))
    room = max(terminal.WIDTH - used, _LEAST_NAME_WIDTH)
    names = short_names([printable(system.name) for system in table.systems], room)
    rows: Cells = [header, *([name, *row[1:]] for name, row in zip(names, body, strict=False))]
    rows = [*rows, *body[len(names) :]]  # A floor's row follows those of the systems.
    if block.title:
        rows = turned(Block(table=rows)).table
    first, *rest = _split(rows, terminal.WIDTH)
    asides = dict(zip(names, map(", ".join, table.row_labels), strict=True))
    return [Block(block.title, table=first, asides=asides), *(Block(table=part) for part in rest)]


def _split(rows: Cells, width: int) -> Iterator[Cells]:
    """Several tables that are no wider than this, each with the first column."""
    names, *rest = zip(*rows, strict=True)
    room = max(width - max(map(len, names)), 1)
    for group in constrained_batches(rest, room, get_len=_width, strict=False):
        yield list(zip(names, *group, strict=True))


def _width(column: Sequence[str]) -> int:
    return 2 + max(map(len, column))  # Two spaces stand before each column.


def _latex_float(block: Block) -> str:
    lines = [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
    lines.append(rf"\caption{{{latex_text(block.title)}}}\smallskip")
    for rows in _split(block.table, _LATEX_WIDTH):
        header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
        lines.append(rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}")
        lines += [r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}\par\medskip"]
    for note in block.lines:
        lines.append(rf"\parbox{{\linewidth}}{{\raggedright {latex_text(note)}}}\par")
    return "\n".join([*lines, r"\end{table}"])


def latex_text(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", printable(text).translate(str.maketrans(_LATEX_SPELLINGS)))


def _csv_columns(table: RankingTable) -> Iterator[tuple[str, Sequence[object]]]:
    ranking, systems = table.ranking, table.systems
    yield "system", [system.name for system in systems]
    yield "rank", [standing.rank for standing in ranking.standings]
    yield "ties", [standing.groups for standing in ranking.standings]
    intervals = [system.interval(table.lead) for system in systems]
    for end, name in enumerate(("low", "high")):
        yield f"{table.lead}_{name}", [ends and ends[end] for ends in intervals]
    scores = [own for m in table.metrics for own in (table.overall(m), *table.by_category(m))]
    for column in [*scores, *table.expenses()]:
        # A cell has no room for a +, so a cost that leaves calls out has a column of its own.
        cells = [c if isinstance(c, Figure) and not c.is_partial else None for c in column.cells]
        yield column.key, [figure and figure.mean for figure in cells]
        if len(ranking.runs) > len(systems):
            yield f"{column.key}_sd", [figure and figure.spread for figure in cells]
    yield "known_cost_usd", [system.known_cost and system.known_cost.mean for system in systems]
    for column in table.origins():
        yield column.header.replace(" ", "_"), column.cells
    common = list(ranking_text.common_caveats(ranking))
    each = ([*common, *ranking_text.own_caveats(system)] for system in systems)
    yield "caveats", ["; ".join(caveat.clause for caveat in own) for own in each]
