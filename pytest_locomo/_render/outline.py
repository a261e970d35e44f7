"""What a summary says, in blocks that the terminal, Markdown and the page each lay out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._analysis.report import Entry, Pairing, Report, Scores
from .._grading.retrieval import METRICS
from .._model import ADVERSARIAL
from .._provenance import spell
from .._text import brief, counted
from .answer import answer_lines

_LISTED = 5
_UNITS = {
    "search_seconds": ("search (ms)", 1000),
    "answer_seconds": ("answer (ms)", 1000),
    "memories_returned": ("memories returned", 1),
    "context_characters": ("context (characters)", 1),
    "answer_words": ("answer (words)", 1),
}


@dataclass(frozen=True)
class Block:
    title: str = ""
    lines: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    """Its first row is the header."""
    tone: str = ""
    """One of good, bad and warn, or none."""
    command: str | None = None
    """Never wrapped, so that it can be pasted."""


def number(value: float | None, form: str = ".4f") -> str:
    return "-" if value is None else format(value, form)


def interval(ends: tuple[float, float] | None, form: str = ".4f") -> str:
    return "-" if ends is None else f"{ends[0]:{form}} to {ends[1]:{form}}"


def caveat(report: Report) -> str:
    """What must be said wherever the run's score appears."""
    return ", ".join(filter(None, ["" if report.complete else "INCOMPLETE", report.subset]))


def score_rows(report: Report) -> list[tuple[str, Scores]]:
    rows = [(name, scores) for name, scores in report.categories.items() if name != ADVERSARIAL]
    if rows:
        rows.append(("overall", report.overall))
    if report.undisputed:
        rows.append(("undisputed", report.undisputed))
    if ADVERSARIAL in report.categories:
        rows.append((ADVERSARIAL, report.categories[ADVERSARIAL]))
    return rows


def outline(report: Report) -> list[Block]:
    """It ends with what matters most, since a terminal is read from the bottom."""
    return [*details(report), score_table(report), *findings(report)]


def details(report: Report) -> list[Block]:
    return [*_performance(report), *_retrieval(report), *_causes(report), *_flips(report)]


def score_table(report: Report) -> Block:
    table = [["category", "id", "count", "judge", "F1", "BLEU", "95% interval"]]
    for name, scores in score_rows(report):
        figures = map(number, (scores.judge, scores.f1, scores.bleu))
        label = str(scores.id or "1-4")
        table.append([name, label, str(scores.count), *figures, interval(scores.judge_interval)])
    return Block(_titled("Scores", report), table=table)


def findings(report: Report) -> list[Block]:
    blocks = [Block(lines=notes, tone="warn")] if (notes := list(_notes(report))) else []
    for check in report.gates:
        line = f"Gate {'passed' if check.passed else 'FAILED'}: {check.gate} ({check.detail})"
        blocks.append(Block(lines=[line], tone="good" if check.passed else "bad"))
    if not report.complete:
        lines = list(_incompleteness(report))
        blocks.append(Block(lines=lines, tone="bad", command=report.finish_command))
    return blocks


def describe_system(report: Report) -> str:
    settings = report.settings
    system = settings.backend or settings.answers
    if facts := settings.backend_details:
        system = f"{system} ({spell(facts)})"
    answerer = settings.model or settings.answerer
    judge = " ".join(filter(None, [settings.judge, settings.judge_model]))
    return f"{system} on {settings.dataset}; answers: {answerer}; judge: {judge}"


def wrong_answer(entry: Entry, *, lost: bool = False) -> Block:
    lines = answer_lines(entry.question, entry.gold, entry.answer, entry.error or entry.reason)
    flip = ", lost since the baseline" if lost else ""
    return Block(f"{entry.id}: {entry.cause or entry.outcome}{flip}", lines)


def _titled(title: str, report: Report) -> str:
    return f"{title} ({note})" if (note := caveat(report)) else title


