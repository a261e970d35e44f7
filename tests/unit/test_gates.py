"""Thresholds, ceilings, baselines and comparisons, on reports made directly."""

import json
import random
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest

from fakes.models import SAMPLE
from pytest_locomo import Memory
from pytest_locomo._analysis.baseline import Baseline
from pytest_locomo._analysis.comparison import compare
from pytest_locomo._analysis.gate import Gates
from pytest_locomo._analysis.regression import NoDrop, Target
from pytest_locomo._analysis.report import open_report
from pytest_locomo._errors import SetupError
from pytest_locomo._notes import Note
from reports import QUESTIONS, TURNS, evidence, make_report, without_sources

OLD_BASELINE = Path(__file__).parents[1] / "stored/format-1/baseline.json"
MAIN = make_report(run="main")


def gated(report, *, under=(), over=(), baseline=None, max_drop=None, metrics=(), **other):
    dataset, offline = other.get("dataset", SAMPLE), other.get("offline", True)
    gates = Gates.parse(dataset, under, over, baseline, max_drop, metrics, offline)
    gates.apply(report, other.get("obstacle"))
    return report.gates


def saved(report):
    return Baseline.model_validate_json(Baseline.of(report).model_dump_json())


def losing(count):
    """A search that finds another turn for the first questions."""
    return lambda q: [TURNS[q.conversation]["D1:2"]] if q in QUESTIONS[:count] else evidence(q)


def by_session(question):
    return [replace(m, sources=[f"session_{m.sources[0][1]}"]) for m in evidence(question)]


@pytest.mark.parametrize(
    ("text", "passed"),
    [
        ("memories_returned=1.5", True),
        ("Memories-Returned.p95 <= 1.5", False),
        ("search_seconds.p50=0.01", True),
        ("context_characters=50", False),
        ("answer_seconds=99", False),
    ],
)
def test_a_ceiling(text, passed):
    assert gated(make_report(), over=[text])[0].passed == passed


def test_a_ceiling_on_what_an_agent_did_not_show_is_unmeasured():
    over = ["context_characters=1000", "memories_returned.p50=9", "answer_words=9"]
    shy = make_report(lambda q: evidence(q) if q is QUESTIONS[0] else [], answerer="agent")
    assert [check.passed for check in gated(shy, over=over)] == [False, False, True]
    assert "no memories with 63 of its answers" in shy.gates[0].detail
    frank = make_report(lambda q: [Memory("x")], answerer="agent")
    assert all(check.passed for check in gated(frank, over=over))


def reopened(report):
    return open_report(json.loads(report.model_dump_json()), Path("report.json"))


def test_true_gates_reopen_as_they_were():
    report = make_report(score=lambda question: QUESTIONS.index(question) % 3 > 0)
    report.subset = "sample: 64 of 99 questions"
    under = [f"judge={report.overall.judge}", "temporal.recall=1e-7", "task_averaged=0", "judge=1"]
    gated(report, under=under, over=["context_characters.p95=1e12"], baseline=saved(report))
    assert [check.passed for check in reopened(report).gates] == [1, 1, 1, 0, 1, 1]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ({"over": ["2000"]}, "context_characters=2000"),
        ({"over": ["context=1"]}, "Unknown measure"),
        ({"over": ["search_seconds.p99=1"]}, "Unknown statistic"),
        *(({"over": [f"search_seconds={v}"]}, "no limit") for v in ("nan", "inf", "1,500", "-1")),
        ({"under": ["billing=0.5"]}, "Unknown category or metric"),
        ({"under": ["temporal.task_averaged=0.5"]}, "Unknown metric"),
        ({"metrics": ["recall"]}, "needs --locomo-baseline"),
        ({"metrics": ["recal"], "baseline": saved(MAIN)}, "Did you mean 'recall'"),
        ({"metrics": ["coverage"], "baseline": Baseline.read(OLD_BASELINE)}, "has no coverage"),
    ],
)
def test_a_gate_that_cannot_be_meant_is_refused(flags, phrase):
    with pytest.raises(SetupError, match=phrase):
        gated(make_report(), **flags)


