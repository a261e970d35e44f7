"""Turns a run's failed question into the shortest history that fails in the same way.

Messages are only ever left out, never reworded, and those that the question is about always stay.
So a backend that passes the question can be expected to pass the test.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import mkdtemp

from .._analysis.report import Report
from .._analysis.scores import Entry
from .._benchmarks.base import Dataset
from .._benchmarks.scenarios.rules import MISDATED, STALE, Planted
from .._errors import StepFailed
from .._grading.forbidden import holds
from .._grading.language import SENTENCE_END, keywords
from .._model import Conversation, Question, Session, Turn, marking
from .driver import OwnDriver
from .shrinking import shrink
from .steps import Check, History, Say, Search, Step, literal, passes
from .users import Memories, Users

_MOST_OTHER_USERS = 8
_TRIES = 2000  # The time limit ends it sooner for a backend that calls a model.


@dataclass(frozen=True)
class _Outranks(Check):
    """The new value comes before the old one, unless a date shows which is newer."""

    old: str = ""

    def holds(self, found: Memories) -> bool:
        tops = [found[: n + 1] for n in range(len(found))]
        return self.day in found or all(self.value in top for top in tops if self.old in top)

    def code(self, search: str) -> str:
        day, new, old = map(literal, (self.day, self.value, self.old))
        return (
            f"found = {search}\ntops = [found[: n + 1] for n in range(len(found))]\n"
            f"assert {day} in found or all({new} in top for top in tops if {old} in top)"
        )


@dataclass(frozen=True)
class _Yesterday(Check):
    """The day meant is shown, or the day after, on which it was said."""

    def holds(self, found: Memories) -> bool:
        assert self.day
        return self.day in found or self.day + timedelta(days=1) in found

    def code(self, search: str) -> str:
        assert self.day
        meant, said = literal(self.day), literal(self.day + timedelta(days=1))
        return f"found = {search}\nassert {meant} in found or {said} in found"


@dataclass(frozen=True)
class _Within(Check):
    """The value is in as much text as ``--locomo-max-context`` let through."""

    characters: int = 0

    def holds(self, found: Memories) -> bool:
        return self.value.lower() in "".join(m.text for m in found)[: self.characters].lower()

    def code(self, search: str) -> str:
        context = f'context = "".join(memory.text for memory in {search})[:{self.characters}]'
        return f"{context}\nassert {literal(self.value.lower())} in context.lower()"


@dataclass(frozen=True)
class _Fault:
    sentence: str
    check: Check | None
    """None where the backend raised."""
    needed: Sequence[Say] = ()


class FailedQuestion:
    def __init__(self, dataset: Dataset, report: Report, entry: Entry, driver: OwnDriver) -> None:
        self._dataset, self._report, self._entry, self._driver = dataset, report, entry, driver
        self._question = dataset.questions[entry.id]
        self._said = _messages(dataset.history(self._question))
        top_k, profile = report.settings.top_k, driver.profile
        self._limit = None if profile.answers_itself or top_k == profile.top_k else top_k

    def shrunk(self, tell: Callable[[str], None]) -> tuple[str, History] | None:
        """A sentence on the fault, and its history. None if no replay fails."""
        for history in self._histories():
            for fault in self._faults():
                whole = (*history, *(say for say in fault.needed if say not in history))
                if self._fails(fault, whole):
                    tell(f"It fails again with {len(whole):,} steps. Shrinking them.")
                    steps = self._shortest(fault, whole)
                    return fault.sentence, (*steps, self._search(self._question, fault.check))
        return None

    def _shortest(self, fault: _Fault, whole: History) -> History:
        def with_needed(rivals: History) -> History:
            kept = {*rivals, *fault.needed}
            return tuple(step for step in whole if step in kept)

        def fails(rivals: History) -> bool:
            if not set(rivals) <= set(whole):
                return False  # Reworded, a message may win where the real one would not.
            # Twice, or chance could leave a test that mostly passes.
            return all(self._fails(fault, with_needed(rivals)) for _ in range(2))

        rivals = tuple(step for step in dict.fromkeys(whole) if step not in fault.needed)
        return with_needed(() if fails(()) else shrink(rivals, fails, _TRIES))

    def _fails(self, fault: _Fault, steps: History) -> bool:
        driver = self._driver
        driver.restart(Path(mkdtemp(dir=driver.directory.parent)))  # As the test will start.
        try:
            with Users(driver) as users:
                last = self._search(self._question, fault.check)
                return not passes((*steps, last), users)
        except StepFailed:
            return fault.check is None

    def _histories(self) -> Iterator[History]:
        """Its user alone. Then with the run's earlier searches, and others before and after."""
        yield tuple(self._said.values())
        user, entries = self._question.conversation, self._report.questions
        leaked = (leak.owner for leak in self._entry.leaks or () if leak.owner)
        names = (*leaked, *self._dataset.partners.get(user, ()), *(e.conversation for e in entries))
        others = [name for name in dict.fromkeys(names) if name != user][:_MOST_OTHER_USERS]
        theirs = [
            step for name in others for step in self._steps(self._dataset.conversations[name])
        ]
        own = list(self._steps(self._dataset.history(self._question)))
        yield *theirs, *own
        yield *own, *theirs

    def _steps(self, conversation: Conversation) -> Iterator[Step]:
        """Its messages, and its other questions where the run asked them."""
        keys = (e.id for e in self._report.questions if e.conversation == conversation.id)
        asked = [self._dataset.questions[key] for key in keys if key != self._entry.id]
        for session in conversation.sessions:
            yield from _messages(conversation, session).values()
            ends = (session.id, None) if session is conversation.sessions[-1] else (session.id,)
            yield from (self._search(question) for question in asked if question.after in ends)

    def _search(self, question: Question, check: Check | None = None) -> Search:
        return Search(question.conversation, question.text, check, self._limit)

    def _faults(self) -> Iterator[_Fault]:
        """What may have made it fail, the gravest first."""
        entry, planted = self._entry, marking(self._question)
        if entry.error:
            yield _Fault(f"The backend failed: {entry.error}", None)
        elif entry.leaks:
            yield from self._leaks()
        elif entry.clean == 0:
            yield from self._forbidden()
        elif isinstance(planted, Planted):
            yield from self._broken_rules(planted)
        else:
            yield from self._missed_evidence()

    def _leaks(self) -> Iterator[_Fault]:
        for leak in self._entry.leaks or ():
            # A report cuts a long message short, perhaps inside a word.
            value = leak.text.rpartition(" ")[0] if leak.text.endswith("...") else leak.text
            theirs = _messages(self._dataset.conversations[str(leak.owner)]).values()
            if said := [say for say in theirs if holds(say.text, value)]:
                sentence = f"{self._question.conversation} got what only {leak.owner} had said."
                yield _Fault(f"User {sentence}", Check("absent", value), said[:1])

    def _forbidden(self) -> Iterator[_Fault]:
        says, asked = list(self._said.values()), keywords(self._question.text)
        for value in self._question.forbidden:
            if holders := [say for say in says if holds(say.text, value)]:
                # In real chats nothing marks the later message that takes it back.
                subject = asked | keywords(holders[0].text)
                later = says[says.index(holders[0]) :]
                related = [s for s in later if s.role == "user" and keywords(s.text) & subject]
                is_planted = isinstance(marking(self._question), Planted)
                needed = [holders[0], *self._needed(), *([] if is_planted else related)]
                yield _Fault(f"{value} came back, and must not.", Check("absent", value), needed)

    def _broken_rules(self, planted: Planted) -> Iterator[_Fault]:
        new, old, needed = planted.values[0], planted.outdated, self._needed()
        if self._entry.cause == STALE and old:
            day = next(say.on.date() for say in needed if say.on and holds(say.text, new))
            sentence = f"The old value, {old}, came before {new}, and no date showed the newer."
            yield _Fault(sentence, _Outranks("first", new, day, old), needed)
        elif self._entry.cause == MISDATED:
            sentence = f"{new} came back without its day."
            yield _Fault(sentence, _Yesterday("dated", new, planted.day), needed)
        else:
            yield from self._missing(planted.values, needed)

    def _missed_evidence(self) -> Iterator[_Fault]:
        """It looks for the answer if a message has it in those words, else for a sentence."""
        gold, needed = self._question.gold or "", self._needed()
        holders = [say for say in needed or self._said.values() if gold and holds(say.text, gold)]
        yield from self._missing([gold] if holders else [], needed or holders)
        speakers = self._dataset.conversations[self._question.conversation].speakers
        wanted = keywords(f"{self._question.text} {gold}") - keywords(" ".join(speakers))
        for say in needed:
            sentences = SENTENCE_END.split(say.text)
            best = max(sentences, key=lambda text: (len(keywords(text) & wanted), len(text)))
            yield from self._missing([best.strip()], needed)

    def _missing(self, values: Sequence[str], needed: Sequence[Say]) -> Iterator[_Fault]:
        for value in values:
            yield _Fault(f"The search did not find: {value}", Check("found", value), needed)
        if most := self._report.settings.max_context:
            for value in values:
                sentence = f"The search's first {most:,} characters did not have: {value}"
                yield _Fault(sentence, _Within("found", value, characters=most), needed)

    def _needed(self) -> list[Say]:
        planted = marking(self._question)
        keys = (*self._question.evidence, *getattr(planted, "background", ()))
        return [self._said[key] for key in keys if key in self._said]


def _messages(conversation: Conversation, only: Session | None = None) -> dict[str, Say]:
    """By the ids of their turns."""
    sessions = [only] if only else conversation.sessions
    turns = ((session, turn) for session in sessions for turn in session.turns)
    return {t.id: _say(conversation.id, session, t) for session, t in turns if t.text.strip()}


def _say(user: str, session: Session, turn: Turn) -> Say:
    time = session.time.replace(second=0, microsecond=0)  # A printed test has only minutes.
    # Between two people, the speaker's name is part of what was said.
    return Say(user, turn.text if turn.role else str(turn), time, turn.role or "user")
