"""A question with ``after`` sees its conversation that far, and no further."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo import Agent, Answer, Question, SetupError
from pytest_locomo._run.selection import group_up, share_out
from rig import Verbatim

MONTHS = ("January", "February", "March", "April")
SESSIONS = [f"session_{n}" for n in (1, 2, 3, 4)]
ASKED = [("ana", 4), ("ana", 1), ("ana", 3), ("ana", 1), ("ben", 2)]
"""Who is asked, after how many sessions."""


class Growing(Verbatim):
    incremental = True


class Lasting(Verbatim):
    persistent = True


class LastingGrowing(Lasting, Growing):
    pass


@pytest.fixture
def chats(project):
    rows = [
        {
            "user_id": owner,
            "timestamp": f"2024-{number:02d}-05 10:00",
            "messages": [{"role": "user", "content": f"In {month} {owner} grew {owner}{number}."}],
        }
        for owner in ("ana", "ben")
        for number, month in enumerate(MONTHS, 1)
    ]
    questions = ["user_id,question,answer,evidence,after"]
    questions += [f"{o},What grew {n}?,{o}{n},D{n}:1,session_{n}" for o, n in ASKED]
    return {
        "dataset": str(project.write("logs.jsonl", "\n".join(map(json.dumps, rows)))),
        "questions": project.write("questions.csv", "\n".join(questions)),
    }


def assert_each_saw_its_history(report):
    assert report.complete
    for entry in report.questions:
        seen = [report.memories[place].sources[0] for place in entry.memories]
        assert seen == [f"D{n + 1}:1" for n in range(int(entry.gold[-1]))]


def given_to(backend, owner):
    return [sessions for _, key, sessions in backend.ingested if key == owner]


def test_an_incremental_backend_gets_each_session_once_and_in_order(rig, chats):
    report = rig.offline(backend := Growing(), **chats)
    assert_each_saw_its_history(report)
    assert given_to(backend, "ana") == [SESSIONS[:1], SESSIONS[1:3], SESSIONS[3:]]
    assert given_to(backend, "ben") == [SESSIONS[:2]]
    assert len({namespace for namespace, _, _ in backend.ingested}) == 2
    assert report.ingestion.conversations == 2
    seconds = [rig.outcome.records[f"ana-general-q00{n}"].ingest_seconds for n in (1, 2, 0)]
    assert 0 < seconds[0] < seconds[1] < seconds[2]


def test_another_gets_each_history_in_a_new_namespace_and_keeps_none(rig, chats):
    assert_each_saw_its_history(rig.offline(backend := Verbatim(), **chats))
    assert given_to(backend, "ana") == [SESSIONS[:1], SESSIONS[:3], SESSIONS]
    assert len({namespace for namespace, _, _ in backend.ingested}) == 4
    assert backend.stores == {}


@pytest.mark.parametrize(
    ("kind", "fault"),
    [(Lasting, SetupError), (LastingGrowing, SetupError), (LastingGrowing, ValueError)],
)
def test_no_stop_or_error_at_any_step_shows_a_later_session(rig, chats, kind, fault):
    class Failing(kind):
        def step(self):
            self.steps_left -= 1
            if self.steps_left == 0:
                raise fault("stop here")

        def store(self, *arguments):
            super().store(*arguments)
            self.step()

        def search(self, *arguments):
            self.step()
            return super().search(*arguments)

    for steps in range(1, 12):
        stores = {}
        first, second = Failing(stores), Failing(stores if kind.persistent else {})
        first.steps_left, second.steps_left = steps, -1
        try:
            assert not rig.offline(first, run=f"r{steps}", **chats).complete
        except SetupError:
            assert fault is SetupError
        assert_each_saw_its_history(rig.offline(second, run=f"r{steps}", **chats))


def test_a_resumed_run_adds_to_what_it_had_ingested(rig, chats):
    stores = {}
    rig.offline(LastingGrowing(stores), "ana-general-q001", **chats)
    assert_each_saw_its_history(rig.offline(backend := LastingGrowing(stores), **chats))
    assert given_to(backend, "ana") == [SESSIONS[1:3], SESSIONS[3:]]


def test_a_retry_never_adds_the_same_session_twice(rig, chats):
    class Flaky(Growing):
        def ingest(self, namespace, conversation):
            super().ingest(namespace, conversation)
            if conversation.sessions[0].id == "session_2":
                raise ConnectionError

    assert_each_saw_its_history(rig.offline(Flaky(), **chats))


def test_a_failed_ingestion_is_not_repeated_for_longer_histories(rig, chats):
    class Broken(Verbatim):
        def store(self, namespace, session):
            assert session.id != "session_3"

    report = rig.offline(backend := Broken(), **chats)
    assert [entry.error is None for entry in report.questions] == [False, True, False, True, True]
    assert len(given_to(backend, "ana")) == 2


@pytest.mark.parametrize(("kind", "again"), [(Lasting, []), (LastingGrowing, [1, 2])])
def test_reuse_takes_only_namespaces_that_cannot_grow(rig, chats, kind, again):
    stores, reuse = {}, {"reuse": "r", "from": "search", "run": "again"}
    rig.offline(kind(stores), **chats)
    before = {namespace: list(memories) for namespace, memories in stores.items()}
    assert_each_saw_its_history(rig.offline(backend := kind(stores), **reuse, **chats))
    assert list(map(len, given_to(backend, "ana"))) == again
    assert before == {key: stores[key] for key in before}


def test_a_reusing_run_is_safe_from_its_source_going_on(rig, chats):
    stores, reuse = {}, {"reuse": "r", "from": "search", "run": "again"}
    rig.offline(LastingGrowing(stores), "ana-general-q001", **chats)
    rig.offline(LastingGrowing(stores), ingest_only=True, **reuse, **chats)
    rig.offline(LastingGrowing(stores), **chats)
    assert_each_saw_its_history(rig.offline(LastingGrowing(stores), **reuse, **chats))


@pytest.mark.parametrize(("kind", "sizes"), [(Lasting, [1, 3, 4]), (LastingGrowing, [1])])
def test_ingesting_first_wastes_nothing(rig, chats, kind, sizes):
    stores = {}
    rig.offline(first := kind(stores), ingest_only=True, **chats)
    assert list(map(len, given_to(first, "ana"))) == sizes
    assert_each_saw_its_history(rig.offline(second := kind(stores), **chats))
    assert sum(map(len, given_to(second, "ana"))) == 4 - sizes[-1]


def test_a_diagnosis_searches_the_history_that_the_question_saw(rig, chats):
    class Latest(Growing):
        """Keeps only the last session, and finds it only by its own words."""

        def search(self, namespace, query, limit):
            return [] if "What" in query else self.stores[namespace][-1:]

    report = rig.offline(backend := Latest(), diagnose=True, **chats)
    assert [entry.not_stored for entry in report.questions] == [[]] * 5
    assert sum(map(len, given_to(backend, "ana"))) == 4


def test_an_agent_is_asked_between_sessions(rig, chats):
    class Talker(Growing, Agent):
        def answer(self, namespace, query):
            return Answer(self.stores[namespace][-1].text, self.stores[namespace])

    report = rig.offline(Talker(), **chats)
    assert_each_saw_its_history(report)
    assert report.overall.judge == 1


def test_owners_are_both_ingested_before_either_is_searched(rig, chats):
    class OneStore(Growing):
        def store(self, namespace, session):
            super().store("all", session)

        def search(self, namespace, query, limit):
            return self.stores["all"]

    report = rig.offline(OneStore(), **chats)
    assert [record.clean for record in rig.outcome.records.values()] == [False] * 5
    assert report.overall.judge == 0


@given(st.lists(st.integers(0, 9), min_size=1), st.booleans(), st.integers(1, 4))
def test_a_group_is_whole_and_in_one_share(numbers, private, workers):
    questions = [Question(f"q{n}", f"c{key}", "", "", None) for n, key in enumerate(numbers)]
    owners = [f"c{key}" for key in range(10)]
    partners = {} if private else {f"c{key}": [f"c{key ^ 1}"] for key in range(6)}
    groups = group_up(questions, partners, owners if private else ())
    shares = share_out(questions, groups, workers)
    for key in {question.conversation for question in questions}:
        assert {key, *partners.get(key, ())} <= set(groups[key])
        assert {groups[other] for other in groups[key]} == {groups[key]}
        assert len({shares[other] for other in groups[key]}) == 1
        assert not private or len(groups[key]) in (2, 3)
