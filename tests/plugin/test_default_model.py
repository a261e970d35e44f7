"""Which model a run uses where none is named, and what it sends that model."""

import shlex

import pytest

from fakes.models import error

FEW = ("-k", "sample-1 and temporal")
HALF = ("-k", "sample-1")  # Enough for a baseline.
EXTRACTING = """
 def start(self): return {"llm": self.workspace.model}
 def ingest(self, *a):
  ask = [{"role": "user", "content": "Reply with the one word OK, and extract."}]
  client = self.workspace.openai()
  client.chat.completions.create(model=self.workspace.model, messages=ask, temperature=0)
  super().ingest(*a)
"""


@pytest.fixture
def as_released(monkeypatch):
    """Runs a function with the default model of the first releases."""

    def run(function, *arguments, **keywords):
        with monkeypatch.context() as patch:
            patch.setattr("pytest_locomo._run.models.DEFAULT_MODEL", "gpt-4o-mini")
            return function(*arguments, **keywords)

    return run


def follow(project, command):
    return project.pytester.runpytest_inprocess(*shlex.split(command)[1:])


def test_the_default_model_is_told_not_to_reason_and_keeps_its_temperature(project, models):
    result = project.run(*FEW, backend=project.backend(EXTRACTING))
    result.stdout.fnmatch_lines(["locomo: answer: gpt-6-luna, judge: gpt-6-luna"])
    fields = ("model", "reasoning_effort", "temperature")
    assert {tuple(map(c.body.get, fields)) for c in models.calls} == {("gpt-6-luna", "none", 0)}
    assert project.report()["settings"]["judge_params"] == {"reasoning_effort": "none"}


def test_the_user_may_have_it_reason(project, models):
    project.run(*FEW, "--locomo-param=reasoning_effort=low").assert_outcomes(passed=7)
    assert {call.body["reasoning_effort"] for call in models.made("answer")} == {"low"}
    assert {call.body["reasoning_effort"] for call in models.made("judge")} == {"none"}


def test_a_run_and_a_baseline_keep_their_default_model(project, models, as_released):
    as_released(project.run, *HALF)
    assert project.run(*HALF, "--locomo-baseline=r", run="gated").ret == 0
    models.served = ["gpt-6-luna"]
    assert project.run(*HALF, "--locomo-fail-under=1").ret == 0
    for settings in (project.report(run)["settings"] for run in ("r", "gated")):
        assert (settings["model"], settings["judge_model"]) == ("gpt-4o-mini", "gpt-4o-mini")


def test_a_run_that_let_the_default_model_reason_goes_on_so(project, models, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pytest_locomo._run.models.default_params", lambda *_: {})
        project.run(*FEW)
    project.run(*HALF).assert_outcomes(passed=32)
    assert not any("reasoning_effort" in call.body for call in models.calls)


@pytest.mark.parametrize("named", [[], ["--locomo-model", "gpt-4o-mini"]])
def test_a_run_whose_model_is_gone_names_a_command_that_keeps_its_memories(
    project, models, as_released, named
):
    backend = project.backend(EXTRACTING, base="Lasting")
    as_released(project.run, *FEW, *named, backend=backend)
    models.served = ["gpt-6-luna"]
    result = project.run(*HALF, *named, backend=backend)
    project.refused(result, "does not serve the model 'gpt-4o-mini'", "If it was retired")
    follow(project, project.said(result).partition("in a new one: ")[2]).assert_outcomes(passed=32)
    assert len(project.events("ingest")) == 1
    assert "model has changed from gpt-4o-mini to gpt-6-luna" in str(project.report("r-2")["notes"])


def test_a_model_that_goes_during_a_run_leaves_a_command_that_works(project, models, as_released):
    gone = error(404, "The model does not exist", "model_not_found")
    models.when("judge", lambda call: gone if call.body["model"] == "gpt-4o-mini" else None)
    as_released(project.run, *FEW, backend="spies:Lasting")
    follow(project, project.report()["finish_command"]).assert_outcomes(passed=7)
    assert len(project.events("ingest")) == 1


def test_a_baseline_whose_judge_is_gone_is_refused_with_commands_that_work(
    project, models, as_released
):
    as_released(project.run, *HALF, run="main")
    models.served = ["gpt-6-luna"]
    result = project.run(*HALF, "--locomo-baseline=main", "--locomo-max-drop", "0.02")
    project.refused(result, "make a new baseline")
    run, export = project.said(result).partition("stand for: ")[2].split(" && ")
    assert follow(project, run).ret == 0
    assert project.cli(*export.split()[1:]).ret == 0
    assert project.run(*HALF, "--locomo-baseline=locomo-baseline.json").ret == 0


@pytest.mark.parametrize("name", ["weights.gguf", "deepseek-r1:8b"])  # The second has a price.
def test_other_weights_under_one_name_get_their_own_score(project, models, name):
    models.reports = name
    project.run(*FEW, run="first").assert_outcomes(passed=7)
    project.run(*FEW, "--locomo-cache", run="kept").assert_outcomes(passed=7)
    models.answer = lambda question: "No idea"
    result = project.run(*FEW, "--locomo-cache", run="asked-for")
    assert "14 of 14 model replies came from the cache" in project.said(result)
    project.run(*FEW)
    assert project.report()["overall"]["judge"] == 0


def test_params_are_sent_recorded_and_part_of_the_score(project, models):
    models.own_fields = ("enable_thinking", "effort")
    flags = ("--locomo-param=enable_thinking=false", "--locomo-judge-param", "effort=very low")
    project.run(*FEW, *flags)
    assert {
        (c.body.get("enable_thinking"), c.body.get("effort")) for c in models.made("answer")
    } == {(False, None)}
    assert {call.body["effort"] for call in models.made("judge")} == {"very low"}
    settings = project.report()["settings"]
    assert settings["model_params"] == {"enable_thinking": False, "reasoning_effort": "none"}
    assert settings["judge_params"] == {"effort": "very low", "reasoning_effort": "none"}
    project.refused(project.run(*FEW), "model_params")
    project.refused(project.run(*FEW, "--locomo-baseline=r", run="b"), "judge_params")


def test_a_reply_that_made_a_backend_fail_is_not_served_again(project, models):
    backend = project.backend(
        "\n def ingest(self, *a):"
        "\n  ask = [{'role': 'user', 'content': '\\nQuestion: How many?'}]"
        "\n  reply = self.workspace.openai().chat.completions.create(model='m', messages=ask)"
        "\n  int(reply.choices[0].message.content); super().ingest(*a)"
    )
    project.offline(*FEW, backend=backend, run="a")
    assert project.report("a")["errors"] == 7
    models.answer = lambda question: "3"
    project.offline(*FEW, backend=backend)
    assert project.report()["complete"]
