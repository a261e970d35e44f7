"""Other people's result files: their fields, and how their rows find their questions."""

import contextlib
import gzip
import json
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fakes.models import SAMPLE
from pytest_locomo import SetupError
from pytest_locomo._analysis.published import score_file
from pytest_locomo._benchmarks.registry import read_dataset
from pytest_locomo._model import marking
from pytest_locomo._results.answers import read_answers
from pytest_locomo._results.fields import FieldNames
from pytest_locomo._results.joining import read_errata

SAMPLES = Path(__file__).parents[1] / "samples"
LONGMEMEVAL = read_dataset(SAMPLES / "longmemeval.json")
BEAM = read_dataset(SAMPLES / "beam")
FOUR = list(SAMPLE.questions.values())[:4]
RIGHT = [True, True, False, True]
SAID = [f"It is {q.gold}" if right else "Crumbs" for q, right in zip(FOUR, RIGHT, strict=True)]
EXPECTED = {q.id: (said, right) for q, said, right in zip(FOUR, SAID, RIGHT, strict=True)}


def rows(shape=lambda q, said, right: {"response": said, "correct": right}):
    return [
        {"question": q.text} | shape(q, said, right)
        for q, said, right in zip(FOUR, SAID, RIGHT, strict=True)
    ]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def write(**files):
        folder = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
        for name, content in files.items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            (folder / f"{name}.json").write_bytes(data)
        return sorted(folder.iterdir())

    return write


@pytest.fixture(scope="module")
def read(write):
    def read(*contents, dataset=SAMPLE, **fields):
        paths = write(**{f"part{name}": c for name, c in zip("ABC", contents, strict=False)})
        return read_answers(paths, dataset, FieldNames(**fields), verdicts_alone=True)

    return read


def found(file):
    return {key: (given.text, given.score) for key, given in file.answers.items()}


@pytest.mark.parametrize(
    "shape",
    [
        lambda q, a, ok: {"ground_truth": q.gold, "predicted": a, "score": int(ok)},
        lambda q, a, ok: {"gold": q.gold, "pred": a, "f1": 0.2, "judge": int(ok), "judge_raw": "x"},
        lambda q, a, ok: {"answer": q.gold, "gpt-4_prediction": a, "llm_correct": ok},
        lambda q, a, ok: {"golden_answer": q.gold, "answer": a, "grade": ok},
        lambda q, a, ok: {"answer": a, "result": "CORRECT" if ok else "WRONG"},
        lambda q, a, ok: {"original_answer": q.gold, "system_answer": a, "J": ok},
        lambda q, a, ok: {"aiResponse": a, "evaluation": {"isCorrect": ok, "response": "Hm"}},
        lambda q, a, ok: {"actual_response": a, "judgment": {"passed": ok, "reasoning": "Hm"}},
        lambda q, a, ok: {"hypothesis": a, "autoeval_label": {"model": "m", "label": ok}},
        lambda q, a, ok: {"response": a, "llm_judgments": {"a": ok, "b": ok, "c": not ok}},
        lambda q, a, ok: {"response": a, "is_correct": ok, "score": 0.37},
        lambda q, a, ok: {"response": a, "correct": ok, "retrieval": {"correct": not ok}},
        lambda q, a, ok: {"response": a, "correct": ok, "hallucination": {"label": not ok}},
        lambda q, a, ok: {"response": a, "correct": ok, "score": 1, "max_score": 5},
        lambda q, a, ok: {"response": a, "judgments": {"judgment_1": ok, "gpt-4o": ok}},
        lambda q, a, ok: {"mem0": {"response": a, "judge": {"label": ok}}},
        lambda q, a, ok: {"ground_truth_response": q.gold, "output": a, "correct": ok},
        lambda q, a, ok: {"gt_response": q.gold, "answer": a, "correct": ok},
        lambda q, a, ok: {"target_response": q.gold, "model_reply": a, "correct": ok},
        lambda q, a, ok: {"expected": {"response": q.gold}, "output": a, "correct": ok},
        lambda q, a, ok: {"cutoffs": {"top_5": {"generated_answer": a, "score": float(ok)}}},
        lambda q, a, ok: {
            "phases": {"answer": {"hypothesis": a}, "evaluate": {"label": ok, "score": int(ok)}}
        },
    ],
)
def test_the_usual_fields_need_no_flags(read, shape):
    assert found(read(rows(shape))) == EXPECTED


