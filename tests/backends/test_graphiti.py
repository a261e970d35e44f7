"""Graphiti, through the real library.

With LOCOMO_TEST_GRAPHITI_URL set to a throwaway FalkorDB or Neo4j, TestServer runs against it.
"""

import asyncio
import gc
import json
import os
import socket
import sys
from datetime import datetime
from importlib import import_module
from unittest.mock import AsyncMock

import pytest

import libraries
from fakes.extractors import between, schema
from fakes.models import error, kind, prompt, says
from libraries import MAY, PEOPLE, EveryLibrary, talk
from locomo_backends._graphiti import Graphiti
from pytest_locomo import SetupError
from systems import EveryBackend, System

models, start = libraries.models, libraries.start
SERVER = os.environ.get("LOCOMO_TEST_GRAPHITI_URL")


@pytest.fixture(scope="module", autouse=True)
def imported():
    """Once for all runs in this process, since Graphiti takes seconds to import."""
    for name in ("graphiti_core.driver.kuzu_driver", "locomo_backends._graphiti.clients"):
        import_module(name)
    gc.freeze()


def when(models, name, reply):
    models.fault = lambda call: reply if schema(call) == name else None


def assert_finds_by_keyword_alone(backend):
    """The stand-in's embeddings of these two texts are too far apart to match."""
    backend.ingest("a-b", talk(["Ines: Today we finally adopted some lovely elderly greyhound."]))
    [fact] = [m for m in backend.search("a-b", "Which town sells every greyhound?", 4) if m.sources]
    assert (fact.time, fact.sources) == (MAY, ("D1:1",))
    backend.forget("a-b")
    with pytest.raises(LookupError):
        backend.search("a-b", "greyhound", 4)
    backend.forget("a-b")


def assert_clean_spares_another_run_that_can_be_reused(system):
    project, reuse = system.project, ("--locomo-from=search", "--locomo-option=nodes=false")
    for run in ("keep", "drop"):
        assert libraries.grade_two_turns(system, run=run) == 0
    assert project.cli("clean", "drop").ret == 0
    assert (
        libraries.grade_two_turns(system, "--locomo-reuse=keep", "--locomo-no-cache", *reuse) == 0
    )
    assert project.report()["overall"]["recall"] == 1
    assert project.report()["usage"]["ingest"]["calls"] == 0


class TestEmbedded(EveryBackend, EveryLibrary):
    @pytest.fixture
    def build(self):
        return lambda: Graphiti(nodes=False)

    @pytest.fixture
    def subject(self, project, models):
        return System(project, "graphiti", "edge_reranker=rrf", apart=False)

    def test_finds_by_keyword_alone(self, start):
        assert_finds_by_keyword_alone(start(Graphiti()))

    def test_clean_and_reuse(self, subject):
        assert_clean_spares_another_run_that_can_be_reused(subject)


@pytest.mark.skipif(not SERVER, reason="set LOCOMO_TEST_GRAPHITI_URL")
class TestServer(EveryBackend):
    @pytest.fixture
    def subject(self, project, models):
        return System(project, "graphiti", f"url={SERVER}")

    def test_finds_by_keyword_alone(self, start):
        assert_finds_by_keyword_alone(start(Graphiti(SERVER)))

    def test_clean_and_reuse(self, subject):
        assert_clean_spares_another_run_that_can_be_reused(subject)


def test_each_turn_is_read_beside_the_ten_before_it_even_at_equal_times(models, start):
    lines = [f"Ines: I counted sheep{number}." for number in range(12)]
    start(Graphiti()).ingest("n", talk(lines[:6], lines[6:]))
    last = [prompt(call) for call in models.calls if schema(call) == "ExtractedEdges"][-1]
    before = between(last, "PREVIOUS_MESSAGES")
    assert sorted((line for line in lines if line in before), key=before.index) == lines[1:11]
    assert between(last, "REFERENCE_TIME").startswith("2024-05-08 13:56")


def test_facts_carry_their_dates_and_take_turns_with_entities(models, start):
    dates = '{"valid_at": "2024-05-01T00:00:00Z", "invalid_at": "2024-05-07T00:00:00Z"}'
    when(models, "EdgeTimestamps", says(dates))
    backend = start(Graphiti())
    backend.ingest("n", PEOPLE)
    models.calls.clear()
    fact, entity = backend.search("n", "Who repaired the greyhound kennel?", 2)
    assert fact.text == "Bram: I repaired my greyhound kennel. (until 2024-05-07)"
    assert (fact.time, fact.sources) == (datetime(2024, 5, 1), ("D1:2",))
    assert entity.text.startswith(("greyhound: ", "Bram: "))
    assert not entity.sources
    assert sum("<PASSAGE>" in prompt(call) for call in models.calls) == 2


