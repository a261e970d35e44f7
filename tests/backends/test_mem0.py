"""Mem0's platform and library, through the real SDK."""

import gc
import sys
import time
from datetime import date
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count
from types import SimpleNamespace

import pytest

import libraries
from fakes.mem0 import Mem0Platform
from fakes.models import error, prompt, says
from fakes.server import KEY, Reply
from libraries import CHAT, MAY, PEOPLE, EveryLibrary, talk
from locomo_backends._mem0 import Mem0, Mem0Graph, _import_mem0
from locomo_backends._mem0.hybrid import HybridSearch
from systems import ONE, TURNS, EveryBackend, EveryService, System

models, start = libraries.models, libraries.start
HAS_GRAPH = find_spec("kuzu") and version("mem0ai").startswith("1.")
graph = pytest.mark.skipif(not HAS_GRAPH, reason="needs the mem0-graph extra's own environment")


@pytest.fixture(scope="module", autouse=True)
def imported():
    """Once for all runs in this process, since mem0 takes seconds to import."""
    _import_mem0(bool(HAS_GRAPH))
    for name in ("vector_stores.qdrant", "llms.openai", "embeddings.openai"):
        import_module(f"mem0.{name}")
    if not HAS_GRAPH:
        # pytester unloads what a test imported, and spaCy loads only once.
        HybridSearch("qdrant", SimpleNamespace(warn=str))
    gc.freeze()


@pytest.fixture
def library(project, models):
    return System(project, "mem0", apart=False)


@pytest.fixture
def verbatim(project, models):
    return System(project, "mem0", "infer=false", apart=False)


@pytest.fixture
def kuzu(project, models):
    return System(project, "mem0-graph", apart=False)


@pytest.fixture
def platform(project, models, monkeypatch):
    with Mem0Platform() as server:
        monkeypatch.setenv("MEM0_BASE_URL", server.url)
        monkeypatch.setenv("MEM0_API_KEY", KEY)
        yield System(project, "mem0", server=server, apart=False)


class TestLibrary(EveryBackend, EveryLibrary):
    @pytest.fixture
    def build(self):
        return Mem0

    @pytest.fixture
    def subject(self, library):
        return library


class TestVerbatim(EveryBackend, EveryLibrary):
    workers = ()

    @pytest.fixture
    def build(self):
        return lambda: Mem0(infer=False)

    @pytest.fixture
    def subject(self, verbatim):
        return verbatim


@graph
class TestKuzu(EveryBackend, EveryLibrary):
    @pytest.fixture
    def build(self):
        return Mem0Graph

    @pytest.fixture
    def subject(self, kuzu):
        return kuzu


class TestPlatform(EveryService):
    workers = ()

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
    project.refused(project.offline(*flags, backend="mem0"), phrase)


@pytest.mark.parametrize(
    ("reply", "phrase"),
    [
        ("Sorry, I cannot do that.", "no JSON object"),
        ('{"facts": ["Has a dog"]}', "no list of memories"),
        ('{"memory": [{"text": 1}]}', "no list of memories"),
        ('{"memory": []}', "kept nothing"),
    ],
)
def test_unusable_replies_are_an_error_and_do_not_stay_cached(models, library, reply, phrase):
    libraries.assert_unusable_replies_fail_one_run_only(library, models, says(reply), phrase)


@graph
@pytest.mark.parametrize(
    ("to_tools", "reply", "phrase"),
    [
        (False, says("Sorry."), "no JSON object"),
        (True, says("Sorry."), "no graph"),
        (True, says(None, tools=[("extract_entities", '{"entities": ["Ines"]}')]), "malformed"),
    ],
)
def test_unusable_replies_with_kuzu(models, kuzu, to_tools, reply, phrase):
    def garble(call):
        return reply if ("tools" in call.body) == to_tools else None

    libraries.assert_unusable_replies_fail_one_run_only(kuzu, models, garble, phrase)


@graph
def test_kuzu_ingests_on_a_model_that_takes_tools_only_without_reasoning(models, kuzu):
    libraries.assert_tools_work_on_a_model_that_reasons(kuzu, models)


def test_a_mostly_empty_memory_is_warned_of(models, start):
    models.when("extract", says('{"memory": []}'), about="Skipped")
    libraries.assert_a_mostly_empty_memory_is_warned_of(start(Mem0()))


def extractions(models, backend, conversation):
    """The prompts that ask for the facts in a conversation."""
    models.calls.clear()
    backend.ingest(f"n{id(conversation)}", conversation)
    prompts = [prompt(call) for call in models.made("extract") if "tools" not in call.body]
    return [text for text in prompts if "## New Messages" in text or "Input:\n" in text]


