"""LangGraph's stores and ADK's memory services, on the real libraries."""

import gc
from importlib import import_module
from importlib.util import find_spec

import pytest

from harness import ROOT
from libraries import MAY, Direct, Lent, talk
from locomo_backends._frameworks import Adk, LangGraph

FEW = ("-k", "sample-1 and temporal")
STORE = """
from contextlib import asynccontextmanager
from pathlib import Path
from langgraph.store.memory import InMemoryStore

def plain(folder): return InMemoryStore()
def nothing(folder): pass
def other_fields(folder, embed):
    return InMemoryStore(index={"embed": embed, "dims": 256, "fields": ["content"]})

@asynccontextmanager
async def opened(folder, embed):
    yield other_fields(folder, embed)
    Path("closed").touch()
"""


def needs(module):
    is_installed = find_spec(module.partition(".")[0]) and find_spec(module)
    return pytest.mark.skipif(not is_installed, reason=f"needs {module}")


langgraph, adk = needs("langgraph"), needs("google.adk")


@pytest.fixture(scope="module", autouse=True)
def imported():
    """pytester unloads what a test imported, and these take seconds to import."""
    if find_spec("langgraph"):
        import_module("langgraph.store.memory")
    if find_spec("google") and find_spec("google.adk"):
        for name in ("_sqlite_memory_service", "in_memory_memory_service"):
            import_module(f"google.adk.memory.{name}")
    gc.freeze()


@pytest.fixture(autouse=True)
def functions(project):
    project.write("stores.py", (ROOT / "docs/examples/stores.py").read_text("utf-8"))
    project.write("mine.py", STORE)


def run(project, backend, function, *flags, **keywords):
    option = f"--locomo-option={'store' if backend == 'langgraph' else 'service'}={function}"
    return project.offline(option, *flags, backend=backend, **keywords)


@pytest.mark.parametrize(
    ("backend", "function"),
    [
        pytest.param("langgraph", "stores:langgraph_memory", marks=langgraph),
        pytest.param("langgraph", "mine:other_fields", marks=langgraph),
        pytest.param("adk", "stores:adk_memory", marks=adk),
        pytest.param("adk", "stores:adk_sqlite", marks=adk),
    ],
)
def test_it_runs_a_conversation_with_sources_and_times(project, models, backend, function):
    assert run(project, backend, function, *FEW, "--locomo-fail-under=recall=0.7").ret == 0
    assert all(memory["sources"] and memory["time"] for memory in project.report()["memories"])


@langgraph
@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        ("mine:plain", "ignores the query"),
        ("mine:nothing", "Return a BaseStore"),
        ("mine.py:plain", "with no .py"),
    ],
)
def test_a_function_that_gives_no_usable_store_is_refused(project, function, phrase):
    project.refused(run(project, "langgraph", function), phrase)


@langgraph
def test_the_function_is_part_of_the_backends_code_and_its_store_is_closed(project, models):
    run(project, "langgraph", "mine:opened", *FEW)
    assert (project.path / "closed").exists()
    project.write("mine.py", STORE.replace("256", "255"))
    project.refused(run(project, "langgraph", "mine:opened", *FEW), "code has changed in mine")


@langgraph
def test_equal_texts_are_stored_and_all_pages_are_forgotten(project, models):
    project.pytester.syspathinsert()
    store = Direct(LangGraph("mine:other_fields"), Lent(project.path, models))
    store.ingest("a", talk(["Ines: Yes.", "Ines: Yes.", *(f"Bram: {n}" for n in range(250))]))
    store.ingest("ab", talk(["Ines: Yes."]))
    assert len(store.search("a", "Yes", 500)) == 252
    store.forget("a")
    assert [len(store.search(name, "Yes", 500)) for name in ("a", "ab")] == [0, 1]
    store.stop()


@adk
def test_a_later_session_with_the_same_id_adds_to_the_first(project, models):
    project.pytester.syspathinsert()
    service = Direct(Adk("stores:adk_memory"), Lent(project.path, models))
    for text in ("Ines: My kayak is red.", "Ines: My kayak leaks."):
        service.ingest("a", talk([text]))
    found = service.search("a", "kayak", 5)
    assert [(memory.time, *memory.sources) for memory in found] == [(MAY, "D1:1")] * 2
    assert len(service.search("a", "kayak", 1)) == 1
    service.stop()
