"""Zep, through its real SDK."""

from dataclasses import replace
from itertools import count

import pytest

import direct
from direct import CHAT, PEOPLE, holds_the_long_turn, started
from fakes.server import DROP, KEY, Reply
from fakes.zep import Zep
from locomo_backends import _zep
from systems import ONE, TURNS, EveryService, System


@pytest.fixture
def zep(project, models, monkeypatch):
    with Zep() as server:
        monkeypatch.setenv("ZEP_BASE_URL", server.url)
        monkeypatch.setenv("ZEP_API_KEY", KEY)
        yield System(project, "zep", "settle=0", server=server)


@pytest.fixture
def backend(zep, tmp_path):
    with started(_zep.Zep(settle=0), tmp_path) as backend:
        yield backend


def episodes(server):
    [graph] = server.graphs.values()
    return graph["episodes"]


class TestZep(EveryService):
    @pytest.fixture
    def subject(self, zep):
        return zep


def test_a_partial_batch_is_an_error_and_a_resume_starts_afresh(zep):
    zep.server.outcome = "partial"
    zep.assert_ingestion_fails("ended as partial")
    zep.server.outcome = "succeeded"
    assert zep.grade().ret == 0
    assert len(episodes(zep.server)) == TURNS


@pytest.mark.parametrize("limit", ["--locomo-option=wait=0.5", "--locomo-ingest-timeout=3", "kill"])
def test_a_resume_waits_on_a_slow_batch_and_does_not_pay_again(project, zep, limit):
    zep.server.slow = True
    if limit == "kill":
        with project.begin(*zep.options, "--locomo-offline", *ONE, backend="zep") as process:
            project.wait(lambda: zep.server.billed)
            process.kill()
    else:
        assert zep.grade(limit).ret != 0
    zep.server.slow = False
    assert zep.grade().ret == 0
    assert (zep.server.billed, len(episodes(zep.server))) == (1, TURNS)
    assert project.report()["overall"]["recall"] > 0.6


def test_a_half_filled_batch_is_replaced(zep, backend):
    zep.server.fault = lambda call: Reply(400, {}) if call.path.endswith("/process") else None
    with pytest.raises(Exception, match="400"):
        backend.ingest("n", PEOPLE)
    zep.server.fault = lambda call: None
    backend.ingest("n", PEOPLE)
    assert (len(zep.server.batches), len(episodes(zep.server))) == (1, TURNS)


def test_a_write_whose_reply_is_lost_is_not_billed_twice(zep, backend):
    replies = [None, Reply(409, {}), DROP]

    def lose(call):
        if call.path.endswith("/process"):
            zep.server._dispatch(call)
            return replies.pop()
        return None

    zep.server.fault = lose
    backend.ingest("n", PEOPLE)
    assert (zep.server.billed, replies) == (1, [])


def test_a_limit_that_refuses_every_other_call_fails_nothing(zep, backend):
    calls = count()
    zep.server.fault = lambda call: None if next(calls) % 2 else Reply(429, {"message": "Too many"})
    backend.ingest("n", replace(PEOPLE, sessions=list(PEOPLE.sessions) * 2))
    assert len(backend.search("n", "the cellar", 140)) > 30
    assert len(episodes(zep.server)) == 2 * TURNS


def test_a_used_up_quota_stops_the_run_once(project, zep):
    refusal = Reply(403, {"message": "Account is over the episode usage limit"})
    zep.server.fault = lambda call: refusal if call.path.endswith("/process") else None
    project.refused(zep.grade(), "quota of ZEP_API_KEY is used up", "episode usage limit")
    assert sum(call.path.endswith("/process") for call in zep.server.calls) == 1


def test_a_question_that_is_refused_as_too_long_is_cut_with_a_warning(backend):
    backend.ingest("n", PEOPLE)
    assert "cellar" in backend.search("n", "Which cellar flooded? " * 30, 2)[0].text
    assert "first 400 characters" in backend.workspace.warnings[0]


def test_an_empty_graph_is_an_error(zep, backend):
    zep.server.extracts = False
    with pytest.raises(RuntimeError, match="kept nothing"):
        backend.ingest("n", PEOPLE)


def test_a_graph_of_the_first_release_is_found_by_its_name(zep, backend, tmp_path_factory):
    backend.ingest("n", PEOPLE)
    with started(_zep.Zep(), tmp_path_factory.mktemp("empty")) as other:
        assert other.search("n", "the cellar", 4) == backend.search("n", "the cellar", 4)


def test_each_session_is_a_document(zep, backend):
    backend.ingest("n", PEOPLE)
    documents = {}
    for episode in episodes(zep.server):
        documents.setdefault(episode["document_id"], []).append(episode["metadata"]["turn"])
    assert list(documents.values()) == [[t.id for t in s.turns] for s in PEOPLE.sessions]


def test_a_chat_is_stored_whole_with_its_roles(zep, backend):
    last = CHAT.sessions[-1]
    named = replace(last, turns=[replace(last.turns[0], speaker="Ada")])
    backend.ingest("n", replace(CHAT, sessions=[*CHAT.sessions[:-1], named]))
    first, *long, final = zep.server.stored()
    assert first == "user: My parrot is called Quillfeather."
    assert final == "Ada (user): I drive a green lorry."
    assert all(text.startswith("assistant: ") for text in long)
    assert holds_the_long_turn(long)
    assert len({episode["document_id"] for episode in episodes(zep.server)}) == 2


def test_a_bad_key_is_named_and_not_shown(zep, monkeypatch):
    zep.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "ZEP_API_KEY")


def test_what_is_missing_is_named(project):
    project.refused(project.offline(backend="zep", apart=True), "ZEP_API_KEY")


def test_a_missing_extra_is_named(project):
    project.write("conftest.py", "import sys; sys.modules['zep_cloud'] = None")
    project.refused(project.offline(backend="zep", apart=True), "pytest-locomo[zep]")


def test_zep_keeps_to_its_batch_episode_and_page_limits(project, zep):
    turns = [{"speaker": "A", "text": f"line {n}", "timestamp": "2024-01-01"} for n in range(400)]
    turns[0]["text"] = "long " * 3000
    questions = [{"question": "Which line?", "answer": "1", "category": 4}]
    project.write("long.json", {"0": {"conversation": turns, "question": questions}})
    zep.run("--locomo-offline", "--locomo-dataset=long.json", "--locomo-top-k=140")
    assert len(zep.server.stored()) == 401
    assert len(project.report()["questions"][0]["memories"]) == 71


def test_later_sessions_join_the_earlier_ones(zep, tmp_path):
    direct.assert_takes_later_sessions(lambda: _zep.Zep(settle=0), zep.server, tmp_path)
