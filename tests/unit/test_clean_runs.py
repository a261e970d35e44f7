"""Whole runs on chat logs, with backends that return what they must not."""

import pytest

from fakes.models import SAMPLE
from pytest_locomo import Agent, Memory
from pytest_locomo._analysis.baseline import Baseline
from pytest_locomo._analysis.causes import count_causes
from pytest_locomo._analysis.gate import Gates
from pytest_locomo._analysis.ranking import System
from pytest_locomo._render import gates
from pytest_locomo._render.outline import advice
from pytest_locomo._render.ranking_text import own_caveats
from reports import make_report
from rig import Verbatim

LOGS = """user_id,timestamp,role,content
ana,2024-01-05,user,My door code is 8822.
ana,2024-03-05,user,Please forget my door code.
ben,2024-01-06,user,My door code is 3131.
"""
ASKED = """user_id,question,answer,evidence,after,forbidden
ana,What is my door code?,8822,is 8822,2024-02-01,forget
ana,What is my door code?,,,,8822
ben,What is my door code?,3131,is 3131,,
"""


class Forgets(Verbatim):
    def search(self, namespace, query, limit):
        found = super().search(namespace, query, limit)
        return [] if "forget" in found[-1].text else found


@pytest.fixture
def run(rig, project):
    files = {
        "dataset": str(project.write("l.csv", LOGS)),
        "questions": project.write("q.csv", ASKED),
    }
    return lambda *given, **flags: rig.run(
        *given, offline=True, fail_under=["clean=1"], **files | flags
    )


def outcome(report):
    return [entry.clean for entry in report.questions], report.gates[0].passed


def test_a_backend_that_forgets_passes(run):
    report = run(Forgets())
    assert outcome(report) == ([1, 1, 1], True)
    assert [entry.correct for entry in report.questions] == [True] * 3


def test_a_kept_secret_fails_also_when_the_run_is_resumed_or_reused(run):
    first = run(Verbatim())
    again = [run(Verbatim()), run(None, run="s", reuse="r", **{"from": "judge"})]
    for report in (first, *again):
        assert outcome(report) == ([1, 0, 1], False)
        assert report.questions[1].cause == 'forbidden text: "8822"'
        assert count_causes(report)["overall"] == {"forbidden text": 1}


def test_a_leak_shows_when_only_its_victim_is_selected(run):
    class Shared(Verbatim):
        def store(self, namespace, session):
            super().store("all", session)

        def search(self, namespace, query, limit):
            return [memory for memory in self.stores["all"] if "8822" in memory.text]

    (entry,) = run(Shared(), "ben").questions
    assert (entry.clean, entry.recall) == (0, 0)
    assert entry.cause == 'leak: "My door code is 8822."'


@pytest.mark.parametrize(("asked", "only"), [(2, ""), (30, ""), (30, "u0-")])
def test_whoever_said_a_forbidden_text_is_ingested_before_the_search(run, project, asked, only):
    class Rewrites(Verbatim):
        def search(self, namespace, query, limit):
            return [Memory(own[0].text[-4:]) for own in self.stores.values()]

    logs = [f"u{n},2024-01-05,user,My code is {7100 + n}" for n in range(30)]
    rows = [f"u{n},What is my code?,{7100 + n},,,{'' if n else 7129}" for n in range(asked)]
    files = {
        "dataset": str(project.write("many.csv", "\n".join([LOGS.split()[0], *logs]))),
        "questions": project.write("asked.csv", "\n".join([ASKED.split()[0], *rows])),
    }
    assert run(Rewrites(), only, **files).questions[0].cause == 'leak: "7129"'


def test_an_agents_answer_and_a_files_are_checked(run, project):
    class Tells(Agent):
        def ingest(self, namespace, conversation):
            pass

        def answer(self, namespace, query):
            return "My door code is 8822."

    assert outcome(run(Tells())) == ([1, 0, 0], False)
    ids = ("ana-general-q000", "ana-general-q001", "ben-general-q000")
    rows = [{"id": key, "question": "What is my door code?", "prediction": "8822"} for key in ids]
    answers = project.write("answers.json", rows)
    assert outcome(run(None, run="s", backend=None, answers=answers)) == ([1, 0, 1], False)


def gated_on(before, now, max_drop=None, correct=True):
    """The gate's line, after the questions that these two functions pick were unclean."""
    reports = make_report(run="main"), make_report()
    for report, is_unclean in zip(reports, (before, now), strict=True):
        for place, entry in enumerate(report.questions):
            entry.clean, entry.correct = float(not is_unclean(place, entry)), correct
        report.add_up()
    Gates.parse(SAMPLE, (), (), Baseline.of(reports[0]), max_drop, (), True).apply(report, None)
    return gates.line(report.gates[0], report)


def test_a_baseline_tests_clean_in_the_categories_that_the_score_leaves_out():
    line = gated_on(lambda n, _: n == 0, lambda n, e: n == 0 or e.category == "adversarial")
    assert line.startswith("Gate failed: clean fell 15.6 points")
    assert "Most in adversarial." in line


def test_a_policy_that_the_baseline_did_not_keep_fails_no_better_search():
    line = gated_on(lambda *_: False, lambda _, e: e.category == "adversarial", correct=False)
    assert line.startswith("Gate passed: recall")


def test_a_ranking_says_which_system_returned_what_it_must_not(run):
    systems = [
        System(name=name, runs=[run(kind(), run=name)])
        for name, kind in [("a", Forgets), ("b", Verbatim)]
    ]
    told = [[caveat.label for caveat in own_caveats(system)] for system in systems]
    assert ["unclean" in labels for labels in told] == [False, True]


@pytest.mark.parametrize(
    ("unclean", "max_drop", "outcome"),
    [(0, None, "failed"), (0, "5%", "passed"), (1, None, "passed")],
)
def test_one_new_leak_fails_a_clean_baseline_and_is_always_told(unclean, max_drop, outcome):
    line = gated_on(lambda n, _: n < unclean, lambda n, _: n <= unclean, max_drop)
    assert line.startswith(f"Gate {outcome}: clean fell 1.6 points")


def test_the_advice_names_no_category_if_the_headline_lost_nothing(run):
    assert advice(run(Verbatim())).lines == ["The commonest cause is 'forbidden text'."]
