"""Memobase, through its real SDK."""

from dataclasses import replace
from itertools import count

import pytest

import direct
from direct import CHAT, PEOPLE, holds_the_long_turn, started
from fakes.memobase import Memobase, ModelError, failure, summarise
from fakes.server import KEY
from locomo_backends import _memobase
from pytest_locomo import SetupError
from systems import TURNS, EveryService, System


@pytest.fixture
def memobase(project, models, monkeypatch):
    with Memobase() as server:
        monkeypatch.setenv("MEMOBASE_PROJECT_URL", server.url)
        monkeypatch.setenv("MEMOBASE_API_KEY", KEY)
        yield System(project, "memobase", level=None, server=server)


@pytest.fixture
def backend(memobase, tmp_path):
    with started(_memobase.Memobase(), tmp_path) as backend:
        yield backend


def failing(calls, status, message):
    """A model that fails on the calls with these numbers."""
    numbers = count()

    def model(messages):
        if next(numbers) in calls:
            raise ModelError(status, message)
        return summarise(messages)

    return model


class TestMemobase(EveryService):
    @pytest.fixture
    def subject(self, memobase):
        return memobase


def test_a_brief_model_fault_starts_the_conversation_again(project, memobase):
    memobase.server.model = failing([2], 500, "Server error")
    assert memobase.grade().ret == 0
    assert len(memobase.server.stored()) == TURNS


def test_a_lasting_model_fault_is_an_error(memobase):
    memobase.server.model = failing(range(1000), 500, "Server error")
    memobase.assert_ingestion_fails("Error in llm_complete")


@pytest.mark.parametrize("buffer_characters", [600, 100_000], ids=["at an insert", "at a flush"])
def test_a_rate_limit_on_its_model_loses_and_doubles_nothing(memobase, backend, buffer_characters):
    memobase.server.buffer_characters = buffer_characters
    backend.ingest("unlimited", PEOPLE)
    unlimited = [user["searchable"] for user in memobase.server.users.values()]
    backend.forget("unlimited")
    memobase.server.model = failing([0, 1, 2, 5, 6], 429, "Rate limit reached on tokens per min")
    backend.ingest("n", PEOPLE)
    users = memobase.server.users.values()
    assert any(user["failed"] for user in users)
    assert sorted(user["searchable"] for user in users) == sorted(unlimited)


def test_a_used_up_quota_of_its_model_is_named_as_that(memobase, backend):
    memobase.server.model = failing(range(1000), 429, "You exceeded your current quota")
    with pytest.raises(
        SetupError, match="Memobase says that the quota of its own model is used up"
    ):
        backend.ingest("n", PEOPLE)


def test_a_used_up_quota_stops_the_run_once(project, memobase):
    refusal = failure(503, "Your project reaches Memobase token limit. Your quota will be refilled")
    memobase.server.fault = lambda call: refusal if "/blobs/" in call.path else None
    project.refused(memobase.grade(), "quota of MEMOBASE_API_KEY is used up")
    assert sum("/blobs/" in call.path for call in memobase.server.calls) == 2


@pytest.mark.parametrize("errno", [500, 503, 520])
def test_a_search_that_fails_inside_a_200_is_retried(memobase, backend, errno):
    backend.ingest("n", PEOPLE)
    faults = [failure(errno, "Error in get_embedding")] * 3
    memobase.server.fault = lambda call: faults.pop() if faults else None
    assert len(backend.search("n", "the bakery cellar", 2)) == 2
    assert not faults


def test_facts_that_lost_their_embedding_are_an_error(memobase, backend):
    memobase.server.embeds = lambda facts: "cellar" not in str(facts)
    with pytest.raises(ConnectionError, match=r"cannot search \d+ of its \d+ facts"):
        backend.ingest("n", PEOPLE)


@pytest.mark.parametrize("reply", ["", "<html>Bad gateway</html>"])
def test_a_model_that_keeps_nothing_is_an_error(memobase, backend, reply):
    memobase.server.model = lambda messages: reply
    with pytest.raises(RuntimeError, match="kept nothing of the whole conversation"):
        backend.ingest("n", PEOPLE)


