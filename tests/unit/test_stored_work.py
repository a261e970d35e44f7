"""What a resumed run may take from its store, and what it must do again or refuse."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from pytest_locomo import Agent, SetupError
from pytest_locomo._run.conclusion import conclude
from rig import Verbatim


class Filed(Verbatim):
    persistent = True

    def store(self, namespace, session):
        (self.workspace.directory / namespace).touch()
        super().store(namespace, session)


class Built(Verbatim):
    """A run records the arguments that it was built with, as it does its code."""

    def __init__(self, version, broken=""):
        super().__init__()
        self.version, self.fails_on = version, broken

    def search(self, namespace, query, limit):
        assert not (self.fails_on and self.fails_on in query)
        return super().search(namespace, query, limit)


def test_an_agent_killed_between_its_memories_and_its_answer_is_asked_again(rig):
    class Talker(Verbatim, Agent):
        def answer(self, namespace, query):
            return "Bees"

    rig.offline(Talker(), "q000")
    with closing(sqlite3.connect(rig.folder / "r/run.sqlite")) as database, database:
        database.execute("DELETE FROM steps WHERE phase != 'search'")
    assert rig.offline(Talker(), "q000").complete


def test_memories_whose_folder_is_gone_are_ingested_again(rig):
    rig.offline(Filed(), "sample-1", ingest_only=True)
    shutil.rmtree(rig.folder / "r/backend")
    assert rig.offline(Filed(), "sample-1-temporal").overall.recall == 1


@pytest.mark.parametrize("only", ["q000", "q00"])
def test_a_finished_run_lends_no_score_to_a_changed_backend(rig, only):
    rig.offline(Built(1), "q000")
    with pytest.raises(SetupError, match="version has changed from 1 to 2"):
        rig.offline(Built(2), only)


def test_a_mended_run_stays_mixed_and_passes_no_gate(rig):
    assert not rig.offline(Built(1, broken="lease"), "q000").complete
    for _ in range(2):
        report = rig.offline(Built(2), "q000", fail_under=["0"])
        assert (report.complete, report.gates[0].passed) == (True, False)
        assert report.mixed == ["version has changed from 1 to 2"]


def test_the_last_failures_pass_no_gate(rig):
    assert rig.offline(Verbatim(), "q000", fail_under=["0"]).gates[0].passed
    outcome = replace(rig.outcome, selection=replace(rig.outcome.selection, last_failed=True))
    assert not conclude(rig.plan(offline=True, fail_under=["0"]), outcome).gates[0].passed


def test_no_question_is_scored_without_the_partner_whose_leak_it_tests(rig):
    class Choosy(Verbatim):
        def ingest(self, namespace, conversation):
            assert conversation.id == asked.conversation
            super().ingest(namespace, conversation)

    questions = rig.plan(dataset="scenarios").dataset.questions.values()
    asked = next(question for question in questions if question.category == "isolated")
    report = rig.run(Choosy(), asked.id, dataset="scenarios")
    assert (report.errors, report.graded) == (1, 0)


@pytest.mark.parametrize(
    ("name", "first", "second", "is_refused"),
    [
        ("sort_key", "best", "worst", True),
        ("stop_token", "<end>", "END", True),
        ("api_key", "first-key", "second-key", False),
        ("vendor_key", "k-81b3c07f55d2", "k-1f9e2a64c0de", False),
    ],
)
def test_a_setting_named_like_a_key_cannot_change(project, name, first, second, is_refused):
    backend = project.backend(f"\n def __init__(self, {name}): super().__init__()")
    flags = ("-k", "q000", "--locomo-fail-under=0", "--locomo-option")
    assert project.offline(*flags, f"{name}={first}", backend=backend).ret == 0
    assert first not in str(project.report()["settings"])
    again = project.offline(*flags, f"{name}={second}", backend=backend)
    assert (again.ret, name in again.stderr.str()) == (4 if is_refused else 0, is_refused)
