"""For calling a service's backend directly, where a whole run would only be slower."""

from collections import Counter
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime

import httpcore2  # noqa: F401 (or pytester unloads it, and httpx2 no longer knows its errors)
from openai import OpenAI

from fakes.models import SAMPLE
from pytest_locomo import Conversation, Session, Turn

PEOPLE = SAMPLE.conversations["sample-1"]
NOON = datetime(2024, 5, 1, 12)
LONG = " ".join(f"w{number:05d}é" for number in range(9500))
CHAT = Conversation(
    "chat",
    ("user", "assistant"),
    (
        Session(
            "first",
            NOON,
            (
                Turn("1:1", "user", "My parrot is called Quillfeather.", role="user"),
                Turn("1:2", "assistant", LONG, role="assistant"),
                Turn("1:3", "user", " \n", role="user"),
            ),
        ),
        Session("blank", NOON, (Turn("2:1", "user", "", role="user"),)),
        Session("last", NOON, (Turn("3:1", "user", "I drive a green lorry.", role="user"),)),
    ),
)
"""It has a turn of 76,000 characters, blank turns, and sessions at one time."""


class Workspace:
    model = "fake"
    _untimed = nullcontext

    def __init__(self, directory):
        self.directory = directory
        self.warnings = []
        self._client = None

    def warn(self, text):
        self.warnings += [] if text in self.warnings else [text]

    def openai(self, *, cached=True):
        self._client = self._client or OpenAI(max_retries=0)
        return self._client


@contextmanager
def started(backend, directory):
    backend.workspace = Workspace(directory)
    with closing(backend):
        backend.start()
        yield backend


def holds_the_long_turn(texts):
    """Whether each of its words is in them once."""
    return [word for text in texts for word in text.split() if word.endswith("é")] == LONG.split()


def assert_takes_later_sessions(build, server, directory):
    """A session at a time, with a new instance halfway, as after a resume."""
    sessions = PEOPLE.sessions
    for half in (
        sessions[:2],
        [*sessions[2:4], Session("blank", NOON, [Turn("0", "Ines", " ")]), *sessions[4:]],
    ):
        with started(build(), directory) as backend:
            assert backend.incremental
            for session in half:
                backend.ingest("locomo-n", replace(PEOPLE, sessions=[session]))
            turns = [session.turns[0] for session in sessions]
            found = [backend.search("locomo-n", turn.text, 30) for turn in turns]
    assert Counter(Counter(server.stored()).values()) == {1: sum(len(s.turns) for s in sessions)}
    assert backend.workspace.warnings == []
    for session, turn, memories in zip(sessions, turns, found, strict=True):
        own = next(memory for memory in memories if turn.text in memory.text)
        assert {turn.id, session.id} & set(own.sources) or not any(m.sources for m in memories)


def assert_later_small_talk_is_only_a_warning(backend, server):
    backend.ingest("n", replace(PEOPLE, sessions=PEOPLE.sessions[:1]))
    server.extracts = lambda said: any(t.text in str(said) for t in PEOPLE.sessions[0].turns)
    backend.ingest("n", replace(PEOPLE, sessions=PEOPLE.sessions[1:2]))
    assert "1 of the 1 later sessions" in backend.workspace.warnings[0]
    assert any(PEOPLE.sessions[0].turns[0].text in text for text in server.stored())
