"""What a run's summary says, in blocks that the terminal, Markdown and the page each lay out."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from .._analysis import causes
from .._analysis.checks import BaselineCheck
from .._analysis.limits import level_of
from .._analysis.metrics import FREE_METRICS
from .._analysis.report import Report
from .._analysis.scores import ABSTENTION, OVERALL, Entry, Scores
from .._analysis.statistics import SIGNIFICANCE, difference_p_value, mean, score_interval
from .._provenance import Provenance
from .._text import brief, counted
from .figures import dollars, duration, interval, percent, some
from .terms import floors, label

Cells = Sequence[Sequence[str]]
"""A table's rows. The first is the header."""
LEXICAL = "Judged offline by lexical rules: this is not the LLM judge's score."
SAMPLE = "The sample is model-written, and its scores compare with nothing."
_FAULTS_LISTED = 3
_REMEDIES = {
    causes.BY_AMOUNT_FOUND["none"]: "Mostly the search missed the evidence.",
    causes.BY_AMOUNT_FOUND["all"]: "Mostly the evidence was found, so improve the answers.",
    causes.NOT_STORED: "Mostly the evidence was never stored, so improve ingestion.",
}


@dataclass(frozen=True)
class Block:
    """A paragraph of a summary. Any part may be missing, and an empty block is not shown."""

    title: str = ""
    lines: Sequence[str] = ()
    table: Cells = ()
    tone: str = ""
    """One of good, bad and warn, or none."""
    command: str | None = None
    """Never wrapped, so that it can be pasted."""
    indent: int = 2
    """The spaces before the further lines of a wrapped line."""
    asides: Mapping[str, str] = field(default_factory=dict)
    """A few words about a row, by its first cell."""
    links: Mapping[tuple[str, str], Mapping[str, str]] = field(default_factory=dict)
    """On a page, the filters of the questions behind a cell, by its row and column."""


@dataclass(frozen=True)
class ScoreRow:
    """A row of the table of scores."""

    name: str
    scores: Scores
    marks: Sequence[float]
    """The headline's value for each question that has one."""

    @property
    def interval(self) -> tuple[float, float] | None:
        return score_interval(self.marks) if self.marks else None

    def percents(self, metrics: Sequence[str]) -> list[str]:
        return [percent(getattr(self.scores, metric)) for metric in metrics]


def labels(report: Report) -> list[str]:
    """The caveats, a word each, that must stand wherever the run's score does."""
    is_judged = report.headline == "judge" and report.graded
    found = {
        "leaks": report.leaks,
        "incomplete": not report.complete,
        "mixed": report.mixed,
        (report.subset or "").partition(":")[0]: report.subset,
        "control": report.settings.control,
        "agent": report.settings.answerer == "agent",
        "lexical judge": report.settings.judge == "lexical" and is_judged,
    }
    return [word for word, applies in found.items() if applies]


def rows(report: Report) -> list[ScoreRow]:
    """The categories that count, their total, and then the rows that stand apart."""
    marks, metric = defaultdict(list), report.headline
    for entry in report.questions:
        if entry.correct is not None and (mark := entry.value(metric)) is not None:
            for name in rows_of(report, entry):
                marks[name].append(mark)
    scores = {name: own for name, own in report.categories.items() if report.counts(name)}
    extra = {"undisputed": report.undisputed, ABSTENTION: report.abstentions}
    scores |= {OVERALL: report.overall} if scores else {}
    scores |= {name: own for name, own in extra.items() if own} | report.categories
    return [ScoreRow(name, own, marks[name]) for name, own in scores.items()]


def rows_of(report: Report, entry: Entry) -> list[str]:
    """The names of the rows of scores that include this question."""
    names = [entry.category]
    if report.counts(entry.category):
        names += [OVERALL, "undisputed"] if report.undisputed and not entry.disputed else [OVERALL]
    return [*names, ABSTENTION] if entry.abstention else names


def system(report: Report) -> str:
    """As "bm25, top 10, offline"."""
    settings = report.settings
    limit = top_k(settings)
    parts = [settings.backend or settings.answers or report.run, limit and f"top {limit}"]
    parts.append("offline" if report.offline or guesses(report) else settings.model)
    return ", ".join(part for part in parts if part)


def guesses(report: Report) -> bool:
    """Whether its options were chosen by shared words, with no model."""
    return (report.settings.answerer, report.settings.judge) == ("extractive", "choice")


def top_k(settings: Provenance) -> int | None:
    """None where the number limited nothing, as for an agent or a whole transcript."""
    is_unlimited = settings.selective is False or settings.answerer == "agent" or settings.control
    return None if is_unlimited else settings.top_k


def metric_title(report: Report, metric: str) -> str:
    """As "recall by session". By turn is the usual level, so that is just "recall"."""
    level = level_of(report, metric) if report.retrieval_level != "turn" else None
    return " ".join(filter(None, [label(metric, report), level]))


