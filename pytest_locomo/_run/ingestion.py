"""When each conversation goes into a backend, and when its questions may search it.

A backend holds a group of conversations together, so that a leak between them can show. Some
questions may see only a conversation's first sessions, which is called a cut. So ``lead`` takes a
group through rounds, shortest cuts first. It ingests a round's cuts, lets that round's questions
search, and goes on only when all of them have, since the next cut may add to the same namespace.

A question waits for its round in ``wait_for_turn``, and ``place`` tells it where to search. The
rest of this file keeps a large dataset from filling a worker's memory.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from .._errors import StepFailed, WorkerLost
from .._model import Question
from .._notes import Note
from .._workers.worker import Worker, Workers
from .diagnosis import Diagnosis
from .namespaces import Namespaces, Placement
from .plan import Plan
from .selection import Cut, Group, Round, Selection, asked_in, rounds_by_group
from .slots import Residents
from .stored import Ingestion

_FEWEST_RESIDENTS = 4
_GROUPS_KEPT_FOR_DIAGNOSIS = 16


@dataclass
class _RoundState:
    """A round opens once its cuts are ingested, and is searched once all its questions are."""

    unsearched: set[str]
    opened: asyncio.Event = field(default_factory=asyncio.Event)
    searched: asyncio.Event = field(default_factory=asyncio.Event)


class Ingestions:
    def __init__(
        self,
        plan: Plan,
        selection: Selection,
        workers: Workers,
        namespaces: Namespaces,
        spawn: Callable[[Callable[[], Awaitable[None]]], asyncio.Task[None]],
        tell: Callable[[Note], None],
    ) -> None:
        self.namespaces = namespaces
        self.rounds = rounds_by_group(plan.dataset, selection)
        self._plan = plan
        self._settings = plan.settings
        self._selection = selection
        self._workers = workers
        self._spawn = spawn
        self._diagnosis = Diagnosis(plan.dataset, namespaces.store, self.place, tell)
        self._latest: dict[tuple[Worker, str], tuple[Cut, asyncio.Task[Ingestion]]] = {}
        """The cut of each conversation that a worker holds, or is ingesting."""
        self._failures: dict[str, str] = {}
        self._tested: set[str] = set()
        self._releases: dict[Group, asyncio.Task[None]] = {}
        self._residents: dict[Worker, Residents] = {}
        self._round_of: dict[str, _RoundState] = {}
        for own in self.rounds.values():
            for each in own:
                keys = {question.id for question in asked_in(each)}
                self._round_of |= dict.fromkeys(keys, _RoundState(keys))

    async def lead(self, group: Group, needs_backend: Callable[[Question], bool]) -> None:
        """Ingest the group and let its questions search, round by round, until the last has."""
        if self._settings.ingest_only:
            worker = await self._workers.wait_for_owner(group[0])
            # An incremental backend must stay at the first cut until that has been searched.
            for each in self.rounds[group][: 1 if worker.profile.incremental else None]:
                await self._ingest(group, each)
        else:
            for each in self.rounds[group]:
                questions = asked_in(each)
                if any(map(needs_backend, questions)):
                    await self._ingest(group, each)
                state = self._round_of[questions[0].id]
                state.opened.set()
                await state.searched.wait()
                if each is not self.rounds[group][-1]:
                    await self._diagnose(each)
        if not self._selection.tests_use_backend:
            self._release_soon(group)

    async def wait_for_turn(self, question: Question) -> None:
        await self._round_of[question.id].opened.wait()

    async def place(self, cut: Cut) -> Placement:
        """Wait until some worker's backend holds just this much of the conversation."""
        while True:
            self.require_sound(cut.conversation)
            worker = await self._workers.wait_for_owner(cut.conversation)
            key = worker, cut.conversation
            if key not in self._latest or self._latest[key][0] != cut:
                task = asyncio.create_task(self.namespaces.find_or_ingest(worker, cut))
                self._latest[key] = cut, task
            try:
                ingestion = await asyncio.shield(self._latest[key][1])
                return Placement(worker, ingestion.namespace, ingestion.seconds)
            except StepFailed as error:
                self._failures[cut.conversation] = f"ingesting {cut.conversation}: {error}"
            except WorkerLost:
                pass  # Another worker will take the conversation.

    def require_sound(self, conversation: str) -> None:
        """Raise if an ingestion of it has failed. A longer history would only fail again."""
        if conversation in self._failures:
            raise StepFailed(self._failures[conversation])

    def note_searched(self, question: Question) -> None:
        state = self._round_of[question.id]
        state.unsearched.discard(question.id)
        if not state.unsearched:
            state.searched.set()

    def note_tested(self, conversation: str) -> None:
        """The user's own tests have no more use for this conversation."""
        self._tested.add(conversation)
        group = self._selection.groups[conversation]
        if self._tested >= {question.conversation for question in asked_in(self.rounds[group][-1])}:
            self._release_soon(group)

    def assign(self, worker: Worker, conversation: str) -> None:
        """A worker whose test asks about a conversation gets all the others of its share."""
        if (owner := self._workers.owner(conversation)) is worker:
            return
        if owner:  # xdist only moves a test when its worker has died.
            owner.lost = True
            if residents := self._residents.pop(owner, None):
                residents.admit_all()
        shares = self._selection.shares
        self._workers.assign(worker, (key for key in shares if shares[key] == shares[conversation]))

    def hurry(self, worker: Worker, conversation: str) -> None:
        """Ingest now, even if the worker is full.

        The user's own tests keep a group in the worker until they have run. If they run in another
        order than the groups are ingested, waiting for room would never end.
        """
        group = self._selection.groups[conversation]
        if self._selection.tests_use_backend and self._settings.needs_backend:
            residents = self._room(worker)
            if residents and not self.namespaces.ended.issuperset(group):
                residents.admit_now(group)

    async def finish_with(self, worker: Worker) -> None:
        """Do the last work that needs this worker's backend, which is about to be closed."""
        own = [group for group in self.rounds if self._workers.owner(group[0]) is worker]
        await asyncio.gather(*(self._releases[group] for group in own if group in self._releases))
        for group in own:
            await self._diagnose(self.rounds[group][-1])
        # Nobody comes back to a run with no name, so real chats must not be left behind it.
        if self._plan.has_real_chats and self._settings.run is None and worker.profile.forgets:
            held = {key for group in own for key in group}
            asked = (q.id for q in self._selection.questions if q.conversation in held)
            if self.namespaces.store.questions_with("judge").issuperset(asked):
                await asyncio.gather(*(self.namespaces.forget(worker, key) for key in held))

    async def _ingest(self, group: Group, each: Round) -> None:
        if residents := self._room(await self._workers.wait_for_owner(group[0])):
            await residents.enter(group)
        # A failure is not lost: ``place`` raises it again for each of the conversation's questions.
        await asyncio.gather(*map(self.place, each), return_exceptions=True)

    async def _diagnose(self, each: Round) -> None:
        if self._settings.diagnose:
            await self._diagnosis.run(each)

    def _release_soon(self, group: Group) -> None:
        """Free the memory that the group takes in its worker's process."""

        async def release() -> None:
            worker = await self._workers.wait_for_owner(group[0])
            if not (residents := self._room(worker)):
                return
            await self._diagnose(self.rounds[group][-1])
            for conversation in group:
                if self._latest.pop((worker, conversation), None):
                    with suppress(WorkerLost):
                        await self.namespaces.forget(worker, conversation, ["in process"])
            residents.leave(group)

        if self._settings.needs_backend and group not in self._releases:
            self._releases[group] = self._spawn(release)

    def _room(self, worker: Worker) -> Residents | None:
        """The limit on the groups that a worker holds. None if forgetting would free no memory."""
        frees_memory = worker.profile.forgets and not worker.profile.persistent
        # A diagnosis's searches could change later ones, so it comes last if all groups fit.
        keeps_all = self._settings.diagnose and len(self.rounds) <= _GROUPS_KEPT_FOR_DIAGNOSIS
        if frees_memory and not (keeps_all or worker.lost or worker in self._residents):
            self._residents[worker] = Residents(max(_FEWEST_RESIDENTS, worker.capacity.size))
        return self._residents.get(worker)
