"""From results to a report, and back from its file."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from fakes.models import SAMPLE
from pytest_locomo import Memory
from pytest_locomo._analysis.causes import cause_of, count_causes
from pytest_locomo._analysis.report import open_report
from pytest_locomo._analysis.summary import summarise
from pytest_locomo._errors import SetupError
from pytest_locomo._model import Marking, Record
from pytest_locomo._render import markdown, terminal
from pytest_locomo._render.outline import labels
from reports import QUESTIONS, TURNS, evidence, make_report, without_sources

STORED = Path(__file__).parents[1] / "stored/format-1/report.json"


def said(report):
    lines = terminal.render(terminal.summary(report, detailed=True))
    return " ".join(" ".join(text for text, _ in lines).split())


def reopened(report, edit=lambda document: None):
    document = json.loads(report.model_dump_json())
    edit(document)
    return open_report(document, Path("report.json"))


def first_turn(question):
    return [TURNS[question.conversation]["D1:2"]]


def test_a_report_reopens_as_it_was():
    report = make_report(score=lambda question: len(question.text) % 3 / 2, max_context=None)
    assert reopened(report).model_dump_json() == report.model_dump_json()


def test_a_report_of_the_first_release_opens_whole():
    stated = json.loads(STORED.read_bytes())
    report = open_report(stated, STORED)
    assert report.warnings == []
    assert report.overall.model_dump(mode="json").items() >= stated["overall"].items()
    assert "overall 27" in said(report)


def test_a_damaged_report_is_refused():
    with pytest.raises(SetupError, match="is damaged"):
        reopened(make_report(), lambda document: document.update(settings=7))


def test_only_the_conversations_of_begun_questions_are_read_and_each_once():
    class Counting(dict):
        def __getitem__(self, key):
            read.append(key)
            return super().__getitem__(key)

    read, dataset = [], replace(SAMPLE, conversations=Counting(SAMPLE.conversations))
    records = [Record(question=question) for question in QUESTIONS]
    assert not summarise("r", dataset, records, SAMPLE.provenance).complete
    assert read == []
    make_report(dataset=dataset)
    assert read == ["sample-1", "sample-2"]


def test_one_memory_that_names_a_session_lifts_nothing():
    def search(question):
        return evidence(question)[:1]

    report = make_report(lambda q: [*search(q), Memory("x", sources=["session_5"])])
    assert report.retrieval_level == "turn"
    assert report.overall.recall == make_report(search).overall.recall
    assert "name only sessions" in str(report.warnings[0])


@pytest.mark.parametrize("sources", [list(TURNS["sample-1"]), [f"session_{n}" for n in range(9)]])
def test_a_memory_that_says_nothing_and_cites_everything_scores_nothing(sources):
    report = make_report(lambda question: [Memory("nothing", sources=sources)])
    assert (report.overall.recall, report.overall.coverage) == (0, 0)
    assert "are not counted" in str(report.warnings[0])


def test_the_whole_conversation_may_cite_every_turn():
    def whole(question):
        turns = TURNS[question.conversation]
        return [Memory("\n".join(memory.text for memory in turns.values()), sources=list(turns))]

    report = make_report(whole, selective=False)
    assert (report.overall.recall, report.warnings) == (1, [])


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        (evidence, "retrieved but answered wrongly"),
        (lambda q: without_sources(evidence(q)), "retrieved but answered wrongly"),
        (lambda q: without_sources(first_turn(q)), "evidence not retrieved"),
        (lambda q: [Memory("They chatted.", sources=q.evidence)], "evidence not retrieved"),
        (lambda q: None, "unknown"),
    ],
)
def test_causes_go_by_the_text(search, cause):
    causes = make_report(search, score=lambda question: 0).causes
    assert causes[cause] + causes.get("did not decline", 0) >= 62


def test_a_memory_that_lost_only_its_fact_is_not_retrieved():
    def search(question):
        return [replace(m, text=m.text.replace("Harbour ", "")) for m in evidence(question)]

    street = make_report(search, score=lambda question: 0).questions[1]
    assert (street.recall, street.fact_lost) == (1, ["D1:3"])
    assert street.cause == "evidence not retrieved"


def test_the_job_summary_says_how_to_make_the_run_again():
    report = make_report()
    assert "Run on" not in markdown.summary(report)
    report.date, report.commit = datetime(2026, 1, 2, 3, 4, tzinfo=UTC), "abc1234"
    report.command = "pytest -k 'a or b'"
    ending = "2026-01-02 03:04 UTC, at commit abc1234, by:\n\n` pytest -k 'a or b' `\n"
    assert ending in markdown.summary(reopened(report))


def test_what_was_not_stored_is_the_cause():
    record = Record(question=QUESTIONS[0], memories=(), correct=False, not_stored=("D1:1",))
    report = summarise("r", SAMPLE, [record], SAMPLE.provenance)
    assert report.causes == {"not stored": 1}
    assert "Of 1 missed evidence turn, 1 were not stored" in said(report)


def test_an_agent_without_memories_has_no_retrieval_and_no_warning():
    report = make_report(lambda question: (), answerer="agent", top_k=None)
    assert (report.retrieval_level, report.overall.coverage, report.warnings) == (None, None, [])
    assert "agent" in labels(report)


def test_an_agent_cannot_lift_its_recall_by_showing_only_its_good_memories():
    report = make_report(lambda q: evidence(q) if q is QUESTIONS[0] else None, answerer="agent")
    assert report.overall.recall == 1 / 54
    assert "no memories with 63 of 64 answers" in said(report)


def test_a_control_is_labelled_and_not_warned_about():
    report = make_report(lambda question: (), control=True)
    assert (labels(report), report.warnings) == (["control"], [])


def test_part_marks_are_averaged_and_narrow_the_interval():
    halves = make_report(score=lambda question: 0.5).overall
    verdicts = make_report(score=lambda question: QUESTIONS.index(question) % 2).overall
    assert halves.judge == 0.5
    assert verdicts.judge_interval[0] + 0.1 < halves.judge_interval[0] < 0.5


def test_a_benchmark_may_average_its_categories_and_show_abstentions_alone():
    flags = dict.fromkeys(("task_averaged", "abstentions_alone", "all_evidence"), True)
    benchmark = replace(SAMPLE.benchmark, title="Other", category_ids={}, uncounted=(), **flags)
    report = make_report(
        lambda question: evidence(question)[:1],
        score=lambda question: float(question.gold is None),
        dataset=replace(SAMPLE, benchmark=benchmark),
    )
    assert (report.overall.judge, report.overall.task_averaged) == (10 / 64, 1 / 5)
    assert report.overall.recall_all == sum(len(q.evidence) == 1 for q in QUESTIONS) / 64
    text = said(reopened(report))
    assert "abstention 10 100.0" in text
    assert "the mean of the categories: 20.0%" in text
    assert "Other's official recall_all" in text


@pytest.mark.parametrize(("judge", "warned"), [("lexical", True), ("lenient", False)])
def test_long_answers_that_only_rules_accepted_get_a_warning(judge, warned):
    report = make_report(run="long" * 501, judge=judge)  # The name is in each answer.
    assert any("rewards length" in str(note) for note in report.notes) == warned


@pytest.mark.parametrize(
    ("search", "settings", "headline"),
    [
        (evidence, {}, "recall"),
        (lambda q: without_sources(evidence(q)), {}, "coverage"),
        (evidence, {"judge": "lenient"}, "judge"),
        (evidence, {"answerer": "model"}, "judge"),
    ],
)
def test_the_headline(search, settings, headline):
    assert make_report(search, **settings).headline == headline


def test_causes_count_what_the_headline_lost():
    def search(question):
        return evidence(question)[:1] if question.category == "multi_hop" else []

    report = make_report(search, score=lambda question: question.category != "temporal")
    counting = [entry for entry in report.questions if report.counts(entry.category)]
    by_recall, by_judge = count_causes(report), count_causes(report, "judge")
    assert by_recall["overall"].total() == sum(entry.recall < 1 for entry in counting)
    assert set(by_recall["multi_hop"]) == {"partly retrieved"}
    assert by_recall["adversarial"] == {"evidence not retrieved": 10}
    assert by_judge["overall"] == by_judge["temporal"] == by_recall["temporal"]


def test_a_question_has_its_day_its_rubric_and_what_came_back():
    day = datetime(2024, 5, 1)
    marked = replace(QUESTIONS[0], time=day, _marking=Marking(items=("Oslo", "in May")))
    records = [
        Record(question=marked, correct=True, score=0.5, items=[(1, "Named."), (0, "No date.")]),
        Record(question=replace(QUESTIONS[1], gold=None, evidence=()), correct=False, memories=()),
        *(
            Record(question=q, correct=False, clean=False, unwanted=f'forbidden text: "{q.id}"')
            for q in QUESTIONS[2:4]
        ),
    ]
    report = reopened(summarise("r", SAMPLE, records, SAMPLE.provenance))
    first, _, unclean, _ = report.questions
    assert first.asked_at == day
    assert dict(first.rubric[1]) == {"text": "in May", "mark": 0, "reason": "No date."}
    assert (unclean.clean, report.overall.clean, unclean.id in unclean.cause) == (0, 0, True)
    assert report.causes == {"forbidden text": 2, "did not decline": 1}


def test_the_mean_of_the_categories_leaves_out_those_that_do_not_count():
    report = make_report(score=lambda question: question.category in ("temporal", "adversarial"))
    assert report.overall.task_averaged == 1 / 4


@pytest.mark.parametrize(
    ("coverage", "cause"),
    [
        (0.39, "evidence not retrieved"),
        (0.4, "partly retrieved"),
        (0.66, "partly retrieved"),
        (0.67, None),
    ],
)
def test_how_much_coverage_counts_as_found(coverage, cause):
    entry = make_report().questions[0].model_copy(update={"coverage": coverage})
    assert cause_of(entry, "coverage") == cause
