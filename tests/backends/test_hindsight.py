"""Hindsight, through its real SDK. .ci/servers runs it against the real server."""

from dataclasses import replace
from datetime import datetime

import hindsight_client  # noqa: F401 (or pytester unloads it, and every run imports it again)
import pytest

import direct
from direct import CHAT, PEOPLE, holds_the_long_turn, started
from fakes.hindsight import Hindsight
from fakes.server import DROP, KEY, Reply
from fakes.stand_in import RATE_LIMIT, USED_UP
from locomo_backends import _hindsight
from pytest_locomo import Session, SetupError, Turn
from systems import TURNS, EveryService, System

SESSIONS = len(PEOPLE.sessions)


@pytest.fixture
def server(project, monkeypatch):
    with Hindsight() as server:
        monkeypatch.setenv("HINDSIGHT_API_URL", server.url)
        monkeypatch.setenv("HINDSIGHT_API_KEY", KEY)
        yield server


@pytest.fixture
def subject(project, models, server):
    return System(project, "hindsight", server=server, level="session", apart=False)


@pytest.fixture
def backend(server, tmp_path):
    with started(_hindsight.Hindsight(), tmp_path) as backend:
        yield backend


class TestHindsight(EveryService):
    pass


def test_the_defaults_are_its_makers_settings(server, backend, tmp_path):
    backend.ingest("n", PEOPLE)
    with started(_hindsight.Hindsight(), tmp_path) as other:
        other.search("n", "the cellar", 3)
    [asked] = server.recalls()
    assert not server.banks["n"]["observes"]
    assert len(server.banks["n"]["documents"]) == SESSIONS
    assert (asked["budget"], asked["max_tokens"]) == ("high", 32768)
    assert asked["include"]["chunks"] == {"max_tokens": 32768}
    assert asked["query_timestamp"] == f"{PEOPLE.sessions[-1].time.isoformat()}+00:00"


def test_a_question_is_asked_at_its_own_time(server, backend):
    backend.ingest("n", PEOPLE)
    backend.search("n", "the cellar", 3, time=datetime(2025, 1, 2, 3, 4))
    assert server.recalls()[0]["query_timestamp"] == "2025-01-02T03:04:00+00:00"


def test_a_fact_has_its_dates_and_a_chunk_is_given_once(server, backend):
    backend.ingest("n", PEOPLE)
    [flood] = (fact for fact in server.banks["n"]["facts"] if "burst pipe" in fact["text"])
    flood |= dict.fromkeys(("occurred_start", "occurred_end"), "2024-07-24T00:00:00+00:00")
    found = backend.search("n", "burst pipe", 300)
    assert "(happened 24 July 2024)\nFrom the transcript: " in found[0].text
    assert (found[0].time, found[0].sources) == (PEOPLE.sessions[3].time, ("session_4",))
    assert sum("From the transcript" in memory.text for memory in found) == SESSIONS


def test_a_chat_is_stored_once_and_every_part_of_a_turn_has_its_role(server, backend):
    backend.ingest("n", CHAT)
    first, *long, last = server.stored()
    assert first == "user user My parrot is called Quillfeather."
    assert last == "user user I drive a green lorry."
    assert all(text.startswith("assistant assistant ") for text in long)
    assert holds_the_long_turn(long)
    assert backend.workspace.warnings == []


def test_many_sessions_that_share_ids_are_all_kept(server, backend):
    backend.ingest("n", replace(PEOPLE, sessions=list(PEOPLE.sessions) * 18))
    assert len(server.stored()) == 18 * TURNS
    assert backend.workspace.warnings == []


def test_a_write_whose_reply_is_lost_is_extracted_once(server, backend):
    replies = [None, DROP]

    def lose(call):
        if call.path.endswith("/memories"):
            server._dispatch(call)
            return replies.pop()
        return None

    server.fault = lose
    backend.ingest("n", PEOPLE)
    assert (len(server.banks["n"]["operations"]), server.extractions) == (1, SESSIONS)


def test_a_wait_ends_with_the_servers_reason_and_a_resume_goes_on(project, server, subject):
    server.slow, server.model = True, lambda: "JSONDecodeError: Expecting value"
    subject.assert_ingestion_fails("raise the wait option", "--locomo-option=wait=0.3")
    assert "JSONDecodeError" in project.report()["questions"][0]["error"]
    server.slow, server.model = False, lambda: None
    assert subject.grade().ret == 0
    assert [len(bank["operations"]) for bank in server.banks.values()] == [1]


