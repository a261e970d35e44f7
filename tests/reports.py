"""Reports on the sample, made without running pytest."""

from dataclasses import replace

from fakes.models import SAMPLE
from pytest_locomo import Memory
from pytest_locomo._analysis.baseline import Baseline
from pytest_locomo._analysis.gate import Gates
from pytest_locomo._analysis.summary import summarise
from pytest_locomo._model import Record
from pytest_locomo._provenance import Provenance

QUESTIONS = list(SAMPLE.questions.values())
TURNS = {
    key: {t.id: Memory(str(t), s.time, [t.id]) for s in conversation.sessions for t in s.turns}
    for key, conversation in SAMPLE.conversations.items()
}


def evidence(question):
    return [TURNS[question.conversation][turn] for turn in question.evidence]


def without_sources(memories):
    return [replace(memory, sources=()) for memory in memories]


def make_report(search=evidence, score=lambda question: 1, run="r", dataset=SAMPLE, **settings):
    """An offline run, whose searches and marks are what these two functions give."""
    records = [
        Record(
            question=question,
            memories=None if (found := search(question)) is None else tuple(found),
            answer=f"{run} says so",
            correct=score(question) >= 0.5,
            score=score(question),
            search_seconds=0.01,
        )
        for question in dataset.questions.values()
    ]
    settings = {
        "backend": run,
        "top_k": 10,
        "judge": "lexical",
        "answerer": "extractive",
    } | settings
    return summarise(run, dataset, records, dataset.provenance | Provenance(**settings))


def against(before, report, *floors, **flags):
    """The report, once it has been through these gates."""
    baseline = before and Baseline.of(before)
    over, metrics = flags.get("over", ()), flags.get("metrics", ())
    gates = Gates.parse(SAMPLE, floors, over, baseline, flags.get("drop"), metrics, report.offline)
    gates.apply(report, None)
    return report
