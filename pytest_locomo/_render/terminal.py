"""Blocks as lines of at most 80 columns."""

import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from .._analysis.report import Report
from .._analysis.scores import Entry
from .._text import printable
from .outline import Block, describe_system, headline, outline, wrong_answer

WIDTH = 80
_CUT_AT = 140  # Two lines.
_EVIDENCE_SHOWN = 2
_SCORES = ("recall", "coverage", "judge", "f1")
Line = tuple[str, str]
"""Its text and its tone."""


def summary(report: Report, *closing: Block) -> Iterator[Line]:
    system = Block(lines=[f"{report.run}: {describe_system(report)}"])
    return render([system, *headline(report), *outline(report), *closing])


def failures(report: Report) -> Iterator[Line]:
    failed = [entry for entry in report.questions if entry.failed]
    return render(failure_blocks(report, failed, whole=True))


def failure_blocks(report: Report, failed: Iterable[Entry], *, whole: bool) -> Iterator[Block]:
    """Those that the baseline did better on come first, and then the errors."""
    flips = report.baseline.flips() if report.baseline else {}
    for entry in sorted(failed, key=lambda e: (flips.get(e.id) != "lost", e.outcome != "error")):
        yield _failure(report, entry, lost=flips.get(entry.id) == "lost", whole=whole)


def _failure(report: Report, entry: Entry, *, lost: bool, whole: bool) -> Block:
    """A wrong answer, with the evidence that its search lacked. Unless ``whole``, it is cut."""
    block = wrong_answer(entry, lost=lost)
    lacking = [turn for turn in entry.evidence if _evidence_mark(entry, turn)]
    shown = lacking if whole else lacking[:_EVIDENCE_SHOWN]
    lines = [*block.lines, *(f"evidence: {_evidence(report, entry, turn)}" for turn in shown)]
    return Block(block.title, lines if whole else shortened(lines))


def shortened(lines: Iterable[str]) -> list[str]:
    return [line if len(line) <= _CUT_AT else f"{line[:_CUT_AT]}..." for line in lines]


def question(report: Report, entry: Entry) -> Iterator[Line]:
    found = []
    for place, index in enumerate(entry.memories or ()):
        memory = report.memories[index]
        mark = " EVIDENCE" if place in entry.relevant else ""
        origin = " ".join(map(str, filter(None, [memory.time, *memory.sources[:3]])))
        found += [f"{place + 1}.{mark} {origin}", *(f"  {ln}" for ln in memory.text.split("\n"))]
    evidence = [_evidence(report, entry, turn) for turn in entry.evidence]
    scores = [f"{name} {v:.2f}" for name in _SCORES if (v := entry.value(name)) is not None]
    blocks = [wrong_answer(entry), Block(lines=[", ".join(scores)] if scores else [])]
    blocks += [Block("Evidence", evidence), Block("Retrieved", found)]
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


def _evidence(report: Report, entry: Entry, turn: str) -> str:
    text = report.turns.get(entry.conversation, {}).get(turn)
    return " ".join(filter(None, [turn, _evidence_mark(entry, turn), text]))


def _evidence_mark(entry: Entry, turn: str) -> str | None:
    if turn in (entry.not_stored or ()):
        return "MISSED, NOT STORED"
    if turn in entry.fact_lost:
        return "CITED, BUT ITS FACT IS LOST"
    return "MISSED" if turn in (entry.missed or ()) else None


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
