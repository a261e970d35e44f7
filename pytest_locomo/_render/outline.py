"""What a summary says, in blocks that the terminal, Markdown and the page each lay out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._analysis.checks import Check
from .._analysis.limits import level_of
from .._analysis.report import Report
from .._analysis.scores import ABSTENTION, Entry, Scores
from .._provenance import spell
from .._text import brief, counted
from .answer import answer_lines

_LISTED = 5
_RANKING = ("hit", "precision", "mrr", "ndcg")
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


def some(items: Sequence[str], most: int = _LISTED) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def caveat(report: Report) -> str:
    """What must be said wherever the run's score appears."""
    labels = [
        not report.complete and "INCOMPLETE",
        report.mixed and "MIXED results",
        report.mismatches and "EDITED report",
        report.subset,
        report.settings.control and "a control",
        report.settings.answerer == "agent" and "answered by itself",
    ]
    return ", ".join(label for label in labels if isinstance(label, str))


def score_rows(report: Report) -> list[tuple[str, Scores]]:
    """The categories that count, their total, and then the rows that stand apart."""
    rows = [(name, scores) for name, scores in report.categories.items() if report.counts(name)]
    if rows:
        rows.append(("overall", report.overall))
    if report.undisputed:
        rows.append(("undisputed", report.undisputed))
    if report.abstentions:
        rows.append((ABSTENTION, report.abstentions))
    return rows + [row for row in report.categories.items() if not report.counts(row[0])]


def outline(report: Report) -> list[Block]:
    """It ends with what matters most, since a terminal is read from the bottom."""
    tables = [*details(report), *flips(report), score_table(report)]
    return [*tables, *headline(report), *findings(report)]


def details(report: Report) -> list[Block]:
    return [*_performance(report), *_retrieval(report), *_causes(report), *_changes(report)]


def headline(report: Report) -> list[Block]:
    """The figures to steer by, for an offline run."""
    figures = [
        " ".join(
            filter(None, [name, number(getattr(report.overall, name)), level_of(report, name)])
        )
        for name in report.leading_metrics
        if name != "judge"
    ]
    if not figures:
        return []
    if (floor := report.overall.random_coverage) is not None:
        figures[-1] += f" (random text {floor:.4f})"
    return [Block(lines=[f"{_titled('Overall', report)}: {', '.join(figures)}."])]


def score_table(report: Report) -> Block:
    rows = score_rows(report)
    numbered = any(scores.id for _, scores in rows)
    table = [["category", *["id"] * numbered, "count", "judge", "F1", "BLEU", "95% interval"]]
    for name, scores in rows:
        figures = map(number, (scores.judge, scores.f1, scores.bleu))
        known_as = [str(scores.id or _counted_ids(report))] * numbered
        table.append(
            [name, *known_as, str(scores.count), *figures, interval(scores.judge_interval)]
        )
    return Block(_titled("Scores", report), list(_score_lines(report)), table)


def findings(report: Report) -> list[Block]:
    blocks = [Block(lines=notes, tone="warn")] if (notes := list(_notes(report))) else []
    if report.subset and report.whole_command:
        whole = ["This is not the whole benchmark. For that, run:"]
        blocks.append(Block(lines=whole, tone="warn", command=report.whole_command))
    blocks += [_gate(check, report) for check in report.gates]
    if not report.complete:
        lines = list(_incompleteness(report))
        blocks.append(Block(lines=lines, tone="bad", command=report.finish_command))
    return blocks


def flips(report: Report) -> Iterator[Block]:
    """The ids of the questions whose scores changed since the baseline."""
    if not (baseline := report.baseline):
        return
    changed = baseline.flips("judge")
    entries = [entry for entry in report.questions if entry.id in changed]
    lines = [
        f"{category} {word} {len(ids)}: {some(ids, 3)}"
        for category in report.categories
        for word in ("lost", "won")
        if (ids := [e.id for e in entries if (e.category, changed[e.id]) == (category, word)])
    ]
    if causes := Counter(e.cause for e in entries if e.cause and changed[e.id] == "lost"):
        listed = ", ".join(f"{cause} {count}" for cause, count in causes.most_common())
        lines.append(f"Causes of the losses: {listed}")
    lines += [
        f"{name} fell on {pairing.losses:,}: {some(pairing.lost, 2)}"
        for name, pairing in baseline.metrics.items()
        if name != "judge" and pairing.lost
    ]
    if lines:
        yield Block("Flips from the baseline", lines)


