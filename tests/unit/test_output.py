"""What a run says in the terminal and in a job's summary."""

from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from invented import report
from pytest_locomo._analysis.report import Usage
from pytest_locomo._hooks.progress import describe
from pytest_locomo._notes import Note
from pytest_locomo._render import gates, markdown, terminal
from pytest_locomo._render.outline import Block
from pytest_locomo._run.status import Status
from reports import QUESTIONS, against, evidence, make_report, without_sources


def lines(made, **keywords):
    blocks = terminal.summary(made, Block(command="report.html"), **keywords)
    return [text for text, _ in terminal.render(blocks)]


def said(made, **keywords):
    return " ".join(" ".join(lines(made, **keywords)).split())


def missing(*categories):
    return lambda question: () if question.category in categories else evidence(question)


def regressed(**flags):
    return against(make_report(run="main"), make_report(missing("temporal"), top_k=4), **flags)


def test_an_offline_run_follows_recall_whatever_the_judge_said():
    made = make_report(missing("temporal"), lambda question: question.category == "temporal")
    assert lines(made)[0] == "r, top 10, offline: recall 74.1% (95% interval 61.1 to 83.9)"
    assert "adversarial 10 100.0 - (not in overall) Most is lost in temporal." in said(made)
    assert "accuracy" not in said(made)
    assert "Answers (%)" in lines(made, detailed=True)


def test_without_sources_the_headline_is_coverage_beside_its_floor():
    title = lines(make_report(lambda question: without_sources(evidence(question))))[0]
    assert title.startswith("r, top 10, offline: coverage ")
    assert "; random " in title


def test_a_judged_run_keeps_accuracy_f1_and_bleu_by_category():
    text = said(report("r", range(0, 100, 2), cost=4.0))
    assert "accuracy F1 BLEU billing 50 100.0 50.0 25.0 shipping 50 0.0 50.0 25.0" in text
    assert "Cost $1.00." in text


def test_a_cost_that_is_partly_known_is_given_with_what_it_lacks():
    made = report("r", (), cost=4.0)
    made.usage["judge"] = Usage(calls=1, cached_calls=0, input_tokens=9, output_tokens=1, cost=None)
    assert "Cost $1.00, and unknown for judge." in said(made)


@pytest.mark.parametrize(
    ("floor", "over", "line"),
    [
        ("recall=0.7", None, "Gate passed: recall 74.1% is at least 70%."),
        ("recall=0.741", None, "Gate failed: recall 74.074% is under 74.1%."),
        ("temporal.recall=0.5", None, "Gate failed: temporal recall 0.0% is under 50%."),
        (None, "search_seconds.p95=0.001", "Gate failed: p95 search 0.01 s is over 0.001 s."),
    ],
)
def test_a_gate_is_a_sentence(floor, over, line):
    made = make_report(missing("temporal"))
    against(None, made, *filter(None, [floor]), over=list(filter(None, [over])))
    assert gates.line(made.gates[0], made) == line


def test_a_baseline_of_another_release_says_so():
    before, now = (make_report(pytest_locomo=version) for version in ("0.2.0", "0.3.0"))
    assert "This plugin was 0.2.0, and is 0.3.0." in said(against(before, now))


def test_a_failed_baseline_tells_the_fall_its_cause_and_three_questions():
    text = said(regressed())
    assert (
        "Gate failed: recall fell 25.9 points from main (14 questions lost evidence, none gained). "
        "Most in temporal. It fails on coverage too."
    ) in text
    assert "Top k was 10, and is 4." in text
    assert (text.count("MISSED"), "p = " in text) == (3, False)
    assert "one-sided p = " in said(regressed(), detailed=True)


def test_a_failed_category_is_named():
    assert "temporal recall fell 100.0 points" in said(regressed(metrics=["each.recall"]))


def test_the_jobs_summary_shows_lost_evidence_before_its_fold():
    html = MarkdownIt().enable("table").render(markdown.summary(regressed()))
    shown, folded = html.split("<details>")
    assert "14 questions lost evidence</h3>" in shown
    assert evidence(QUESTIONS[0])[0].text in shown
    assert "accuracy" not in shown
    assert "one-sided p = " in folded


@pytest.mark.parametrize("categories", [2, 10, 40])
def test_a_summary_fits_a_screen_and_keeps_its_warnings(categories):
    def spread_out(number, entry):
        entry.category = f"category_{number % categories}"

    notes = [Note.remark(f"Remark {n}. " * 10) for n in range(9)]
    made = report("r", range(70), change=spread_out, notes=[*notes, Note.warning("cut", "mind.")])
    assert len(lines(made)) <= 23
    assert "There are more notes: locomo show r Warning: mind." in said(made)
    assert "Remark 8." in said(made, detailed=True)


def test_one_fault_is_said_once_however_it_is_worded():
    def fail(number, entry):
        entry.correct, entry.error = None, f"search failed: KeyError: 'turn {number}'"

    made = report("r", (), count=1000, change=fail)
    for text in (said(made), markdown.summary(made)):
        assert text.count("KeyError") == 1
        assert "and 999 more" in text
    assert len(lines(made)) < 8


def test_progress_names_the_headline():
    counts = dict.fromkeys(("ingested", "to_ingest", "finished", "selected"), 2)
    status = Status(**counts, accuracy=0.573, seconds_left=None, is_limited=False, dollars=0)
    assert describe(status) == "locomo: questions 2/2, accuracy so far 57.3%"
    assert "so far" not in describe(replace(status, accuracy=None))
