"""A misbehaving model server never gives a false score. Finer cases are in the unit tests."""

import json
import shlex
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from fakes.models import completion, error, prompt, says
from fakes.provider_rules import TokenBucket
from fakes.server import DROP, KEY

LEASE = "When did Ines sign"
ONE = ("-k", "sample-1 and q000")
FEW = ("-k", "sample-1 and (q000 or q001 or q002 or q003)")
ASKING = """
 def ingest(self, namespace, conversation):
  for step in range(1):
   said = [{"role": "user", "content": f"Reply in JSON. Input:\\n{step} {'word ' * 195}"}]
   reply = self.workspace.openai().chat.completions.create(
    model="extractor", messages=said, response_format={"type": "json_object"}
   )
   __import__("json").loads(reply.choices[0].message.content)
  super().ingest(namespace, conversation)
"""
"""The body of a backend that calls a model itself."""


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "refused OPENAI_API_KEY"),
        (error(404, "The model does not exist"), "does not serve the model 'gpt-6-luna'"),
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
    project.refused(project.run("-n1", backend="spies:Spy", run="b"), "refused OPENAI_API_KEY")
    assert not project.events("ingest")


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_a_quota_that_runs_out_stops_the_run_with_one_message(project, models, workers):
    calls = count()
    models.when(
        "judge", lambda _: error(429, "Pay up", "insufficient_quota") if next(calls) > 9 else None
    )
    flags = ("--locomo-concurrency=2", "--locomo-fail-under=0", *workers)
    result = project.run(*flags, backend="spies:Spy")
    assert result.ret != 0
    assert project.said(result).count("Pay up") == 1
    assert (project.report()["complete"], project.report()["graded"]) == (False, 10)


def test_a_cut_off_verdict_is_asked_again_then_an_error(project, models):
    models.when("judge", says('{"label": "CORRECT"}', "length"), about=LEASE)
    result = project.run(*FEW, "--locomo-fail-under=0")
    report = project.report()
    assert result.ret == 1
    assert (report["complete"], report["errors"], report["overall"]["count"]) == (False, 1, 3)
    assert sum(LEASE in prompt(call) for call in models.made("judge")) == 3
    for name in ("report.html", "summary.md"):
        assert "INCOMPLETE" in (project.path / "reports/r" / name).read_text("utf-8")

    models.fault = lambda call: None
    models.calls.clear()
    command = report["finish_command"]
    assert command in result.outlines
    assert project.pytester.runpytest_inprocess(*shlex.split(command)[1:]).ret == 0
    assert (len(models.made("answer")), len(models.made("judge"))) == (0, 1)


def test_rejected_parameters_are_dropped_and_reported(project, models):
    def reject(call):
        refused = [name for name in ("temperature", "response_format") if name in call.body]
        return error(400, f"Unsupported parameter: '{refused[0]}'") if refused else None

    models.fault = reject
    for run in ("paid", "cached"):
        project.run(*FEW, run=run).assert_outcomes(passed=4)
        assert [note for note in project.report(run)["notes"] if "rejects" in note] == [
            f"gpt-6-luna rejects {name}, and was used without it."
            for name in ("response_format", "temperature")
        ]


def rewrite_cache(project, holding, content):
    """Give the cached replies that hold some text another content."""
    [path] = project.path.glob(".pytest_cache/**/replies-*.sqlite")
    with closing(sqlite3.connect(path)) as cache, cache:
        statement = "UPDATE replies SET reply = ? WHERE instr(reply, ?)"
        assert cache.execute(statement, [json.dumps(completion(content)), holding]).rowcount


def test_cached_verdicts_are_read_again_and_a_rejection_passes_no_gate(project, models):
    project.run(*FEW, run="first")
    rewrite_cache(project, "label", '{"correct": false}')
    models.calls.clear()
    assert project.run(*FEW, "--locomo-fail-under=0.9").ret == 1
    assert (project.report()["overall"]["judge"], models.made("judge")) == (0, [])

    rewrite_cache(project, "correct", '{"reason": "It is not", "correct')
    project.run(*FEW, run="broken").assert_outcomes(passed=4)
    assert len(models.made("judge")) == 4


def test_a_rate_limit_fails_nothing_and_its_waits_count_against_no_time_out(project, models):
    backend = project.backend(ASKING.replace("range(1)", "range(8)"))
    # Each call takes half of the allowance, so that ingestion waits for two seconds in all.
    bucket = models.limits["extractor"] = TokenBucket(500, speed=90)
    limits = ("--locomo-ingest-timeout=1.5", "--locomo-retry-for=0.1")
    project.run(*ONE, *limits, backend=backend).assert_outcomes(passed=1)
    assert bucket.least_seconds > 2
    assert bucket.refusals <= bucket.calls == 8