def _performance(report: Report) -> Iterator[Block]:
    table = [
        [label, *(f"{value * scale:,.1f}".removesuffix(".0") for value in (spread.p50, spread.p95))]
        for key, (label, scale) in _UNITS.items()
        if (spread := report.measures.get(key))
    ]
    lines = []
    if ingestion := report.ingestion:
        conversations = counted(ingestion.conversations, "conversation")
        lines.append(f"Ingestion: {ingestion.seconds:,.1f} s, summed over {conversations}.")
    if table:
        yield Block("Latency and size", lines, [["", "p50", "p95"], *table])
    if report.usage:
        bill = [["phase", "paid calls", "cached", "tokens in", "tokens out", "USD"]]
        for phase, used in report.usage.items():
            counts = (used.calls, used.cached_calls, used.input_tokens, used.output_tokens)
            cost = "unknown" if used.cost is None else f"{used.cost:.4f}"
            bill.append([phase, *(number(count, ",") for count in counts), cost])
        yield Block("Tokens and cost", table=bill)


def _retrieval(report: Report) -> Iterator[Block]:
    if level := report.retrieval_level:
        table = [
            [name, str(scores.retrieval_count), *(number(getattr(scores, m)) for m in METRICS)]
            for name, scores in score_rows(report)
        ]
        basis = "model-judged" if level == "model" else f"by {level}"
        title = _titled(f"Retrieval at {report.settings.top_k}, {basis}", report)
        yield Block(title, table=[["category", "count", *METRICS], *table])


def _causes(report: Report) -> Iterator[Block]:
    if report.causes.keys() - {"unknown"}:
        table = [[cause, str(count)] for cause, count in report.causes.items()]
        yield Block("Why answers were wrong", table=[["cause", "count"], *table])


def _flips(report: Report) -> Iterator[Block]:
    pairing = report.baseline
    if pairing and (pairing.won or pairing.lost):
        yield Block("Flips from the baseline", list(_flip_lines(report, pairing)))


def _flip_lines(report: Report, pairing: Pairing) -> Iterator[str]:
    entries = {entry.id: entry for entry in report.questions}
    for category in report.categories:
        for word, flipped in (("lost", pairing.lost), ("won", pairing.won)):
            if ids := [key for key in flipped if entries[key].category == category]:
                yield f"{category} {word} {len(ids)}: {_some(ids)}"
    if causes := Counter(entries[key].cause for key in pairing.lost).most_common():
        yield "Causes of the losses: " + ", ".join(f"{cause} {count}" for cause, count in causes)


def _notes(report: Report) -> Iterator[str]:
    if report.settings.judge == "lexical":
        yield "Judged offline by lexical rules: this is not the LLM judge's score."
    if report.settings.dataset == "sample":
        yield "The sample is model-written, and its scores compare with nothing."
    if report.judge_disagreement is not None:
        yield f"Repeated verdicts disagree on {report.judge_disagreement:.1%} of the questions."
    if rows := report.rows:
        odd = {"missing": rows.missing, "extra": rows.extra, "unmatched": rows.unmatched}
        counts = ", ".join(f"{len(items):,} {kind}" for kind, items in odd.items())
        yield f"Rows: {rows.matched:,} matched, {counts}."
        yield from (f"{kind}: {_some(items)}" for kind, items in odd.items() if items)
    yield from report.notes


def _incompleteness(report: Report) -> Iterator[str]:
    yield (
        f"INCOMPLETE: {report.graded:,} of {counted(report.selected, 'question')} graded, "
        f"{counted(report.errors, 'error')}. These figures are not the run's score."
    )
    failed: dict[str, list[str]] = {}
    for entry in report.questions:
        if entry.error:
            failed.setdefault(entry.error, []).append(entry.id)
    for error, ids in sorted(failed.items(), key=lambda item: -len(item[1]))[:_LISTED]:
        yield f"{_some(ids, 1)}: {brief(error)}"
    if report.stopped:
        yield report.stopped
    if report.finish_command:
        yield "To finish it, run:"


def _some(items: Sequence[str], most: int = _LISTED) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
