"""The tables that wait behind -v, ``locomo show`` or a fold."""

from collections.abc import Iterator, Sequence

from .._analysis.causes import count_causes
from .._analysis.limits import level_of
from .._analysis.report import Report
from .._analysis.scores import MEASURES, OVERALL
from .._provenance import spell
from .._text import counted
from . import gates
from .figures import duration, interval, number, percent
from .outline import LEXICAL, Block, ScoreRow, add_ids, rows, task_averaged
from .terms import label

_RANKING = ("recall", "hit", "precision", "mrr", "ndcg")
_COVERAGE = ("coverage", "random_coverage")


def details(report: Report) -> list[Block]:
    own = rows(report)
    scores = [*_answers(report, own), *_retrieval(report, own)]
    return [*_changes(report, own), *_causes(report, own), *scores, *_expenses(report)]


def origin(report: Report) -> Block:
    """What it takes to make the run again. A result file has no command."""
    settings = report.settings
    facts = f" ({spell(settings.backend_details)})" if settings.backend_details else ""
    answerer = "the agent's own" if settings.answerer == "agent" else settings.answerer
    judge = " ".join(filter(None, [settings.judge, settings.judge_model]))
    lines = [
        f"{report.run}: {settings.backend or settings.answers}{facts} on {settings.dataset}; "
        f"answers: {settings.model or answerer}; judge: {judge}"
    ]
    if file := report.rows:
        lines.append(f"{counted(file.matched, 'row')} of the file matched a question.")
    if report.date and report.command:
        commit = f", at commit {report.commit}" if report.commit else ""
        lines.append(f"Run on {report.date:%Y-%m-%d %H:%M %Z}{commit}, by:")
    return Block("Origin", lines, command=report.command if report.date else None)


def _changes(report: Report, own: Sequence[ScoreRow]) -> Iterator[Block]:
    if not (baseline := report.baseline) or not baseline.categories:
        return
    overall = {**baseline.metrics, "judge": baseline}
    lead = gates.compared_metric(report)
    table = [["category", *(label(m, report) for m in overall), "lost", "won"]]
    links: dict[tuple[str, str], dict[str, str]] = {}
    for row in own:
        if changes := overall if row.name == OVERALL else baseline.categories.get(row.name):
            points = (changes[m].difference if m in changes else None for m in overall)
            change = changes.get(lead)
            flips = {"lost": change.lost if change else (), "won": change.won if change else ()}
            counts = (f"{len(ids):,}" for ids in flips.values())
            table.append([row.name, *(percent(p, sign="+") for p in points), *counts])
            # Overall clean covers every category, so its link must not filter by one.
            scope = "" if (row.name, lead) == (OVERALL, "clean") else row.name
            links |= {(row.name, w): {"category": scope, "flip": w} for w in flips if flips[w]}
    lines = [f"Lost and won count the questions whose {label(lead, report)} fell or rose."]
    lines += [f"{check.gate}: {check.detail}" for check in report.gates]
    differences = (own for check in report.gates for own in getattr(check, "differences", ()))
    lines += [f"It differs in {own}." for own in differences]
    yield Block("Change from the baseline (points)", lines, table, links=links)


def _causes(report: Report, own: Sequence[ScoreRow]) -> Iterator[Block]:
    counts, lines = count_causes(report), []
    counting = [entry for entry in report.questions if report.counts(entry.category)]
    if diagnosed := [entry for entry in counting if entry.not_stored is not None]:
        missed = {(e.conversation, t) for e in diagnosed for t in e.missed or ()}
        unstored = {(e.conversation, t) for e in diagnosed for t in e.not_stored or ()}
        lines.append(
            f"Of {counted(len(missed | unstored), 'missed evidence turn')}, {len(unstored):,} "
            f"were not stored, and {len(missed - unstored):,} were stored but not found."
        )
    scopes = [row.name for row in own if row.name in counts]
    causes = list(dict.fromkeys(c for s in (OVERALL, *scopes) for c, _ in counts[s].most_common()))
    title = "Why answers were wrong" if report.headline == "judge" else "Why questions fell short"
    if set(causes) - {"unknown"}:
        table = [[scope, *(f"{counts[scope][cause]:,}" for cause in causes)] for scope in scopes]
        links = {(s, c): {"category": s, "cause": c} for s in scopes for c in counts[s]}
        yield Block(title, lines, [["category", *causes], *table], links=links)
    elif lines:
        yield Block(title, lines)


