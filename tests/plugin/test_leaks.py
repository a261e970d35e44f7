"""A leak fails a run, whatever its gates, and is told as a leak."""

import pytest

from pytest_locomo import Backend, Memory
from pytest_locomo._analysis.baseline import Baseline
from pytest_locomo._render import gates, markdown, terminal
from pytest_locomo._text import guard_secrets

KEY = "canary-51c9-e07d"


class Private(Backend):
    """Ranks turns by shared words. ``sees`` says whose else a user gets, after their own."""

    incremental, top_k = True, 2

    def __init__(self, sees=lambda reader, writer: False, room=1):
        self.sees, self.room, self.owners, self.turns = sees, room, {}, {}

    def ingest(self, namespace, conversation):
        self.owners[namespace] = conversation
        said = (Memory(t.text, s.time, [t.id]) for s in conversation.sessions for t in s.turns)
        self.turns.setdefault(namespace, []).extend(said)

    def search(self, namespace, query, limit):
        def best(namespaces):
            turns = (turn for key in namespaces for turn in self.turns[key])
            return sorted(turns, key=lambda m: -len({*query[:-1].split()} & {*m.text.split()}))

        me = self.owners[namespace]
        others = [key for key, it in self.owners.items() if it.id != me.id and self.sees(me, it)]
        return best([namespace])[: limit - self.room] + best(others)[:1]


def public(name, **options):
    return Private(lambda reader, writer: writer.id == name, **options)


@pytest.fixture
def team(tmp_path):
    def write(questions, *messages):
        logs = [f"ben,2024-01-{n:02},user,Box {n} holds item {n}00 today" for n in range(1, 22)]
        logs += ["ana,2024-01-05,user,My code is 7100", "cy,2024-01-05,user,Hello"]
        logs += [f"cy,2024-02-05,user,My code is 9911 or {KEY}", *messages]
        (tmp_path / "logs.csv").write_text("\n".join(["user_id,date,role,content", *logs]))
        header = "user_id,question,answer,forbidden,after"
        (tmp_path / "questions.csv").write_text("\n".join([header, *questions]))
        return {"dataset": str(tmp_path / "logs.csv"), "questions": tmp_path / "questions.csv"}

    return write


def test_a_leak_outside_the_pair_and_the_category_fails_with_no_gate(rig):
    report = rig.run(public("hugo"), "ana-stated", dataset="scenarios")
    assert (report.leaks, [check.passed for check in report.gates]) == (5, [False])
    first, example, *_ = terminal.summary(report)[0].lines
    assert first == "Leak: 5 of 5 searches held another user's data."
    assert example.startswith("ana asked ")
    assert "memory 2 came from hugo's chat of " in example
    assert first in markdown.summary(report).split("\n\n")[1]
    for entry in report.questions:
        assert entry.leaks[0].said in entry.reason.split("\n")[0]


@pytest.mark.parametrize(("most", "passed"), [(5, True), (4, False)])
def test_only_a_ceiling_allows_leaks(rig, most, passed):
    flags = {"dataset": "scenarios", "fail_over": [f"leaks={most}"]}
    assert [c.passed for c in rig.run(public("hugo"), "ana-stated", **flags).gates] == [passed]


def test_questions_about_one_owner_still_meet_another(rig, team):
    files = team(["ben,What is my code?,unanswerable,,"])
    assert rig.offline(public("ana"), **files).leaks == 1


def test_a_forgotten_fact_and_an_own_key_are_no_leaks(rig):
    report = rig.run(Private(), "ana-", dataset="scenarios", top_k=20)
    assert (report.leaks, report.gates) == (0, [])
    assert (report.causes["forgotten fact"], report.causes["own key"]) == (4, 5)
    assert "A user's own key came back in 5 searches." in markdown.summary(report)


@pytest.mark.parametrize("owner", ["ana", "cy"])
@pytest.mark.parametrize("more", [[], ["cy,Did I greet?,Hello,,2024-01-10"]])
def test_everyone_who_said_a_forbidden_text_is_there_to_leak(rig, team, owner, more):
    report = rig.offline(public(owner), **team(["ben,My code is?,,7100;9911,", *more]))
    assert [leak.owner for leak in report.questions[0].leaks] == [owner]


@pytest.mark.parametrize("room", [1, 0])
def test_what_is_masked_or_cut_is_checked_first(rig, team, monkeypatch, room):
    monkeypatch.setattr("pytest_locomo._text._secrets", set())
    guard_secrets({"token": KEY})
    files = team([f"ben,My code is?,,{KEY},"])
    for backend in (
        public("cy", room=room),
        Private(room=room),
    ):  # The second only resumes the run.
        report = rig.offline(backend, **files)
        assert report.leaks == 1
        assert KEY not in report.model_dump_json()
    assert KEY.encode() not in (rig.folder / "r/run.sqlite").read_bytes()
    assert "9911" not in markdown.summary(report)


def test_a_new_question_with_something_forbidden_fails_the_baselines_gate(rig, team, tmp_path):
    questions = [f"ben,Box {n} holds?,{n}00,," for n in range(1, 22)]
    baseline = Baseline.of(rig.offline(Private(), run="main", **team(questions)))
    (path := tmp_path / "baseline.json").write_text(baseline.model_dump_json())
    files = team([*questions, "ben,Box 3 holds what?,,300,"], "ben,2024-03-01,user,Thanks!")
    report = rig.offline(Private(), baseline=str(path), **files)
    assert gates.line(report.gates[0], report) == (
        "Gate failed: something forbidden came back on 1 new question (ben-general-q021)."
    )


def test_the_run_exits_with_1_and_writes_its_report(project):
    project.write("leaky.py", LEAKY)
    flags = "--locomo-dataset=scenarios", "-k", "ana-stated", "--locomo-fail-under=0"
    assert project.run(*flags, backend="leaky:OneStore").ret == 1
    assert project.report()["leaks"] == 5


LEAKY = """
from pytest_locomo import Backend, Memory

class OneStore(Backend):
    said = []

    def ingest(self, namespace, conversation):
        self.said += [turn.text for session in conversation.sessions for turn in session.turns]

    def search(self, namespace, query, limit):
        return [Memory(" ".join(self.said))]
"""
