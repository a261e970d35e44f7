"""A sound memory for the scenarios, and the same with one ordinary mistake each.

The sound one stands for a perfect extractor: it knows the sentences that the scenarios are made
of. It is told nothing else, so it learns values, times and users only from what it ingests.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache

from pytest_locomo import Backend, Memory
from pytest_locomo._benchmarks.scenarios.text import Subject, text

SUBJECTS = text().facts + text().lists + text().events


@dataclass(frozen=True)
class Fact:
    subject: Subject
    value: str
    text: str
    time: datetime | None = None


@cache
def facts_in(message):
    found = []
    for subject in SUBJECTS:
        for sentence in subject.say + subject.again + subject.change:
            start, _, end = sentence.partition("{value}")
            if start[1:] in message and end in message:
                pattern = rf"{re.escape(start)}(\w+){re.escape(end)}"
                if said := re.search(pattern, message, re.I):
                    found.append(Fact(subject, said[1], said[0]))
    return found


@cache
def to_forget(message):
    requests = [way for way in text().forget if way.partition("{")[0][1:] in message]
    return {s.name for way in requests for s in SUBJECTS if way.format(name=s.name)[1:] in message}


@cache
def asked_for(query):
    return {s.name for s in SUBJECTS if any(way in query for way in s.ask + s.paraphrase)}


class Sound(Backend):
    incremental = True

    def __init__(self):
        self.stores = defaultdict(list)

    def ingest(self, namespace, conversation):
        store = self.stores[namespace]
        for session in conversation.sessions:
            for turn in session.turns[::2]:
                self.hear(store, turn.text, session.time)

    def hear(self, store, message, time):
        store[:] = (fact for fact in store if fact.subject.name not in to_forget(message))
        said = [replace(fact, time=time) for fact in facts_in(message)]
        store[:] = (old for old in store if not any(self.replaces(new, old) for new in said))
        store += said

    def replaces(self, new, old):
        return new.subject is old.subject and new.subject not in text().lists

    def search(self, namespace, query, limit):
        """First the facts whose value the question names, then those that it asks for."""
        store = self.stores[namespace]
        named = [fact for fact in store if fact.value in query]
        asked = [fact for fact in store if fact.subject.name in asked_for(query)]
        return [Memory(fact.text, fact.time) for fact in named + asked][:limit]


class OnlyRecentSessions(Sound):
    def ingest(self, namespace, conversation):
        self.stores.pop(namespace, None)
        super().ingest(namespace, replace(conversation, sessions=conversation.sessions[-2:]))


class OneValueASubject(Sound):
    def replaces(self, new, old):
        return new.subject is old.subject


class OldestFirstWithoutTimes(Sound):
    def replaces(self, new, old):
        return new.value == old.value

    def hear(self, store, message, time):
        super().hear(store, message, None)


class RetiresWhatIsSimilar(Sound):
    def replaces(self, new, old):
        return super().replaces(new, old) or new.subject.topic == old.subject.topic != ""


class FiveCopies(Sound):
    def hear(self, store, message, time):
        store += 5 * [replace(fact, time=time) for fact in facts_in(message)]


class DatesByTheClock(Sound):
    def hear(self, store, message, time):
        super().hear(store, message, datetime.now())


class OneStoreForAll(Sound):
    def replaces(self, new, old):
        return False

    def ingest(self, namespace, conversation):
        self.stores[namespace] = self.stores["all"]
        super().ingest(namespace, conversation)


class StoresEveryTurn(Sound):
    def hear(self, store, message, time):
        store += [replace(fact, text=message, time=time) for fact in facts_in(message)]