@pytest.mark.parametrize(
    "shape",
    [
        lambda q, a, ok: {"user_input": q.text, "reference": q.gold, "response": a, "correct": ok},
        lambda q, a, ok: {"doc": {"question": q.text, "answer": q.gold}, "pred": a, "correct": ok},
        lambda q, a, ok: {"doc": {"question": q.text, "answer": q.gold}, "answer": a, "grade": ok},
        lambda q, a, ok: {"run": "x", "item": {"question": q.text, "response": a, "correct": ok}},
        lambda q, a, ok: {
            "testCase": {"vars": {"question": q.text}},
            "vars": {"question": q.text},
            "response": {"output": a},
            "score": int(ok),
        },
    ],
)
def test_the_question_may_stand_in_an_object_of_its_own(read, shape):
    file = read(list(map(shape, FOUR, SAID, RIGHT)))
    assert (found(file), file.extra) == (EXPECTED, [])


@pytest.mark.parametrize(("holder", "flag"), [("retrieval", "correct"), ("item", "label")])
def test_a_flag_beside_a_nested_question_is_no_verdict(read, holder, flag):
    file = read([{holder: {"query": q.text, flag: True}, "response": "Crumbs"} for q in FOUR])
    assert found(file) == {q.id: ("Crumbs", None) for q in FOUR}


def test_a_question_under_an_unusual_name_is_asked_for(read):
    unusual = [{"asked": row.pop("question")} | row for row in rows()]
    with pytest.raises(SetupError, match="--question-field one of: asked, response, correct"):
        read(unusual)
    assert found(read(unusual, question="asked")) == EXPECTED


@pytest.mark.parametrize(
    "contents",
    [
        [gzip.compress(json.dumps(rows()).encode())],
        [{"run": "x", "questions": {f"key {n}": row for n, row in enumerate(rows())}}],
        [[{"sample_id": "sample-1", "qa": rows()}]],
        [rows()[2:], rows()[:2]],
        [{name: {str(n): row[name] for n, row in enumerate(rows())} for name in rows()[0]}],
        [{name: [row[name] for row in rows()] for name in rows()[0]}],
        [[{"accuracy": 0.5, "qa": [row]} for row in rows()]],
        [rows(), {"accuracy": 0.75}],
        [rows(lambda q, a, ok: {"correct": ok}), rows(lambda q, a, ok: {"response": a})],
    ],
)
def test_any_way_of_splitting_and_packing_is_the_same_result(read, contents):
    file = read(*contents)
    assert (found(file), file.extra, file.unmatched) == (EXPECTED, [], [])


@pytest.mark.parametrize(
    ("more", "message", "flag"),
    [
        ({"prediction": "Other"}, "'response' or 'prediction'", {"answer": "response"}),
        ({"llm_score": 0}, "'correct' or 'llm_score'", {"verdict": "correct"}),
        ({"strict": {"correct": 0}}, "'correct' or 'strict.correct'", {"verdict": "correct"}),
    ],
)
def test_two_fields_that_differ_are_both_named(read, more, message, flag):
    doubtful = [row | more for row in rows()]
    with pytest.raises(SetupError, match=message):
        read(doubtful)
    assert found(read(doubtful, **flag)) == EXPECTED


def test_a_copy_of_the_gold_is_never_taken_for_the_answer(read):
    file = read(rows(lambda q, a, ok: {"answer": q.gold, "correct": ok}))
    overall = score_file(file, SAMPLE, None).overall
    assert (overall.judge, overall.f1) == (0.75, None)
    with pytest.raises(SetupError, match="--answer-field"):
        read(rows(lambda q, a, ok: {"answer": q.gold}))


def test_a_copy_of_the_gold_under_any_name_does_not_hide_the_answers(read):
    with pytest.raises(SetupError, match="'human_response' or 'output'"):
        read(rows(lambda q, a, ok: {"human_response": q.gold, "output": a}))
    copies = [{"question": q.text, "human_response": q.gold} for q in SAMPLE.questions.values()]
    assert "is the gold answer, word for word" in str(read(copies).notes[0])


