"""The generated datasets: the scenarios alone, the scenarios among a team's logs, and growth."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import accumulate, cycle

from more_itertools import chunked

from ..._model import Session
from ..._text import digest
from .. import assistant
from ..base import Benchmark, Dataset
from .script import PER_CATEGORY, SESSIONS, Script
from .text import VERSION, Draws, Values, text
from .writing import Chat

USERS = ("ana", "ben", "cleo", "dev", "eli", "fay", "gus", "hugo")
SIZES = (10, 100, 1000)
"""The numbers of sessions at which growth asks its questions."""
_GROWTH_USERS, _GROWTH_FACTS = 2, 20
_FIRST_DAY = datetime(2023, 1, 2, 10)
_LEAST_GAP = timedelta(days=3)
"""Planted sessions are this far apart, so that no session's "yesterday" is another's date."""


def scenarios(benchmark: Benchmark, seed: int) -> Dataset:
    draws = Draws(f"scenarios {seed}")
    chats = []
    for name, script in zip(USERS, _scripts(draws, Values(draws)), strict=True):
        gaps = (timedelta(days=3 + draws.below(10)) for _ in range(SESSIONS))
        times = [_FIRST_DAY + gap + _time_of_day(draws) for gap in accumulate(gaps)]
        chats.append(Chat(name, script, times))
    return _dataset(benchmark, "scenarios", seed, chats)


def among_logs(
    benchmark: Benchmark, seed: int, name: str, logs: Mapping[str, Sequence[Session]]
) -> Dataset:
    """Each script joins one owner's sessions. If owners are few, each is used again."""
    draws = Draws(f"scenarios {seed}")
    said = (turn.text for sessions in logs.values() for each in sessions for turn in each.turns)
    values = Values(draws, frozenset(re.findall(r"[^\W_]+", " ".join(said).lower())))
    chats = []
    for place, (owner, script) in enumerate(zip(cycle(logs), _scripts(draws, values))):
        first, last = logs[owner][0].time, logs[owner][-1].time
        gap = max(timedelta(days=(last - first).days // SESSIONS), _LEAST_GAP)
        times = [last.replace(hour=12) - gap * before for before in range(SESSIONS, 0, -1)]
        label = owner if place < len(logs) else f"{owner}+{place // len(logs)}"
        chats.append(Chat(label, script, times, logs[owner]))
    return _dataset(benchmark, f"{name} with scenarios", seed, chats)


def growth(benchmark: Benchmark, seed: int) -> Dataset:
    """The facts are all in the first ten sessions. Every later message holds a near miss: a
    like fact about somebody else.
    """
    draws = Draws(f"growth {seed}")
    values, chats = Values(draws), []
    for name in USERS[:_GROWTH_USERS]:
        script = Script(draws, values)
        for number, subject in enumerate(draws.shuffled(text().facts)[:_GROWTH_FACTS]):
            script.stated("stated", subject, number % SIZES[0])
        subjects = draws.endless(text().facts + text().lists + text().events)
        while len(script.near_misses) < 2 * SIZES[-1]:
            script.near_misses.append(script.near_miss(next(subjects)))
        script.cases = [
            replace(case, category=f"sessions_{size}", after=size - 1)
            for size in SIZES
            for case in script.cases
        ]
        times = [_FIRST_DAY + timedelta(days=n) + _time_of_day(draws) for n in range(SIZES[-1])]
        chats.append(Chat(name, script, times))
    return _dataset(benchmark, "growth", seed, chats)


def _scripts(draws: Draws, values: Values) -> Iterator[Script]:
    """A script for each user. Two partners share some subjects, so that a leak can show."""
    topics = draws.endless(list(dict.fromkeys(subject.topic for subject in text().facts)))
    for _ in USERS[::2]:
        crowded = next(topics), next(topics)
        shared = draws.shuffled(s for s in text().facts if s.topic not in crowded)[:PER_CATEGORY]
        for topic in crowded:
            script = Script(draws, values, paraphrase_next=topic == crowded[0])
            script.plant_all(shared, topic)
            yield script


def _time_of_day(draws: Draws) -> timedelta:
    """From 10:00 to 14:00, so that a system's own time zone seldom changes the date."""
    return timedelta(minutes=draws.below(4 * 60))


def _dataset(benchmark: Benchmark, name: str, seed: int, chats: Sequence[Chat]) -> Dataset:
    pairs = [pair for a, b in chunked(chats, 2) for pair in ((a, b), (b, a))]
    asked = [question for chat, partner in pairs for question in chat.questions(partner)]
    written = [assistant.conversation(c.name, c.sessions, index) for index, c in enumerate(chats)]
    fingerprint = assistant.fingerprint(list(map(assistant.content_hash, written)), asked)
    names = [chat.name for chat in chats]
    return Dataset(
        name=f"{name} v{VERSION} seed {seed}",
        sha256=digest([fingerprint, [(q.after, q.forbidden) for q in asked]]),
        fingerprint=fingerprint,
        conversations={conversation.id: conversation for conversation in written},
        questions={question.id: question for question in asked},
        benchmark=benchmark,
        partners={one: [other for other in names if other != one] for one in names},
        planted=[value for chat in chats for value in chat.script.values],
    )
