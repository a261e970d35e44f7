"""No public name changes unnoticed, and what a release stored keeps opening.

tests/stored holds what releases wrote. Never regenerate it.
"""

import argparse
import dataclasses
import inspect
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import pytest_locomo
from pytest_locomo import _plugin, _registry
from pytest_locomo._analysis.report import Report
from pytest_locomo._cli.main import _parser

STORED = Path(__file__).parents[1] / "stored"


def python_names():
    for name in pytest_locomo.__all__:
        yield f"python {name}"
        kind = getattr(pytest_locomo, name)
        if inspect.isfunction(kind):
            yield f"python {name}({', '.join(inspect.signature(kind).parameters)})"
            continue
        members = {*vars(kind), *inspect.get_annotations(kind)}
        for member in (member for member in members if not member.startswith("_")):
            method = inspect.isfunction(value := getattr(kind, member, None))
            signature = f"({', '.join(inspect.signature(value).parameters)})" if method else ""
            yield f"python {name}.{member}{signature}"
        if dataclasses.is_dataclass(kind):
            ordered = [field.name for field in dataclasses.fields(kind) if not field.kw_only]
            yield from (
                f"python {name} argument {place}: {field}"
                for place, field in enumerate(ordered)
                if not field.startswith("_")
            )


def pytest_names():
    yield from (f"flag --locomo-{name}" for name, _, _ in _plugin.STARTING + _plugin.TWINNED)
    yield from (f"ini locomo_{name.replace('-', '_')}" for name, _, _ in _plugin.TWINNED)
    yield from (f"fixture {name}" for name in vars(_plugin) if name.startswith("locomo_"))