def describe_system(report: Report) -> str:
    settings = report.settings
    system = settings.backend or settings.answers
    if facts := settings.backend_details:
        system = f"{system} ({spell(facts)})"
    answerer = settings.model or settings.answerer
    if settings.answerer == "agent":
        answerer = "the agent's own"
    judge = " ".join(filter(None, [settings.judge, settings.judge_model]))
    return f"{system} on {settings.dataset}; answers: {answerer}; judge: {judge}"


def origin(report: Report) -> list[Block]:
    """What it takes to make the run again. A result file and the first release have none."""
    if not (report.date and report.command):
        return []
    commit = f", at commit {report.commit}" if report.commit else ""
    when = f"Run on {report.date:%Y-%m-%d %H:%M %Z}{commit}, by:"
    return [Block("Origin", [when], command=report.command)]


def wrong_answer(entry: Entry, *, lost: bool = False) -> Block:
    lines = answer_lines(entry.question, entry.gold, entry.answer, entry.error or entry.reason)
    flip = ", lost since the baseline" if lost else ""
    return Block(f"{entry.id}: {entry.cause or entry.outcome}{flip}", lines)


def _titled(title: str, report: Report) -> str:
    return f"{title} ({note})" if (note := caveat(report)) else title


def _gate(check: Check, report: Report) -> Block:
    line = f"Gate {'passed' if check.passed else 'FAILED'}: {check.gate} ({check.detail})"
    return Block(
        lines=[line], tone="bad" if not check.passed else "warn" if report.subset else "good"
    )


def _counted_ids(report: Report) -> str:
    ids = [row.id for name, row in report.categories.items() if row.id and report.counts(name)]
    unbroken = len(ids) > 2 and ids[-1] - ids[0] == len(ids) - 1
    return f"{ids[0]}-{ids[-1]}" if unbroken else ",".join(map(str, ids))


def _score_lines(report: Report) -> Iterator[str]:
    if any(scores.id for scores in report.categories.values()):
        yield "An id is the dataset's own number for a category."
    if apart := [name for name in report.categories if not report.counts(name)]:
        yield f"Overall leaves out {' and '.join(apart)}, as published scores do."
    if report.benchmark.task_averaged and report.overall.task_averaged is not None:
        yield f"Task-averaged, the mean of the categories: {report.overall.task_averaged:.4f}."
    if report.abstentions:
        yield "Abstentions, which have no answer, also count in their categories and overall."
    if any(entry.judge not in (None, 0, 1) for entry in report.questions):
        yield "Some answers have part marks, so judge is the mean mark."


def _performance(report: Report) -> Iterator[Block]:
    table = [
        [label, *(f"{value * scale:,.1f}".removesuffix(".0") for value in (s.mean, s.p50, s.p95))]
        for key, (label, scale) in _UNITS.items()
        if (s := report.measures.get(key))
    ]
    lines = []
    if ingestion := report.ingestion:
        conversations = counted(ingestion.conversations, "conversation")
        lines.append(f"Ingestion: {ingestion.seconds:,.1f} s, summed over {conversations}.")
    if table:
        yield Block("Latency and size", lines, [["", "mean", "p50", "p95"], *table])
    if report.usage:
        bill = [["phase", "paid calls", "cached", "tokens in", "tokens out", "USD", "if uncached"]]
        for phase, used in report.usage.items():
            counts = (used.calls, used.cached_calls, used.input_tokens, used.output_tokens)
            uncached = used.uncached_cost if used.cached_calls else used.cost
            costs = ("unknown" if cost is None else f"{cost:.4f}" for cost in (used.cost, uncached))
            bill.append([phase, *(number(count, ",") for count in counts), *costs])
        yield Block("Tokens and cost", table=bill)


