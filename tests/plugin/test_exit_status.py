"""A green exit status is always true, whatever marks, plugins and signals are about."""

import os
import signal
import threading
import xml.etree.ElementTree as ET

import pytest

from fakes.models import GOLD, prompt

LEASE = "When did Ines sign the lease for her bakery?"
FIRST = "sample-1-temporal-q000"
RERUN = ["-p", "rerunfailures", "--reruns=1"]
posix = pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")


def mark(project, marker, key=FIRST):
    project.write(
        "conftest.py",
        "import pytest\ndef pytest_collection_modifyitems(items):\n"
        f"    for item in items:\n        if {key!r} in item.name: item.add_marker({marker})",
    )


@pytest.fixture
def one_wrong(models):
    assert LEASE in GOLD
    models.answer = lambda question: "Atlantis" if question == LEASE else GOLD[question]


@pytest.mark.parametrize(
    ("flags", "least", "status"),
    [([], 1, 1), (RERUN, 0.9, 0), (RERUN, 1, 1), (["-n1"], 0.9, 0)],
)
def test_xfail_and_reruns_leave_the_gate_to_decide(project, one_wrong, flags, least, status):
    if flags != RERUN:
        mark(project, "pytest.mark.xfail")
    gate = (f"--locomo-fail-under={least}", "-k", "temporal")
    assert project.run(*gate, *flags, backend="spies:Spy").ret == status
    assert project.report()["overall"]["judge"] == 13 / 14


@pytest.mark.parametrize("flags", [[], RERUN])
def test_a_forgiven_answer_hides_no_other_failure(project, one_wrong, flags):
    mark(project, "pytest.mark.xfail", FIRST if not flags else "nothing")
    project.write("test_own.py", "def test_own(): assert False")
    selection = ("test_own.py", "locomo::test_locomo", "-k", "temporal or own")
    assert project.run(*selection, "--locomo-fail-under=0.5", *flags).ret == 1
    assert project.report()["gates"][0]["passed"]


def test_an_xfailed_error_still_fails_the_run(project):
    mark(project, "pytest.mark.xfail", "locomo")
    result = project.offline("-k", "temporal", backend=project.backend("\n def search(*a): 1 / 0"))
    assert result.ret == 1
    result.stdout.fnmatch_lines(["FAILED locomo::complete*"])


def test_a_failed_gate_is_in_the_last_line_and_in_junit_but_not_in_last_failed(project, models):
    backend = project.backend("\n def search(self, *a): return []")
    flags = ("-k", "temporal", "--locomo-fail-under=recall=0.5", "--junitxml=junit.xml")
    result = project.run(*flags, backend=backend)
    result.assert_outcomes(passed=14, failed=1)
    junit = ET.parse(project.path / "junit.xml")
    [case] = junit.findall(".//testcase[failure]")
    assert "recall" in case.get("name")
    assert junit.find("testsuite").get("failures") == "1"
    assert not (project.path / ".pytest_cache/v/cache/lastfailed").exists()


