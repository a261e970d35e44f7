"""``--locomo-diagnose``: was a missed fact lost in storing, or only in searching?"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._benchmarks.base import Dataset
from .._grading.evidence import EvidenceFinder
from .._model import Question, Record, Turn
from .._workers.messages import Query
from .._workers.scheduler import BackendScheduler
from .ingestion import Ingestions
from .store import Store

_LEAST_DEPTH = 10  # At top 1, a stored turn could lose its place to a near twin.


@dataclass(frozen=True)
class Diagnosis:
    dataset: Dataset
    store: Store
    scheduler: BackendScheduler
    ingestions: Ingestions

    async def run(self, conversation: str, questions: Sequence[Question], top_k: int) -> None:
        """Search for each missed turn by its own text. Raises if a search fails."""
        store = self.store
        searches = {q: store.searched(q.id) for q in questions if not store.has(q.id, "diagnose")}
        if not any(searches.values()):
            return
        finder = EvidenceFinder(self.dataset.conversations[conversation])
        missed = {q: finder.missed(q, found.memories) for q, found in searches.items() if found}

        async def comes_back(turn: Turn) -> bool:
            place = await self.ingestions.place(conversation)
            query = Query(
                place.namespace,
                finder.query(turn),
                max(top_k, _LEAST_DEPTH),
                key=f"{conversation} {turn.id}",
            )
            done = await self.scheduler.search(place.worker, query)
            return finder.holds(turn, done.value.memories)

        turns = {turn.id: turn for own in missed.values() for turn in own}
        outcomes = await asyncio.gather(*map(comes_back, turns.values()), return_exceptions=True)
        found = dict(zip(turns, outcomes, strict=True))
        for question, own in missed.items():
            if all(isinstance(found[turn.id], bool) for turn in own):
                store.set_not_stored(question.id, [turn.id for turn in own if not found[turn.id]])
        if failures := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
            raise failures[0]

    def add_to(self, record: Record) -> Record:
        lost = self.store.not_stored(record.question.id)
        return record if lost is None else replace(record, not_stored=lost)
