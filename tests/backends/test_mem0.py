"""Mem0's platform and library, through the real SDK."""

from importlib.metadata import version
from importlib.util import find_spec
from itertools import count

import pytest

from fakes.mem0 import Mem0Platform
from fakes.models import error, says
from fakes.server import KEY, Reply
from systems import ONE, TURNS, EveryBackend, EveryService, System

HAS_GRAPH = find_spec("kuzu") and version("mem0ai").startswith("1.")
graph = pytest.mark.skipif(not HAS_GRAPH, reason="needs the mem0-graph extra's own environment")


@pytest.fixture
def library(project, models):
    return System(project, "mem0")


@pytest.fixture
def verbatim(project, models):
    return System(project, "mem0", "infer=false")


@pytest.fixture
def kuzu(project, models):
    return System(project, "mem0-graph")


@pytest.fixture
def platform(project, models, monkeypatch):
    with Mem0Platform() as server:
        monkeypatch.setenv("MEM0_BASE_URL", server.url)
        monkeypatch.setenv("MEM0_API_KEY", KEY)
        yield System(project, "mem0", server=server)


class TestLibrary(EveryBackend):
    @pytest.fixture
    def subject(self, library):
        return library


class TestVerbatim(EveryBackend):
    @pytest.fixture
    def subject(self, verbatim):
        return verbatim


@graph
class TestKuzu(EveryBackend):
    @pytest.fixture
    def subject(self, kuzu):
        return kuzu


class TestPlatform(EveryService):
    @pytest.fixture
    def subject(self, platform):
        return platform


def test_an_add_that_may_have_been_stored_starts_the_conversation_again(project, platform):
    adds = count()

    def lose_a_reply(call):
        if call.path.endswith("/add/") and next(adds) == 20:
            platform.server.add(call)
            return Reply(502, {"detail": "bad gateway"})
        return None

    platform.server.fault = lose_a_reply
    assert platform.grade().ret == 0
    assert len(platform.server.stored()) == TURNS


@pytest.mark.parametrize(
    ("outcome", "phrase"), [("FAILED", "failed"), ("RUNNING", "did not finish within 1 s")]
)
def test_a_failed_or_endless_job_is_an_error(platform, outcome, phrase):
    platform.server.outcome = outcome
    platform.assert_ingestion_fails(phrase, "--locomo-option=wait=1")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--locomo-option=mode=oss"], "OPENAI_API_KEY"),
        (["--locomo-option=mode=platform"], "MEM0_API_KEY"),
        (["--locomo-backend=mem0-graph"], "pytest-locomo[mem0-graph]"),
    ],
)
def test_what_is_missing_is_named(project, flags, phrase):
    project.refused(project.offline(*flags, backend="mem0", apart=True), phrase)


@pytest.mark.parametrize("garbage", ["Sorry, I cannot do that.", '{"result": "done"}'])
def test_garbled_extraction(models, library, garbage):
    library.assert_garbage_is_an_error_and_not_cached(models, says(garbage))


@graph
def test_garbled_extraction_with_kuzu(models, kuzu):
    kuzu.assert_garbage_is_an_error_and_not_cached(models, says("Sorry."))


def test_a_bad_key_is_named_and_not_shown(platform, monkeypatch):
    platform.assert_a_bad_key_is_named_and_not_shown(monkeypatch, "MEM0_API_KEY")


def test_mem0_does_not_swallow_a_failed_embedding(project, models, library):
    def refuse_facts(call):
        texts = call.body["input"]
        return error(400, "no") if texts[0].startswith("(") and "greyhound" in str(texts) else None

    models.when("embed", refuse_facts)
    assert library.grade().ret == 1
    assert project.report()["errors"] == 32


def test_mem0_says_its_mode_counts_its_tokens_and_keeps_to_its_folder(
    project, models, library, monkeypatch
):
    monkeypatch.setenv("MEM0_API_KEY", KEY)
    monkeypatch.setenv("OPENROUTER_API_KEY", "meant-for-something-else")
    monkeypatch.setenv("OPENROUTER_API_BASE", "http://127.0.0.1:9")
    real_store = project.path / "real"
    config = "llm: {config: {model: mine}}\n"
    config += f"vector_store: {{provider: qdrant, config: {{path: {real_store}}}}}"
    project.write("mem0.yaml", config)
    result = library.grade("--locomo-option=mode=oss", "--locomo-option=config=mem0.yaml")
    result.stdout.fnmatch_lines(["locomo: run r, mem0 (mode=oss) on sample"])
    report = project.report()
    assert report["settings"]["backend_details"]["mode"] == "oss"
    assert report["settings"]["backend_details"]["mem0ai"] == version("mem0ai")
    assert report["usage"]["ingest"]["output_tokens"] == 10 * len(models.made("extract")) > 0
    assert {call.body["model"] for call in models.made("extract")} == {"mine"}
    assert report["measures"]["search_seconds"]["count"] == 32
    assert report["usage"]["search"]["cost"] > 0
    assert not real_store.exists()
    assert not (project.path / ".mem0").exists()


@graph
def test_kuzu_relations_reach_the_answerer(project, kuzu):
    assert kuzu.grade().ret == 0
    assert any("talks_about" in memory["text"] for memory in project.report()["memories"])


def test_the_platform_is_its_own_graph(project, platform):
    assert project.offline(*ONE, "--locomo-fail-under=0", backend="mem0-graph", apart=True).ret == 0
    assert project.report()["settings"]["backend_details"]["graph"] == "built in"
