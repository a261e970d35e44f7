"""EMBEDDING_MODEL=local, with the real model. It is downloaded once."""

import sys
from importlib.util import find_spec

import pytest

from pytest_locomo._llm import local

FEW = ("-k", "sample-1 and temporal")
ASKING = """
 def start(self):
  client = self.workspace.openai()
  texts = ["Short.", "word " * 300, "word " * 3000, ""]
  plain = client.embeddings.create(model="any", input=texts, encoding_format="float").data
  [packed] = client.embeddings.create(model="any", input="Short.").data
  assert [len(item.embedding) for item in plain] == [384] * 4
  return {"cosine": f"{sum(a * b for a, b in zip(plain[0].embedding, packed.embedding)):.3f}"}
"""


@pytest.fixture(scope="module")
def model():
    """Before pytester moves the home folder, which holds the download."""
    if not find_spec("fastembed"):
        pytest.skip("needs the local extra")
    local._model()


@pytest.fixture(autouse=True)
def chosen(project, monkeypatch):
    monkeypatch.setenv("EMBEDDING_MODEL", "local")


def test_rag_runs_a_conversation_with_no_key_and_at_no_cost(model, project):
    flags = ("--locomo-option=chunk_size=50", "--locomo-top-k=3", "--locomo-cost-budget=1")
    assert project.offline(*FEW, *flags, "--locomo-fail-under=recall=0.7", backend="rag").ret == 0
    report = project.report()
    assert report["settings"]["backend_details"] == {"embedding_model": "local"}
    assert {usage["cost"] for usage in report["usage"].values()} == {0}


def test_it_serves_any_backend_whatever_model_that_names(model, project):
    project.offline(*FEW, backend=project.backend(ASKING))
    settings = project.report()["settings"]
    assert settings["backend_details"] == {"cosine": "1.000"}
    assert "MiniLM" in settings["backend_calls"]["embedding server"]


def test_an_option_that_names_another_model_is_refused(project):
    result = project.offline("--locomo-option=embedding_model=big", backend="rag")
    project.refused(result, "Unset it to use big")


def test_a_missing_extra_is_named(project, monkeypatch):
    monkeypatch.setattr(local, "_model", local._model.__wrapped__)
    monkeypatch.setitem(sys.modules, "fastembed", None)
    project.refused(project.offline(backend="rag"), "pytest-locomo[local]")
