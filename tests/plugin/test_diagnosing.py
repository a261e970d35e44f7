"""The controls, the two halves, --locomo-diagnose, and freeing a backend's memory."""

from collections import Counter
from itertools import accumulate

import pytest

from fakes.models import GOLD

FORGETFUL = """
 def ingest(self, ns, c):
  super().ingest(ns, __import__('dataclasses').replace(c, sessions=c.sessions[::{step}]))
 def search(self, ns, q, n):
  note('query', q.replace(' ', '_')); return super().search(ns, q, n)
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


def test_only_a_control_is_told_the_evidence(project):
    backend = project.backend(
        "\n def search(self, ns, q, n, evidence=None): assert not evidence; return []"
    )
    project.offline("-k", "q000", backend=backend)
    assert project.report()["complete"]


def test_the_halves_split_the_conversations(project):
    halves = [project.run("--co", "-q", "-m", half).outlines for half in ("tuning", "holdout")]
    named = [{line.split("[")[1][:8] for line in lines if "::" in line} for lines in halves]
    assert sorted(map(sorted, named)) == [["sample-1"], ["sample-2"]]
    assert "For all of them" not in project.said(project.offline("-m", "tuning"))


@pytest.mark.parametrize(("step", "workers"), [(1, []), (2, []), (2, ["-n2"])])
def test_only_a_store_that_drops_sessions_is_blamed(project, step, workers):
    backend = project.backend(FORGETFUL.format(step=step))
    project.offline("--locomo-diagnose", "--locomo-top-k=2", *workers, backend=backend)
    report = project.report()
    blamed = [q for q in report["questions"] if q["cause"] == "not stored"]
    assert len(blamed) > 10 if step == 2 else not blamed
    assert all(any(int(turn[1]) % 2 == 0 for turn in q["evidence"]) for q in blamed)
    queries = [query.replace("_", " ") for (query,) in project.events("query")]
    assert workers or set(queries[:64]) == set(GOLD)
    assert not set(queries) & set(GOLD.values())


def test_a_finished_run_can_be_diagnosed_once(project):
    backend = project.backend(FORGETFUL.format(step=2))
    project.offline(backend=backend)
    before = project.report()["overall"]
    searches = []
    for _ in range(2):
        project.offline("--locomo-diagnose", backend=backend)
        searches.append(len(project.events("search")))
    assert project.report()["causes"]["not stored"] > 10
    assert project.report()["overall"] == before
    assert searches[0] == searches[1]


@pytest.mark.parametrize("flags", [[], ["--locomo-diagnose"], ["--locomo-ingest-only"]])
def test_few_conversations_are_held_at_once(project, many, flags):
    assert project.offline(many, *flags, backend=project.backend(FREEING)).ret == 0
    events = [line.split()[0] for line in (project.path / "events.log").read_text().splitlines()]
    assert Counter(events)["ingest"] == 30
    assert Counter(events)["forget"] >= 26
    assert max(accumulate({"ingest": 1, "forget": -1}.get(event, 0) for event in events)) <= 4


def test_a_forget_that_fails_is_not_tried_for_every_conversation(project, many):
    backend = project.backend("\n def forget(self, namespace): note('forget'); 1 / 0")
    assert project.offline(many, backend=backend).ret == 0
    assert 1 <= len(project.events("forget")) <= 4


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