def test_graphiti_does_not_swallow_a_garbled_date(models, start):
    when(models, "EdgeTimestamps", says('{"valid_at": ["soon"]}'))
    with pytest.raises(Exception, match="gave no EdgeTimestamps"):
        start(Graphiti()).ingest("n", PEOPLE)


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [('{"facts": []}', "gave no ExtractedEdges"), ('{"edges": []}', "kept nothing")],
)
def test_unusable_replies_are_an_error_and_do_not_stay_cached(project, models, reply, phrase):
    def garble(call):
        return says(reply) if schema(call) == "ExtractedEdges" else None

    system = System(project, "graphiti", apart=False)
    libraries.assert_unusable_replies_fail_one_run_only(system, models, garble, phrase)
    assert project.report("new")["usage"]["ingest"]["output_tokens"] > 0


def test_messages_may_follow_an_ingestion_without_any(models, start):
    backend = start(Graphiti())
    with pytest.raises(RuntimeError, match="kept nothing"):
        backend.ingest("n", talk())
    backend.ingest("n", PEOPLE)
    assert backend.search("n", "Who repaired the greyhound kennel?", 2)


def test_a_mostly_empty_memory_is_warned_of(models, start):
    def skip(call):
        return says('{"edges": []}') if schema(call) == "ExtractedEdges" else None

    models.when("extract", skip, about="Skipped")
    libraries.assert_a_mostly_empty_memory_is_warned_of(start(Graphiti()))


def test_a_cross_encoder_that_was_asked_for_needs_logprobs(models, start):
    models.gives_logprobs = False
    with pytest.raises(SetupError, match="edge_reranker=rrf"):
        start(Graphiti(edge_reranker="cross_encoder"))


@pytest.mark.parametrize("refuses", [False, True])
def test_a_model_that_cannot_rerank_is_left_out_with_a_warning(project, models, refuses):
    models.gives_logprobs = False
    refusal = error(400, "Unsupported parameter: 'logit_bias' is not supported with this model.")
    models.fault = lambda call: refusal if refuses and "logit_bias" in call.body else None
    assert libraries.grade_two_turns(System(project, "graphiti", apart=False)) == 0
    [warning] = libraries.warnings(project, "Graphiti")
    assert "facts were ranked by rrf" in warning
    assert not any("kennel" in prompt(call) and "logprobs" in call.body for call in models.calls)


def test_any_other_failure_of_the_reranker_is_not_forgiven(models, start):
    models.fault = lambda call: error(500, "down") if "logprobs" in call.body else None
    with pytest.raises(Exception, match="down"):
        start(Graphiti())


def test_a_query_that_neo4j_never_answers_ends(start, monkeypatch):
    async def execute_query(cypher, **_):
        await asyncio.sleep(60 if "RELATES_TO" in cypher and "CREATE" not in cypher else 0)

    client = AsyncMock(execute_query=execute_query)
    monkeypatch.setattr("neo4j.AsyncGraphDatabase.driver", lambda **_: client)
    backend = start(Graphiti("bolt://127.0.0.1:9", nodes=False, wait=0.5))
    with pytest.raises(TimeoutError, match="raise the wait option"):
        backend.search("n", "greyhound", 2)


def test_telemetry_is_off(start, monkeypatch):
    monkeypatch.setenv("GRAPHITI_TELEMETRY_ENABLED", "true")
    start(Graphiti())
    assert not import_module("graphiti_core.telemetry.telemetry").is_telemetry_enabled()


@pytest.mark.parametrize(
    ("url", "phrase"),
    [
        ("127.0.0.1:7687", "Write it like"),
        ("bolt://neo4j:hunter2@127.0.0.1:7687", "GRAPHITI_PASSWORD"),
        ("falkor://127.0.0.1:{port}", "pip install falkordb"),
        ("bolt://127.0.0.1:{port}", "Cannot use Neo4j at bolt://127.0.0.1:{port}: it did not"),
    ],
)
def test_a_bad_address_or_a_silent_server_is_refused(project, models, monkeypatch, url, phrase):
    monkeypatch.setitem(sys.modules, "falkordb.asyncio", None)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        flags = (f"--locomo-option=url={url.format(port=port)}", "--locomo-option=wait=0.3")
        result = project.offline(*flags, backend="graphiti")
    project.refused(result, phrase.format(port=port))
    assert "hunter2" not in project.said(result)


def test_a_server_that_refuses_schemas_is_given_them_in_the_prompt(project, models):
    def follows_only_the_prompt(call):
        if schema(call):
            return error(400, "response_format json_schema is not supported")
        if kind(call) != "extract":
            return None
        stated = prompt(call).partition("fits this schema:\n")[2]
        return says(
            json.dumps(models._fill(json.loads(stated)["title"], prompt(call)) if stated else {})
        )

    models.fault = follows_only_the_prompt
    assert (
        libraries.grade_two_turns(System(project, "graphiti", "edge_reranker=rrf", apart=False))
        == 0
    )
    assert project.report()["overall"]["recall"] == 1
    assert sum("fits this schema" not in prompt(call) for call in models.made("extract")) == 2
