"""A run. It lives in pytest's main process, and works ahead of the tests on its own thread.

Workers hold the backends and run the tests, but only this pays, stores and counts.
"""

import asyncio
import shutil
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from .._errors import RunStopped, SetupError, StepFailed
from .._llm.brake import POLL_SECONDS, Brake
from .._llm.cache import ReplyCache
from .._llm.pool import ModelPool
from .._model import Question, Record
from .._text import counted
from .._workers.link import Peer
from .._workers.threads import EventLoop, cancel_others, settled, wait_for
from . import provenance
from .lookahead import Lookahead
from .pipeline import Pipeline
from .plan import Plan
from .relay import relay
from .scheduler import BackendScheduler, Worker
from .selection import Selection, share_out
from .slots import RankedSlots
from .store import Store

T = TypeVar("T")


class Engine:
    def __init__(
        self, setup: Plan, pace: Lookahead, cache_folder: Path | None, command: str
    ) -> None:
        self.setup = setup
        self.selection = Selection([])
        self.shares: dict[str, int] = {}
        self.finished: dict[str, Record] = {}
        self.delivered: set[str] = set()
        self.code_changed = False
        self.pipeline: Pipeline | None = None
        self.problem: SetupError | None = None
        self.cache = ReplyCache(cache_folder) if cache_folder else None
        self.brake = Brake(setup.settings.token_budget)
        self._is_new = not setup.folder.exists()
        self.store = Store(setup.folder, create=True)
        try:
            self.ruler = self._stored_ruler() | setup.ruler
            provenance.require_compatible(self.store, setup.ruler)
            self.sites = BackendScheduler(self.store, setup.settings, self.brake)
        except SetupError:
            self.close()
            raise
        self._pace = pace
        self._command = command
        self._pool = ModelPool(setup.settings.limits, self.brake, self.cache, self.store.add_call)
        self._beginning: asyncio.Task[None] | None = None
        self._tasks: dict[str, asyncio.Task[Any]] = {}
        self._loop: EventLoop | None = EventLoop()
        threading.Thread(target=self._preload, name="locomo", daemon=True).start()

    def desk(self, peer: Peer, *, shares_folder: bool) -> "RunService":
        return RunService(self, Worker(peer, shares_folder))

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop:
            return self._loop.submit(self._guarded(work))
        work.close()
        return settled(RunStopped(self.brake.reason))

    def stop(self, reason: str) -> None:
        """Callable from any thread."""
        self.brake.reason = self.brake.reason or reason
        if self._loop:
            self._loop.soon(self.brake.pull, reason)

    def finish(self, grace: float) -> None:
        """End all work, giving paid calls ``grace`` seconds to arrive."""

        async def wind_down() -> None:
            try:
                await self.brake.settle(grace)
            finally:
                await cancel_others()
                await self._pool.close()

        if loop := self._loop:
            self.stop("The tests ended before these questions were graded.")
            self._loop = None
            wait_for(loop.submit(wind_down()))
            loop.close()

    def close(self) -> None:
        """A run that never began leaves no folder."""
        self.store.close()
        if self._is_new and self.pipeline is None:
            shutil.rmtree(self.setup.folder, ignore_errors=True)

    def plan(self, selection: Selection) -> None:
        self.selection = selection
        self.shares = share_out(selection.questions, self._pace.workers)

    def check_plan(self) -> None:
        setup, selection = self.setup, self.selection
        if selection.unavailable and setup.settings.reuse:
            raise SetupError(
                f"The run {setup.settings.reuse!r} did not get far enough with "
                f"{counted(selection.unavailable, 'question')}. Finish it first, or deselect them."
            )
        if setup.baseline and setup.gated and selection.questions and not selection.last_failed:
            setup.baseline.require_overlap(selection.questions)

    async def attach(self, site: Worker) -> None:
        try:
            profile = await self.sites.start(site)
        except StepFailed as error:
            raise SetupError(f"The backend did not start: {error}") from None
        facts = {
            "backend_details": profile.details,
            "backend_options": profile.options,
            "top_k": self.setup.settings.top_k or profile.top_k,
            "selective": profile.selective,
            "backend_source": profile.source,
        }
        provenance.require_compatible(self.store, facts, profile.ingest_options)
        self.code_changed |= provenance.code_changed(
            self.store, profile.source, self.selection.questions
        )
        self.ruler |= facts

    async def outcome(self, site: Worker, conversation: str, key: str) -> Any:
        """What became of a question, or of a conversation in a run that only ingests."""
        self._beginning = self._beginning or asyncio.create_task(self._begin())
        await asyncio.shield(self._beginning)
        if self.sites.owner(conversation) is not site:
            share = self.shares[conversation]
            self.sites.claim(site, (key for key, other in self.shares.items() if other == share))
        task = self._tasks[key]
        if not task.done():
            stopped = asyncio.create_task(self.brake.pulled.wait())
            await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
            stopped.cancel()
            await self._linger_on()
        if not task.done():
            raise RunStopped(self.brake.reason)
        self.delivered.add(key)
        return task.result()

    async def relay(self, *request: Any) -> tuple[dict[str, Any], bool]:
        return await relay(self._pool, *request)

    async def _linger_on(self) -> None:
        deadline = time.monotonic() + self._pace.linger
        while len(self.finished) < len(self._tasks) and time.monotonic() < deadline:
            if self.brake.reason or self.setup.settings.ingest_only:
                return
            await asyncio.sleep(POLL_SECONDS)

    async def _begin(self) -> None:
        self.brake.check()
        setup, questions = self.setup, self.selection.questions
        stored_votes = (self.store.step(question.id, "judge") or () for question in questions)
        if setup.relevance or any(len(votes) < setup.judge.repeats for votes in stored_votes):
            await asyncio.gather(*(self._pool.check(*model) for model in setup.models))
        for name, value in {
            "ruler": self.ruler,
            "arguments": setup.arguments,
            "selected": [question.id for question in questions],
            "command": self._command,
        }.items():
            self.store.set_fact(name, value)
        top_k, slots = self.ruler.get("top_k", 0), RankedSlots(self._pace.questions_at_once)
        self.pipeline = Pipeline(
            setup, self.store, self.sites, self._pool, self.brake, slots, top_k
        )
        # Ranks count within a share, so that every worker's tests get results from the start.
        ranks: Counter[int] = Counter()
        for question in questions:
            ranks[share := self.shares[question.conversation]] += 1
            if not setup.settings.ingest_only:
                self._spawn(question.id, self._evaluate, question, ranks[share])
            elif question.conversation not in self._tasks:
                self._spawn(question.conversation, self._ingest, question.conversation)

    def _spawn(self, key: str, work: Callable[..., Awaitable[Any]], *arguments: Any) -> None:
        async def guarded() -> Any:
            return await self._guarded(work(*arguments))

        task = self._tasks[key] = asyncio.create_task(guarded())
        # After a stop no test collects it, and asyncio would log each one.
        task.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def _evaluate(self, question: Question, rank: int) -> Record:
        assert self.pipeline
        record = self.finished[question.id] = await self.pipeline.evaluate(question, rank)
        return record

    async def _ingest(self, conversation: str) -> None:
        await self.sites.place(self.setup.dataset.conversations[conversation])

    async def _guarded(self, work: Awaitable[T]) -> T:
        """Whatever the user must put right stops the run, once."""
        try:
            return await work
        except SetupError as error:
            if not self.brake.reason:
                self.problem = error
            raise self.brake.pull(str(error)) from None

    def _stored_ruler(self) -> dict[str, Any]:
        settings = self.setup.settings
        if settings.reuse and settings.start and not self.store.phases():
            with Store(settings.report_dir / settings.reuse) as source:
                provenance.seed(self.store, source, settings.start, self.setup.ruler["reuses"])
        return dict(self.store.fact("ruler") or {})

    def _preload(self) -> None:
        """Slow imports, while pytest collects or xdist's workers start."""
        paid = ["pytest_locomo._llm.sdk"] if self.setup.models else []
        for module in (*paid, "pytest_locomo._grading.overlap"):
            with suppress(ImportError):  # It is raised again where the module is needed.
                import_module(module)


class RunService:
    """What one test process may ask of the run."""

    def __init__(self, run: Engine, site: Worker) -> None:
        self._run = run
        self._site = site

    def plan(self, selection: Selection) -> Future[None]:
        async def check() -> None:
            self._run.check_plan()

        # At once, because xdist schedules on the worker's next message. All workers send the same.
        if not self._run.selection.tests:
            self._run.plan(selection)
        return self._run.submit(check())

    def attach(self) -> Future[None]:
        return self._run.submit(self._run.attach(self._site))

    def outcome(self, conversation: str, key: str) -> Future[Any]:
        run = self._run
        # Most results are ready, and waking the run's thread for each costs a second a run.
        if key in run.finished and run.sites.owner(conversation) is self._site:
            run.delivered.add(key)
            return settled(run.finished[key])
        return run.submit(run.outcome(self._site, conversation, key))

    def relay(self, *request: Any) -> Future[tuple[dict[str, Any], bool]]:
        return self._run.submit(self._run.relay(*request))

    def abort(self, message: str) -> Future[None]:
        async def fail() -> None:
            raise SetupError(message)

        return self._run.submit(fail())