def test_a_users_own_category_can_be_gated():
    benchmark = replace(SAMPLE.benchmark, categories=["billing_faq"])
    questions = {q.id: replace(q, category="billing_faq") for q in QUESTIONS}
    dataset = replace(SAMPLE, benchmark=benchmark, questions=questions)
    report = make_report(dataset=dataset)
    checks = gated(report, under=["Billing FAQ=1", "task_averaged=1"], dataset=dataset)
    assert [check.passed for check in checks] == [True, True]


def test_a_gates_line_names_the_level_and_the_sample():
    report = make_report(by_session)
    report.subset = "sample: 64 of 99 questions"
    [check] = gated(report, under=["recall=1"])
    assert check.detail == "1.0000 by session; sample: 64 of 99 questions"


def test_an_obstacle_or_a_mix_voids_every_gate():
    flags = {"under": ["0"], "over": ["answer_words=99"], "baseline": saved(MAIN)}
    report = make_report()
    assert [check.passed for check in gated(report, **flags)] == [True] * 3
    assert {(c.passed, c.detail) for c in gated(report, **flags, obstacle="why")} == {
        (False, "why")
    }
    report.mixed = ["the code changed"]
    assert not any(check.passed for check in gated(report, **flags))
    with pytest.raises(SetupError, match="the code changed"):
        Baseline.of(report)


@pytest.mark.parametrize(
    ("lost", "flags", "passed"),
    [
        (5, {}, True),
        (6, {}, False),
        (5, {"metrics": ["recall"]}, False),
        (20, {"metrics": ["judge"]}, True),
        (20, {"offline": False}, True),
        (2, {"max_drop": "2%"}, False),
    ],
)
def test_a_fall_in_retrieval_fails_though_the_verdicts_stay(lost, flags, passed):
    [check] = gated(make_report(losing(lost)), baseline=saved(MAIN), **flags)
    assert check.passed == passed


def test_a_fall_is_seen_without_sources():
    baseline = saved(make_report(lambda q: without_sources(evidence(q))))
    report = make_report(lambda q: without_sources(losing(8)(q)))
    [check] = gated(report, baseline=baseline)
    assert (check.passed, check.detail.split()[0]) == (False, "coverage")
    assert list(report.baseline.metrics) == ["coverage", "judge"]


@pytest.mark.parametrize(
    ("search", "why"),
    [
        (lambda q: without_sources(evidence(q)), "recall was not measured"),
        (by_session, "recall is by session, and by turn in the baseline"),
    ],
)
def test_recall_cannot_be_dodged_by_changing_the_sources(search, why):
    [check] = gated(make_report(search), baseline=saved(MAIN))
    assert (check.passed, why in check.detail) == (False, True)


def test_a_baseline_file_has_every_score_and_no_text():
    report = make_report(losing(3), score=lambda q: len(q.text) % 4 / 3)
    gated(report, baseline=saved(report), metrics=["judge", "coverage", "ndcg"])
    assert [pairing.count for pairing in report.baseline.metrics.values()] == [54] * 3
    assert report.baseline.flips() == {}
    text = Baseline.of(report).model_dump_json()
    assert "bakery" not in text
    assert "says so" not in text


def test_part_marks_can_fall_while_every_answer_stays_correct():
    report = make_report(score=lambda question: 0.5 if question in QUESTIONS[:9] else 1)
    assert not gated(report, baseline=saved(MAIN))[0].passed


def test_an_older_baseline_gates_the_verdicts_with_a_note():
    report = make_report(lambda question: [Memory("nothing")])
    assert gated(report, baseline=Baseline.read(OLD_BASELINE))[0].passed
    assert "tests only judge" in " ".join(map(str, report.notes))


