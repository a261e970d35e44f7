"""A misbehaving model server never gives a false score. Finer cases are in the unit tests."""

import json
import random
from itertools import count

import pytest

from fakes.models import error, kind, prompt, says
from fakes.server import DROP, KEY, Reply

LEASE = "When did Ines sign"
ONE = ("-k", "sample-1 and q000")


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "refused OPENAI_API_KEY"),
        (error(429, "You exceeded your current quota", "insufficient_quota"), "quota"),
        (error(404, "The model does not exist"), "does not serve the model 'gpt-4o-mini'"),
        (DROP, "no connection"),
    ],
)
def test_a_hopeless_server_is_found_before_ingesting(project, models, reply, phrase):
    models.fault = lambda call: reply
    result = project.run("--locomo-retry-for=0.1", backend="spies:Spy")
    project.refused(result, phrase)
    assert KEY not in project.said(result)
    assert not project.events("ingest")


def test_a_revoked_key_is_found_though_the_check_is_cached(project, models, monkeypatch):
    project.run(*ONE)
    monkeypatch.setenv("OPENAI_API_KEY", "revoked")
    project.refused(project.run("-n2", backend="spies:Spy", run="b"), "refused OPENAI_API_KEY")
    assert not project.events("ingest")


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_a_quota_that_runs_out_stops_the_run_with_one_message(project, models, workers):
    calls = count()
    models.when(
        "judge", lambda _: error(429, "Pay up", "insufficient_quota") if next(calls) > 9 else None
    )
    result = project.run("--locomo-concurrency=2", "--locomo-fail-under=0", *workers)
    assert result.ret != 0
    assert project.said(result).count("Pay up") == 1
    assert (project.report()["complete"], project.report()["graded"]) == (False, 10)


def test_one_call_in_ten_failing_changes_no_score(project, models):
    models.answer = lambda question, gold=models.answer: (
        gold(question) if len(question) % 3 else "No"
    )
    project.run("--locomo-no-cache", run="clean")
    dice = random.Random(1)
    faults = [DROP, error(500, "oops"), Reply(502, "<html>"), error(429, "slow", retry_after_ms=20)]
    models.fault = lambda call: dice.choice(faults) if dice.random() < 0.1 else None
    project.run("--locomo-no-cache")
    assert project.report()["complete"]
    assert project.report()["categories"] == project.report("clean")["categories"]


def test_a_lasting_outage_stops_the_run(project, models):
    models.when("answer", error(503, "down"))
    result = project.run("--locomo-retry-for=0.2", "--locomo-concurrency=4")
    assert "nothing gets through" in project.said(result)
    assert len({prompt(call) for call in models.made("answer")}) < 12


@pytest.mark.parametrize(
    "reply",
    [
        says(""),
        says('{"label": "CORRECT"}', "length"),
        says(None, "content_filter"),
        says("CORRECT. WRONG."),
        Reply(200, "<html>"),
    ],
)
def test_an_unusable_verdict_is_asked_again_then_an_error_and_never_cached(project, models, reply):
    models.when("judge", reply, about=LEASE)
    result = project.run("--locomo-fail-under=0")
    report = project.report()
    assert result.ret == 1
    assert (report["complete"], report["errors"], report["overall"]["count"]) == (False, 1, 53)
    assert sum(LEASE in prompt(call) for call in models.made("judge")) == 3
    for name in ("report.html", "summary.md"):
        assert "INCOMPLETE" in (project.path / "reports/r" / name).read_text("utf-8")

    models.fault = lambda call: None
    models.calls.clear()
    [command] = [line for line in result.outlines if line.startswith("pytest --")]
    assert project.pytester.runpytest_inprocess(*command.split()[1:]).ret == 0
    assert (len(models.made("answer")), len(models.made("judge"))) == (0, 1)


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "This model's maximum context length is 8 tokens", "context_length_exceeded"),
        Reply(500, "the request exceeds the available context size"),
        error(400, "The response was filtered", "content_filter"),
        says("", "content_filter"),
    ],
)
def test_a_filtered_or_overlong_prompt_is_one_error_without_retries(project, models, reply):
    models.when("answer", reply, about=f"Question: {LEASE}")
    project.run()
    assert (project.report()["graded"], project.report()["errors"]) == (63, 1)
    assert len(models.made("answer")) == 64


def test_reasoning_is_no_part_of_an_answer(project, models):
    models.when("answer", says("<think>Perhaps 3 March 2024?</think>\nLast spring"))
    project.run(*ONE)
    assert project.report()["questions"][0]["answer"] == "Last spring"


def test_rejected_parameters_are_dropped_and_reported(project, models):
    def reject(call):
        refused = [name for name in ("temperature", "response_format") if name in call.body]
        return error(400, f"Unsupported parameter: '{refused[0]}'") if refused else None

    models.fault = reject
    for run in ("paid", "cached"):
        project.run(run=run).assert_outcomes(passed=64)
        assert project.report(run)["notes"] == [
            f"gpt-4o-mini rejects {name}, and was used without it."
            for name in ("response_format", "temperature")
        ]


def test_repeated_verdicts_take_a_majority_and_report_disagreement(project, models):
    labels = iter(["WRONG", "CORRECT", "CORRECT"])
    models.when("judge", lambda _: says(json.dumps({"label": next(labels)})), about=LEASE)
    project.run("--locomo-judge=strict", "--locomo-judge-repeats=3").assert_outcomes(passed=64)
    assert project.report()["judge_disagreement"] == 1 / 64
    assert sum(kind(call) == "judge" for call in models.calls) == 3 * 64
    assert "commits to the whole gold fact" in prompt(models.made("judge")[0])
