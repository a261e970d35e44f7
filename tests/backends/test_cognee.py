"""Cognee, through its routes. .ci/servers runs it against the real server."""

import time
from dataclasses import replace
from datetime import datetime

import pytest

import direct
from direct import CHAT, NOON, PEOPLE, holds_the_long_turn, started
from fakes.cognee import PASSWORD, Cognee
from fakes.server import KEY
from fakes.stand_in import RATE_LIMIT, USED_UP
from locomo_backends import _cognee
from pytest_locomo import Session, SetupError, Turn
from systems import TURNS, EveryService, System

REMEDY = "ENABLE_BACKEND_ACCESS_CONTROL=true"


@pytest.fixture
def server(project, monkeypatch):
    with Cognee() as server:
        monkeypatch.setenv("COGNEE_SERVICE_URL", server.url)
        monkeypatch.setenv("DEFAULT_USER_PASSWORD", PASSWORD)
        monkeypatch.delenv("DEFAULT_USER_EMAIL", raising=False)
        yield server


@pytest.fixture
def subject(project, models, server):
    return System(project, "cognee", server=server, apart=False)


@pytest.fixture
def backend(server, tmp_path):
    with started(_cognee.Cognee(), tmp_path) as backend:
        yield backend


def numbered(*sizes):
    """A conversation whose sessions have this many turns."""
    sessions = [
        Session(f"s{n}", NOON, [Turn(f"{n}:{m}", "Ines", f"line n{m}") for m in range(size)])
        for n, size in enumerate(sizes)
    ]
    return replace(PEOPLE, sessions=sessions)


class TestCognee(EveryService):
    pass


def test_a_server_without_access_control_is_refused_before_any_write(project, server, subject):
    server.isolates = server.needs_login = False
    project.refused(subject.grade(), "does not keep datasets apart", REMEDY)
    assert server.datasets == {}


def test_a_server_that_leaks_behind_a_login_is_refused_and_left_clean(project, server, subject):
    server.isolates = False
    project.refused(subject.grade(), "does not keep datasets apart", REMEDY)
    assert sum(call.path.endswith("/remember") for call in server.calls) == 1
    assert server.datasets == {}


def test_a_server_that_leaks_since_the_ingestion_is_refused(server, backend):
    backend.ingest("n", PEOPLE)
    server.isolates = False
    with pytest.raises(SetupError, match=REMEDY):
        backend.search("n", "the cellar", 3)


def test_a_conversation_is_an_overview_and_dated_windows_of_six_turns(server, backend):
    backend.ingest("n", numbered(7, 8, 1))
    overview, *windows = server.datasets["n"].values()
    assert overview["text"].startswith("Ines and Tobias talked in 3 sessions.")
    assert [len(window["externalMetadata"]["turns"]) for window in windows] == [7, 6, 2, 1]
    assert all("on 1 May 2024 at 12:00." in window["text"] for window in windows)


def test_a_chat_is_stored_once_with_its_roles(server, backend):
    last = CHAT.sessions[-1]
    named = replace(last, turns=[replace(last.turns[0], speaker="Ada")])
    backend.ingest("n", replace(CHAT, sessions=[*CHAT.sessions[:-1], named]))
    texts = [file["text"] for file in server.datasets["n"].values()]
    first, *long, final = (line for text in texts[1:] for line in text.splitlines()[1:])
    assert first == "user: My parrot is called Quillfeather."
    assert final == "Ada (user): I drive a green lorry."
    assert all(line.startswith("assistant: ") for line in long)
    assert holds_the_long_turn(long)
    assert max(len(text.encode()) for text in texts) < 8200


def test_more_files_than_a_call_or_a_page_takes_are_all_found(server, tmp_path):
    with started(_cognee.Cognee(window=1, hybrid=False), tmp_path) as backend:
        backend.ingest("n", numbered(1010))
        [found] = backend.search("n", "line n1008", 1)
    assert len(server.stored()) == 1010
    assert (found.time, found.sources) == (NOON, ("0:1008",))


@pytest.mark.parametrize(("limit", "passages"), [(30, 10), (60, 20)])
def test_passages_beyond_the_servers_cap_are_fetched(backend, limit, passages):
    backend.ingest("n", numbered(*[6] * 30))
    found = backend.search("n", "line", limit)
    assert [memory.text for memory in found[1:3]] == [
        "Ines (person)\n- Ines is a person.",
        "Ines talks.",
    ]
    assert len({memory.sources for memory in found if memory.sources}) == passages


