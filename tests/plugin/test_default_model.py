"""Which model a run uses where none is named, and what it sends that model."""

from fakes.models import error
from fakes.server import Reply

FEW = ("-k", "sample-1 and temporal")
HALF = ("-k", "sample-1")  # Enough for a baseline.


def retire(models, **mini):
    """gpt-4o-mini goes, unless ``mini`` says how it is listed."""
    listed = [{"id": "gpt-6-luna"}, *([{"id": "gpt-4o-mini", **mini}] if mini else [])]

    def fault(call):
        if call.path.endswith("/models"):
            return Reply(200, {"object": "list", "data": listed})
        if call.body.get("model") == "gpt-4o-mini" and not mini:
            return error(404, "The model gpt-4o-mini does not exist", "model_not_found")
        return None

    models.fault = fault


def test_the_successor_is_used_and_named_once_the_default_is_gone(project, models):
    retire(models)
    backend = project.backend("\n def start(self): return {'model': self.workspace.model}")
    result = project.run(*FEW, "-n1", backend=backend)
    result.stdout.fnmatch_lines(["locomo: answer: gpt-6-luna, judge: gpt-6-luna"])
    report = project.report()
    settings = report["settings"]
    assert report["complete"]
    assert {settings["model"], settings["judge_model"], settings["backend_details"]["model"]} == {
        "gpt-6-luna"
    }
    assert any("gpt-4o-mini" in note and "gpt-6-luna" in note for note in report["notes"])


def test_a_named_model_is_never_replaced(project, models):
    retire(models)
    project.refused(project.run("--locomo-model=gpt-4o-mini"), "gpt-4o-mini")


def test_a_shutdown_date_gets_a_warning(project, models):
    retire(models, shutdown_date="2099-01-14")
    project.run(*FEW)
    [warning] = [note for note in project.report()["notes"] if "2099-01-14" in note]
    assert warning.startswith("Warning")


def test_a_finished_run_keeps_its_model_and_an_offline_one_asks_no_server(project, models):
    project.run(*FEW)
    retire(models)
    assert project.run(*FEW, "--locomo-fail-under=1").ret == 0
    assert project.report()["settings"]["model"] == "gpt-4o-mini"
    models.calls.clear()
    project.offline(*FEW, run="free")
    assert models.calls == []


def test_a_baseline_whose_judge_is_gone_is_refused_with_commands_that_work(project, models):
    project.run(*HALF, run="main")
    retire(models)
    result = project.run(*HALF, "--locomo-baseline=main", "--locomo-max-drop", "0.02")
    project.refused(result, "no longer serves")
    run, export = project.said(result).partition("make a new one: ")[2].split(" && ")
    assert project.pytester.runpytest_inprocess(*run.split()[1:]).ret == 0
    assert project.cli(*export.split()[1:]).ret == 0
    assert project.run(*HALF, "--locomo-baseline=locomo-baseline.json").ret == 0


def test_params_are_sent_recorded_and_part_of_the_score(project, models):
    models.own_fields = ("enable_thinking", "effort")
    flags = ("--locomo-param=enable_thinking=false", "--locomo-judge-param", "effort=very low")
    project.run(*FEW, *flags)
    assert {
        (c.body.get("enable_thinking"), c.body.get("effort")) for c in models.made("answer")
    } == {(False, None)}
    assert {call.body["effort"] for call in models.made("judge")} == {"very low"}
    settings = project.report()["settings"]
    assert settings["model_params"] == {"enable_thinking": False}
    assert settings["judge_params"] == {"effort": "very low"}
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