def command_names():
    [commands] = [a for a in _parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for command, parser in commands.choices.items():
        yield f"command {command}"
        flags = (flag for action in parser._actions for flag in action.option_strings)
        yield from (
            f"command {command} {flag}"
            for flag in flags
            if not re.match("-h|--(help|locomo)", flag)
        )


def backend_names():
    for name in _registry.installed():
        yield f"backend {name}"
        yield from (
            f"backend {name} {option}" for option in _registry.parameters(_registry.find(name))
        )


def report_keys(schema=None, definitions=None, path="report"):
    schema = schema or Report.model_json_schema()
    definitions = definitions or schema["$defs"]
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    inner = (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties"))
    for part in inner:
        if isinstance(part, dict) and part:
            yield from report_keys(part, definitions, path)
    for key, part in schema.get("properties", {}).items():
        yield f"{path} {key}"
        # The same rows of scores stand in several places.
        if path != "report" or key not in ("categories", "undisputed", "abstentions"):
            yield from report_keys(part, definitions, f"{path} {key}") if part else ()


def surface():
    kinds = (python_names, pytest_names, command_names, backend_names, report_keys)
    return sorted({name for kind in kinds for name in kind()})


def test_the_public_surface_is_the_committed_one():
    """Edit surface.txt to match. A name that leaves it needs its line in CHANGELOG.md."""
    assert surface() == (STORED / "surface.txt").read_text("utf-8").splitlines()


def restore(project, name, run="old", **replacements):
    """``replacements`` fit patterns in its store to this machine."""
    folder = shutil.copytree(STORED / name, project.path / "reports" / run)
    script = (folder / "run.sql").read_text("utf-8")
    for pattern, text in replacements.values():
        script = re.sub(pattern, text, script)
    with closing(sqlite3.connect(folder / "run.sqlite")) as database:
        database.executescript(script)
    return project.report(run)


def holds(new, old):
    """Whether all that was stored is still there. Later releases may add keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def test_a_finished_run_of_format_1_opens_resumes_and_gates(project):
    stored = restore(project, "format-1", older=(r'(?<="bm25s": ")[\d.]+', "0.0.1"))
    assert holds(project.cli_json("show", "old"), stored)
    for baseline in ("old", "reports/old/baseline.json"):
        flags = ("-k", "sample-1", f"--locomo-baseline={baseline}")
        reuse = ("--locomo-reuse=old", "--locomo-from=judge")
        assert project.offline(*flags, *reuse, backend=None).ret == 0
        assert holds(project.report()["overall"], stored["overall"])
        assert project.offline(*flags, backend="none", run=None).ret == 1

    flags = ("--locomo-top-k=2", "--locomo-fail-under=recall=0.5")
    project.refused(project.offline(*flags, "--locomo-option=window=1", run="old"), "window")
    assert project.offline(*flags, run="old").ret == 0
    assert project.report("old")["graded"] == 64


def test_an_unfinished_run_of_format_1_pays_only_for_the_rest(project, models):
    stored = restore(project, "format-1-unfinished", server=(r"http://127.0.0.1:\d+", models.url))
    assert holds(project.cli_json("show", "old"), stored)
    result = project.run("-k", "sample-1", "--locomo-fail-under=1", backend="rag", run="old")
    assert result.ret == 0
    assert len(models.made("judge")) == 32 - stored["graded"] < 32
    assert max(len(call.body["input"]) for call in models.made("embed")) == 1
    assert project.report("old")["usage"]["judge"]["calls"] == 32


@pytest.mark.parametrize("release", ["a83ea2c/chats", "41df18c"])
def test_a_run_on_chats_opens_resumes_and_gates(project, release):
    stored = restore(project, release, "chats")
    assert holds(project.cli_json("show", "chats"), stored | {"has_real_chats": True})
    files = ["--locomo-dataset=reports/chats/logs.jsonl"]
    files += ["--locomo-questions=reports/chats/questions.csv"]
    gate = ("--locomo-baseline=reports/chats/baseline.json", "--locomo-max-drop=0")
    assert project.offline(*files, *gate, run="chats").ret == 0
    assert holds(project.report("chats")["overall"], stored["overall"])
    for question in stored["questions"]:
        question.pop("fingerprint", None)  # A new report makes it in another way.
    assert holds(project.report("chats")["questions"], stored["questions"])
    assert project.offline(*files, *gate, backend="none").ret == 1


def test_a_baseline_of_442f111_gates_chats_that_have_grown_since(project):
    stored = restore(project, "442f111/chats", "chats")
    assert holds(project.cli_json("show", "chats"), stored)
    flags = ["--locomo-dataset=reports/chats/logs.csv", "--locomo-top-k=2"]
    flags += ["--locomo-questions=reports/chats/questions.csv"]
    flags += ["--locomo-baseline=reports/chats/baseline.json"]
    assert project.offline(*flags, run="chats").ret == 0
    assert holds(project.report("chats")["overall"], stored["overall"])
    assert "22 results came from what this run had stored." in project.report("chats")["notes"]

    with (project.path / "reports/chats/logs.csv").open("a") as logs:
        logs.write("otto,2024-03-03 09:30,user,Thanks!\notto,2024-04-01 09:00,user,Hello again.\n")
    assert project.offline(*flags).ret == 0
    assert project.report()["baseline"]["count"] == 22
    assert project.report()["gates"][0]["remarks"] == ["the history grew for 11 questions"]
    assert project.offline(*flags, backend="none", run=None).ret == 1


def test_scenarios_of_442f111_open_resume_and_gate(project):
    stored = restore(project, "442f111/scenarios")
    assert holds(project.cli_json("show", "old"), stored)
    flags = ["--locomo-dataset=scenarios", "--locomo-top-k=2", "-k", "ana- or ben-stated"]
    flags += ["--locomo-baseline=reports/old/baseline.json", "--locomo-max-drop=0"]
    for run in ("old", "new"):
        assert project.run(*flags, run=run).ret == 0
        report = project.report(run)
        assert (report["graded"], report["leaks"], report["baseline"]["difference"]) == (50, 0, 0)
    assert project.run(*flags, backend="none").ret == 1


def test_the_second_releases_unfinished_run_pays_only_for_the_rest(project, models):
    server = (r"http://127.0.0.1:\d+", models.url)
    stored = restore(project, "a83ea2c/unfinished", server=server)
    assert holds(project.cli_json("show", "old"), stored)
    project.run("-k", "sample-1 and temporal", run="old").assert_outcomes(passed=7)
    assert len(models.made("judge")) == 7 - stored["graded"] < 7


def test_the_second_releases_sweep_opens_and_is_not_run_again(project):
    runs = ("grid.bm25.k1", "grid.bm25.k3")
    stored = [restore(project, f"a83ea2c/{run}", run) for run in runs]
    shutil.copytree(STORED / "a83ea2c/grid", project.path / "reports/grid")
    assert project.cli("compare", "grid").ret == 0
    flags = ["--locomo-backend=bm25", "--locomo-dataset=sample", "--locomo-offline"]
    flags += ["-k", "sample-1 and temporal", "--locomo-top-k=1", "--locomo-top-k=3"]
    assert project.cli("sweep", "grid", *flags).ret == 0
    for run, old in zip(runs, stored, strict=True):
        assert holds(project.report(run)["questions"], old["questions"])
