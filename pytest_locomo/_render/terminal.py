"""Lays a summary's blocks out for a terminal: 80 columns wide and, by default, one screen high."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from .._analysis.report import Report
from .._analysis.scores import Entry
from .._text import counted, printable
from . import details, failures, gates, growth, leaks, outline
from .outline import Block

WIDTH = 80
_MOST_LINES = 23  # With pytest's own title above them and its count below, 25.
_MOST_CATEGORIES = 10
_LOSSES_SHOWN = 3
_LONGEST_HEADER = 12


def summary(report: Report, *closing: Block, detailed: bool = False) -> list[Block]:
    """Unless ``detailed``, what matters least is left out until the rest fits on a screen."""
    test = gates.lead_test(report)
    lost = gates.lost_questions(report) if report.complete and test and not test.passed else []
    losses = [_loss(report, entry) for entry in lost[:_LOSSES_SHOWN]]
    advice, expenses = outline.advice(report), outline.expenses(report)
    remarks = [Block(lines=[remark]) for remark in outline.remarks(report)]
    table = outline.score_table(report)
    blocks = [leaks.block(report), Block(outline.title(report))]
    blocks += [table if detailed else _weakest(table, report), growth.table(report)]
    blocks += [outline.against_guessing(report), leaks.unwanted(report), advice, expenses, *remarks]
    blocks += [*outline.warnings(report), *gates.blocks(report)]
    blocks += [*losses, outline.incompleteness(report), *closing]
    if detailed:  # A terminal is read from the bottom, so the detail goes above the answer.
        return [details.origin(report), *reversed(details.details(report)), *blocks]
    more = Block(lines=[f"There are more notes: {outline.show(report)}"])
    for spare in [expenses, *reversed(losses[1:]), advice, *reversed(remarks), *losses[:1]]:
        if len(list(render(blocks))) <= _MOST_LINES:
            break
        if spare in remarks and more not in blocks:
            blocks[blocks.index(spare)] = more
        else:
            blocks.remove(spare)
    return blocks


def render(blocks: Iterable[Block]) -> Iterator[tuple[str, str]]:
    """Each line's text and tone. An empty line sets off each block that has a title or a table."""
    in_section = False
    for place, block in enumerate(b for b in blocks if b.title or b.table or b.lines or b.command):
        if place and (block.title or block.table or in_section):
            yield "", ""
        in_section = bool(block.title or block.table)
        yield from ((line, "title") for line in _wrap(block.title))
        yield from ((line, "") for line in _aligned(block))
        for text in block.lines:
            yield from ((line, block.tone) for line in _wrap(text, block.indent))
        if block.command:
            yield printable(block.command), ""


def _loss(report: Report, entry: Entry) -> Block:
    """A question that fell since the baseline, and one line on why."""
    missed = failures.missed_evidence(report, entry)
    if story := failures.story_of(report, entry):
        why = story[-2:][0]  # The last line is the rule, and the one before it what came back.
    elif missed and gates.compared_metric(report) != "judge":
        why = entry.named_cause or missed[0]
    else:
        why = entry.named_cause or f"answer: {entry.answer}"
    lines = [f"  {entry.id}: {entry.question}", f"    {why}"]
    return Block(lines=failures.shortened(map(printable, lines), WIDTH - 3))


def _weakest(table: Block, report: Report) -> Block:
    """Of a team's many categories, only those that score lowest."""
    scores = {name: getattr(own, report.headline) or 0 for name, own in report.categories.items()}
    if not (rest := sorted(scores, key=scores.__getitem__)[_MOST_CATEGORIES:]):
        return table
    line = f"{counted(len(rest), 'category scores', 'categories score')} no lower: -v shows all."
    kept = [row for place, row in enumerate(table.table) if not place or row[0] not in rest]
    return replace(table, table=kept, lines=[*table.lines, line])


def _wrap(text: str, indent: int = 2) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False)
    return wrapper.wrap(printable(text))


def _aligned(block: Block) -> Iterator[str]:
    rows = [list(map(printable, row)) for row in block.table]
    if sum(_widths(rows)) + 2 * len(_widths(rows)) > WIDTH + 2:
        rows[:1] = _stacked(rows[0])
    widths = _widths(rows)
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        figures = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        line, aside = "  ".join([row[0] + gaps[0], *figures]).rstrip(), block.asides.get(row[0])
        if aside and _width(f"{line}  ({aside})") <= WIDTH:
            yield f"{line}  ({printable(aside)})"
        else:
            yield from [line, *_wrap(f"  ({aside})" if aside else "")]


def _stacked(header: Sequence[str]) -> list[list[str]]:
    """A header that is too wide, on several lines."""
    cells = [textwrap.wrap(cell, _LONGEST_HEADER, break_long_words=False) for cell in header]
    height = max(map(len, cells))
    return list(map(list, zip(*([""] * (height - len(c)) + c for c in cells), strict=True)))


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_width, column)) for column in zip(*rows, strict=True)]


def _width(text: str) -> int:
    """A Chinese or Japanese character takes two columns."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