@pytest.mark.parametrize("workers", [[], ["-n1"]])
def test_a_green_gate_is_green_in_junit_and_last_failed_keeps_the_wrong(
    project, one_wrong, workers
):
    flags = ("-k", "temporal", "--locomo-fail-under=0.5", "--junitxml=junit.xml", *workers)
    result = project.run(*flags, backend="spies:Spy")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*= 13 passed,* 1 wrong in *"])
    suite = ET.parse(project.path / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["15", "0", "0"]
    assert "Atlantis" in suite.find("testcase/skipped").get("message")
    assert len(suite.find("testcase[@name='gate[overall.judge >= 0.5]']")) == 0
    assert FIRST in (project.path / ".pytest_cache/v/cache/lastfailed").read_text()


def test_other_plugins_are_told_the_true_status(project, one_wrong):
    project.write("conftest.py", "def pytest_sessionfinish(exitstatus): print('told', exitstatus)")
    result = project.run("-k", "temporal", "--locomo-fail-under=0.5")
    result.stdout.fnmatch_lines(["*told 0*"])


def test_leaving_early_with_status_0_passes_no_gate(project, models):
    release = threading.Event()
    models.when("judge", lambda _: release.wait(30) and None, about="Pilot")
    project.write(
        "conftest.py",
        "import pytest\ndef pytest_runtest_teardown(): pytest.exit('enough', returncode=0)",
    )
    flags = ("-k", "q000 or q004", "--locomo-fail-under=0", "--locomo-timeout=0.3")
    assert project.run(*flags).ret == 1
    release.set()


def test_maxfail_counts_wrong_answers_under_a_gate(project, models):
    models.answer = lambda question: "Atlantis"
    assert project.run("--maxfail=3", "--locomo-fail-under=0").ret == 1
    assert project.report()["graded"] == 3


@pytest.mark.parametrize(
    "marker",
    ["pytest.mark.skip", "pytest.mark.skipif('1 < 2', reason='')", "pytest.mark.xfail(run=False)"],
)
def test_a_skipped_question_is_neither_paid_for_nor_scored(project, one_wrong, models, marker):
    mark(project, marker)
    assert project.run("--locomo-fail-under=1", "-k", "temporal").ret == 0
    assert project.report()["subset"] == "slice: 13 of 64 questions, 1 skipped"
    assert not [call for call in models.calls if LEASE in prompt(call)]


def test_a_gate_fails_if_every_question_is_skipped(project):
    mark(project, "pytest.mark.skip", "locomo")
    assert project.offline("--locomo-fail-under=0").ret == 1


@pytest.mark.parametrize(
    ("fixture", "condition", "status"),
    [
        ("locomo_question", f"locomo_question.id == {FIRST!r}", 0),
        ("locomo_result", "not locomo_result.correct", 1),
    ],
)
def test_a_late_skip_is_scored_only_if_it_saw_the_result(
    project, one_wrong, fixture, condition, status
):
    project.write(
        "conftest.py",
        "import pytest\n@pytest.fixture(autouse=True)\n"
        f"def unwanted({fixture}):\n    if {condition}: pytest.skip()",
    )
    assert project.run("--locomo-fail-under=1", "-k", "temporal").ret == status
    assert project.report()["graded"] == 13 + status


@posix
@pytest.mark.parametrize(("name", "workers"), [("SIGKILL", []), ("SIGTERM", ["-n1"])])
def test_a_killed_extension_leaves_no_green_report(project, models, name, workers):
    gate = "--locomo-fail-under=0.5"
    assert project.run(gate, "--locomo-limit=5", backend="spies:Spy").ret == 0
    models.calls.clear()
    release = threading.Event()
    models.when("judge", lambda _: release.wait(60) and None)
    with project.begin(gate, *workers, backend="spies:Spy") as process:
        project.wait(lambda: models.made("judge"))
        process.send_signal(getattr(signal, name))
        output = process.communicate()[0]
    release.set()
    report = project.report()
    assert (report["complete"], report["selected"]) == (False, 64)
    assert not report["gates"][0]["passed"]
    for page in ("report.html", "summary.md"):
        assert "INCOMPLETE" in (project.path / "reports/r" / page).read_text("utf-8")
    if name == "SIGTERM":
        assert (process.returncode, report["stopped"]) == (2, "Interrupted.")
        assert "To finish it, run:" in output


@pytest.mark.parametrize("flags", [[], ["--locomo-ingest-only"]])
def test_a_backend_that_skips_itself_is_no_pass(project, flags):
    fixture = "import pytest\n@pytest.fixture\ndef locomo_backend(): pytest.importorskip('absent')"
    project.write("conftest.py", fixture)
    result = project.offline("-k", "q000", *flags, backend="mine")
    assert result.ret == 1
    assert "every question was skipped" in project.said(result)
