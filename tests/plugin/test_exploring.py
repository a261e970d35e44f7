"""--locomo-explore in real sessions. Its rules are tested in tests/unit."""

import signal
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest

from pytest_locomo._hooks import explore as hooks

FLAWED = (Path(__file__).parents[1] / "flawed.py").read_text()
ONE_FILE = """
import threading, time
from flawed import *

SAVE = "REPLACE INTO notes (rowid, user, text, time) VALUES (?, ?, ?, ?)"

class OneFile(Sound):
    lock = threading.Lock()

    def ingest(self, namespace, conversation):
        with self.lock:
            last = self.sql("SELECT max(rowid) FROM notes")[0][0] or 0
            time.sleep(0.03)
            for n, note in enumerate(self.notes(namespace, conversation), last + 1):
                self.sql(SAVE, [n, *note])
"""


@pytest.fixture
def explore(project):
    project.write("flawed.py", FLAWED)
    return lambda backend, *flags: project.run(
        "--locomo-explore", *flags, backend=backend, run=None
    )


@pytest.mark.parametrize("workers", ["0", "2"])
def test_findings_are_written_as_tests_that_fail_until_mended(project, explore, workers):
    project.write("two.py", "from flawed import *\nclass Two(IgnoresCase, AnHourAhead): pass")
    result = explore("two:Two", "-k", "are_apart or times", "-n", workers, "--junitxml=j.xml")
    result.assert_outcomes(failed=2)
    assert "2 rules are broken. reports/found.py has a test for each." in project.said(result)
    assert "def test_" in ET.parse(project.path / "j.xml").find(".//failure").text
    for backend, outcome in ("two:Two", "failed"), ("flawed:Sound", "passed"):
        project.run("reports/found.py", backend=backend, run=None).assert_outcomes(**{outcome: 2})
    assert explore("flawed:Sound", "-k", "times").ret == 0
    assert not (project.path / "reports/found.py").exists()


@pytest.mark.slow
def test_a_lock_that_holds_in_one_process_is_found(project, explore):
    project.write("one_file.py", ONE_FILE)
    explore("one_file:OneFile", "-k", "at_once").assert_outcomes(failed=1)
    project.run("reports/found.py", backend="one_file:OneFile", run=None).assert_outcomes(failed=1)


def test_a_fixtures_backend_is_explored_beside_own_tests(project, explore, monkeypatch):
    monkeypatch.setattr(hooks, "_SECONDS_OF_SILENCE", 0)
    fixture = "@pytest.fixture\ndef locomo_backend(): return keywords.Keywords()"
    project.write("conftest.py", f"import keywords, pytest\n{fixture}")
    project.write("test_own.py", "def test_own(): pass")
    result = explore("mine", "test_own.py", "-o", "locomo_limit=500")
    assert (result.ret, result.parseoutcomes()["passed"]) == (0, 18)
    said = project.said(result)
    assert "locomo: mine (from conftest.py)" in said
    assert "Not tested: erased stays gone: the backend has no forget." in said
    assert "Not tested: restarts and a second process: the backend is not persistent." in said
    assert "locomo: times are kept: history 3 of 10" in said


def test_a_threshold_lower_case_and_a_small_boost_for_news_raise_no_alarm(explore):
    result = explore("flawed:Modest", "-k", "best or limit or dates or concurrent")
    result.assert_outcomes(passed=5)


@pytest.mark.parametrize(
    ("body", "selected", "phrase"),
    [
        ("def notes(self, n, c): return super().notes(n, c)[1:]", "apart", "Too little was found"),
        ("concurrency = None", "at_once", "None of the selected rules applies"),
    ],
)
def test_it_is_not_green_if_it_tested_nothing(project, explore, body, selected, phrase):
    project.write("limited.py", f"from flawed import *\nclass Limited(Sound):\n {body}")
    result = explore("limited:Limited", "-k", selected)
    assert result.ret == pytest.ExitCode.INTERRUPTED
    assert f"INCOMPLETE: {phrase}" in project.said(result)


def test_it_works_over_http(explore, example_server):
    assert explore("http", "--locomo-limit=2").ret == 0


def test_a_budget_stops_it_and_names_what_is_left(project, explore, models):
    result = explore("rag", "--locomo-token-budget=50", "-k", "are_apart or times")
    assert result.ret == pytest.ExitCode.INTERRUPTED
    result.stdout.fnmatch_lines(["INCOMPLETE: The token budget*", "Not tested: times are kept*"])


def test_the_estimate_for_mem0_is_under_a_dollar(explore):
    result = explore("mem0", "--locomo-estimate")
    [total] = [line for line in result.outlines if line.startswith("total")]
    assert 0.1 < float(total.split()[-1]) < 1


def test_a_gate_beside_it_is_refused(project, explore):
    project.refused(explore("bm25", "--locomo-fail-under=0.5"), "its own command")


def test_ctrl_c_leaves_nothing_behind(project):
    slow = "\n def ingest(self, ns, c): note('begin', ns); time.sleep(0.5); super().ingest(ns, c)"
    backend = project.backend(slow, base="Lasting")
    with project.begin("--locomo-explore", "-k", "erased", backend=backend, run=None) as process:
        project.wait(lambda: len(project.events("begin")) == 3)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    last = {}
    for kind, *_, namespace in map(str.split, (project.path / "events.log").open()):
        last[namespace] = kind
    assert (process.returncode, set(last.values())) == (2, {"forget"})