@pytest.mark.parametrize(
    ("said", "kind", "phrase"),
    [
        ("ProviderAuthError: got HTTP 401", RuntimeError, "extraction failed.*got HTTP 401$"),
        (USED_UP, SetupError, "quota of its own model is used up"),
    ],
)
def test_a_failed_extraction_is_named_and_a_resume_retries_it(server, backend, said, kind, phrase):
    server.model = lambda: said
    with pytest.raises(kind, match=phrase):
        backend.ingest("n", PEOPLE)
    server.model = lambda: None
    backend.ingest("n", PEOPLE)
    assert len(server.stored()) == TURNS


def test_a_rate_limit_of_the_servers_model_fails_nothing(server, backend):
    server.model = [None, RATE_LIMIT, RATE_LIMIT].pop
    backend.ingest("n", PEOPLE)
    assert len(server.stored()) == TURNS


def test_a_used_up_quota_behind_a_search_stops_at_once(server, backend):
    backend.ingest("n", PEOPLE)
    server.fault = lambda call: Reply(500, {"detail": f"Failed to search memories: {USED_UP}"})
    with pytest.raises(SetupError, match="quota of its own model is used up"):
        backend.search("n", "the cellar", 3)
    assert len(server.recalls()) == 1


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        ({"extracts": lambda turn: False}, "extracted nothing from sample-1"),
        ({"extraction_errors": 2}, "failed to extract from 2 chunks"),
    ],
)
def test_a_completed_extraction_with_gaps_is_an_error_and_is_removed(
    server, backend, fault, phrase
):
    vars(server).update(fault)
    with pytest.raises(RuntimeError, match=phrase):
        backend.ingest("n", PEOPLE)
    assert server.banks == {}


def test_sessions_without_facts_are_a_warning_in_the_report(project, server, subject):
    server.extracts = lambda turn: "burst pipe" in turn["text"]
    assert subject.grade().ret == 0
    assert "extracted nothing from 5 of the 6 sessions" in " ".join(project.report()["notes"])


def test_observations_are_waited_for_and_their_failure_is_an_error(server, tmp_path):
    with started(_hindsight.Hindsight(observations=True), tmp_path) as backend:
        backend.ingest("n", PEOPLE)
        assert server.banks["n"]["unconsolidated"] == 0
        server.failed_consolidation = 8
        with pytest.raises(RuntimeError, match="failed to consolidate 8 facts"):
            backend.ingest("other", PEOPLE)


def test_reuse_refuses_to_change_what_was_stored(project, subject):
    assert subject.grade().ret == 0
    flags = ("--locomo-reuse=r", "--locomo-from=search", "--locomo-option=observations=true")
    project.refused(subject.grade(*flags, run="again"), "observations")


def test_a_bank_that_is_gone_is_an_error(backend):
    backend.ingest("n", PEOPLE)
    backend.forget("n")
    with pytest.raises(Exception, match="not found"):
        backend.search("n", "the cellar", 3, time=datetime(2025, 1, 2))


def test_a_bad_key_is_named_and_not_shown(subject, monkeypatch):
    subject.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "HINDSIGHT_API_KEY")


@pytest.mark.parametrize("address", ["", "127.0.0.1:8888"])
def test_a_missing_or_partial_address_is_named(project, monkeypatch, address):
    monkeypatch.setenv("HINDSIGHT_API_URL", address)
    project.refused(project.offline(backend="hindsight"), "HINDSIGHT_API_URL is no")


def test_later_sessions_join_the_earlier_ones(server, tmp_path):
    direct.assert_takes_later_sessions(_hindsight.Hindsight, server, tmp_path)


def test_later_small_talk_is_only_a_warning(server, backend):
    direct.assert_later_small_talk_is_only_a_warning(backend, server)


def test_a_part_is_measured_as_json_and_so_keeps_its_speaker(server, backend):
    code = Turn("1:1", "Ines", 'print("a\\n")\n' * 600)
    backend.ingest("n", replace(PEOPLE, sessions=[Session("s", datetime(2024, 5, 1), [code])]))
    assert "".join(text.removeprefix("Ines ") for text in server.stored()) == code.text
    assert all(text.startswith("Ines ") for text in server.stored())


def test_a_later_call_lists_only_the_newest_documents(server, backend, monkeypatch):
    monkeypatch.setattr(_hindsight.client, "_PAGE", 1)
    backend.ingest("n", replace(PEOPLE, sessions=PEOPLE.sessions[:-1]))
    server.calls.clear()
    backend.ingest("n", replace(PEOPLE, sessions=PEOPLE.sessions[-1:]))
    backend.search("n", "the cellar", 3)
    assert sum(call.path.endswith("/documents") for call in server.calls) == 1
    assert list(server.banks["n"]["documents"])[-1] == "6-session_6"
    assert server.recalls()[0]["query_timestamp"].startswith(PEOPLE.sessions[-1].time.isoformat())


def test_a_query_without_a_word_is_not_sent(server, backend):
    backend.ingest("n", PEOPLE)
    assert (backend.search("n", "?", 5), server.recalls()) == ([], [])