def _answers(report: Report, own: Sequence[ScoreRow]) -> Iterator[Block]:
    table = [["category", "count", label("judge", report), "95% interval"]]
    beside = ["f1", "bleu"] if report.overall.longest_option is None else ["longest_option"]
    table[0] += map(label, beside)
    for row in own:
        scores = row.scores
        judged = percent(scores.judge), interval(scores.judge_interval)
        table.append([row.name, f"{scores.count:,}", *judged, *row.percents(beside)])
    add_ids(table, own)
    lines = [LEXICAL] if report.settings.judge == "lexical" else []
    lines += report.benchmark.notes
    if report.headline != "judge":  # Otherwise it stands under the main table.
        lines += task_averaged(report)
    yield Block("Answers (%)", lines, table)


def _retrieval(report: Report, own: Sequence[ScoreRow]) -> Iterator[Block]:
    at = "" if report.settings.answerer == "agent" else f" at {report.settings.top_k}"
    searched = [row for row in own if row.scores.retrieval_count]
    if searched and (basis := level_of(report, "hit")):
        table = [["category", "count", *map(label, _RANKING)]]
        for row in searched:
            table.append([row.name, f"{row.scores.retrieval_count:,}", *row.percents(_RANKING)])
        yield Block(f"Retrieval{at}, {basis} (%)", list(_recall_lines(report)), table)
    if covered := [row for row in own if row.scores.coverage is not None]:
        table = [["category", *map(label, _COVERAGE)]]
        table += [[row.name, *row.percents(_COVERAGE)] for row in covered]
        advice = "Coverage rewards length, so read it beside random text. It does not rank vendors."
        yield Block(f"Coverage{at} (%)", [advice], table)


def _recall_lines(report: Report) -> Iterator[str]:
    overall, by_turn = report.overall, report.retrieval_level == "turn"
    if by_turn and overall.session_recall is not None:
        yield f"By session, overall recall is {percent(overall.session_recall)}%."
    if report.benchmark.all_evidence and overall.session_recall_all is not None:
        turns = f"{percent(overall.recall_all)}% by turn, " if by_turn else ""
        yield (
            f"All evidence found, which is {report.benchmark.title}'s official recall_all: "
            f"{turns}{percent(overall.session_recall_all)}% by session. Any evidence found, which "
            f"is easier: {percent(overall.session_hit)}% by session."
        )


def _expenses(report: Report) -> Iterator[Block]:
    def write(name: str, value: float) -> str:
        return duration(value) if name.endswith("_seconds") else f"{value:,.1f}".removesuffix(".0")

    table = [
        [measure.label, *(write(name, value) for value in (s.mean, s.p50, s.p95))]
        for name, measure in MEASURES.items()
        if (s := report.measures.get(name))
    ]
    lines = ["Context is in characters, and answer length in words."]
    if ingestion := report.ingestion:
        conversations = counted(ingestion.conversations, "conversation")
        lines.append(f"Ingestion: {ingestion.seconds:,.1f} s, summed over {conversations}.")
    if table:
        yield Block("Latency and size", lines, [["", "mean", "p50", "p95"], *table])
    if report.usage:
        bill = [["phase", "paid calls", "cached", "tokens in", "tokens out", "USD", "if uncached"]]
        for phase, used in report.usage.items():
            counts = (used.calls, used.cached_calls, used.input_tokens, used.output_tokens)
            costs = (number(cost, missing="unknown") for cost in (used.cost, used.uncached_cost))
            bill.append([phase, *(number(count, ",") for count in counts), *costs])
        yield Block("Tokens and cost", table=bill)