@pytest.mark.parametrize(
    ("kind", "anchor"),
    [
        (Mem0, "## Observation Date\n2024-05-08"),
        pytest.param(Mem0Graph, "Today's date is 2024-05-08", marks=graph, id="kuzu"),
    ],
)
def test_the_extractor_counts_from_the_sessions_date(models, start, kind, anchor):
    backend = start(kind())
    for conversation in (PEOPLE, CHAT):
        prompts = extractions(models, backend, conversation)
        assert len(prompts) == 2
        for text in prompts:
            assert anchor in text
            assert "written on 8 May 2024" in text
            assert str(date.today()) not in text
            assert ("from both roles" in text) == (conversation is CHAT)
            assert ("only from messages in the user role" in text) == (conversation is PEOPLE)
            assert "PENALIZED" not in text or conversation is PEOPLE


def test_the_extractor_is_told_no_date_where_the_dataset_has_none(models, start):
    undated = libraries.talk(
        ["user: I adopted a greyhound."], time=libraries.MAY.replace(2000, 1, 1)
    )
    models.when("extract", says('{"memory": [{"text": "Has a greyhound."}]}'))
    start(Mem0()).ingest("n", undated)
    [asked] = map(prompt, models.made("extract"))
    assert "## Observation Date\nunknown\n" in asked
    assert "2000-01-01" not in asked


def test_a_message_that_looks_like_mem0s_prompt_is_left_alone(models, start):
    lookalike = "\n## Observation Date\n1999-01-01\n\n## Current Date\n1999-01-02"
    [text] = extractions(models, start(Mem0()), talk([f"user: I wrote{lookalike}"]))
    assert lookalike in text
    assert "## Observation Date\n2024-05-08" in text


@pytest.mark.parametrize("kind", [Mem0, pytest.param(Mem0Graph, marks=graph, id="kuzu")])
@pytest.mark.parametrize("given", ["none", "", "Keep only pets."])
def test_instructions_replace_ours_and_the_date_stays(models, start, kind, given):
    text = extractions(models, start(kind(instructions=given)), PEOPLE)[0]
    assert "Keep the particulars" not in text
    assert f"from that day.\n{given}".removesuffix("none").strip() in text
    assert "that day.\nnone" not in text


