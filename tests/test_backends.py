"""Each built-in, through its real SDK."""

import json
import sys
from collections import Counter
from contextlib import ExitStack
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count
from pathlib import Path

import pytest

from fakes import vendors
from fakes.models import SAMPLE, error, prompt, says
from fakes.server import KEY, Reply
from pytest_locomo._hooks.contract import FIRST, SECOND

HAS_GRAPH = find_spec("kuzu") and version("mem0ai").startswith("1.")
graph = pytest.mark.skipif(not HAS_GRAPH, reason="needs the mem0-graph extra's own environment")
ONE = ("-k", "sample-1")
TURNS = sum(len(session.turns) for session in SAMPLE.conversations["sample-1"].sessions)
SERVICES = {
    "platform": (vendors.Mem0Platform, "MEM0_BASE_URL", "MEM0_API_KEY"),
    "zep": (vendors.Zep, "ZEP_BASE_URL", "ZEP_API_KEY"),
    "memobase": (vendors.Memobase, "MEMOBASE_PROJECT_URL", "MEMOBASE_API_KEY"),
    "signet": (vendors.Signet, "SIGNET_BASE_URL", "SIGNET_API_KEY"),
}
# Backend, options, service, and the level of its sources.
SYSTEMS = {
    "bm25": ("bm25", [], None, "turn"),
    "full-context": ("full-context", [], None, "turn"),
    "rag": ("rag", ["chunk_size=60", "num_chunks=4"], None, "turn"),
    "mem0": ("mem0", [], None, "turn"),
    "mem0-verbatim": ("mem0", ["infer=false"], None, "turn"),
    "platform": ("mem0", [], "platform", "turn"),
    "kuzu": ("mem0-graph", [], None, "turn"),
    "zep": ("zep", ["settle=0"], "zep", "turn"),
    "langmem": ("langmem", [], None, "turn"),
    "memobase": ("memobase", [], "memobase", None),
    "openai": ("openai", [], None, None),
    "signet": ("signet", [], "signet", "turn"),
    "signet-structured": ("signet", ["model=extractor"], "signet", "session"),
    "http": ("http", [], None, "turn"),
}
EVERY = [pytest.param(name, marks=[graph] if name == "kuzu" else []) for name in SYSTEMS]


class System:
    def __init__(self, project, name, server):
        self.project, self.server = project, server
        self.backend, options, _, self.level = SYSTEMS[name]
        self.options = [f"--locomo-option={option}" for option in options]

    def run(self, *extra, **keywords):
        return self.project.run(*self.options, *extra, backend=self.backend, apart=True, **keywords)

    def grade(self, *extra, **keywords):
        return self.run("--locomo-offline", "--locomo-fail-under=0", *ONE, *extra, **keywords)


@pytest.fixture
def system(project, models, monkeypatch, request):
    def make(name):
        server = None
        if service := SYSTEMS[name][2]:
            kind, url, key = SERVICES[service]
            server = stack.enter_context(kind())
            monkeypatch.setenv(url, server.url)
            monkeypatch.setenv(key, KEY)
        if name == "http":
            request.getfixturevalue("example_server")
        if name == "openai":
            files = {"0": SAMPLE.conversations["sample-1"], FIRST.id: FIRST, SECOND.id: SECOND}
            for stem, conversation in files.items():
                lines = (f"{s.time} {turn}" for s in conversation.sessions for turn in s.turns)
                project.write(f"memories/{stem}.txt", "\n".join(lines))
        return System(project, name, server)

    with ExitStack() as stack:
        yield make


