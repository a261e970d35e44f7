"""For calling a service's backend directly, where a whole run would only be slower."""

from contextlib import closing, contextmanager, nullcontext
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