def test_the_gate_says_how_the_run_differs_from_its_baseline():
    report = make_report(
        run="main", top_k=7, backend_code={"m": "new"}, backend_packages={"a": "1"}
    )
    [check] = gated(report, baseline=saved(make_report(run="main", backend_code={"m": "old"})))
    assert list(map(str, check.differences)) == ["top_k (10 against 7)", "the backend's code"]


@pytest.mark.parametrize(
    ("lost", "max_drop", "passed"), [(0, None, True), (4, None, False), (1, "0.25", True)]
)
def test_a_drop_on_too_few_pairs_to_test_does_not_pass(lost, max_drop, passed):
    asked = {q.id: q if q in QUESTIONS[:4] else replace(q, evidence=()) for q in QUESTIONS}
    dataset = replace(SAMPLE, questions=asked)
    before, report = (make_report(losing(n), dataset=dataset) for n in (0, lost))
    [check] = gated(report, baseline=saved(before), metrics=["recall"], max_drop=max_drop)
    assert (check.passed, "too few pairs" in check.detail) == (passed, not passed)


def test_a_slice_differs_from_its_baseline_in_plain_words():
    report = make_report(
        run="main", dataset=replace(SAMPLE, questions={q.id: q for q in QUESTIONS[1:]})
    )
    [check] = gated(report, baseline=saved(MAIN))
    assert list(map(str, check.differences)) == ["which questions were selected"]


def test_an_agents_baseline_without_memories_gates_the_verdicts():
    before, report = (make_report(lambda question: None, answerer="agent") for _ in range(2))
    gated(report, baseline=saved(before))
    assert list(map(str, report.notes)) == [
        "The baseline has no recall or coverage, so the gate tests only judge. "
        "If this run has more, export it as the baseline."
    ]


def test_a_failed_baseline_has_each_categorys_change_and_the_old_answers():
    report = make_report(score=lambda q: float(q.category not in ("temporal", "adversarial")))
    gated(report, baseline=Baseline.of(MAIN))
    changes = {name: row["judge"].difference for name, row in report.baseline.categories.items()}
    assert changes == dict.fromkeys(report.categories, 0) | {"temporal": -1, "adversarial": -1}
    assert report.baseline.answers["sample-1-adversarial-q027"] == "main says so"
    assert report.baseline.losses == report.categories["temporal"].count


def test_an_offline_comparison_leads_with_recall_and_keeps_the_judges_keys():
    [found] = compare([MAIN, make_report(losing(12))])
    assert list(found.metrics) == ["recall", "coverage", "judge"]
    assert (found.lead.tie, found.lead.wins, found.tie, found.wins) == (False, 12, True, 0)
    [asked] = compare([MAIN, make_report(losing(12))], ["Recall"])
    assert (asked.metric, asked.tie, asked.p_value) == ("recall", False, 2 / 2**12)


def test_recall_at_two_levels_is_not_compared():
    reports = [MAIN, make_report(by_session)]
    assert list(compare(reports)[0].metrics) == ["coverage", "judge"]
    with pytest.raises(SetupError, match="by turn in main, and by session in r"):
        compare(reports, ["recall"])


def test_only_equal_questions_are_compared():
    other = make_report()
    other.questions[0].gold, other.questions[1].question = "Another day", "Another question?"
    assert compare([MAIN, other])[0].count == 52


def test_false_alarms_stay_at_five_percent_over_several_metrics():
    """Each metric alone has about 4% here, so three that were not allowed for would have 11%."""
    dice, metrics = random.Random(0), [Target("overall", m) for m in ("recall", "coverage", "f1")]
    report = make_report()
    for entry in report.questions:
        entry.recall = entry.coverage = entry.f1 = 0.5
    gate, alarms = NoDrop(Baseline.of(report), metrics), 0
    for _ in range(300):
        for entry in report.questions:
            entry.recall, entry.coverage, entry.f1 = dice.choices([0, 0.25, 0.75, 1], k=3)
        alarms += not gate.check(report).passed
    assert 3 <= alarms <= 18


