"""The way of one question: search, answer, judge. Each step is stored, and never repeated."""

import time
from dataclasses import asdict
from typing import Any

from .._errors import StepFailed, WorkerLost
from .._grading.judges import Vote, majority
from .._llm.brake import Brake
from .._llm.pool import ModelPool
from .._model import ADVERSARIAL, Memory, Question, Record
from .._text import redact
from .plan import Plan
from .scheduler import BackendScheduler, Placement
from .slots import RankedSlots
from .store import Store

_SLOW_FAILURES_OF_AN_OUTAGE = 3


class Pipeline:
    def __init__(
        self,
        setup: Plan,
        store: Store,
        sites: BackendScheduler,
        pool: ModelPool,
        brake: Brake,
        slots: RankedSlots,
        top_k: int,
    ) -> None:
        self.worked_on: set[str] = set()
        self.began_at: float | None = None
        self._setup = setup
        self._store = store
        self._sites = sites
        self._pool = pool
        self._brake = brake
        self._top_k = top_k
        self._slots = slots
        self._slow_failures = 0

    async def evaluate(self, question: Question, rank: int) -> Record:
        conversation = self._setup.dataset.conversations[question.conversation]
        while True:
            place = None
            if self._setup.needs_backend and self._store.step(question.id, "search") is None:
                try:
                    place = await self._sites.place(conversation)
                except StepFailed as error:
                    return Record(question=question, error=f"ingesting {conversation.id}: {error}")
            try:
                async with self._slots.take(rank):
                    return await self._steps(question, place)
            except WorkerLost:
                continue  # Another worker will take the conversation.

    async def _steps(self, question: Question, place: Placement | None) -> Record:
        fields: dict[str, Any] = {}
        started, phase = time.monotonic(), "searching"
        self.began_at = self.began_at or started
        try:
            fields |= await self._search(question, place)
            phase = "judging relevance"
            fields |= await self._relevance(question, fields.get("memories"))
            phase = "answering"
            fields |= await self._answer(question, fields.get("memories", ()))
            phase = "judging"
            fields |= await self._judge(question, fields["answer"])
        except StepFailed as error:
            failure = redact(f"{phase}: {error}")
            self._note_failure(failure, time.monotonic() - started)
            return Record(question=question, error=failure, **fields)
        self._slow_failures = 0

        from .._grading import overlap

        return Record(question=question, **fields, **overlap.scores(question, fields["answer"]))

    def _note_failure(self, failure: str, seconds: float) -> None:
        """In a lasting outage, every question would otherwise wait out its own retries."""
        settings = self._setup.settings
        self._slow_failures += seconds >= min(settings.timeout, settings.retry_for)
        if self._slow_failures >= _SLOW_FAILURES_OF_AN_OUTAGE:
            raise self._brake.pull(f"Stopped, since nothing gets through. Last, in {failure}")

    def _keep(self, question: Question, phase: str, value: object) -> Any:
        self._store.set_step(question.id, phase, value)
        self.worked_on.add(question.id)
        return value

    async def _search(self, question: Question, place: Placement | None) -> dict[str, Any]:
        if place:
            found = await self._sites.search(place, question.text, self._top_k)
            ids = self._store.memory_ids(found.memories)
            step = {"namespace": place.namespace, "memories": ids, "seconds": found.seconds}
            self._keep(question, "search", step)
        elif (step := self._store.step(question.id, "search")) is None:
            return {}
        return _searched(self._store, step)

    async def _relevance(
        self, question: Question, memories: tuple[Memory, ...] | None
    ) -> dict[str, Any]:
        step = self._store.step(question.id, "relevance")
        judge = self._setup.relevance
        if step is None and judge and memories is not None and question.category != ADVERSARIAL:
            if any(memory.sources for memory in memories):
                return {}  # The dataset's own evidence says it for free.
            picked = (await judge.pick(self._pool, question, memories)).value if memories else ()
            step = self._keep(question, "relevance", picked)
        return {} if step is None else {"relevant": tuple(step)}

    async def _answer(self, question: Question, memories: tuple[Memory, ...]) -> dict[str, Any]:
        step = self._store.step(question.id, "answer")
        if step is None and (file := self._setup.answer_file):
            text = file.answers[question.id].text
            step = self._keep(question, "answer", {"text": text, "seconds": None})
        elif step is None and (answerer := self._setup.answerer):
            self._brake.check()
            reply = await answerer.answer(self._pool, question.text, question.time, memories)
            step = self._keep(question, "answer", {"text": reply.value, "seconds": reply.seconds})
        return {"answer": step["text"], "answer_seconds": step["seconds"]}

    async def _judge(self, question: Question, answer: str) -> dict[str, Any]:
        judge = self._setup.judge
        votes = [Vote(**vote) for vote in self._store.step(question.id, "judge") or ()]
        while len(votes) < judge.repeats:
            self._brake.check()
            votes.append(await judge.vote(self._pool, question, answer, len(votes)))
            self._keep(question, "judge", list(map(asdict, votes)))
        verdict = majority(votes)
        return {
            "correct": verdict.correct,
            "score": verdict.score,
            "reason": verdict.reason,
            "judge_seconds": verdict.seconds,
            "votes": tuple(vote.correct for vote in votes),
        }


def _searched(store: Store, step: dict[str, Any]) -> dict[str, Any]:
    return {
        "namespace": step["namespace"],
        "memories": store.memories(step["memories"]),
        "search_seconds": step["seconds"],
    }
