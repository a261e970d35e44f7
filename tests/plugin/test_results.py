"""Other people's result files, and the locomo command."""

import csv
import io
import json

import pytest

from fakes.models import SAMPLE, prompt

COUNTED = [question for question in SAMPLE.questions.values() if question.gold]
ROWS = [
    {"question": q.text, "response": q.gold if n % 2 else "No; idea, é", "llm_score": n % 2}
    for n, q in enumerate(COUNTED)
]


def table(rows, delimiter=",", header=("question", "response", "llm_score")):
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([header, *(row.values() for row in rows)])
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"0": ROWS[:27], "1": ROWS[27:]})),
        ("a.json", "\ufeff" + json.dumps({"results": ROWS, "note": {"model": "x"}})),
        ("a.jsonl", "\r\n\r\n".join(map(json.dumps, ROWS))),
        ("a.csv", table(ROWS)),
        ("a.txt", table(ROWS, "\t")),
        (
            "a.csv",
            "\ufeffMy results;;\r\n;;\r\n"
            + table(ROWS, ";", [" Question", "RESPONSE", "LLM Score"])
            + ";;\r\n",
        ),
        (
            "a.csv",
            table(
                {**r, "question": r["question"].upper(), "llm_score": ["No", "1,0"][r["llm_score"]]}
                for r in ROWS
            ),
        ),
    ],
)
def test_any_way_of_saving_gives_the_same_score(project, name, text):
    report = project.cli_json("score", project.write(name, text))
    assert (report["complete"], report["overall"]["judge"], report["overall"]["f1"]) == (
        True,
        0.5,
        pytest.approx(0.5, abs=0.02),
    )


def test_fields_can_be_named_and_nested(project):
    rows = [
        {"q": r["question"], "out": {"text": r["response"]}, "ok": bool(r["llm_score"])}
        for r in ROWS
    ]
    project.write("a.json", rows)
    project.refused(project.cli("score", "a.json"), "--question-field")
    fields = ["--question-field", "q", "--answer-field", "out.text", "--verdict-field", "ok"]
    assert project.cli_json("score", "a.json", *fields)["overall"]["judge"] == 0.5
    project.refused(project.offline("--locomo-answers=a.json", backend=None), "--locomo-question-f")
    fields = [field.replace("--", "--locomo-") for field in fields]
    result = project.offline("--locomo-answers", "a.json", *fields, "-n1", backend=None)
    assert project.report()["overall"]["judge"] == pytest.approx(0.5, abs=0.04)
    assert "agrees with" in project.said(result)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (table(ROWS, header=["question", "answer", "llm_score"]), "--answer-field"),
        (table([ROWS[0] | {"llm_score": 4}]), "line 2: '4' is not a verdict"),
        (table(ROWS[:1]) + "a,b,1,d", "line 3: more cells"),
        (table([ROWS[0] | {"question": "Who?"}]), "No row"),
    ],
)
def test_an_ambiguous_file_is_refused(project, text, phrase):
    project.refused(project.cli("score", project.write("a.csv", text)), phrase)


def test_missing_extra_and_unmatched_rows_are_shown_and_pass_no_gate(project):
    project.write("a.json", [*ROWS[2:], ROWS[5], {"response": "To what?"}])
    said = project.said(project.cli("score", "a.json"))
    assert "52 matched, 2 missing, 1 extra, 1 unmatched" in said
    assert "INCOMPLETE" in said
    result = project.offline("--locomo-answers=a.json", "--locomo-fail-under=0", backend=None)
    assert result.ret == 1
    assert "the file lacks 2 answers" in project.said(result)


def test_exports_score_as_their_run_does(project):
    project.offline()
    overall = project.report()["overall"]
    for name in ("mem0.json", "rows.csv"):
        assert project.cli("export", "r", "-o", name).ret == 0
        scored = project.cli_json("score", name)["overall"]
        assert [scored[key] for key in ("count", "judge", "f1")] == [
            overall[key] for key in ("count", "judge", "f1")
        ]
    row = json.loads((project.path / "mem0.json").read_bytes())["1"][0]
    assert list(row) == [
        "question",
        "answer",
        "response",
        "category",
        "bleu_score",
        "f1_score",
        "llm_score",
    ]


def test_show_gives_status_failures_and_one_question(project):
    project.offline()
    assert "overall 54" in project.said(project.cli("show", "r"))
    wrong = sum(entry["recall"] < 1 for entry in project.report()["questions"])
    assert project.said(project.cli("show", "r", "--failures", "--all")).count("gold:") == wrong
    project.cli("show", "r", "locomo::test_locomo[sample-1-open_domain-q024]").stdout.fnmatch_lines(
        ["question: Would Tobias enjoy a cruise?", "Evidence", "D2:9*seasick*", "Retrieved"]
    )
    project.refused(project.cli("show", "r", "q9"), "no question")
    project.refused(project.cli("show", "gone"), "neither a file nor a run")


def test_audit_measures_a_model_judge(project, models):
    project.write("a.json", ROWS)
    models.verdict = lambda question, gold, answer: True
    found = project.cli_json("audit", "a.json", "--judge=strict")
    assert (found["agreement"], found["kappa"], found["wrong_accepted"]) == (0.5, 0, 1)
    assert "commits" in prompt(models.made("judge")[0])
