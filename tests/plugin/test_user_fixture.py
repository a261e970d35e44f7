"""The fixture ``locomo_user`` in real sessions. Its conversations are tested in tests/unit."""

import pytest

INCIDENT = """
def test_move(locomo_user):
    ana = locomo_user("ana")
    ana.says("I live in Oslo.", on="2024-01-03")
    ana.says("We live in Ghent now.", on="2024-05-01")
    assert "Ghent" in ana.search("Where do I live?")
    assert "Ghent" not in locomo_user("ben").search("Where do I live?")
"""
RED = """
def test_red(locomo_user):
    ana = locomo_user("ana")
    ana.says("My code is 7100.")
    assert "7100" not in ana.search("code")
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_it_needs_no_dataset_key_or_report(project, monkeypatch, workers):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    project.write("pytest.ini", "[pytest]\nlocomo_dataset = gone.json\nlocomo_fail_under = 0.5")
    project.write("tests/test_own.py", INCIDENT + RED)
    result = project.run("tests", "-n", workers, backend="spies:Lasting", run=None)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["ana searched 'code' and got 1 memory.", "1. *My code is 7100."])
    events = [line.split() for line in (project.path / "events.log").read_text().splitlines()]
    ingested = {event[-1] for event in events if event[0] == "ingest"}
    assert len(ingested) == 3
    assert {event[-1] for event in events if event[0] == "forget"} == ingested
    assert not (project.path / "reports").exists()


OVERRIDE = """
import pytest
from spies import *

class Mine(Spy):
    async def ingest(self, namespace, conversation):
        if conversation.id == "cy":
            raise OSError("the disk is full")
        self.workspace.openai().embeddings.create(model="text-embedding-3-small", input="Hello")
        assert self.workspace.model
        super().ingest(namespace, conversation)

    def close(self):
        note("close")

ONE = Mine()

class TestOverridden:
    @pytest.fixture
    def locomo_backend(self):
        yield ONE
        note("teardown")

    @pytest.mark.parametrize("name", ["ana", "ben", "cy"])
    def test_says(self, locomo_user, name):
        locomo_user(name).says("I live in Oslo.")
        assert "oslo" in locomo_user(name).search("live")

def test_without_a_backend(locomo_user):
    assert False
"""


def test_with_no_flag_it_takes_an_overridden_backend_or_is_skipped(project, models):
    project.write("test_own.py", OVERRIDE)
    result = project.run("-rs", backend=None, run=None)
    result.assert_outcomes(passed=2, failed=1, skipped=1)
    result.stdout.fnmatch_lines(['*raise OSError("the disk is full")', "SKIP*add --locomo-backend"])
    events = (project.path / "events.log").read_text().split()
    assert [event for event in events if event in ("close", "teardown")] == [
        "close",
        "teardown",
    ] * 3


ONE_AT_A_TIME = """
    busy = False

    def search(self, namespace, query, limit):
        assert not self.busy
        self.busy = True
        time.sleep(0.01)
        self.busy = False
        return super().search(namespace, query, limit)
"""


@pytest.mark.parametrize("workers", ["0", "2"])
def test_beside_a_run_it_takes_turns_on_the_same_backend(project, workers):
    graded = (
        "import pytest\ndef test_graded(locomo_result): assert locomo_result.memories is not None"
    )
    project.write("test_own.py", graded + INCIDENT)
    arguments = ("test_own.py", "--locomo-dataset=sample", "--locomo-limit=4", "-n", workers)
    project.offline(*arguments, backend=project.backend(ONE_AT_A_TIME)).assert_outcomes(passed=5)
    assert project.report()["graded"] == 4


def test_tests_that_use_no_fixture_get_a_line_on_running_both_suites(project):
    project.write("tests/test_own.py", "def test_sum(): assert 1 + 1 == 2")
    result = project.offline("tests", run=None)
    result.assert_outcomes(passed=1)
    assert "add locomo::test_locomo to the paths" in project.said(result)
    arguments = ("--locomo-dataset=sample", "--locomo-limit=2", "--locomo-fail-under=0")
    assert project.offline("tests", "locomo::test_locomo", *arguments).ret == 0
    assert project.report()["graded"] == 2


def test_tests_that_are_imported_from_elsewhere_still_get_a_run(project):
    project.write("common.py", "def test_graded(locomo_result): assert locomo_result.answer")
    project.write("test_own.py", "from common import *")
    project.offline("test_own.py", "--locomo-limit=2", run=None).assert_outcomes(passed=2)


@pytest.mark.parametrize("workers", ["0", "2"])
def test_only_a_test_that_takes_a_result_starts_a_run(project, monkeypatch, workers):
    project.write("test_own.py", "# Later, look at locomo_result too." + INCIDENT)
    project.run("test_own.py", "-n", workers, run=None).assert_outcomes(passed=1)
    project.write("test_own.py", INCIDENT + "def test_graded(locomo_result): assert locomo_result")
    project.refused(project.run("test_own.py", "-n", workers, run=None), "OPENAI_API_KEY")
    result = project.offline("test_own.py", "--locomo-limit=2", "-n", workers, run=None)
    result.assert_outcomes(passed=3)
    assert result.stdout.str().count("locomo: run bm25-") == 1


def test_a_key_that_leaks_fails_the_test_and_is_then_masked(project, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", key := "deploy-91bc-7f3a")
    project.write(
        "test_own.py",
        "import os\ndef test_key(locomo_user):\n"
        "    locomo_user('ana').says('My key is ' + (key := os.environ['DEPLOY_TOKEN']))\n"
        "    assert key not in locomo_user('ben').search('key')",
    )
    leaky = "\n def search(self, ns, q, n): return super().search(min(self.stores), q, n)"
    result = project.run("test_own.py", backend=project.backend(leaky), run=None)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["1. User: My key is [*][*][*]"])
    assert key not in project.said(result)
