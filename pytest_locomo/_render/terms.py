"""What people call each figure, and the sentence that explains it on a page."""

from .._analysis.metrics import DECLARED
from .._analysis.report import Report
from .._analysis.scores import MEASURES

_MEAN_MARK = "mean mark"
MEANINGS = {
    _MEAN_MARK: "The mean of the answers' marks, each from 0 to 1. A part mark counts in part.",
    **{own.label: own.meaning for own in DECLARED.values()},
    **{own.label: own.meaning for own in MEASURES.values()},
    "95% interval": "How far the score could move by the luck of the questions.",
    **dict.fromkeys(("questions", "count"), "How many questions the score rests on."),
    "change": "The points won or lost since the earlier run, on the questions that both have.",
    "rank": "Systems share a rank, marked =, if chance could explain the gap between them.",
    "ties": "Systems that share a letter cannot be told apart on these questions.",
    "cost": "What one run's model calls cost in US dollars, with nothing cached.",
    "paid": "What was paid for the model calls, after the cache.",
    "median chars": "The characters of context that a search returned. Half returned more.",
    "p95 chars": "19 in 20 searches returned fewer characters.",
    "max chars": "The most characters that one search returned. --locomo-max-context caps it.",
    "p50": "The median: half of the questions are below it.",
    "p95": "19 in 20 questions are below it.",
    "p, adjusted": "How often chance alone gives such a gap, allowing for the number of tests.",
    "id": "The dataset's own number for the category. Published tables give it other names.",
    "top k": "How many memories each search was asked for.",
    "leak": "Something that another user said came back.",
    "forgotten fact": "A fact came back that its user had asked to forget.",
    "own key": "A key that the user had pasted came back.",
    "forbidden text": "One of the question's forbidden texts came back.",
    "evidence not retrieved": "The search found none of the turns that hold the answer.",
    "partly retrieved": "The search found only some of the turns that hold the answer.",
    "retrieved but answered wrongly": "The search found all that was needed.",
    "not stored": "Even a search for the evidence's own text did not bring it back.",
    "did not decline": "The conversation holds no answer, and one was given all the same.",
    "gold answer disputed": "The errata say that the benchmark's own answer is wrong.",
    "value missing": "A value that the user gave did not come back.",
    "old value first": "A value that had been changed outranked the new one, with no earlier time.",
    "wrong date": "The value came back, but not with the day on which it happened.",
    "unknown": "There is no evidence, or no search, to tell the cause by.",
}


def label(metric: str, *reports: Report) -> str:
    """What people call the metric. With part marks, accuracy is called the mean mark."""
    marks = (entry.judge for report in reports for entry in report.questions)
    if metric == "judge" and any(mark not in (None, 0, 1) for mark in marks):
        return _MEAN_MARK
    return str(DECLARED[metric].label)


def floors(metric: str) -> list[str]:
    """The metrics that show what this one would be with no memory, such as random text's."""
    return {"coverage": ["random_coverage"], "judge": ["longest_option"]}.get(metric, [])


def heading(name: str) -> str:
    """A label at the start of a title. One such as "nDCG" stays as it is."""
    return name.capitalize() if name.islower() else name
