"""The page of one run."""

from collections.abc import Mapping

from .._analysis.pairing import Change
from .._analysis.report import Report
from .._analysis.scores import OVERALL
from .._provenance import spell
from . import gates, growth, html, leaks, outline
from .details import details
from .figures import percent, some
from .outline import Block
from .page_data import PageData, as_written
from .terms import floors, label


def run_page(report: Report) -> bytes:
    metric, rows = report.headline, outline.rows(report)
    data = PageData([report], [metric])
    _add_flips(data, report)
    changes: dict[str, Mapping[str, Change]] = {}
    if baseline := report.baseline:
        changes = {**baseline.categories, OVERALL: {"judge": baseline, **baseline.metrics}}
    lost = gates.lost_questions(report)
    scope = lost[0].category if len({entry.category for entry in lost}) == 1 else OVERALL
    if not all(report.counts(entry.category) for entry in lost) and scope == OVERALL:
        scope = ""  # The row "overall" would leave those out.
    findings = [outline.incompleteness(report), *reversed(gates.blocks(report))]
    cautions = outline.against_guessing(report), leaks.unwanted(report)
    worst, _ = outline.weakest_categories(report)
    # The page filters by one row at a time, so the two worst categories get a row in common.
    for question in data.questions:
        if len(worst) > 1 and question["category"] in worst:
            question["rows"].append(some(worst))
    notes, sizes = Block("Notes", outline.remarks(report)), growth.table(report)
    return html.render(
        "run",
        data,
        title=f"{report.benchmark.title}: {report.run}",
        labels=outline.labels(report),
        system=outline.system(report),
        metric=metric,
        floors=floors(metric),
        metric_title=outline.metric_title(report, metric),
        overall=next((row for row in rows if row.name == OVERALL and row.marks), None),
        rows=rows,
        columns={name: label(name, report) for name in outline.shown_metrics(report)},
        scores=outline.score_table(report),
        changes={name: own[metric].difference for name, own in changes.items() if metric in own},
        leak=leaks.block(report),
        findings=[block for block in findings if block.lines],
        lost_filters=lost and {"category": scope, "flip": "lost"},
        loss_words=gates.loss_words(gates.compared_metric(report))[0],
        cautions=[block for block in cautions if block.lines],
        advice_filters={"category": some(worst) or OVERALL, "outcome": "fell short"},
        advice=outline.advice(report),
        expenses=outline.expenses(report),
        curves=growth.curves(report),
        warnings=outline.warnings(report),
        details=[block for block in (sizes, *details(report), notes) if block.table or block.lines],
        provenance=provenance(report),
    )


def provenance(report: Report) -> list[tuple[str, str]]:
    """All that it takes to check a run, or to make it again."""
    date = report.date and f"{report.date:%Y-%m-%d %H:%M %Z}"
    facts = {"date": date, "command": report.command, "project commit": report.commit}
    prompts = {f"prompt: {name}": text for name, text in report.prompts.items()}
    known = facts | report.settings.model_dump() | prompts
    return [(name, spell(value)) for name, value in known.items() if value is not None]


def _add_flips(data: PageData, report: Report) -> None:
    baseline, metric = report.baseline, gates.compared_metric(report)
    flips, name = baseline.flips(metric) if baseline else {}, label(metric, report)
    for question, entry in zip(data.questions, report.questions, strict=True):
        question["flip"] = flip = flips.get(entry.id)
        if baseline and flip:
            answer = baseline.answers.get(entry.id)
            before, now = baseline.earlier[metric][entry.id], entry.value(metric)
            question["baseline"] = {
                "outcome": f"{name} was {percent(before)}%, and is {percent(now)}%",
                "lost": list(map(as_written, baseline.lost_evidence.get(entry.id, ()))),
                "answer": answer and as_written(answer),
            }
