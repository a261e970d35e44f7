"""What a run sends to a model server on loopback, and what it makes of odd replies."""

import json
import random
import threading

import pytest

from fakes.models import GOLD, error, prompt, says
from fakes.server import DROP, Reply
from pytest_locomo import Memory
from rig import Verbatim

LEASE = "When did Ines sign"
ONE, SEVEN = "sample-1-temporal-q000", "sample-1-temporal"


class Blank(Verbatim):
    def search(self, namespace, query, limit):
        return [Memory("nothing")]


def test_the_answerer_is_blind_to_gold_trap_and_category(rig, models):
    rig.run(Blank())
    frames = {prompt(call).rpartition("Question: ")[0] for call in models.made("answer")}
    assert len(frames) == 1
    [trick] = [prompt(call) for call in models.made("judge") if "make of van" in prompt(call)]
    assert "trick question" in trick
    assert "cargo van" not in trick


def test_one_call_in_ten_failing_changes_no_score(rig, models):
    models.answer = lambda question: GOLD[question] if len(question) % 3 else "No"
    clean = rig.run(Blank(), "sample-1", run="clean")
    dice = random.Random(1)
    faults = [DROP, error(500, "oops"), Reply(502, "<html>"), error(429, "slow", retry_after_ms=20)]
    met = []

    def fault(call):
        if dice.random() >= 0.1:
            return None
        met.append(reply := faults[len(met) % len(faults)])
        return reply

    models.fault = fault
    report = rig.run(Blank(), "sample-1")
    assert len(met) >= len(faults)
    assert report.complete
    assert report.categories == clean.categories


def test_a_lasting_outage_stops_the_run(rig, models):
    models.when("answer", error(503, "down"))
    assert "nothing gets through" in rig.run(Blank(), retry_for=0.2, concurrency=4).stopped
    assert len({prompt(call) for call in models.made("answer")}) < 12


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "This model's maximum context length is 8 tokens", "context_length_exceeded"),
        Reply(500, "the request exceeds the available context size"),
        error(400, "The response was filtered", "content_filter"),
        says("", "content_filter"),
    ],
)
def test_a_filtered_or_overlong_prompt_is_one_error_without_retries(rig, models, reply):
    models.when("answer", reply, about=f"Question: {LEASE}")
    report = rig.run(Blank(), SEVEN)
    assert (report.graded, report.errors) == (6, 1)
    assert len(models.made("answer")) == 7


def test_reasoning_is_no_part_of_an_answer(rig, models):
    models.when("answer", says("<think>Perhaps 3 March 2024?</think>\nLast spring"))
    assert rig.run(Blank(), ONE).questions[0].answer == "Last spring"


def test_repeated_verdicts_take_a_majority_and_report_disagreement(rig, models):
    labels = iter(["WRONG", "CORRECT", "CORRECT"])
    models.when("judge", lambda _: says(json.dumps({"label": next(labels)})), about=LEASE)
    report = rig.run(Blank(), SEVEN, judge="strict", judge_repeats=3)
    assert [entry.correct for entry in report.questions] == [True] * 7
    assert report.judge_disagreement == 1 / 7
    assert len(models.made("judge")) == 3 * 7
    assert "commits to the whole gold fact" in prompt(models.made("judge")[0])


def test_a_call_that_timed_out_is_on_the_bill_and_names_the_flag(rig, models):
    release = threading.Event()
    models.when("answer", lambda _: release.wait(60) and None)
    report = rig.run(Blank(), ONE, timeout=0.5, retry_for=0.4)
    release.set()
    assert report.usage["answer"].calls == len(models.made("answer")) == 2
    assert report.usage["answer"].cost > 0
    assert "see --locomo-timeout" in report.questions[0].error
