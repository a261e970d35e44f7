"""The summary for a CI job's page."""

import re
from collections.abc import Iterator

from .._analysis.report import Report
from .._text import brief, printable
from .outline import Block, describe_system, details, findings, score_table, wrong_answer

_LOSSES_SHOWN = 10
_PLAIN = re.compile(r"(?:[^\W_]|[ ,;()%+=/'-]|(?<=[^\W_])_(?=[^\W_])|[.:](?![^\s\d])|>=)*")
_MARKS = {"good": "\N{WHITE HEAVY CHECK MARK} ", "bad": "\N{CROSS MARK} "}


def summary(report: Report) -> str:
    lost = set(report.baseline.lost[:_LOSSES_SHOWN]) if report.baseline else set()
    losses = [wrong_answer(entry, lost=True) for entry in report.questions if entry.id in lost]
    blocks = [Block(lines=[describe_system(report)]), *findings(report)]
    blocks += [score_table(report), *reversed(details(report))]
    blocks += [Block(loss.title, [brief(line) for line in loss.lines]) for loss in losses]
    parts = [f"## LoCoMo: {_text(report.run)}", *(p for block in blocks for p in _parts(block))]
    return "\n\n".join(parts) + "\n"


def _parts(block: Block) -> Iterator[str]:
    if block.title:
        yield f"### {_text(block.title)}"
    if block.table:
        header, *rows = (list(map(_text, row)) for row in block.table)
        rule = [":--", *["--:"] * (len(header) - 1)]
        yield "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    if block.lines:
        yield "\n".join(f"- {_MARKS.get(block.tone, '')}{_text(line)}" for line in block.lines)
    if block.command:
        yield _code(printable(block.command))


def _text(text: str) -> str:
    """Anything but plain words becomes a code span, where no markup, link or mention works."""
    text = printable(text)
    if _PLAIN.fullmatch(re.sub(r"\b(overall|[a-z]+_[a-z]+|temporal|adversarial)\.", "", text)):
        return text
    return _code(text)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