@pytest.mark.parametrize("name", EVERY)
def test_runs_a_conversation_under_xdist(project, models, system, name):
    subject = system(name)
    assert subject.run("-n2", *ONE).ret == 0
    report = project.report()
    assert (report["complete"], report["graded"]) == (True, 32)
    assert report["retrieval_level"] == subject.level
    assert report["ingestion"]["conversations"] == 1
    [asked] = [call for call in models.made("answer") if "When did a burst pipe" in prompt(call)]
    assert "flooded the bakery cellar three days ago" in prompt(asked)
    assert "27 July 2024" in prompt(asked) or "2024-07-27" in prompt(asked)
    if subject.level:
        assert report["overall"]["recall"] > 0.6


@pytest.mark.parametrize("name", EVERY)
def test_passes_the_conformance_suite(system, name):
    subject = system(name)
    result = subject.run("--locomo-conformance", run=None)
    assert result.ret == 0
    assert result.parseoutcomes()["passed"] >= 11
    assert not (subject.server and subject.server.stored())


@pytest.mark.parametrize("name", SERVICES)
def test_refusals_are_retried_and_nothing_is_stored_twice(project, system, name):
    subject, calls = system(name), count(1)
    busy = Reply(429, {"detail": "slow down"}, {"Retry-After": "0"})
    subject.server.fault = lambda call: busy if next(calls) % 15 == 0 else None
    assert subject.grade().ret == 0
    assert Counter(Counter(subject.server.stored()).values()) == {1: TURNS}


def test_an_add_that_may_have_been_stored_starts_the_conversation_again(project, system):
    subject, adds = system("platform"), count()

    def lose_a_reply(call):
        if call.path.endswith("/add/") and next(adds) == 20:
            subject.server.add(call)
            return Reply(502, {"detail": "bad gateway"})
        return None

    subject.server.fault = lose_a_reply
    assert subject.grade().ret == 0
    assert len(subject.server.stored()) == TURNS


@pytest.mark.parametrize("name", SERVICES)
def test_clean_removes_only_that_runs_namespaces(project, system, name):
    subject = system(name)
    for run in ("keep", "drop"):
        assert subject.grade(run=run).ret == 0
    assert project.pytester.run(Path(sys.executable).with_name("locomo"), "clean", "drop").ret == 0
    assert len(subject.server.stored()) == TURNS
    again = subject.grade("--locomo-reuse=keep", "--locomo-from=search", run="again")
    assert again.ret == 0
    assert project.report("again")["overall"] == project.report("keep")["overall"]
    assert len(subject.server.stored()) == TURNS


@pytest.mark.parametrize(
    ("name", "attribute", "value", "phrase"),
    [
        ("platform", "outcome", "FAILED", "failed"),
        ("platform", "outcome", "RUNNING", "did not finish within 1 s"),
        ("zep", "outcome", "partial", "ended as partial"),
        ("memobase", "failed", ["blob"], "failed to process 1"),
    ],
)
def test_a_failed_or_endless_job_is_an_error(project, system, name, attribute, value, phrase):
    subject = system(name)
    setattr(subject.server, attribute, value)
    assert subject.grade("--locomo-option=wait=1").ret == 1
    assert project.report()["errors"] == 32
    assert phrase in project.report()["questions"][0]["error"]


@pytest.mark.parametrize("name", ["platform", "zep", "memobase"])
def test_a_bad_key_is_named_and_not_shown(project, system, monkeypatch, name):
    subject, variable = system(name), SERVICES[name][2]
    monkeypatch.setenv(variable, "a-key-that-is-wrong")
    result = subject.grade()
    project.refused(result, variable)
    assert "a-key-that-is-wrong" not in project.said(result)


@pytest.mark.parametrize(
    ("backend", "option", "phrase"),
    [
        ("zep", None, "ZEP_API_KEY"),
        ("memobase", None, "MEMOBASE_API_KEY"),
        ("signet", None, "SIGNET_BASE_URL"),
        ("http", None, "LOCOMO_HTTP_URL"),
        ("openai", None, "folder=DIR"),
        ("rag", None, "OPENAI_API_KEY"),
        ("mem0", "mode=oss", "OPENAI_API_KEY"),
        ("mem0", "mode=platform", "MEM0_API_KEY"),
        ("mem0-graph", None, "pytest-locomo[mem0-graph]"),
    ],
)
def test_what_is_missing_is_named(project, backend, option, phrase):
    options = [f"--locomo-option={option}"] if option else []
    project.refused(project.offline(*options, backend=backend, apart=True), phrase)


