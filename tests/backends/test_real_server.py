"""Opt-in: a real model server, such as llama.cpp. It proves the protocol, not the quality."""

import os

import pytest

SERVER = os.environ.get("LOCOMO_TEST_SERVER")
EMBEDDER = os.environ.get("LOCOMO_TEST_EMBEDDER")
pytestmark = pytest.mark.skipif(
    not (SERVER and EMBEDDER), reason="set LOCOMO_TEST_SERVER and LOCOMO_TEST_EMBEDDER to base URLs"
)


@pytest.mark.parametrize(
    ("backend", "options"), [("bm25", []), ("rag", ["chunk_size=60"]), ("mem0", ["infer=false"])]
)
def test_a_few_questions(project, monkeypatch, backend, options):
    monkeypatch.setenv("OPENAI_BASE_URL", SERVER)
    monkeypatch.setenv("LOCOMO_EMBEDDING_BASE_URL", EMBEDDER)
    for name in ("OPENAI_API_KEY", "LOCOMO_EMBEDDING_API_KEY"):
        monkeypatch.setenv(name, "none")
    flags = ["-k", "sample-1", "--locomo-limit=5", "--locomo-top-k=3", "--locomo-concurrency=1"]
    flags += [f"--locomo-option={option}" for option in options]
    assert project.run(*flags, "--locomo-fail-under=0", backend=backend, apart=True).ret == 0
    report = project.report()
    assert report["graded"] == 5
    assert report["usage"]["judge"]["output_tokens"] > 0
