"""Bad input gets one message with the remedy, before anything is paid for."""

import hashlib
import json
from dataclasses import replace

import pytest

from fakes.server import Reply, Server
from pytest_locomo._benchmarks import registry


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--locomo-backend=mem", "Did you mean 'mem0'?"),
        ("--locomo-backend=nowhere:Thing", "No module named 'nowhere'"),
        ("--locomo-backend=keywords.py:Keywords", "with no .py"),
        ("--locomo-backend=json:JSONDecoder", "subclass"),
        ("--locomo-backend=pytest_locomo:Backend", "Define ingest and search"),
        ("--locomo-backend=rag --locomo-option=chunk_sise=1", "Did you mean 'chunk_size'?"),
        ("--locomo-backend=rag --locomo-option=chunk_size=big", "valid integer"),
        ("--locomo-option=novalue", "KEY=VALUE"),
        ("--locomo-fail-under=temporl=0.5", "Did you mean 'temporal'?"),
        ("--locomo-fail-under=temporal.rouge=0.5", "Unknown metric 'rouge'"),
        ("--locomo-fail-under=70", "70%"),
        ("--locomo-fail-under=nan", "not a score"),
        ("--locomo-baseline=", "is empty"),
        ("--locomo-baseline=gone", "neither a file nor a finished run"),
        ("--locomo-judge=kind", "lenient, lexical, strict"),
        ("--locomo-judge-repeats=2", "majority"),
        ("--locomo-top-k=0", "greater than 0"),
        ("--locomo-dataset=gone.json", "Cannot read"),
        ("--locomo-answer-prompt=prompt.txt", "unknown {gold_answer} and lacks {context}"),
        ("--locomo-run=../up", "folder's name"),
        ("--locomo-param=seed", "KEY=VALUE"),
        ("--locomo-judge-param=model=other", "cannot set model"),
        ("--locomo-metric=recall", "needs --locomo-baseline"),
        ("--locomo-reuse=r0", "--locomo-from"),
        ("--locomo-offline --locomo-judge=strict", "uses no model"),
        ("--locomo-report-dir=prompt.txt/reports", "Cannot write"),
    ],
)
def test_a_bad_flag(project, models, flags, phrase):
    project.write("prompt.txt", "{question} {gold_answer}")
    project.refused(project.run(*flags.split()), phrase)
    assert models.made("answer") == models.made("judge") == []
    assert not (project.path / "reports/r").exists()


def test_a_flag_without_a_run(project):
    project.refused(project.offline(backend=None, run=None), "--locomo-backend")


def test_a_comment_after_an_ini_value(project):
    project.write("pytest.ini", "[pytest]\nlocomo_offline = true  # note")
    project.refused(project.run(), "locomo_offline", "line of its own")


def test_a_missing_key(project):
    project.refused(project.run(), "OPENAI_API_KEY", "--locomo-offline")


def test_a_secret_option_reaches_the_backend_and_no_file(project):
    backend = project.backend(
        "\n def __init__(self, api_key): super().__init__(); self.key = api_key"
        "\n def search(self, *a):"
        "\n  __import__('logging').getLogger('sdk').error(self.key, extra={'thing': object()})"
        "\n  raise RuntimeError(f'refused {self.key[::-1]} {self.key}')"
    )
    result = project.offline(
        "--locomo-option=api_key=hunter2-hunter2",
        "-n1",
        "-k",
        "temporal",
        "--json-report",
        backend=backend,
    )
    assert project.report()["errors"] == 14
    assert "2retnuh" in project.said(result)
    assert "hunter2" not in project.said(result)
    for path in [*(project.path / "reports/r").iterdir(), project.path / ".report.json"]:
        assert b"hunter2" not in path.read_bytes()


class TestDownload:
    @pytest.fixture
    def host(self, project, monkeypatch):
        text = json.dumps(
            json.loads(registry.Path(registry.__file__).with_name("sample.json").read_bytes())
        )
        with Server() as server:
            server.fault = lambda call: Reply(200, text)
            monkeypatch.delenv("LOCOMO_DATASET")
            monkeypatch.setattr("pooch.os_cache", lambda name: project.path / "cache")
            url, sha256 = f"{server.url}/locomo10.json", hashlib.sha256(text.encode()).hexdigest()
            small = replace(registry.SOURCES["locomo"], url=url, sha256=sha256)
            monkeypatch.setitem(registry.SOURCES, "locomo", small)
            yield server

    def test_happens_once(self, project, host):
        for run in ("a", "b"):
            project.offline("-k", "q000", run=run)
            assert project.report(run)["graded"] == 2
        assert len(host.calls) == 1

    @pytest.mark.parametrize("reply", [Reply(200, "[]"), Reply(404)])
    def test_that_fails_says_where_to_put_the_file(self, project, host, reply):
        host.fault = lambda call: reply
        project.refused(project.offline(), "Cannot download", "dataset/locomo10.json")


def test_a_backend_that_exits_as_it_is_imported_is_a_usage_error(project):
    project.write("script.py", "raise SystemExit(0)")
    project.refused(project.offline(backend="script:Mine"), "Cannot load", "SystemExit")


@pytest.mark.parametrize("key", ["LOCOMO_OFFLINE", "locomo-offline", "locomo_ofline"])
def test_a_misspelt_ini_option_is_refused_before_any_call(project, models, key):
    project.write("pytest.ini", f"[pytest]\n{key} = true")
    project.refused(project.run(), key, "locomo_offline")
    assert not models.calls
