"""Supermemory, through its real SDK."""

import time

import httpcore  # noqa: F401 (or pytester unloads it, and httpx no longer knows its errors)
import pytest
import supermemory

import direct
from direct import CHAT, PEOPLE, holds_the_long_turn, started
from fakes.server import DROP, KEY, Reply
from fakes.supermemory import Supermemory
from locomo_backends import _supermemory
from pytest_locomo import SetupError
from systems import TURNS, EveryService, System

SESSIONS = len(PEOPLE.sessions)


@pytest.fixture
def server(project, monkeypatch):
    with Supermemory() as server:
        monkeypatch.setenv("SUPERMEMORY_BASE_URL", server.url)
        monkeypatch.setenv("SUPERMEMORY_API_KEY", KEY)
        yield server


@pytest.fixture
def subject(project, models, server):
    return System(project, "supermemory", server=server, level="session", apart=False)


@pytest.fixture
def backend(server, tmp_path):
    with started(_supermemory.Supermemory(), tmp_path) as backend:
        yield backend


class TestSupermemory(EveryService):
    pass


def test_the_defaults_are_its_makers_settings(server, backend):
    backend.ingest("n", PEOPLE)
    found = backend.search("n", "burst pipe", backend.top_k)
    asked = server.calls[-1].body
    assert (asked["limit"], asked["threshold"], asked["searchMode"]) == (10, 0.3, "hybrid")
    dates = [f"{session.time.isoformat()}+00:00" for session in PEOPLE.sessions]
    assert [call.body["date"] for call in server.adds()] == dates
    assert (found[0].time, found[0].sources) == (PEOPLE.sessions[3].time, ("session_4",))


def test_a_chat_is_stored_once_with_its_roles(server, backend):
    backend.ingest("n", CHAT)
    first, *long, last = server.stored()
    assert first == "user user My parrot is called Quillfeather."
    assert last == "user user I drive a green lorry."
    assert all(text.startswith("assistant assistant ") for text in long)
    assert holds_the_long_turn(long)


@pytest.mark.parametrize("reply", [DROP, Reply(500, {}), Reply(409, {})])
def test_a_write_whose_reply_is_lost_is_not_appended_again(server, backend, reply):
    replies = [reply]

    def lose(call):
        if call.method == "POST" and replies:
            server._dispatch(call)
            return replies.pop()
        return None

    server.fault = lose
    backend.ingest("n", PEOPLE)
    assert (len(server.adds()), len(server.stored())) == (SESSIONS, TURNS)


def test_a_resume_waits_on_slow_documents_and_does_not_pay_again(server, subject):
    server.slow = True
    subject.assert_ingestion_fails("raise the wait option", "--locomo-option=wait=0.2")
    server.slow = False
    assert subject.grade().ret == 0
    assert (len(server.adds()), len(server.stored())) == (SESSIONS, TURNS)


@pytest.fixture
def clock(monkeypatch):
    """The seconds that were slept, which pass at once."""
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "monotonic", lambda: sum(slept))
    return slept


def test_waiting_takes_two_requests_a_minute(server, backend, clock):
    server.slow, backend.wait = True, 600
    with pytest.raises(RuntimeError, match="raise the wait option"):
        backend.ingest("n", PEOPLE)
    assert len(server.calls) - 2 * SESSIONS < 2 * 10 + 6


def test_all_requests_keep_to_a_rate_over_all_workers(server, tmp_path, monkeypatch, clock):
    monkeypatch.setattr(_supermemory, "_HOSTED", "127.0.0.1")
    monkeypatch.setenv("PYTEST_XDIST_WORKER_COUNT", "2")
    with started(_supermemory.Supermemory(), tmp_path) as backend:
        backend.ingest("n", PEOPLE)
    assert (len(server.calls) - 1) / sum(clock) * 60 == pytest.approx(15)


def test_failed_documents_are_an_error_and_one_resume_adds_only_those(server, backend):
    server.fails = lambda metadata: metadata["session"] in ("session_2", "session_5")
    with pytest.raises(RuntimeError, match="failed to process 2 sessions of sample-1"):
        backend.ingest("n", PEOPLE)
    server.fails = lambda metadata: False
    backend.ingest("n", PEOPLE)
    assert (len(server.adds()), len(server.stored())) == (SESSIONS + 2, TURNS)


def test_no_memories_is_an_error_and_few_is_a_warning(server, backend):
    server.extracts = lambda turn: False
    with pytest.raises(RuntimeError, match="extracted nothing from sample-1"):
        backend.ingest("n", PEOPLE)
    assert server.namespaces == {}
    server.extracts = lambda turn: "burst pipe" in turn["text"]
    backend.ingest("n", PEOPLE)
    assert "5 of the 6 sessions" in backend.workspace.warnings[0]


def test_finding_nothing_is_an_error_only_if_the_namespace_is_gone(server, backend):
    backend.ingest("n", PEOPLE)
    server.extracts = lambda turn: False
    assert backend.search("n", "the cellar", 3) == []
    backend.forget("n")
    with pytest.raises(supermemory.NotFoundError):
        backend.search("n", "the cellar", 3)


@pytest.mark.parametrize(
    "refusal", [Reply(402, {"error": "Payment required"}), Reply(429, {"error": "Quota exceeded"})]
)
def test_a_used_up_quota_stops_at_once(server, backend, refusal):
    server.fault = lambda call: refusal if call.method == "POST" else None
    with pytest.raises(SetupError, match="quota of SUPERMEMORY_API_KEY is used up"):
        backend.ingest("n", PEOPLE)
    assert len(server.adds()) == 1


def test_a_bad_key_is_named_and_not_shown(subject, monkeypatch):
    subject.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "SUPERMEMORY_API_KEY")


def test_a_missing_key_is_named(project, subject, monkeypatch):
    monkeypatch.delenv("SUPERMEMORY_API_KEY")
    project.refused(subject.grade(), "SUPERMEMORY_API_KEY is not set")


def test_later_sessions_join_the_earlier_ones(server, tmp_path):
    direct.assert_takes_later_sessions(_supermemory.Supermemory, server, tmp_path)


def test_later_small_talk_is_only_a_warning(server, backend):
    direct.assert_later_small_talk_is_only_a_warning(backend, server)
