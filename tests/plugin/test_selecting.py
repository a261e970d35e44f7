"""pytest's usual ways of choosing and running tests."""

import json
import os
import socket
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

from fakes.models import SAMPLE, prompt

FIRST = "locomo::test_locomo[sample-1-temporal-q000]"


def test_without_a_flag_nothing_changes(project):
    project.write(".env", "LEAKED=1")
    project.write(
        "test_plain.py",
        "import os, sys\n"
        "def test_plain():\n"
        "    assert 'LEAKED' not in os.environ\n"
        "    assert not {'openai', 'nltk', 'pandas', 'pydantic', 'numpy'} & sys.modules.keys()\n"
        "    assert len([name for name in sys.modules if name.startswith('pytest_locomo')]) == 2\n"
        "def test_own(locomo_result): pass",
    )
    project.pytester.runpytest_subprocess().assert_outcomes(passed=1, skipped=1)
    assert not (project.path / "reports").exists()


def test_collect_only_needs_no_key_and_leaves_nothing(project):
    project.write("test_other.py", "def test_other(): pass")
    result = project.run("--collect-only", "-q", backend="spies:Spy")
    assert result.outlines[0] == FIRST
    result.stdout.fnmatch_lines(["64 tests collected*"])
    assert not project.events("ingest")
    assert not (project.path / "reports").exists()


@pytest.mark.parametrize(
    ("choice", "count"),
    [
        (["-k", "temporal"], 14),
        (["-k", "multi-hop"], 12),
        (["-k", "multi_hop and sample-2"], 6),
        (["-m", "not adversarial", "--strict-markers"], 54),
        ([FIRST, "locomo::test_locomo[sample-2-single_hop-q001]"], 2),
        (["-k", "temporal", "--locomo-limit", "5"], 5),
    ],
)
def test_slices_are_counted_and_labelled(project, choice, count):
    result = project.offline(*choice)
    report = project.report()
    assert (report["selected"], report["graded"], report["complete"]) == (count, count, True)
    label = f"{count} of 64 questions"
    assert label in project.said(result)
    for name in ("report.json", "report.html", "summary.md"):
        assert label in (project.path / "reports/r" / name).read_text("utf-8")


def test_an_unknown_id_is_refused(project):
    project.refused(project.offline("locomo::test_locomo[nothing]"), "not found")


def test_only_conversations_with_selected_questions_are_ingested(project):
    project.offline(FIRST, backend="spies:Spy")
    assert [conversation for conversation, _ in project.events("ingest")] == ["sample-1"]


def test_nothing_is_done_twice_under_xdist_whatever_dist_says(project, models):
    flags = ("-n2", "--dist=each", "--locomo-no-cache", "-k", "temporal")
    result = project.run(*flags, backend="spies:Spy")
    result.assert_outcomes(passed=14)
    assert sorted(conversation for conversation, _ in project.events("ingest")) == list(
        SAMPLE.conversations
    )
    assert (
        len(project.events("search"))
        == len(models.made("answer"))
        == len(models.made("judge"))
        == 14
    )


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_last_failed_reruns_the_wrong_answers_and_passes_no_gate(project, workers):
    flags = ("-k", "q00", *workers)
    project.offline(*flags, backend="spies:Spy")
    wrong = {entry["id"] for entry in project.report()["questions"] if not entry["correct"]}
    gate = "--locomo-fail-under=0"
    assert project.offline("--lf", gate, *workers, backend="spies:Spy", run="again").ret == 1
    assert {entry["id"] for entry in project.report("again")["questions"]} == wrong


def test_junit_and_json_report_carry_the_results(project):
    project.offline("-n1", "--junitxml=junit.xml", "--json-report")
    report = project.report()
    assert json.loads((project.path / ".report.json").read_bytes())["locomo"] == report
    junit = ET.parse(project.path / "junit.xml")
    assert len(junit.findall(".//failure")) == sum(e["recall"] < 1 for e in report["questions"])
    assert junit.find(".//property[@name='locomo_complete']").get("value") == "true"
    properties = {p.get("name") for p in junit.find(".//testcase/properties")}
    assert properties >= {"category", "correct", "f1", "bleu", "paper_f1", "search_seconds"}


def test_wrong_answers_are_shown_on_request_without_a_traceback(project, models):
    models.answer = lambda question: "Atlantis"
    quiet = project.run()
    assert quiet.ret == 1
    assert len(quiet.outlines) < 80
    assert "Atlantis" not in project.said(quiet)
    loud = project.run("--locomo-show-wrong")
    loud.stdout.fnmatch_lines(
        [
            "question: When did Ines sign*",
            "gold:*3 March 2024",
            "answer:*Atlantis",
            "reason:*As compared.",
        ],
        consecutive=True,
    )
    assert ".py" not in project.said(loud)


