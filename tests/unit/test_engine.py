"""The run itself: what it pays for, stores, resumes and reuses, with sound and faulty backends."""

import asyncio
import threading
import time
from collections import Counter
from dataclasses import replace

import pytest

from fakes.models import GOLD, SAMPLE
from pytest_locomo import Memory, SetupError
from pytest_locomo._run.slots import RankedSlots, Residents
from rig import Verbatim

FEW = "q00"  # Twenty questions, of both conversations.
QUICK = {"timeout": 0.2, "retry_for": 0.1}


class Lasting(Verbatim):
    persistent = True


class Keywords(Verbatim):
    def search(self, namespace, query, limit):
        words, memories = set(query.lower().split()), super().search(namespace, query, 500)
        return sorted(memories, key=lambda m: -len(words & set(m.text.lower().split())))[:limit]


def backend_with(base=Verbatim, **members):
    return type("Mine", (base,), members)()


def reusing(phase, run="again"):
    return {"reuse": "r", "from": phase, "run": run}


def raising(error):
    def method(*arguments):
        raise error

    return method


async def leave_in_a_task(*arguments):
    async def leave():
        raise SystemExit(0)

    await asyncio.gather(leave())


async def interrupt(*arguments):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("members", "phrase"),
    [
        ({"ingest": raising(KeyError("x"))}, "ingesting sample-1: KeyError: 'x' (test_engine.py:"),
        ({"search": lambda *a: ["text"]}, "searching: search must return a list of Memory"),
        ({"search": lambda *a: None}, "gave NoneType"),
        ({"search": raising(SystemExit(0))}, "SystemExit"),
        ({"ingest": leave_in_a_task}, "SystemExit"),
        ({"search": interrupt}, "KeyboardInterrupt"),
    ],
)
def test_a_backends_failure_is_an_error_and_passes_no_gate(rig, members, phrase):
    report = rig.offline(backend_with(**members), "q000", fail_under=["0"])
    assert (report.errors, report.graded, report.gates[0].passed) == (2, 0, False)
    assert phrase in report.questions[0].error


def test_one_conversations_failure_leaves_the_other_and_is_tried_again_on_resuming(rig):
    class Mine(Lasting):
        def ingest(self, namespace, conversation):
            assert conversation.index or self is not first
            super().ingest(namespace, conversation)

    first = Mine()
    assert rig.offline(first, FEW).errors == 10
    assert rig.offline(second := Mine(first.stores), FEW).complete
    assert [conversation for _, conversation, _ in second.ingested] == ["sample-1"]
    assert len(second.forgotten) == 1
    assert len(second.searched) == 10


@pytest.mark.parametrize(
    ("search", "label"),
    [(lambda *a: [], "came back empty"), (Verbatim.search, "whole conversation")],
)
def test_suspicious_searches_get_a_warning(rig, search, label):
    report = rig.offline(backend_with(search=search, selective=True), FEW)
    assert label in str(report.warnings)


def test_a_search_is_cut_to_the_top_k_and_told_no_evidence(rig):
    def search(self, namespace, query, limit, evidence=None):
        return [Memory(f"{limit} {evidence} {n}") for n in range(9)]

    report = rig.offline(backend_with(search=search), "q000", top_k=2)
    assert [memory.text for memory in report.memories] == ["2 None 0", "2 None 1"]


def test_questions_start_while_another_conversation_still_ingests(rig):
    searched = threading.Event()

    def ingest(self, namespace, conversation):
        assert conversation.index or searched.wait(30)

    mine = backend_with(ingest=ingest, search=lambda *a: searched.set() or [], concurrency=4)
    assert rig.offline(mine, "q000").complete


def test_a_wide_pool_of_model_calls_is_filled_and_not_passed(rig, models):
    full = threading.Event()

    def hold(call):
        if models.in_flight == 16:
            full.set()
        full.wait(30)

    models.when("answer", hold)
    assert rig.run(Verbatim(), top_k=1, concurrency=16).complete
    assert models.peak == 16


def test_a_call_that_timed_out_is_not_overlapped(rig):
    busy = threading.Lock()

    def search(self, namespace, query, limit):
        assert busy.acquire(blocking=False)
        time.sleep(0.8 * ("lease" in query))
        busy.release()
        return []

    report = rig.offline(backend_with(search=search), "sample-1-temporal", **QUICK)
    [error] = filter(None, (entry.error for entry in report.questions))
    assert "see --locomo-timeout" in error


def test_a_wait_for_a_rate_limit_counts_against_no_time_out_or_latency(rig):
    def search(self, namespace, query, limit):
        with self.workspace._untimed():
            time.sleep(0.6)
        return []

    report = rig.offline(backend_with(search=search), "1-temporal-q000", **QUICK)
    assert report.questions[0].search_seconds < 0.6


@pytest.mark.parametrize(("kind", "again"), [(Verbatim, 2), (Lasting, 0)])
def test_only_a_backend_that_is_not_persistent_ingests_again(rig, kind, again):
    rig.offline(first := kind(), ingest_only=True)
    assert (len(first.ingested), first.searched) == (2, [])
    assert rig.offline(second := kind(first.stores), FEW, top_k=3).complete
    assert len(second.ingested) == again