def headline(report: Report) -> str:
    """As "recall 57.3% (95% interval 54.8 to 59.8)"."""
    if not (row := next((r for r in rows(report) if r.name == OVERALL and r.marks), None)):
        return "no overall score"
    score = percent(getattr(row.scores, report.headline))
    figure = f"{metric_title(report, report.headline)} {score}%"
    shown = [name for name in floors(report.headline) if name in shown_metrics(report)]
    beside = "".join(f"; {label(name)} {percent(getattr(row.scores, name))}%" for name in shown)
    return f"{figure} (95% interval {interval(row.interval)}{beside})"


def title(report: Report) -> str:
    return f"{', '.join([system(report), *labels(report)])}: {headline(report)}"


def shown_metrics(report: Report) -> list[str]:
    """The headline, and the figures that stand beside it."""
    beside: Sequence[str] = FREE_METRICS if report.headline in FREE_METRICS else ("f1", "bleu")
    if report.settings.answerer == "extractive" and report.headline == "judge":
        beside = ()  # It only quotes a memory, so the wording of its answers tells nothing.
    every = [report.overall, *report.categories.values()]
    names = dict.fromkeys([report.headline, *floors(report.headline), *beside, "clean"])
    return [name for name in names if any(getattr(own, name) is not None for own in every)]


def score_table(report: Report) -> Block:
    if not (metrics := shown_metrics(report)):
        return Block()
    table, scored = [["category", "count", *(label(m, report) for m in metrics)]], rows(report)
    for row in scored:
        count = len(row.marks) if report.headline in metrics else row.scores.count
        table.append([row.name, f"{count:,}", *row.percents(metrics)])
    if report.settings.answerer == "file":
        add_ids(table, scored)
    asides = {name: "not in overall" for name in report.categories if not report.counts(name)}
    if any(report.categories[name].clean is not None for name in asides):
        asides[OVERALL] = "clean counts every row"
    if report.abstentions:
        asides[ABSTENTION] = "also in the rows above"
    lines = task_averaged(report) if report.headline == "judge" else []
    return Block(lines=lines, table=table, asides=asides)


def add_ids(table: list[list[str]], scored: Sequence[ScoreRow]) -> None:
    """Other harnesses give the same categories other names, so a reader matches them by id."""
    if any(row.scores.id for row in scored):
        ids = ["id", *(str(row.scores.id or "") for row in scored)]
        for cells, number in zip(table, ids, strict=True):
            cells.insert(1, number)


def task_averaged(report: Report) -> list[str]:
    if not report.benchmark.task_averaged or (score := report.overall.task_averaged) is None:
        return []
    return [f"Task-averaged, the mean of the categories: {percent(score)}%."]


def against_guessing(report: Report) -> Block:
    """For questions with options: whether the score beats what takes no memory at all."""
    marks, chances, leads = [], [], []
    for entry in report.scored:
        if entry.options and entry.judge is not None:
            marks.append(entry.judge)
            chances.append(1 / len(entry.options))
            leads.append(entry.judge - (entry.longest_option or 0))
    if (chance := mean(chances)) is None:
        return Block()
    beats = {
        f"chance ({percent(chance)}%)": score_interval(marks)[0] > chance,
        f"always choosing the longest option ({percent(report.overall.longest_option)}%)": (
            sum(leads) > 0 and difference_p_value(leads) <= SIGNIFICANCE
        ),
    }
    said = [f"{'beats' if won else 'does not beat'} {rival}" for rival, won in beats.items()]
    return Block(lines=[f"It {', and '.join(said)}."], tone="" if all(beats.values()) else "warn")


def advice(report: Report) -> Block:
    """What to improve first, unless a fall from the baseline is more pressing."""
    fell = any(isinstance(check, BaselineCheck) and not check.passed for check in report.gates)
    if not report.complete or report.settings.control or fell or report.leaks:
        return Block()
    if not (counts := causes.count_causes(report)[OVERALL]):
        return Block()
    worst, is_most = weakest_categories(report)
    where = f"{'Most is lost' if is_most else 'The largest losses are'} in {some(worst)}."
    said = " ".join(filter(None, [where if worst else None, _remedy(report, counts)]))
    command = show(report, "--failures") if report.command else None
    return Block(lines=[said] if said else [], command=command)


def weakest_categories(report: Report) -> tuple[list[str], bool]:
    """The one or two categories that lost most, and whether they hold over half of the losses.

    One is named if it has over half alone. None is named if the run has no others.
    """
    own = [row for row in rows(report) if row.name in report.categories and report.counts(row.name)]
    losses = +Counter({row.name: len(row.marks) - sum(row.marks) for row in own})
    half = losses.total() / 2
    worst = dict(losses.most_common(1 if max(losses.values(), default=0) > half else 2))
    return list(worst) if len(worst) < len(own) else [], sum(worst.values()) > half


