"""A run. It lives in pytest's main process, and works ahead of the tests on its own thread.

Workers hold the backends and run the tests, but only this pays, stores and counts. After
``__init__`` only its event loop touches it: see ``RunThread``.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from .._errors import SetupError, StopSignal
from .._llm.budget import POLL_SECONDS, Budget
from .._llm.cache import ReplyCache
from .._llm.faults import ModelNotServed
from .._llm.pool import ModelPool
from .._model import Question, Record
from .._notes import Note
from .._workers.messages import Completed
from .._workers.scheduler import BackendScheduler, Worker
from .._workers.threads import cancel_others
from .conclusion import Outcome
from .diagnosis import Diagnosis
from .groups import Groups
from .ingestion import Ingestions
from .ledger import Ledger
from .pipeline import Pipeline
from .plan import Plan
from .relay import ModelRelay
from .selection import Selection
from .slots import RankedSlots
from .status import Gauge, Status

_WIDE_POOL = 16
_LONGEST_LINGER = 4  # In seconds.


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
        self.plan = plan
        self.selection = Selection()
        self.notes: list[Note] = []
        self._stops_early = stops_early
        self._on_begin = on_begin
        self._ledger = Ledger(plan)
        self.store, self.provenance = self._ledger.store, self._ledger.provenance
        self._cache = ReplyCache(cache_folder, plan.own_cache) if cache_folder else None
        self.stop = StopSignal()
        self._budget = Budget(settings.token_budget, settings.cost_budget, self.stop)
        self._pool = ModelPool(settings.limits, self._budget, self._cache, self._ledger.bill)
        self.relay = ModelRelay(self._pool, plan.models)
        self.scheduler = BackendScheduler(settings.call_limits, self.stop, self.note_call)
        self.ingestions = Ingestions(plan.dataset, self.store, self.scheduler, self.stop)
        self._gauge: Gauge | None = None
        self._worked_on: set[str] = set()
        self._problem: SetupError | None = None
        self._beginning: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._spawned: list[asyncio.Task[None]] = []  # asyncio itself keeps no task alive.
        self._finished: dict[str, Record] = {}
        self._unsent: dict[int, dict[str, Record]] = defaultdict(dict)

    @cached_property
    def groups(self) -> Groups:
        """Use it only once the selection is known."""
        parts = (self.scheduler, self.ingestions)
        diagnosis = Diagnosis(self.plan.dataset, self.store, *parts, self.notes.append)
        return Groups(self.plan, self.selection, *parts, diagnosis, self._spawn)

    async def results(self, worker: Worker, key: str) -> dict[str, Record]:
        conversation = self.plan.dataset.questions[key].conversation
        await self.wait_for(worker, conversation, key)
        share = self.selection.shares[conversation]
        return {key: self._finished[key]} | self._unsent.pop(share, {})

    def note_call(self, key: str, done: Completed[object] | None) -> None:
        """Keep what a worker noticed during a call to its backend. None is a call that failed."""
        self.relay.settle(key, failed=not done)
        if not done:
            return
        for warning in done.warnings:
            self.provenance.warn(warning)
        if done.refusals:
            self.provenance.add_refusals(done.phase, key, done.refusals)
        if done.new_code:
            self.provenance.add_code(done.new_code)

    def status(self) -> Status | None:
        return self._gauge.status(self._finished.values()) if self._gauge else None

    async def finish(self, *, interrupted: bool) -> Outcome:
        """Calls that are already being paid for get the time to arrive, except after Ctrl-C."""
        # pytest's own way to stop is a KeyboardInterrupt too, but by then the run has its reason.
        hurried = interrupted and not self.stop.reason
        stopped = "Interrupted." if hurried else self.stop.reason
        self.stop.set(stopped or "The tests ended.")
        patience = 0 if hurried else self.plan.settings.timeout
        try:
            await self._budget.settle(patience)
            await cancel_others()
            await self._pool.close()
            return self._outcome(stopped)
        finally:
            self._ledger.close()

    @contextmanager
    def stopping_on_problems(self) -> Iterator[None]:
        """Turn a ``SetupError`` into a stop of the whole run. Only the first is reported."""
        try:
            yield
        except SetupError as error:
            if not self.stop.reason:
                self._problem = self._with_way_on(error)
            raise self.stop.set(str(self._problem or error)) from None

    def _with_way_on(self, error: SetupError) -> SetupError:
        """A run whose model was retired can never be resumed, so it needs another command."""
        if not isinstance(error, ModelNotServed):
            return error
        plan, has_begun = self.plan, self._gauge is not None
        checked = [model.name for model in plan.graders.models.values()] if has_begun else []
        if not (error.model in checked or plan.models.was_used(error.model)):
            return error
        advice, command = plan.without_model(error.model, has_work=bool(self.store.phases()))
        if has_begun:
            self.store.record(command=command)
        return SetupError(f"{error} If it was retired, {advice}: {command}")

    async def wait_for(self, worker: Worker, conversation: str, key: str) -> None:
        """Wait for the task of this question or conversation."""
        self._beginning = self._beginning or asyncio.create_task(self._begin())
        await asyncio.shield(self._beginning)
        if (owner := self.scheduler.owner(conversation)) is not worker:
            if owner:
                self.groups.abandon(owner)
            shares = self.selection.shares
            share = shares[conversation]
            self.scheduler.claim(worker, (key for key in shares if shares[key] == share))
        if not (task := self._tasks[key]).done():
            self.groups.hurry(worker, conversation)
            stopped = asyncio.create_task(self.stop.wait())
            await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
        if not task.done():
            self.stop.check()
        task.result()

    def _questions_at_once(self) -> int:
        """A wide pool of model calls stays full only if searched questions are queuing for it."""
        calls = self.plan.settings.concurrency
        queues = calls >= _WIDE_POOL and self.plan.graders.models and not self._stops_early
        return 2 * calls if queues else calls

    async def linger(self) -> None:
        """Get ahead of the tests, for as long as they would only compete for the interpreter."""
        has_workers = any(self.selection.shares.values())
        longest = POLL_SECONDS if has_workers or self._stops_early else _LONGEST_LINGER
        deadline = time.monotonic() + longest
        while len(self._finished) < len(self._tasks) and not self.stop.reason:
            used = time.process_time()
            await asyncio.sleep(POLL_SECONDS)
            is_idle = time.process_time() - used < POLL_SECONDS / 2
            if is_idle or time.monotonic() > deadline:
                return

    async def _begin(self) -> None:
        self.stop.check()
        plan, questions, graders = self.plan, self.selection.questions, self.plan.graders
        self.provenance.refuse_drift_if_finished(questions, plan.dataset.questions)
        has_work = any(len(self.store.votes(q.id)) < graders.judge.repeats for q in questions)
        if has_work or graders.relevance:
            checks = (model.check(self._pool, role) for role, model in graders.models.items())
            await asyncio.gather(*checks)
        self._ledger.begin(questions, has_work=has_work)
        pipeline = Pipeline(
            plan,
            self.store,
            self.scheduler,
            self.ingestions,
            self._pool,
            self.stop,
            RankedSlots(self._questions_at_once()),
            done_with_backend=self.groups.note_searched,
            worked_on=self._worked_on,
        )
        self._gauge = Gauge(pipeline, self.selection, self._ledger.meter)
        self._on_begin(self._outcome(None))
        for group in self.groups.rounds:
            task = self._spawn(partial(self.groups.lead, group, pipeline.needs_backend))
            if plan.settings.ingest_only:
                self._tasks |= dict.fromkeys(group, task)
        # Ranks count within a share, so that every worker's tests get results from the start.
        ranks: Counter[int] = Counter()
        for question in () if plan.settings.ingest_only else questions:
            ranks[share := self.selection.shares[question.conversation]] += 1
            work = partial(self._evaluate, pipeline, question, share, ranks[share])
            self._tasks[question.id] = self._spawn(work)

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        async def guarded() -> None:
            with self.stopping_on_problems():
                await work()

        self._spawned.append(task := asyncio.create_task(guarded()))
        # After a stop no test collects it, and asyncio would log each one.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _evaluate(
        self, pipeline: Pipeline, question: Question, share: int, rank: int
    ) -> None:
        await self.groups.wait_for_turn(question)
        record = await pipeline.evaluate(question, rank)
        self._finished[question.id] = self._unsent[share][question.id] = record

    def _outcome(self, stopped: str | None) -> Outcome:
        store, records = self.store, self._finished.copy()
        for key in store.questions_with("diagnose") & records.keys():
            records[key] = replace(records[key], not_stored=tuple(store.step(key, "diagnose")))
        notes = list(dict.fromkeys(self.notes))
        if self._cache and self._cache.problem:
            notes.append(Note.remark(self._cache.problem))
        return Outcome(
            began=self._gauge is not None,
            stopped=stopped,
            problem=self._problem,
            has_stored_work=bool(store.phases()),
            selection=self.selection,
            facts=store.facts,
            records=records,
            calls=store.calls(),
            ingestions=store.ingestions(),
            remaining=self.ingestions.remaining(),
            ingested=frozenset(self.ingestions.ended),
            worked_on=frozenset(self._worked_on),
            notes=notes,
        )