def test_a_finished_run_repeats_nothing(rig, models):
    first = rig.run(Verbatim(), "q000", judge_repeats=3)
    assert (len(models.made("answer")), len(models.made("judge"))) == (2, 6)
    models.calls.clear()
    second = rig.run(backend := Verbatim(), "q000", judge_repeats=3)
    assert (backend.ingested, backend.searched) == ([], [])
    assert models.calls == models.made("list")
    assert (second.overall, second.date, second.usage) == (first.overall, first.date, first.usage)
    assert "2 results came from what this run had stored" in str(second.notes)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ({"top_k": 3}, r"top_k \(500 against 3\)"),
        ({"model": "other"}, r"model \(gpt-6-luna against other\)"),
        ({"judge": "strict"}, r"judge \(lenient against strict\)"),
        ({"judge_repeats": 3}, r"judge_repeats \(1 against 3\)"),
        ({"backend": "other"}, r"backend \(mine against other\)"),
    ],
)
def test_a_resume_with_other_settings_is_refused(rig, models, flags, phrase):
    rig.run(Verbatim(), "q000")
    models.calls.clear()
    with pytest.raises(SetupError, match=phrase):
        rig.run(Verbatim(), FEW, **flags)
    assert models.calls == models.made("list")


@pytest.mark.parametrize(("phase", "answers"), [("answer", 2), ("judge", 0)])
def test_reuse_of_searches_or_answers_needs_no_backend(rig, models, phase, answers):
    first = rig.run(Verbatim(), "q000", top_k=4)
    models.calls.clear()
    second = rig.run(None, "q000", judge="strict", **reusing(phase))
    assert (len(models.made("answer")), len(models.made("judge"))) == (answers, 2)
    assert (second.settings.top_k, second.overall) == (4, first.overall)
    assert "The backend was not run. Its results are those of r" in str(second.notes)
    with pytest.raises(SetupError, match="top_k"):
        rig.run(None, "q000", top_k=9, **reusing(phase, "c"))


def test_a_backends_warning_lasts_through_resume_and_reuse(rig):
    mine = backend_with(Lasting, store=lambda self, *a: self.workspace.warn("gaps"))
    reports = [rig.offline(type(mine)(), "q000", **flags) for flags in ({}, {}, reusing("search"))]
    assert [list(map(str, report.notes)).count("Warning: gaps") for report in reports] == [1, 1, 1]


def test_a_budget_stops_the_run_and_the_rest_costs_only_the_rest(rig, models):
    report = rig.run(Verbatim(), FEW, top_k=3, token_budget=2000)
    assert not report.complete
    assert "budget of 2,000 is used up" in report.stopped
    assert rig.run(Verbatim(), FEW, top_k=3).complete
    assert len(models.made("answer")) == len(models.made("judge")) == 20


@pytest.mark.parametrize("step", [1, 2])
def test_only_a_store_that_drops_sessions_is_blamed_and_only_once(rig, step):
    class Forgetful(Keywords):
        def ingest(self, namespace, whole):
            super().ingest(namespace, replace(whole, sessions=whole.sessions[::step]))

    before = rig.offline(first := Forgetful(), top_k=2)
    report = rig.offline(second := Forgetful(), top_k=2, diagnose=True)
    blamed = [entry for entry in report.questions if entry.cause == "not stored"]
    assert len(blamed) > 10 if step == 2 else not blamed
    assert all(any(int(turn[1]) % 2 == 0 for turn in entry.evidence) for entry in blamed)
    assert report.overall == before.overall
    assert set(first.searched) == set(GOLD)
    assert set(second.searched).isdisjoint(GOLD.values())
    assert set(second.searched) & set(GOLD) == {e.question for e in report.questions if e.ranks}
    rig.offline(third := Forgetful(), top_k=2, diagnose=True)
    assert third.searched == []


def test_a_diagnosis_comes_after_every_scored_search(rig):
    rig.offline(backend := Keywords(), top_k=2, diagnose=True)
    asked = Counter(question.text for question in SAMPLE.questions.values())
    assert Counter(backend.searched[:64]) == asked
    assert len(backend.searched) > 64


@pytest.fixture
def many(project):
    turn = {"speaker": "A", "text": "I keep bees", "timestamp": "2024-01-01"}
    question = {"question": "What do I keep?", "answer": "bees", "category": 4}
    return str(project.write("many.json", [{"conversation": [turn], "qa": [question] * 2}] * 30))


@pytest.mark.parametrize("flags", [{}, {"diagnose": True}, {"ingest_only": True}])
def test_few_conversations_are_held_at_once(rig, many, flags):
    held = []

    def store(self, *arguments):
        Verbatim.store(self, *arguments)
        held.append(len(self.stores))

    rig.offline(backend_with(store=store), dataset=many, **flags)
    assert len(held) == 30
    assert max(held) <= 4


def test_a_forget_that_fails_is_not_tried_for_every_conversation(rig, many):
    mine = backend_with(forget=lambda self, namespace: (self.forgotten.append(namespace), 1 / 0))
    assert rig.offline(mine, dataset=many).complete
    assert 1 <= len(mine.forgotten) <= 4


def test_waiting_questions_go_in_the_order_of_their_tests():
    async def order():
        slots, served = RankedSlots(1), []

        async def take(rank):
            async with slots.take(rank):
                served.append(rank)
                await asyncio.sleep(0)

        await asyncio.gather(*map(take, [5, 3, 4, 1, 2]))
        return served

    assert asyncio.run(order()) == [5, 1, 2, 3, 4]


def test_one_that_cannot_wait_enters_past_the_limit_and_others_in_turn():
    async def entries():
        room = Residents(1)
        tasks = {name: asyncio.create_task(room.enter(name)) for name in "abc"}
        seen = []
        for step, name in [(len, ""), (room.admit_now, "c"), (room.leave, "a"), (room.leave, "c")]:
            step(name)
            await asyncio.sleep(0)
            seen.append("".join(name for name, task in tasks.items() if task.done()))
        return seen

    assert asyncio.run(entries()) == ["a", "ac", "ac", "abc"]
