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
from functools import partial
from pathlib import Path

from .._errors import SetupError, StepFailed
from .._llm.budget import POLL_SECONDS, Budget
from .._llm.cache import ReplyCache
from .._llm.pool import ModelPool
from .._model import Question, Record
from .._notes import Note
from .._text import counted
from .._workers.messages import Code, Completed, ModelCall, ModelReply
from .._workers.scheduler import BackendScheduler, Worker
from .._workers.threads import cancel_others
from .diagnosis import Diagnosis
from .groups import Groups
from .ingestion import Ingestions
from .ledger import Ledger
from .pipeline import Pipeline
from .plan import Plan
from .relay import ModelRelay
from .selection import Group, Selection
from .slots import RankedSlots
from .snapshots import Outcome, Status
from .status import Gauge

_WIDE_POOL = 16
_LONGEST_LINGER = 0.25  # In seconds. It counts against any time limit that the user sets on a test.


class Engine:
    def __init__(
        self,
        plan: Plan,
        cache_folder: Path | None,
        on_begin: Callable[[Outcome], None],
        *,
        stops_early: bool = False,
    ) -> None:
        """``stops_early`` is for -x and --pdb, where work far ahead of the tests is wasted."""
        settings = plan.settings
        self._plan = plan
        self._stops_early = stops_early
        self._on_begin = on_begin
        self._ledger = Ledger(plan)
        self._store, self._provenance = self._ledger.store, self._ledger.provenance
        self._cache = ReplyCache(cache_folder) if cache_folder else None
        self._budget = Budget(settings.token_budget, settings.cost_budget)
        self._pool = ModelPool(settings.limits, self._budget, self._cache, self._ledger.bill)
        self._relay = ModelRelay(self._pool, plan.models)
        self._scheduler = BackendScheduler(settings.call_limits, self._budget, self)
        self._ingestions = Ingestions(plan.dataset, self._store, self._scheduler, self._budget)
        self._diagnosis = Diagnosis(plan.dataset, self._store, self._scheduler, self._ingestions)
        self._selection = Selection()
        self._groups = self._grouped()
        self._pipeline: Pipeline | None = None
        self._gauge: Gauge | None = None
        self._problem: SetupError | None = None
        self._beginning: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._releases: dict[Group, asyncio.Task[None]] = {}
        self._spawned: list[asyncio.Task[None]] = []  # asyncio itself keeps no task alive.
        self._tested: set[str] = set()
        self._finished: dict[str, Record] = {}
        self._unsent: dict[int, dict[str, Record]] = defaultdict(dict)
        self._notes: dict[Note, None] = {}

    # What workers ask for, through RunService.

    async def select(self, selection: Selection) -> None:
        """Each worker collects the same tests, so each sends the same selection."""
        self._selection, plan = selection, self._plan
        if selection.unavailable and plan.settings.reuse:
            raise SetupError(
                f"The run {plan.settings.reuse!r} did not get far enough with "
                f"{counted(selection.unavailable, 'question')}. Finish it first, or deselect them."
            )
        if plan.gated and selection.questions and not selection.last_failed:
            plan.gates.require_overlap(selection.questions)

    async def attach(self, worker: Worker) -> None:
        settings, facts = self._plan.settings, self._store.facts
        stored = facts.provenance
        code = Code(stored.backend_code or {}, stored.backend_packages or {}, facts.backend_files)
        try:
            profile = await self._scheduler.start(worker, code)
        except StepFailed as error:
            raise SetupError(f"The backend did not start: {error}") from None
        if profile.answers_itself:
            self._plan.let_agent_answer()
        if settings.diagnose and not profile.searches:
            raise SetupError("--locomo-diagnose needs a search. Give the agent one, or drop it.")
        if profile.has_unused_answer:
            hint = "The backend's answer method is not used. To have it answer, subclass Agent."
            self._notes[Note.remark(hint)] = None
        self._provenance.add_backend(profile, self._plan.provenance, self._relay.fact)

    async def results(self, worker: Worker, key: str) -> dict[str, Record]:
        conversation = self._plan.dataset.questions[key].conversation
        if await self._wait_for(worker, conversation, key):
            await self._linger()
        return {key: self._finished[key]} | self._unsent.pop(self._share(conversation), {})

    async def ingested(self, worker: Worker, conversation: str) -> None:
        await self._wait_for(worker, conversation, conversation)
        self._ingestions.require_sound(conversation)

    async def tests_done(self, conversation: str) -> None:
        self._tested.add(conversation)
        group = self._selection.groups[conversation]
        if self._tested >= self._groups.asked_about(group):
            self._release_soon(group)

    async def detach(self, worker: Worker) -> None:
        own = [group for group in self._groups.rounds if self._scheduler.owner(group[0]) is worker]
        await asyncio.gather(*(self._releases[group] for group in own if group in self._releases))
        for group in own:
            await self._groups.diagnose(group)

    async def model(self) -> str:
        # The backend may hand the name to a client of its own, whose calls never come here.
        self._provenance.add_calls({"model": (name := self._plan.models.answering().name)})
        return name

    async def relay(self, call: ModelCall) -> ModelReply:
        used = self._relay.facts_used_by(call)
        self._provenance.add_calls({name: self._relay.fact(name) for name in used})
        return await self._relay.send(call)

    # What the scheduler tells.

    def completed(self, key: str, done: Completed[object]) -> None:
        self._relay.settle(key, failed=False)
        for warning in done.warnings:
            self._provenance.warn(warning)
        if done.refusals:
            self._provenance.add_refusals(done.phase, key, done.refusals)
        if done.new_code:
            self._provenance.add_code(done.new_code)

    def failed(self, key: str) -> None:
        self._relay.settle(key, failed=True)

    # What pytest's main thread asks for, through RunThread.

    async def selection(self) -> Selection:
        return self._selection

    async def status(self) -> Status | None:
        return self._gauge.status(self._finished.values()) if self._gauge else None

    async def stop(self, reason: str) -> None:
        self._budget.stop(reason)

    async def finish(self, *, interrupted: bool) -> Outcome:
        """Calls that are already being paid for get the time to arrive, except after Ctrl-C."""
        # pytest's own way to stop is a KeyboardInterrupt too, but by then the run has its reason.
        hurried = interrupted and not self._budget.reason
        stopped = "Interrupted." if hurried else self._budget.reason
        self._budget.stop(stopped or "The tests ended.")
        patience = 0 if hurried else self._plan.settings.timeout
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
            if not self._budget.reason:
                self._problem = error
            raise self._budget.stop(str(error)) from None

    async def _wait_for(self, worker: Worker, conversation: str, key: str) -> bool:
        """Wait for the task of this question or conversation. Return whether it was unfinished."""
        self._beginning = self._beginning or asyncio.create_task(self._begin())
        await asyncio.shield(self._beginning)
        if (owner := self._scheduler.owner(conversation)) is not worker:
            if owner:
                self._groups.abandon(owner)
            shares, share = self._selection.shares, self._share(conversation)
            self._scheduler.claim(worker, (key for key in shares if shares[key] == share))
        if waits := not (task := self._tasks[key]).done():
            if self._selection.tests_use_backend and self._plan.settings.needs_backend:
                self._groups.hurry(worker, self._selection.groups[conversation])
            stopped = asyncio.create_task(self._budget.stopped.wait())
            await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
        if not task.done():
            self._budget.check()
        task.result()
        return waits

    def _questions_at_once(self) -> int:
        """A wide pool of model calls stays full only if searched questions are queuing for it."""
        calls = self._plan.settings.concurrency
        queues = calls >= _WIDE_POOL and self._plan.graders.models and not self._stops_early
        return 2 * calls if queues else calls

    async def _linger(self) -> None:
        """A test that had to wait waits a little more, so that the next ones need not."""
        # A run that waits for no model and no test would only fight them for the interpreter.
        is_held_up = self._plan.graders.models or self._selection.tests_use_backend
        takes_turns = not (is_held_up or self._stops_early)
        deadline = time.monotonic() + (_LONGEST_LINGER if takes_turns else POLL_SECONDS)
        while len(self._finished) < len(self._tasks) and not self._budget.reason:
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def _begin(self) -> None:
        self._budget.check()
        plan, questions, graders = self._plan, self._selection.questions, self._plan.graders
        self._provenance.refuse_drift_if_finished(questions, plan.dataset.questions)
        known = self._provenance.current
        has_work = any(len(self._store.votes(q.id)) < graders.judge.repeats for q in questions)
        self._pool.adopt(plan.models.catalogue.probes)
        if has_work or graders.relevance:
            checks = (model.check(self._pool, role) for role, model in graders.models.items())
            await asyncio.gather(*checks)
        self._ledger.begin(questions, has_work=has_work)
        self._groups = groups = self._grouped()
        self._pipeline = pipeline = Pipeline(
            plan,
            self._store,
            self._scheduler,
            self._ingestions,
            self._pool,
            self._budget,
            RankedSlots(self._questions_at_once()),
            top_k=known.top_k or 0,
            done_with_backend=groups.note_searched,
        )
        self._gauge = Gauge(pipeline, self._selection, self._ledger.meter)
        self._on_begin(self._outcome(None))
        for group in groups.rounds:
            task = self._spawn(partial(self._lead, pipeline, group))
            if plan.settings.ingest_only:
                self._tasks |= dict.fromkeys(group, task)
        # Ranks count within a share, so that every worker's tests get results from the start.
        ranks: Counter[int] = Counter()
        for question in () if plan.settings.ingest_only else questions:
            ranks[share := self._share(question.conversation)] += 1
            work = partial(self._evaluate, pipeline, question, ranks[share])
            self._tasks[question.id] = self._spawn(work)

    def _grouped(self) -> Groups:
        diagnosis = self._diagnosis if self._plan.settings.diagnose else None
        return Groups(
            self._plan.dataset, self._selection, self._scheduler, self._ingestions, diagnosis
        )

    def _spawn(self, work: Callable[[], Awaitable[None]]) -> asyncio.Task[None]:
        async def guarded() -> None:
            with self.stopping_on_problems():
                await work()

        self._spawned.append(task := asyncio.create_task(guarded()))
        # After a stop no test collects it, and asyncio would log each one.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return task

    async def _evaluate(self, pipeline: Pipeline, question: Question, rank: int) -> None:
        await self._groups.wait_for_turn(question)
        record = self._finished[question.id] = await pipeline.evaluate(question, rank)
        self._unsent[self._share(question.conversation)][question.id] = record

    async def _lead(self, pipeline: Pipeline, group: Group) -> None:
        if self._plan.settings.ingest_only:
            await self._groups.ingest_only(group)
        else:
            await self._groups.ask(group, pipeline.needs_backend)
        if not self._selection.tests_use_backend:
            self._release_soon(group)

    def _release_soon(self, group: Group) -> None:
        if self._plan.settings.needs_backend and group not in self._releases:
            self._releases[group] = self._spawn(partial(self._groups.release, group))

    def _share(self, conversation: str) -> int:
        return self._selection.shares[conversation]

    def _outcome(self, stopped: str | None) -> Outcome:
        store, problem = self._store, self._cache.problem if self._cache else None
        return Outcome(
            began=self._pipeline is not None,
            stopped=stopped,
            problem=self._problem,
            has_stored_work=bool(store.phases()),
            selection=self._selection,
            facts=store.facts,
            records={
                k: replace(r, not_stored=store.not_stored(k)) for k, r in self._finished.items()
            },
            calls=store.calls(),
            ingestions=store.ingestions(),
            ingested=frozenset(self._ingestions.ended),
            worked_on=frozenset(self._pipeline.worked_on if self._pipeline else ()),
            notes=[
                *self._plan.models.notes,
                *self._notes,
                *self._diagnosis.notes,
                *([Note.remark(problem)] if problem else []),
            ],
        )
