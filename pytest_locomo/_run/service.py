"""What a process that runs tests may ask of the run. Each method runs on the run's own thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from .._errors import SetupError, StepFailed
from .._model import Record
from .._notes import Note
from .._text import counted
from .._workers.host import BackendHost
from .._workers.messages import Code, Completed, ModelCall, Profile
from .selection import Selection

if TYPE_CHECKING:  # Workers import this module to name its methods, and need none of the engine.
    from .._llm.pool import Reply
    from .._workers.scheduler import Worker
    from .engine import Engine

T = TypeVar("T")


@dataclass
class RunService:
    _run: "Engine"
    _worker: "Worker"

    async def select(self, selection: Selection) -> None:
        """Each worker collects the same tests, so each sends the same selection."""
        self._run.selection, plan = selection, self._run.plan
        if selection.unavailable and plan.settings.reuse:
            raise SetupError(
                f"The run {plan.settings.reuse!r} did not get far enough with "
                f"{counted(selection.unavailable, 'question')}. Finish it first, or deselect them."
            )
        if plan.gated and selection.questions and not selection.last_failed:
            plan.gates.require_overlap(selection.questions)

    async def attach(self) -> Profile:
        """Start this worker's backend."""
        run, facts = self._run, self._run.store.facts
        stored = facts.provenance
        code = Code(stored.backend_code or {}, stored.backend_packages or {}, facts.backend_files)
        try:
            profile = await run.scheduler.start(self._worker, code)
        except StepFailed as error:
            raise SetupError(f"The backend did not start: {error}") from None
        if profile.answers_itself:
            run.plan.let_agent_answer()
        if run.plan.settings.diagnose and not profile.searches:
            raise SetupError("--locomo-diagnose needs a search. Give the agent one, or drop it.")
        if profile.has_unused_answer:
            hint = "The backend's answer method is not used. To have it answer, subclass Agent."
            run.notes.append(Note.remark(hint))
        run.provenance.add_backend(profile, run.plan.provenance, run.relay.fact)
        return profile

    async def results(self, question: str, *, linger: bool = False) -> dict[str, Record]:
        """This question's, and any others that are ready for this worker."""
        if linger:
            await self._run.linger()
        return await self._run.results(self._worker, question)

    async def ingest(self, conversation: str) -> None:
        await self._run.wait_for(self._worker, conversation, conversation)
        self._run.ingestions.require_sound(conversation)

    async def tests_done(self, conversation: str) -> None:
        self._run.groups.note_tested(conversation)

    async def detach(self) -> None:
        """Returns once the run has no more use for this worker's backend."""
        run, worker = self._run, self._worker
        await run.groups.finish_with(worker)
        # Nobody comes back to a run with no name, so real chats must not be left behind it.
        if run.plan.has_real_chats and run.plan.settings.run is None:
            held = {key for key in run.selection.shares if run.scheduler.owner(key) is worker}
            asked = (q.id for q in run.selection.questions if q.conversation in held)
            if run.store.questions_with("judge").issuperset(asked):
                await run.ingestions.forget_all(worker, held)

    async def model(self) -> str:
        # The backend may hand the name to a client of its own, whose calls never come here.
        self._run.provenance.add_calls({"model": (name := self._run.relay.fact("model"))})
        return str(name)

    async def relay(self, call: ModelCall) -> "Reply[Any]":
        self._run.provenance.add_calls(self._run.relay.facts_used_by(call))
        return await self._run.relay.send(call)

    async def lend(self, call: Callable[[BackendHost], Future[Completed[T]]]) -> Completed[T]:
        """Make a test's own call to this worker's backend, in turn with the run's."""
        async with self._worker.capacity.calls:
            done: Completed[T] = await asyncio.wrap_future(self._worker.host.deliver(call))
        self._run.note_call("", done)
        return done

    async def abort(self, message: str) -> None:
        raise SetupError(message)