def test_a_gate_says_if_it_rests_on_few_of_the_questions():
    report = make_report()
    for entry in report.questions[1:]:
        entry.recall = None
    [check] = gated(report, under=["recall=0.9"])
    assert "only 1 of 54 questions have recall" in check.detail
    assert "session_recall" in check.detail


def test_an_unmeasured_recall_says_what_to_add():
    report = make_report(lambda q: without_sources(evidence(q)))
    assert "give the memories sources" in gated(report, under=["recall=0"])[0].detail
    for entry in report.questions:
        entry.evidence = []
    assert "add evidence" in gated(report, under=["recall=0"])[0].detail


def test_a_gain_has_no_p_value_of_a_drop():
    [check] = gated(make_report(), baseline=saved(make_report(losing(12))))
    assert (check.passed, "p =" in check.detail) == (True, False)


def test_a_package_that_only_one_run_saw_is_no_difference():
    before = make_report(run="main", backend_packages={"a": "1", "b": "1"})
    report = make_report(run="main", backend_packages={"a": "2", "c": "1"})
    [check] = gated(report, baseline=saved(before))
    assert list(map(str, check.differences)) == ["backend_packages.a (1 against 2)"]
    assert compare([before, report])[0].ruler_differences == ["backend_packages.a (1 against 2)"]


def test_a_reopened_gate_keeps_its_figures():
    report = make_report(losing(6), top_k=4)
    gated(report, under=["recall=0.5"], over=["answer_words=2"], baseline=saved(MAIN))
    floor, ceiling, drop = reopened(report).gates
    assert (floor.scope, floor.minimum, floor.value) == ("overall", 0.5, report.overall.recall)
    assert (ceiling.measure, ceiling.maximum, ceiling.value) == ("answer_words", 2, 3)
    recall = drop.tests[0]
    assert (recall.metric, recall.passed, recall.lost) == ("recall", False, 6)
    assert reopened(report).baseline.metrics["recall"].other == 1
    assert ("top_k", "10", "4") in drop.differences


def test_a_flaw_is_repeated_by_gates_and_by_gates_against_its_baseline():
    flawed = make_report()
    flawed.notes += [Note.flaw("refused", "3 calls were refused."), Note.warning("other", "no.")]
    assert gated(flawed, under=["judge=0"])[0].detail == "1.0000; 3 calls were refused"
    report = make_report()
    [check] = gated(report, baseline=saved(reopened(flawed)))
    assert check.passed
    assert check.detail.endswith("; in the baseline, 3 calls were refused")
    assert saved(report).flaws == []


def falling_in(category, gaining=()):
    """Recall falls by a half in one category, and rises by as much in those that gain."""
    before, report = make_report(), make_report()
    for old, new in zip(before.questions, report.questions, strict=True):
        old.recall = 0.5
        new.recall = 0 if new.category == category else 1 if new.category in gaining else 0.5
    return saved(before), report


@pytest.mark.parametrize(
    ("metrics", "failed"),
    [
        (["recall"], []),
        (["Multi-hop.recall"], ["multi_hop"]),
        (["temporal.recall", "overall.recall"], []),
        (["each.recall"], ["multi_hop"]),
        (["each.judge"], []),
    ],
)
def test_a_fall_in_one_category_is_not_hidden_by_a_gain_in_another(metrics, failed):
    baseline, report = falling_in("multi_hop", gaining=["single_hop"])
    [check] = gated(report, baseline=baseline, metrics=metrics)
    assert [test.scope for test in check.tests if not test.passed] == failed
    assert check.passed == (not failed)
    assert check.detail.startswith("multi_hop.recall by turn -0.5000") == bool(failed)


