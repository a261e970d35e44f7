"""Searches that a second process measures."""

import sys

from fakes.models import SAMPLE
from pytest_locomo import Memory
from pytest_locomo._analysis.summary import summarise
from pytest_locomo._model import Record
from pytest_locomo._provenance import Provenance
from pytest_locomo._run.measuring import MeasuringProcess


def searched(question):
    [first, *_] = SAMPLE.conversations[question.conversation].sessions
    memories = tuple(Memory(str(turn), first.time, [turn.id]) for turn in first.turns[:5])
    return Record(question=question, memories=memories, answer="No", correct=False)


RECORDS = [searched(question) for question in SAMPLE.questions.values()][:50]


def measure():
    process = MeasuringProcess(SAMPLE.conversations, 5)
    for record in RECORDS:
        process.add(record)
    return process.finish(60)


def test_the_report_is_the_same_whoever_measured():
    measured, provenance = measure(), SAMPLE.provenance | Provenance(top_k=5)
    assert 0 < len(measured) < len(RECORDS)
    report = summarise("r", SAMPLE, RECORDS, provenance, measured=measured)
    assert report.overall.coverage > 0
    assert report == summarise("r", SAMPLE, RECORDS, provenance)


def test_a_process_that_cannot_start_leaves_all_to_the_report(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    assert measure() == {}