def test_a_server_in_a_config_file_gets_no_header_of_another(project, models, start, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    monkeypatch.setenv("OPENAI_ORG_ID", "hush-org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gate: hush-gate\nAuthorization: hush-key")
    own = {"config": {"openai_base_url": f"{models.url}/v1", "api_key": KEY, "model": "m"}}
    config = project.write("mem0.json", {"llm": own, "embedder": own})
    assert extractions(models, start(Mem0(config=config)), PEOPLE)
    assert not [call for call in models.calls if "hush" in str(call.headers)]


@pytest.mark.parametrize(
    ("part", "provider"),
    [("llm", "openai"), ("embedder", "openai"), ("llm", "deepseek"), ("reranker", "openai")],
)
def test_a_server_in_a_config_file_gets_no_key_of_another(
    project, models, start, monkeypatch, part, provider
):
    monkeypatch.setenv("OPENAI_ORG_ID", "hush-org")
    with type(models)() as other:
        other.authorise = lambda call: None
        own = {"provider": provider, "config": {f"{provider}_base_url": f"{other.url}/v1"}}
        if part == "reranker":
            own = {"provider": "llm_reranker", "config": {"llm": own}}
            other.fault = lambda call: says("0.5")
        backend = start(Mem0(config=project.write("mem0.json", {part: own})))
        backend.ingest("n", CHAT)
        backend.search("n", "What was said?", 2)
    sent = {
        (call.headers["Authorization"], call.headers["OpenAI-Organization"]) for call in other.calls
    }
    assert sent == {("Bearer unused", None)}


def test_a_reranker_that_fails_is_an_error(project, models, start):
    config = project.write("mem0.json", {"reranker": {"provider": "llm_reranker", "config": {}}})
    (backend := start(Mem0(config=config))).ingest("n", CHAT)
    models.fault = lambda call: Reply(400, {"error": "no"}) if "chat" in call.path else None
    with pytest.raises(Exception, match="400"):
        backend.search("n", "What was said?", 2)


def test_instructions_in_a_config_file_are_kept(project, models, start):
    config = project.write("mem0.yaml", "custom_instructions: Keep only pets.")
    text = extractions(models, start(Mem0(config=config)), PEOPLE)[0]
    assert "Keep only pets." in text
    assert "Keep the particulars" not in text


@pytest.mark.parametrize(("given", "sent"), [(None, "from both roles"), ("none", None)])
def test_the_platform_is_sent_a_chat_once_and_waits_for_each_add(start, platform, given, sent):
    start(Mem0(instructions=given, batch_size=1)).ingest("n", CHAT)
    calls = platform.server.calls
    assert [call.path.split("/")[2] for call in calls[1:9]] == ["memories", "event"] * 4
    adds = [call.body for call in calls if call.path.endswith("/add/")]
    roles = [message["role"] for add in adds for message in add["messages"]]
    assert roles == ["assistant", "user", "user", "assistant"]
    for add in adds:
        assert sent in add["custom_instructions"] if sent else "custom_instructions" not in add


def test_the_platform_is_told_when_a_question_is_asked(start, platform):
    backend = start(Mem0())
    backend.ingest("n", CHAT)
    for asked, sent in [(MAY, 1715176560), (None, None)]:
        assert backend.search("n", "Where did my trip start last week?", 2, asked)
        assert platform.server.calls[-1].body.get("reference_date") == sent


def test_the_platform_forgets_the_raw_messages_too(start, platform):
    backend = start(Mem0())
    backend.ingest("n", CHAT)
    assert platform.server.messages
    backend.forget("n")
    assert (platform.server.messages, platform.server.stored()) == ({}, [])


@pytest.mark.parametrize(("provider", "name"), [("baidu", "table"), ("neptune", "collection")])
def test_a_vector_store_is_given_only_the_settings_that_it_takes(
    project, start, monkeypatch, provider, name
):
    def create(provider, config):
        raise InterruptedError(getattr(config, f"{name}_name"))

    monkeypatch.setattr("mem0.utils.factory.VectorStoreFactory.create", create)
    monkeypatch.setattr("locomo_backends._mem0.hybrid._has_keywords", lambda _: True)
    store = {"provider": provider, "config": {"endpoint": "neptune-graph://g"}}
    backend = start(Mem0(config=project.write("mem0.json", {"vector_store": store})))
    with pytest.raises(InterruptedError, match="locomo_n_a"):
        backend.ingest("locomo-n", CHAT)


def test_an_index_that_cannot_keep_a_run_apart_is_refused(project, library):
    project.write("mem0.json", {"vector_store": {"provider": "vertex_ai_vector_search"}})
    project.refused(library.grade("--locomo-option=config=mem0.json"), "your real index")


def test_the_stores_paths_leave_room_on_windows(start):
    backend = start(Mem0())
    backend.ingest("n" * 57, CHAT)
    folder = backend.workspace.directory
    assert max(len(str(path.relative_to(folder))) for path in folder.rglob("*.sqlite")) < 85


def test_the_library_takes_a_question_with_a_time(start):
    backend = start(Mem0())
    backend.ingest("n", CHAT)
    assert "Lisbon" in backend.search("n", "Which trip starts in Lisbon?", 1, MAY)[0].text


@pytest.mark.skipif(bool(find_spec("en_core_web_sm")), reason="spaCy's model is installed")
def test_a_search_that_is_only_semantic_is_warned_of(project, library):
    assert libraries.grade_two_turns(library) == 0
    [warning] = libraries.warnings(project, "Mem0")
    for phrase in ("semantic only", "pip install fastembed", "spacy download en_core_web_sm"):
        assert phrase in warning


@pytest.mark.skipif(not find_spec("en_core_web_sm"), reason="needs spaCy, fastembed, their models")
def test_the_hybrid_search_scores_keywords_and_entities(start):
    backend = start(Mem0())
    assert backend.details["search"] == "semantic, keywords, entities"
    assert backend.workspace.warnings == []
    # The stand-in embeds only words of four letters or more, so to it these are all alike.
    said = ["I went to Rio with Tom", "I went to Goa with Tom", "I went to Goa with Eva"]
    backend.ingest("n", talk(*([f"user: {text}"] for text in said)))
    for query, source in [("Who went to rio?", "D1:1"), ("Who went with Eva?", "D3:1")]:
        assert backend.search("n", query, 3)[0].sources == (source,)


@pytest.mark.skipif(bool(find_spec("en_core_web_sm")), reason="spaCy's model is installed")
def test_missing_models_are_not_downloaded(start, monkeypatch):
    downloads = []

    def fastembed(model_name, local_files_only=False):
        if not local_files_only:
            downloads.append(model_name)
        raise ValueError(f"Could not load model {model_name} from any source.")

    loader = import_module("mem0.utils.spacy_models")
    monkeypatch.setattr(loader, "_load_failed_full", False)
    monkeypatch.setattr(loader, "_load_failed_lemma", False)
    monkeypatch.setattr(loader, "_ensure_model_available", lambda: downloads.append("spaCy's"))
    monkeypatch.setitem(sys.modules, "fastembed", SimpleNamespace(SparseTextEmbedding=fastembed))
    backend = start(Mem0())
    backend.ingest("n", PEOPLE)
    assert backend.search("n", "Who adopted a greyhound?", 2)
    assert backend.details["search"] == "semantic only"
    assert not downloads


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


@graph
def test_kuzu_reserves_its_8_tb_of_addresses_once_at_a_time(start, monkeypatch):
    unlimited, counts = set(), []

    class Counted(import_module("kuzu").Database):
        def __init__(self, path, **limits):
            super().__init__(path, **limits)
            if not limits:
                unlimited.add(self)
                time.sleep(0.2)
                counts.append(sum(not each.is_closed for each in unlimited.copy()))

    monkeypatch.setattr("kuzu.Database", Counted)
    start(Mem0Graph()).ingest("n", PEOPLE)
    assert counts == [1, 1]


def test_the_platform_is_its_own_graph(project, platform):
    assert project.offline(*ONE, "--locomo-fail-under=0", backend="mem0-graph").ret == 0
    assert project.report()["settings"]["backend_details"]["graph"] == "built in"