def test_a_speaker_of_whom_nothing_is_kept_is_an_error(memobase, backend):
    first = f"{PEOPLE.speakers[0]}(user)"
    memobase.server.model = lambda messages: "" if first in str(messages) else summarise(messages)
    with pytest.raises(RuntimeError, match="kept nothing of one speaker"):
        backend.ingest("n", PEOPLE)


@pytest.mark.parametrize("reply", ["", "Nothing to note."])
def test_a_skipped_session_is_a_warning(memobase, backend, reply):
    day = f"{PEOPLE.sessions[1].time:%Y-%m-%d}"
    memobase.server.model = lambda messages: reply if day in messages[0] else summarise(messages)
    backend.ingest("n", PEOPLE)
    [warning] = backend.workspace.warnings
    assert f"nothing of 2 of the {2 * len(PEOPLE.sessions)} sessions sent for sample-1" in warning


def test_a_speaker_who_never_speaks_is_no_gap(backend):
    own = [[t for t in s.turns if t.speaker == PEOPLE.speakers[0]] for s in PEOPLE.sessions]
    sessions = [replace(s, turns=turns) for s, turns in zip(PEOPLE.sessions, own, strict=True)]
    backend.ingest("n", replace(PEOPLE, sessions=sessions))
    assert not backend.workspace.warnings


def test_a_server_without_embeddings_is_a_warning(memobase, backend):
    memobase.server.searches_events = False
    backend.ingest("n", PEOPLE)
    assert "enable_event_embedding" in backend.workspace.warnings[0]


@pytest.mark.parametrize("language", ["en", "zh"])
def test_an_empty_template_is_no_memory(memobase, backend, language):
    memobase.server.language = language
    backend.ingest("n", PEOPLE)
    next(iter(memobase.server.users.values()))["searchable"].clear()
    assert len(backend.search("n", "the bakery cellar", 2)) == 1
    memobase.server.users.clear()
    with pytest.raises(LookupError, match="no longer has the user"):
        backend.search("n", "the bakery cellar", 2)


def test_the_speaker_is_named_once(memobase, backend):
    backend.ingest("n", PEOPLE)
    session = PEOPLE.sessions[0]
    turn = session.turns[0]
    said = f"- [{session.time:%Y-%m-%d %H:%M}] {turn.speaker}(user): {turn.text}"
    assert said in memobase.server.stored()


@pytest.mark.parametrize("batch_size", [2, 50])
def test_a_chat_is_ingested_once_and_whole_with_its_roles(memobase, backend, batch_size):
    heard = []
    memobase.server.model = lambda messages: heard.extend(messages) or summarise(messages)
    backend.batch_size = batch_size
    backend.ingest("n", CHAT)
    assert len(memobase.server.users) == 1
    assert holds_the_long_turn(line for line in heard if "] assistant: " in line)
    assert len(memobase.server.stored()) == 2
    [memory] = backend.search("n", "my parrot", 2)
    assert "12:00] user: My parrot is called Quillfeather." in memory.text
    assert not backend.workspace.warnings


def test_a_bad_key_is_named_and_not_shown(memobase, monkeypatch):
    memobase.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "MEMOBASE_API_KEY")


def test_what_is_missing_is_named(project):
    project.refused(project.offline(backend="memobase", apart=True), "MEMOBASE_API_KEY")


def test_memobase_changes_the_profile_only_when_given_one(project, memobase):
    memobase.grade()
    assert memobase.server.profile is None
    project.write("profile.yaml", "language: en")
    memobase.grade("--locomo-option=profile_config=profile.yaml", run="other")
    assert memobase.server.profile == "language: en"


def test_later_sessions_join_the_earlier_ones(memobase, tmp_path):
    direct.assert_takes_later_sessions(_memobase.Memobase, memobase.server, tmp_path)


def test_inserts_that_an_earlier_call_sent_again_fail_no_later_one(memobase, backend):
    memobase.server.model = failing([0], 429, "Rate limit reached, try again in 1s")
    for sessions in PEOPLE.sessions[:2], PEOPLE.sessions[2:]:
        backend.ingest("n", replace(PEOPLE, sessions=sessions))
    assert len(memobase.server.stored()) == TURNS