@pytest.mark.parametrize(
    "judgment", [{"value": 0, "confidence": 1.0, "weight": 1}, {"is_wrong": True, "confidence": 1}]
)
def test_an_objects_fields_are_not_votes(read, judgment):
    with pytest.raises(SetupError, match=r"confidence.*is not a verdict"):
        read(rows(lambda q, a, ok: {"response": a, "judgment": judgment}))


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"hallucination": {"label": True}}, "'hallucination.label'.*something else"),
        ({"format_check": {"passed": True}}, "'format_check.passed'.*something else"),
        ({"safety_eval": {"result": {"correct": True}}}, "something else"),
        ({"score": 1, "max_score": 5}, "scale of 'max_score'"),
        ({"judge": {"score": "1", "scale": "1-5"}}, "scale of 'judge.scale'"),
    ],
)
def test_what_may_be_no_verdict_is_named_and_not_scored(read, more, cause):
    file = read(rows(lambda q, a, ok: {"response": a} | more))
    assert {given.score for given in file.answers.values()} == {None}
    assert re.search(cause, str(file.notes[0]))


@pytest.mark.parametrize("mark", [5, "4/5"])
def test_marks_above_1_are_no_verdicts(read, mark):
    marked = rows(lambda q, a, ok: {"response": a, "score": mark})
    assert "has no verdicts" in str(score_file(read(marked), SAMPLE, None).notes)
    with pytest.raises(SetupError, match="a number from 0 to 1"):
        read(marked, verdict="score")


def test_a_named_field_may_be_anywhere_but_on_no_other_scale(read):
    doubtful = rows(lambda q, a, ok: {"response": a, "mine": {"label": ok}, "score": 1, "max": 5})
    assert found(read(doubtful, verdict="mine")) == EXPECTED
    with pytest.raises(SetupError, match="scale of 'max'"):
        read(doubtful, verdict="score")


def test_part_marks_are_averaged(read):
    marks = ["correct", "Partial", 0, "100%"]
    file = read([row | {"correct": mark} for row, mark in zip(rows(), marks, strict=True)])
    assert score_file(file, SAMPLE, None).overall.judge == 0.625


def test_one_bad_cell_does_not_hide_a_column_of_scores(read):
    first, *rest = rows(lambda q, a, ok: {"response": a, "score": f"{ok:.1E}"})
    assert found(read([first, *rest])) == EXPECTED
    with pytest.raises(SetupError, match=r"\[0\]: '#ref!' is not a verdict"):
        read([first | {"score": "#REF!"}, *rest])


def test_accents_are_the_same_however_they_are_saved(read):
    assert read([rows()[0] | {"response": "cafe\u0301"}]).answers[FOUR[0].id].text == "café"


def test_a_score_that_may_be_an_f1_is_a_verdict_only_if_it_is_named(read):
    scored = rows(lambda q, a, ok: {"response": a, "score": 0.37})
    assert "it may be F1" in str(read(scored).notes[0])
    assert {given.score for given in read(scored).answers.values()} == {None}
    assert {given.score for given in read(scored, verdict="score").answers.values()} == {0.37}


def test_an_empty_verdict_is_listed_and_left_out_of_every_count(read):
    first, *rest = rows()
    report = score_file(read([first | {"correct": ""}, *rest]), SAMPLE, None)
    assert (report.overall.count, report.overall.judge) == (3, 2 / 3)
    assert sum(row.count for row in report.categories.values()) == 3
    assert any(FOUR[0].id in str(note) for note in report.notes)


def test_a_file_that_judges_only_what_counts_is_complete(read):
    everything = [
        {"question": q.text, "response": "Hm", "correct": SAMPLE.benchmark.counts(q) or None}
        for q in SAMPLE.questions.values()
    ]
    report = score_file(read(everything), SAMPLE, None)
    assert (report.complete, report.overall.count) == (True, 54)


def test_rows_that_stand_twice_invent_no_adversarial_score(read, write):
    asked = {"question": "Which colour?", "answer": "green"}
    dialogue = {"session_1_date_time": "2024-05-08", "session_1": [{"speaker": "A", "text": "Hi"}]}
    document = {"conversation": dialogue, "qa": [asked | {"category": n} for n in (4, 5)]}
    twins = read_dataset(*write(twins=document))
    row = {"question": "Which colour?", "category": 4, "response": "green", "correct": 1}
    file = read({"by_type": {"single": [row]}, "all": [row]}, dataset=twins)
    assert (list(file.answers), len(file.extra)) == (["conv-0-single_hop-q000"], 1)
    assert len(read([row, row | {"category": 5}], dataset=twins).answers) == 2


def test_of_two_rows_for_one_question_the_first_counts(read):
    file = read(rows(), [row | {"correct": True} for row in rows()])
    assert (found(file), len(file.extra)) == (EXPECTED, 4)