def _remedy(report: Report, counts: Counter[str]) -> str | None:
    missed, unknown = causes.BY_AMOUNT_FOUND["none"], causes.BY_AMOUNT_FOUND[None]
    counts[missed] += counts.pop(causes.BY_AMOUNT_FOUND["part"], 0)
    [(cause, _)] = counts.most_common(1)
    diagnosed = [entry.not_stored for entry in report.questions if entry.not_stored is not None]
    if cause == missed and diagnosed:
        share = "Most" if any(diagnosed) else "All"
        return f"{share} missed evidence was stored, so improve the search."
    return None if cause == unknown else _REMEDIES.get(cause, f"The commonest cause is {cause!r}.")


def show(report: Report, *arguments: str) -> str:
    return shlex.join(["locomo", "show", report.run, *arguments])


def expenses(report: Report) -> Block:
    measures, said = report.measures, []
    if (context := measures.get("context_characters")) and not report.unshown:
        said.append(f"Context {context.mean:,.0f} characters.")
    if search := measures.get("search_seconds"):
        said.append(f"Search {duration(search.p50)}, p95 {duration(search.p95)}.")
    paid = sum(used.cost or 0 for used in report.usage.values())
    if unpriced := [phase for phase, used in report.usage.items() if used.cost is None]:
        known = f"{dollars(paid)}, and " if paid else ""
        said.append(f"Cost {known}unknown for {some(unpriced)}.")
    elif said or paid:
        said.append(f"Cost {dollars(paid)}." if paid else "No cost.")
    return Block(lines=[" ".join(said)] if said else [])


def warnings(report: Report) -> list[Block]:
    """A sentence for each of the run's labels and warnings."""
    settings = report.settings
    lines = [LEXICAL] if "lexical judge" in labels(report) else []
    if settings.dataset == "sample":
        lines.append(SAMPLE)
    if settings.control:
        lines.append(f"{settings.backend} is a control: a floor or a ceiling, not a memory system.")
    if settings.answerer == "agent":
        lines.append("This agent answered by itself, so its score measures more than its memory.")
    lines += [*_odd_rows(report), *map(str, report.warnings)]
    blocks = [Block(lines=lines, tone="warn")] if lines else []
    if report.subset and (report.whole_command or not report.gates):  # A gate's line names it too.
        part = f"Only a part was run ({report.subset})."
        whole = " For the whole, run:" if report.whole_command else ""
        blocks.append(Block(lines=[part + whole], tone="warn", command=report.whole_command))
    return blocks


def remarks(report: Report) -> list[str]:
    """The notes that cast no doubt on the figures. The benchmark's own stand under its table."""
    said = [note.sentence for note in report.notes if not note.warns]
    if report.judge_disagreement is not None:
        said.append(
            f"Repeated verdicts disagree on {report.judge_disagreement:.1%} of the questions."
        )
    return [sentence for sentence in said if sentence not in report.benchmark.notes]


def incompleteness(report: Report) -> Block:
    if report.complete:
        return Block()
    graded = f"{report.graded:,} of {counted(report.selected, 'question')} graded"
    caution = " These figures are not the run's score." if report.graded else ""
    lines = [f"INCOMPLETE: {graded}, {counted(report.errors, 'error')}.{caution}"]
    lines += faults(report)
    if report.finish_command:
        lines.append("To finish it, run:")
    return Block(lines=lines, tone="bad", command=report.finish_command)


def faults(report: Report) -> list[str]:
    """Why the run is incomplete. A fault is told once, however many questions it failed."""
    # One fault may word itself anew for each question, so only its step and its type are compared.
    groups = defaultdict(list)
    for entry in report.questions:
        if entry.error:
            groups[tuple(entry.error.split(": ")[:2])].append(entry)
    commonest = sorted(groups.values(), key=len, reverse=True)
    lines = [
        f"{some([entry.id for entry in entries], 1)}: {brief(entries[0].error or '')}"
        for entries in commonest[:_FAULTS_LISTED]
    ]
    if rest := sum(map(len, commonest[_FAULTS_LISTED:])):
        lines.append(f"{counted(rest, 'more error')}: {show(report, '--cause', 'error')}")
    if report.stopped and not any(brief(report.stopped) in line for line in lines):
        lines.append(report.stopped)
    return lines


def _odd_rows(report: Report) -> Iterator[str]:
    if file := report.rows:
        odd = {"missing": file.missing, "extra": file.extra, "unmatched": file.unmatched}
        counts = ", ".join(f"{len(items):,} {kind}" for kind, items in odd.items())
        if any(odd.values()):
            yield f"Rows: {file.matched:,} matched, {counts}."
        yield from (f"{kind}: {some(items, 2)}" for kind, items in odd.items() if items)
