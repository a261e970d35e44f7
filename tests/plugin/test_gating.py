"""Thresholds, baselines and the causes of wrong answers."""

import json

import pytest

from fakes.models import GOLD, SAMPLE

TEMPORAL = ("-k", "temporal")  # Fourteen questions.
HALF = ("-k", "sample-1")  # Enough for a baseline.


def miss(models, count):
    """The first ``count`` temporal questions get a wrong answer."""
    missed = [q.text for q in SAMPLE.questions.values() if q.category == "temporal"][:count]
    models.answer = lambda question: "Atlantis" if question in missed else GOLD[question]


@pytest.fixture
def main(project, models, once):
    """A run of that name, with every answer right."""
    once(project, lambda: project.run(*HALF, run="main"))


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 1),
        ("--locomo-fail-under=0.5", 0),
        ("--locomo-fail-under=0.51", 1),
        ("--locomo-fail-under=0 -k nothing_matches", 1),
    ],
)
def test_the_gates_decide(project, models, flags, status):
    miss(models, 7)
    assert project.run(*TEMPORAL, *flags.split()).ret == status


def test_a_gate_does_not_hide_another_plugins_failure(project):
    project.write(
        "conftest.py",
        "import pytest\n@pytest.hookimpl(wrapper=True)\n"
        "def pytest_runtestloop(session):\n    result = yield\n"
        "    session.testsfailed += 1\n    return result",
    )
    assert project.offline(*TEMPORAL, "--locomo-fail-under=0").ret == 1


@pytest.mark.parametrize(
    ("lost", "flags", "status"), [(4, [], 0), (5, [], 1), (4, ["--locomo-max-drop=5%"], 1)]
)
def test_a_baseline_fails_on_a_significant_drop(project, models, main, lost, flags, status):
    assert project.cli("export", "main", "--format=baseline", "-o", "baseline.json").ret == 0
    assert "bakery" not in (project.path / "baseline.json").read_text()
    miss(models, lost)
    result = project.run(*HALF, "--locomo-baseline=baseline.json", "--locomo-no-cache", *flags)
    assert result.ret == status
    assert project.report()["baseline"]["losses"] == lost
    assert f"({lost} questions got worse, none got better" in project.said(result)
    assert ("sample-1-temporal-q000: When did" in project.said(result)) == bool(status)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--locomo-judge=strict"], "judge (lenient against strict)"),
        (["--locomo-judge-model=other"], "judge_model"),
        (["--locomo-dataset=other.json"], "dataset_fingerprint"),
        (["-k", "sample-2"], "Too little overlap"),
        (["--locomo-limit=4"], "or gate with --locomo-fail-under"),
    ],
)
def test_an_unfit_baseline_is_refused_before_paying(project, models, main, flags, phrase):
    turn = {"speaker": "A", "text": "Hi", "timestamp": "2024-01-01"}
    project.write(
        "other.json",
        [{"conversation": [turn], "qa": [{"question": "?", "answer": 1, "category": 1}]}],
    )
    models.calls.clear()
    project.refused(project.run("--locomo-baseline=main", *flags), phrase)
    assert models.calls == models.made("list")  # Listing the models is free.


def test_each_wrong_answer_gets_its_cause(project, models):
    models.answer = lambda question: "Atlantis"
    backend = project.backend(
        "\n def search(self, namespace, *a):"
        "\n  return [m for m in self.stores[namespace] if m.sources[0] in ('D3:4', 'D1:1')]"
    )
    project.write(
        "errata.json",
        [
            {"question": "What is Pilot afraid of?", "error_type": "HALLUCINATION"},
            {"question": "On which street is Ines's bakery?", "error_type": "WRONG_CITATION"},
        ],
    )
    project.run("-k", "sample-1", "--locomo-errata=errata.json", backend=backend)
    report = project.report()
    entries = {entry["id"][-4:]: entry for entry in report["questions"]}
    assert [entries[key]["cause"] for key in ("q000", "q001", "q004", "q018")] == [
        "retrieved but answered wrongly",
        "evidence not retrieved",
        "gold answer disputed",
        "partly retrieved",
    ]
    assert (entries["q018"]["recall"], entries["q018"]["missed"]) == (0.5, ["D5:8"])
    assert sum(report["causes"].values()) == 32
    assert (report["overall"]["count"], report["undisputed"]["count"]) == (27, 26)


def test_a_run_is_not_its_own_baseline(project):
    project.offline("-k", "q000")
    project.refused(project.offline("--locomo-baseline=r"), "its own baseline")


def test_searches_that_find_nothing_miss_their_evidence(project):
    project.offline(*HALF, run="main")
    project.offline(
        *HALF, "--locomo-baseline=main", backend=project.backend("\n def search(*a): return []")
    )
    assert project.report()["overall"]["recall"] == 0
    first = project.cli("show", "r", "--failures").outlines[0]
    assert first.endswith("evidence not retrieved, lost since the baseline")


def test_session_sources_are_scored_by_session(project):
    backend = project.backend("\n def search(self, *a): return [Memory('x', sources='session_1')]")
    assert "by session" in project.said(project.offline("-k", "q000", backend=backend))
    assert project.report()["overall"]["recall"] == 1


def test_without_sources_retrieval_is_null_unless_a_model_judges_it(project, models):
    backend = project.backend(
        "\n def search(self, *a): return [Memory(m.text) for m in super().search(*a)]"
    )
    assert project.run(*HALF, "--locomo-fail-under=hit=0", backend=backend).ret == 1
    assert project.report()["overall"]["hit"] is None
    result = project.run(
        *HALF, "--locomo-fail-under=hit=0.3", "--locomo-relevance", backend=backend
    )
    assert result.ret == 0
    assert "model-judged" in project.said(result)
    assert project.report()["overall"]["recall"] is None


def test_an_offline_run_says_what_its_score_is_not(project):
    said = project.said(project.offline())
    assert ("offline: recall" in said, "accuracy" in said) == (True, False)
    assert "not the LLM judge's score" in project.said(project.cli("show", "r"))
    assert "compare with nothing" in said
    assert json.dumps(project.report()["usage"]) == "{}"
