"""The run itself: it works ahead of the tests, so that each test only collects its result.

There is one engine, in pytest's main process. Workers hold the backends and run the tests, but
only the engine pays, stores and counts, so one budget and one cache hold over all of them.
Start at ``results``, which a test calls, and ``_begin``, which its first call sets off.

Its state belongs to one thread, which runs an event loop. Other threads and processes call the
methods that are marked ``_on_own_thread``, and get a future back.
"""

import asyncio
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from .._analysis.costs import Meter
from .._errors import RunStopped, SetupError, StepFailed, StopSignal
from .._llm.budget import POLL_SECONDS, Budget
from .._llm.cache import ReplyCache
from .._llm.pool import ModelPool, Reply
from .._llm.protocol import Call
from .._model import Question, Record
from .._notes import Note
from .._workers.host import BackendHost
from .._workers.messages import Completed, ModelCall, Profile
from .._workers.threads import EventLoop, cancel_others, settled, wait_for
from .._workers.worker import Workers
from .conclusion import Outcome
from .ingestion import Ingestions
from .models import ModelRelay
from .namespaces import Namespaces
from .pipeline import AgentPipeline, Pipeline
from .plan import Plan
from .provenance import ProvenanceKeeper
from .selection import Selection
from .status import Gauge, Status
from .store import Store

P = ParamSpec("P")
T = TypeVar("T")
_WIDE_POOL = 16
_LONGEST_PAUSE = 4  # In seconds.


def _on_own_thread(
    method: Callable[Concatenate["Engine", P], Awaitable[T]],
) -> Callable[Concatenate["Engine", P], Future[T]]:
    def submit(engine: "Engine", /, *arguments: P.args, **keywords: P.kwargs) -> Future[T]:
        with engine._closing:
            if engine._is_closed:
                return settled(RunStopped())
            work = partial(method, engine, *arguments, **keywords)
            return engine._loop.submit(engine._stopping_on_problems(work))

    return submit