def test_each_is_the_categories_that_count_and_any_other_can_be_named():
    baseline, report = falling_in("adversarial")
    [check] = gated(report, baseline=baseline, metrics=["each.recall", "temporal.recall"])
    assert [test.scope for test in check.tests] == [*report.categories][:4]
    assert check.passed
    assert not gated(report, baseline=baseline, metrics=["adversarial.recall"])[0].passed


def test_a_named_category_must_be_selected():
    rest = {q.id: q for q in QUESTIONS if q.category != "temporal"}
    report = make_report(dataset=replace(SAMPLE, questions=rest))
    [check] = gated(report, baseline=saved(MAIN), metrics=["temporal.recall"])
    assert (check.passed, check.detail) == (False, "no question of temporal was selected")
    with pytest.raises(SetupError, match="Did you mean 'temporal'"):
        gated(report, baseline=saved(MAIN), metrics=["temporl.recall"])


def test_one_unclean_question_fails_the_gate_with_no_tolerance():
    report = make_report()
    assert "nothing is forbidden" in gated(report, under=["clean=1"])[0].detail
    for clean, passed in [(1, True), (0, False)]:
        report.questions[0].clean, report.questions[1].clean = 1, clean
        report.add_up()
        assert gated(report, under=["clean=1"])[0].passed == passed


def test_the_clean_gate_covers_the_categories_that_the_score_leaves_out():
    report = make_report()
    for entry in report.questions:
        entry.clean = float(report.counts(entry.category))
    report.add_up()
    assert not gated(report, under=["clean=1"])[0].passed


@pytest.mark.parametrize(("unmeasured", "remarks"), [(5, 0), (6, 1)])
def test_a_gate_remarks_once_under_nine_in_ten_have_its_metric(unmeasured, remarks):
    report = make_report()
    for entry in report.questions[:unmeasured]:
        entry.coverage = None
    assert len(gated(report, under=["coverage=0"])[0].remarks) == remarks


def test_a_gain_is_never_past_the_allowed_drop():
    assert gated(make_report(), baseline=saved(make_report(losing(12))), max_drop="1%")[0].passed


@pytest.mark.parametrize(("known", "enough"), [(27, True), (26, False)])
def test_a_baseline_needs_half_of_the_selected_questions(known, enough):
    counting = list(filter(SAMPLE.benchmark.counts, QUESTIONS))
    before = make_report(dataset=replace(SAMPLE, questions={q.id: q for q in counting[:known]}))
    gates = Gates.parse(SAMPLE, [], [], saved(before), None, [], offline=True)
    with nullcontext() if enough else pytest.raises(SetupError, match="26 of the 54"):
        gates.require_overlap(QUESTIONS)


@pytest.mark.parametrize(("metrics", "testable"), [(["recall"], True), (["recall", "hit"], False)])
def test_more_tests_need_more_pairs(metrics, testable):
    asked = {q.id: q if q in QUESTIONS[:5] else replace(q, evidence=()) for q in QUESTIONS}
    before, report = (
        make_report(losing(n), dataset=replace(SAMPLE, questions=asked)) for n in (0, 1)
    )
    assert gated(report, baseline=saved(before), metrics=metrics)[0].passed == testable


def test_an_incomplete_run_passes_no_gate_and_makes_no_baseline():
    report = make_report()
    report.questions[0].correct, report.questions[0].error = None, "The judge timed out."
    report.add_up()
    assert [(c.passed, c.obstacle) for c in gated(report, under=["0"])] == [
        (False, "the run is incomplete")
    ]
    with pytest.raises(SetupError, match="incomplete"):
        Baseline.of(report)
    assert compare([MAIN, report], ["recall"])[0].count == 53


def test_a_small_fall_on_every_question_is_a_drop():
    report = make_report()
    for entry in report.questions:
        entry.recall = 0.98
    assert not gated(report, baseline=saved(MAIN))[0].passed