def _retrieval(report: Report) -> Iterator[Block]:
    rows = score_rows(report)
    at = "" if report.settings.answerer == "agent" else f" at {report.settings.top_k}"
    if basis := level_of(report, "hit"):
        names = ("recall", *_RANKING)
        table = [
            [name, str(scores.retrieval_count), *(number(getattr(scores, m)) for m in names)]
            for name, scores in rows
            if scores.retrieval_count
        ]
        title = _titled(f"Retrieval{at}, {basis}", report)
        yield Block(title, list(_recall_lines(report)), [["category", "count", *names], *table])
    if table := [
        [name, number(scores.coverage), number(scores.random_coverage)]
        for name, scores in rows
        if scores.coverage is not None
    ]:
        meaning = (
            "Coverage is how much of the needed fact is in the retrieved text. It rewards length, "
            "so read it beside random text of the same length. It does not rank vendors."
        )
        header = ["category", "coverage", "random text"]
        yield Block(_titled(f"Coverage{at}", report), [meaning], [header, *table])


def _recall_lines(report: Report) -> Iterator[str]:
    overall, by_turn = report.overall, report.retrieval_level == "turn"
    if by_turn and overall.session_recall is not None:
        yield f"By session, overall recall is {overall.session_recall:.4f}."
    if lost := report.facts_lost:
        yield f"Of the evidence that memories cite, {lost:.1%} has lost its fact in their text."
    if report.benchmark.all_evidence and overall.session_recall_all is not None:
        turns = f"{number(overall.recall_all)} by turn, " if by_turn else ""
        yield (
            f"All evidence found, which is {report.benchmark.title}'s official recall_all: "
            f"{turns}{overall.session_recall_all:.4f} by session. Any evidence found, which is "
            f"easier: {number(overall.session_hit)} by session."
        )


def _causes(report: Report) -> Iterator[Block]:
    lines = []
    if diagnosed := [entry for entry in report.questions if entry.not_stored is not None]:
        missed = {(e.conversation, t) for e in diagnosed for t in e.missed or ()}
        unstored = {(e.conversation, t) for e in diagnosed for t in e.not_stored or ()}
        lines.append(
            f"Of {counted(len(missed | unstored), 'missed evidence turn')}, {len(unstored):,} "
            f"were not stored, and {len(missed - unstored):,} were stored but not found."
        )
    if report.causes.keys() - {"unknown"}:
        table = [[cause, str(count)] for cause, count in report.causes.items()]
        yield Block("Why answers were wrong", lines, [["cause", "count"], *table])
    elif lines:
        yield Block("Diagnosis", lines)


def _changes(report: Report) -> Iterator[Block]:
    if not (baseline := report.baseline) or not baseline.categories:
        return
    overall = {**baseline.metrics, "judge": baseline}
    table = [
        [name, *(number(change[m].difference if m in change else None, "+.4f") for m in overall)]
        for name, _ in score_rows(report)
        if (change := overall if name == "overall" else baseline.categories.get(name))
    ]
    yield Block("Change from the baseline", table=[["category", *overall], *table])


def _notes(report: Report) -> Iterator[str]:
    settings = report.settings
    if settings.judge == "lexical":
        yield "Judged offline by lexical rules: this is not the LLM judge's score."
    if settings.dataset == "sample":
        yield "The sample is model-written, and its scores compare with nothing."
    if settings.control:
        yield f"{settings.backend} is a control: a floor or a ceiling, and no memory system."
    if settings.answerer == "agent":
        yield "This agent answered by itself, so its score measures more than its memory."
    if report.judge_disagreement is not None:
        yield f"Repeated verdicts disagree on {report.judge_disagreement:.1%} of the questions."
    if rows := report.rows:
        odd = {"missing": rows.missing, "extra": rows.extra, "unmatched": rows.unmatched}
        counts = ", ".join(f"{len(items):,} {kind}" for kind, items in odd.items())
        yield f"Rows: {rows.matched:,} matched, {counts}."
        yield from (f"{kind}: {some(items)}" for kind, items in odd.items() if items)
    yield from (str(note) for note in report.notes if not note.warns)
    yield from map(str, report.warnings)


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
        yield f"{some(ids, 1)}: {brief(error)}"
    if report.stopped:
        yield report.stopped
    if report.finish_command:
        yield "To finish it, run:"
