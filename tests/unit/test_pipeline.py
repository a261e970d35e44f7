"""One question's steps: each is stored as it ends, and a failed one is an error."""

import asyncio
from types import SimpleNamespace

import pytest

from fakes.models import SAMPLE
from pytest_locomo import Memory
from pytest_locomo._errors import RunStopped, StepFailed, StopSignal, WorkerLost
from pytest_locomo._grading.judges import Vote
from pytest_locomo._provenance import Provenance
from pytest_locomo._run.namespaces import Placement
from pytest_locomo._run.pipeline import Pipeline
from pytest_locomo._run.store import Store
from pytest_locomo._run.stored import Answered, Searched
from pytest_locomo._workers.messages import Found

QUESTION = SAMPLE.questions["sample-1-single_hop-q001"]
FOUND = (Memory(f"{QUESTION.text} {QUESTION.gold}"),)


class Backends:
    """Stands for the ingestions and a worker. Each search raises the next fault, if any."""

    def __init__(self, *faults, used_cache=False):
        self.faults, self.used_cache, self.searches = list(faults), used_cache, 0
        self.searched = []

    async def wait_for_turn(self, question):
        pass

    def note_searched(self, question):
        self.searched.append(question)

    async def place(self, cut):
        return Placement(self, "ns", 3.0)

    async def search(self, query):
        self.searches += 1
        if self.faults:
            raise self.faults.pop(0)
        value = Found(FOUND)
        return SimpleNamespace(value=value, seconds=0.5, used_cache=self.used_cache)


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "r", create=True) as store:
        store.record(provenance=Provenance(top_k=10))
        yield store


@pytest.fixture
def evaluate(rig, store):
    def evaluate(backends, times=1, **flags):
        async def run():
            plan = rig.plan(offline=True, **flags)
            pipeline = Pipeline(plan, store, backends, None, StopSignal(), 1)
            records = [await pipeline.evaluate(QUESTION, 0) for _ in range(times)]
            assert backends.searched == [QUESTION] * times
            return records[-1]

        return asyncio.run(run())

    return evaluate


def test_each_step_is_stored_and_not_repeated(evaluate, store):
    record = evaluate(backends := Backends(), times=2)
    assert (record.correct, record.memories, record.search_seconds) == (True, FOUND, 0.5)
    assert backends.searches == len(store.votes(QUESTION.id)) == 1
    assert store.answered(QUESTION.id).text == record.answer


def test_stored_steps_are_taken_as_they_are(evaluate, store):
    store.set_searched(QUESTION.id, Searched("old", (), 9.0))
    store.set_step(QUESTION.id, "answer", Answered("Atlantis", 2.0))
    store.set_step(QUESTION.id, "judge", [Vote(True, "So it was judged.", 1.0)])
    record = evaluate(Backends(AssertionError()))
    assert (record.namespace, record.answer, record.correct) == ("old", "Atlantis", True)


def test_a_search_that_used_the_cache_has_no_latency(evaluate):
    assert evaluate(Backends(used_cache=True)).search_seconds is None


def test_a_failed_step_is_an_error_and_stores_nothing(evaluate, store):
    record = evaluate(Backends(StepFailed("no index")))
    assert (record.error, record.correct, store.phases()) == ("searching: no index", None, set())


def test_a_lost_workers_question_is_asked_again(evaluate):
    assert evaluate(Backends(WorkerLost())).correct


def test_three_slow_failures_in_a_row_stop_the_run(evaluate):
    assert evaluate(Backends(*[StepFailed()] * 2), times=2, retry_for=1e-9).error
    assert evaluate(Backends(*[StepFailed()] * 3), times=3).error
    with pytest.raises(RunStopped, match="nothing gets through"):
        evaluate(Backends(*[StepFailed()] * 3), times=3, retry_for=1e-9)