def test_an_empty_graph_is_an_error_and_is_removed(server, backend):
    server.extracts = lambda text: False
    with pytest.raises(RuntimeError, match="extracted nothing from sample-1"):
        backend.ingest("n", PEOPLE)
    assert server.datasets == {}


def test_gaps_in_the_graph_are_warnings(server, backend):
    server.extracts, server.failed_reviews = lambda text: "Session 2," not in text, 1
    backend.ingest("n", PEOPLE)
    review, gap = backend.workspace.warnings
    assert "review_conflicts failed" in review
    assert "1 of the 6 sessions of sample-1, such as session_2" in gap


def test_unprocessed_passages_are_an_error(server, backend):
    server.processes = lambda text: "burst pipe" not in text
    with pytest.raises(RuntimeError, match="left 1 passages of sample-1 unprocessed"):
        backend.ingest("n", PEOPLE)


def test_a_wait_is_bounded(server, tmp_path):
    server.fault = lambda call: time.sleep(0.5) if call.path.endswith("/remember") else None
    with (
        started(_cognee.Cognee(wait=0.1), tmp_path) as backend,
        pytest.raises(RuntimeError, match=r"within 0\.1 s; raise the wait option"),
    ):
        backend.ingest("n", PEOPLE)


def test_a_failed_processing_gives_the_servers_reason(server, backend):
    server.model = lambda: "litellm.BadRequestError: no such model"
    with pytest.raises(Exception, match="no such model"):
        backend.ingest("n", PEOPLE)


def test_a_rate_limit_of_the_servers_model_fails_nothing(server, backend):
    server.model = [None, RATE_LIMIT, None, RATE_LIMIT].pop
    backend.ingest("n", PEOPLE)
    assert len(server.stored()) == TURNS


def test_a_used_up_quota_stops_the_run_and_a_resume_goes_on(project, server, subject):
    server.model = [USED_UP, None].pop
    project.refused(subject.grade(), "quota of its own model is used up")
    [dataset] = server.datasets
    server.model = lambda: None
    assert subject.grade().ret == 0
    assert (list(server.datasets), len(server.stored())) == ([dataset], TURNS)


def test_a_login_that_expires_is_renewed(server, backend):
    backend.ingest("n", PEOPLE)
    server.tokens.clear()
    assert "burst pipe" in backend.search("n", "burst pipe", 3)[0].text


def test_a_key_takes_the_place_of_a_login(server, monkeypatch, tmp_path):
    monkeypatch.setenv("COGNEE_API_KEY", KEY)
    with started(_cognee.Cognee(), tmp_path) as backend:
        backend.ingest("n", PEOPLE)
    assert (len(server.stored()), server.tokens) == (TURNS, set())


@pytest.mark.parametrize("variable", ["COGNEE_API_KEY", "DEFAULT_USER_PASSWORD"])
def test_a_bad_key_is_named_and_not_shown(subject, monkeypatch, variable):
    subject.assert_a_bad_key_is_named_and_not_shown(monkeypatch, variable)


@pytest.mark.parametrize("variable", ["COGNEE_SERVICE_URL", "DEFAULT_USER_PASSWORD"])
def test_what_is_missing_is_named(project, subject, monkeypatch, variable):
    monkeypatch.delenv(variable)
    project.refused(subject.grade(), variable)


def test_later_sessions_join_the_earlier_ones(server, tmp_path):
    direct.assert_takes_later_sessions(lambda: _cognee.Cognee(hybrid=False), server, tmp_path)


def test_a_dataset_without_dates_gets_none_in_its_text(server, backend):
    undated = [replace(session, time=datetime(2000, 1, 1)) for session in numbered(2, 2).sessions]
    backend.ingest("n", replace(PEOPLE, sessions=undated))
    assert "2000" not in " ".join(file["text"] for file in server.datasets["n"].values())


def test_later_small_talk_is_only_a_warning(server, backend):
    direct.assert_later_small_talk_is_only_a_warning(backend, server)


def test_sessions_may_follow_an_ingestion_without_any(server, backend):
    backend.ingest("n", replace(PEOPLE, sessions=[]))
    backend.ingest("n", PEOPLE)
    assert len(server.stored()) == TURNS
