"""``--locomo-diagnose``: was a missed fact lost in storing, or else how far down did it rank?"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from .._benchmarks.base import Dataset
from .._errors import StepFailed
from .._grading.evidence import EvidenceFinder
from .._model import DIAGNOSED_DEPTH, Memory, Question, Turn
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

        async def search(text: str, limit: int, time: datetime | None = None) -> Sequence[Memory]:
            place = await self._place(cut)
            query = Query(place.namespace, text, limit, time, key=f"{cut.conversation} {text}")
            return (await place.worker.search(query)).value.memories[:limit]

        turns = dict.fromkeys(turn for own in missed.values() for turn in own)
        probes = {turn: asyncio.create_task(search(finder.query(turn), depth)) for turn in turns}

        async def diagnose(question: Question) -> None:
            stored = [turn for turn in missed[question] if finder.holds(turn, await probes[turn])]
            if stored:
                deep = await search(question.text, max(depth, DIAGNOSED_DEPTH), question.time)
                ranks = {turn.id: _rank(finder, turn, deep) for turn in stored}
                store.set_step(question.id, "rank", ranks)
            absent = [turn.id for turn in missed[question] if turn not in stored]
            store.set_step(question.id, "diagnose", absent)

        work = (*probes.values(), *map(diagnose, missed))
        outcomes = await asyncio.gather(*work, return_exceptions=True)
        if failures := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
            raise failures[0]


def _rank(finder: EvidenceFinder, turn: Turn, memories: Sequence[Memory]) -> int | None:
    return next((n for n, memory in enumerate(memories, 1) if finder.holds(turn, [memory])), None)
