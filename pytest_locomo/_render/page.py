"""The page of one run."""

from collections.abc import Mapping
from urllib.parse import urlencode

from .._analysis.pairing import BaselineChange
from .._analysis.report import Report
from .._provenance import spell
from . import html
from .outline import Block, describe_system, details, findings, headline, score_rows, score_table
from .page_data import PageData, as_written

_Links = Mapping[tuple[str, str], str]
"""The state of the list of questions that a table's cell leads to, by its row and column."""


def run_page(report: Report) -> str:
    data = PageData([report])
    _add_flips(data, report)
    causes = {(cause, "count"): urlencode({"cause": cause}) for cause in report.causes}
    cards: list[tuple[Block, _Links]] = [(block, causes) for block in reversed(details(report))]
    if report.baseline and report.baseline.categories:
        cards.insert(1, _flips(report.baseline))
    return html.render(
        "run",
        data,
        title=f"{report.benchmark.title}: {report.run}",
        subtitle=describe_system(report),
        findings=[*headline(report), *findings(report)],
        scores=score_table(report),
        bars=[(scores.judge, scores.judge_interval) for _, scores in score_rows(report)],
        cards=cards,
        provenance=provenance(report),
    )


def provenance(report: Report) -> list[tuple[str, str]]:
    """All that it takes to check a run, or to make it again."""
    date = report.date and f"{report.date:%Y-%m-%d %H:%M %Z}"
    facts = {"date": date, "command": report.command, "project commit": report.commit}
    prompts = {f"prompt: {name}": text for name, text in report.prompts.items()}
    known = facts | report.settings.model_dump() | prompts
    return [(name, spell(value)) for name, value in known.items() if value is not None]


def _flips(baseline: BaselineChange) -> tuple[Block, _Links]:
    headers = [_flip(word, metric) for metric in _metrics(baseline) for word in ("lost", "won")]
    table, links = [["category", *headers]], {}
    for category, changes in baseline.categories.items():
        counts = {}
        for metric, change in changes.items():
            counts[_flip("lost", metric)] = len(change.lost)
            counts[_flip("won", metric)] = len(change.won)
        table.append([category, *(str(counts.get(header, "-")) for header in headers)])
        for flip in filter(counts.get, headers):
            links[category, flip] = urlencode({"category": category, "flip": flip})
    meaning = "Questions whose score fell (lost) or rose (won)."
    return Block("Flips from the baseline", [meaning], table), links


def _add_flips(data: PageData, report: Report) -> None:
    baseline = report.baseline
    flips = {metric: baseline.flips(metric) for metric in _metrics(baseline)} if baseline else {}
    part_marks = any(entry.judge not in (None, 0, 1) for entry in report.questions)
    before = (
        {"lost": "better", "won": "worse"} if part_marks else {"lost": "correct", "won": "wrong"}
    )
    for question, entry in zip(data.questions, report.questions, strict=True):
        changed = {metric: words[entry.id] for metric, words in flips.items() if entry.id in words}
        question["flips"] = [_flip(word, metric) for metric, word in changed.items()]
        if baseline and changed:
            answer = baseline.answers.get(entry.id)
            question["baseline"] = {
                "outcome": before[changed["judge"]] if "judge" in changed else entry.outcome,
                "answer": answer and as_written(answer),
            }


def _metrics(baseline: BaselineChange) -> list[str]:
    return list(dict.fromkeys(["judge", *baseline.metrics]))


def _flip(word: str, metric: str) -> str:
    return word if metric == "judge" else f"{word} {metric}"
