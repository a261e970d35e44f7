"""Names why a question was lost, so that a user knows which part of a system to improve."""

from collections import Counter

from .._benchmarks.scenarios import rules
from .._grading import inspector
from .report import Report
from .scores import OVERALL, Entry
from .searches import amount_covered

DISPUTED, NOT_STORED, NOT_DECLINED = "gold answer disputed", "not stored", "did not decline"
BY_AMOUNT_FOUND = {
    "none": "evidence not retrieved",
    "part": "partly retrieved",
    "all": "retrieved but answered wrongly",
    None: "unknown",
}
CAUSES = (*inspector.CAUSES, DISPUTED, NOT_DECLINED, NOT_STORED, *BY_AMOUNT_FOUND.values())
CAUSES += rules.CAUSES


def cause_of(entry: Entry, metric: str) -> str | None:
    """One of ``CAUSES``, or None if the question was not lost on this metric.

    An entry's own ``cause`` explains a wrong answer. Offline the headline is a retrieval metric,
    on which a question is lost if its evidence was missed, whatever the judge said.
    """
    if entry.leaks:
        return inspector.LEAK
    if entry.clean == 0:
        return entry.kind_of_cause
    if (value := entry.value(metric)) is None:
        return None
    if metric == "judge":
        return entry.cause
    exact = "all" if value >= 1 else "part" if value else "none"
    if (amount := amount_covered(value) if metric == "coverage" else exact) == "all":
        return None
    return (
        DISPUTED if entry.disputed else NOT_STORED if entry.not_stored else BY_AMOUNT_FOUND[amount]
    )


def count_causes(report: Report, metric: str | None = None) -> dict[str, Counter[str]]:
    """For each category, and for "overall" without the categories that it leaves out.

    The metric defaults to the report's headline.
    """
    metric = metric or report.headline
    counts = {scope: Counter[str]() for scope in (*report.categories, OVERALL)}
    for entry in report.questions:
        if cause := cause_of(entry, metric):
            counts[entry.category][cause] += 1
            if report.counts(entry.category):
                counts[OVERALL][cause] += 1
    return counts
