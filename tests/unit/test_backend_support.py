"""What the built-in backends share."""

from datetime import datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locomo_backends._common.sides import StorePerSpeaker, role
from locomo_backends._common.stores import OpenStores
from locomo_backends._common.turns import short_turns, split_text
from pytest_locomo import Conversation, Memory, Session, Turn

NOON = datetime(2024, 5, 8, 12)


def conversation(*turns):
    speakers = list(dict.fromkeys(turn.speaker for turn in turns))
    return Conversation("c", speakers, [Session("s", NOON, turns)])


PEOPLE = conversation(Turn("1", "Ines", "Hello"), Turn("2", "Bram", "Hi"))
CHAT = conversation(
    Turn("1", "assistant", "Hello", role="assistant"), Turn("2", "user", "Hi", role="user")
)


class Speakers(StorePerSpeaker):
    """Each store returns how many memories it was asked for."""

    def __init__(self, directory):
        self.workspace = SimpleNamespace(directory=directory)

    def ingest(self, namespace, conversation):
        return self._ingest_stores(namespace, conversation, lambda _, name, side: side)

    def search(self, namespace, query, limit):
        return self._search_stores(namespace, limit, lambda name, n: [Memory(f"{n} of {name}")])

    def _forget_store(self, name):
        pass


def test_a_chat_has_one_store_which_gives_the_whole_top_k(tmp_path):
    assert Speakers(tmp_path).ingest("people", PEOPLE) == ["a", "b"]
    assert Speakers(tmp_path).ingest("chat", CHAT) == ["a"]
    shares = {"people": ["5 of people-a", "5 of people-b"], "chat": ["9 of chat-a"]}
    for namespace, expected in shares.items():
        assert [memory.text for memory in Speakers(tmp_path).search(namespace, "", 9)] == expected
        Speakers(tmp_path).forget(namespace)
    assert not list(tmp_path.iterdir())


def test_a_chat_keeps_its_roles_even_if_the_assistant_opens_it():
    def roles(conversation, side):
        return [role(conversation, turn, side) for turn in conversation.sessions[0].turns]

    assert roles(CHAT, "a") == roles(PEOPLE, "b") == ["assistant", "user"]
    assert roles(PEOPLE, "a") == ["user", "assistant"]


@given(st.text("ab \n猫🐈"), st.integers(4, 30))
def test_split_text_loses_nothing_and_keeps_to_the_size(text, size):
    pieces = list(split_text(text, size))
    assert "".join(pieces) == text
    assert all(0 < len(piece.encode()) <= size for piece in pieces)


def test_blank_turns_are_left_out_and_long_ones_split_between_words():
    turns = [
        Turn("1", "Ines", " \n"),
        Turn("2", "Ines", "", "a cat"),
        Turn("3", "Ines", "first second third", "a dog"),
    ]
    assert short_turns(Session("s", NOON, turns), 15) == [
        turns[1],
        Turn("3", "Ines", "first second "),
        Turn("3", "Ines", "third", "a dog"),
    ]


def test_only_the_latest_unused_stores_stay_open():
    closed = []
    stores = OpenStores(str, closed.append)
    with stores.use("in use"):
        for number in range(500):
            for name in "often", str(number):
                with stores.use(name):
                    pass
        assert closed == list(map(str, range(480)))
    stores.close_all()
    assert len(closed) == len(set(closed)) == 502


def test_a_store_that_failed_to_open_is_tried_again():
    files = {}
    stores = OpenStores(files.__getitem__)
    with pytest.raises(KeyError), stores.use("late"):
        pass
    files["late"] = "here"
    with stores.use("late") as store:
        assert store == "here"
