"""Reports with chosen verdicts, for testing what is made of them without a run."""

from pytest_locomo._analysis.ranking import System, rank
from pytest_locomo._analysis.report import FoundMemory, Report, Usage
from pytest_locomo._analysis.scores import Entry, Scores
from pytest_locomo._provenance import Provenance

SETTINGS = {"backend": "mine", "answerer": "model", "model": "m", "judge": "lenient", "top_k": 10}


def report(name, right, *, count=100, context=20, cost=None, settings=None, change=None, **fields):
    """``right`` holds the numbers of the correct answers. ``change`` may alter each entry."""
    entries = [
        Entry(
            id=f"c{n % 10}-{category}-q{n:03d}",
            conversation=f"c{n % 10}",
            category=category,
            question=f"Question {n}?",
            gold="gold",
            answer=f"{name} says {n}",
            correct=n in right,
            cause=None if n in right else f"cause of {name}",
            f1=0.5,
            bleu=0.25,
            memories=[0],
            search_seconds=n / 1000,
        )
        for n in range(count)
        for category in [("billing", "shipping")[n % 2]]
    ]
    for number, entry in enumerate(entries):
        if change:
            change(number, entry)
    defaults = {"memories": [FoundMemory(text=name.ljust(context, "."), time=None, sources=[])]}
    if cost is not None:
        counts = {"calls": 1, "cached_calls": 3, "input_tokens": 9, "output_tokens": 1}
        defaults["usage"] = {"answer": Usage(**counts, cost=cost / 4, uncached_cost=cost)}
    made = Report(
        run=name,
        **dict.fromkeys(("complete", "selected", "graded", "errors"), 0),
        settings=Provenance(**SETTINGS | (settings or {})),
        overall=Scores(count=0),
        categories={},
        questions=entries,
        **defaults | fields,
    )
    made.add_up()
    return made


def ranking(*reports, metrics=()):
    return rank([System(one.run, [one]) for one in reports], metrics)
