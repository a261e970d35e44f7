"""Which namespace holds how much of each conversation, and how one is filled or emptied.

Every change is on record before the backend is called. So a run that is killed knows what it may
search again, what it must ingest anew, and what ``locomo clean`` has to remove.
"""

import secrets
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

from .._benchmarks.base import Dataset, sessions_until
from .._errors import StepFailed, StopSignal
from .._model import Conversation
from .._text import slug
from .._workers.worker import Worker, retried
from .selection import Cut
from .store import BACKEND_FOLDER, Store
from .stored import Ingestion, State

_TRIES = 3
_HELD = ("started", "extending", "in process", "in folder", "lasting", "dropped")


@dataclass(frozen=True)
class Placement:
    """Where a conversation can be searched."""

    worker: Worker
    namespace: str
    ingest_seconds: float | None


class Namespaces:
    def __init__(self, dataset: Dataset, store: Store, stop: StopSignal) -> None:
        self.store = store
        self.begun: set[str] = set()
        """The conversations that this invocation began to ingest."""
        self.ended: set[str] = set()
        self._dataset = dataset
        self._stop = stop
        self._made_by: dict[str, Worker] = {}
        self._cannot_forget: set[Worker] = set()
        self._known: dict[str, dict[str, Ingestion]] = defaultdict(dict)
        """By conversation and namespace."""
        has_files = (store.folder / BACKEND_FOLDER).is_dir()
        for ingestion in store.ingestions():
            if ingestion.state == "in folder" and not has_files:
                store.set_ingestion(replace(ingestion, state="dropped"))
            else:
                self._known[ingestion.conversation][ingestion.namespace] = ingestion

    async def find_or_ingest(self, worker: Worker, cut: Cut) -> Ingestion:
        for ingestion in self._usable(worker, cut.conversation):
            if ingestion.after == cut.after:
                return ingestion
        self.begun.add(cut.conversation)
        async with worker.capacity.ingestions:
            ingestion = await retried(partial(self._ingest, worker, cut), _TRIES)
        self.ended.add(cut.conversation)
        return ingestion

    def _usable(self, worker: Worker, conversation: str) -> list[Ingestion]:
        lasting = ("lasting", "in folder") if worker.shares_folder else ("lasting",)

        def is_usable(ingestion: Ingestion) -> bool:
            if ingestion.state == "in process":
                return self._made_by.get(ingestion.namespace) is worker
            # The run that it was taken from may since have added later sessions to it.
            may_have_grown = ingestion.after and worker.profile.incremental
            is_reused = ingestion.owner != self.store.facts.id
            return ingestion.state in lasting and not (is_reused and may_have_grown)

        return list(filter(is_usable, self._known[conversation].values()))

    async def _ingest(self, worker: Worker, cut: Cut) -> Ingestion:
        self._stop.check()
        whole = self._dataset.conversations[cut.conversation]
        last = sessions_until(whole, cut.after)
        if shorter := self._shorter(worker, whole, last):
            first = sessions_until(whole, shorter.after)
            ingestion = replace(shorter, state="extending", after=cut.after)
        else:
            first, ingestion = 0, await self._empty_namespace(worker, cut)
        self._keep(ingestion)  # From here on, a stop leaves it marked as unfit for any question.
        self._made_by[ingestion.namespace] = worker
        part = replace(whole, sessions=whole.sessions[first:last])
        done = await worker.ingest(ingestion.namespace, part)
        state: State = "in folder" if done.used_directory else "lasting"
        if not worker.profile.persistent or (done.used_directory and not worker.shares_folder):
            state = "in process"
        seconds = (ingestion.seconds or 0) + done.seconds
        return self._keep(replace(ingestion, state=state, seconds=seconds))

    def _shorter(self, worker: Worker, whole: Conversation, sessions: int) -> Ingestion | None:
        """The longest ingestion that an incremental backend can add to."""
        usable = self._usable(worker, whole.id) if worker.profile.incremental else []
        sizes = {sessions_until(whole, ingestion.after): ingestion for ingestion in usable}
        return sizes.get(max((size for size in sizes if size < sessions), default=0))

    async def _empty_namespace(self, worker: Worker, cut: Cut) -> Ingestion:
        for ingestion in self._known[cut.conversation].values():
            is_unfinished = (ingestion.state, ingestion.after) == ("started", cut.after)
            if is_unfinished and worker.profile.continues_ingestion:
                return ingestion
        # A new namespace, since some systems keep traces of what they forget.
        await self.forget(worker, cut.conversation, ("started", "extending", "in process"))
        run = self.store.folder.name
        parts = ("locomo", slug(run)[:20], slug(cut.conversation)[:20], secrets.token_hex(4))
        owner = self.store.facts.id
        return Ingestion(slug("-".join(parts)), cut.conversation, owner, after=cut.after)

    def _keep(self, ingestion: Ingestion) -> Ingestion:
        self._known[ingestion.conversation][ingestion.namespace] = ingestion
        self.store.set_ingestion(ingestion)
        return ingestion

    async def forget(
        self, worker: Worker, conversation: str, states: Collection[str] = _HELD
    ) -> None:
        """Forget this run's own namespaces of the conversation that are in one of these states."""
        known = self._known[conversation]
        for stale in [ingestion for ingestion in known.values() if ingestion.state in states]:
            if stale.owner != self.store.facts.id:
                continue
            state: State = "dropped"
            try:
                if worker not in self._cannot_forget:
                    await worker.forget(stale.namespace)
                    if worker.profile.forgets or not worker.profile.persistent:
                        state = "forgotten"
            except StepFailed:
                # Each failure may take minutes of retries. It stays on record, for locomo clean.
                self._cannot_forget.add(worker)
            del known[stale.namespace]
            self.store.set_ingestion(replace(stale, state=state))

    def remaining(self) -> list[Ingestion]:
        """What a backend may still hold once this process has ended."""

        def remains(ingestion: Ingestion) -> bool:
            if worker := self._made_by.get(ingestion.namespace):
                # One that has a forget may write to a server without declaring it.
                return worker.profile.persistent or worker.profile.forgets
            return ingestion.state != "in process"

        return [each for each in self.store.ingestions() if each.state in _HELD and remains(each)]
