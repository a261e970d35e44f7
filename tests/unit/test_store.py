import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo import Memory, SetupError
from pytest_locomo._grading.judges import Vote
from pytest_locomo._llm.protocol import Call
from pytest_locomo._provenance import Provenance
from pytest_locomo._run.store import FILE_NAME, RunIsLive, Store
from pytest_locomo._run.stored import Answered, Ingestion, Searched

MEMORIES = st.builds(
    Memory, st.text(), st.none() | st.text() | st.datetimes(), st.lists(st.text(), max_size=2)
)
SEARCH = Searched("ns", (Memory("bees", datetime(2024, 1, 2), ["D1:1"]),), 0.5)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "r", create=True) as store:
        yield store


def fill(store):
    store.set_ingestion(Ingestion("kept", "c", "owner", "lasting", 1.0))
    store.set_ingestion(Ingestion("half", "d", "owner"))
    store.set_searched("q", SEARCH)
    store.set_step("q", "answer", Answered("Bees", None))
    store.set_step("q", "judge", [Vote(True, "Same.", 0.1)])
    for phase in ("ingest", "answer", "judge"):
        store.add_call(Call(phase, "m", False, 10, 1))


@given(st.lists(MEMORIES, max_size=4).map(tuple))
def test_any_memories_come_back_from_disk(tmp_path_factory, memories):
    folder = tmp_path_factory.getbasetemp() / "memories"
    with Store(folder, create=True) as store:
        store.set_searched("q", Searched("ns", memories * 2, None))
    with Store(folder) as store:
        assert store.searched("q").memories == memories * 2


def test_everything_outlives_the_process(store):
    fill(store)
    store.record(provenance=Provenance(top_k=3), mixed=["why"])
    store.close()
    with Store(store.folder) as again:
        assert (again.searched("q"), again.answered("q").text) == (SEARCH, "Bees")
        assert again.votes("q") == [Vote(True, "Same.", 0.1)]
        assert (again.searched("other"), again.votes("other")) == (None, [])
        assert again.facts == store.facts
        assert again.facts.provenance.model_dump() == {"top_k": 3}
        assert len(again.calls()) == 3


def test_a_half_ingestion_is_no_stored_work(store):
    store.set_ingestion(Ingestion("half", "d", "owner"))
    assert store.phases() == set()
    fill(store)
    assert store.phases() == {"ingest", "search", "answer", "judge"}


@pytest.mark.parametrize(
    ("phases", "namespaces", "billed"),
    [(["ingest"], ["kept"], ["ingest"]), (["search", "answer"], [], ["ingest", "answer"])],
)
def test_taking_over_copies_only_the_named_phases(store, tmp_path, phases, namespaces, billed):
    fill(store)
    with Store(tmp_path / "new", create=True) as new:
        new.take_over(store, phases, warnings=["kept"])
        assert new.phases() == {"ingest", *phases}
        assert [ingestion.namespace for ingestion in new.ingestions()] == namespaces
        assert [call.phase for call in new.calls() if call.cached] == billed
        assert new.searched("q") == (SEARCH if "search" in phases else None)


def test_one_holder_at_a_time(store):
    with pytest.raises(RunIsLive):
        Store(store.folder, create=True)


def test_a_later_format_and_a_damaged_file_are_refused(store):
    store.close()
    with closing(sqlite3.connect(store.folder / FILE_NAME)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(SetupError, match="format 99"):
        Store(store.folder)
    (store.folder / FILE_NAME).write_text("not a database" * 100)
    with pytest.raises(SetupError, match="damaged"):
        Store(store.folder)
