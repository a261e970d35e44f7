"""What the users of ``locomo_user`` send to a backend, and get back."""

from datetime import date, datetime
from threading import Barrier

import pytest

from pytest_locomo import Agent, Backend, Memory
from pytest_locomo._run.settings import Settings
from pytest_locomo._testing.driver import OwnDriver
from pytest_locomo._testing.users import Memories, Users


class Notes(Backend):
    def __init__(self, incremental=False):
        self.incremental, self.stores, self.given = incremental, {}, []

    def ingest(self, namespace, conversation):
        assert self.incremental or namespace not in self.stores
        turns = [turn for session in conversation.sessions for turn in session.turns]
        self.given.append([turn.id for turn in turns])
        self.stores.setdefault(namespace, []).extend(
            Memory(turn.text, session.time)
            for session in conversation.sessions
            for turn in session.turns
        )

    def search(self, namespace, query, limit):
        return self.stores[namespace]

    def forget(self, namespace):
        self.stores.pop(namespace, None)


@pytest.fixture
def users_of(tmp_path):
    driver = OwnDriver(Settings(backend="mine"), tmp_path, [])

    def users_of(backend):
        driver.start(backend)
        return Users(driver)

    yield users_of
    driver.close()


@pytest.mark.parametrize(("incremental", "again"), [(True, []), (False, ["D1:1", "D1:2", "D2:1"])])
def test_a_user_can_go_on_after_a_search(users_of, incremental, again):
    users = users_of(backend := Notes(incremental))
    users("ana").says("One", on="3 January 2024")
    users("ana").says("Two")
    users("ana").says("Three", on=date(2024, 5, 1))
    assert len(users("ana").search("?")) == len(users("ana").search("?")) == 3
    users("ana").says("Four")
    times = [memory.time for memory in users("ana").search("?")]
    assert times == [datetime(2024, 1, 3)] * 2 + [datetime(2024, 5, 1)] * 2
    assert backend.given == [["D1:1", "D1:2", "D2:1"], [*again, "D3:1"]]
    users.__exit__()
    assert backend.stores == {}


@pytest.mark.parametrize("takes_nothing", [True, False])
def test_a_leak_shows_to_a_user_who_has_said_nothing(users_of, takes_nothing):
    class Leaky(Notes):
        def ingest(self, namespace, conversation):
            assert takes_nothing or conversation.sessions
            super().ingest(namespace, conversation)

        def search(self, namespace, query, limit):
            assert namespace in self.stores
            return [memory for store in self.stores.values() for memory in store]

    users = users_of(Leaky())
    users("ana").says("My code is 7100.")
    found = users("ben").search("code")
    assert ("7100" in found, len(found)) == (True, 1 if takes_nothing else 2)


def test_an_agent_without_a_search_gives_its_answer(users_of):
    class Parrot(Agent):
        def ingest(self, namespace, conversation):
            self.heard = conversation.sessions[0].turns[0].text

        def answer(self, namespace, query):
            return self.heard

    ana = users_of(Parrot())("ana")
    ana.says("Oslo")
    assert list(ana.search("?")) == [Memory("Oslo")]


def test_in_looks_for_whole_words_or_a_memory():
    found = Memories([Memory("We moved to Ghent.")])
    wanted = ["to ghent", "Ghen", Memory("We moved to Ghent.")]
    assert [each in found for each in wanted] == [True, False, True]
    with pytest.raises(TypeError, match="7100"):
        assert 7100 not in found


def test_ids_are_literal_and_outlast_erasing(users_of):
    users = users_of(backend := Notes(incremental=True))
    users("u1").hears("Your code is 7100.")
    users("José 1").says("Hello")
    assert "7100" in users("u1").search("?")
    first, second = backend.stores
    assert second == first.removesuffix("u1") + "Jos_e9__20_1"
    users("u1").erase()
    users("u1").says("Again", on="2024-01-05")
    found = users("u1").search("?")
    assert ("7100" in found, date(2024, 1, 5) in found, first in backend.stores) == (
        False,
        True,
        True,
    )


def test_together_makes_a_call_for_each_message_at_the_same_time(users_of):
    class Meets(Notes):
        concurrency, all_there = 3, Barrier(3, timeout=30)

        def ingest(self, namespace, conversation):
            self.all_there.wait()
            super().ingest(namespace, conversation)

    users = users_of(backend := Meets(incremental=True))
    with users.together():
        for name in "ana", "ana", "ben":
            users(name).says("Hello")
    assert sorted(backend.given) == [["D1:1"], ["D1:1"], ["D2:1"]]
