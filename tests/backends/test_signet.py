"""Signet, on the daemon at SIGNET_BASE_URL."""

from dataclasses import replace

import pytest

import direct
from direct import CHAT, PEOPLE, holds_the_long_turn, started
from fakes.models import prompt, says
from fakes.server import KEY, Reply
from fakes.signet import Signet
from locomo_backends import _signet
from systems import EveryBackend, EveryService, System

STEADY = "search:\n  rehearsal_enabled: false\n"
QUESTION = "Where did a burst pipe flood the cellar?"


@pytest.fixture
def signet(project, models, monkeypatch):
    with Signet() as server:
        monkeypatch.setenv("SIGNET_BASE_URL", server.url)
        monkeypatch.setenv("SIGNET_API_KEY", KEY)
        yield System(project, "signet", server=server)


@pytest.fixture
def backend(signet, tmp_path):
    signet.server.config = STEADY
    with started(_signet.Signet(wait=0.2), tmp_path) as backend:
        yield backend


class TestSignet(EveryService):
    @pytest.fixture
    def subject(self, signet):
        signet.server.config = STEADY
        return signet


class TestStructured(EveryBackend):
    @pytest.fixture
    def subject(self, project, signet):
        return System(project, "signet", "model=extractor", server=signet.server, level="session")

    def test_garbled_extraction(self, models, subject):
        subject.assert_garbage_is_an_error_and_not_cached(models, says("{}"))


def test_what_is_missing_is_named(project):
    project.refused(project.offline(backend="signet", apart=True), "SIGNET_BASE_URL", "command=")


def test_signet_that_ignores_scopes_is_refused(project, signet):
    signet.server.isolates = False
    project.refused(signet.grade(), "does not isolate scopes", "command=")
    assert not signet.server.stored()


def test_signet_with_other_memories_is_refused_untouched(project, signet):
    signet.server.memories["1"] = {"id": "1", "who": "an-editor", "content": "Prefers tabs"}
    project.refused(signet.grade(), "holds other memories", "command=")
    assert {call.method for call in signet.server.calls} == {"GET"}


@pytest.mark.parametrize(
    ("config", "limit", "expected"),
    [
        (STEADY, 20, []),
        (STEADY.replace("\n", "\r\n"), 20, []),
        (f"{STEADY}\n  # Wider\n  alpha: 0.7\n  top_k: '30'\n", 30, []),
        ("", 10, ["rehearsal_enabled"]),
        ("search:\n  alpha: 0.7\nother:\n  rehearsal_enabled: false\n", 10, ["rehearsal_enabled"]),
        (STEADY, 21, ["at about 20, and the top k is 21"]),
        (f"{STEADY}  top_k: 50\n", 30, ["at about 20"]),
        (f"{STEADY}  alpha: 0.7\n  top_k: 5\n", 10, ["at about 5"]),
    ],
)
def test_settings_that_distort_a_search_are_warned_of(signet, tmp_path, config, limit, expected):
    signet.server.config = config
    with started(_signet.Signet(), tmp_path) as backend:
        backend.ingest("locomo-n", CHAT)
        backend.search("locomo-n", QUESTION, limit)
    for phrase, warning in zip(expected, backend.workspace.warnings, strict=True):
        assert phrase in warning


def test_settings_that_cannot_be_read_count_as_the_defaults(project, signet):
    signet.server.fault = lambda call: Reply(403, {}) if call.path == "/api/config" else None
    assert signet.grade().ret == 0
    assert any(n.startswith("Warning") and "rehearsal" in n for n in project.report()["notes"])


def test_a_memory_that_recall_cuts_is_read_whole(signet, backend):
    backend.model = "extractor"
    backend.ingest("locomo-n", PEOPLE)
    found = [memory.text for memory in backend.search("locomo-n", QUESTION, 10)]
    assert sorted(found) == sorted(signet.server.stored())
    assert max(map(len, found)) > 500


def test_a_transcript_has_its_sessions_source_and_a_warning_if_cut(signet, backend):
    backend.model = "extractor"
    backend.ingest("locomo-n", PEOPLE)
    key = next(iter(signet.server.memories.values()))["sourceId"]
    result = {"id": "transcript:1", "content": "Cut", "truncated": True, "source_id": key}
    reply = Reply(200, {"results": [result]})
    signet.server.fault = lambda call: reply if call.path.endswith("/recall") else None
    assert backend.search("locomo-n", QUESTION, 10)[0].sources == (PEOPLE.sessions[0].id,)
    assert "recallTruncateChars" in backend.workspace.warnings[0]


def test_a_search_while_embeddings_are_down_is_an_error(signet, backend):
    backend.ingest("locomo-n", PEOPLE)
    signet.server.embeds = False
    with pytest.raises(ConnectionError, match="search by embedding"):
        backend.search("locomo-n", QUESTION, 10)


def test_embeddings_that_are_stored_but_not_searched_are_an_error(signet, backend):
    signet.server.has_vector_index = False
    with pytest.raises(ConnectionError, match="768 dimensions"):
        backend.ingest("locomo-n", PEOPLE)


def test_embeddings_that_never_come_are_an_error(signet, backend):
    signet.server.embeds = False
    for _ in range(2):  # The second time, Signet calls each duplicate embedded.
        with pytest.raises(RuntimeError, match="embeddings=false"):
            backend.ingest("locomo-n", CHAT)


def test_memories_that_are_gone_are_an_error(signet, backend):
    backend.ingest("locomo-n", PEOPLE)
    signet.server.memories.clear()
    with pytest.raises(LookupError, match="no longer has"):
        backend.search("locomo-n", QUESTION, 10)


def test_equal_turns_keep_both_sources(backend):
    session = CHAT.sessions[-1]
    again = replace(session, id="again", turns=[replace(session.turns[0], id="4:1")])
    backend.ingest("locomo-n", replace(CHAT, sessions=[session, again]))
    [memory] = backend.search("locomo-n", "lorry", 10)
    assert memory.sources == ("3:1", "4:1")


def test_a_chat_is_stored_whole(signet, backend):
    backend.ingest("locomo-n", CHAT)
    assert holds_the_long_turn(signet.server.stored())
    assert not any(text.endswith("user:") for text in signet.server.stored())


def test_a_long_session_is_extracted_in_parts(models, signet, backend):
    backend.model = "extractor"
    backend.ingest("locomo-n", CHAT)
    assert holds_the_long_turn(signet.server.stored())
    assert max(len(prompt(call)) for call in models.made("extract")) < 41_000


def test_later_sessions_join_the_earlier_ones(signet, tmp_path):
    signet.server.config = STEADY + "  alpha: 0.7\n  top_k: 50\n"
    direct.assert_takes_later_sessions(_signet.Signet, signet.server, tmp_path)
