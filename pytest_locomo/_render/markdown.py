"""The summary for a CI job's page."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._analysis.report import Report
from .._text import brief, counted, printable
from . import failures, gates, growth, leaks, outline
from .details import details, origin
from .outline import Block

_LOSSES_SHOWN = 10
_EVIDENCE_SHOWN = 3
# Text that GitHub cannot take for markup, a link, an emoji's name or a mention.
_PLAIN = re.compile(
    r"(?:[^\W_]|[ ,;()%+=/?!\"\xb1\u2019'-]|(?<=[^\W_])_(?=[^\W_])|[.:](?![^\s\d])|>=|<= )*"
)
# The start of a gate such as "overall.recall >= 0.5", whose dot GitHub does not take for a link.
_GATE = re.compile(r"(?<= )(?!www\.)[a-z]+(?:_[a-z]+)*\.(?=\w+ [<>]= )")
_MARKS = {"good": "\N{WHITE HEAVY CHECK MARK} ", "bad": "\N{CROSS MARK} "}


def summary(report: Report) -> str:
    heading = f"## {escape(report.benchmark.title)}: {escape(report.run)}"
    leak = leaks.block(report)
    if report.has_real_chats:
        leak = replace(leak, lines=leak.lines[:1])  # The count, without the example.
    opening = [heading, *parts([leak]), f"**{escape(outline.title(report))}**"]
    if report.has_real_chats:
        return "\n\n".join([*opening, *parts(_ids_and_figures(report))]) + "\n"
    findings = [outline.incompleteness(report), *reversed(gates.blocks(report))]
    answer = [*findings, *outline.warnings(report), outline.score_table(report)]
    answer += [growth.table(report), outline.against_guessing(report), leaks.unwanted(report)]
    advice = [*outline.advice(report).lines, *outline.expenses(report).lines]
    shown = [*parts([*answer, Block(lines=advice)]), *_losses(report)]
    folded = parts([*details(report), Block("Notes", outline.remarks(report)), origin(report)])
    fold = ["<details><summary>Details</summary>", *folded, "</details>"]
    return "\n\n".join([*opening, *shown, *fold]) + "\n"


def _ids_and_figures(report: Report) -> Iterator[Block]:
    """Many more people can read a job's page than a team's logs.

    So this leaves out errors and warnings too, in which a backend or a server may quote a chat.
    """
    if not report.complete:
        graded = f"{report.graded:,} of {counted(report.selected, 'question')} graded"
        yield Block(lines=[f"INCOMPLETE: {graded}, {counted(report.errors, 'error')}."], tone="bad")
    yield from reversed(gates.blocks(report))
    yield outline.score_table(report)
    yield leaks.unwanted(report)
    lines = list(outline.expenses(report).lines)
    if labels := dict.fromkeys(note.label for note in report.warnings):
        lines.append(f"Warnings: {', '.join(labels)}.")
    yield Block(lines=[*lines, "These are real chats, so only the run's own page quotes them."])
    if lost := gates.lost_questions(report):
        change = gates.loss_words(gates.compared_metric(report))[0]
        ids = [entry.id for entry in lost[:_LOSSES_SHOWN]]
        yield Block(f"{counted(len(lost), 'question')} {change}", ids)


def parts(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if block.title and (block.table or block.lines):
            yield f"### {escape(block.title)}"
        if block.table:
            rows = [[_cell(cell) for cell in row] for row in block.table]
            for row, (name, *_) in zip(rows, block.table, strict=True):
                row[0] += f" ({block.asides[name]})" if name in block.asides else ""
            rule = [":--", *["--:"] * (len(rows[0]) - 1)]
            yield "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
        lines = list(block.lines)
        if lines and block.tone in _MARKS:
            yield _MARKS[block.tone] + escape(lines.pop(0))
        if lines:
            yield "\n".join(f"- {escape(line)}" for line in lines)
        if block.command:
            yield _code(printable(block.command))


def _losses(report: Report) -> Iterator[str]:
    """What a reviewer of a pull request looks at first."""
    if not (lost := gates.lost_questions(report)):
        return
    metric = gates.compared_metric(report)
    yield f"### {counted(len(lost), 'question')} {gates.loss_words(metric)[0]}"
    for entry in lost[:_LOSSES_SHOWN]:
        facts = [f"Gold: {entry.gold or 'none, so decline'}"]
        if metric == "judge":
            facts.append(f"Answer: {entry.answer}")
        facts += filter(None, [entry.named_cause])
        facts += failures.missed_evidence(report, entry)[:_EVIDENCE_SHOWN]
        facts = failures.story_of(report, entry) or facts
        lines = "".join(f"\n  - {escape(brief(fact))}" for fact in facts)
        yield f"- **{escape(brief(entry.question))}** {_code(printable(entry.id))}{lines}"
    if more := lost[_LOSSES_SHOWN:]:
        yield f"The run's page has {len(more):,} more."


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
