"""Calling a backend that runs in this process directly, which is quicker than a whole run."""

import asyncio
import inspect
import os
import shutil
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import openai
import pytest

from fakes.extractors import Extractors
from fakes.server import KEY
from pytest_locomo import Conversation, Session, Turn

MAY = datetime(2024, 5, 8, 13, 56)


def talk(*sessions, time=MAY):
    """Each session is a list of "Speaker: text". All have the same time."""

    def turn(name, line):
        speaker, _, text = line.partition(": ")
        return Turn(name, speaker, text, role=speaker if speaker in ("user", "assistant") else None)

    built = [
        Session(f"s{s}", time, [turn(f"D{s}:{n}", line) for n, line in enumerate(lines, 1)])
        for s, lines in enumerate(sessions, 1)
    ]
    speakers = dict.fromkeys(turn.speaker for session in built for turn in session.turns)
    return Conversation("talk", list(speakers), built)


PEOPLE = talk(["Ines: I adopted a greyhound yesterday.", "Bram: I repaired my greyhound kennel."])
CHAT = talk(
    ["assistant: For your trip, try the Quillfeather hostel.", "user: My trip starts in Lisbon."],
    [],
    ["user:  ", "assistant: "],
    ["user: The trip needs a rucksack.", "assistant: On that trip, carry waterproofs."],
)
TRIP = (
    "My trip starts in Lisbon.",
    "The trip needs a rucksack.",
    "That trip ends at the Quillfeather.",
    "On the trip I carry waterproofs.",
)
TWO_TURNS = [
    {
        "sample_id": "two",
        "conversation": {
            "speaker_a": "Ines",
            "speaker_b": "Bram",
            "session_1_date_time": "1:56 pm on 8 May, 2024",
            "session_1": [
                {"speaker": turn.speaker, "dia_id": turn.id, "text": turn.text}
                for turn in PEOPLE.sessions[0].turns
            ],
        },
        "qa": [
            {"question": "Who has a kennel?", "answer": "Bram", "evidence": ["D1:2"], "category": 4}
        ],
    }
]
"""A whole dataset, for runs that need to be short."""


class Lent:
    """A workspace whose client goes straight to the stand-in model, with no cache."""

    model = "stand-in"

    _untimed = nullcontext

    def __init__(self, directory, models):
        self.directory = directory
        self.warnings = []
        self.warn = self.warnings.append
        self._client = openai.OpenAI(base_url=f"{models.url}/v1", api_key=KEY, max_retries=0)

    def openai(self, *, cached=True):
        return self._client


class Direct:
    """A started backend. Its async methods are waited for."""

    def __init__(self, backend, workspace):
        self._backend = backend
        self._runner = asyncio.Runner()
        self.workspace = backend.workspace = workspace
        self.details = self.start()

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self._backend, name)(*arguments)
            return self._runner.run(result) if inspect.isawaitable(result) else result

        return call

    def stop(self):
        self.close()
        self._runner.close()


@pytest.fixture
def models(project, monkeypatch):
    with Extractors() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield server


@pytest.fixture
def start(models, tmp_path):
    started = []

    def start(backend, directory=tmp_path / "backend"):
        directory.mkdir(exist_ok=True)
        started.append(Direct(backend, Lent(directory, models)))
        return started[-1]

    yield start
    for backend in started:
        backend.stop()