class Engine:
    def __init__(
        self,
        plan: Plan,
        cache_folder: Path | None,
        on_begin: Callable[[Outcome], None],
        *,
        stops_early: bool = False,
    ) -> None:
        """``stops_early`` is for -x, --stepwise and --pdb, where work far ahead is wasted."""
        settings = plan.settings
        self._plan = plan
        self._stops_early = stops_early
        self._on_begin = on_begin
        self._store = Store(plan.folder, create=True)
        try:
            self._provenance = ProvenanceKeeper(self._store, plan)
        except SetupError:
            self._store.abandon()
            raise
        self._stop = StopSignal()
        self._meter = Meter(self._store.calls())
        self._cache = ReplyCache(cache_folder, plan.own_cache) if cache_folder else None
        self._budget = Budget(settings.token_budget, settings.cost_budget, self._stop)
        self._pool = ModelPool(settings.limits, self._budget, self._cache, self._bill)
        self._relay = ModelRelay(self._pool, plan.models)
        self._workers = Workers(settings.call_limits, self._stop, self._note_call)
        self._namespaces = Namespaces(plan.dataset, self._store, self._stop)
        self._selection = Selection()
        self._notes: list[Note] = []
        self._problem: SetupError | None = None
        self._pipeline: Pipeline | None = None
        """Set once work has begun, as is the gauge."""
        self._gauge: Gauge | None = None
        self._beginning: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        """By question, or by conversation if the run only ingests."""
        self._spawned: list[asyncio.Task[None]] = []  # asyncio itself keeps no task alive.
        self._finished: dict[str, Record] = {}
        self._unsent: dict[int, dict[str, Record]] = defaultdict(dict)
        """Results that no test has had yet, by share. A share is one worker's conversations."""
        self._closing, self._is_closed = threading.Lock(), False
        self._loop = EventLoop()
        threading.Thread(target=plan.graders.preload, name="locomo", daemon=True).start()

    # What happens to a worker, in order. Each is known by a name.

    @_on_own_thread
    async def add_worker(self, name: str, host: BackendHost, *, shares_folder: bool) -> None:
        self._workers.add(name, host, shares_folder=shares_folder)

    @_on_own_thread
    async def select(self, selection: Selection) -> None:
        """Each worker collects the same tests, so each sends the same selection."""
        self._selection = selection
        self._plan.accept_selection(selection)

    @_on_own_thread
    async def attach(self, name: str) -> Profile:
        """Start this worker's backend, and check it against the work that is already stored."""
        try:
            profile = await self._workers[name].start(self._provenance.stored_code)
        except StepFailed as error:
            raise SetupError(f"The backend did not start: {error}") from None
        self._notes += self._plan.accept_backend(profile)
        self._provenance.add_backend(profile, self._relay.fact)
        return profile

    @_on_own_thread
    async def results(self, name: str, question: str) -> dict[str, Record]:
        """Wait for this question's result. Any others that are ready for the worker come too."""
        conversation = self._plan.dataset.questions[question].conversation
        await self._wait_for(name, conversation, question)
        share = self._selection.shares[conversation]
        return {question: self._finished[question]} | self._unsent.pop(share, {})

    @_on_own_thread
    async def get_ahead(self) -> None:
        """Return once the run leaves the processor idle, or after a few seconds.

        Two busy threads of one process slow each other down, so the tests pause meanwhile.
        """
        has_workers = any(self._selection.shares.values())
        longest = POLL_SECONDS if has_workers or self._stops_early else _LONGEST_PAUSE
        deadline = time.monotonic() + longest
        while len(self._finished) < len(self._tasks) and not self._stop.reason:
            used = time.process_time()
            await asyncio.sleep(POLL_SECONDS)
            is_idle = time.process_time() - used < POLL_SECONDS / 2
            if is_idle or time.monotonic() > deadline:
                return

    @_on_own_thread
    async def ingest(self, name: str, conversation: str) -> None:
        await self._wait_for(name, conversation, conversation)
        self._ingestions.require_sound(conversation)

    @_on_own_thread
    async def tests_done(self, conversation: str) -> None:
        self._ingestions.note_tested(conversation)

    @_on_own_thread
    async def detach(self, name: str) -> None:
        """Return once the run has no more use for this worker's backend."""
        await self._ingestions.finish_with(self._workers[name])

    # What a backend, a test or pytest may ask meanwhile.

    @_on_own_thread
    async def model(self) -> str:
        # The backend may hand the name to a client of its own, whose calls never come here.
        self._provenance.add_calls({"model": (name := self._relay.fact("model"))})
        return str(name)

    @_on_own_thread
    async def relay(self, call: ModelCall) -> Reply[Any]:
        self._provenance.add_calls(self._relay.facts_used_by(call))
        return await self._relay.send(call)

    @_on_own_thread
    async def lend(
        self, name: str, call: Callable[[BackendHost], Future[Completed[T]]]
    ) -> Completed[T]:
        """Make a test's own call to this worker's backend, in turn with the run's."""
        worker = self._workers[name]
        async with worker.capacity.calls:
            done = await asyncio.wrap_future(call(worker.host))
        self._note_call("", done)
        return done

    @_on_own_thread
    async def selection(self) -> Selection:
        return self._selection

    @_on_own_thread
    async def status(self) -> Status | None:
        return self._gauge.status(self._finished.values()) if self._gauge else None

    @_on_own_thread
    async def stop(self, reason: str) -> None:
        self._stop.set(reason)

    @_on_own_thread
    async def abort(self, problem: str) -> None:
        """Stop for something that the user must put right."""
        raise SetupError(problem)

    def finish(self, *, interrupted: bool) -> Outcome:
        """End all work. Call it once, from another thread."""
        with self._closing:
            self._is_closed = True
        try:
            return wait_for(self._loop.submit(self._finish(interrupted)))
        finally:
            self._loop.close()

    def close(self) -> None:
        if not self._is_closed:
            self.finish(interrupted=True)

    async def _wait_for(self, name: str, conversation: str, key: str) -> None:
        """Wait for the task of this key. The first test to ask sets off all the work."""
        self._beginning = self._beginning or asyncio.create_task(self._begin())
        await asyncio.shield(self._beginning)
        self._ingestions.assign(self._workers[name], conversation)
        if not (task := self._tasks[key]).done():
            self._ingestions.hurry(self._workers[name], conversation)
            stopped = asyncio.create_task(self._stop.wait())
            await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
        if not task.done():
            self._stop.check()
        task.result()

    async def _begin(self) -> None:
        """Make the last checks, and start a task for each selected question."""
        self._stop.check()
        plan, questions, graders = self._plan, self._selection.questions, self._plan.graders
        self._provenance.refuse_drift_if_finished(questions)
        has_work = any(len(self._store.votes(q.id)) < graders.judge.repeats for q in questions)
        if has_work or graders.relevance:
            checks = (model.check(self._pool, role) for role, model in graders.models.items())
            await asyncio.gather(*checks)
        self._provenance.begin(questions, has_work=has_work)
        kind = AgentPipeline if self._store.facts.provenance.answerer == "agent" else Pipeline
        at_once = self._questions_at_once()
        pipeline = kind(plan, self._store, self._ingestions, self._pool, self._stop, at_once)
        self._pipeline = pipeline
        self._gauge = Gauge(pipeline, self._selection, self._meter)
        self._on_begin(self._outcome(None))
        for group in self._ingestions.rounds:
            task = self._spawn(partial(self._ingestions.lead, group, pipeline.needs_backend))
            if plan.settings.ingest_only:
                self._tasks |= dict.fromkeys(group, task)
        if plan.settings.ingest_only:
            return

        async def evaluate(question: Question, share: int, rank: int) -> None:
            record = await pipeline.evaluate(question, rank)
            self._finished[question.id] = self._unsent[share][question.id] = record

        # Ranks count within a share, so that every worker's tests get results from the start.
        ranks: Counter[int] = Counter()
        for question in questions:
            share = self._selection.shares[question.conversation]
            ranks[share] += 1
            self._tasks[question.id] = self._spawn(partial(evaluate, question, share, ranks[share]))

    async def _finish(self, interrupted: bool) -> Outcome:
        """Calls that are already being paid for get the time to arrive, except after Ctrl-C."""
        # pytest's own way to stop is a KeyboardInterrupt too, but by then the run has its reason.
        hurried = interrupted and not self._stop.reason
        stopped = "Interrupted." if hurried else self._stop.reason
        self._stop.set(stopped or "The tests ended.")
        try:
            await self._budget.settle(0 if hurried else self._plan.settings.timeout)
            await cancel_others()
            await self._pool.close()
            return self._outcome(stopped)
        finally:
            if self._pipeline:
                self._store.close()
            else:
                self._store.abandon()

    @cached_property
    def _ingestions(self) -> Ingestions:
        """Made on first use, when the selection is known."""
        parts = (self._plan, self._selection, self._workers, self._namespaces)
        return Ingestions(*parts, self._spawn, self._notes.append)

    def _questions_at_once(self) -> int:
        """Twice the model calls, so that when one ends a searched question is ready to follow."""
        calls = self._plan.settings.concurrency
        queues = calls >= _WIDE_POOL and self._plan.graders.models and not self._stops_early
        return 2 * calls if queues else calls

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        self._spawned.append(task := asyncio.create_task(self._stopping_on_problems(work)))
        # After a stop no test collects its exception, and asyncio would log each one.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _stopping_on_problems(self, work: Callable[[], Awaitable[T]]) -> T:
        """Turn a ``SetupError`` into a stop of the whole run. Only the first is reported."""
        try:
            return await work()
        except SetupError as error:
            if not self._stop.reason:
                self._problem = self._provenance.with_next_command(error)
            raise self._stop.set(str(self._problem or error)) from None

    def _bill(self, call: Call) -> None:
        self._meter.add(call)
        self._store.add_call(call)

    def _note_call(self, key: str, done: Completed[object] | None) -> None:
        """``done`` is None if the backend's call failed."""
        self._relay.settle(key, failed=not done)
        if done:
            self._provenance.add_noticed(key, done)

    def _outcome(self, stopped: str | None) -> Outcome:
        store, records = self._store, self._finished.copy()
        for key in store.questions_with("diagnose") & records.keys():
            absent, ranks = tuple(store.step(key, "diagnose")), store.step(key, "rank")
            records[key] = replace(records[key], not_stored=absent, ranks=ranks)
        notes = list(dict.fromkeys(self._notes))
        if self._cache and self._cache.problem:
            notes.append(Note.remark(self._cache.problem))
        return Outcome(
            began=self._pipeline is not None,
            stopped=stopped,
            problem=self._problem,
            has_stored_work=bool(store.phases()),
            selection=self._selection,
            facts=store.facts,
            records=records,
            calls=store.calls(),
            ingestions=store.ingestions(),
            remaining=self._namespaces.remaining(),
            ingested=frozenset(self._namespaces.ended),
            worked_on=frozenset(self._pipeline.worked_on if self._pipeline else ()),
            notes=notes,
        )
