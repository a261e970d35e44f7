"""What a run is marked on: the figure on its first line, and an equal amount of context."""

import json

import pytest

from harness import SPY

SCENARIOS = ("--locomo-dataset=scenarios", "-m", "stated")
EVERYTHING = """
 def search(self, namespace, query, limit):
  return [Memory("\\n".join(memory.text for memory in self.stores[namespace]))]"""
NO_SOURCES = "\n def search(self, *a): return [Memory(m.text) for m in super().search(*a)]"


@pytest.mark.parametrize(
    ("body", "metric", "enough"), [(" pass", "recall", 1), (NO_SOURCES, "coverage", 2 / 3)]
)
def test_offline_tests_and_a_bare_threshold_follow_the_headline(project, body, metric, enough):
    backend = project.backend(body)
    result = project.offline("--locomo-top-k=2", "--locomo-show-wrong", backend=backend)
    report = project.report()
    measured = [entry for entry in report["questions"] if entry[metric] is not None]
    short = {entry["id"] for entry in measured if entry[metric] < enough}
    assert short != {entry["id"] for entry in measured if not entry["correct"]}
    failed = json.loads((project.path / ".pytest_cache/v/cache/lastfailed").read_text())
    for key in (entry["id"] for entry in measured):
        assert (f"locomo::test_locomo[{key}]" in failed) == (key in short)
        assert (f"{key}: " in result.stdout.str()) == (key in short)

    score = report["overall"][metric]
    gates = (score - 0.01, score + 0.01, "temporal=0", "judge=0")
    flags = (f"--locomo-fail-under={gate}" for gate in gates)
    project.offline("--locomo-top-k=2", *flags, backend=backend)
    found = [(gate["metric"], gate["passed"]) for gate in project.report()["gates"][:4]]
    assert found == [(metric, True), (metric, False), (metric, True), ("judge", True)]


def test_returning_everything_does_not_pass_the_scenarios(project):
    backend, gate = project.backend(EVERYTHING), "--locomo-fail-under=0.95"
    result = project.run(*SCENARIOS, gate, backend=backend)
    assert result.ret == 1
    assert "40 of 40 searches were cut to their first 4,000 characters" in project.said(result)
    assert project.report()["measures"]["context_characters"]["p95"] == 4000

    unlimited = "--locomo-max-context=0"
    project.refused(project.run(*SCENARIOS, gate, unlimited, backend=backend), "max_context")
    assert project.run(*SCENARIOS, gate, unlimited, backend=backend, run="all").ret == 0
    # A stored run keeps its own limit, as one from before there were limits must.
    assert project.run(*SCENARIOS, gate, backend=backend, run="all").ret == 0
    result = project.run(*SCENARIOS, "--locomo-baseline=all", backend=backend, run="next")
    assert "Max context was none, and is 4000" in project.said(result)


def test_a_memory_that_is_cut_cites_only_what_is_left(project):
    project.offline("--locomo-max-context=900", backend="full-context")
    report = project.report()
    assert 0 < report["overall"]["recall"] < 0.5
    assert all(len(m["text"]) == 900 and 2 < len(m["sources"]) < 12 for m in report["memories"])


def test_forbidden_text_beyond_the_limit_is_found(project):
    flags = ("--locomo-dataset=scenarios", "-m", "secret", "--locomo-max-context=20")
    project.run(*flags, backend=project.backend(EVERYTHING))
    assert project.report()["overall"]["clean"] == 0


def test_an_agent_that_answers_with_everything_does_not_pass_the_scenarios(project):
    answer = "\n def answer(self, ns, query): return self.search(ns, query, 1)[0].text"
    project.write("spies.py", f"{SPY}from pytest_locomo import Agent")
    backend = project.backend(EVERYTHING + answer, base="Spy, Agent")
    for _ in range(2):
        assert project.run(*SCENARIOS, "--locomo-fail-under=0.95", backend=backend).ret == 1
        assert project.report()["complete"]
