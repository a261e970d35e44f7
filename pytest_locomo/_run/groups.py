"""Takes each group of conversations through its rounds: ingest, search, diagnose, release."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from .._benchmarks.base import Dataset
from .._model import Question
from .._workers.scheduler import BackendScheduler, Worker
from .diagnosis import Diagnosis
from .ingestion import Ingestions
from .rounds import Round, rounds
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
        dataset: Dataset,
        selection: Selection,
        scheduler: BackendScheduler,
        ingestions: Ingestions,
        diagnosis: Diagnosis | None,
    ) -> None:
        self._scheduler = scheduler
        self._ingestions = ingestions
        self._diagnosis = diagnosis
        self._residents: dict[Worker, Residents] = {}
        asked = defaultdict(list)
        for question in selection.questions:
            asked[selection.groups[question.conversation]].append(question)
        self.rounds = {group: rounds(dataset, group, own) for group, own in asked.items()}
        self._turns: dict[str, _Turn] = {}
        for each in (each for own in self.rounds.values() for each in own):
            keys = {question.id for question in _questions(each)}
            self._turns |= dict.fromkeys(keys, _Turn(keys))

    def asked_about(self, group: Group) -> set[str]:
        """Its conversations, without a partner that has no selected question."""
        return {cut.conversation for cut, questions in self.rounds[group][-1].items() if questions}

    async def ask(self, group: Group, needs_backend: Callable[[Question], bool]) -> None:
        """Let its questions search, round by round. Return when the last one has."""
        for each in self.rounds[group]:
            questions = _questions(each)
            if any(map(needs_backend, questions)):
                await self._ingest(group, each)
            turn = self._turns[questions[0].id]
            turn.opened.set()
            await turn.searched.wait()
            if self._diagnosis and each is not self.rounds[group][-1]:
                await self._diagnosis.run(each)

    async def ingest_only(self, group: Group) -> None:
        worker = await self._scheduler.wait_for_owner(group[0])
        # An incremental backend must stay at the first cut until that has been searched.
        for each in self.rounds[group][: 1 if worker.profile.incremental else None]:
            await self._ingest(group, each)

    async def wait_for_turn(self, question: Question) -> None:
        await self._turns[question.id].opened.wait()

    def note_searched(self, question: Question) -> None:
        (turn := self._turns[question.id]).unsearched.discard(question.id)
        if not turn.unsearched:
            turn.searched.set()

    async def diagnose(self, group: Group) -> None:
        """Diagnose the last round. Each earlier one was diagnosed before its history grew."""
        if self._diagnosis:
            await self._diagnosis.run(self.rounds[group][-1])

    async def release(self, group: Group) -> None:
        worker = await self._scheduler.wait_for_owner(group[0])
        if residents := self._room(worker):
            await self.diagnose(group)
            for conversation in group:
                await self._ingestions.release(worker, conversation)
            residents.leave(group)

    def hurry(self, worker: Worker, group: Group) -> None:
        """A test waits for it, so it must not wait for room that only later tests would make."""
        if (residents := self._room(worker)) and not self._ingestions.ended.issuperset(group):
            residents.admit_now(group)

    def abandon(self, worker: Worker) -> None:
        """The worker died. Whatever waits for room in it must move on to another."""
        worker.lost = True
        if residents := self._residents.pop(worker, None):
            residents.admit_all()

    async def _ingest(self, group: Group, each: Round) -> None:
        if residents := self._room(await self._scheduler.wait_for_owner(group[0])):
            await residents.enter(group)
        # Each question is told of its own conversation's failure.
        await asyncio.gather(*map(self._ingestions.place, each), return_exceptions=True)

    def _room(self, worker: Worker) -> Residents | None:
        """A worker holds only a few groups at once, if releasing one frees memory."""
        frees_memory = worker.profile.forgets and not worker.profile.persistent
        # A diagnosis comes after all scored searches, wherever their conversations fit in memory.
        keeps_all = self._diagnosis and len(self.rounds) <= _GROUPS_KEPT_FOR_DIAGNOSIS
        if frees_memory and not (keeps_all or worker.lost or worker in self._residents):
            self._residents[worker] = Residents(max(_FEWEST_RESIDENTS, worker.capacity.size))
        return self._residents.get(worker)


def _questions(each: Round) -> list[Question]:
    return [question for questions in each.values() for question in questions]
