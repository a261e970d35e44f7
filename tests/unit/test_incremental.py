"""The local backends hold the same, however a history is divided among calls of ``ingest``."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from direct import PEOPLE, Workspace
from locomo_backends import _rag
from locomo_backends._bm25 import BM25
from locomo_backends._controls import Oracle
from locomo_backends._full_context import FullContext
from pytest_locomo import Session, _registry

SESSIONS = [Session("silent", PEOPLE.sessions[0].time, ()), *PEOPLE.sessions]
TURNS = [turn for session in SESSIONS for turn in session.turns]


@pytest.fixture
def embedded(monkeypatch):
    seen = []

    def embed(workspace, model, texts):
        seen.extend(texts)
        return [[text.count(letter) for letter in "etaoinshr"] for text in texts]

    monkeypatch.setattr(_rag, "embed", embed)
    return seen


def start(backend, folder):
    backend.workspace = Workspace(folder)
    backend.start()
    return backend


def in_steps(backend, sessions):
    for session in sessions:
        backend.ingest("steps", replace(PEOPLE, sessions=[session]))


@pytest.mark.parametrize("kind", [BM25, FullContext, Oracle, _rag.Rag])
def test_each_step_finds_what_a_whole_ingestion_would(kind, tmp_path, embedded):
    backend = start(kind(), tmp_path)
    assert backend.incremental
    extra = [[TURNS[-1].id, TURNS[0].id]] if kind is Oracle else []
    for count, session in enumerate(SESSIONS, 1):
        in_steps(backend, [session])
        backend.ingest(f"whole{count}", replace(PEOPLE, sessions=SESSIONS[:count]))
        found = backend.search("steps", TURNS[-1].text, 99, *extra)
        assert found == backend.search(f"whole{count}", TURNS[-1].text, 99, *extra)
    assert {TURNS[0].id, TURNS[-1].id} & {source for memory in found for source in memory.sources}


def test_rag_goes_on_in_another_process_and_embeds_only_its_last_chunk_again(tmp_path, embedded):
    in_steps(start(_rag.Rag(chunk_size=60), tmp_path), SESSIONS[:-1])
    second = start(_rag.Rag(chunk_size=60), tmp_path)
    embedded.clear()
    in_steps(second, SESSIONS[-1:])
    assert all(any(turn.text in text for turn in SESSIONS[-1].turns) for text in embedded[1:])
    second.ingest("whole", PEOPLE)
    third = start(_rag.Rag(chunk_size=60), tmp_path)
    assert third.search("steps", "the rain", 99) == third.search("whole", "the rain", 99)


def test_sessions_that_arrive_at_once_are_all_kept(tmp_path, embedded, monkeypatch):
    quick = _rag.embed
    monkeypatch.setattr(_rag, "embed", lambda *given: time.sleep(0.01) or quick(*given))
    backend = start(_rag.Rag(), tmp_path)
    with ThreadPoolExecutor(len(SESSIONS)) as pool:
        list(pool.map(lambda session: in_steps(backend, [session]), SESSIONS))
    kept = {source for memory in backend.search("steps", "rain", 99) for source in memory.sources}
    assert kept == {turn.id for turn in TURNS}


def test_a_subclass_with_its_own_ingest_is_incremental_only_if_it_says_so():
    class Logging:
        def ingest(self, namespace, conversation): ...

    class Mixed(Logging, BM25): ...

    class Declared(Mixed):
        incremental = True

    class Searching(BM25):
        def search(self, namespace, query, limit): ...

    assert [kind.incremental for kind in (Mixed, Declared, Searching)] == [False, True, True]


@pytest.mark.parametrize("name", ["langmem", "mem0", "mem0-graph", "memobase", "cognee"])
def test_a_built_in_stays_incremental_below_a_shared_base(name):
    assert _registry.find(name).incremental
