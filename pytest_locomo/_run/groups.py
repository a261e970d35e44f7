"""Takes each group of conversations through its rounds: ingest, search, diagnose, release."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from .._model import Question
from .._workers.scheduler import BackendScheduler, Worker
from .diagnosis import Diagnosis
from .ingestion import Ingestions
from .plan import Plan
from .rounds import Round, asked_in, rounds_by_group
from .selection import Group, Selection
from .slots import Residents

_FEWEST_RESIDENTS = 4
_GROUPS_KEPT_FOR_DIAGNOSIS = 16


@dataclass
class _Turn:
    """A round's questions, which wait for it to open."""

    unsearched: set[str]
    opened: asyncio.Event = field(default_factory=asyncio.Event)
    searched: asyncio.Event = field(default_factory=asyncio.Event)


class Groups:
    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        scheduler: BackendScheduler,
        ingestions: Ingestions,
        diagnosis: Diagnosis,
        spawn: Callable[[Callable[[], Awaitable[None]]], asyncio.Task[None]],
    ) -> None:
        self._settings = plan.settings
        self._selection = selection
        self._scheduler = scheduler
        self._ingestions = ingestions
        self._diagnosis = diagnosis
        self._spawn = spawn
        self._tested: set[str] = set()
        self._releases: dict[Group, asyncio.Task[None]] = {}
        self._residents: dict[Worker, Residents] = {}
        self.rounds = rounds_by_group(plan.dataset, selection)
        self._turns: dict[str, _Turn] = {}
        for each in (each for own in self.rounds.values() for each in own):
            keys = {question.id for question in asked_in(each)}
            self._turns |= dict.fromkeys(keys, _Turn(keys))

    async def lead(self, group: Group, needs_backend: Callable[[Question], bool]) -> None:
        """Let its questions search, round by round. Return when the last one has."""
        if self._settings.ingest_only:
            worker = await self._scheduler.wait_for_owner(group[0])
            # An incremental backend must stay at the first cut until that has been searched.
            for each in self.rounds[group][: 1 if worker.profile.incremental else None]:
                await self._ingest(group, each)
        else:
            for each in self.rounds[group]:
                questions = asked_in(each)
                if any(map(needs_backend, questions)):
                    await self._ingest(group, each)
                turn = self._turns[questions[0].id]
                turn.opened.set()
                await turn.searched.wait()
                if each is not self.rounds[group][-1]:
                    await self._diagnose(each)
        if not self._selection.tests_use_backend:
            self._release_soon(group)

    async def wait_for_turn(self, question: Question) -> None:
        await self._turns[question.id].opened.wait()

    def note_searched(self, question: Question) -> None:
        (turn := self._turns[question.id]).unsearched.discard(question.id)
        if not turn.unsearched:
            turn.searched.set()

    def note_tested(self, conversation: str) -> None:
        """The user's own tests have no more use for this conversation."""
        self._tested.add(conversation)
        group = self._selection.groups[conversation]
        if self._tested >= {question.conversation for question in asked_in(self.rounds[group][-1])}:
            self._release_soon(group)

    async def finish_with(self, worker: Worker) -> None:
        own = [group for group in self.rounds if self._scheduler.owner(group[0]) is worker]
        await asyncio.gather(*(self._releases[group] for group in own if group in self._releases))
        for group in own:
            await self._diagnose(self.rounds[group][-1])

    def hurry(self, worker: Worker, conversation: str) -> None:
        """A test waits for it, so it must not wait for room that only later tests would make."""
        group = self._selection.groups[conversation]
        if self._selection.tests_use_backend and self._settings.needs_backend:
            residents = self._room(worker)
            if residents and not self._ingestions.ended.issuperset(group):
                residents.admit_now(group)

    def abandon(self, worker: Worker) -> None:
        """The worker died. Whatever waits for room in it must move on to another."""
        worker.lost = True
        if residents := self._residents.pop(worker, None):
            residents.admit_all()

    async def _diagnose(self, each: Round) -> None:
        if self._settings.diagnose:
            await self._diagnosis.run(each)

    def _release_soon(self, group: Group) -> None:
        async def release() -> None:
            worker = await self._scheduler.wait_for_owner(group[0])
            if residents := self._room(worker):
                await self._diagnose(self.rounds[group][-1])
                for conversation in group:
                    await self._ingestions.release(worker, conversation)
                residents.leave(group)

        if self._settings.needs_backend and group not in self._releases:
            self._releases[group] = self._spawn(release)

    async def _ingest(self, group: Group, each: Round) -> None:
        if residents := self._room(await self._scheduler.wait_for_owner(group[0])):
            await residents.enter(group)
        # Each question is told of its own conversation's failure.
        await asyncio.gather(*map(self._ingestions.place, each), return_exceptions=True)

    def _room(self, worker: Worker) -> Residents | None:
        """A worker holds only a few groups at once, if releasing one frees memory."""
        frees_memory = worker.profile.forgets and not worker.profile.persistent
        # A diagnosis comes after all scored searches, wherever their conversations fit in memory.
        keeps_all = self._settings.diagnose and len(self.rounds) <= _GROUPS_KEPT_FOR_DIAGNOSIS
        if frees_memory and not (keeps_all or worker.lost or worker in self._residents):
            self._residents[worker] = Residents(max(_FEWEST_RESIDENTS, worker.capacity.size))
        return self._residents.get(worker)
