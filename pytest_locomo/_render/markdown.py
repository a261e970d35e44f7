"""The summary for a CI job's page."""

import re
from collections.abc import Iterator

from .._analysis.report import Report
from .._text import brief, printable
from .outline import (
    Block,
    describe_system,
    details,
    findings,
    flips,
    headline,
    origin,
    score_table,
    wrong_answer,
)

_LOSSES_SHOWN = 10
_PLAIN = re.compile(
    r"(?:[^\W_]|[ ,;()%+=/\xb1'-]|(?<=[^\W_])_(?=[^\W_])|[.:](?![^\s\d])|>=|<= )*\*?"
)
# The dot in a gate's name makes no link, as it would in a host's name.
_GATE = re.compile(r"(?<= )(?!www\.)[a-z]+(?:_[a-z]+)*\.(?=\w+ [<>]= )")
_MARKS = {"good": "\N{WHITE HEAVY CHECK MARK} ", "bad": "\N{CROSS MARK} "}


def summary(report: Report) -> str:
    lost = set(report.baseline.lost[:_LOSSES_SHOWN]) if report.baseline else set()
    losses = [wrong_answer(entry, lost=True) for entry in report.questions if entry.id in lost]
    blocks = [Block(lines=[describe_system(report)]), *headline(report), *findings(report)]
    blocks += [score_table(report), *reversed(details(report)), *flips(report)]
    blocks += [Block(loss.title, [brief(line) for line in loss.lines]) for loss in losses]
    blocks += origin(report)
    heading = f"## {escape(report.benchmark.title)}: {escape(report.run)}"
    return "\n\n".join([heading, *(part for block in blocks for part in parts(block))]) + "\n"


def parts(block: Block) -> Iterator[str]:
    if block.title:
        yield f"### {escape(block.title)}"
    if block.table:
        header, *rows = ([_cell(cell) for cell in row] for row in block.table)
        rule = [":--", *["--:"] * (len(header) - 1)]
        yield "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    if block.lines:
        yield "\n".join(f"- {_MARKS.get(block.tone, '')}{escape(line)}" for line in block.lines)
    if block.command:
        yield _code(printable(block.command))


def escape(text: str) -> str:
    """Anything but plain words becomes a code span, where no markup, link or mention works."""
    text = printable(text)
    if _PLAIN.fullmatch(_GATE.sub("", text)):
        return text
    return _code(text)


def _cell(text: str) -> str:
    return escape(text).replace("|", "\\|")  # A bar ends a cell even inside a code span.


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
