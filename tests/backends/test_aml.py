from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest
from pydantic import ValidationError

import direct
from direct import CHAT, NOON, PEOPLE, holds_the_long_turn, started
from fakes.aml import Entrant
from fakes.models import SAMPLE
from fakes.server import DROP, KEY, Reply
from locomo_backends._aml import Aml
from pytest_locomo import Conversation, Memory, Session, SetupError, Turn
from pytest_locomo._workers.host import BackendHost
from pytest_locomo._workers.messages import Query
from pytest_locomo._workers.workspace import RunWorkspace
from systems import TURNS, EveryBackend, System


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("LOCOMO_AML_TOKEN", KEY)
    with Entrant() as server:
        yield server


@pytest.fixture
def aml(server, tmp_path):
    with started(Aml(server.url), tmp_path) as backend:
        yield backend


class TestAml(EveryBackend):
    @pytest.fixture
    def subject(self, project, server):
        return System(project, "aml", f"url={server.url}", level=None, apart=False)

    def test_passes_the_conformance_suite(self, subject):
        result = subject.run("--locomo-conformance", run=None)
        assert (result.ret, result.parseoutcomes()["skipped"]) == (0, 2)
        result.stdout.fnmatch_lines(["This backend cannot forget*"])

    def test_clean_says_what_stays_and_the_run_can_still_be_reused(self, project, server, subject):
        assert subject.grade().ret == 0
        result = project.cli("clean", "r")
        assert result.ret == 0
        assert "cannot forget. These stay on its server: locomo-r-sample-1" in project.said(result)
        assert subject.grade("--locomo-reuse=r", "--locomo-from=search", run="again").ret == 0
        assert len(server.stored()) == TURNS

    def test_a_bad_key_is_named_and_not_shown(self, subject, monkeypatch):
        subject.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "LOCOMO_AML_TOKEN")


def test_a_session_goes_in_order_in_parts_of_twenty_with_its_speakers(aml, server):
    turns = [Turn(str(n), ("Ines", "Bram", "Odile")[n % 3], "Yes.") for n in range(121)]
    aml.ingest("n", Conversation("c", ("Ines", "Bram", "Odile"), [Session("s", NOON, turns)]))
    assert [len(part["messages"]) for part in server.requests.values()] == [20] * 6 + [1]
    assert server.stored() == list(map(str, turns))
    assert [m["role"] for m in server.messages()[:3]] == ["user", "assistant", "assistant"]
    assert [m["timestamp"] for m in server.messages()] == [1714564800000 + n for n in range(121)]


def test_a_chat_keeps_its_roles_and_all_of_a_long_turn(aml, server):
    aml.ingest("n", CHAT)
    assert holds_the_long_turn(server.stored())
    assert server.stored()[0] == "My parrot is called Quillfeather."
    assert [m["role"] for m in server.messages()] == ["user", *["assistant"] * 5, "user"]


def test_a_multiple_choice_questions_options_are_sent(server, tmp_path):
    server.fault = lambda call: Reply(200, {"data": []}) if call.path == "/search" else None
    question = replace(next(iter(SAMPLE.questions.values())), options=("(a) Oslo", "(b) Rome"))
    host = BackendHost(RunWorkspace(tmp_path, str, None))
    with closing(host):
        host.adopt(Aml(server.url))
        host.start().result()
        host.search(Query.of(question, "n", 5)).result()
    assert server.calls[-1].body["options"] == ["(a) Oslo", "(b) Rome"]


def test_each_piece_of_a_long_turn_has_its_speaker(aml, server):
    turn = Turn("1", "Ana Maria", "word " * 1999 + "word", caption="a kite")
    aml.ingest("n", Conversation("c", ["Ana Maria"], [Session("s", NOON, [turn])]))
    assert server.stored()[1] == "Ana Maria: word word [image: a kite]"


def test_no_retry_or_resume_stores_a_part_twice(aml, server):
    calls = count()

    def stores_and_then_fails(call):
        server.add(call)
        return (DROP, None, Reply(502, ""), None, Reply(409, ""), Reply(425, ""), None)[
            next(calls) % 7
        ]

    server.fault = stores_and_then_fails
    aml.ingest("n", replace(PEOPLE, sessions=PEOPLE.sessions[:3]))
    server.fault = lambda call: None
    aml.ingest("n", PEOPLE)
    aml.ingest("other", PEOPLE)
    assert len(server.messages("n")) == len(server.messages("other")) == TURNS


@pytest.mark.parametrize("change", [{"success": False}, {"user_id": "someone"}])
def test_an_add_that_is_not_confirmed_is_an_error(aml, server, change):
    server.fault = lambda call: Reply(200, server.add(call) | change)
    with pytest.raises(RuntimeError, match="success: true and the three ids"):
        aml.ingest("n", PEOPLE)


@pytest.mark.parametrize(
    ("auth", "key"),
    [("token", ("Authorization", f"Token {KEY}")), ("x-api-key", ("X-Api-Key", KEY))],
)
def test_paths_and_the_keys_header_are_options(server, tmp_path, auth, key):
    server.key = key
    with started(Aml(server.url, auth, "/v2/add", "/v2/search", "/v2/health"), tmp_path) as aml:
        aml.ingest("n", CHAT)
        assert aml.search("n", "parrot", 1) == [Memory(CHAT.sessions[0].turns[0].text, NOON)]
    assert {call.path for call in server.calls} == {"/v2/add", "/v2/search", "/v2/health"}


def test_results_may_have_a_time_in_milliseconds_or_none_but_must_have_content(aml, server):
    data = [{"content": "a", "created_at": 1714564800000}, {"id": 7, "content": "b"}]
    server.fault = lambda call: Reply(200, {"data": data})
    assert aml.search("n", "q", 5) == [Memory("a", NOON), Memory("b")]
    data.append({"text": "c"})
    with pytest.raises(ValidationError, match="content"):
        aml.search("n", "q", 5)


def test_finding_nothing_is_an_error_only_if_the_memories_are_lost(aml, server):
    aml.ingest("n", PEOPLE)
    server.fault = lambda call: Reply(200, {"data": []}) if call.body["query"] == "yak" else None
    assert aml.search("n", "yak", 5) == []
    server.requests.clear()
    with pytest.raises(LookupError, match="start a new run"):
        aml.search("n", "yak", 5)


def test_a_missing_or_wrong_address_is_named(server, tmp_path):
    for backend, phrase in (Aml(), "url="), (Aml(server.url, health_path="/up"), "health_path"):
        with pytest.raises(SetupError, match=phrase), started(backend, tmp_path):
            pass


def test_later_sessions_join_the_earlier_ones(server, tmp_path):
    direct.assert_takes_later_sessions(lambda: Aml(server.url), server, tmp_path)
