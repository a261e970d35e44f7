"""``--locomo-diagnose``: was a missed fact lost in storing, or only in searching?"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from .._benchmarks.base import Dataset
from .._errors import StepFailed
from .._grading.evidence import EvidenceFinder
from .._model import Question, Turn
from .._notes import Note
from .._workers.messages import Query
from .namespaces import Placement
from .selection import Cut, Round
from .store import Store

_LEAST_DEPTH = 10  # At top 1, a stored turn could lose its place to a near twin.


@dataclass
class Diagnosis:
    _dataset: Dataset
    _store: Store
    _place: Callable[[Cut], Awaitable[Placement]]
    _tell: Callable[[Note], None]

    async def run(self, searched: Round) -> None:
        for cut, questions in searched.items():
            try:
                await self._search_for_missed_turns(cut, questions)
            except StepFailed as error:
                sentence = f"some evidence was not diagnosed: {error}"
                self._tell(Note.warning("not diagnosed", sentence))

    async def _search_for_missed_turns(self, cut: Cut, questions: Sequence[Question]) -> None:
        store = self._store
        searches = {q: store.searched(q.id) for q in questions if not store.has(q.id, "diagnose")}
        if not any(searches.values()):
            return
        finder = EvidenceFinder(self._dataset.history(questions[0]))
        missed = {q: finder.missed(q, found.memories) for q, found in searches.items() if found}
        depth = max(store.facts.provenance.top_k or 0, _LEAST_DEPTH)

        async def comes_back(turn: Turn) -> bool:
            place = await self._place(cut)
            key = f"{cut.conversation} {turn.id}"
            query = Query(place.namespace, finder.query(turn), depth, key=key)
            done = await place.worker.search(query)
            return finder.holds(turn, done.value.memories[:depth])

        turns = {turn.id: turn for own in missed.values() for turn in own}
        outcomes = await asyncio.gather(*map(comes_back, turns.values()), return_exceptions=True)
        found = dict(zip(turns, outcomes, strict=True))
        for question, own in missed.items():
            if all(isinstance(found[turn.id], bool) for turn in own):
                absent = [turn.id for turn in own if not found[turn.id]]
                store.set_step(question.id, "diagnose", absent)
        if failures := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
            raise failures[0]
