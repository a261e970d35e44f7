"""Getting each conversation into a backend once, and out of it again when that frees memory."""

import asyncio
import secrets
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from .._benchmarks.base import Dataset
from .._errors import StepFailed, WorkerLost
from .._llm.budget import TokenBudget
from .._text import slug
from .._workers.scheduler import BackendScheduler, Worker, retried
from .slots import Residents
from .store import BACKEND_FOLDER, Store
from .stored import Ingestion, State

_TRIES = 3
_FEWEST_RESIDENTS = 4


@dataclass(frozen=True)
class Placement:
    """Where a conversation can be searched."""

    worker: Worker
    namespace: str


class Ingestions:
    def __init__(
        self, dataset: Dataset, store: Store, scheduler: BackendScheduler, budget: TokenBudget
    ) -> None:
        self.begun: set[str] = set()
        self.ended: set[str] = set()
        self._dataset = dataset
        self._store = store
        self._scheduler = scheduler
        self._budget = budget
        self._tasks: dict[tuple[Worker, str], asyncio.Task[Ingestion]] = {}
        self._residents: dict[Worker, Residents] = {}
        self._cannot_forget: set[Worker] = set()
        has_files = (store.folder / BACKEND_FOLDER).is_dir()
        self._earlier: dict[str, list[Ingestion]] = defaultdict(list)
        for ingestion in store.ingestions():
            if ingestion.state == "in folder" and not has_files:
                store.set_ingestion(replace(ingestion, state="dropped"))
            else:
                self._earlier[ingestion.conversation].append(ingestion)

    def keep_few(self, worker: Worker) -> None:
        """Have this worker hold only a few conversations at once, if releasing one frees memory."""
        if worker.profile.forgets and not worker.profile.persistent:
            self._residents[worker] = Residents(max(_FEWEST_RESIDENTS, worker.capacity.size))

    def keeps_few(self, worker: Worker) -> bool:
        return worker in self._residents

    def hurry(self, worker: Worker, conversation: str) -> None:
        """A test waits for it, so it must not wait for room that only later tests would make."""
        if worker in self._residents and conversation not in self.ended:
            self._residents[worker].admit_now(conversation)

    async def place(self, conversation: str) -> Placement:
        """Wait until some worker's backend can be searched for it."""
        while True:
            worker = await self._scheduler.wait_for_owner(conversation)
            if (key := (worker, conversation)) not in self._tasks:
                self._tasks[key] = asyncio.create_task(self._find_or_ingest(worker, conversation))
            with suppress(WorkerLost):
                return Placement(worker, (await asyncio.shield(self._tasks[key])).namespace)

    async def release(self, conversation: str) -> None:
        worker = self._scheduler.owner(conversation)
        if worker is None or worker not in self._residents:
            return
        if self._tasks.pop((worker, conversation), None):
            with suppress(WorkerLost):
                await self._forget(worker, conversation, ("in process",))
        self._residents[worker].leave(conversation)

    def abandon(self, worker: Worker) -> None:
        """The worker died. Whatever waits for room in it must move on to another."""
        worker.lost = True
        if residents := self._residents.pop(worker, None):
            residents.admit_all()

    async def _find_or_ingest(self, worker: Worker, conversation: str) -> Ingestion:
        usable = ["lasting", "in folder"] if worker.shares_folder else ["lasting"]
        if found := next((i for i in self._earlier[conversation] if i.state in usable), None):
            return found
        self.begun.add(conversation)
        if worker in self._residents:
            await self._residents[worker].enter(conversation)
        async with worker.capacity.ingestions:
            ingestion = await retried(partial(self._ingest, worker, conversation), _TRIES)
        self.ended.add(conversation)
        return ingestion

    async def _ingest(self, worker: Worker, conversation: str) -> Ingestion:
        self._budget.check()
        earlier = self._earlier[conversation]
        if not (worker.profile.continues_ingestion and earlier and earlier[-1].state == "started"):
            # A new namespace, since some systems keep traces of what they forget.
            await self._forget(worker, conversation, ("started", "in process"))
            earlier.append(self._new_ingestion(conversation))
            self._store.set_ingestion(earlier[-1])
        ingestion = earlier[-1]
        done = await self._scheduler.ingest(
            worker, ingestion.namespace, self._dataset.conversations[conversation]
        )
        state: State = "in folder" if done.used_directory else "lasting"
        if not worker.profile.persistent or (done.used_directory and not worker.shares_folder):
            state = "in process"
        earlier[-1] = ingestion = replace(ingestion, state=state, seconds=done.seconds)
        self._store.set_ingestion(ingestion)
        return ingestion

    def _new_ingestion(self, conversation: str) -> Ingestion:
        run = self._store.folder.name
        parts = ("locomo", slug(run)[:20], slug(conversation)[:20], secrets.token_hex(4))
        return Ingestion(slug("-".join(parts)), conversation, self._store.facts.id)

    async def _forget(self, worker: Worker, conversation: str, states: tuple[State, ...]) -> None:
        earlier = self._earlier[conversation]
        for stale in [ingestion for ingestion in earlier if ingestion.state in states]:
            try:
                if worker not in self._cannot_forget:
                    await self._scheduler.forget(worker, stale.namespace)
            except StepFailed:
                # Each failure may take minutes of retries. It stays on record, for locomo clean.
                self._cannot_forget.add(worker)
            earlier.remove(stale)
            self._store.set_ingestion(replace(stale, state="dropped"))