class EveryLibrary:
    """Subclass this with a ``build`` fixture, which makes the backend."""

    def test_a_chat_is_read_once_and_a_copy_gives_the_whole_top_k(self, start, build, tmp_path):
        first = start(build())
        first.ingest("chat", CHAT)
        first.close()
        folder = first.workspace.directory
        assert not list(folder.glob("chat-b*"))
        second = start(build(), shutil.copytree(folder, tmp_path / "reused"))
        found = second.search("chat", "Which hostel and what else is there for the trip?", 5)
        said = " ".join(memory.text for memory in found)
        assert all(word in said for word in ("Quillfeather", "Lisbon", "rucksack", "waterproofs"))
        assert not {"D3:1", "D3:2"} & {source for memory in found for source in memory.sources}
        second.forget("chat")
        assert not list(second.workspace.directory.iterdir())

    def test_later_sessions_join_the_earlier_ones_even_in_a_new_process(self, start, build, models):
        whole = talk(*(["user: " + text] for text in TRIP))
        backend = start(build())
        for place, session in enumerate(whole.sessions):
            if place == 2:
                backend.close()
                backend = start(build())
            models.calls.clear()
            backend.ingest("n", replace(whole, sessions=[session]))
        found = backend.search("n", "What is there for the trip?", 9)
        for number, text in enumerate(TRIP, 1):
            assert [m.sources for m in found if text in m.text] == [(f"D{number}:1",)]
        assert not any("Lisbon" in str(call.body["input"]) for call in models.made("embed"))

    def test_the_end_of_a_very_long_turn_is_found(self, start, build):
        long = "user: " + "so it is. " * 7600 + "My parrot is called Marzipan."
        backend = start(build())
        backend.ingest("long", talk([long, "assistant: Noted."]))
        found = backend.search("long", "What is my parrot called?", 5)
        assert any("Marzipan" in memory.text and "D1:1" in memory.sources for memory in found)

    @pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts files in /proc")
    def test_few_stores_stay_open(self, start, build, monkeypatch):
        monkeypatch.setattr("locomo_backends._common.stores._IDLE", 1)
        backend, files = start(build()), []
        folder = str(backend.workspace.directory)
        for number in range(4):
            backend.ingest(f"n{number}", talk([f"user: My parrot is Polly{number}."]))
            paths = map(os.path.realpath, Path("/proc/self/fd").iterdir())
            files.append(sum(path.startswith(folder) for path in paths))
        assert files[3] == files[1]
        assert "Polly0" in backend.search("n0", "Who is my parrot?", 1)[0].text


def grade_two_turns(system, *extra, run="r"):
    dataset = system.project.write("two.json", TWO_TURNS)
    flags = (f"--locomo-dataset={dataset}", "--locomo-offline", "--locomo-fail-under=0")
    return system.run(*flags, *extra, run=run).ret


def warnings(project, system):
    return [note for note in project.report()["notes"] if note.startswith(f"Warning: {system}")]


def assert_tools_work_on_a_model_that_reasons(system, models):
    models.served = ["gpt-6-luna"]
    assert grade_two_turns(system) == 0
    report = system.project.report()
    assert report["overall"]["recall"] == 1
    assert {call.body["reasoning_effort"] for call in models.made("extract")} == {"none"}


def assert_unusable_replies_fail_one_run_only(system, models, reply, phrase):
    models.when("extract", reply)
    assert grade_two_turns(system) == 1
    assert phrase in system.project.report()["questions"][0]["error"]
    models.fault = lambda call: None
    assert grade_two_turns(system, run="new") == 0


def assert_a_mostly_empty_memory_is_warned_of(backend):
    """The stand-in model must have been told to find nothing in a turn that says "Skipped"."""
    backend.workspace.warnings.clear()
    sessions = [[f"user: My parrot is {name}."] for name in ("Polly", "Skipped", "Skipped")]
    backend.ingest("half", talk(*sessions[:2]))
    assert backend.workspace.warnings == []
    backend.ingest("third", talk(*sessions))
    [warning] = backend.workspace.warnings
    assert "kept nothing of most sessions" in warning
    backend.workspace.warnings.clear()
    whole = talk(*sessions)
    for count, session in enumerate(whole.sessions, 1):
        backend.ingest("in-steps", replace(whole, sessions=[session]))
        assert backend.workspace.warnings == [warning] * (count == 3)
    assert "Polly" in backend.search("in-steps", "Who is my parrot?", 2)[0].text