def test_a_missing_extra_is_named(project):
    project.write("conftest.py", "import sys; sys.modules['zep_cloud'] = None")
    project.refused(project.offline(backend="zep", apart=True), "pytest-locomo[zep]")


@pytest.mark.parametrize(
    ("name", "garbage"),
    [
        ("mem0", says("Sorry, I cannot do that.")),
        ("mem0", says('{"result": "done"}')),
        pytest.param("kuzu", says("Sorry."), marks=graph),
        ("langmem", says(None, tools=[("Memory", '{"content": "cut o')])),
        ("signet-structured", says("{}")),
    ],
)
def test_garbled_extraction_is_an_error_and_not_kept_in_the_cache(
    project, models, system, name, garbage
):
    subject = system(name)
    models.when("extract", garbage, about="greyhound")
    assert subject.grade().ret == 1
    assert project.report()["errors"] == 32
    models.fault = lambda call: None
    assert subject.grade().ret == 0


def test_mem0_does_not_swallow_a_failed_embedding(project, models, system):
    def refuse_facts(call):
        texts = call.body["input"]
        return error(400, "no") if texts[0].startswith("(") and "greyhound" in str(texts) else None

    models.when("embed", refuse_facts)
    assert system("mem0").grade().ret == 1
    assert project.report()["errors"] == 32


def test_mem0_says_its_mode_counts_its_tokens_and_keeps_to_its_folder(
    project, models, system, monkeypatch
):
    monkeypatch.setenv("MEM0_API_KEY", KEY)
    monkeypatch.setenv("OPENROUTER_API_KEY", "meant-for-something-else")
    monkeypatch.setenv("OPENROUTER_API_BASE", "http://127.0.0.1:9")
    real_store = project.path / "real"
    config = "llm: {config: {model: mine}}\n"
    config += f"vector_store: {{provider: qdrant, config: {{path: {real_store}}}}}"
    project.write("mem0.yaml", config)
    result = system("mem0").grade("--locomo-option=mode=oss", "--locomo-option=config=mem0.yaml")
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
def test_kuzu_relations_reach_the_answerer(project, system):
    assert system("kuzu").grade().ret == 0
    assert any("talks_about" in memory["text"] for memory in project.report()["memories"])


def test_the_platform_is_its_own_graph(project, system):
    system("platform")
    assert project.offline(*ONE, "--locomo-fail-under=0", backend="mem0-graph", apart=True).ret == 0
    assert project.report()["settings"]["backend_details"]["graph"] == "built in"


def test_zep_keeps_to_its_batch_episode_and_page_limits(project, system):
    turns = [{"speaker": "A", "text": f"line {n}", "timestamp": "2024-01-01"} for n in range(400)]
    turns[0]["text"] = "long " * 3000
    questions = [{"question": "Which line?", "answer": "1", "category": 4}]
    project.write("long.json", {"0": {"conversation": turns, "question": questions}})
    subject = system("zep")
    subject.run("--locomo-offline", "--locomo-dataset=long.json", "--locomo-top-k=140")
    assert len(subject.server.stored()) == 401
    assert len(project.report()["questions"][0]["memories"]) == 71


def test_memobase_changes_the_profile_only_when_given_one(project, system):
    subject = system("memobase")
    subject.grade()
    assert subject.server.profile is None
    project.write("profile.yaml", "language: en")
    subject.grade("--locomo-option=profile_config=profile.yaml", run="other")
    assert subject.server.profile == "language: en"


