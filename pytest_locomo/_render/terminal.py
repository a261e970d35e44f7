"""Blocks as lines of at most 80 columns."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from .._analysis.report import Entry, Report
from .._text import printable
from .outline import Block, describe_system, headline, outline, wrong_answer

WIDTH = 80
Line = tuple[str, str]
"""Its text and its tone."""


def summary(report: Report) -> Iterator[Line]:
    system = Block(lines=[f"{report.run}: {describe_system(report)}"])
    return render([system, *headline(report), *outline(report)])


def failures(report: Report) -> Iterator[Line]:
    """Those that the baseline got right come first."""
    lost = set(report.baseline.lost) if report.baseline else set()
    failed = [entry for entry in report.questions if entry.outcome in ("wrong", "error")]
    failed.sort(key=lambda entry: entry.id not in lost)
    return render(wrong_answer(entry, lost=entry.id in lost) for entry in failed)


def question(report: Report, entry: Entry) -> Iterator[Line]:
    found = []
    for place, index in enumerate(entry.memories or ()):
        memory = report.memories[index]
        mark = " EVIDENCE" if place in entry.relevant else ""
        origin = " ".join(map(str, filter(None, [memory.time, *memory.sources[:3]])))
        found += [f"{place + 1}.{mark} {origin}", *(f"  {ln}" for ln in memory.text.split("\n"))]
    texts = report.turns.get(entry.conversation, {})
    evidence = [
        f"{turn}{' MISSED' if turn in (entry.missed or ()) else ''} {texts.get(turn, '')}"
        for turn in entry.evidence
    ]
    blocks = [wrong_answer(entry), Block("Evidence", evidence), Block("Retrieved", found)]
    return render(block for block in blocks if block.lines)


def render(blocks: Iterable[Block]) -> Iterator[Line]:
    in_section = False
    for place, block in enumerate(blocks):
        if place and (block.title or in_section):
            yield "", ""
        in_section = bool(block.title)
        yield from ((line, "title") for line in _wrap(block.title))
        yield from ((line, "") for line in _aligned(block.table))
        yield from ((line, block.tone) for text in block.lines for line in _wrap(text))
        if block.command:
            yield printable(block.command), ""


def _wrap(text: str) -> list[str]:
    return textwrap.wrap(printable(text), WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    rows = [list(map(printable, row)) for row in table]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        figures = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        yield "  ".join([row[0] + gaps[0], *figures])


def _width(text: str) -> int:
    """A Chinese or Japanese character takes two columns."""
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)