@pytest.mark.parametrize(("scope", "workers"), [("session", ["-n2"]), ("function", [])])
def test_a_backend_from_conftest(project, scope, workers):
    project.write(
        "conftest.py",
        f"import pytest, spies\n@pytest.fixture(scope='{scope}')\n"
        "def locomo_backend(): return spies.Spy()",
    )
    flags = (*workers, "-k", "temporal", "--locomo-fail-under=recall=0.5")
    assert project.offline(*flags, backend="mine").ret == 0
    assert len(project.events("ingest")) == 2
    assert project.report()["settings"]["backend"] == "mine"


@pytest.mark.parametrize(
    ("body", "phrase"),
    [
        ("yield spies.Spy()", "scope='session'"),
        ("return 1", "instance of"),
        ("1 / 0", "conftest.py:3"),
    ],
)
def test_a_faulty_fixture_gives_one_message(project, body, phrase):
    project.write(
        "conftest.py", f"import pytest, spies\n@pytest.fixture\ndef locomo_backend(): {body}"
    )
    project.refused(project.offline(backend="mine"), phrase)


def test_own_tests_use_the_fixtures_and_are_not_forgiven_by_a_gate(project):
    project.write(
        "test_own.py",
        "import pytest\n"
        "def test_found(locomo_backend, locomo_question, locomo_result):\n"
        "    again = locomo_backend.search(locomo_result.namespace, locomo_question.text, 10)\n"
        "    assert tuple(again) == locomo_result.memories\n"
        "@pytest.mark.parametrize('locomo_question', ['sample-1-temporal-q000'], indirect=True)\n"
        "def test_fails(locomo_result): assert locomo_result.answer == 'no'",
    )
    result = project.offline("test_own.py", "--locomo-fail-under=0", backend="spies:Spy")
    result.assert_outcomes(passed=64, failed=1)
    assert result.ret == 1
    assert len(project.events("ingest")) == 2


def test_async_and_sqlite_backends(project):
    backend = project.backend(
        "\n async def search(self, *a): return super().search(*a)"
        "\n async def close(self): note('close')"
        "\n def __init__(self): super().__init__();"
        " self.db = __import__('sqlite3').connect(':memory:')"
        "\n def ingest(self, *a): self.db.execute('select 1'); super().ingest(*a)"
    )
    flags = ("-k", "temporal", "--locomo-fail-under=recall=0.5")
    assert project.offline(*flags, backend=backend).ret == 0
    assert len(project.events("close")) == 1


def test_a_spaced_path_outside_the_project_keeps_its_ini_and_conftest(project, tmp_path):
    (tmp_path / "out").mkdir()
    project.write(
        "pytest.ini", "[pytest]\nlocomo_offline = true\nlocomo_top_k = 3\nlocomo_fail_under = 0"
    )
    project.write(
        "conftest.py",
        "import pytest, spies\n@pytest.fixture\ndef locomo_backend(): return spies.Spy()",
    )
    result = project.run(
        "--locomo-report-dir", tmp_path / "out", "-n2", "-k", "temporal", backend="mine"
    )
    assert result.ret == 0
    assert json.loads((tmp_path / "out/r/report.json").read_bytes())["settings"]["top_k"] == 3
    assert len(project.events("ingest")) == 2


def test_a_socket_worker_that_shares_no_folder_and_has_no_key(project, models, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-um", "execnet.script.socketserver", address]
    hidden = ("OPENAI", "LOCOMO", "PYTHONPATH")
    bare = {k: v for k, v in os.environ.items() if not k.startswith(hidden)}
    with subprocess.Popen(command, cwd=tmp_path, env=bare, stdout=subprocess.PIPE) as worker:
        try:
            worker.stdout.readline()
            result = project.run("-d", f"--tx=socket={address}", "-k", "temporal", backend="rag")
        finally:
            worker.kill()
    result.assert_outcomes(passed=14)
    assert project.report()["complete"]
    assert not list(tmp_path.rglob("reports"))
    assert not (project.path / "reports/r/backend").exists()


def test_own_prompts_and_a_judge_on_its_own_server(project, models, monkeypatch):
    project.write("answer.txt", "\ufeff{context}\r\nQuestion: {question}")
    project.write(
        "judge.txt",
        '{"label": 1} <question>{question}</question><gold_answer>{gold_answer}'
        "</gold_answer><generated_answer>{generated_answer}</generated_answer>",
    )
    with type(models)() as judge:
        project.write(".env", f"\ufeffLOCOMO_JUDGE_BASE_URL={judge.url}/v1\r\nMODEL='small'")
        flags = ["--locomo-answer-prompt", "answer.txt", "--locomo-judge-prompt", "judge.txt"]
        project.refused(project.run(*flags), "LOCOMO_JUDGE_API_KEY")
        monkeypatch.setenv("LOCOMO_JUDGE_API_KEY", os.environ["OPENAI_API_KEY"])
        project.run(*flags, "-k", "temporal").assert_outcomes(passed=14)
    assert not models.made("judge")
    assert {call.body["model"] for call in models.made("answer")} == {"small"}
    assert prompt(judge.made("judge")[0]).startswith('{"label": 1}')