def test_signet_that_ignores_scopes_is_refused(project, system):
    subject = system("signet")
    subject.server.isolates = False
    project.refused(subject.grade(), "does not isolate scopes", "SIGNET_PATH")
    assert not subject.server.stored()


def test_signet_with_other_memories_is_refused_untouched(project, system):
    subject = system("signet")
    subject.server.memories["1"] = {"id": "1", "who": "an-editor", "content": "Prefers tabs"}
    project.refused(subject.grade(), "holds other memories", "SIGNET_PATH")
    assert {call.method for call in subject.server.calls} == {"GET"}


def test_rag_batches_its_embeddings_and_gets_them_from_the_cache(project, models, system):
    subject = system("rag")
    subject.grade()
    assert max(len(call.body["input"]) for call in models.made("embed")) > 20
    assert project.report()["measures"]["memories_returned"]["p95"] == 4
    models.calls.clear()
    subject.grade(run="again")
    assert models.calls == []
    assert project.report("again")["measures"]["search_seconds"] is None


def test_bm25_matches_the_reference_retrieval(project, real):
    project.offline("-m", "not adversarial")
    overall = project.report()["overall"]
    assert overall["retrieval_count"] == 1536
    found = [overall[metric] for metric in ("hit", "recall", "mrr")]
    assert found == pytest.approx([0.641, 0.573, 0.413], abs=0.003)


def test_backends_are_listed_without_importing_an_sdk(project):
    script = "import sys; from pytest_locomo._cli.main import main; main(['backends']); "
    script += "print(sorted({'mem0', 'zep_cloud', 'langmem', 'memobase'} & sys.modules.keys()))"
    result = project.pytester.runpython_c(script)
    result.stdout.fnmatch_lines(
        ["mem0", "*mode=*platform or oss", "zep", "*ZEP_API_KEY*", "[[][]]"]
    )
    assert 'pip install "pytest-locomo[mem0-graph]"' in project.said(result)


@pytest.mark.parametrize(
    ("body", "failure"),
    [
        ("def search(self, ns, q, n): return []", "finds_what_was_ingested"),
        (
            "def search(self, ns, q, n): return super().search(list(self.stores)[-1], q, n)",
            "keeps_namespaces_apart",
        ),
        ("def search(self, ns, q, n): return super().search(ns, q, 99)", "honours_the_limit"),
        (
            "def search(self, *a): return [Memory(m.text) for m in super().search(*a)]",
            "keeps_dates",
        ),
        (
            "def search(self, *a): return [Memory(ascii(m.text)) for m in super().search(*a)]",
            "keeps_text",
        ),
        (
            "def search(self, ns, q, n): return super().search(ns, q.split('#')[0], n)",
            "survives_url",
        ),
        ("def forget(self, ns): self.stores.clear()", "forgets"),
        ("persistent = True; stores = {}; __init__ = lambda self: None", "is_as_persistent"),
        (
            "concurrency = 4\n def ingest(self, ns, c):"
            "\n  self.ns = ns; time.sleep(0.1); super().ingest(self.ns, c)",
            "is_as_concurrent",
        ),
    ],
)
def test_a_broken_backend_fails_conformance(project, body, failure):
    backend = project.backend(f"\n {body}")
    result = project.run(
        "--locomo-conformance", "-k", failure, backend=backend, run=None, apart=True
    )
    assert result.ret == 1
    result.stdout.fnmatch_lines([f"FAILED locomo::test_{failure}*"])


def test_http_reports_a_reply_that_breaks_the_contract(project, monkeypatch):
    with vendors.Signet() as server:
        replies = {"GET": {"name": "x", "version": "1"}, "PUT": {}, "POST": {"results": []}}
        server.fault = lambda call: Reply(200, json.dumps(replies[call.method]))
        monkeypatch.setenv("LOCOMO_HTTP_URL", server.url)
        assert project.offline(*ONE, backend="http", apart=True).ret == 1
    assert "memories Field required" in project.report()["questions"][0]["error"]
