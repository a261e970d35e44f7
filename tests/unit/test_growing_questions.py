"""A baseline of a team's own questions, which are then added to, edited and deleted."""

import json

import pytest

from pytest_locomo._analysis.baseline import Baseline, as_report, match_questions
from pytest_locomo._analysis.comparison import compare
from pytest_locomo._analysis.gate import Gates
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._errors import SetupError
from reports import make_report


def session(day, text):
    messages = [{"role": "user", "content": text}, {"role": "assistant", "content": "Noted."}]
    return {
        "user_id": "ana",
        "session_id": f"s{day}",
        "date": f"2024-01-{day:02}",
        "messages": messages,
    }


def row(number, **more):
    asked = {"question": f"What is in locker {number}?", "answer": f"Parcel {number}"}
    return {"user_id": "ana", "category": "lockers", "after": "s1", **asked, **more}


LOGS = [session(1, "The lockers are full of parcels.")]
ROWS = [row(number) for number in range(40)]
BROKEN = {own["question"] for own in ROWS[:8]}


@pytest.fixture
def run(tmp_path):
    def run(rows, logs=LOGS, wrong=(), baseline=None, select=lambda question: True):
        for name, lines in (("logs.jsonl", logs), ("questions.jsonl", rows)):
            (tmp_path / name).write_text("\n".join(map(json.dumps, lines)))
        dataset = read_dataset(tmp_path / "logs.jsonl", questions=tmp_path / "questions.jsonl")
        report = make_report(lambda q: None, lambda q: q.text not in wrong, dataset=dataset)
        report.questions = list(filter(select, report.questions))
        report.add_up()
        if baseline:
            baseline.require_same_scale(report.settings)
            gates = Gates.parse(dataset, [], [], baseline, None, [], offline=False)
            gates.require_overlap(list(dataset.questions.values()))
            gates.apply(report, None)
        return report

    return run


def saved(report):
    return Baseline.model_validate_json(Baseline.of(report).model_dump_json())


def test_a_row_inserted_at_the_top_shifts_no_pair(run):
    wrong = {own["question"] for own in ROWS[::2]}
    report = run([row(99), *ROWS], wrong=wrong, baseline=saved(run(ROWS, wrong=wrong)))
    [check] = report.gates
    assert (check.passed, report.baseline.count, report.baseline.flips()) == (True, 40, {})
    assert check.remarks == ["1 new question gated only on what is forbidden"]
    assert report.warnings == []


def test_a_drop_still_fails_and_is_named_by_todays_ids(run):
    report = run([row(99), *ROWS], wrong=BROKEN, baseline=Baseline.of(run(ROWS)))
    lost = [entry.id for entry in report.questions if entry.question in BROKEN]
    assert not report.gates[0].passed
    assert report.baseline.lost == list(report.baseline.answers) == lost


@pytest.mark.parametrize(
    "edit",
    [
        lambda own: None,
        lambda own: own | {"question": own["question"] + " Please."},
        lambda own: own | {"answer": "Anything"},
    ],
)
def test_editing_away_the_failing_questions_is_said_aloud(run, edit):
    logs = [*LOGS, session(2, "One more parcel.")]
    rows = [*filter(None, map(edit, ROWS[:8])), *ROWS[8:]]
    report = run(rows, logs, wrong=BROKEN, baseline=saved(run(ROWS, logs)))
    assert "8 questions of the baseline edited or deleted" in report.gates[0].detail
    assert [note.label for note in report.warnings] == ["questions changed"]


@pytest.mark.parametrize(
    "change",
    [{"category": "other"}, {"evidence": "full of parcels"}, {"forbidden": "x"}, {"after": ""}],
)
def test_a_relabelled_question_stays_paired_and_is_counted(run, change):
    rows = [*(own | change for own in ROWS[:8]), *ROWS[8:]]
    [check] = run(rows, wrong=BROKEN, baseline=saved(run(ROWS))).gates
    assert not check.passed
    assert check.remarks == ["8 questions with another category, evidence, date or forbidden text"]


def test_questions_stay_paired_when_their_history_grows(run):
    rows = [own | {"after": ""} for own in ROWS[:8]] + ROWS[8:]
    logs = [*LOGS, session(2, "Thanks!")]
    [check] = run(rows, logs, wrong=BROKEN, baseline=saved(run(rows))).gates
    assert (check.passed, check.remarks) == (False, ["the history grew for 8 questions"])


def test_another_owner_shares_no_question(run):
    rows, logs = ([own | {"user_id": "ben"} for own in rows] for rows in (ROWS, LOGS))
    with pytest.raises(SetupError, match="has 0 of the 40"):
        run(rows, logs, baseline=saved(run(ROWS)))


def test_a_deselected_question_is_not_called_deleted(run):
    report = run(ROWS, baseline=saved(run(ROWS)), select=lambda e: e.question not in BROKEN)
    assert (report.gates[0].remarks, report.warnings) == ([], [])


def test_a_question_that_stands_twice_is_paired_twice(run):
    rows = [*ROWS, ROWS[0]]
    assert run(rows, baseline=saved(run(rows))).baseline.count == 41


def test_a_released_baseline_still_needs_the_same_questions(run):
    released = saved(run(ROWS)).model_copy(update={"fingerprints": {}})
    assert run(ROWS, baseline=released).gates[0].passed
    with pytest.raises(SetupError, match="make a new baseline"):
        run([row(99), *ROWS], baseline=released)


def test_the_file_holds_no_text(run):
    text = Baseline.of(run(ROWS)).model_dump_json()
    assert ("in locker" in text, "arcel" in text) == (False, False)


def test_two_baselines_are_compared_on_their_unchanged_questions(run):
    later = run([row(99), *ROWS[:-1]], wrong=BROKEN)
    reports = [as_report(saved(run(ROWS)), "a"), as_report(saved(later), "b")]
    match_questions(reports)
    [found] = compare(reports)
    assert (found.count, found.wins, found.losses) == (39, 8, 0)
