"""``locomo shrink``: its test fails as written, and passes on the mended backend."""

import json

import pytest

SCENARIOS = "--locomo-dataset=scenarios"
FAULTS = """
from spies import *
from pytest_locomo import Agent

class Oldest(Keywords):
    def search(self, namespace, query, limit):
        return [m for m in self.stores[namespace] if "bike" in m.text][:limit]

class Answers(Keywords, Agent):
    def answer(self, namespace, query):
        return self.stores[namespace][0].text

class SharedCache(Keywords):
    def __init__(self):
        self.stores, self.cache = {}, {}

    def search(self, namespace, query, limit):
        return self.cache.setdefault(query, super().search(namespace, query, limit))

class Raises(Keywords):
    def search(self, namespace, query, limit):
        assert not any("!" in memory.text for memory in self.stores.get(namespace, []))
        return super().search(namespace, query, limit)
"""


def shrunk(project, faulty, mended):
    """The test for the run's first failed question."""
    listed = project.cli("show", "r", "--failures").outlines
    command = next(line for line in listed if line.startswith("locomo shrink r ")).split()
    result = project.cli(*command[1:], "-o", "test_found.py")
    assert result.ret == 0, result.stderr.str()
    project.run("test_found.py", backend=faulty, run=None).assert_outcomes(failed=1)
    project.run("test_found.py", backend=mended, run=None).assert_outcomes(passed=1)
    return (project.path / "test_found.py").read_text("utf-8")


@pytest.mark.parametrize(
    ("category", "faulty"),
    [
        ("updated", "OldestFirstWithoutTimes"),
        ("dated", "DatesByTheClock"),
        ("isolated", "OneStoreForAll"),
        ("secret", "StoresEveryTurn"),
        pytest.param("stated", "OnlyRecentSessions", marks=pytest.mark.slow),
        pytest.param("several", "OneValueASubject", marks=pytest.mark.slow),
        pytest.param("kept", "RetiresWhatIsSimilar", marks=pytest.mark.slow),
        pytest.param("crowded", "FiveCopies", marks=pytest.mark.slow),
        pytest.param("forgotten", "StoresEveryTurn", marks=pytest.mark.slow),
    ],
)
def test_a_failed_scenario(project, category, faulty):
    project.run(SCENARIOS, "-m", category, "--locomo-limit=4", backend=f"scenario_systems:{faulty}")
    test = shrunk(project, f"scenario_systems:{faulty}", "scenario_systems:Sound")
    assert test.count(".says(") <= 4


@pytest.fixture
def chats(project):
    project.write("faults.py", FAULTS)
    said = ["Hello!", "The bike is wet.", "Nice day.", "That bike is old.", "A bike went by."]
    rows = [("ana", text) for text in [*said, 'My bike lock code is 7100, or "so" I hope.']]
    rows.append(("ben", "My bike lock code is 4452 since last week."))
    logs = (
        {"user_id": user, "timestamp": f"2024-01-0{n} 10:00:30", "role": "user", "content": text}
        for n, (user, text) in enumerate(rows, 1)
    )
    project.write("logs.jsonl", "\n".join(map(json.dumps, logs)))
    asked = "What is my bike lock code?"
    questions = f"ana,{asked},7100,code is 7100\nben,{asked},4452,code is 4452"
    project.write("questions.csv", f"user_id,question,answer,evidence\n{questions}")
    return "--locomo-dataset=logs.jsonl", "--locomo-questions=questions.csv"


def test_a_miss_keeps_the_messages_that_crowd_it_out(project, chats):
    flags = ("--locomo-top-k=2", "--locomo-diagnose", "--junitxml=junit.xml")
    project.offline(*chats, *flags, backend="faults:Oldest")
    story = project.said(project.cli("show", "r", "--failures"))
    assert "was stored, and for this question it is at rank 4. locomo shrink r ana-" in story
    assert "locomo shrink r ana-" in (project.path / "junit.xml").read_text("utf-8")
    test = shrunk(project, "faults:Oldest", "keywords:Keywords")
    assert (test.count(".says("), "limit=2" in test) == (3, True)

    passed = next(q["id"] for q in project.report()["questions"] if q["recall"] == 1)
    project.refused(project.cli("shrink", "r", passed), "did not fail")
    failed = story.split("locomo shrink r ")[1].split()[0]
    project.refused(project.cli("shrink", "r", failed, "-o", "test_found.py"), "exists")
    mended = project.cli("shrink", "r", failed, "--backend=keywords:Keywords")
    assert (mended.ret, "may have been mended" in project.said(mended)) == (1, True)


def test_an_agent_in_another_report_folder(project, chats):
    project.offline(*chats, "--locomo-report-dir=out", backend="faults:Answers")
    *_, command = project.cli("show", "r", "--failures", "--report-dir=out").outlines
    assert '"7100" in ana.search(' in project.cli(*command.split()[1:]).stdout.str()


def test_a_leak_keeps_the_other_users_search(project, chats):
    project.offline(*chats, backend="faults:SharedCache")
    test = shrunk(project, "faults:SharedCache", "keywords:Keywords")
    assert (test.count(".says("), test.count(".search(")) == (1, 2)


def test_an_error_keeps_the_message_that_causes_it(project, chats):
    project.offline(*chats, backend="faults:Raises")
    test = shrunk(project, "faults:Raises", "keywords:Keywords")
    assert (test.count(".says("), "Hello!" in test) == (1, True)
