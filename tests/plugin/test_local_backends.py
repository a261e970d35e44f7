"""The built-in backends that need no SDK and no service."""

import pytest

from fakes.models import SAMPLE
from locomo_backends._bm25 import BM25
from pytest_locomo._testing.conformance import FIRST, SECOND
from systems import EveryBackend, System


@pytest.fixture
def bm25(project, models):
    return System(project, "bm25", apart=False)


@pytest.fixture
def full_context(project, models):
    return System(project, "full-context", apart=False)


@pytest.fixture
def rag(project, models):
    return System(project, "rag", "chunk_size=60", "num_chunks=4", apart=False)


@pytest.fixture
def chatgpt(project):
    files = {"0": SAMPLE.conversations["sample-1"], FIRST.id: FIRST, SECOND.id: SECOND}
    for stem, conversation in files.items():
        lines = (f"{s.time} {turn}" for s in conversation.sessions for turn in s.turns)
        project.write(f"memories/{stem}.txt", "\n".join(lines))
    return System(project, "openai", level=None, apart=False)


class TestBM25(EveryBackend):
    workers = ()

    @pytest.fixture
    def subject(self, bm25):
        return bm25


class TestFullContext(EveryBackend):
    workers = ()

    @pytest.fixture
    def subject(self, full_context):
        return full_context


class TestRag(EveryBackend):
    workers = ("-n1",)  # Its one conversation would leave a second worker idle.

    @pytest.fixture
    def subject(self, rag):
        return rag


class TestChatGPT(EveryBackend):
    workers = ()

    @pytest.fixture
    def subject(self, chatgpt):
        return chatgpt


@pytest.mark.parametrize(
    ("backend", "phrase"), [("openai", "folder=DIR"), ("rag", "OPENAI_API_KEY")]
)
def test_what_is_missing_is_named(project, backend, phrase):
    project.refused(project.offline(backend=backend), phrase)


def test_memories_of_a_whole_conversation_are_refused_between_its_sessions(project, chatgpt):
    result = project.offline("--locomo-dataset=scenarios", backend="openai")
    project.refused(result, "would see later sessions")


def test_a_subclass_with_its_own_search_is_not_taken_for_read_only():
    class Rehearses(BM25):
        def search(self, namespace, query, limit): ...

    class Wider(BM25):
        top_k = 20

    assert (Rehearses.read_only_search, Wider.read_only_search) == (False, True)


def test_rag_batches_its_embeddings_and_gets_them_from_the_cache(project, models, rag):
    rag.grade()
    assert max(len(call.body["input"]) for call in models.made("embed")) > 20
    assert project.report()["measures"]["memories_returned"]["p95"] == 4
    models.calls.clear()
    rag.grade(run="again")
    assert models.calls == []
    assert project.report("again")["measures"]["search_seconds"] is None