def test_replies_that_are_always_empty_stop_the_run_early(project, models):
    models.when("answer", says(""))
    result = project.run("--locomo-concurrency=2")
    assert (result.ret != 0, project.said(result).count("only empty replies")) == (True, 1)
    assert len(models.made("answer")) < 30


def test_a_cut_prompt_stops_the_run_and_is_neither_stored_nor_cached(project, models):
    models.context = 200
    result = project.run(*FEW, backend="full-context")
    assert (result.ret != 0, project.said(result).count("OLLAMA_CONTEXT_LENGTH")) == (True, 1)
    models.context = None
    models.calls.clear()
    project.run(*FEW, backend="full-context").assert_outcomes(passed=4)
    assert len(models.made("answer")) == 4


def test_azures_query_is_kept_and_a_gateways_name_has_a_price(project, models, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{models.url}/v1?api-version=1")
    project.run(*ONE, "--locomo-model=openai/gpt-4o-mini", backend="rag").assert_outcomes(passed=1)
    assert {(call.query["api-version"], call.headers["api-key"]) for call in models.calls} == {
        ("1", KEY)
    }
    assert project.report()["usage"]["answer"]["cost"] > 0


def test_a_rejected_embedding_batch_is_split(project, models):
    flags = (*FEW, "--locomo-option=chunk_size=50", "--locomo-no-cache")
    project.run(*flags, backend="rag", run="whole")
    refusal = error(400, "The batch size must not be larger than 10.")
    models.when("embed", lambda call: refusal if len(call.body["input"]) > 10 else None)
    project.run(*flags, backend="rag").assert_outcomes(passed=4)
    assert project.report()["memories"] == project.report("whole")["memories"]


def test_a_server_that_needs_a_field_says_how_to_send_it(project, models):
    models.own_fields, refusal = ["enable_thinking"], error(400, "enable_thinking must be false")
    models.when("check", lambda call: None if "enable_thinking" in call.body else refusal)
    project.refused(project.run(*ONE), "enable_thinking must be false", "--locomo-param KEY=VALUE")
    field = "enable_thinking=false"
    project.refused(project.run(*ONE, f"--locomo-param={field}"), "--locomo-judge-param KEY=VALUE")
    project.run(*ONE, f"--locomo-param={field}", f"--locomo-judge-param={field}")
    settings = project.report()["settings"]
    assert (
        settings["model_params"]
        == settings["judge_params"]
        == {"enable_thinking": False, "reasoning_effort": "none"}
    )


def test_an_unusable_reply_to_a_backend_does_not_fail_the_next_run(project, models):
    backend = project.backend(ASKING)
    models.when("extract", says('{"facts": ["Ines sig'))
    assert project.run(*ONE, backend=backend).ret == 1
    models.fault = lambda call: None
    project.run(*ONE, backend=backend, run="new").assert_outcomes(passed=1)


def test_a_key_that_a_reply_echoes_is_written_nowhere(project, models):
    models.when("extract", says(json.dumps({"facts": [KEY]})))
    models.when("answer", says(f"You sent Bearer {KEY}"))
    models.when("judge", says(json.dumps({"reason": f"It says {KEY}", "label": "WRONG"})))
    models.when("judge", says(f"I only see {KEY}"), about=LEASE)
    outputs = ("-v", "--junitxml=junit.xml", "--json-report")
    result = project.run(*FEW, *outputs, backend=project.backend(ASKING))
    assert "You sent Bearer" in project.said(result)
    assert KEY not in project.said(result)
    files = [path for path in project.path.rglob("*") if path.is_file()]
    assert {"junit.xml", ".report.json", "run.sqlite", "replies-v1.sqlite"} < {
        f.name for f in files
    }
    assert [path for path in files if KEY.encode() in path.read_bytes()] == []


def test_a_cost_budget_from_an_ini_file_stops_the_run_and_is_lifted_to_resume(project, models):
    project.write("pytest.ini", "[pytest]\nlocomo_cost_budget = 0.002")
    result = project.run()
    assert result.ret == 2
    assert "cost budget of $0.002 is used up" in project.said(result)
    report = project.report()
    assert 0.002 <= sum(usage["cost"] for usage in report["usage"].values()) < 0.0023
    assert "--locomo-cost-budget=0" in report["finish_command"]
