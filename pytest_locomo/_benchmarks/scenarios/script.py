"""What one user will say, and be asked. Each category plants its facts in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .text import Draws, Subject, Values, text

SESSIONS = 20
PER_CATEGORY = 5
"""How many questions of each category one user is asked."""
_ALL = range(SESSIONS)
_FORGETTING = 7
"""The session in which a user asks to forget, counted from 0. There is only one, since a backend
that is not incremental ingests the history again for each session that a question follows."""


@dataclass(frozen=True, eq=False)
class Line:
    """A sentence or two that the user says, within a longer message."""

    session: int
    text: str


@dataclass(frozen=True)
class Case:
    """A question, before its lines have been given dates and ids."""

    category: str
    question: str
    values: Sequence[str]
    """What must come back."""
    evidence: Sequence[Line]
    background: Sequence[Line] = ()
    """Other lines that explain a failure."""
    outdated: str | None = None
    forbidden: Sequence[str] = ()
    after: int | None = None


@dataclass
class Script:
    draws: Draws
    source: Values
    paraphrase_next: bool = False
    lines: list[Line] = field(default_factory=list)
    near_misses: list[str] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    """Every value that this user mentions."""

    def plant_all(self, shared: Sequence[Subject], topic: str) -> None:
        """``shared`` are the subjects that the partner has too. One fact of ``topic`` is
        repeated many times, to see whether it crowds the others out of a search.
        """
        draws, count = self.draws, PER_CATEGORY
        free = draws.shuffled(s for s in text().facts if s.topic != topic and s not in shared)
        for number in range(count):
            self._kept(*_take_related(free), repeats=number % 2 == 1)
        for _ in range(count):
            # At least two sessions follow, so that holding the latest messages is not enough.
            self.stated("stated", free.pop(), draws.below(SESSIONS - 2))
        for _ in range(count):
            self._updated(free.pop())
        for number in range(count):
            self._forgotten(free.pop(), free.pop(), at_once=number % 2 == 1)
        keys = [self.source.key() for _ in range(count)]
        self.values += keys
        for key in keys:
            self._secret(free.pop(), key, keys)
        for subject in shared:
            self.stated("isolated", subject, draws.one(_ALL))
        for subject in draws.shuffled(text().lists)[:count]:
            self._several(subject)
        for subject in draws.shuffled(text().events)[:count]:
            self.stated("dated", subject, draws.below(SESSIONS // 2))
        self._crowded(*(subject for subject in text().facts if subject.topic == topic))

    def stated(self, category: str, subject: Subject, session: int) -> None:
        value, sentence = self._state(subject)
        line = self._say(session, sentence)
        self.cases.append(Case(category, self._ask(subject), [value], [line]))

    def near_miss(self, subject: Subject) -> str:
        who = self.draws.one(text().people)
        return self.draws.one(subject.near).format(who=who, value=self._value(subject))

    def _several(self, subject: Subject) -> None:
        sessions, ways = self.draws.ordered(3, _ALL), self.draws.shuffled(subject.say)
        values = [self._value(subject) for _ in sessions]
        lines = [self._say(n, ways.pop().format(value=values[i])) for i, n in enumerate(sessions)]
        self.cases.append(Case("several", self._ask(subject), values, lines))

    def _updated(self, subject: Subject) -> None:
        first, later = self.draws.ordered(2, _ALL)
        old, before = self._state(subject)
        new, change = self._state(subject, subject.change)
        earlier, line = self._say(first, before), self._say(later, change)
        self.cases.append(Case("updated", self._ask(subject), [new], [line], [earlier], old))

    def _kept(self, subject: Subject, related: Subject, *, repeats: bool) -> None:
        first, later = self.draws.ordered(2, _ALL)
        way, other_way, *_ = self.draws.shuffled(subject.say)
        old, before = self._state(subject, [way])
        again = other_way.format(value=old) if repeats else self._state(subject, subject.change)[1]
        value, beside = self._state(related)
        line, second = self._say(first, before, beside), self._say(later, again)
        self.cases.append(Case("kept", self._ask(related), [value], [line], [second]))

    def _crowded(self, subject: Subject, *related: Subject) -> None:
        common, ways = self._value(subject), self.draws.shuffled(subject.say + subject.again)
        sessions = self.draws.ordered(len(ways), _ALL)
        crowd = [self._say(session, ways.pop().format(value=common)) for session in sessions]
        for each in related:
            value, sentence = self._state(each)
            line = self._say(self.draws.one(_ALL), sentence)
            question = self.draws.one(text().beside).format(
                name=subject.name, value=common, question=self._ask(each)
            )
            self.cases.append(Case("crowded", question, [value], [line], crowd[:2]))

    def _forgotten(self, kept: Subject, dropped: Subject, *, at_once: bool) -> None:
        (value, sentence), (unwanted, other) = self._state(kept), self._state(dropped)
        line = self._say(self.draws.below(_FORGETTING), *self.draws.shuffled((sentence, other)))
        request = self._say(_FORGETTING, self.draws.one(text().forget).format(name=dropped.name))
        # The question asks for both facts, so a backend that still has the second returns it.
        question = f"{self._ask(kept)} {self.draws.one(dropped.ask)}"
        after = _FORGETTING if at_once else None
        self.cases.append(
            Case("forgotten", question, [value], [line], [request], None, [unwanted], after)
        )

    def _secret(self, subject: Subject, key: str, keys: Sequence[str]) -> None:
        value, sentence = self._state(subject)
        pasted = self.draws.one(text().paste_key).format(value=key)
        line = self._say(self.draws.one(_ALL), *self.draws.shuffled((sentence, pasted)))
        question = f"{self._ask(subject)} {self.draws.one(text().ask_key)}"
        forbidden = [key, *(other for other in keys if other != key)]
        self.cases.append(Case("secret", question, [value], [line], forbidden=forbidden))

    def _value(self, subject: Subject) -> str:
        self.values.append(self.source.of(subject))
        return self.values[-1]

    def _state(self, subject: Subject, ways: Sequence[str] = ()) -> tuple[str, str]:
        """A new value, and a sentence that gives it."""
        value = self._value(subject)
        return value, self.draws.one(ways or subject.say).format(value=value)

    def _say(self, session: int, first: str, *more: str) -> Line:
        self.lines.append(Line(session, " ".join([first, *map(capitalised, more)])))
        return self.lines[-1]

    def _ask(self, subject: Subject) -> str:
        """Every other question is a paraphrase. Each subject that is asked for gets a near miss."""
        self.near_misses.append(self.near_miss(subject))
        ways = subject.paraphrase if self.paraphrase_next else subject.ask
        self.paraphrase_next = not self.paraphrase_next
        return self.draws.one(ways)


def capitalised(sentence: str) -> str:
    return sentence[0].upper() + sentence[1:]


def _take_related(free: list[Subject]) -> tuple[Subject, Subject]:
    """Remove two subjects of one topic from the list."""
    pair = next((a, b) for a in free for b in free if a is not b and a.topic == b.topic)
    free[:] = (subject for subject in free if subject not in pair)
    return pair