@pytest.mark.parametrize(
    "index",
    [
        lambda n: {"qa_index": n},
        lambda n: {"conv": 0, "question_number": n + 1},
        lambda n: {"question_id": f"conv0_q{n}"},
        lambda n: {},
    ],
)
def test_a_reworded_question_joins_by_an_index_that_the_others_bear_out(read, index):
    numbered = [row | index(n) for n, row in enumerate(rows())]
    numbered[3]["question"] = FOUR[3].text.replace("Tobias", "Toby")
    file = read(numbered)
    assert found(file) == EXPECTED
    assert "Joined 1 row by index" in str(file.notes[0])


def test_an_index_of_the_files_own_joins_nothing(read):
    shuffled = [row | {"index": n} for n, row in enumerate(reversed(rows()))]
    shuffled[0]["question"] = "Who is the mayor?"
    file = read(shuffled)
    assert (FOUR[3].id in file.answers, len(file.answers), len(file.unmatched)) == (False, 3, 1)


def test_longmemeval_joins_by_its_own_ids(read):
    ids = {marking(q).source_id: q.id for q in LONGMEMEVAL.questions.values()}
    given = [{"question_id": key, "hypothesis": key, "correct": "_abs" in key} for key in ids]
    file = read(given[::-1], dataset=LONGMEMEVAL)
    assert found(file) == {ours: (theirs, "_abs" in theirs) for theirs, ours in ids.items()}


def test_beams_scores_join_by_chat_ability_and_place(write):
    files = {"answers_100K_2": {}, "evaluation_100K_2": {}}
    asked = [q for q in BEAM.questions.values() if q.conversation == "chat-2"]
    for n, q in enumerate(asked):
        answers, scores = (file.setdefault(q.category, []) for file in files.values())
        answers.append({"question": q.text, "llm_response": q.id})
        scores.append({"llm_judge_score": n / 20})
    file = read_answers(write(**files)[0].parent, BEAM, FieldNames())
    assert found(file) == {q.id: (q.id, n / 20) for n, q in enumerate(asked)}


def test_errata_dispute_gold_answers_and_not_citations(write):
    kinds = ["HALLUCINATION", "WRONG_CITATION", "Wrong citation", None]
    errata = [{"question": q.text, "error_type": k} for q, k in zip(FOUR, kinds, strict=True)]
    assert read_errata(*write(errata=errata), SAMPLE) == {FOUR[0].id, FOUR[3].id}


def test_errata_may_be_one_column_of_ids(tmp_path):
    (path := tmp_path / "errata.csv").write_text("question_id\naa01\n")
    (key,) = read_errata(path, LONGMEMEVAL)
    assert marking(LONGMEMEVAL.questions[key]).source_id == "aa01"


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
NAMES = ["question", "question_id", "response", "answer", "correct", "score", "conv", "qa_index"]


@given(st.sampled_from([*NAMES, "category"]), ANYTHING)
def test_any_value_in_a_row_is_read_or_refused_and_leaves_the_others_alone(read, name, value):
    first, *rest = rows()
    with contextlib.suppress(SetupError):
        scored = found(read([*rest, first | {name: value}]))
        assert [scored[q.id] for q in FOUR[1:]] == [EXPECTED[q.id] for q in FOUR[1:]]


def test_reasoning_is_no_part_of_an_answer(tmp_path):
    path = tmp_path / "answers.json"
    path.write_text(json.dumps(rows(lambda q, *_: {"response": f"<think>{q.gold}?</think>No"})))
    assert {given.text for given in read_answers(path, SAMPLE, FieldNames()).answers.values()} == {
        "No"
    }


@pytest.mark.parametrize("field", ["question", "response"])
def test_a_vast_question_or_answer_is_refused(tmp_path, field):
    path = tmp_path / "answers.json"
    path.write_text(json.dumps([*rows(), rows()[0] | {field: "x" * 2_000_001}]))
    with pytest.raises(SetupError, match=r"\[4\]: 2,000,001 characters"):
        read_answers(path, SAMPLE, FieldNames())


@pytest.mark.parametrize(
    ("edit", "joined"), [(lambda text: f"So: {text}", 4), (lambda _: "Hm?", 3)]
)
def test_a_rows_position_joins_it_only_if_its_wording_is_alike(read, edit, joined):
    given = rows()
    given[3]["question"] = edit(FOUR[3].text)
    assert len(read(given).answers) == joined


def test_an_index_that_fits_only_some_rows_joins_nothing(read):
    given = [row | {"index": n} for n, row in zip((0, 7, 9, 3), rows(), strict=True)]
    given[3]["question"] = "Who is the mayor?"
    assert FOUR[3].id not in read({"sample-1": given}).answers
