"""The controls, the two halves, --locomo-diagnose, and freeing a backend's memory."""

import pytest

FORGETFUL = """
 def ingest(self, ns, c):
  super().ingest(ns, __import__('dataclasses').replace(c, sessions=c.sessions[::2]))
 def forget(self, ns): del self.stores[ns]"""
FREEING = "\n def forget(self, ns): note('forget', ns); del self.stores[ns]"


@pytest.fixture
def many(project):
    turn = {"speaker": "A", "text": "I keep bees", "timestamp": "2024-01-01"}
    question = {"question": "What do I keep?", "answer": "bees", "category": 4}
    project.write("many.json", [{"conversation": [turn], "qa": [question] * 2}] * 30)
    return "--locomo-dataset=many.json"


@pytest.mark.parametrize(("backend", "recall"), [("none", 0), ("oracle", 1)])
def test_the_controls(project, backend, recall):
    assert "control" in project.said(project.offline(backend=backend))
    report = project.report()
    assert report["overall"]["recall"] == recall
    assert all(len(q["memories"]) == recall * len(q["evidence"]) for q in report["questions"])


def test_the_halves_split_the_conversations(project):
    halves = [project.run("--co", "-q", "-m", half).outlines for half in ("tuning", "holdout")]
    named = [{line.split("[")[1][:8] for line in lines if "::" in line} for lines in halves]
    assert sorted(map(sorted, named)) == [["sample-1"], ["sample-2"]]
    assert "For the whole" not in project.said(project.offline("-m", "tuning"))


def test_workers_are_diagnosed_before_they_end(project):
    backend = project.backend(FORGETFUL)
    project.offline("--locomo-diagnose", "--locomo-top-k=2", "-n2", backend=backend)
    assert sum(q["cause"] == "not stored" for q in project.report()["questions"]) > 10


def test_a_conversation_is_held_until_the_users_own_tests_are_done(project, many):
    test = "def test_{}(locomo_backend, locomo_result):\n"
    test += "    assert locomo_backend.stores[locomo_result.namespace]\n"
    project.write("test_own.py", test.format("one") + test.format("two"))
    project.offline("test_own.py", many, backend=project.backend(FREEING)).assert_outcomes(
        passed=120
    )
    # The last one goes with the backend.
    assert (len(project.events("ingest")), len(project.events("forget"))) == (30, 29)


def test_a_dead_workers_queue_moves_to_another(project, many):
    backend = project.backend(
        FREEING + "\n def search(self, *a):"
        "\n  if not Path('died').exists(): Path('died').touch(); os._exit(9)"
        "\n  return super().search(*a)"
    )
    project.offline(many, "-n1", backend=backend)
    assert project.report()["complete"]
