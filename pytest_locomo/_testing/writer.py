"""Writes one history: a rule gives the outline, and this draws the details.

Each fact has an invented value. So a value in a search proves whose message it came from, also
after a model has rewritten that message.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

from .steps import Check, Erase, History, Restart, Say, SayMany, Search, Step

T = TypeVar("T")
# Far apart in meaning, so that even a small embedding model takes none for another.
_SUBJECTS = """backpack barber cactus camera cheese choir cocktail dentist guitar horse insurer
    island kayak landlord laptop lawyer mattress niece painting parrot perfume pharmacy plumber
    podcast printer robot submarine sword telescope thesis tractor vaccine"""
_GAPS = [timedelta(minutes=minutes) for minutes in (0, 0, 0, 1, 90, 24 * 60, 400 * 24 * 60)]
_USUAL_LIMIT = 10

CHATTER = "Parcel {n} has left the depot."
LOOKALIKES = (
    *(("user1", "user10"), ("a_b", "a-b"), ("Ana", "ana"), ("ana", "ana-2"), ("7", "07")),
    *(("red-ana", "blue-ana"), ("u12", "u21"), ("ab", "a-b"), ("ana", "ana_2")),
    ("customer-of-the-northern-office-001", "customer-of-the-northern-office-002"),
)
MESSAGES = (
    *("Thanks! {}", "Hi. {} Can you remember that?", "Two things:\n\n- It is late.\n- {}"),
    *('I wrote "{}" in Odile\'s diary.', "Note: {} Ref: a|b;c", "```\n{}\n```", "({})"),
    *("2 < 3. {} 5 > 4.", "{{x}} 100% sure, C:\\new\t%s $1. {}", "\N{PARTY POPPER} {} Voilà…"),
    *("See https://example.org/a?b=1#c first. {}", "OK. {} No, that is not all"),
)
QUERIES = (
    *('"{}"', '{} "', "'{}", "({})", "{} (", "[{}", "{{{}}}", "{} *", "{} and/or", "{} \\"),
    *("AND {}", "{} OR", "NOT {}", "- {}", "{} % _", "Q: {}", "{} & + #", "\n{}\n", "¿{}"),
)
# A sentence and its question, two subjects, and letters to make a value of.
SPACED_SCRIPTS = (
    ("Мой {} носит имя {}.", "Какое имя носит мой {}?", ("врач", "попугай"), "бвгджлмфцэюя"),
    ("{} اسمه {}.", "ما اسم {}", ("طبيبي", "حصاني"), "بتجخدرزشفقكن"),
    ("Ο {} μου λέγεται {}.", "Πώς λέγεται ο {} μου;", ("γιατρός", "σκύλος"), "βγδζθλμξπφψω"),  # noqa: RUF001
)
UNSPACED_SCRIPTS = (
    ("我的{}名叫{}。", "我的{}叫什么名字", ("牙医", "鹦鹉"), "岚珂瑾琦蔚骞霖璐"),
    ("私の{}の名前は{}です。", "私の{}の名前は何ですか", ("歯医者", "小鳥"), "ザギヌポレヤモヂ"),
    ("내 {} 이름은 {} 입니다.", "내 {} 이름은 무엇입니까?", ("의사", "앵무새"), "갈눔돌량묵벼솜쥬"),
)


@dataclass(frozen=True)
class Abilities:
    """What a history may ask of the backend."""

    restarts: bool = False
    forgets: bool = False
    is_agent: bool = False
    top_k: int = _USUAL_LIMIT
    by_keyword: bool = False
    """Whether it must be asked with one word, since it finds nothing for a whole question."""


@dataclass(frozen=True)
class Fact:
    subject: str
    value: str
    text: str
    question: str


class Writer:
    def __init__(self, seed: str, number: int, abilities: Abilities) -> None:
        self.number = number
        self.can = abilities
        self.restarts = abilities.restarts and number % 3 == 0  # Starting may be slow.
        self.random = random.Random(f"{seed} {number}")
        self.steps: list[Step] = []
        self.plain: dict[str, Fact] = {}
        """For each value, the same fact in its plainest form."""
        self._subjects = self.shuffled(_SUBJECTS.split())
        self._time = datetime(2019, 1, 1) + timedelta(minutes=self.random.randrange(500_000))

    def in_turn(self, choices: Sequence[T]) -> T:
        """The next one for each history, so that none is left to luck."""
        return choices[self.number % len(choices)]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self.random.sample(items, len(items))

    @property
    def bulk(self) -> int:
        """A number of messages for every tenth history, and else 0, since they may cost money."""
        return 0 if self.number % 10 < 9 else 520 * min(1 + self.number // 10, 4)

    def fact(self, subject: str = "") -> Fact:
        subject = subject or self._subjects.pop()
        syllable = ("bdfgkmnprtvz", "aeiou", "lmnr")
        value = "".join(map(self.random.choice, syllable * 3)).capitalize()
        text, question = f"My {subject} is called {value}.", f"What is my {subject} called?"
        return self._known(Fact(subject, value, text, question))

    def facts(self, count: int) -> list[Fact]:
        return [self.fact() for _ in range(count)]

    def foreign_facts(self, script: tuple[str, str, Sequence[str], str]) -> list[Fact]:
        text, question, subjects, letters = script
        facts = []
        for subject in subjects:
            value = "".join(self.random.sample(letters, 6))
            facts.append(
                Fact(subject, value, text.format(subject, value), question.format(subject))
            )
            self.plain[value] = self.fact()
        return facts

    def odd_fact(self) -> Fact:
        """Backends often keep text of another shape in another way."""
        if self.random.random() < 0.2:
            return self.foreign_facts(self.random.choice(SPACED_SCRIPTS + UNSPACED_SCRIPTS))[0]
        fact = self.fact()
        return replace(fact, text=self.random.choice(MESSAGES).format(fact.text))

    def twins(self) -> list[Fact]:
        """Two facts that a careless search for duplicates takes for one."""
        first, second = self.facts(2)
        if self.number % 2:  # Only the subject differs, so that is the word to look for.
            second = replace(second, text=second.text.replace(second.value, first.value))
            return [self._known(replace(fact, value=fact.subject)) for fact in (first, second)]
        text = (
            "At the big sports centre down by the old harbour, where I go swimming twice a week, "
            "the code of my locker {} is {}."
        )
        code, facts = self.random.randrange(10_000, 90_000), []
        for locker in 12, 13:
            # A search can return both, but an answer may rightly name only one.
            question = f"What is the code of my locker{f' {locker}' if self.can.is_agent else ''}?"
            value = str(code + locker)
            facts.append(self._known(Fact("locker", value, text.format(locker, value), question)))
        return facts

    def now(self) -> datetime:
        """Time goes on by nothing, minutes, a day or a year."""
        self._time = min(self._time + self.random.choice(_GAPS), datetime(2025, 6, 1))
        return self._time

    def say(self, user: str, fact: Fact, on: datetime | None = None, **how: Any) -> Fact:
        self.steps.append(Say(user, fact.text, on or self.now(), **how))
        return fact

    def chatter(self, user: str, count: int, on: datetime | None = None) -> None:
        start = sum(step.count for step in self.steps if isinstance(step, SayMany))
        if count:
            self.steps.append(SayMany(user, CHATTER, count, start, on or self.now()))

    def query(self, fact: Fact) -> str:
        return fact.subject if self.can.by_keyword else fact.question

    def search(
        self, user: str, query: str, check: Check | None = None, limit: int | None = None
    ) -> None:
        # With a small top k, a fact could be crowded out by a search that is only weak.
        roomy = _USUAL_LIMIT if self.can.top_k < _USUAL_LIMIT else None
        self.steps.append(Search(user, query, check, limit or roomy))

    def expect(self, user: str, *facts: Fact) -> None:
        for fact in facts:
            self.search(user, self.query(fact), Check("found", fact.value))

    def erase(self, user: str) -> None:
        if self.can.forgets:
            self.steps.append(Erase(user))

    def restart(self) -> None:
        if self.restarts:
            self.steps.append(Restart())

    @contextmanager
    def again_after_a_restart(self) -> Iterator[None]:
        """A restart can cause a fault or hide one, so these searches go on both sides of it."""
        start = len(self.steps)
        yield
        if self.restarts:
            self.steps += [Restart(), *self.steps[start:]]

    def meanwhile(self, *users: str) -> None:
        """Up to two steps that should change nothing."""
        for _ in range(self.random.randrange(3)):
            user = self.random.choice(users)
            own = [s for s in self.steps if isinstance(s, Say | Search) and s.user == user]
            match self.random.choice([*own, "say", "hear"]):
                case Search() as search:
                    self.steps.append(replace(search, check=None))
                case Say() as say:
                    self.steps.append(replace(say, on=self.now()))
                case "say":
                    self.say(user, self.fact())
                case _:
                    self.say(user, self.fact(), role="assistant")

    def alone(self, value: str) -> History:
        """The control: a new user with a plain id says only this fact, plainly, and asks for it."""
        fact = self.plain[value]
        return Say("ana", fact.text), Search("ana", self.query(fact), Check("found", fact.value))

    def _known(self, fact: Fact) -> Fact:
        self.plain[fact.value] = fact
        return fact
