"""LongMemEval, BEAM and chat logs, from the command line to the report."""

import json
import re
from pathlib import Path

import pytest

from fakes.models import prompt, says, tag
from rig import Verbatim

SAMPLES = Path(__file__).parents[1] / "samples"
ENTRIES = json.loads((SAMPLES / "longmemeval.json").read_bytes())
LONGMEMEVAL = [f"--locomo-dataset={SAMPLES / 'longmemeval.json'}"]
BEAM = [f"--locomo-dataset={SAMPLES / 'beam'}"]
CHATS = [
    f"--locomo-dataset={SAMPLES / 'logs.jsonl'}",
    f"--locomo-questions={SAMPLES / 'questions.csv'}",
]
OPEN_GATE = "--locomo-fail-under=0"

RECORDER = """
    def ingest(self, namespace, conversation):
        note("saw", namespace, ascii(conversation))
        super().ingest(namespace, conversation)

    def search(self, namespace, query, limit, time):
        note("saw", namespace, query, time)
        return super().search(namespace, query, limit)

    def forget(self, namespace):
        note("forget", namespace)
"""


def test_nothing_that_gives_longmemevals_answer_away_reaches_a_backend(project):
    result = project.offline(*LONGMEMEVAL, OPEN_GATE, backend=project.backend(RECORDER))
    assert result.ret == 0
    assert len(project.events("saw")) == 2 * len(ENTRIES)
    assert len(project.events("forget")) == len(ENTRIES)
    seen = (project.path / "events.log").read_text()
    assert "2023-05-30 12:00" in seen
    for entry in ENTRIES:
        ids = (entry["question_id"], entry["question_type"], *entry["haystack_session_ids"])
        for hint in ("answer_", "_abs", "-abs", "has_answer", *ids):
            assert hint not in seen


def test_longmemeval_has_its_dates_rubrics_and_averages(project, models):
    models.answer = lambda question: "Hm"
    models.verdict = lambda question, gold, answer: question != ENTRIES[0]["question"]
    gates = ("--locomo-fail-under=0.8", "--locomo-fail-under=abstention=1")
    assert project.run(*LONGMEMEVAL, *gates).ret == 0
    assert all("30 May 2023" in prompt(call) for call in models.made("answer"))
    rubrics = {prompt(call).partition("<question>")[0] for call in models.made("judge")}
    assert len(rubrics) == 5
    report = project.report()
    means = [row["judge"] for row in report["categories"].values()]
    assert report["overall"]["judge"] == 6 / 7
    assert report["overall"]["task_averaged"] == pytest.approx(sum(means) / 6)
    assert report["abstentions"]["count"] == 1


def test_beam_marks_each_item_and_gates_on_the_mean(project, models):
    models.when("judge", says('{"score": 0.5}'))
    assert project.run(*BEAM, "--locomo-fail-under=0.5", run="half").ret == 0
    files = (SAMPLES / "beam").glob("*/*/*.json")
    asked = [q for file in files for qs in json.loads(file.read_bytes()).values() for q in qs]
    judged = {tag(prompt(call), "gold_answer") for call in models.made("judge")}
    assert judged == {item for question in asked for item in question["rubric"]}
    report = project.report("half")
    assert {(entry["score"], entry["correct"]) for entry in report["questions"]} == {(0.5, True)}
    # Every question is correct, and the score is still only a half.
    assert project.run(*BEAM, "--locomo-fail-under=0.6", run="half").ret == 1
    # That run took its votes from the store.
    items = [item for entry in project.report("half")["questions"] for item in entry["rubric"]]
    assert {(item["text"], item["mark"]) for item in items} == {(text, 0.5) for text in judged}


@pytest.mark.parametrize(
    ("flags", "category"),
    [(LONGMEMEVAL, "knowledge_update"), (BEAM, "event_ordering"), (CHATS, "account_change")],
    ids=["longmemeval", "beam", "chats"],
)
def test_a_benchmark_is_selected_resumed_gated_compared_and_exported(project, flags, category):
    assert project.offline(*flags, OPEN_GATE, "-m", category).ret == 0
    assert {entry["category"] for entry in project.report()["questions"]} == {category}
    whole = project.offline(*flags, OPEN_GATE)
    assert "came from what this run had stored" in project.said(whole)
    overall = project.report()["overall"]
    assert overall["recall"] > 0.5

    broken = project.offline(*flags, "--locomo-fail-under=recall=0.5", backend="none", run="none")
    assert (broken.ret, project.report("none")["overall"]["recall"]) == (1, 0)
    assert project.cli("compare", "r", "none").ret == 0

    for name in ("mem0.json", "rows.csv"):
        assert project.cli("export", "r", "-o", name).ret == 0
        scored = project.cli_json("score", name, *(f.replace("locomo-", "", 1) for f in flags))
        assert scored["complete"]
        assert scored["overall"]["judge"] == pytest.approx(overall["judge"])


def test_any_owners_id_makes_a_namespace_and_a_test_of_its_own(project):
    owners = [
        "a/b",
        "a b",
        "a[b]",
        "a::b",
        "../..",
        "王伟",
        "李娜",
        "x" * 300 + "1",
        "x" * 300 + "2",
    ]
    logs = [
        {"user_id": owner, "time": "2024-05-08", "messages": [{"role": "user", "content": text}]}
        for n, owner in enumerate(owners)
        for text in (f"My locker is number {n + 10}.", "")
    ]
    asked = [
        {"user_id": owner, "question": "Which number is my locker?", "answer": n + 10}
        for n, owner in enumerate(owners)
    ]
    flags = [
        f"--locomo-dataset={project.write('logs.json', logs)}",
        f"--locomo-questions={project.write('questions.json', asked)}",
    ]
    project.offline(*flags, backend="spies:Lasting").assert_outcomes(passed=len(owners))
    namespaces = {event[-1] for event in project.events("ingest")}
    assert len(namespaces) == len(owners)
    assert all(name.isascii() and name.replace("-", "").isalnum() for name in namespaces)

    listed = project.offline(*flags, "--collect-only", "-q").stdout.lines[: len(owners)]
    project.offline(*flags, *listed, run="pasted").assert_outcomes(passed=len(owners))
    project.offline(*flags, "-k", "王伟", run="chosen").assert_outcomes(passed=1)


def test_the_manuals_session_a_row_is_read(project, rig):
    page = (SAMPLES.parents[1] / "docs/chats.md").read_text("utf-8")
    logs = project.write("logs.jsonl", re.search(r"^```json\n(.*?)^```", page, re.M | re.S)[1])
    asked = project.write("questions.csv", "question,answer\nWhere do I live?,Oslo\n")
    report = rig.offline(Verbatim(), dataset=str(logs), questions=asked)
    assert [memory.text for memory in report.memories] == ["User: I live in Oslo."]
