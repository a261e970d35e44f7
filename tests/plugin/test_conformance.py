"""The conformance suite, the HTTP contract and the list of backends."""

import json

import pytest

from direct import PEOPLE, started
from fakes.server import Reply, Server
from locomo_backends._http import Http
from systems import ONE, EveryBackend, System


class TestHttp(EveryBackend):
    workers = ()

    @pytest.fixture
    def subject(self, project, example_server):
        return System(project, "http", apart=False)


class OwnIngest(Http):
    def ingest(self, namespace, conversation):
        super().ingest(namespace, conversation)


@pytest.mark.parametrize(
    ("kind", "info", "route"),
    [
        (Http, {}, ("PUT", "/namespaces/n")),
        (Http, {"incremental": True}, ("POST", "/namespaces/n/sessions")),
        (OwnIngest, {"incremental": True}, ("PUT", "/namespaces/n")),
    ],
)
def test_http_is_incremental_only_if_the_server_says_so(tmp_path, kind, info, route):
    with Server() as server:
        server.fault = lambda call: Reply(200, {"name": "x", "version": "1", **info})
        with started(kind(server.url), tmp_path) as backend:
            backend.ingest("n", PEOPLE)
            assert (server.calls[-1].method, server.calls[-1].path) == route
            assert backend.incremental == (route[0] == "POST")


def test_http_never_repeats_sessions_that_may_have_been_added(tmp_path):
    with Server() as server:
        info = Reply(200, {"name": "x", "version": "1", "incremental": True})
        server.fault = lambda call: info if call.method == "GET" else Reply(500)
        with started(Http(server.url), tmp_path) as backend, pytest.raises(ConnectionError):
            backend.ingest("n", PEOPLE)
    assert len(server.calls) == 2


def test_a_missing_address_is_named(project):
    project.refused(project.offline(backend="http"), "LOCOMO_HTTP_URL")


def test_http_reports_a_reply_that_breaks_the_contract(project, monkeypatch):
    with Server() as server:
        replies = {"GET": {"name": "x", "version": "1"}, "POST": {"results": []}}
        server.fault = lambda call: Reply(200, json.dumps(replies.get(call.method, {})))
        monkeypatch.setenv("LOCOMO_HTTP_URL", server.url)
        assert project.offline(*ONE, backend="http").ret == 1
    assert "memories Field required" in project.report()["questions"][0]["error"]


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
        (
            "incremental = True\n def ingest(self, ns, c): self.forget(ns); super().ingest(ns, c)",
            "is_as_incremental",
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
    result = project.run("--locomo-conformance", "-k", failure, backend=backend, run=None)
    assert result.ret == 1
    result.stdout.fnmatch_lines([f"FAILED locomo::test_{failure}*"])


def test_backends_are_listed_without_importing_an_sdk(project):
    script = "import sys; from pytest_locomo._cli.main import main; main(['backends']); "
    script += "print(sorted({'mem0', 'zep_cloud', 'langmem', 'memobase'} & sys.modules.keys()))"
    result = project.pytester.runpython_c(script)
    result.stdout.fnmatch_lines(
        ["mem0", "*mode=*platform or oss", "zep", "*ZEP_API_KEY*", "[[][]]"]
    )
    assert 'pip install "pytest-locomo[mem0-graph]"' in project.said(result)
