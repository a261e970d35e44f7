"""The steps of one question: search, answer, judge, and check for leaks.

Start at ``evaluate``. Each step is stored as it ends and is never repeated, so a run that stops
loses no paid work.
"""

import time
from dataclasses import replace

from .._analysis.context import Contexts
from .._errors import StepFailed, StopSignal, WorkerLost
from .._grading import choices
from .._grading.answerers import Asked
from .._grading.inspector import Inspector
from .._grading.judges import Attempt, majority
from .._llm.pool import ModelPool
from .._model import Memory, Question, Record, unanswerable
from .._text import hide_keys, redact
from .._workers.messages import Completed, Found, Query
from .._workers.worker import Worker
from .ingestion import Ingestions
from .namespaces import Placement
from .plan import Plan
from .selection import Cut
from .slots import RankedSlots
from .store import Store
from .stored import Answered, Searched

_SLOW_FAILURES_OF_AN_OUTAGE = 3


class Pipeline:
    _backends_step = "searching"
    """What an error says that the backend was doing."""
    _backends_last_phase = "search"
    """Once this is stored for a question, the backend is not asked again."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        ingestions: Ingestions,
        pool: ModelPool,
        stop: StopSignal,
        at_once: int,
    ) -> None:
        self.plan = plan
        self.store = store
        self.ingestions = ingestions
        self.pool = pool
        self.stop = stop
        self.worked_on: set[str] = set()
        """The questions for which it has stored a step."""
        self.began_at: float | None = None
        self._slots = RankedSlots(at_once)
        self._slow_failures = 0
        self._contexts = Contexts(dataset := plan.dataset)
        users = dataset.conversations if dataset.has_users else {}
        self._inspector = Inspector(users, dataset.planted)

    def needs_backend(self, question: Question) -> bool:
        is_stored = self.store.has(question.id, self._backends_last_phase)
        return self.plan.settings.needs_backend and not is_stored

    async def evaluate(self, question: Question, rank: int) -> Record:
        """Take a question through its steps. If one fails, the record has an error and no verdict.

        Only a few questions are under way at once, and those of a lower ``rank`` go first.
        """
        await self.ingestions.wait_for_turn(question)
        while True:
            try:
                place = await self._place(question) if self.needs_backend(question) else None
            except StepFailed as error:
                self.ingestions.note_searched(question)
                return Record(question=question, error=str(error))
            try:
                async with self._slots.take(rank):
                    return await self._steps(question, place)
            except WorkerLost:
                continue  # Another worker will take the conversation.

    async def _place(self, question: Question) -> Placement:
        dataset = self.plan.dataset
        # Partners are the users whose data must not come back. Without them no leak could show.
        for partner in dataset.partners.get(question.conversation, ()):
            self.ingestions.require_sound(partner)
        return await self.ingestions.place(Cut.of(dataset, question))

    async def _steps(self, question: Question, place: Placement | None) -> Record:
        """``place`` is None if the search is stored, or if a file gives the answer."""
        record, started = Record(question=question), time.monotonic()
        self.began_at = self.began_at or started
        phase = self._backends_step
        try:
            record = await self._search(record, place)
            phase = "judging relevance"
            record = await self._rate_relevance(record)
            phase = "answering"
            answer = self.store.answered(question.id) or await self._answer(record)
            record = replace(record, answer=answer.text, answer_seconds=answer.seconds)
            phase = "judging"
            record = await self._judge(record, answer.text)
        except StepFailed as error:
            failure = redact(f"{phase}: {error}")
            self._note_failure(failure, time.monotonic() - started)
            record = replace(record, error=failure)
        else:
            self._slow_failures = 0
        return self._inspect(record)

    def _inspect(self, record: Record) -> Record:
        """Add what came back that must not have and, offline, the evidence that did not."""
        offline = self.store.facts.provenance.offline
        record = self._inspector.check(record, offline=offline)
        if offline and self._shows_memories(record) and not (record.error or record.unwanted):
            lacking = self._contexts.lacking(record.question, record.memories or ())
            return replace(record, lacking=lacking)
        return record

    def _shows_memories(self, record: Record) -> bool:
        return record.memories is not None

    def _keep(self, question: Question, phase: str, value: object) -> None:
        self.store.set_step(question.id, phase, value)
        self.worked_on.add(question.id)

    def _note_failure(self, failure: str, seconds: float) -> None:
        """In a lasting outage, every question would otherwise wait out its own retries."""
        settings = self.plan.settings
        if seconds >= min(settings.timeout, settings.retry_for):
            self._slow_failures += 1
        if self._slow_failures >= _SLOW_FAILURES_OF_AN_OUTAGE:
            raise self.stop.set(f"Stopped, since nothing gets through. Last, in {failure}")

    async def _search(self, record: Record, place: Placement | None) -> Record:
        question = record.question
        try:
            found = await self._ask(question, place) if place else self.store.searched(question.id)
        except StepFailed:  # Not WorkerLost, after which it is searched again.
            self.ingestions.note_searched(question)
            raise
        self.ingestions.note_searched(question)
        if found is None:
            return record
        return replace(
            record,
            namespace=found.namespace,
            memories=found.memories,
            exposures=found.exposures,
            search_seconds=found.seconds,
            ingest_seconds=found.ingest_seconds,
        )

    async def _ask(self, question: Question, place: Placement) -> Searched:
        """Ask the backend, and store its reply, cut to the run's limits and with keys masked."""
        query = Query.of(question, place.namespace, self.store.facts.provenance.top_k or 0)
        done, kept = await self._call_backend(place.worker, query, question)
        raw = done.value
        if most := self.store.facts.provenance.max_context:
            kept = self._contexts.within(most, question, kept)
        memories = tuple(replace(memory, text=hide_keys(memory.text)) for memory in kept)
        # Where rules mark what came back, an agent's answer counts as its only memory.
        answer = raw.answer and hide_keys(raw.answer[:most])
        exposures = []
        if Found(memories, answer) != raw:  # The raw text is not stored, so look for leaks now.
            exposures = self._inspector.find(question, raw.memories, raw.answer or "")
        if not self.plan.dataset.benchmark.dated:
            memories = tuple(replace(memory, time=None) for memory in memories)
        seconds = None if done.used_cache else done.seconds
        searching = seconds if answer is None else None
        found = Searched(
            place.namespace, memories, searching, place.ingest_seconds, tuple(exposures)
        )
        found = self.store.set_searched(question.id, found)
        if answer is not None:
            self._keep(question, "answer", Answered(answer, seconds))
        self.worked_on.add(question.id)
        return found

    async def _call_backend(
        self, worker: Worker, query: Query, question: Question
    ) -> tuple[Completed[Found], tuple[Memory, ...]]:
        """Return the call, and those of its memories that count."""
        done = await worker.search(query)
        return done, done.value.memories[: query.limit]

    async def _rate_relevance(self, record: Record) -> Record:
        question, memories, judge = record.question, record.memories, self.plan.graders.relevance
        picked = self.store.step(question.id, "relevance")
        if picked is None and judge and memories is not None and not unanswerable(question):
            if any(memory.sources for memory in memories):
                return record  # Their sources show which are relevant, at no cost.
            picked = (await judge.pick(self.pool, question, memories)).value if memories else ()
            self._keep(question, "relevance", picked)
        return record if picked is None else replace(record, relevant=tuple(picked))

    async def _answer(self, record: Record) -> Answered:
        question = record.question
        if file := self.plan.answer_file:
            answer = Answered(file.answers[question.id].text, None)
        else:
            assert self.plan.graders.answerer
            self.stop.check()
            reply = await self.plan.graders.answerer.answer(
                self.pool, Asked.of(question), record.memories or ()
            )
            answer = Answered(reply.value, reply.seconds)
        self._keep(question, "answer", answer)
        return answer

    async def _judge(self, record: Record, answer: str) -> Record:
        question, judge = record.question, self.plan.graders.judge
        by_system = self.store.facts.provenance.answerer in ("agent", "file")
        attempt = Attempt(question, answer, record.memories, by_system)
        votes = self.store.votes(question.id)
        while len(votes) < judge.repeats:
            self.stop.check()
            votes.append(await judge.vote(self.pool, attempt, len(votes)))
            self._keep(question, "judge", votes)
        verdict = majority(votes)

        from .._grading import overlap  # Late, since nltk is still loading on another thread.

        return replace(
            record,
            correct=verdict.correct,
            score=verdict.score,
            reason=verdict.reason,
            judge_seconds=verdict.seconds,
            votes=tuple(vote.correct for vote in votes),
            items=verdict.items,
            **overlap.scores(question, answer),
        )


class AgentPipeline(Pipeline):
    """An agent answers by itself, so one call to it stands for both the search and the answer."""

    _backends_step = "answering"
    _backends_last_phase = "answer"

    def _shows_memories(self, record: Record) -> bool:
        return bool(record.memories)

    async def _call_backend(
        self, worker: Worker, query: Query, question: Question
    ) -> tuple[Completed[Found], tuple[Memory, ...]]:
        """An answer that names no single option is asked for once more, and is never stored."""
        text = choices.wording(query.text, options := question.options)
        done = await worker.answer(replace(query, text=text))
        if options and choices.chosen(done.value.answer or "", options) is None:
            done = await worker.answer(replace(query, text=f"{text}\n{choices.REMINDER}"))
            choices.require_choice(done.value.answer or "", options)
        return done, done.value.memories
